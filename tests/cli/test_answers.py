import json
import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from cli.tables import EXPECTED, RAW_P, RAW_Q, P, Q, csv

from cvx_trimdre import (
    RobustDensityRatio,
    TrimmedDensityRatio,
    compare_samples,
    estimate_effect,
    estimate_mean,
)
from cvx_trimdre.reporting.documents import as_text

SAVE = ("fit", "p.csv", "q.csv", "--save", "model.json")
NAMES = ("p.csv", "q.csv")
APPLY = ("apply", "model.json", "p.csv", "--out", "new.csv")


def test_compare_prints_the_comparison(run):
    expected = compare_samples(P, Q, 0.99, names=NAMES)
    assert run("compare", "p.csv", "q.csv", "--level", "0.99") == (0, f"{expected}\n", "")
    found = json.loads(run("compare", "p.csv", "q.csv", "--level", "0.99", "--json")[1])
    assert found["columns"] == expected.to_dict()["columns"]


def test_compare_takes_clusters_and_a_least_size(run):
    p, q = (x.assign(shop=x.index % 20) for x in (P, Q))
    q.to_csv("q.csv", index=False)
    expected = compare_samples(p, q, min_size=0.3, clusters="shop", names=NAMES)
    command = "compare", "p.csv", "q.csv", "--min-size", "0.3", "--cluster", "shop"
    assert run(*command, p=csv(p)) == (0, f"{expected}\n", "")
    status, _, error = run(*command, p=csv(p.assign(shop=1)))
    assert status == 2
    assert "too few clusters" in error


def test_compare_takes_weights_and_sees_an_emptied_column(run):
    p = csv(Q.assign(score=None, n=3))
    found = json.loads(
        run("compare", "p.csv", "q.csv", "--weight", "n", "--counts", "--json", p=p)[1]
    )
    assert found["changed"] == ["score"]
    assert found["columns"][2]["kind"] == "missing share"


def test_an_outcome_gives_the_mean_or_the_effect(fit, run):
    mean = estimate_mean(P, Q, "net pay", level=0.9, names=NAMES).to_dict()
    for p in (P.drop(columns="net pay"), P.assign(**{"net pay": None})):
        assert (
            json.loads(fit(p, Q, "--outcome", "net pay", "--level", "0.9")[1])["estimate"] == mean
        )
    effect = estimate_effect(P, Q, "net pay", "net pay", names=NAMES)
    out = run("fit", "p.csv", "q.csv", "--outcome", "net pay")[1]
    assert out == f"{effect}\n\n{as_text(effect.model.summary().document(), NAMES)}\n"


def test_an_outcome_may_be_yes_and_no_and_its_gaps_may_be_dropped(fit):
    q = Q.assign(vote=np.where(Q.index % 3, "yes", "No"))
    q.loc[4, "vote"] = None
    assert json.loads(fit(P, q, "--outcome", "vote")[1])["estimate"]["missing_outcomes"] == [0, 1]
    found = json.loads(fit(P, q, "--outcome", "vote", "--drop-missing")[1])["estimate"]
    expected = estimate_mean(P, Q.drop(4), Q.index.drop(4) % 3 > 0)
    assert found["estimate"] == pytest.approx(expected.estimate)


@pytest.mark.parametrize(
    ("p", "q", "options", "message"),
    [
        (P.assign(y=1), Q, ["--outcome", "y"], "q.csv has no values of --outcome 'y'"),
        (P, Q, ["--outcome", "y"], "--outcome names 'y', but the columns are"),
        (
            P,
            Q.assign(y=["high", *Q.score[1:]]),
            ["--outcome", "y"],
            "'high' in column 'y' (line 2)",
        ),
        (P.assign(yy=1), Q.assign(y=1), ["--outcome", "y"], "If a name is misspelt"),
        (P, Q, ["--outcome", "score", "--columns", "score"], "both name 'score'"),
        (P + 500, Q, ["--outcome", "score"], "barely overlap"),
        (P + 500, Q, [], "barely overlap"),
        (P, Q, ["--level", "0.9"], "--level needs --outcome"),
        (P, Q, ["--out", "model.json"], "--out and --save both name"),
        (P, Q, ["--out", "q.csv"], "--out q.csv is an input"),
    ],
)
def test_a_fit_that_fails_writes_nothing(fit, p, q, options, message):
    status, _, err = fit(p, q, "--save", "model.json", "--report", "report.html", *options)
    assert (status, message in err) == (2, True), err
    assert sorted(path.name for path in Path().iterdir()) == ["p.csv", "q.csv"]


def test_apply_weights_by_the_log_ratios_that_fit_wrote_for_its_denominator(run):
    q = RAW_Q.assign(wt=1 + RAW_Q.index % 3, person="=A1", zip=np.resize(["01", "NA"], len(Q)))
    q.loc[8, "score"] = -9999
    q.to_csv("q.csv", index=False)
    options = ("--weight", "wt", "--id", "person")
    p = csv(RAW_P.assign(zip=q.zip))
    assert run(*SAVE, "--out", "old.csv", "--categorical", "zip", *options, p=p)[0] == 0
    status, out, _ = run(*APPLY, *options, p=csv(q.iloc[:, ::-1].assign(extra="x")))
    assert (status, "137 rows, with 1 set aside" in out) == (0, True)
    old, new = pd.read_csv("old.csv"), pd.read_csv("new.csv")
    ratios = np.exp(new.log_ratio) * q.wt * (1 - new.outlier)
    expected = old[len(P) :].reset_index(drop=True).assign(weight=ratios / ratios.mean())
    pd.testing.assert_frame_equal(new, expected)


@pytest.mark.parametrize("kind", [RobustDensityRatio, TrimmedDensityRatio])
@pytest.mark.parametrize("arrays", [True, False])
def test_apply_takes_a_model_from_python(run, kind, arrays):
    p, q = (x.assign(grade=pd.Categorical(x.index % 3 * 1.0)) for x in (P, Q))
    model = kind().fit_samples(*((P.to_numpy(), Q.to_numpy()) if arrays else (p, q)))
    model.save("model.json")
    assert run(*APPLY, p=csv(Q if arrays else q.astype({"grade": int})))[0] == 0
    ratios = model.predict(Q.to_numpy() if arrays else q)
    np.testing.assert_allclose(pd.read_csv("new.csv").weight, ratios / ratios.mean())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (Q.assign(**{"net pay": Q["net pay"] * 100}), "outliers to the model (most often: net pay"),
        (Q.drop(columns="score"), "p.csv has no column 'score'"),
        (Q.assign(score="high"), "'high' in column 'score' (line 2)"),
    ],
)
def test_apply_refuses_another_kind_of_table(run, table, message):
    EXPECTED.save("model.json")
    status, _, err = run(*APPLY, p=csv(table))
    assert (status, message in err, Path("new.csv").exists()) == (2, True, False), err


def test_apply_refuses_rows_beyond_the_fitted_log_ratios(run):
    random = np.random.default_rng(0)
    p, q = (pd.DataFrame({"age": 16 + 54 * random.random(500) ** k}) for k in (0.7, 1))
    RobustDensityRatio().fit_samples(p, q).save("model.json")
    status, _, err = run(*APPLY, p=csv(q / 10))
    assert (status, Path("new.csv").exists()) == (2, False)
    assert "100% of the rows are outside the model's range" in err
    assert run(*APPLY, p=csv(pd.DataFrame({"age": [15.9, 40]})))[0] == 0


def test_apply_takes_rows_at_the_ends_of_the_fitted_log_ratios(run):
    p, q = (pd.DataFrame({"member": np.arange(300) % k // (k - 1)}) for k in (2, 3))
    RobustDensityRatio().fit_samples(p, q).save("model.json")
    assert run(*APPLY, p=csv(q))[0] == 0


def test_apply_refuses_what_is_no_model(run):
    assert "model.json is not a file" in run(*APPLY)[2]
    assert "q.csv is not a model" in run("apply", "q.csv", "p.csv", "--out", "new.csv")[2]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("command", "n_plots"), [(["compare"], 2), (["fit", "--outcome", "net pay"], 4)]
)
def test_a_report_is_one_page_in_which_names_stay_text(run, command, n_plots):
    name, level = "<script>年$x^$</script>", "<iframe src=x>"
    p, q = (x.assign(**{name: np.where(x.index % k, level, "&amp;")}) for x, k in ((P, 2), (Q, 9)))
    q.to_csv("q.csv", index=False)
    assert run(*command, "p.csv", "q.csv", "--report", "report.html", p=csv(p))[::2] == (0, "")
    page = Page(Path("report.html").read_text("utf-8"))
    assert not page.tags & {"script", "iframe", "link"}
    assert re.search(f"{re.escape(name)}=({level}|&amp;)", page.text)
    images = [b64decode(x.removeprefix("data:image/svg+xml;base64,")) for x in page.sources]
    assert len(images) == n_plots
    assert any(name in ElementTree.fromstring(image).itertext() for image in images)
