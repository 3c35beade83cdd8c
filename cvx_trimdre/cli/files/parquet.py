"""A Parquet file, whose columns keep their types."""

from __future__ import annotations

import glob
import json
from pathlib import Path

import duckdb

from .dialect import Dialect
from .table import TableFile, connect

#: Folders named key=value would otherwise add columns.
LOAD = "CREATE TABLE cells AS FROM read_parquet($1, hive_partitioning = false)"
PANDAS_METADATA = "SELECT value FROM parquet_kv_metadata($1) WHERE key = 'pandas'"
SCHEMA = "SELECT name, num_children FROM parquet_schema($1)"


def read_parquet(path: Path, dialect: Dialect) -> TableFile:
    """Read one file, with what pandas has recorded of its index and its categories."""
    database = connect()
    file = glob.escape(str(path.resolve()))  # DuckDB takes a path for a pattern.
    try:
        database.execute(LOAD, [file])
        stored = database.execute(PANDAS_METADATA, [file]).fetchone()
        labels = _column_names(database.execute(SCHEMA, [file]).fetchall())
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path} cannot be read as a Parquet file ({cause})") from None
    pandas = json.loads(stored[0]) if stored else {}
    index = [name for name in pandas.get("index_columns", []) if name in labels]
    categories = [
        column.get("field_name")
        for column in pandas.get("columns", [])
        if column.get("pandas_type") == "categorical"
    ]
    return TableFile(path, database, labels, dialect, index, categories)


def _column_names(schema: list[tuple[str, int | None]]) -> list[str]:
    """Return the columns' names as stored. In a table, DuckDB renames those that are repeated."""
    names, nested = [], 0
    for name, children in schema[1:]:  # The schema is a tree, listed depth first from its root.
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    return names
