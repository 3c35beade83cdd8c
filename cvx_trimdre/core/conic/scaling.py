"""Units for a cone program's variables and rows, so that no tolerance depends on the user's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from .program import ConeProgram

#: A power cone's sides differ by at most 2 to this power, so that their products do not overflow.
LARGEST_EXPONENT = 200


def rescaled(program: ConeProgram, scale: Floats) -> ConeProgram:
    """Return the program of the same g in about ``scale·δ``, given the one in δ itself.

    Units spread outwards from δ. A row takes the size of its largest term so far, and a variable
    the size of the rows that it is in. All are powers of 2, so that scaling rounds nothing, but
    for the last row of a power cone.

    CVXPY writes squares and powers with cones ``‖w‖² ≤ u·v``, in the rows (u + v)/2, (u − v)/2
    and w. There u and v get sizes of their own, since one is often the constant 1. So they do in a
    power cone ``|w| ≤ u^α·v^(1−α)``, in the rows u, v and w.
    """
    squares = _product_cones(program)
    powers = {k.rows.start: k for k in program.cones if len(k.exponents) == 2}
    products = squares | {start: cone.rows for start, cone in powers.items()}
    turn = _sum_and_difference(squares, len(program.b))
    matrix, limits = turn @ program.A, turn @ program.b
    entries = sparse.coo_array(abs(matrix))
    entries.eliminate_zeros()
    constants = np.where(np.isin(np.arange(len(limits)), entries.row), 0, np.abs(limits))
    others = [k for k in program.cones if not k.is_entrywise and k.rows.start not in products]
    bounds = slice(program.dims.zero, program.dims.zero + program.dims.nonneg)
    units, sizes = _capped_squares(program, matrix, bounds, products), np.zeros(len(program.b))
    is_capped = abs(matrix) @ units > 0
    units[: len(scale)] = 1 / scale
    while True:
        terms = _largest(entries.row, entries.data * units[entries.col], len(sizes))
        for cone in others:
            terms[cone.rows] = terms[cone.rows].max()
        guesses = terms.copy()
        for start, rows in products.items():
            alpha = powers[start].exponents[0] if start in powers else 0.5
            guesses[rows] = terms[rows].max()
            # A cap may be idle, so it says nothing of w, which must be reached from δ.
            waits = is_capped[rows].any() and not (terms[rows] + constants[rows])[2:].any()
            terms[rows] = 0 if waits else _balanced(terms[rows] + constants[rows], alpha)
        if np.all((sizes > 0) | (terms == 0)):
            terms = guesses  # A cone with only one side reached has waited for another in vain.
        if np.all((sizes > 0) | (terms == 0)):
            break
        sizes = np.where(sizes, sizes, terms)
        reached = _largest(entries.col, sizes[entries.row] / entries.data, len(units))
        units = np.where(units, units, reached)
    # A bound far beyond its row's terms, such as 1e9 for "none", would magnify its multiplier.
    sizes[bounds] = np.maximum(sizes[bounds], program.b[bounds])
    units, sizes = _power_of_two(units), _power_of_two(sizes)
    for start, cone in powers.items():
        sizes[start + 2] = np.prod(sizes[start : start + 2] ** cone.exponents)
    back = np.ones(len(sizes))
    back[[start + k for start in squares for k in (0, 1)]] = 0.5
    columns, to_rows = sparse.diags_array(units), turn @ sparse.diags_array(back / sizes)
    return replace(
        program,
        P=columns @ program.P @ columns,
        c=units * program.c,
        A=to_rows @ matrix @ columns,
        b=to_rows @ limits,
        scale=1 / units[: len(scale)],
    )


def _product_cones(program: ConeProgram) -> dict[int, slice]:
    """Return the rows, by the first, of each second-order cone whose u and v share no term."""
    cones = [k.rows for k in program.cones if k.kind == "second-order"]
    cones = [rows for rows in cones if rows.stop - rows.start > 2]
    starts = np.array([rows.start for rows in cones], dtype=int)
    terms = abs(sparse.csr_array(sparse.hstack([program.A, sparse.csr_array(program.b[:, None])])))
    differences = abs(terms[starts] - terms[starts + 1]) @ np.ones(terms.shape[1])
    return {rows.start: rows for rows, x in zip(cones, differences, strict=True) if x == 0}


def _capped_squares(
    program: ConeProgram, matrix: Any, bounds: slice, starts: Iterable[int]
) -> Floats:
    """Return as its unit the constant that caps each u or v with no other use, and 0 elsewhere."""
    rows, m = sparse.csr_array(matrix), len(program.scale)
    sides = np.array([start + k for start in starts for k in (0, 1)], dtype=int)
    is_square = (abs(rows[sides]).sum(axis=0) > 0) & ((rows != 0).sum(axis=0) == 2)
    caps, limits = sparse.coo_array(rows[bounds]), program.b[bounds]
    is_cap = (limits > 0) & (abs(rows[bounds][:, :m]) @ np.ones(m) == 0)
    at = is_cap[caps.row] & (caps.data > 0) & (is_square & (program.c == 0))[caps.col]
    return _largest(caps.col[at], limits[caps.row[at]] / caps.data[at], len(program.c))


def _sum_and_difference(starts: Iterable[int], length: int) -> Any:
    """Return the map that puts those in place of each of these rows and the next."""
    turn = sparse.lil_array(sparse.eye_array(length))
    for i in starts:
        turn[i, i + 1], turn[i + 1, i], turn[i + 1, i + 1] = 1, 1, -1
    return sparse.csr_array(turn)


def _balanced(terms: Floats, alpha: float) -> Floats:
    """Return sizes with u^α·v^(1−α) = w, which keep the cone, or 0 unless two sides have any."""
    u, v, w = terms[0], terms[1], terms[2:].max()
    if np.count_nonzero([u, v, w]) < 2:
        return np.zeros(len(terms))
    u = u or w * _bounded_power(w / v, (1 - alpha) / alpha)
    v = v or w * _bounded_power(w / u, alpha / (1 - alpha))
    growth = max(1, w / (u**alpha * v ** (1 - alpha)))
    # Powers of 4, so that their geometric mean is one of 2.
    u, v = _power_of_two(np.sqrt(growth * np.array([u, v]))) ** 2
    return np.append([u, v], np.full(len(terms) - 2, u**alpha * v ** (1 - alpha)))


def _bounded_power(base: float, exponent: float) -> float:
    return float(np.exp2(np.clip(exponent * np.log2(base), -LARGEST_EXPONENT, LARGEST_EXPONENT)))


def _largest(labels: Any, values: Floats, length: int) -> Floats:
    largest = np.zeros(length)
    np.maximum.at(largest, labels, values)
    return largest


def _power_of_two(sizes: Floats) -> Floats:
    """Round each size to a power of 2. What δ never reached keeps the size 1."""
    return np.asarray(2.0 ** np.round(np.log2(np.where(sizes, sizes, 1))))
