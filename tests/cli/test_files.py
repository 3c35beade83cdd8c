import datetime as dt
import gzip
import json
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.tables import (
    EXPECTED,
    HEADER,
    LINES,
    NAMES,
    PLAIN,
    RAW_P,
    RAW_Q,
    P,
    Q,
    coefficients,
    csv,
    fitted,
)

from cvx_trimdre import Plan
from cvx_trimdre.cli.reading.dialect import Dialect
from cvx_trimdre.cli.reading.files import read_table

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
    "separator line": ("sep=;\n" + csv(sep=";"), []),
    "typeset minus": (PLAIN.replace("-", "−"), []),
    "title": ("Staff survey\n\n" + PLAIN, []),
    "padded title": ("Staff survey,,\n" + PLAIN, []),
    "totals": (PLAIN + "Total,360000,9999\n", []),
    "unlabelled sums": (f"{PLAIN},{P['net pay'].sum():.2f},\n", []),
    "sums in German": (f"{PLAIN}Summe,{P['net pay'].sum()},{P.score.sum()}\n", []),
    "sums first": ("".join([HEADER, f",{P['net pay'].sum():.2f},\n", *LINES]), []),
    "wide title": ("Staff survey,May\n\n" + PLAIN, []),
    "title as wide as the table": ("Staff, by age, 2024\n" + PLAIN, []),
    "footer": (PLAIN + "Source: payroll,,\nAll figures are rounded,,\n", []),
    "totals and a footer": (PLAIN + "Total,360000,9999\n,,\nPrinted in May,,\n", []),
    "rows that end in a comma": (HEADER + "".join(LINES).replace("\n", ",\n"), []),
    "header that ends in a comma": (PLAIN.replace("\n", ",\n", 1), []),
    "spaces in the header": (PLAIN.replace(",", ", ", 2), []),
    "utf-16": (csv(sep="\t").encode("utf-16"), []),
    "row numbers": (csv(index=True), []),
    "extra column": (csv(P.assign(note="x")), []),
}
NOTES = {
    "empty rows": "rows of empty cells",
    "title": "the title 'Staff survey'",
    "padded title": "the title 'Staff survey'",
    "totals": "has totals in line 122,",
    "unlabelled sums": "has totals in line 122,",
    "sums in German": "has totals in line 122,",
    "sums first": "has totals in line 2,",
    "wide title": "the title 'Staff survey'",
    "title as wide as the table": "the title 'Staff'",
    "footer": "the footer 'Source: payroll' (line 122)",
    "totals and a footer": "the footer 'Printed in May' (line 124)",
    "row numbers": "['1'] of p.csv are row labels",
    "extra column": "only p.csv has the columns ['note']",
}
#: Each is refused with a message that names the first option, and read right with the options.
WITH_OPTIONS = {
    "two headers": ("1,2,3\n" + PLAIN, ["--skip-rows", "1", "--skip-rows", "0"]),
    "decimal commas": (csv(sep=";", decimal=","), ["--decimal", ",", "--decimal", "."]),
    "thousands": (csv(GROUPED), ["--thousands", ","]),
    "cp1252": (PLAIN.encode("cp1252"), ["--encoding", "cp1252", "--encoding", "utf-8"]),
    "unmarked": (PLAIN.encode("utf-16-le"), ["--encoding", "utf-16-le", "--encoding", "utf-8"]),
    "spaces": (csv(sep=" ").replace(" ", "   "), ["--sep", " ", "--sep", ","]),
}


@pytest.mark.parametrize("name", SAME | WITH_OPTIONS)
def test_files_as_people_save_them(run, name):
    text, options = (SAME | WITH_OPTIONS)[name]
    if options:
        status, out, err = run("fit", "p.csv", "q.csv", p=text)
        assert (status, out) == (2, "")
        assert options[0] in err
    status, out, err = run("fit", "p.csv", "q.csv", "--json", *options, p=text)
    assert status == 0
    assert NOTES[name] in err if name in NOTES else not err
    found = {c["name"].lower(): c["value"] for c in json.loads(out)["coefficients"]}
    assert found == pytest.approx(dict(zip(NAMES, EXPECTED.coef_, strict=True)))


@pytest.mark.parametrize("columns", [NAMES, NAMES[:1]])
def test_the_first_row_of_a_file_without_a_header_is_not_lost(run, columns):
    Q[columns].to_csv("q.csv", index=False, header=False)
    text = csv(P[columns], header=False)
    assert "--no-header" in run("fit", "p.csv", "q.csv", p=text)[2]
    summary = json.loads(run("fit", "p.csv", "q.csv", "--no-header", "--json", p=text)[1])
    assert (summary["numerator_rows"], summary["denominator_rows"]) == (len(P), len(Q))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PLAIN + "1,,2\n", ["--drop-missing"]),
        (PLAIN + "1,NA,2\n", ["--drop-missing"]),
        (csv(P.assign(note="x"), index=True), ["--exclude", "1,NOTE"]),
        ("Staff survey\n\n" + PLAIN, ["--skip-rows", "1", "--skip-rows", "0"]),
        (csv(sep="\t"), ["--sep", r"\t", "--sep", ","]),
        (csv(sep="¦"), ["--sep", "¦", "--sep", ","]),
        (csv(P.assign(note=["word " * 400_000] + ["x"] * 119)), ["--exclude", "note"]),
    ],
    ids=["empty cell", "NA cell", "excluded", "title", "tab", "broken bar", "long cell"],
)
def test_options_leave_the_clean_table(run, text, options):
    assert coefficients(run("fit", "p.csv", "q.csv", "--json", *options, p=text)) == fitted(P, Q)


def test_a_level_named_total_keeps_its_last_row(fit):
    p, q = (x.assign(kind=["Part", "Total"] * 60)[["kind", *NAMES]] for x in (P, Q[:120]))
    assert coefficients(fit(p, q)) == fitted(p, q)


def test_the_header_of_a_saved_series_is_no_title(run):
    Q.score.to_csv("q.csv")
    result = run("fit", "p.csv", "q.csv", "--json", p=P.score.to_csv())
    assert coefficients(result) == fitted(P[["score"]], Q[["score"]])


def save(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False)


@pytest.mark.parametrize("extension", [".csv", ".csv.gz", ".parquet", ".xlsx"])
def test_every_kind_of_file_is_read_from_the_path_as_given(run, tmp_path, extension):
    folder = tmp_path / "year=2024"
    folder.mkdir()
    save(RAW_P, folder / f"p[1]{extension}")
    save(RAW_Q, folder / f"p1{extension}")  # What the first name matches as a pattern.
    RAW_Q.to_csv("q.csv", index=False)
    result = run("fit", str(folder / f"p[1]{extension}"), "q.csv", "--json")
    assert coefficients(result) == fitted(RAW_P, RAW_Q)
    assert result[2] == ""


@pytest.mark.parametrize("name", [None, "person"])
def test_a_stored_index_is_no_feature(run, name):
    for path, frame in {"p.parquet": P, "q.parquet": Q}.items():
        frame.set_axis(pd.Index(frame.index**2, name=name)).to_parquet(path)
    options = ["--id", name, "--out", "w.csv"] if name else []
    assert coefficients(run("fit", "p.parquet", "q.parquet", "--json", *options)) == fitted(P, Q)
    if name:
        assert pd.read_csv("w.csv").person[:4].tolist() == [0, 1, 4, 9]


def test_parquet_keeps_its_categories_and_time_zones(run):
    p, q = (
        x.assign(grade=pd.Categorical(x.index % 7), joined=x.joined.dt.tz_localize("Asia/Tokyo"))
        for x in (RAW_P, RAW_Q)
    )
    p.to_parquet("p.parquet")
    q.to_csv("q.csv", index=False)
    assert coefficients(run("fit", "p.parquet", "q.csv", "--json")) == fitted(p, q)


def test_parquet_columns_of_one_name_are_refused(run):
    P.assign(pairs=[{"a": [1], "b": 2}] * len(P), SCORE=1.0).to_parquet("p.parquet")
    assert "more than one column named 'score'" in run("fit", "p.parquet", "q.csv")[2]


def test_a_workbook_as_people_lay_it_out(run):
    p, q = (x.assign(town=["Bern"] * 50 + ["Chur"] * (len(x) - 50)) for x in (P, Q))
    q.to_csv("q.csv", index=False)
    with pd.ExcelWriter("p.xlsx") as book:
        pd.DataFrame({"About": ["Staff survey"]}).to_excel(book, sheet_name="Cover", index=False)
        p.to_excel(book, sheet_name="Now", index=False, startrow=2, startcol=1)
        q.to_excel(book, sheet_name="Then", index=False)
        book.sheets["Now"]["A1"] = "Staff survey"
        book.sheets["Now"].append([None, "Total", 360000])
        book.sheets["Now"].merge_cells("E4:E53")
    result = run("fit", "p.xlsx", "q.csv", "--json", "--decimal", ",", "--decimal", ".")
    assert coefficients(result) == fitted(p, q)
    assert "the sheet 'Now' of p.xlsx is read, not ['Cover', 'Then']" in result[2]
    result = run("fit", "p.xlsx", "p.xlsx", "--json", "--sheet", "Now", "--sheet", "Then")
    assert coefficients(result) == fitted(p, q)
    assert "has ['Cover', 'Now', 'Then']" in run("fit", "p.xlsx", "q.csv", "--sheet", "May")[2]


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("B6", "#DIV/0!", "p.xlsx has '#DIV/0!' in column 'net pay' (cell B6)"),
        ("D6", 1, "column 4 of p.xlsx has no name, but a value (cell D6)"),
    ],
)
def test_a_faulty_cell_of_a_workbook_is_named(run, cell, value, message):
    P.to_excel("p.xlsx", index=False)
    book = openpyxl.load_workbook("p.xlsx")
    book.active[cell] = value
    book.save("p.xlsx")
    status, _, err = run("fit", "p.xlsx", "q.csv")
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.parquet", PLAIN.encode(), "x.parquet cannot be read as a Parquet file"),
        ("x.xlsx", PLAIN.encode(), "x.xlsx cannot be read as an Excel workbook"),
        ("x.ods", PLAIN.encode(), "x.ods cannot be read as"),
        ("x.dta", PLAIN.encode(), "x.dta cannot be read as a Stata or SAS file"),
        ("x.sas7bdat", PLAIN.encode(), "x.sas7bdat cannot be read as a Stata or SAS file"),
        ("x.xpt", PLAIN.encode(), "x.xpt cannot be read as a Stata or SAS file"),
        ("x.csv.gz", PLAIN.encode(), "x.csv.gz is not a whole gzip file"),
        ("x.csv.gz", gzip.compress(PLAIN.encode())[:-20], "x.csv.gz is not a whole gzip file"),
        ("x.csv", P.to_parquet(), "x.csv cannot be read as text"),
        ("x.csv", "a,b\n1,2\n".encode("utf-16-le"), "x.csv has zero bytes"),
    ],
    ids=[
        "parquet",
        "xlsx",
        "ods",
        "dta",
        "sas7bdat",
        "xpt",
        "gzip",
        "cut gzip",
        "binary",
        "utf-16",
    ],
)
def test_a_file_of_the_wrong_kind_exits_2(run, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    status, _, err = run("fit", name, "q.csv")
    assert status == 2
    assert message in err


@pytest.mark.parametrize("before", [5, 30_000])
@pytest.mark.parametrize("row", ["0,1,0.5,\n", '0,1,0.5,""\n', "0,1,0.5,x\n"])
def test_a_cell_too_many_is_refused_with_its_line_even_if_empty(run, before, row):
    lines = ["Title\n", "a,b,note\n", '1,2,"two\n', 'lines"\n', "\n", *["1,2,\n"] * before, row]
    status, _, err = run("fit", "p.csv", "q.csv", "--columns", "a,b", p="".join(lines))
    assert status == 2
    assert f"line {len(lines)} of p.csv has more cells" in err


@pytest.mark.parametrize("name", ["length", "length, cm"])
def test_a_lone_column_is_not_split_at_its_decimal_commas(run, tmp_path, name):
    p, q = (x[["âge"]].set_axis([name], axis=1) for x in (P, Q))
    texts = ["\n".join([name, *(str(v).replace(".", ",") for v in x[name])]) for x in (p, q)]
    (tmp_path / "q.csv").write_text(texts[1])
    result = run("fit", "p.csv", "q.csv", "--json", "--decimal", ",", p=texts[0])
    assert coefficients(result) == fitted(p, q)


def test_padding_around_quotes_is_no_part_of_a_cell(run):
    p, q = (x.assign(town=np.resize(['a, "b" ,c', "d"], len(x))) for x in (P, Q))
    q.to_csv("q.csv", index=False)
    text = csv(p, sep="|", quoting=1).replace("|", " ,  ")
    assert coefficients(run("fit", "p.csv", "q.csv", "--json", p=text)) == fitted(p, q)


@pytest.mark.parametrize("end", ['"Bern\n', '"Ber', '"Bern\n1,2,3,x\n', '"Bern\n1,2,3,"x"\n'])
def test_a_quote_that_stays_open_in_the_last_column_is_refused(run, end):
    status, _, err = run("fit", "p.csv", "q.csv", p=f"{csv(P.assign(town='x'))}1,2,3,{end}")
    assert status == 2
    assert "line 122 of p.csv has a quote that is not closed" in err


def test_a_cell_is_named_by_its_line_whatever_stands_above_it(run):
    lines = [
        "Title\n",
        "score,note\n",
        '1,"two\n',
        'lines"\n',
        "\n",
        " \n",
        "2,a\n",
        "3,b\n",
        "?,c\n",
    ]
    err = run("fit", "p.csv", "q.csv", "--columns", "score", p="".join(lines))[2]
    assert "p.csv has '?' in column 'score' (line 9)" in err


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "XFD2", "D200000"])
def test_a_stray_cell_of_a_workbook_is_ignored_or_named(run, cell):
    P.to_excel("p.xlsx", index=False)
    book = openpyxl.load_workbook("p.xlsx")
    book.active[cell] = " "
    book.active["XFC1000000"].number_format = "0.00"  # A cell without a value takes no room.
    book.save("p.xlsx")
    result = run("fit", "p.xlsx", "q.csv", "--json")
    if cell.endswith("1048576"):
        assert f"reaches to {cell}, past the limit of 20,000,000 cells" in result[2]
    else:
        assert coefficients(result) == fitted(P, Q)


def test_parquet_keeps_periods_and_the_units_of_durations(run):
    p, q = (
        x.assign(month=x.joined.dt.to_period("M"), wait=pd.to_timedelta(x.index % 7, "min"))
        for x in (RAW_P, RAW_Q)
    )
    p.to_parquet("p.pq")
    q.assign(month=q.month.dt.to_timestamp(), wait=q.wait.dt.as_unit("ms")).to_parquet("q.pq")
    assert coefficients(run("fit", "p.pq", "q.pq", "--json")) == fitted(p, q)


TOWNS_P, TOWNS_Q = (
    x.assign(town=np.where(x.index < 50, "Bern", "Chur"))[["town", *NAMES]] for x in (P, Q)
)


def test_subtotals_are_skipped_and_the_other_rows_keep_their_lines(run):
    TOWNS_Q.to_csv("q.csv", index=False)
    text = "town," + HEADER
    for town, rows in TOWNS_P.groupby("town"):
        text += csv(rows, header=False) + f"{town} Total,,{rows['net pay'].sum():.2f},\n"
    result = run("fit", "p.csv", "q.csv", "--json", p=text)
    assert coefficients(result) == fitted(TOWNS_P, TOWNS_Q)
    assert "has totals in line 52, line 123," in result[2]
    assert "(line 124)" in run("fit", "p.csv", "q.csv", p=text + "Chur,?,1,1\n")[2]


@pytest.mark.parametrize("row", ["Bern,,,\n", "\nBern,,,\n", "Zug,,,\n", "St. Gallen,,,\n"])
def test_a_last_row_with_one_cell_is_data(run, row):
    TOWNS_Q.to_csv("q.csv", index=False)
    summary = json.loads(run("fit", "p.csv", "q.csv", "--json", p=csv(TOWNS_P) + row)[1])
    assert summary["numerator_rows"] == len(P) + 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (csv(TOWNS_P) + "Made by payroll,,,\n", "has only 'Made by payroll' (line 122)"),
        (
            HEADER + "".join(LINES).replace("\n", ",\n") + "1,2,3,4\n",
            "a value (line 122)",
        ),
        ("town,pay\n" + "a,Bern,1\n" * 9, "line 2 of p.csv has more"),
    ],
    ids=["note or data", "cell after the last comma", "header without the row names"],
)
def test_rows_with_two_readings_are_named(run, text, message):
    assert message in run("fit", "p.csv", "q.csv", p=text)[2]


def test_parquet_keeps_long_decimals_late_timestamps_and_each_row_groups_levels(tmp_path):
    parts = [
        {
            "id": [Decimal(10**20 + k) for k in range(100)],
            "end": pa.array([dt.datetime(9999, 12, 31)] * 100, pa.timestamp("us")),
            "shop": pa.array(pd.Categorical([f"{letter}{k}" for k in range(100)])),
        }
        for letter in "ab"
    ]
    table, path = pa.concat_tables(map(pa.table, parts)), tmp_path / "p.parquet"
    pq.write_table(table, path, 100, use_deprecated_int96_timestamps=True)
    file = read_table(path, Dialect())
    assert file.cells("id").text()[1].as_py() == f"{10**20 + 1}"
    assert file.cells("end").read("date")[0] == (dt.date(9999, 12, 31) - dt.date(1970, 1, 1)).days
    assert file.cells("shop").text().to_pylist() == table["shop"].to_pylist()
    assert file.cells("shop").take(np.array([0, 199])).text().to_pylist() == ["a0", "b99"]


@pytest.mark.parametrize("levels", [1, 2])
def test_parquet_keeps_a_category_of_durations_and_leaves_out_a_period_index(run, levels):
    p, q = (x.assign(wait=pd.Categorical(pd.to_timedelta(x.index % 3, "min"))) for x in (P, Q))
    months = pd.period_range("2020-01", periods=len(p), freq="M")
    p.set_index([months] * levels).to_parquet("p.parquet")
    q.to_csv("q.csv", index=False)
    assert coefficients(run("fit", "p.parquet", "q.csv", "--json")) == fitted(p, q)


def test_a_workbook_with_other_names_for_its_parts_keeps_its_guard(run, monkeypatch):
    P.to_excel("plain.xlsx", index=False)
    with ZipFile("plain.xlsx") as source, ZipFile("p.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name.replace("/", "\\").replace("sheet1", "Sheet1"), source.read(name))
    assert coefficients(run("fit", "p.xlsx", "q.csv", "--json")) == fitted(P, Q)
    monkeypatch.setattr("cvx_trimdre.cli.reading.workbook.MAX_CELLS", 100)
    assert "reaches to A121 and C1" in run("fit", "p.xlsx", "q.csv")[2]


def test_an_opendocument_sheet(run):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, line.split(',')))}</table:table-row>"
        for line in PLAIN.splitlines()
    )
    with ZipFile("p.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Staff">{rows}</table:table>')
    assert coefficients(run("fit", "p.ods", "q.csv", "--json")) == fitted(P, Q)


def test_text_that_is_named_as_a_workbook(run):
    P.to_csv("p.xls", sep="\t", index=False)
    assert "if it is text, name it .csv" in run("fit", "p.xls", "q.csv")[2]


def test_stata_keeps_its_dates_gaps_and_labels(run):
    p, q = (x[["score", "joined"]].assign(grade=x.index % 3) for x in (RAW_P, RAW_Q))
    names = {0: "low", 1: "mid", 2: "top"}
    p.to_stata("p.dta", write_index=False, value_labels={"grade": names})
    p.to_stata("partly.dta", write_index=False, value_labels={"grade": {2: "refused"}})
    p, q = (x.assign(grade=x.grade.map(names)) for x in (p, q))
    q.to_csv("q.csv", index=False)
    assert coefficients(run("fit", "p.dta", "q.csv", "--json")) == fitted(p, q)
    assert "'refused' in column 'grade' (data row 3)" in run("fit", "partly.dta", "partly.dta")[2]
    result = run("fit", "p.dta", "q.csv", "--json", "--code", "grade=top")
    assert coefficients(result) == fitted(p, q, plan=Plan({"grade": ["top"]}))


def test_parquet_keeps_long_decimals_apart_as_clusters(run):
    labels = pa.array([Decimal(3 * 10**16 + k // 4) for k in P.index], pa.decimal128(38, 0))
    pq.write_table(pa.Table.from_pandas(P).append_column("c", labels), "p.pq")
    out = run("fit", "p.pq", "p.pq", "--outcome", "âge", "--cluster", "c", "--json")[1]
    assert json.loads(out)["estimate"]["n_clusters"] == 30


def test_parquet_takes_views_of_text(run):
    pytest.importorskip("pyarrow", minversion="21", reason="older ones cannot write such a file")
    table = pa.Table.from_pandas(TOWNS_P)
    pq.write_table(table.set_column(0, "town", table["town"].cast(pa.string_view())), "p.pq")
    assert run("fit", "p.pq", "--treatment", "town=Bern")[0] == 0


def test_an_ordered_category_in_parquet_keeps_its_order_among_the_groups(run):
    bands = ["low", "mid", "high"]
    P.assign(band=pd.Categorical.from_codes(P.index % 3, bands, ordered=True)).to_parquet("p.pq")
    out = run("fit", "p.pq", "p.pq", "--outcome", "âge", "--by", "band", "--json")[1]
    assert [x["group"] for x in json.loads(out)["estimate"]["groups"]] == bands
