import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import L1, Problem, RobustDensityRatio, __version__, solve
from cvx_trimdre.cli import main

from instances import gaussians

NAMES = ["âge", "net pay", "score"]
P, Q = (
    pd.DataFrame((x * [10, 900, 1] + [40, 3000, 0]).round(2), columns=NAMES)
    for x in gaussians(n=120, m=3, shift=0.7)
)
P.loc[3, "score"] = 9999
EXPECTED = RobustDensityRatio().fit_samples(P, Q)
PLAIN = P.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = PLAIN.splitlines(keepends=True)


def csv(frame=P, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that has p.csv and q.csv, with p.csv replaced if given."""
    monkeypatch.chdir(tmp_path)
    Q.to_csv("q.csv", index=False)

    def run(*arguments, p=PLAIN):
        (tmp_path / "p.csv").write_bytes(p.encode() if isinstance(p, str) else p)
        return main(arguments), *capsys.readouterr()

    return run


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
    assert run("fit", "p.csv", "q.csv", "--out", "w.csv") == (0, f"{EXPECTED.summary()}\n", "")
    p, q = (rows for _, rows in pd.read_csv("w.csv").groupby("sample", sort=False))
    assert p.columns.tolist() == ["sample", "row", "log_ratio", "weight", "outlier"]
    assert p.row.tolist() == list(range(1, len(P) + 1))
    assert p.loc[3, ["sample", "weight", "outlier"]].tolist() == ["numerator", 0, 1]
    np.testing.assert_allclose(p.log_ratio, EXPECTED.numerator_log_ratios_)
    np.testing.assert_allclose(q.weight, EXPECTED.denominator_weights_)


GROUPED = P.assign(**{"net pay": P["net pay"].map("{:,.2f}".format)})
SAME = {
    "semicolons": (csv(sep=";"), []),
    "tabs": (csv(sep="\t"), []),
    "byte-order mark": ("\ufeff" + PLAIN, []),
    "CRLF": (csv(lineterminator="\r\n"), []),
    "CR": (csv(lineterminator="\r"), []),
    "mixed line ends": (PLAIN.replace("\n", "\r\n", 5), []),
    "empty rows": ("".join(["\n", HEADER, ",,\n", *LINES[:9], "  \n\n", *LINES[9:], ",,,\n"]), []),
    "other order": (csv(P[NAMES[::-1]]), []),
    "upper case": (HEADER.upper() + "".join(LINES), []),
    "padding": (PLAIN.replace(",", " , "), []),
    "decomposed accent": (PLAIN.replace("â", "a\u0302"), []),
    "quoted": (csv(quoting=1), []),
    "trailing separator": (PLAIN.replace("\n", ",\n"), []),
}
#: Each is refused with a message that names the first option, and read right with the options.
MENDED = {
    "title": ("Staff survey\n\n" + PLAIN, ["--skip-rows", "1", "--skip-rows", "0"]),
    "padded title": ("Staff survey,,\n" + PLAIN, ["--skip-rows", "1", "--skip-rows", "0"]),
    "decimal commas": (csv(sep=";", decimal=","), ["--decimal", ",", "--decimal", "."]),
    "thousands": (csv(GROUPED), ["--thousands", ","]),
    "cp1252": (PLAIN.encode("cp1252"), ["--encoding", "cp1252", "--encoding", "utf-8"]),
    "utf-16": (PLAIN.encode("utf-16"), ["--encoding", "utf-16", "--encoding", "utf-8"]),
    "row numbers": (csv(index=True), ["--exclude", "1"]),
    "extra column": (csv(P.assign(note="x")), ["--exclude", "NOTE"]),
    "empty cell": (PLAIN + "1,,2\n", ["--drop-missing"]),
    "NA cell": (PLAIN + "1,NA,2\n", ["--drop-missing"]),
    "spaces": (csv(sep=" ").replace(" ", "   "), ["--sep", " ", "--sep", ","]),
}


@pytest.mark.parametrize("name", SAME | MENDED)
def test_files_as_people_save_them(run, name):
    text, options = (SAME | MENDED)[name]
    if options:
        status, out, err = run("fit", "p.csv", "q.csv", p=text)
        assert (status, out) == (2, "")
        assert options[0] in err
    status, out, err = run("fit", "p.csv", "q.csv", "--json", *options, p=text)
    assert status == 0
    assert ("2 rows of empty cells" in err) if name == "empty rows" else not err
    found = {c["name"].lower(): c["value"] for c in json.loads(out)["coefficients"]}
    assert found == pytest.approx(dict(zip(NAMES, EXPECTED.coef_, strict=True)))


@pytest.mark.parametrize("columns", [NAMES, NAMES[:1]])
def test_the_first_row_of_a_file_without_a_header_is_not_lost(run, columns):
    Q[columns].to_csv("q.csv", index=False, header=False)
    text = csv(P[columns], header=False)
    assert "--no-header" in run("fit", "p.csv", "q.csv", p=text)[2]
    summary = json.loads(run("fit", "p.csv", "q.csv", "--no-header", "--json", p=text)[1])
    assert (summary["numerator_rows"], summary["denominator_rows"]) == (len(P), len(Q))


def test_dropped_rows_are_reported_and_keep_their_place(run):
    text = "".join([HEADER, LINES[0], "1,,2\n", *LINES[1:]])
    out = run("fit", "p.csv", "q.csv", "--drop-missing", "--out", "w.csv", p=text)[1]
    assert "Left out for missing cells: 1 numerator and 0 denominator rows" in out
    rows = pd.read_csv("w.csv")
    assert rows.loc[1].isna().tolist() == [False, False, True, False, True]
    assert rows.outlier[4] == 1


def test_categories_and_booleans(run):
    p, q = (
        x.assign(city=np.resize(["Bern", "=1+1", "007"], len(x)), member=x.index % k == 0)
        for x, k in ((P, 2), (Q, 5))
    )
    q.to_csv("q.csv", index=False)
    assert "--categorical 'city'" in run("fit", "p.csv", "q.csv", p=csv(p))[2]
    out = run("fit", "p.csv", "q.csv", "--categorical", "City", "--json", p=csv(p))[1]
    expected = RobustDensityRatio().fit_samples(*(x.astype({"city": "category"}) for x in (p, q)))
    found = {c["name"]: c["value"] for c in json.loads(out)["coefficients"]}
    assert found == pytest.approx(dict(zip(expected.coef_names_, expected.coef_, strict=True)))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "p.csv is empty"),
        (HEADER, [], "no rows"),
        (PLAIN + "1,2,3,4\n", [], "is not one table"),
        (PLAIN + "1,2\n", [], "is not one table"),
        (PLAIN + "1,inf,3\n", [], "'inf' in column 'net pay' (data row 121)"),
        (PLAIN + "1,2,12 kg\n", [], "'12 kg' in column 'score'"),
        (PLAIN.replace("score", "ÂGE"), [], "more than one column named 'âge'"),
        (b"PK\x03\x04\xff\xfe", [], "save it as CSV"),
        (PLAIN, ["--columns", "height"], "--columns names 'height'"),
        (PLAIN, ["--encoding", "klingon"], "klingon"),
        ("0,626\n1,5\n", ["--no-header", "--decimal", ","], "give --sep too"),
        ("âge,net pay,score\n1,2,no\n1,2,yes\n1,2,maybe\n", [], "'maybe' in column 'score'"),
        (csv(P + 1e5), ["--penalty", "none"], "--penalty ridge"),
        (PLAIN, ["--nu", "90"], "share of numerator rows kept"),
        (PLAIN, ["--lam", "1"], "--lam needs --penalty"),
        (PLAIN, ["--penalty", "l1"], "needs --lam"),
        (PLAIN, ["--penalty", "ridge", "--lam", "1", "--radius", "1"], "needs --penalty l1"),
        (PLAIN, ["--out", "./q.csv"], "is an input"),
        (PLAIN, ["--out", "nowhere/w.csv"], "does not exist"),
    ],
)
def test_bad_input_exits_2_and_changes_no_file(run, tmp_path, text, options, message):
    (tmp_path / "w.csv").write_text("earlier")
    status, out, err = run("fit", "p.csv", "q.csv", "--out", "w.csv", *options, p=text)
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
    def disk_full(self, path, **options):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", disk_full)
    assert run("fit", "p.csv", "q.csv", "--out", "w.csv")[0] == 2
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
        "{0}\t{1}\t{2}",
        "   {0:.7e}   {1:.7e}  {2:.7e}\r\n",
        '"","x"\n"1",{0}\n"2",{1}\n"3",{2}\n',
        "{0},{1},{2},\n",
        "value,name\n{2},score\n{0},âge\n{1},net pay\n",
        "delta\n{0}\n{1}\n{2}\n",
        "name,value\nscore,{2}\nÂge,{0}\nnet pay,{1}\n",
        "score,âge,net pay\n{2},{0},{1}\n",
        "x1,x2,x3\n{0},{1},{2}\n",
    ],
)
def test_a_delta_from_another_language_is_judged(run, tmp_path, template):
    for factor, status in ((1, 0), (1.05, 1)):
        text = template.format(*(factor * x for x in DELTA))
        (tmp_path / "d.txt").write_text(text, encoding="utf-8")
        assert run(*CHECK.split())[0] == status


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n", "must hold 3 numbers"),
        ("a,1\nb,2\nc,3\n", "but the features are"),
        ("", "empty"),
        ('"x"\n"1" 1\n"2" 2\n"3" 3\n', "one number a line"),
    ],
)
def test_a_bad_delta_file_exits_2(run, tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    status, _, err = run(*CHECK.split())
    assert status == 2
    assert message in err


def test_a_table_too_large_for_cvxpy_names_the_option(run):
    status, _, err = run("cross-validate", "p.csv", "q.csv", p=HEADER + "".join(LINES) * 600)
    assert status == 2
    assert "--no-size-limit" in err
