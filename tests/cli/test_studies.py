import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import Margins, estimate_effect, estimate_mean

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(400, 3)).round(3), columns=["age", "pay", "hours"])
ROWS["arm"] = RANDOM.choice(["course", "none"], 400)
P, Q = (rows.drop(columns="arm") for _, rows in ROWS.groupby("arm"))


def test_a_second_outcome_is_estimated_and_is_no_covariate(fit):
    found = json.loads(fit(P, Q, "--outcome", "pay", "--outcome", "hours")[1])["estimate"]
    expected = estimate_effect(P, Q, ["pay", "hours"], ["pay", "hours"])
    assert found["covariates"] == ["age"]
    assert [x["low"] for x in found["estimates"]] == pytest.approx(list(expected.table.low))


@pytest.mark.parametrize(
    ("arm", "option"), [(ROWS.arm, "arm=course"), (1 * (ROWS.arm == "course"), "arm")]
)
def test_a_study_in_one_file_is_split_by_its_treatment(run, arm, option):
    options = "--treatment", option, "--outcome", "pay", "--json", "--out", "w.csv"
    out = run("fit", "p.csv", *options, p=ROWS.assign(arm=arm).to_csv(index=False))[1]
    expected = estimate_effect(P, Q, "pay", "pay")
    assert json.loads(out)["estimate"]["low"] == pytest.approx(expected.low)
    written = pd.read_csv("w.csv").set_index("row").weight
    np.testing.assert_allclose(written[Q.index + 1], expected.weights)


@pytest.mark.parametrize(
    ("option", "message"),
    [("arm", "name the treated level"), ("arm=drug", "all or none"), ("x", "has no column 'x'")],
)
def test_a_treatment_that_splits_nothing_is_named(run, option, message):
    status, _, error = run("fit", "p.csv", "--treatment", option, p=ROWS.to_csv(index=False))
    assert (status, message in error) == (2, True)


@pytest.mark.parametrize("option", ["--weight", "--cluster", "--by", "--out"])
def test_no_option_drops_a_value_in_silence(run, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        run("fit", "p.csv", "q.csv", option, "one", option, "two")
    assert f"{option} takes one value, but is given one and two" in capsys.readouterr().err


def test_a_file_of_margins_may_cross_columns(run):
    q = ROWS[["arm", "pay"]].assign(age=np.where(ROWS.age > 0, "old", "young"))
    q.to_csv("q.csv", index=False)
    cells = dict(zip(q.groupby(["arm", "age"]).groups, [0.1, 0.2, 0.3, 0.4], strict=True))
    lines = [f"arm*age,{arm}*{age},{share}\n" for (arm, age), share in cells.items()]
    Path("m.csv").write_text("".join(["column,level,value\n", *lines]))
    out = run("fit", "m.csv", "q.csv", "--margins", "--outcome", "pay", "--json")[1]
    expected = estimate_mean(Margins({("arm", "age"): cells}), q, "pay")
    assert json.loads(out)["estimate"]["estimate"] == pytest.approx(expected.estimate)
