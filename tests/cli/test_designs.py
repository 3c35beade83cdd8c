import json
import re
from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import Margins, Plan, estimate_effect, estimate_mean

RANDOM = np.random.default_rng(0)
SCHOOLS = RANDOM.integers(40, size=600)
PUPILS = pd.DataFrame(
    {
        "age": RANDOM.integers(8, 16, 600),
        "town": RANDOM.choice(["Bern", "Chur"], 600),
        "school": SCHOOLS,
        "canton": SCHOOLS // 10,
        "mark": (RANDOM.normal(size=40)[SCHOOLS] + RANDOM.normal(size=600)).round(2),
    }
)
P, Q = PUPILS[:250], PUPILS[250:]
DESIGN = ["--outcome", "mark", "--cluster", "school", "--strata", "canton", "--by", "town"]
OPTIONS = {"clusters": "school", "strata": "canton", "by": "town"}
MARGINS = "column,level,value\nTown,bern,30\nage,,12\nTown,Chur,70\n"


@pytest.mark.parametrize("on", ["treated", "all"])
def test_a_design_gives_the_functions_estimate_and_writes_its_weights(fit, on):
    p = P.astype({"school": float})
    found = json.loads(fit(p, Q, *DESIGN, "--on", on, "--out", "out.csv")[1])["estimate"]
    expected = estimate_effect(P, Q, "mark", "mark", on=on, **OPTIONS)
    assert [found["low"], found["n_clusters"]] == pytest.approx([expected.low, 40])
    assert [x["high"] for x in found["groups"]] == pytest.approx(list(expected.groups.high))
    weights = pd.read_csv("out.csv").weight
    means = [np.average(x.mark, weights=weights[x.index]) for x in (P, Q)]
    assert means[0] - means[1] == pytest.approx(found["estimate"])


@pytest.mark.parametrize("margins", [MARGINS, MARGINS.replace(",,", ",NA,").replace("column", "x")])
def test_a_file_of_margins(run, margins):
    Q.to_csv("q.csv", index=False)
    command = "fit", "p.csv", "q.csv", "--margins", "--json", "--out", "out.csv"
    found = json.loads(run(*command, *DESIGN, p=margins)[1])["estimate"]
    same = Margins({"town": {"Bern": 0.3, "Chur": 0.7}, "age": 12})
    expected = estimate_mean(same, Q, "mark", **OPTIONS)
    assert found["high"] == pytest.approx(expected.high)
    assert run(*command, "--report", "report.html", p=margins)[0] == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").weight, expected.weights)


def test_a_last_level_with_half_of_the_population_is_no_total(run):
    counts = dict(zip(range(8, 16), [5, 5, 10, 5, 10, 5, 10, 50], strict=True))
    margins = "column,level,value\n" + "".join(f"age,{age},{n}\n" for age, n in counts.items())
    Q.to_csv("q.csv", index=False)
    assert run("fit", "p.csv", "q.csv", "--margins", "--out", "out.csv", p=margins)[0] == 0
    share = np.average(Q.age == 15, weights=pd.read_csv("out.csv").weight)
    assert share == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        (MARGINS + "Town,Chur,5\n", "the level 'Chur' twice for 'Town' (line 5)"),
        (MARGINS + "sex,f,\n", "lacks a column's name or a value in line 5"),
        (MARGINS + "sex,f,1\n", "q.csv has no column 'sex'"),
        (MARGINS.replace("Town,Chur,70\n", ""), "'Chur' in column 'Town' (line"),
        (MARGINS.replace("30", "0.2").replace("70", "0.7"), "shares of 'Town' add up to 0.9"),
        (MARGINS.partition("\n")[2], "header"),
        ("age,town\n12,Bern\n", "the header column,level,value"),
    ],
)
def test_bad_margins_are_named(run, margins, message):
    Q.to_csv("q.csv", index=False)
    status, _, error = run("fit", "p.csv", "q.csv", "--margins", p=margins)
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (P, ["--by", "town"], "--by needs --outcome"),
        (P.drop(columns="mark"), ["--outcome", "mark", "--on", "all"], "--on is for an effect"),
        (P.drop(columns="town"), DESIGN, "p.csv has no column 'town' for --by"),
        (
            P.assign(school=P.school.mask(P.index == 2)),
            DESIGN,
            "'school' (1 of 250, first in line 4",
        ),
        (P.assign(school=1), ["--outcome", "mark", "--cluster", "school"], "too few clusters"),
    ],
)
def test_a_bad_design_is_named(fit, p, options, message):
    status, _, error = fit(p, Q, *options)
    assert status == 2
    assert message in error


def test_a_code_is_refused_with_the_option_that_makes_it_real(fit):
    q = Q.assign(mark=Q.mark.mask(Q.index < 260, -999))
    status, _, error = fit(P, q, "--outcome", "mark")
    assert (status, error.split()[-1]) == (2, "--real-value=-999")
    assert fit(P, q, "--outcome", "mark", error.split()[-1])[::2] == (0, "")


def test_a_report_names_roles_files_and_the_command_but_no_folder(run, tmp_path):
    Q.to_csv("q.csv", index=False)
    files = str(tmp_path / "p.csv"), "q.csv", f"--report={tmp_path / 'report.html'}"
    assert run("fit", *files, *DESIGN, "--on", "all", p=P.to_csv(index=False))[0] == 0
    page = Path("report.html").read_text("utf-8")
    images = [b64decode(x).decode() for x in re.findall(r'base64,([^"]+)', page)]
    assert not re.search("numerator|denominator", "".join([page, *images]), re.IGNORECASE)
    assert str(tmp_path) not in page
    for words in (
        "p.csv",
        "cvx-trimdre fit p.csv q.csv --report=report.html",
        "weights run from",
    ):
        assert words in page


def test_options_overrule_the_plans_guesses(fit):
    p, q = (x.assign(age=x.age.mask(x.index % 6 == 0, 12.5))[["age", "mark"]] for x in (P, Q))
    options = "--outcome", "mark", "--code", "Age=12.5", "--code", "age=8"
    found = json.loads(fit(p, q, *options, "--missing", "age=at-random")[1])["estimate"]
    plan = Plan(codes={"age": [12.5, 8]}, missing={"age": "at random"})
    assert found["high"] == pytest.approx(estimate_effect(p, q, "mark", "mark", plan=plan).high)
    assert found["plan"][0] == {
        "decision": "codes in age",
        "choice": "12.5, 8",
        "evidence": "given",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--code 99", "--code takes a column, = and a value"),
        ("--code wage=99", "names the column 'wage'"),
        ("--missing age=structural --missing age=at-random", "not 'at random and structural'"),
    ],
)
def test_a_bad_decision_is_named(fit, options, message):
    status, _, errors = fit(P, Q, *options.split())
    assert status == 2
    assert message in errors
