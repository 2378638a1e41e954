"""Dense linear algebra for small matrices. BLAS costs more to call, and its results vary with its threads."""

import math
from collections.abc import Iterable

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...problems.arrays import Floats


@bare_kernel
def unsigned_range(begin: int, end: int) -> Iterable[int]:
    """`range`, unsigned: a loop only vectorises once its index is known not to be negative."""
    return range(np.uint64(begin), np.uint64(end))


@bare_kernel
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    for index in range(len(source)):
        target[index] += factor * source[index]


@bare_kernel
def combine_rows(weights: Floats, rows: Floats, out: Floats) -> None:
    """out = weights @ rows"""
    count, width = len(weights), rows.shape[1]
    for j in range(width):
        out[j] = 0.0
    for k in range(0, count - 3, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(width):
            out[j] += a * rows[k, j] + b * rows[k + 1, j] + c * rows[k + 2, j] + d * rows[k + 3, j]
    for k in range(count - count % 4, count):
        a = weights[k]
        for j in range(width):
            out[j] += a * rows[k, j]


@bare_kernel
def apply(rows: Floats, vector: Floats, out: Floats) -> None:
    """out = rows @ vector"""
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(vector)):
            total += rows[i, j] * vector[j]
        out[i] = total


@bare_kernel
def cholesky(matrix: Floats, ridge: float, factor: Floats) -> bool:
    """Write upper-triangular `factor` with factor.T @ factor = matrix + ridge * I; False if there is none.

    Only the upper triangle of `matrix` is read. The two may be the same array.
    """
    size = len(matrix)
    for i in range(size):
        for j in range(i):
            factor[i, j] = 0.0
        for j in unsigned_range(i, size):
            factor[i, j] = matrix[i, j]
        for k in range(0, i - 3, 4):
            a, b, c, d = factor[k, i], factor[k + 1, i], factor[k + 2, i], factor[k + 3, i]
            row, r0, r1, r2, r3 = factor[i], factor[k], factor[k + 1], factor[k + 2], factor[k + 3]
            for j in unsigned_range(i, size):
                row[j] -= a * r0[j] + b * r1[j] + c * r2[j] + d * r3[j]
        for k in range(i - i % 4, i):
            a, row, r0 = factor[k, i], factor[i], factor[k]
            for j in unsigned_range(i, size):
                row[j] -= a * r0[j]
        factor[i, i] += ridge
        if not 0 < factor[i, i] < np.inf:
            return False
        inverse = 1 / math.sqrt(factor[i, i])
        for j in unsigned_range(i, size):
            factor[i, j] *= inverse
    return True


@bare_kernel
def solve_transposed(factor: Floats, vector: Floats) -> None:
    """vector <- inverse(factor.T) @ vector, for an upper-triangular factor."""
    for i in range(len(vector)):
        value = vector[i] = vector[i] / factor[i, i]
        for j in unsigned_range(i + 1, len(vector)):
            vector[j] -= value * factor[i, j]


@bare_kernel
def solve_factor(factor: Floats, vector: Floats) -> None:
    """vector <- inverse(factor) @ vector, for an upper-triangular factor."""
    for i in range(len(vector) - 1, -1, -1):
        total = 0.0
        for j in unsigned_range(i + 1, len(vector)):
            total += factor[i, j] * vector[j]
        vector[i] = (vector[i] - total) / factor[i, i]


@bare_kernel
def solve(factor: Floats, vector: Floats) -> None:
    """vector <- inverse(matrix) @ vector, from the matrix's Cholesky factor."""
    solve_transposed(factor, vector)
    solve_factor(factor, vector)


@kernel
def inverse_transposed(factor: Floats) -> Floats:
    """inverse(factor).T, whose rows are conjugate directions of the factored matrix."""
    rows = np.eye(len(factor))
    for i in range(len(factor)):
        solve_factor(factor, rows[i, : i + 1])
    return rows


@kernel
def column_products(rows: Floats) -> Floats:
    """rows.T @ rows"""
    size = rows.shape[1]
    out = np.zeros((size, size))
    for k in range(len(rows)):
        for i in range(size):
            add_scaled(out[i], rows[k, i], rows[k])
    return out


@bare_kernel
def rescale(matrix: Floats, factor: float) -> None:
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            matrix[i, j] *= factor


@bare_kernel
def trace(matrix: Floats) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += matrix[i, i]
    return total
