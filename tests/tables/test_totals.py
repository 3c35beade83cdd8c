import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import Margins, RobustDensityRatio, compare_samples, estimate_effect
from cvx_trimdre.tables.cells import table_cells
from cvx_trimdre.tables.totals import find_totals

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "town": RANDOM.choice(["Bern", "Chur"], 1500),
        "age": RANDOM.integers(20, 60, 1500),
        "pay": RANDOM.normal(30, 7, 1500),
        "wait": pd.to_timedelta(RANDOM.integers(60, 600, 1500), "s"),
    }
)


def with_row(table=X, **cells):
    return pd.concat([table, pd.DataFrame([cells])], ignore_index=True)


def totals(table):
    """Return the rows that are surely totals, and those that may be."""
    return [x.tolist() for x in find_totals(table_cells("p", table), np.arange(len(table)))]


def data_rows(table):
    return len(table) - sum(map(len, totals(table)))


def with_subtotals(label="{} Total", table=X, below=True):
    parts = []
    for town, rows in table.groupby("town"):
        total = pd.DataFrame({"town": [label and label.format(town)], "pay": rows.pay.sum()})
        parts += [rows, total] if below else [total, rows]
    return pd.concat(parts, ignore_index=True)[list(table)]


@pytest.mark.parametrize(
    "table",
    [
        with_row(town="合計", age=X.age.sum(), pay=X.pay.sum()),
        with_row(pay=X.pay.sum()),
        with_row(wait=X.wait.sum()),
        with_row(age=round(X.age.mean(), 1), pay=X.pay.sum(), wait=X.wait.mean()),
        with_row(X.round({"pay": 0}), pay=round(X.pay.sum())),
        with_row(age=-1, pay=X.pay.sum()).astype(str),
        with_row(with_row(pay=X.pay.sum()), pay=X.pay.mean()),
        with_row(with_row(with_row(pay=len(X)), pay=X.pay.max()), pay=X.pay.sum()),
        with_row(town="Grand total:"),
        with_row(with_row(town="Total", pay=X.pay.sum()), town="Mean", pay=X.pay.mean()),
        pd.concat([with_row(pay=X.pay.sum()), pd.DataFrame({"town": [None, *"abcd"]})]),
    ],
)
def test_totals_are_known_by_their_content(table):
    assert np.union1d(*totals(table)).tolist() == list(range(len(X), len(table)))


@pytest.mark.parametrize("label", ["Total", "合計", "Switzerland", None])
def test_totals_in_a_first_row(label):
    assert totals(with_row(town=label, pay=X.pay.sum())[::-1]) == [[0], []]


@pytest.mark.parametrize("below", [True, False])
@pytest.mark.parametrize("label", ["{} Total", "Subtotal", "Summe {}", None])
def test_subtotals_and_the_total_of_those(label, below):
    table = with_subtotals(label, below=below)
    assert totals(table) == [np.flatnonzero(table.age.isna()).tolist(), []]
    table = with_row(table, town=label and "Grand Total", pay=X.pay.sum())
    assert totals(table) == [np.flatnonzero(table.age.isna()).tolist(), []]


def test_a_label_without_its_sum_is_in_doubt_beside_subtotals_or_an_extreme_first_value():
    table = with_subtotals()
    table = with_row(with_row(table, town="Total Wine", pay=30), town="Bern", pay=31)
    assert totals(table)[1] == [len(table) - 2]
    assert totals(with_row(town="Total", pay=999)[::-1]) == [[], [0]]


def test_subtotals_that_are_gathered_at_the_end_are_in_doubt():
    table = with_subtotals().sort_values("age", kind="stable")
    assert totals(table) == [[], [len(X), len(X) + 1]]
    table = with_row(table, town="Grand Total", pay=X.pay.sum())
    assert totals(table) == [[len(X) + 2], [len(X), len(X) + 1]]


@pytest.mark.parametrize(
    "table",
    [
        with_row(town="Bern", age=30, pay=X.pay.sum(), wait=X.wait[0]),
        with_row(pay=1.01 * X.pay.sum()),
        with_row(town="Bern"),
        pd.DataFrame({"claims": [0] * 50 + [1, 1, 2, 4]}),
        pd.DataFrame({"change": [3, -3, 2, -2, 1, -1, 0]}),
        pd.DataFrame({"kind": ["Part", "Total"] * 5}),
        pd.DataFrame({"kind": ["Part", "Total"] * 50, "year": np.arange(100) // 2 + 1950}),
        X.assign(town=RANDOM.choice(["Total", "Shell", None], 1500), n=RANDOM.poisson(1, 1500)),
        with_row(town="Total", age=30, pay=30)[::-1],
        pd.DataFrame({"faults": [5, 2, 1, 1, 1, 1, 1, 0]}),
    ],
)
def test_other_rows_are_data(table):
    assert data_rows(table) == len(table)


def test_python_refuses_totals_wherever_they_would_count():
    summed, message = with_row(pay=X.pay.sum()), "has totals in row 1500,"
    with pytest.raises(ValueError, match=f"denominator {message}"):
        compare_samples(X.pay.to_numpy(), summed.pay.to_numpy())
    with pytest.raises(ValueError, match=f"X {message}"):
        RobustDensityRatio().fit(pd.concat([summed, X]), [1] * len(summed) + [0] * len(X))
    with pytest.raises(ValueError, match=f"numerator {message}"):
        estimate_effect(summed[["age"]], X[["age"]], summed.pay, X.pay)
    with pytest.raises(ValueError, match=f"denominator {message}"):
        RobustDensityRatio().fit_samples(Margins({"age": 41}), summed)
    with pytest.raises(ValueError, match=f"denominator {message}"):
        RobustDensityRatio().fit_samples(X, with_row(), (None, with_row(age=X.age.sum()).age))
    with pytest.raises(ValueError, match=r"numerator has totals in row \d+, row 1501,"):
        compare_samples(with_subtotals(), X)
    assert compare_samples(summed, X, sample_weight=(summed.age.notna(), None)).changed == ()
