import json

import numpy as np
import pandas as pd
import pytest
from cli.tables import RAW_P, RAW_Q, P, Q, coefficients, csv, fitted

from cvx_trimdre import Problem, RobustDensityRatio, SquaredL2, solve

WEIGHTS = np.resize([1.0, 3, 0, 2, 5], len(P))


def test_categories_and_booleans(fit):
    p, q = (
        x.assign(city=np.resize(["Bern", "=1+1", "007", "NA"], len(x)), member=x.index % k == 0)
        for x, k in ((P, 2), (Q, 5))
    )
    expected = fitted(*(x.astype({"city": "category"}) for x in (p, q)))
    assert coefficients(fit(p, q.astype({"member": int}), "--categorical", "City")) == expected


def test_na_among_text_is_missing_with_a_note(fit):
    result = fit(RAW_P.fillna({"town": "NA"}), RAW_Q)
    assert coefficients(result) == fitted(RAW_P, RAW_Q)
    assert "['NA'] in column 'town' of p.csv is taken as missing" in result[2]


def test_yes_and_no_are_levels_where_one_table_has_a_third_answer(fit):
    p = P.assign(vote=np.resize(["yes", "no"], len(P)))
    q = Q.assign(vote=np.resize(["yes", "no", "maybe"], len(Q)))
    assert coefficients(fit(p, q)) == fitted(p, q)


@pytest.mark.parametrize("options", [[], ["--categorical", "town"]])
def test_spellings_are_one_level(fit, options):
    spellings = {"Bern": "BERN ", "Genève": "Gene\u0300ve", "St. Gallen": "St.\xa0Gallen"}
    result = fit(RAW_P, RAW_Q.replace({"town": spellings}), *options)
    assert coefficients(result) == fitted(RAW_P, RAW_Q)
    assert "BERN" in result[1] + result[2]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("%d.%m.%Y", []),
        ("%Y/%m/%d %H:%M", []),
        ("%d %b %Y", []),
        ("%Y-%m-%dT%H:%M:%S.000Z", []),
        ("%d/%m/%Y", ["--date-format", "%d/%m/%Y"]),
        ("%m/%d/%y %H:%M", ["--date-format", "%m/%d/%y"]),
    ],
)
def test_dates_are_read_unless_they_are_ambiguous(fit, form, options):
    p = RAW_P.assign(joined=RAW_P.joined.dt.strftime(form))
    if options:
        status, _, err = fit(p, RAW_Q)
        assert status == 2
        assert "--date-format" in err
    assert coefficients(fit(p, RAW_Q, *options)) == fitted(RAW_P, RAW_Q)


def test_a_word_among_dates_is_named_with_its_row(fit):
    p = RAW_P.assign(joined=RAW_P.joined.dt.strftime("%Y-%m-%d").mask(P.index == 9, "soon"))
    assert "p.csv has 'soon' in column 'joined' (line 11)" in fit(p, RAW_Q)[2]


def test_unusable_columns_are_named_together_with_the_options(fit):
    p, q = (x.assign(code=[f"A{i}" for i in x.index], size="1,5") for x in (P, Q))
    status, _, err = fit(p, q)
    assert status == 2
    for part in ("'code' looks like an id", "--exclude 'code,size'", "--decimal", "--categorical"):
        assert part in err
    assert "astype" not in err


def test_an_empty_column_is_left_out_with_a_note(fit):
    result = fit(P.assign(remarks=None), Q.assign(remarks="x"))
    assert coefficients(result) == fitted(P, Q)
    assert "column 'remarks' is empty in p.csv" in result[2]


@pytest.mark.parametrize(
    "options", [[], ["--weight", "wt"], ["--weight", "weight"], ["--weight=wt", "--columns=score"]]
)
def test_tables_that_each_have_a_column_of_their_own_are_refused(fit, options):
    status, _, err = fit(P.assign(wt=1), Q.assign(weight=1), *options)
    assert status == 2
    assert "only p.csv has ['wt'], and only q.csv has ['weight']" in err


@pytest.mark.parametrize("option", ["--id", "--exclude"])
def test_an_id_or_an_excluded_column_suggests_no_misspelling(fit, option):
    assert coefficients(fit(P.assign(key=1), Q.assign(note="x"), option, "key")) == fitted(P, Q)


@pytest.mark.parametrize("counts", [False, True])
def test_weights_reach_the_fit_and_the_output(fit, counts):
    options = ["--counts"] if counts else []
    result = fit(P.assign(n=WEIGHTS), Q, "--weight", "N", "--out", "w.csv", *options)
    kind = "counts" if counts else "design"
    assert coefficients(result) == fitted(P, Q, (WEIGHTS, None), weight_type=kind)
    assert "q.csv has no column 'N'" in result[2]
    rows = pd.read_csv("w.csv").query("sample == 'numerator'")
    kept = WEIGHTS * (1 - rows.outlier)
    np.testing.assert_allclose(rows.weight, kept / kept.mean())


def test_each_table_has_its_own_weights(fit):
    q_weights = np.linspace(0.5, 2, len(Q))
    fit(P.assign(wt=WEIGHTS), Q.assign(wt=q_weights), "--weight", "wt", "--out", "w.csv")
    model = RobustDensityRatio().fit_samples(P, Q, (WEIGHTS, q_weights))
    np.testing.assert_allclose(pd.read_csv("w.csv").weight[len(P) :], model.denominator_weights_)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (-1, "p.csv has '-1' in column 'n' (line 3), but a weight must be at least 0"),
        (1.5, "--counts takes whole numbers"),
        ("many", "p.csv has 'many' in column 'n' (line 3)"),
        ("", "cells in column 'n' (1 of 120, first in line 3)"),
        (0, "every row of p.csv has weight 0"),
    ],
)
def test_a_bad_weight_is_named(fit, cell, message):
    p = P.assign(n=[0, cell] + [0] * (len(P) - 2))
    status, _, err = fit(p, Q, "--weight", "n", "--counts")
    assert status == 2
    assert message in err


def test_cross_validate_takes_weights_as_repeated_rows(run):
    command = "cross-validate p.csv q.csv --json --weight n --penalty ridge --lam 1"
    report = json.loads(run(*command.split(), p=csv(P.assign(n=WEIGHTS)))[1])
    repeated = P.loc[P.index.repeat(WEIGHTS.astype(int))]
    expected = solve(Problem(repeated, Q, 0.9, SquaredL2(1))).objective
    assert report["agree"]
    assert report["solvers"][-1]["objective"] == pytest.approx(expected)


def test_cross_validate_takes_text_and_dates_but_no_empty_cells(run):
    RAW_Q.to_csv("q.csv", index=False)
    command = "cross-validate p.csv q.csv --json --penalty ridge --lam 1"
    assert "--drop-missing" in run(*command.split(), p=csv(RAW_P))[2]
    report = json.loads(run(*command.split(), "--drop-missing", p=csv(RAW_P))[1])
    assert report["agree"]
    assert report["incomplete_rows"]["numerator"] == len(P) - len(RAW_P.dropna())
