import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import Margins, RobustDensityRatio, compare_samples, estimate_effect
from cvx_trimdre.tables.cells import table_cells
from cvx_trimdre.tables.totals import count_data_rows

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


def data_rows(table):
    return count_data_rows(table_cells("p", table), np.arange(len(table)))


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
        pd.concat([with_row(pay=X.pay.sum()), pd.DataFrame({"town": [None, *"abcd"]})]),
    ],
)
def test_totals_are_known_by_their_content(table):
    assert data_rows(table) == len(X)


@pytest.mark.parametrize(
    "table",
    [
        with_row(town="Bern", age=30, pay=X.pay.sum(), wait=X.wait[0]),
        with_row(pay=1.01 * X.pay.sum()),
        with_row(town="Bern"),
        pd.DataFrame({"claims": [0] * 50 + [1, 1, 2, 4]}),
        pd.DataFrame({"change": [3, -3, 2, -2, 1, -1, 0]}),
        pd.DataFrame({"kind": ["Part", "Total"] * 5}),
    ],
)
def test_other_last_rows_are_data(table):
    assert data_rows(table) == len(table)


def test_python_refuses_totals_wherever_they_would_count():
    summed, message = with_row(pay=X.pay.sum()), r"ends in totals, from row 1500 on"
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
    assert compare_samples(summed, X, sample_weight=(summed.age.notna(), None)).changed == ()
