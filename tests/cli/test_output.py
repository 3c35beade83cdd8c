import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from cli.tables import EXPECTED, P, Q

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")

AS_TYPED = ["007", "1.50", "1e5", "-5", "+41", "-", " a, b ", "NA", "", "e\u0301", 'a"b', "a=b"]
FORMULAS = ["=1+1", "@SUM(A1)", "-1+A1", "+A1", "\t=A1"]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_ids_are_copied_as_typed_and_formulas_stay_text(fit):
    ids = AS_TYPED + FORMULAS
    q = Q.assign(Person=ids + ["x"] * (len(Q) - len(ids)))
    q.loc[0, "score"] = None
    assert fit(P, q, "--id", "Person", "--out", "w.csv", "--drop-missing")[0] == 0
    rows = read("w.csv")
    assert rows.columns.tolist() == ["sample", "row", "log_ratio", "weight", "outlier", "Person"]
    expected = [""] * len(P) + AS_TYPED + [f"'{x}" for x in FORMULAS]
    assert rows.Person[: len(expected)].tolist() == expected


@pytest.mark.parametrize(("name", "heading"), [("row", "id"), ("id", "id"), ("=A1", "'=A1")])
def test_the_ids_heading_hides_no_result_and_stays_text(fit, name, heading):
    fit(P.assign(**{name: "x"}), Q, "--id", name, "--out", "w.csv")
    assert read("w.csv").columns[-2:].tolist() == ["outlier", heading]


@pytest.mark.parametrize(
    ("path", "save", "first"),
    [("p.xlsx", pd.DataFrame.to_excel, 1001), ("p.parquet", pd.DataFrame.to_parquet, 2**60 + 1)],
)
def test_whole_numbers_as_ids_keep_their_digits(run, path, save, first):
    save(P.assign(id=P.index + first), path, index=False)
    run("fit", path, "q.csv", "--id", "id", "--out", "w.csv")
    assert read("w.csv").id[0] == str(first)


def test_no_id_starts_a_row(run):
    ids = ["a\r=1+1", "b\n=1", 'c"\r\n', "\r=1"]
    P.assign(id=ids * 30).to_parquet("p.parquet")
    run("fit", "p.parquet", "q.csv", "--id", "id", "--out", "w.csv")
    rows = read("w.csv")
    assert len(rows) == len(P) + len(Q)
    assert rows.id[:4].tolist() == [*ids[:3], "'\r=1"]


@posix
def test_a_link_that_loops_is_refused(fit, tmp_path):
    (tmp_path / "w.csv").symlink_to("w.csv")
    status, _, err = fit(P, Q, "--out", "w.csv")
    assert status == 2
    assert "leads back to itself" in err


@posix
def test_a_closed_pipe_is_no_error_and_slow_packages_are_not_loaded(fit):
    fit(P, Q)
    script = """
import sys
from cvx_trimdre.cli import main
lines = "fit p.csv q.csv --save m.json", "compare p.csv q.csv", "apply m.json q.csv --out w.csv"
statuses = [main(line.split()) for line in lines]
sys.exit(any(statuses) or not {"sklearn", "scipy.stats"}.isdisjoint(sys.modules))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_an_output_named_gz_is_compressed(fit):
    fit(P, Q, "--out", "w.csv.gz")
    weights = pd.read_csv("w.csv.gz").weight[len(P) :].to_numpy()
    assert weights == pytest.approx(EXPECTED.denominator_weights_)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_output_keeps_its_permissions_and_its_link(fit, tmp_path, mode):
    target, link = tmp_path / "target.csv", tmp_path / "w.csv"
    target.touch()
    target.chmod(mode)
    link.symlink_to(target)
    fit(P, Q, "--out", "w.csv")
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == mode
    assert len(read(target)) == len(P) + len(Q)


#: Each arranges for a signal to come at one moment of the command.
MOMENTS = {
    "importing": """
class Finder:
    def find_spec(self, name, *_):
        if name == "pandas":
            interrupt()
sys.meta_path.insert(0, Finder())
""",
    "reading": """
from cvx_trimdre.cli.reading import delimited
delimited._parse = interrupt
""",
    "writing": """
import shutil
shutil.copymode = interrupt
""",
}
SCRIPT = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(*_):
    os.kill(os.getpid(), signal.{})
{}
from cvx_trimdre.cli import main
sys.exit(main())
"""


@posix
@pytest.mark.parametrize(
    ("moment", "stop"), [("importing", "SIGINT"), ("reading", "SIGINT"), ("writing", "SIGTERM")]
)
def test_a_signal_ends_the_command_quietly_and_leaves_no_file(tmp_path, moment, stop):
    for name, frame in {"p.csv": P, "q.csv": Q}.items():
        frame.to_csv(tmp_path / name, index=False)
    (tmp_path / "w.csv").write_text("earlier")
    script = SCRIPT.format(stop, MOMENTS[moment])
    done = subprocess.run(
        [sys.executable, "-c", script, "fit", "p.csv", "q.csv", "--out", "w.csv"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (128 + signal.Signals[stop], b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.csv", "q.csv", "w.csv"]
    assert (tmp_path / "w.csv").read_text() == "earlier"
