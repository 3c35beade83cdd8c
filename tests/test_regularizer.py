import numpy as np
import pytest

from cvx_trimdre.regularizer import Regularizer


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"weights": [1, 2], "groups": [0, 0]}, "equal within each group"),
        ({"weights": [1, 1], "groups": [0]}, "one number per column"),
        ({"weights": [1, -1]}, "finite number ≥ 0"),
        ({"weights": [1, np.nan]}, "finite number ≥ 0"),
        ({"weights": [1], "ridge": -1}, "ridge ≥ 0"),
        ({"weights": [1], "ridge": 1, "radius": 1}, "neither groups nor a ridge"),
    ],
)
def test_fields_that_describe_no_penalty_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Regularizer(**fields)


def test_groups_may_have_any_numbers():
    assert Regularizer([2, 1, 2], groups=[-7, 10**12, -7]).evaluate(np.array([3, 1, 4]))[0] == 11
