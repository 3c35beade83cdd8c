"""From encoded samples to the matrices that are to be balanced. All guesses are made here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Indices, Mask, Rows
from ..data.validation import check_nu
from ..tables.samples import Samples
from ..tables.table import Table
from .design import Design
from .features.options import feature_map_for
from .footprint import require_room_to_fit
from .guesses import guess_codes, guess_missing, guess_unmatched
from .imputation import Imputed, impute
from .plan import AT_RANDOM, INFORMATIVE, STRUCTURAL, Decision, Plan, without_codes
from .screening.evidence import Profile
from .screening.fitting import fit_screen, profile_of
from .screening.screen import KEPT
from .screening.subgroups import find_subgroups
from .settings import RobustSettings
from .terms.questions import Draw
from .terms.term import Term

#: Margins have no error, and count as this many rows. Their ridge matches them to six digits.
MARGINS_SIZE = 1e7


@dataclass(frozen=True)
class Prepared:
    """Each sequence has the numerator's entry and then the denominator's.

    `reasons` and `kept` are of every row, and `tables` and `matrices` of those kept. The matrix of
    margins is their means. `imputed` lists the samples that each matrix is made of, once their
    missing values are imputed.
    """

    samples: Samples
    profile: Profile
    decisions: tuple[Decision, ...]
    reasons: Sequence[Indices]
    kept: Sequence[Mask]
    tables: Sequence[Table]
    design: Design
    matrices: Sequence[Rows]
    imputed: Sequence[Sequence[Imputed]] = ((), ())

    @classmethod
    def of(cls, samples: Samples, settings: RobustSettings, both_ways: bool) -> Prepared:
        """Profile the columns, decide what the plan leaves open, and make the design.

        With `both_ways`, each sample must be able to match the other.
        """
        encoding, is_estimate = samples.encoding, samples.outcomes[1] is not None
        require_room_to_fit(samples, feature_map_for(settings.features, robust=True), robust=True)
        decisions = (settings.plan or Plan()).decisions
        given = {(x.subject, encoding.place(x.column)) for x in decisions}

        profile = _profile_without_codes(samples, decisions)
        guesses = guess_codes(profile) if is_estimate else ()
        codes = [x for x in guesses if ("codes", encoding.place(x.column)) not in given]
        decisions += codes
        if any(x.choice for x in codes):
            profile = _profile_without_codes(samples, decisions)
        samples = profile.samples

        screen = fit_screen(profile, check_nu(settings.nu), not is_estimate, both_ways)
        subgroups = find_subgroups(profile, screen)
        reasons = profile.reasons(screen)
        kept = [(why == KEPT) & (w > 0) for why, w in zip(reasons, samples.weights, strict=True)]
        p, q = samples.tables(kept)

        rows = [x for x in (p, q) if len(x)]
        blank = [j for j in profile.incomplete if ("missing", j) not in given]
        if blank and is_estimate:
            decisions += guess_missing(encoding, rows, blank)
        elif blank:
            decisions += guess_unmatched(encoding, rows, blank, {x.missing for x in subgroups})
        if is_estimate and len(p):
            _require_shared_blanks(profile, decisions)
        at_random = [encoding.place(x.column) for x in decisions if x.choice == AT_RANDOM]
        subgroups = tuple(x for x in subgroups if x.missing not in at_random)

        if samples.margins is not None:
            p = Table(np.full((1, len(encoding.columns)), np.nan), np.ones(1), MARGINS_SIZE, True)
        design, *matrices = Design.fit(profile, screen, subgroups, (p, q), settings)
        return cls(samples, profile, tuple(decisions), reasons, kept, (p, q), design, matrices)

    def draw(self) -> Draw | None:
        """Return the rows in which terms are sought, unless the numerator may hold means."""
        if self.profile.means is not None:
            return None
        matrices = self.matrices if self.design.features.degree == 1 else None
        values = self.design.screen.term_values
        return Draw.of(self.samples, self.kept, self.tables, values, matrices)

    @property
    def one_sided(self) -> list[int]:
        """The imputed columns whose blanks one sample lacks."""
        return list(filter(self.profile.lacks_blanks, self.imputed_columns))

    @property
    def imputed_columns(self) -> list[int]:
        return self._columns_that_are(AT_RANDOM, INFORMATIVE)

    def _columns_that_are(self, *kinds: str) -> list[int]:
        chosen = {self.design.encoding.place(x.column) for x in self.decisions if x.choice in kinds}
        return [j for j in self.profile.incomplete if j in chosen]

    def with_terms(self, terms: Sequence[Term]) -> Prepared:
        design, *matrices = self.design.with_terms(terms, self.tables, self.matrices)
        return replace(self, design=design, matrices=matrices)

    def with_imputation(self) -> Prepared:
        """Impute in each sample apart. This comes after the terms, which are imputed too."""
        if not len(columns := np.array(self.imputed_columns)):
            return self
        uses, matrices = self.design.uses(columns), list(self.matrices)
        informative = self._columns_that_are(INFORMATIVE)
        imputed: list[list[Imputed]] = [[], []]
        for side in (i for i in (0, 1) if self.kept[i].any()):
            y, x = self.samples.outcomes[side], self.samples.values[side]
            y = np.zeros((len(x), 1)) if y is None else y
            # If being blank bears on the outcome, that row's outcome says nothing of its values.
            y = np.where(np.isnan(x[:, informative]).any(axis=1, keepdims=True), np.nan, y)
            rows, encoding = self.kept[side], self.design.encoding
            own = impute(rows, self.tables[side], matrices[side], y[rows], encoding, columns, uses)
            imputed[side], matrices[side] = [own], own.matrix
        design = replace(self.design, imputation=imputed[1][0].imputation)
        return replace(self, design=design, matrices=matrices, imputed=imputed)

    def towards(self, target: Sequence[int]) -> Iterator[Prepared]:
        """Yield each sample's rows that have their outcomes as the denominator of these samples."""
        old, stack = self.samples, sparse.vstack if sparse.issparse(self.matrices[0]) else np.vstack

        def joined(pair: Sequence[Any]) -> Any:
            return np.concatenate([pair[i] for i in target])

        values, weights, kept = joined(old.values), joined(old.weights), joined(self.kept)
        pairs = zip(old.clusters, old.weights, strict=True)
        clusters = joined([np.full(len(w), -1) if x is None else x for x, w in pairs])
        orders: Any = old.orders
        order = joined([orders[0], len(orders[0]) + orders[1]])
        matrix = stack([self.matrices[i] for i in target])
        table = Table.of(values, weights * kept, old.counted, order)
        for i, imputed in enumerate(self.imputed):
            answered = old.answered(i)
            samples = old._replace(
                values=(values, old.values[i]),
                weights=(weights, old.weights[i] * answered),
                clusters=(clusters, old.clusters[i]),
                outcomes=(None, old.outcomes[i]),
                orders=(order, orders[i]),
            )
            own = Table.of(old.values[i], samples.weights[1] * self.kept[i], old.counted, orders[i])
            rows = answered[self.kept[i]]
            yield replace(
                self,
                samples=samples,
                reasons=(joined(self.reasons), self.reasons[i]),
                kept=(kept, self.kept[i] & answered),
                tables=(table, own),
                design=replace(self.design, imputation=imputed[0].imputation if imputed else None),
                matrices=(matrix, self.matrices[i] if rows.all() else self.matrices[i][rows]),
                imputed=([x for side in target for x in self.imputed[side]], imputed),
            )


def _profile_without_codes(samples: Samples, decisions: Sequence[Decision]) -> Profile:
    values = [without_codes(x, samples.encoding, decisions) for x in samples.values]
    return profile_of(samples._replace(values=values))


def _require_shared_blanks(profile: Profile, decisions: Sequence[Decision]) -> None:
    """Refuse blanks that the user calls structural, where the other sample has none to match."""
    for x in (own for own in decisions if own.choice == STRUCTURAL and not own.is_guess):
        j = profile.samples.encoding.place(x.column)
        if j in profile.incomplete and profile.lacks_blanks(j):
            raise ValueError(
                f"the plan calls the blanks in {x.column!r} structural, but one sample has next to "
                f"none, so no rows match them; drop those rows, or call them {AT_RANDOM!r}"
            )
