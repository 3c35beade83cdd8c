"""The CVXPY model of (8), and the conic back ends that solve it."""
