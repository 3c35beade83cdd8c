"""The CVXPY model of (8), and the solver that hands it to the conic back ends."""
