"""Each way in which rows are stored, behind the one interface that solvers use."""
