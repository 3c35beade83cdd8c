"""The matrix that `RobustDensityRatio` fits: standardised features, subgroups and terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Indices, Mask, Rows
from ..data.memory import require_memory
from ..data.weights import column_quantiles
from ..penalties import L1, GroupLasso, Penalty, SquaredL2, numpy_form
from ..tables.encoding import Encoding
from ..tables.table import Table, by_blocks, map_blocks, moments, pooled, zero_for_missing
from .features.base import FeatureMap, Inputs
from .features.options import feature_map_for
from .features.polynomials import Linear
from .imputation import Imputation
from .matrices import beside
from .screening.evidence import Profile
from .screening.fences import Region
from .screening.screen import Screen
from .screening.subgroups import Subgroup
from .settings import RobustSettings
from .terms.term import Term

#: The values per column over which features of unknown form are averaged.
DONORS = 16


@dataclass(frozen=True)
class _OnFeatures(Penalty):
    """A penalty in CVXPY that knows of the first m coefficients only. The rest get a ridge."""

    penalty: Penalty
    m: int
    ridge: SquaredL2

    def expression(self, delta: Any) -> Any:
        return self.penalty.expression(delta[: self.m]) + self.ridge.expression(delta[self.m :])

    def constraints(self, delta: Any) -> list[Any]:
        return self.penalty.constraints(delta[: self.m])


@dataclass(frozen=True)
class Fills:
    """What missing cells' features are on average in the numerator, so that they pull neither way.

    Its one-hot `means` suffice for linear features. Products also need the `covariance` of its
    standardised columns. Others are averaged over `donors`, rows of each column's quantiles.
    """

    means: Floats
    covariance: Floats | None = None
    donors: Floats | None = None

    @classmethod
    def fit(
        cls, encoding: Encoding, features: FeatureMap, x: Floats, weights: Floats, means: Floats
    ) -> Fills:
        """Learn from the numerator's encoded rows, for features that are not linear."""
        if features.degree == 2:
            assert features.units is not None
            present = ~np.isnan(x)[:, encoding.sources]
            z = (encoding.one_hot(x, means, dense=True) - means) / features.units[1]
            mass = present.T * weights @ present
            return cls(means, covariance=z.T * weights @ z / np.where(mass > 0, mass, np.inf))
        shares = ((np.arange(DONORS) + 0.5) / DONORS).tolist()
        quantiles = np.array(column_quantiles(x, weights[:, None] * ~np.isnan(x), shares))
        donors = np.random.default_rng(0).permuted(zero_for_missing(quantiles), axis=0)
        return cls(means, donors=donors)

    def corrected(self, encoding: Encoding, features: FeatureMap, x: Floats, f: Rows) -> Rows:
        """Correct `f` in place, the features of the encoded rows x filled with the means."""
        if features.degree == 1 or not (rows := np.isnan(x).any(axis=1)).any():
            return f
        missing = np.isnan(x[rows])
        if self.covariance is not None:
            i, j = np.triu_indices(len(self.means))
            affected = missing[:, encoding.sources[i]] | missing[:, encoding.sources[j]]
            f[rows, len(self.means) :] += np.where(affected, self.covariance[i, j], 0.0)
        elif self.donors is not None:
            filled = (np.where(missing, donor, x[rows]) for donor in self.donors)
            total = sum(features(encoding.one_hot(own, dense=True)) for own in filled)
            f[rows] = total / len(self.donors)
        return f


@dataclass(frozen=True, eq=False)
class Design:
    """The map from encoded rows to that matrix.

    Far values enter the features moved to the fence, and a subgroup's slope takes up the rest. In
    a tail with no slope, linear features keep the raw values, so the raw means always balance.
    """

    encoding: Encoding
    screen: Screen
    subgroups: tuple[Subgroup, ...]
    features: FeatureMap
    fills: Fills
    centre: Floats
    scale: Floats
    terms: tuple[Term, ...] = ()
    #: The denominator's, of the values that are missing at random.
    imputation: Imputation | None = None

    @classmethod
    def fit(
        cls,
        profile: Profile,
        screen: Screen,
        subgroups: tuple[Subgroup, ...],
        tables: Sequence[Table],
        settings: RobustSettings,
    ) -> tuple[Design, Rows, Rows]:
        """Return the design of both samples' kept rows, and their two matrices."""
        (p, q), encoding, means = tables, profile.encoding, profile.samples.margins
        kind, names = feature_map_for(settings.features, robust=True), tuple(encoding.names)
        screened = partial(screen.values, raw=_raw_tails(kind, screen, subgroups))
        # Only these rows show whether the screen changes any value, or a cell needs a fill.
        unusual = profile.unusual.kept(screen).x
        is_plain = kind is Linear and means is None and not screen.scattered
        is_plain = is_plain and np.array_equal(screened(unusual), unusual)
        if means is None and not is_plain:
            target = encoding.moments(p.values, p.weights, screened)
            means = target.mean
        fills = Fills(np.zeros(len(names)) if means is None else np.nan_to_num(means))
        design = cls(encoding, screen, subgroups, Linear(names), fills, np.zeros(0), np.ones(0))
        if kind is Linear:  # Beside an indicator any fill serves, and 0 keeps the matrix sparse.
            marked = [x.missing for x in subgroups if x.missing in encoding.categories]
            fills.means[np.isin(encoding.sources, marked)] = 0
            f_p, f_q = (design._linear_matrix(x.values, is_plain) for x in (p, q))
        else:
            x_p, x_q, units = screened(p.values), screened(q.values), None
            if isinstance(settings.features, str):
                units = pooled(target, encoding.moments(x_q, q.weights))
            i_p, i_q = (encoding.one_hot(x, fills.means, dense=True) for x in (x_p, x_q))
            inputs = Inputs(i_p, i_q, names, settings.features, units, settings.random_state)
            features, f_p, f_q = kind.fit(inputs)
            fills = Fills.fit(encoding, features, x_p, p.weights, fills.means)
            design = replace(design, features=features, fills=fills)
            f_p, f_q = design._completed(f_p, x_p, p.values), design._completed(f_q, x_q, q.values)
        own = moments(f_p, p.weights)
        if means is None:  # Only new rows will need them.
            design = replace(design, fills=Fills(own.mean[: len(names)]))
        centre, scale = pooled(own, moments(f_q, q.weights))
        if sparse.issparse(f_p):  # Centring would fill it, and changes no ratio.
            centre = np.zeros(len(centre))
        design = replace(design, centre=centre, scale=scale)
        return design, _standardised(f_p, centre, scale), _standardised(f_q, centre, scale)

    def with_terms(
        self, terms: Sequence[Term], tables: Sequence[Table], matrices: Sequence[Rows]
    ) -> tuple[Design, Rows, Rows]:
        """Return the design and both samples' matrices with a further column for each term."""
        if not terms:
            return self, matrices[0], matrices[1]

        def products(x: Floats) -> Floats:
            values = self.screen.term_values(x)
            return np.array([term.product(values) for term in terms]).T

        n, m = sum(map(len, tables)), len(self.names)
        _require_room(n, (0 if sparse.issparse(matrices[0]) else m) + 3 * len(terms))
        blocks = [by_blocks(products, table.values, len(terms)) for table in tables]
        own = [moments(x, table.weights) for x, table in zip(blocks, tables, strict=True)]
        centre, scale = pooled(*own)
        if sparse.issparse(matrices[0]):
            centre = np.zeros(len(terms))
        fills = np.nan_to_num(own[0].mean)  # As for the features: the numerator's mean.
        names, fitted = set(self.names), []
        for term, fill in zip(terms, fills.tolist(), strict=True):
            while term.name in names:  # Such as a wider and a narrower hat at one value.
                term = replace(term, name=term.name + "′")
            names.add(term.name)
            fitted.append(replace(term, fill=fill))
        for block in blocks:
            np.copyto(block, fills, where=np.isnan(block))
        f_p, f_q = map(beside, matrices, (_standardised(x, centre, scale) for x in blocks))
        centre, scale = np.append(self.centre, centre), np.append(self.scale, scale)
        return replace(self, terms=tuple(fitted), centre=centre, scale=scale), f_p, f_q

    def scores(self, x: Floats, delta: Floats) -> Floats:
        """Return the matrix of encoded rows times δ."""
        matrix = self._matrix(x)
        matrix = x.copy() if matrix is x else matrix
        # A sparse matrix cannot be centred.
        offset = self.centre @ (delta / self.scale) if sparse.issparse(matrix) else 0.0
        matrix = _standardised(matrix, self.centre, self.scale)
        if self.imputation is not None:
            matrix = self.imputation(x, matrix)
        return np.asarray(matrix @ delta - offset)

    def uses(self, inputs: Indices) -> Mask:
        """Mark, for each of some input columns, the columns of the matrix that depend on it."""
        every, origins = range(len(self.encoding.columns)), self.features.origins()
        sources: list[Collection[int]] = [every] * len(self.features.names)
        if origins is not None:
            sources = self.encoding.sources[origins].T.tolist()
        for subgroup in self.subgroups:
            sources.append([] if subgroup.region is None else [subgroup.region.column])
            sources += [[slope.column] for slope in subgroup.slopes]
        sources += [term.columns for term in self.terms]
        return np.array([[j in own for own in sources] for j in inputs.tolist()])

    @property
    def names(self) -> list[str]:
        names = list(self.features.names)
        for subgroup in self.subgroups:
            columns = (self.encoding.columns[slope.column].name for slope in subgroup.slopes)
            names += [subgroup.name, *(f"{column} where {subgroup.name}" for column in columns)]
        return names + [term.name for term in self.terms]

    @property
    def term_columns(self) -> list[int]:
        """For each column after the features, the first input column behind it."""
        columns = []
        for subgroup in self.subgroups:
            own = subgroup.missing if subgroup.region is None else subgroup.region.column
            columns.append(self.screen.scattered[0] if own is None else own)
            columns += [slope.column for slope in subgroup.slopes]
        return columns + [term.columns[0] for term in self.terms]

    @property
    def is_ratio_term(self) -> Mask:
        others = len(self.names) - len(self.terms)
        return np.array([False] * others + [term.role == "ratio" for term in self.terms])

    def extended(self, penalty: Penalty | None, ridge: SquaredL2) -> Penalty | None:
        """Return a penalty on the features as one on the further columns too."""
        m, extra = len(self.features.names), len(self.names) - len(self.features.names)
        if not extra or not isinstance(penalty, Penalty):
            return penalty
        if numpy_form(penalty, m) is None:
            return _OnFeatures(penalty.lam, penalty, m, ridge)
        if type(penalty) not in (L1, GroupLasso):
            return penalty
        penalty.check_columns(tuple(self.features.names))
        if isinstance(penalty, GroupLasso):
            return replace(penalty, groups=[*penalty.groups, *self.names[m:]])
        if not isinstance(penalty, L1) or penalty.weights is None:
            return penalty
        return replace(penalty, weights=[*penalty.weights, *np.ones(extra)])

    def _matrix(self, x: Floats) -> Rows:
        """Return the matrix of encoded rows, before it is standardised. It may be x itself."""
        kind = type(self.features)
        values = self.screen.values(x, _raw_tails(kind, self.screen, self.subgroups))
        if kind.has_domain:  # A fence may lie outside it.
            values = np.where(self.screen.outside(x), np.nan, values)
        inputs = self.encoding.one_hot(values, self.fills.means, dense=kind.degree != 1)
        return self._completed(self.features(inputs), values, x)

    def _linear_matrix(self, x: Floats, is_plain: bool) -> Rows:
        """Return that matrix of many rows, with no other copy of them."""

        def plain(x: Floats) -> Rows:
            return self._completed(self.encoding.one_hot(x), x, x)

        if self.encoding.is_sparse:
            return self._matrix(x)
        _require_room(len(x), width := len(self.names))
        return by_blocks(plain if is_plain else self._matrix, x, width)

    def _completed(self, features: Rows, values: Floats, x: Floats) -> Rows:
        """Correct the features of missing values, and add the further columns. x is kept whole."""
        features = self.fills.corrected(self.encoding, self.features, values, features)
        terms = [term for subgroup in self.subgroups for term in subgroup.terms(self.screen, x)]
        if self.terms:
            screened = self.screen.term_values(x)
            terms += [term(screened) for term in self.terms]
        return beside(features, np.array(terms).T) if terms else features


def _require_room(n: int, m: int) -> None:
    require_memory(n * m, f"Holding the features and terms of {n:,} rows", "use fewer of either")


def _standardised(matrix: Rows, centre: Floats, scale: Floats) -> Rows:
    """Standardise a matrix in place. A sparse one is only scaled."""
    if sparse.issparse(matrix):
        matrix.data /= scale[matrix.indices]
        matrix.eliminate_zeros()
        return matrix

    def standardise(rows: slice) -> None:
        block = matrix[rows]
        block -= centre
        block /= scale

    list(map_blocks(standardise, matrix))
    return matrix


def _raw_tails(
    kind: type[FeatureMap], screen: Screen, subgroups: tuple[Subgroup, ...]
) -> set[Region]:
    sloped = {subgroup.region for subgroup in subgroups if subgroup.slopes}
    return set(screen.regions + screen.leeway) - sloped if kind.degree == 1 else set()
