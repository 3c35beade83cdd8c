"""Penalties and constraints that users write in CVXPY, and the back ends. This loads CVXPY."""
