"""From data frames to numbers: columns matched by name, and categories one-hot encoded."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Floats
from ..data.frames import column_names, match_columns
from ..data.memory import require_memory
from ..data.validation import check_table


@dataclass(frozen=True)
class Encoding:
    """The input's columns, and the levels of those that are categories.

    `columns` is None where the input had no names.
    """

    columns: tuple[Hashable, ...] | None
    width: int
    levels: dict[Hashable, list[Any]]

    @classmethod
    def of(cls, samples: dict[str, Any]) -> Encoding:
        """Learn the encoding from named two-dimensional samples. The first sets the order."""
        frames = {name: x for name, x in samples.items() if isinstance(x, pd.DataFrame)}
        if not frames:
            return cls(None, next(iter(samples.values())).shape[1], {})
        source, first = next(iter(frames.items()))
        columns = column_names(source, first) or ()
        matched = [match_columns(name, x, columns, source) for name, x in frames.items()]
        levels = {
            column: sorted(
                {v for x in matched for v in x[column].astype("category").cat.categories}, key=str
            )
            for column in columns
            if any(isinstance(x[column].dtype, pd.CategoricalDtype) for x in matched)
        }
        return cls(columns, len(columns), levels)

    @property
    def names(self) -> list[str]:
        """A name for each encoded column."""
        return [name for _, name in self._outputs()]

    @property
    def sources(self) -> list[str]:
        """For each encoded column, the name of the input column that it comes from."""
        return [source for source, _ in self._outputs()]

    def encode(self, name: str, rows: Any) -> Floats:
        """Return a two-dimensional sample as floats, or say what is wrong with it."""
        if isinstance(rows, pd.DataFrame) and self.columns is not None:
            rows = match_columns(name, rows, self.columns, "the fitted data")
        elif rows.shape[1] != self.width:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but the estimator is expecting "
                f"{self.width} features as input"
            )
        elif self.levels:
            raise TypeError(f"{name} must be a data frame, because the fitted data has categories")
        if not isinstance(rows, pd.DataFrame):
            return check_table(name, rows).astype(float, copy=False)
        width = len(self.names)
        require_memory(
            2 * len(rows) * width,
            f"Encoding {name} as {width:,} columns",
            "leave out categories with many levels, such as ids",
        )
        labels = self.columns or tuple(rows.columns)
        return np.hstack([self._encode_column(name, rows, label) for label in labels], dtype=float)

    def _encode_column(self, name: str, frame: Any, label: Hashable) -> Floats:
        values = frame[label]
        if (missing := np.flatnonzero(values.isna())).size:
            raise ValueError(
                f"{name} has NaN or missing values in column {label!r} ({len(missing)} in all, "
                f"first at row {missing[0]}); drop or impute them"
            )
        if label not in self.levels:
            try:
                return check_table(name, values.to_frame())
            except TypeError as error:
                hint = "leave the column out, or use astype('category') if it holds categories"
                raise TypeError(f"{error}: {hint}") from None
        codes = pd.Index(self.levels[label], dtype=object).get_indexer(values.astype(object))
        if (unknown := np.flatnonzero(codes < 0)).size:
            raise ValueError(
                f"{name} has the category {values.iloc[unknown[0]]!r} in column {label!r} (row "
                f"{unknown[0]}), which neither sample had in fit"
            )
        return np.asarray(codes[:, None] == np.arange(len(self.levels[label])))

    def _outputs(self) -> list[tuple[str, str]]:
        return [
            (str(column), f"{column}{suffix}")
            for column in self.columns or (f"x{j}" for j in range(self.width))
            for suffix in (
                [f"={level}" for level in self.levels[column]] if column in self.levels else [""]
            )
        ]
