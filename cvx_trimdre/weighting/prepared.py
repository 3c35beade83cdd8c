"""From encoded samples to the matrices that are to be balanced. All guesses are made here."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import betainc, ndtr

from ..data.arrays import Floats, Indices, Mask, Rows
from ..data.rounding import SOLVED_ROUNDING, TINY
from ..data.validation import check_nu
from ..tables.encoding import Encoding
from ..tables.samples import Samples
from ..tables.table import Distribution, Table, extremes, standardised
from .design import Design
from .features.options import feature_map_for
from .footprint import require_room_to_fit
from .imputation import Imputed, impute
from .influence import LEAST_RIDGE
from .plan import AT_RANDOM, INFORMATIVE, STRUCTURAL, Decision, Plan, as_codes, without_codes
from .screening.evidence import Profile
from .screening.fences import REPEATS
from .screening.fitting import fit_screen, profile_of
from .screening.screen import KEPT
from .screening.subgroups import find_subgroups
from .settings import RobustSettings
from .terms.questions import Draw
from .terms.term import Term
from .thresholds import LEAST_ROWS, NEGLIGIBLE_SHARE, ROUGH_ROWS, SIGNIFICANCE

#: A repeated value is more likely a code than real from this many times as far out as its
#: column's fence, which is 20σ of a Gaussian.
CODE_DISTANCE = 4.0
#: Blanks are structural if another column decides over half of them. Within this distance of a
#: half they may be either.
DOUBT = 0.3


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
        guesses = _guess_codes(profile) if is_estimate else ()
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
            decisions += _guess_missing(encoding, rows, blank)
        elif blank:
            decisions += _guess_unmatched(encoding, rows, blank, {x.missing for x in subgroups})
        if is_estimate and len(p):
            _require_shared_blanks(profile, decisions)
        at_random = [encoding.place(x.column) for x in decisions if x.choice == AT_RANDOM]
        subgroups = tuple(x for x in subgroups if x.missing not in at_random)

        if samples.margins is not None:
            size = 1 / LEAST_RIDGE  # They have no error, and that ridge matches them to six digits.
            p = Table(np.full((1, len(encoding.columns)), np.nan), np.ones(1), size, True)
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


def _guess_codes(profile: Profile) -> Iterator[Decision]:
    """Yield a decision for each column with a few detached values that both samples repeat."""
    rows, screen = profile.unusual, profile.fenced
    far: dict[int, list[float]] = {}
    for region in (x for x in screen.regions if not x.is_tail):
        shares, values = rows.shares(region.holds), rows.values_in(region)
        if not shares.lacked and len(values) <= min(REPEATS, sum(shares.rows) / REPEATS):
            far.setdefault(region.column, []).extend(values.tolist())
    for j, found in far.items():
        cells = np.concatenate([x.values[:, j] for x in profile.drawn])
        if len(np.unique(cells[(cells >= screen.low[j]) & (cells <= screen.high[j])])) < 2:
            continue
        centre, reach = (screen.low[j] + screen.high[j]) / 2, (screen.high[j] - screen.low[j]) / 2
        column = profile.encoding.columns[j]
        codes = as_codes(
            column, (x for x in found if x and abs(x - centre) > CODE_DISTANCE * reach)
        )
        evidence = f"both samples repeat {', '.join(map(column.format, found))}, far from the rest"
        yield Decision(
            "codes", column.label, codes, evidence, () if codes else as_codes(column, found)
        )


def _guess_missing(
    encoding: Encoding, tables: Sequence[Table], columns: Sequence[int]
) -> Iterator[Decision]:
    """Say of some columns whether their blanks are structural, or else missing at random."""
    drawn = [table.draw(ROUGH_ROWS) for table in tables]
    x = np.vstack([table.values for table in drawn])
    weights = np.concatenate([table.weights * table.size for table in drawn])
    blanks = sparse.csr_array(np.isnan(x[:, columns]) * weights[:, None])
    decided = np.array([_decided(encoding, k, x[:, k], weights, blanks) for k in range(x.shape[1])])
    shares = (decided / blanks.sum(axis=0).clip(TINY)).round(6)
    least, most = extremes(np.vstack([extremes(table.values) for table in tables]))
    for j, own in zip(columns, shares.T, strict=True):
        label, other = encoding.columns[j].label, encoding.columns[own.argmax()].name
        if not least[j] < most[j]:  # As for a box that is ticked or left blank.
            yield Decision("missing", label, STRUCTURAL, "all answers are the same")
            continue
        kinds = (STRUCTURAL, AT_RANDOM) if own.max() > 0.5 else (AT_RANDOM, STRUCTURAL)
        evidence = f"{other} decides {own.max():.0%} of them" if own.any() else "no column decides"
        alternative = kinds[1] if abs(own.max() - 0.5) < DOUBT else None
        yield Decision("missing", label, kinds[0], evidence, alternative)


def _decided(
    encoding: Encoding, k: int, cells: Floats, weights: Floats, blanks: sparse.csr_array
) -> Floats:
    """Return the weight of each column's blanks that lies where column k has next to no answers.

    That is in some of its levels, or at the ends of its range, beyond what chance puts there.
    """
    rows = np.flatnonzero(~np.isnan(cells))
    places, is_ordered = _bins(cells[rows], weights[rows], k in encoding.categories)
    shape = places.max(initial=0) + 1, len(cells)
    bins = sparse.csr_array((np.ones(len(rows)), (places, rows)), shape)
    lacking = (bins @ blanks).toarray()
    answers = ((bins @ weights)[:, None] - lacking).round(6).clip(0)
    share = lacking.sum(axis=0) / (lacking + answers).sum(axis=0).clip(TINY)
    of_lacking, of_answers = (x / x.sum(axis=0).clip(TINY) for x in (lacking, answers))
    if is_ordered:
        below = of_answers.cumsum(axis=0)
        is_end = np.minimum(below, 1 - below + of_answers).round(9) <= NEGLIGIBLE_SHARE
        lacking, answers = (np.sum(x * is_end, axis=0, keepdims=True) for x in (lacking, answers))
    else:
        lacking *= of_answers <= NEGLIGIBLE_SHARE * of_lacking
    i, j = lacking.nonzero()
    is_unlikely = betainc(lacking[i, j], answers[i, j] + 1, share[j]) < SIGNIFICANCE
    return np.bincount(j, lacking[i, j] * is_unlikely, len(share)).astype(float)


def _bins(cells: Floats, weights: Floats, is_category: bool) -> tuple[Indices, bool]:
    """Return each cell's level, or for a number of many values its bin, and which it is."""
    values, places = np.unique(cells, return_inverse=True)
    if is_category or len(values) <= LEAST_ROWS:
        return places, False
    ranks = Distribution.of(values, np.bincount(places, weights).astype(float)).ranks(values)
    return (2 * ranks / NEGLIGIBLE_SHARE + SOLVED_ROUNDING).astype(np.intp)[places], True


def _guess_unmatched(
    encoding: Encoding, tables: Sequence[Table], columns: Sequence[int], shared: Collection[object]
) -> Iterator[Decision]:
    """Decide for a fit with no outcome, which matches the blanks that both samples have.

    Those of one sample alone leave the values present to be balanced, unless another column
    predicts where they are. The values present then stand for no one, and the others are imputed.
    """
    scores = np.zeros((len(columns), len(encoding.columns)))
    for table in () if set(columns) <= set(shared) else (x.draw(ROUGH_ROWS) for x in tables):
        blanks = standardised(1.0 * np.isnan(table.values[:, columns]), table.weights)
        correlations = blanks.T * table.weights @ standardised(table.values, table.weights)
        scores = np.maximum(scores, np.abs(correlations) * table.size**0.5)
    for j, own in zip(columns, scores, strict=True):
        label, other = encoding.columns[j].label, encoding.columns[own.argmax()].name
        if j in shared:
            yield Decision("missing", label, STRUCTURAL, "both samples have them")
        elif 2 * ndtr(-own.max()) * len(own) < SIGNIFICANCE:
            yield Decision("missing", label, AT_RANDOM, f"one sample has them, by {other}")
        else:
            yield Decision("missing", label, STRUCTURAL, "one sample has them, by no column")
