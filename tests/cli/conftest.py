import pytest
from cli.tables import PLAIN, Q

from cvx_trimdre.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that has p.csv and q.csv, with p.csv replaced if given."""
    monkeypatch.chdir(tmp_path)
    Q.to_csv("q.csv", index=False)

    def run(*arguments, p=PLAIN):
        (tmp_path / "p.csv").write_bytes(p.encode() if isinstance(p, str) else p)
        return main(arguments), *capsys.readouterr()

    return run


@pytest.fixture
def fit(run, tmp_path):
    """Run ``fit --json`` on two frames saved as CSV."""

    def fit(p, q, *options):
        q.to_csv(tmp_path / "q.csv", index=False)
        return run("fit", "p.csv", "q.csv", "--json", *options, p=p.to_csv(index=False))

    return fit
