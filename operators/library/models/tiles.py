"""Linear algebra on padded matrices, a tile of registers at a time.

A padded matrix has a multiple of 4 rows and of 8 columns. Factors are upper-triangular, as in `algebra`.
"""

import math
from typing import Any

from ....jit.kernels import bare_kernel
from ....jit.simd import get_number, get_pack, pack_size, set_pack, totals, zero_pack

Padded = Any
TILE_ROWS = 4
_PANEL_ROWS = 48  # So many stay in the second-level cache.


@bare_kernel
def padded(size: int, unit: int) -> int:
    return (size + unit - 1) // unit * unit


@bare_kernel
def gram(rows: Padded, out: Padded) -> None:
    """Write the upper triangle of rows @ rows.T, for any number of rows in single or double precision."""
    count = len(rows)
    for panel in range(0, count, _PANEL_ROWS):
        for j in range(panel, count, 4):
            for i in range(panel, min(panel + _PANEL_ROWS, j + 4, count), 3):
                _gram_tile(rows, i, j, count - 1, out)


@bare_kernel
def _gram_tile(rows: Padded, i: int, j: int, last: int, out: Padded) -> None:
    i1, i2, j1, j2, j3 = min(i + 1, last), min(i + 2, last), min(j + 1, last), min(j + 2, last), min(j + 3, last)
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = zero_pack(rows)
    for k in range(0, rows.shape[1], pack_size(rows)):  # Twelve sums from seven loads.
        a, b, c = get_pack(rows, i, k), get_pack(rows, i1, k), get_pack(rows, i2, k)
        other = get_pack(rows, j, k)
        a0, b0, c0 = a0 + a * other, b0 + b * other, c0 + c * other
        other = get_pack(rows, j1, k)
        a1, b1, c1 = a1 + a * other, b1 + b * other, c1 + c * other
        other = get_pack(rows, j2, k)
        a2, b2, c2 = a2 + a * other, b2 + b * other, c2 + c * other
        other = get_pack(rows, j3, k)
        a3, b3, c3 = a3 + a * other, b3 + b * other, c3 + c * other
    out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = totals(a0, a1, a2, a3)
    out[i1, j], out[i1, j + 1], out[i1, j + 2], out[i1, j + 3] = totals(b0, b1, b2, b3)
    out[i2, j], out[i2, j + 1], out[i2, j + 2], out[i2, j + 3] = totals(c0, c1, c2, c3)


@bare_kernel
def subtract_products(left: Padded, right: Padded, depth: int, out: Padded, row: int, column: int) -> None:
    """out -= left[:depth].T @ right[:depth], in the tile of 4 rows and two packs that begins at (row, column)."""
    second = column + pack_size(out)
    a0, b0 = get_pack(out, row, column), get_pack(out, row, second)
    a1, b1 = get_pack(out, row + 1, column), get_pack(out, row + 1, second)
    a2, b2 = get_pack(out, row + 2, column), get_pack(out, row + 2, second)
    a3, b3 = get_pack(out, row + 3, column), get_pack(out, row + 3, second)
    for k in range(depth):
        a, b = get_pack(right, k, column), get_pack(right, k, second)
        p, q = get_number(left, k, row), get_number(left, k, row + 1)
        r, s = get_number(left, k, row + 2), get_number(left, k, row + 3)
        a0, a1, a2, a3 = a0 - p * a, a1 - q * a, a2 - r * a, a3 - s * a
        b0, b1, b2, b3 = b0 - p * b, b1 - q * b, b2 - r * b, b3 - s * b
    for offset, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
        set_pack(out, row + offset, column, a)
        set_pack(out, row + offset, second, b)


@bare_kernel
def _finish_row(factor: Padded, rows: Padded, row: int, begin: int, scale: float) -> None:
    """Eliminate the earlier rows of its own tile, which `subtract_products` leaves, and scale it."""
    first = row - row % TILE_ROWS
    # A row that stands in for a missing one has no weight.
    second, third = min(first + 1, row), min(first + 2, row)
    p = scale * get_number(factor, first, row) if first < row else 0.0
    q = scale * get_number(factor, second, row) if second < row else 0.0
    r = scale * get_number(factor, third, row) if third < row else 0.0
    for k in range(begin, rows.shape[1], pack_size(rows)):
        rest = scale * get_pack(rows, row, k) - p * get_pack(rows, first, k)
        set_pack(rows, row, k, rest - q * get_pack(rows, second, k) - r * get_pack(rows, third, k))


@bare_kernel
def divide(factor: Padded, size: int, rows: Padded) -> None:
    """rows <- inverse(factor.T) @ rows"""
    for row in range(size):
        if row % TILE_ROWS == 0:
            for column in range(0, rows.shape[1], 2 * pack_size(rows)):
                subtract_products(factor, rows, row, rows, row, column)
        _finish_row(factor, rows, row, 0, 1 / get_number(factor, row, row))


@bare_kernel
def factorise(matrix: Padded, size: int) -> bool:
    """Turn the upper triangle of matrix[:size, :size] into its Cholesky factor; False if there is none.

    The columns from `size` on are right-hand sides, and come out as `divide` would leave them.
    """
    unit = pack_size(matrix)
    for row in range(size):
        if row % TILE_ROWS == 0:
            for column in range(row - row % (2 * unit), matrix.shape[1], 2 * unit):
                subtract_products(matrix, matrix, row, matrix, row, column)
        pivot = get_number(matrix, row, row)
        for earlier in range(row - row % TILE_ROWS, row):
            pivot -= get_number(matrix, earlier, row) * get_number(matrix, earlier, row)
        if not 0 < pivot < math.inf:
            return False
        _finish_row(matrix, matrix, row, row - row % unit, 1 / math.sqrt(pivot))
        for column in range(row - row % (2 * unit), row):
            matrix[row, column] = 0
    return True


@bare_kernel
def add_rows(factor: Padded, size: int, rows: Padded) -> None:
    """Update a factor and its right-hand sides for 2 or 4 more equations, by Householder reflections; spoils them."""
    unit, four = pack_size(factor), len(rows) == 4
    for i in range(size):
        pivot, p, q = get_number(factor, i, i), get_number(rows, 0, i), get_number(rows, 1, i)
        r, s = (get_number(rows, 2, i), get_number(rows, 3, i)) if four else (0.0, 0.0)
        norm = math.sqrt(pivot * pivot + (p * p + q * q) + (r * r + s * s))
        inverse, back = 1 / norm, 1 / (pivot + norm)
        for k in range(i - i % unit, factor.shape[1], unit):
            old, a, b = get_pack(factor, i, k), get_pack(rows, 0, k), get_pack(rows, 1, k)
            new = inverse * pivot * old + inverse * p * a + inverse * q * b
            if four:
                c, d = get_pack(rows, 2, k), get_pack(rows, 3, k)
                new = new + inverse * r * c + inverse * s * d
                set_pack(rows, 2, k, c - back * r * (old + new))
                set_pack(rows, 3, k, d - back * s * (old + new))
            set_pack(rows, 0, k, a - back * p * (old + new))
            set_pack(rows, 1, k, b - back * q * (old + new))
            set_pack(factor, i, k, new)


@bare_kernel
def substitute(factor: Padded, size: int, column: int, out: Padded) -> None:
    """out[0] <- inverse(factor) @ factor[:size, column], and 0 beyond."""
    unit = pack_size(factor)
    for k in range(out.shape[1]):
        out[0, k] = 0
    for first in range(padded(size, TILE_ROWS) - TILE_ROWS, -1, -TILE_ROWS):
        end, known = min(first + TILE_ROWS, size), first + TILE_ROWS
        a = b = c = d = zero_pack(factor)
        for k in range(known - known % unit, size, unit):
            x = get_pack(out, 0, k)
            a, b = a + get_pack(factor, first, k) * x, b + get_pack(factor, first + 1, k) * x
            c, d = c + get_pack(factor, first + 2, k) * x, d + get_pack(factor, first + 3, k) * x
        sums = totals(a, b, c, d)
        for row in range(end - 1, first - 1, -1):
            rest = get_number(factor, row, column) - sums[row - first]
            for k in range(row + 1, end):
                rest -= get_number(factor, row, k) * get_number(out, 0, k)
            out[0, row] = rest / get_number(factor, row, row)
