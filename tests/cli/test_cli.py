import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from cli.tables import EXPECTED, HEADER, LINES, PLAIN, P, Q, csv

from cvx_trimdre import L1, Problem, __version__, solve
from cvx_trimdre.cross_validation import checks
from cvx_trimdre.reporting.documents import as_text


def test_with_no_arguments_the_solvers_agree_on_real_data(run):
    status, out, err = run("cross-validate")
    assert (status, err) == (0, "")
    assert "The solvers agree" in out
    report = json.loads(run("cross-validate", "--json")[1])
    assert report["agree"]
    assert [row["name"] for row in report["solvers"]] == ["reference", "subgradient", "newton"]


@pytest.mark.parametrize(
    ("flag", "text"), [("--version", __version__), ("--help", "cross-validate")]
)
def test_the_module_runs_as_the_command(flag, text):
    assert text in subprocess.check_output([sys.executable, "-m", "cvx_trimdre", flag], text=True)


def test_fit_writes_every_row(run):
    summary = as_text(EXPECTED.summary().document(), ("p.csv", "q.csv"))
    assert run("fit", "p.csv", "q.csv", "--out", "w.csv") == (0, f"{summary}\n", "")
    p, q = (rows for _, rows in pd.read_csv("w.csv").groupby("sample", sort=False))
    assert p.columns.tolist() == ["sample", "row", "log_ratio", "weight", "outlier"]
    assert p.row.tolist() == list(range(1, len(P) + 1))
    assert p.loc[3, ["sample", "weight", "outlier"]].tolist() == ["numerator", 0, 1]
    np.testing.assert_allclose(p.log_ratio, EXPECTED.numerator_log_ratios_)
    np.testing.assert_allclose(q.weight, EXPECTED.denominator_weights_)


def test_dropped_rows_are_reported_and_keep_their_place(run):
    text = "".join([HEADER, LINES[0], "1,,2\n", *LINES[1:]])
    out = run("fit", "p.csv", "q.csv", "--drop-missing", "--out", "w.csv", p=text)[1]
    assert "Left out for missing cells: 1 rows of p.csv and 0 of q.csv" in out
    rows = pd.read_csv("w.csv")
    assert rows.loc[1].isna().tolist() == [False, False, True, False, True]
    assert rows.outlier[4] == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "p.csv is empty"),
        (HEADER, [], "no rows"),
        (f"{PLAIN},,{P.score.sum()}\n,,{P.score.mean()}\n", [], "totals in line 122, line 123"),
        (PLAIN + "1,2,3,4\n", [], "line 122 of p.csv has more cells"),
        (PLAIN + "1,2\n", [], "line 122 of p.csv has fewer cells"),
        (PLAIN + '1,"2,3\n4,5,6\n', [], "line 122 of p.csv has a quote that is not closed"),
        (PLAIN + "1,inf,3\n", [], "p.csv has 'inf' in column 'net pay' (line 122)"),
        (PLAIN + "1,1e999,3\n", [], "'1e999' in column 'net pay' (line 122)"),
        (PLAIN + "1,+-1,3\n", [], "'+-1' in column 'net pay' (line 122)"),
        (PLAIN + "1,2024_01,3\n", [], "'2024_01' in column 'net pay' (line 122)"),
        (PLAIN + '1,"1,5",3\n', ["--thousands", ","], "'1,5' in column 'net pay'"),
        (P.to_json(orient="records"), [], "line 1 of p.csv is JSON"),
        (PLAIN + "1,2,12 kg\n", [], "'12 kg' in column 'score'"),
        (PLAIN.replace("score", "ÂGE"), [], "more than one column named 'âge'"),
        (b"PK\x03\x04\xff\xfe", [], "end in .csv.gz, .parquet or .xlsx"),
        (PLAIN, ["--columns", "height"], "--columns names 'height'"),
        (PLAIN, ["--encoding", "klingon"], "klingon"),
        ("0,626\n1,5\n", ["--no-header", "--decimal", ","], "give --sep too"),
        ("âge,net pay,score\n1,2,no\n1,2,yes\n1,2,maybe\n", [], "'maybe' in column 'score'"),
        (csv(P + 1e5), ["--penalty", "none"], "--penalty ridge"),
        (PLAIN, ["--nu", "90"], "share of numerator rows kept"),
        (PLAIN, ["--lam", "1"], "--lam needs --penalty"),
        (PLAIN, ["--penalty", "l1"], "needs --lam"),
        (PLAIN, ["--penalty", "ridge", "--lam", "1", "--radius", "1"], "needs --penalty l1"),
        (PLAIN, ["--counts"], "--counts needs --weight"),
        (PLAIN, ["--weight", "wt"], "--weight names 'wt'"),
        (PLAIN, ["--weight", "score", "--id", "Score"], "--weight and --id both name"),
        (PLAIN, ["--weight", "âge", "--columns", "âge"], "--weight and --columns both name"),
        (PLAIN, ["--sep", "ab"], "--sep must be one character"),
        (csv(P.assign(score=None)), ["--columns", "score"], "which is empty in p.csv"),
        (csv(P.assign(score="x")), ["--date-format", "%Q"], "--date-format is not a format"),
        (PLAIN, ["--out", "w.xlsx"], "--out writes CSV"),
        (PLAIN, ["--out", "./q.csv"], "is an input"),
        (PLAIN, ["--out", "nowhere/w.csv"], "does not exist"),
    ],
)
def test_bad_input_exits_2_and_changes_no_file(run, tmp_path, text, options, message):
    (tmp_path / "w.csv").write_text("earlier")
    target = [] if "--out" in options else ["--out", "w.csv"]
    status, out, err = run("fit", "p.csv", "q.csv", *target, *options, p=text)
    assert (status, out) == (2, "")
    assert message in err
    assert (tmp_path / "w.csv").read_text() == "earlier"
    pd.testing.assert_frame_equal(pd.read_csv("q.csv"), Q)


def test_a_stray_quote_that_swallows_rows_is_pointed_out(run):
    notes = ["x", '"big', "x", '12"'] + ["x"] * (len(P) - 4)
    text = "".join(
        f"{x[:-1]},{y}\n" for x, y in zip([HEADER, *LINES], ["note", *notes], strict=True)
    )
    assert "span several lines" in run("fit", "p.csv", "q.csv", "--exclude", "note", p=text)[2]


def test_a_missing_file_exits_2(run):
    assert run("fit", "absent.csv", "q.csv")[0] == run("cross-validate", "p.csv")[0] == 2


def test_a_failed_write_leaves_nothing(run, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("cvx_trimdre.cli.writing.rows._lines", disk_full)
    status, _, err = run("fit", "p.csv", "q.csv", "--out", "w.csv")
    assert status == 2
    assert err == "cvx-trimdre: error: w.csv was not written: No space left on device\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.csv", "q.csv"]


def test_samples_that_an_id_separates_get_no_weights(run, tmp_path):
    Q.assign(id=Q.index + 1000).to_csv("q.csv", index=False)
    status, _, err = run("fit", "p.csv", "q.csv", "--out", "w.csv", p=csv(P.assign(id=P.index)))
    assert status == 2
    assert "in 'id', 100%" in err
    assert not (tmp_path / "w.csv").exists()


def test_progress_goes_to_standard_error(run):
    status, out, err = run("fit", "p.csv", "q.csv", "--progress", "--json")
    assert (status, json.loads(out)["overlap"]) == (0, None)
    assert "gap" in err


DELTA = solve(Problem(P, Q, 0.8, L1(0.01))).delta.tolist()
CHECK = "cross-validate p.csv q.csv --nu 0.8 --penalty l1 --lam 0.01 --delta d.txt"


@pytest.mark.parametrize(
    "template",
    [
        "{0}\n{1}\n{2}\n",
        "{0},{1},{2}\n",
        "{0},{1},{2}\n,,\n",
        "{0}\t{1}\t{2}",
        '"","V1","V2","V3"\r\n"1",{0},{1},{2}\r\n',
        '"","x"\n"1",{0}\n"2",{1}\n"3",{2}\n',
        '"","x"\n"score",{2}\n"âge",{0}\n"net pay",{1}\n',
        "delta\n{0}\n{1}\n{2}\n",
        "name,value\nscore,{2}\nÂge,{0}\nnet pay,{1}\n",
        "score,âge,net pay\n{2},{0},{1}\n",
    ],
)
def test_a_delta_from_another_language_is_judged(run, tmp_path, template):
    for factor, status in ((1, 0), (1.05, 1)):
        text = template.format(*(factor * x for x in DELTA))
        (tmp_path / "d.txt").write_text(text, encoding="utf-8")
        assert run(*CHECK.split())[0] == status


def test_tol_sets_the_gap_that_a_delta_is_allowed(run, tmp_path):
    (tmp_path / "d.txt").write_text("\n".join(str(1.02 * x) for x in DELTA))
    assert [run(*CHECK.split(), "--tol", tol)[0] for tol in ("1e-6", "1e-3")] == [1, 0]


def test_a_solver_that_gives_up_is_inconclusive(run, monkeypatch):
    monkeypatch.setitem(checks.DEFAULT_SOLVERS, "newton", partial(solve, max_iter=1))
    status, out, _ = run("cross-validate", "--json")
    assert (status, json.loads(out)["verdict"]) == (2, "inconclusive")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n", "must hold 3 numbers"),
        ("a,1\nb,2\nc,3\n", "but the features are"),
        ("", "empty"),
        ("  1   2   3\n", "separated by commas or tabs"),
        ("1,2,3,\n", "must hold 3 numbers"),
        ("value,name\n1,score\n2,âge\n3,net pay\n", "with any labels first"),
        ("x1,x2,x3\n1,2,3\n", "but the features are"),
        ('"x"\n"1" 1\n"2" 2\n"3" 3\n', "one number a line"),
    ],
)
def test_a_bad_delta_file_exits_2(run, tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text, encoding="utf-8")
    status, _, err = run(*CHECK.split())
    assert status == 2
    assert message in err


def test_a_table_too_large_for_cvxpy_names_the_option(run):
    status, _, err = run("cross-validate", "p.csv", "q.csv", p=HEADER + "".join(LINES) * 600)
    assert status == 2
    assert "--no-size-limit" in err
