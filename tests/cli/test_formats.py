"""Random tables of every kind of column give the same weights in every format and frame."""

import datetime as dt
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cvx_trimdre import RobustDensityRatio, load
from cvx_trimdre.cli import main

START = dt.datetime(2024, 3, 1)
TOWNS = ["Bern", "St.\xa0Gallen", 'Le "Lac"', "Genève, GE"]
#: Each turns a standard normal number into a cell, and into the number or level that it means.
KINDS = {
    "float": lambda z: (z, z),
    "integer": lambda z: (round(10 * z), round(10 * z)),
    "decimal": lambda z: (Decimal(f"{z:.2f}"), float(f"{z:.2f}")),
    "number as text": lambda z: (f" {z:.3f}", float(f"{z:.3f}")),
    "boolean": lambda z: (z > 0, float(z > 0)),
    "answer": lambda z: ("Yes" if z > 0 else "no", float(z > 0)),
    "text": lambda z: (TOWNS[min(3, int(2 * abs(z)))], "abcd"[min(3, int(2 * abs(z)))]),
    "date": lambda z: (START.date() + dt.timedelta(round(30 * z)), round(30 * z)),
    "timestamp": lambda z: (START + dt.timedelta(seconds=round(1e5 * z)), round(1e5 * z)),
    "duration": lambda z: (dt.timedelta(seconds=round(9e4 + 1e4 * z)), round(1e4 * z)),
    "time": lambda z: (dt.time(*divmod(round(720 + 90 * z), 60)), round(90 * z)),
    "price": lambda z: (f"₹{z:.2f}", float(f"{z:.2f}")),
    "price with a code": lambda z: (f"EUR {z:.2f}", float(f"{z:.2f}")),
    "percent": lambda z: (f"{z:.1f} %", float(f"{z:.1f}")),
    "number or dot": lambda z: (f"{z:.3f}", float(f"{z:.3f}")) if z % 0.1 < 0.09 else (".", None),
    "month": lambda z: spelt(dt.datetime(2024 + round(z), 1 + round(99 * z) % 12, 1), "%Y-%m"),
    "month in full": lambda z: spelt(START + dt.timedelta(round(60 * z)), "%d %B %Y"),
    "am or pm": lambda z: spelt(START + dt.timedelta(minutes=round(999 * z)), "%Y-%m-%d %I:%M %p"),
}


def spelt(time, form):
    return time.strftime(form), (time - START) / dt.timedelta(1)


def random_tables(random):
    """Return two Arrow tables, and two frames of plain numbers and letters that mean the same."""
    gaps = {kind: random.choice([0, 0.1]) for kind in KINDS}
    tables, meanings = [], []
    for shift in (0.1, 0):
        n, cells, meant = random.integers(150, 200), {}, {}
        for kind in random.permutation(list(KINDS)).tolist():
            pairs = [KINDS[kind](z) for z in random.normal(shift, 1, n).tolist()]
            pairs = [(None, None) if random.random() < gaps[kind] else x for x in pairs]
            cells[kind], meant[kind] = map(list, zip(*pairs, strict=True))
        tables.append(pa.table(cells))
        meanings.append(pd.DataFrame(meant))
    return tables, meanings


def write_workbook(table, path):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [table.column_names, *(x.values() for x in table.to_pylist())]:
        sheet.append(list(row))
    book.save(path)


def as_bytes(table):
    kinds = [pa.binary() if kind == pa.string() else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def write_old_parquet(table, path):
    pq.write_table(as_bytes(table), path, 50, use_deprecated_int96_timestamps=True)


FILES = {
    "csv": lambda x, path: x.to_pandas().to_csv(path, index=False),
    "tsv.gz": lambda x, path: x.to_pandas().to_csv(path, sep="\t", na_rep="NA", quoting=1),
    "txt": lambda x, path: x.to_pandas().to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "parquet": pq.write_table,
    "pq": write_old_parquet,
    "xlsx": write_workbook,
}
FRAMES = {
    "arrow": lambda x: x,
    "polars": pl.from_arrow,
    "pandas": lambda x: x.to_pandas(),
    "pandas on arrow": lambda x: x.to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda x: x.to_pandas().convert_dtypes(),
    "objects": lambda x: pd.DataFrame(x.to_pydict(), dtype=object),
    "bytes": lambda x: as_bytes(x).to_pandas(),
    "read from csv": lambda _: pd.read_csv("q.csv"),
}


def written_weights(*arguments):
    assert main([*arguments, "--out", "out.csv"]) == 0
    return pd.read_csv("out.csv").query("sample == 'denominator'").weight.to_numpy()


@pytest.mark.parametrize("seed", range(2))
def test_every_format_and_frame_gives_the_same_weights(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(seed)
    (p, q), meanings = random_tables(random)
    meant = RobustDensityRatio().fit_samples(*meanings)
    expected, ratios = (
        pytest.approx(meant.denominator_weights_, rel=1e-6),
        meant.predict(meanings[1]),
    )
    predicted = pytest.approx(ratios / ratios.mean(), rel=1e-6)
    for kind, write in FILES.items():
        write(p, f"p.{kind}")
        write(q, f"q.{kind}")

    for kind, other in zip(FILES, random.permutation(list(FILES)), strict=True):
        files = f"p.{other}", f"q.{kind}"
        assert written_weights("fit", *files, "--save", "command.json") == expected, files
    for kind, frame in FRAMES.items():
        other = random.choice(list(FRAMES)[:-1])
        model = RobustDensityRatio().fit_samples(FRAMES[other](p), frame(q))
        assert model.denominator_weights_ == expected, (other, kind)
    model.save("python.json")

    for saved in ("command.json", "python.json"):
        for kind in FILES:
            assert written_weights("apply", saved, f"q.{kind}") == predicted, (saved, kind)
        for kind, frame in FRAMES.items():
            ratios = load(saved).predict(frame(q))
            assert ratios / ratios.mean() == predicted, (saved, kind)
