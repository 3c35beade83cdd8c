"""Which of the tables' columns are features."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...tables.levels import folded
from ..printing import note
from .table import TableFile


@dataclass(frozen=True)
class Selection:
    """The options of the same names, which say what is used, and for what."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    id: str | None = None
    outcome: Sequence[str] = ()
    cluster: str | None = None
    strata: str | None = None
    by: str | None = None
    drop_missing: bool = False

    @property
    def special(self) -> list[tuple[str, str]]:
        """Each option and name of a column that is no feature, and that one table may lack."""
        named = [("--weight", self.weight), ("--id", self.id), ("--cluster", self.cluster)]
        named += [("--strata", self.strata), *(("--outcome", name) for name in self.outcome)]
        return [(option, name) for option, name in named if name is not None]

    def is_categorical(self, name: str) -> bool:
        return folded(name) in _keys(self.categorical)

    def features(self, tables: Sequence[TableFile]) -> list[str]:
        """Return the features' names, in the first table's spelling and, unless listed, order."""
        spellings = {folded(x): x for table in reversed(tables) for x in reversed(table.names)}
        self.check_options(tables)
        left_out = _keys([*self.exclude, *(name for _, name in self.special)])
        if self.columns:
            wanted = [folded(name) for name in self.columns]
            features = [spellings[key] for key in dict.fromkeys(wanted) if key not in left_out]
            for table in tables:
                table.require(features)
            if _unshared(filter(None, [self.weight, *self.outcome]), tables):
                self._check_spelling(tables)
        else:
            features = self._shared(tables, left_out)
        if not features:
            raise ValueError("no column is left to compare; check --columns and --exclude")
        return features

    def check_options(self, tables: Sequence[TableFile]) -> None:
        """Refuse a name that no table has, and a column with two uses."""
        features = [("--columns", name) for name in self.columns]
        features += [("--categorical", name) for name in self.categorical]
        excluded = [("--exclude", name) for name in self.exclude]
        grouping = [] if self.by is None else [("--by", self.by)]
        for option, name in [*features, *excluded, *grouping, *self.special]:
            if not any(name in table for table in tables):
                names = list(dict.fromkeys(x for table in tables for x in table.names))
                raise ValueError(f"{option} names {name!r}, but the columns are {names}")
        for i, (option, name) in enumerate(self.special):
            for other, taken in [*features, *self.special[i + 1 :]]:
                is_allowed = (option, other) == ("--outcome", "--categorical")
                if folded(taken) == folded(name) and not is_allowed:
                    raise ValueError(f"{option} and {other} both name {name!r}; choose one")

    def _shared(self, tables: Sequence[TableFile], left_out: set[str]) -> list[str]:
        """Return the columns that every table has, and say which others are left out."""
        index = _keys(name for table in tables for name in table.index)
        usable = [[x for x in table.names if folded(x) not in left_out] for table in tables]
        for table, names in zip(tables, usable, strict=True):
            for name in names:
                table.check_named(name)
        self._check_spelling(tables)
        for table, names in zip(tables, usable, strict=True):
            if labels := [name for name in names if name in table.index]:
                note(f"columns {labels} of {table.path} are row labels, and are left out")
            own = [x for x in _unshared(names, tables) if x not in table.index]
            if own and not table.has_header:
                raise ValueError(
                    f"only {table.path} has a column {own[0]}, and without names the columns "
                    "cannot be matched; choose them with --columns or --exclude"
                )
            if unused := [x for x in own if folded(x) != folded(self.by or "")]:
                note(f"only {table.path} has the columns {unused}, which are left out")
        shared = [name for name in usable[0] if all(name in table for table in tables)]
        return [name for name in shared if folded(name) not in index]

    def _check_spelling(self, tables: Sequence[TableFile]) -> None:
        """Refuse tables that each have columns of their own. A weight or an outcome counts."""
        ignored = _keys(self.exclude) - _keys([self.weight or "", *self.outcome])
        ignored |= _keys([self.id or ""])
        own = [
            [x for x in _unshared(t.names, tables) if x not in t.index and folded(x) not in ignored]
            for t in tables
        ]
        if all(own):
            found = [f"only {t.path} has {names}" for t, names in zip(tables, own, strict=True)]
            raise ValueError(
                f"{', and '.join(found)}. If a name is misspelt, rename the column; if not, "
                "leave one table's out with --exclude"
            )


def _unshared(names: Iterable[str], tables: Sequence[TableFile]) -> list[str]:
    return [name for name in names if not all(name in table for table in tables)]


def _keys(names: Iterable[str]) -> set[str]:
    return {folded(name) for name in names}
