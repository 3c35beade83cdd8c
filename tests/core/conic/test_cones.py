from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

from cvx_trimdre.core.conic.cones import list_cones

ROOT = np.sqrt(2)
#: Each cone as CVXPY lists it, its number of rows, and the same cone as a CVXPY constraint.
CONES = [
    ({"nonneg": 2}, 2, lambda s: s >= 0),
    ({"soc": [3]}, 3, lambda s: cp.norm2(s[1:]) <= s[0]),
    ({"psd": [2]}, 3, lambda s: cp.bmat([[s[0], s[1] / ROOT], [s[1] / ROOT, s[2]]]) >> 0),
    ({"exp": 1}, 3, lambda s: cp.ExpCone(s[0], s[1], s[2])),
    ({"p3d": [0.3]}, 3, lambda s: cp.PowCone3D(s[0], s[1], s[2], 0.3)),
    ({"pnd": [[0.2, 0.3, 0.5]]}, 4, lambda s: cp.PowConeND(s[:3], s[3], np.array([0.2, 0.3, 0.5]))),
]


@pytest.mark.parametrize(("dims", "size", "constraint"), CONES)
def test_a_projection_splits_a_vector_between_the_edges_of_the_cone_and_its_dual(
    dims, size, constraint
):
    # Moreau: x = s − y, with s the projection of x on the cone and y in the dual cone.
    empty = {"zero": 0, "nonneg": 0, "soc": [], "psd": [], "exp": 0, "p3d": [], "pnd": []}
    (cone,) = list_cones(SimpleNamespace(**empty | dims))
    s, margins = cp.Variable(size), np.full(size, 1e-3)
    for x in np.random.default_rng(0).normal(size=(12, size)):
        cp.Problem(cp.Minimize(cp.sum_squares(s - x)), [constraint(s)]).solve("CLARABEL")
        y = s.value - x
        assert cone.contains(s.value, margins)
        assert cone.dual_contains(y, margins)
        if min(np.linalg.norm(y), np.linalg.norm(s.value)) > 0.2:
            assert not cone.contains(s.value - 0.1 * y, margins)
            assert not cone.dual_contains(y - 0.1 * s.value, margins)
