"""The variance of a difference in means, if rows vary alike in both samples.

A sample that by chance lacks a rare level seems to have no variance of its own. This is the least
variance that a difference is given.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING
from .blocks import RowBlocks


class PooledVariance:
    """Takes each row's value as its cluster's part plus its own, each of one variance.

    A weighted sum's expected square is then those variances times its `loads`: the sums of its
    rows' and its clusters' squared weights. The squares within units, and those of the units'
    means, give two equations for the two variances, as in a one-way analysis of variance.
    """

    def __init__(self, blocks: RowBlocks, contrast: Floats) -> None:
        self._rows = np.vecdot(blocks.weights, blocks.weights)
        self.of_independent_rows = float(contrast**2 @ self._rows)
        self._units, self._masses = blocks.membership, blocks.masses
        self._equations: Floats | None = None
        if blocks.clusters is None:
            return
        places = np.indices(blocks.rows.shape)[0].ravel(), blocks.clusters.ravel()
        parts = sparse.csr_array((blocks.weights.ravel(), places))
        self._loads = np.array([self.of_independent_rows, np.square(contrast @ parts).sum()])
        of_blocks = np.column_stack([self._rows, parts.power(2).sum(axis=1)])
        of_clusters = (self._units @ parts).power(2).sum(axis=1)
        equations = self._squares(
            of_blocks, np.column_stack([self._units @ self._rows, of_clusters])
        )
        scale = np.abs(equations[1]).max() * (self._rows / self._masses).sum()
        if abs(np.linalg.det(equations)) > SOLVED_ROUNDING * scale:  # Else each row is a cluster.
            self._equations = equations

    def of(self, sums: Floats) -> Floats:
        """Return the variance for m statistics, given each block's sums: shape (g, m)."""
        squares = sums**2
        if self._equations is None:
            return np.asarray(squares.sum(axis=0) / self._rows.sum() * self.of_independent_rows)
        found = self._squares(squares, (self._units @ sums) ** 2)
        return np.asarray(self._loads @ np.linalg.solve(self._equations, found).clip(0))

    def _squares(self, of_blocks: Floats, of_units: Floats) -> Floats:
        """Return the sum of squares within units, and that of the units' means."""
        unit_masses = self._units @ self._masses
        within = 1 / self._masses @ of_blocks - 1 / unit_masses @ of_units
        return np.array([within, unit_masses**-2 @ of_units])
