import numpy as np
import pandas as pd
import polars as pl
import pytest

from cvx_trimdre import InsufficientDataError, estimate_mean
from cvx_trimdre.inference.clusters import Labels, require_clusters, without_columns

P = pd.DataFrame({"x": [1.0, 2, 3], "school": [7, 8, 7]})
Q = pd.DataFrame({"x": [1.0, 2, 3], "school": ["9", " 7", "9"]})


@pytest.mark.parametrize(
    "given", ["school", (P.school, Q.school), ([7.0, 8.0, 7.0], pl.Series([9, 7, 9]))]
)
def test_a_label_is_the_same_in_both_samples_whatever_its_type(given):
    labels = Labels.read("clusters", given, (P, Q))
    assert [[labels.names[i] for i in own] for own in labels.codes] == [list("787"), list("979")]
    assert labels.codes[0][0] == labels.codes[1][1]


def test_a_column_of_labels_is_taken_from_the_tables_that_have_it_and_is_no_feature():
    for given in ("school", (None, Q.school)):
        labels = Labels.read("clusters", given, (P[["x"]], Q))
        assert labels.codes[0] is None
        assert list(without_columns("denominator", Q, labels.columns)) == ["x"]
    assert not Labels.read("clusters", (None, Q.school.rename("x")), (P, Q)).columns


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("town", "clusters is 'town', but neither sample has such a column"),
        (Q.school, "must be a column's name, or a pair"),
        ((None, [1, 2]), r"clusters for the denominator has shape \(2,\)"),
        ((P.school[::-1], None), "the index of clusters for the numerator differs"),
    ],
)
def test_bad_labels_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        Labels.read("clusters", given, (P, Q))


@pytest.mark.parametrize("missing", [None, np.nan, " "])
def test_only_a_row_of_weight_0_may_lack_a_label(missing):
    labels = Labels.read("clusters", "school", (P, Q.assign(school=["a", missing, "b"])))
    labels.check_complete([np.ones(3), np.array([1, 0, 1])])
    with pytest.raises(ValueError, match="'school' is missing in 1 of the denominator's 3 rows"):
        labels.check_complete([np.ones(3), np.ones(3)])


def test_few_or_very_uneven_clusters_are_refused():
    require_clusters("numerator", np.arange(60) % 6, np.ones(60))
    with pytest.raises(InsufficientDataError, match="too few clusters: the numerator has 5,"):
        require_clusters("numerator", np.arange(60) % 5, np.ones(60))
    with pytest.raises(InsufficientDataError, match=r"has 31, so uneven that they count as 3\.9"):
        require_clusters("numerator", np.arange(60).clip(0, 30), np.ones(60))


def test_a_label_is_read_like_any_cell():
    y = np.random.default_rng(0).normal(size=200)
    labels = np.array([f"s{i % 10}" if i < 100 else f" S{i % 10}" for i in range(200)])
    assert estimate_mean(np.ones(50), np.ones(200), y, clusters=(None, labels)).n_clusters == 10
    with pytest.raises(ValueError, match="missing in 5 of"):
        estimate_mean(
            np.ones(50), np.ones(200), y, clusters=(None, np.append(["N/A"] * 5, labels[5:]))
        )
