"""One column of a raw table: what kind it is, and its cells as floats."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..data.arrays import Floats
from .text import ISO_DATE, NUMBER, merge_spellings, mostly, spelling_key, text_fault

Kind: TypeAlias = Literal["number", "date", "duration", "category"]

#: The code of a level that no fitted row had.
UNSEEN = -1.0
DAY, EPOCH = pd.Timedelta(days=1), pd.Timestamp("1970-01-01", tz="UTC")
#: What pandas finds in a column, and what that makes it.
KINDS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal", "boolean"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date", "period"], "date"),
    **dict.fromkeys(["timedelta64", "timedelta", "time"], "duration"),
}


class UnusableColumnError(ValueError):
    """A column holds neither numbers, dates nor categories. The message continues its name."""


@dataclass(frozen=True)
class Column:
    """A column's name and kind. Dates count days since 1970, and durations days.

    A category has `levels`, and `spellings` pairs each other spelling found with its level.
    """

    label: Hashable
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()
    spellings: tuple[tuple[Any, Any], ...] = ()

    @classmethod
    def of(cls, label: Hashable, cells: Sequence[Any], repeats: Sequence[Floats]) -> Column:
        """Learn a column from its series in each sample, whose rows are repeated so often."""
        if any(isinstance(x.dtype, pd.CategoricalDtype) for x in cells):
            levels = {level for x in cells for level in x.dropna().unique().tolist()}
            if len(set(map(str, levels))) < len(levels):
                raise UnusableColumnError(
                    "has levels that look alike but differ in type, as 1 and '1' do"
                )
            return cls(label, "category" if levels else "number", tuple(sorted(levels, key=str)))
        kinds = [KINDS.get(infer_dtype(x)) for x in cells if x.notna().any()] or ["number"]
        if kinds[0] and kinds[0] == kinds[-1]:
            return cls(label, kinds[0])
        counts = [_counts(x, n) for x, n in zip(cells, repeats, strict=True)]
        if not any(counts):
            return cls(label)
        if mostly(ISO_DATE, counts) and "number" not in kinds:
            return cls(label, "date")
        if kinds[0] != kinds[-1]:
            found = " in one sample and ".join(f"{kind}s" if kind else "text" for kind in kinds)
            words = (x for sample in counts for x in sample if isinstance(x, str))
            word = next((x for x in words if not NUMBER.fullmatch(spelling_key(x))), None)
            example = "" if word is None else f", such as {word!r}"
            raise UnusableColumnError(f"holds {found} in the other{example}")
        if fault := text_fault(counts):
            raise UnusableColumnError(fault)
        merged = merge_spellings(counts)
        spellings = [(other, level) for level, others in merged.items() for other in others]
        return cls(label, "category", *(tuple(sorted(x, key=str)) for x in (merged, spellings)))

    @property
    def name(self) -> str:
        return str(self.label)

    @property
    def outputs(self) -> list[str]:
        """A name for each feature that the column becomes."""
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels]
        return [self.name]

    def encode(self, sample: str, cells: Any) -> Floats:
        """Return numbers, days or the levels' positions, with NaN for missing cells."""
        if self.kind == "category":
            codes, values = pd.factorize(cells)
            return np.asarray(np.append(self._positions(values.tolist()), np.nan)[codes])
        found = infer_dtype(cells)
        if KINDS.get(found) != self.kind:
            cells = self._converted(sample, cells)
        if self.kind == "date":
            cells = cells.dt.to_timestamp() if found == "period" else cells
            cells = (pd.to_datetime(cells, utc=True) - EPOCH) / DAY
        elif self.kind == "duration":
            cells = pd.to_timedelta(cells.map(str, "ignore") if found == "time" else cells) / DAY
        return np.asarray(cells.to_numpy(dtype=float, na_value=np.nan))

    def format(self, value: float) -> str:
        """Write an encoded number as users know it."""
        if self.kind == "date" and abs(value) < pd.Timedelta.max / DAY:
            return f"{EPOCH + value * DAY:%Y-%m-%d}"
        return f"{value:z.5g}"

    def _positions(self, values: list[Any]) -> Floats:
        """Look each value up as it is, and text in any spelling that fits one level alone."""
        exact = {level: float(i) for i, level in enumerate(self.levels)}
        spelled: dict[str, float] = {"": np.nan}
        for level, position in exact.items():
            key = spelling_key(level)
            spelled[key] = UNSEEN if key in spelled else position
        return np.array([exact.get(x, spelled.get(spelling_key(x), UNSEEN)) for x in values])

    def _converted(self, sample: str, cells: Any) -> Any:
        """Convert cells that pandas sees as another kind, or name the first that is not of this."""
        cells = cells.astype(object)
        cells = cells.mask(cells.map(lambda x: isinstance(x, str) and not x.strip()).astype(bool))
        if self.kind == "date":
            text = cells.map(lambda x: str(x).strip(), "ignore")
            is_iso = text.map(lambda x: bool(ISO_DATE.fullmatch(str(x).lower()))).astype(bool)
            converted = pd.to_datetime(text.where(is_iso), "coerce", format="ISO8601", utc=True)
        else:
            fits = cells.map(lambda x: KINDS.get(infer_dtype([x])) == self.kind)
            converted = cells.where(fits.astype(bool))
        if (wrong := np.flatnonzero(converted.isna() & cells.notna())).size:
            raise ValueError(
                f"{sample} has {cells.iloc[wrong[0]]!r} in column {self.label!r} "
                f"(row {wrong[0]}), which is not a {self.kind}"
            )
        return converted


def _counts(cells: Any, repeats: Floats) -> dict[Any, float]:
    """Count each value that is not missing or blank."""
    if infer_dtype(cells) == "complex":
        raise UnusableColumnError("holds complex numbers")
    try:
        codes, values = pd.factorize(cells)
    except TypeError:
        raise UnusableColumnError("holds lists or other collections") from None
    totals = np.bincount(codes + 1, repeats, len(values) + 1)[1:]
    return {x: n for x, n in zip(values.tolist(), totals.tolist(), strict=True) if str(x).strip()}
