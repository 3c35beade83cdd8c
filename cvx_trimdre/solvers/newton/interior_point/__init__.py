"""A primal-dual interior-point method, whose step count does not depend on the conditioning."""
