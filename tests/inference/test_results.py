import json
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import compare_networks, compare_samples, estimate_effect

NAME = "<b>$\\bad{$"
RANDOM = np.random.default_rng(0)
P, Q = (pd.DataFrame(RANDOM.normal(size=(400, 3)), columns=[NAME, "b", "c"]) for _ in range(2))
P[NAME] += P.b
P.loc[0, "c"] = 999
ANSWERS = {
    "effect": lambda: estimate_effect(P, Q, NAME, NAME),
    "samples": lambda: compare_samples(P, Q),
    "networks": lambda: compare_networks(P, Q),
}


@pytest.mark.parametrize("answer", ANSWERS)
def test_a_result_is_frozen_plain_and_escaped(answer):
    result = ANSWERS[answer]()
    with pytest.raises(FrozenInstanceError):
        result.level = 0.5
    assert not any(x.flags.writeable for x in vars(result).values() if isinstance(x, np.ndarray))
    values = result.to_dict()
    assert json.loads(json.dumps(values, allow_nan=False)) == values
    assert values["set_aside"][0]["numerator"] == 1
    assert NAME in str(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_the_estimate_is_drawn_with_its_interval(ax):
    result = ANSWERS["effect"]()
    assert [result.low, result.high] in [list(line.get_xdata()) for line in result.plot(ax).lines]


def test_each_column_is_drawn_at_its_size(ax):
    result = ANSWERS["samples"]()
    bars = sorted(result.plot(ax).patches, key=lambda bar: bar.get_y())
    expected = result.columns.sort_values(["changed", "size"], ascending=False)["size"]
    assert [bar.get_width() for bar in bars] == expected.tolist()


def test_changed_edges_are_outlined(ax):
    corners = [patch.get_xy() for patch in ANSWERS["networks"]().plot(ax).patches]
    assert corners == [(0.5, -0.5), (-0.5, 0.5)]
