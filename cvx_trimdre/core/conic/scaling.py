"""Units for a cone program's variables and rows, so that no tolerance depends on the user's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from .program import ConeProgram


def rescaled(program: ConeProgram, scale: Floats) -> ConeProgram:
    """Return the program of the same g in about ``scale·δ``, given the one in δ itself.

    Units spread outwards from δ. A row takes the size of its largest term so far, and a variable
    the size of the rows that it is in. All are powers of 2, so that scaling rounds nothing.
    """
    entries = sparse.coo_array(abs(program.A))
    entries.eliminate_zeros()
    units, sizes = np.zeros(len(program.c)), np.zeros(len(program.b))
    units[: len(scale)] = 1 / scale
    while True:
        terms = _largest(entries.row, entries.data * units[entries.col], len(sizes))
        for cone in program.cones:
            if not cone.is_entrywise:
                terms[cone.rows] = terms[cone.rows].max()
        if np.all((sizes > 0) | (terms == 0)):
            break
        sizes = np.where(sizes, sizes, terms)
        reached = _largest(entries.col, sizes[entries.row] / entries.data, len(units))
        units = np.where(units, units, reached)
    # A bound far beyond its row's terms, such as 1e9 for "none", would magnify its multiplier.
    bounds = slice(program.dims.zero, program.dims.zero + program.dims.nonneg)
    sizes[bounds] = np.maximum(sizes[bounds], program.b[bounds])
    units, sizes = _power_of_two(units), _power_of_two(sizes)
    columns, rows = sparse.diags_array(units), sparse.diags_array(1 / sizes)
    return replace(
        program,
        P=columns @ program.P @ columns,
        c=units * program.c,
        A=rows @ program.A @ columns,
        b=program.b / sizes,
        scale=1 / units[: len(scale)],
    )


def _largest(labels: Any, values: Floats, length: int) -> Floats:
    largest = np.zeros(length)
    np.maximum.at(largest, labels, values)
    return largest


def _power_of_two(sizes: Floats) -> Floats:
    """Round each size to a power of 2. What δ never reached keeps the size 1."""
    return np.asarray(2.0 ** np.round(np.log2(np.where(sizes, sizes, 1))))
