"""The matrix that `RobustDensityRatio` fits: standardised features, subgroups and terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Indices, Mask, Rows
from ..data.memory import require_memory
from ..penalties import L1, GroupLasso, Penalty, SquaredL2, numpy_form
from ..tables.encoding import Encoding
from ..tables.table import Table, by_blocks, map_blocks, moments, pooled
from .completion import Completion
from .features.base import FeatureMap, Inputs
from .features.options import feature_map_for
from .features.polynomials import Linear
from .imputation import Imputation, fills_of_related_gaps
from .screening import Screen, Screening, Subgroup
from .screening.fences import Region
from .settings import RobustSettings
from .terms.term import Term

#: The ridge on the further columns beside a user's own penalty: enough to keep them finite.
SUBGROUP_RIDGE = 1e-4


@dataclass(frozen=True)
class _OnFeatures(Penalty):
    """A penalty in CVXPY that knows of the first m coefficients only."""

    penalty: Penalty
    m: int

    def expression(self, delta: Any) -> Any:
        ridge = SquaredL2(SUBGROUP_RIDGE).expression(delta[self.m :])
        return self.penalty.expression(delta[: self.m]) + ridge

    def constraints(self, delta: Any) -> list[Any]:
        return self.penalty.constraints(delta[: self.m])


class Gaps(NamedTuple):
    """The input columns whose missing cells hide values, which are to be predicted.

    Their share of missing cells is matched only if it is `telling` of the outcome.
    """

    hidden: tuple[int, ...] = ()
    telling: tuple[int, ...] = ()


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
    imputation: Imputation
    centre: Floats
    scale: Floats
    terms: tuple[Term, ...] = ()
    #: For an estimate, the denominator's predictions of hidden values.
    completion: Completion | None = None

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        screening: Screening,
        tables: Sequence[Table],
        settings: RobustSettings,
        gaps: Gaps,
    ) -> tuple[Design, Rows, Rows]:
        """Return the design of both samples' kept rows, and their two matrices."""
        (p, q), screen, features = tables, screening.screen, settings.features
        kind = feature_map_for(features, robust=True)
        subgroups = (
            *(x for x in screening.subgroups if x.missing not in gaps.hidden),
            *(Subgroup.of_missing(encoding, j) for j in gaps.telling),
        )
        screened = partial(screen.values, raw=_raw_tails(kind, screen, subgroups))
        target = encoding.moments(p.values, p.weights, screened)
        means = np.nan_to_num(target.mean)
        shared = {subgroup.missing for subgroup in subgroups}
        related = fills_of_related_gaps(encoding, (p, q), screened, {*shared, *gaps.hidden})
        for j, fill in related.items():
            means[encoding.sources == j] = fill
        names, imputation = tuple(encoding.names), Imputation(means, related=tuple(related))
        design = cls(
            encoding, screen, subgroups, Linear(names), imputation, np.zeros(0), np.ones(0)
        )
        if kind is Linear:  # Beside an indicator any fill serves, and 0 keeps the matrix sparse.
            marked = [j for j in encoding.categories if j in shared and j not in gaps.hidden]
            means[np.isin(encoding.sources, marked)] = 0
            f_p, f_q = design._linear_matrix(p.values), design._linear_matrix(q.values)
        else:
            x_p, x_q, units = screened(p.values), screened(q.values), None
            if isinstance(features, str):
                units = pooled(target, encoding.moments(x_q, q.weights))
            i_p, i_q = (encoding.one_hot(x, means, dense=True) for x in (x_p, x_q))
            inputs = Inputs(i_p, i_q, names, features, units, settings.random_state)
            feature_map, f_p, f_q = kind.fit(inputs)
            imputation = Imputation.fit(encoding, feature_map, x_p, p.weights, means)
            imputation = replace(imputation, related=tuple(related))
            design = replace(design, features=feature_map, imputation=imputation)
            f_p, f_q = design._completed(f_p, x_p, p.values), design._completed(f_q, x_q, q.values)
        centre, scale = pooled(moments(f_p, p.weights), moments(f_q, q.weights))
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
        names, fitted = set(self.names), list(self.terms)
        for term, fill in zip(terms, fills.tolist(), strict=True):
            name = term.name
            while name in names:  # Such as a wider and a narrower tent at one value.
                name += "′"
            names.add(name)
            fitted.append(replace(term, name=name, fill=fill))
        design = replace(
            self,
            terms=tuple(fitted),
            centre=np.append(self.centre, centre),
            scale=np.append(self.scale, scale),
        )
        for block in blocks:
            np.copyto(block, fills, where=np.isnan(block))
        f_p, f_q = (
            _beside(matrix, _standardised(block, centre, scale))
            for matrix, block in zip(matrices, blocks, strict=True)
        )
        return design, f_p, f_q

    def comparable(self, x: Floats) -> Floats:
        """Return the values in which terms are sought: none where one sample's gaps are telling."""
        values = self.screen.term_values(x)
        if self.imputation.related:
            values = values.copy()
            values[:, list(self.imputation.related)] = np.nan
        return values

    def scores(self, x: Floats, delta: Floats) -> Floats:
        """Return the matrix of encoded rows times δ."""
        matrix = self._matrix(x)
        matrix = x.copy() if matrix is x else matrix
        # A sparse matrix cannot be centred.
        offset = self.centre @ (delta / self.scale) if sparse.issparse(matrix) else 0.0
        matrix = _standardised(matrix, self.centre, self.scale)
        if self.completion is not None:
            matrix = self.completion(x, matrix)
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
        """A name for each of the matrix's columns."""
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

    def extended(self, penalty: Penalty | None) -> Penalty | None:
        """Return a penalty on the features as one on the further columns too."""
        m, extra = len(self.features.names), len(self.names) - len(self.features.names)
        if not extra or not isinstance(penalty, Penalty):
            return penalty
        if numpy_form(penalty, m) is None:
            return _OnFeatures(penalty.lam, penalty, m)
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
            values = np.where(self.screen.foreign(x), np.nan, values)
        inputs = self.encoding.one_hot(values, self.imputation.means, dense=kind.degree != 1)
        return self._completed(self.features(inputs), values, x)

    def _linear_matrix(self, x: Floats) -> Rows:
        """Return that matrix of many rows, with no other copy of them."""
        if self.encoding.is_sparse:
            return self._matrix(x)
        _require_room(len(x), width := len(self.names))
        return by_blocks(self._matrix, x, width)

    def _completed(self, features: Rows, values: Floats, x: Floats) -> Rows:
        """Correct the features of missing values, and add the further columns. x is kept whole."""
        features = self.imputation.corrected(self.encoding, self.features, values, features)
        terms = [term for subgroup in self.subgroups for term in subgroup.terms(self.screen, x)]
        if self.terms:
            screened = self.screen.term_values(x)
            terms += [term(screened) for term in self.terms]
        if not terms:
            return features
        return _beside(features, np.array(terms).T)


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


def _beside(matrix: Rows, columns: Floats) -> Rows:
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(columns)], "csr")
    both = np.empty((len(matrix), matrix.shape[1] + columns.shape[1]))

    def write(rows: slice) -> None:
        np.concatenate([matrix[rows], columns[rows]], axis=1, out=both[rows])

    list(map_blocks(write, both))
    return both


def _raw_tails(
    kind: type[FeatureMap], screen: Screen, subgroups: tuple[Subgroup, ...]
) -> set[Region]:
    sloped = {subgroup.region for subgroup in subgroups if subgroup.slopes}
    return set(screen.regions + screen.leeway) - sloped if kind.degree == 1 else set()
