"""What each hand-written fast path would be if it were written plainly. `fast_paths.py` times both.

Fortran sees a matrix transposed, so an upper factor is its lower one.
"""

import math

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from optloom.features.ela import distances, distribution
from optloom.jit import views
from optloom.jit.kernels import bare_kernel, inlined, kernel
from optloom.operators.library import algebra, common
from optloom.operators.library.models import tiles
from optloom.problems.benchmarks import elementary, landscape

L, N, R, T = b"LNRT"


def routine(name, library="blas"):
    """Takes a tuple of arrays, doubles and integers. Returns the last integer, which is LAPACK's `info`."""
    binding.add_symbol(f"plain_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def emit(context, builder, signature, args):
        pointers, info = [], None
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            elif isinstance(kind, types.Float):
                pointers.append(cgutils.alloca_once_value(builder, value))
            else:
                pointers.append(info := cgutils.alloca_once_value(builder, builder.trunc(value, cgutils.int32_t)))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, f"plain_{name}")
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers])
        return builder.load(info)

    return intrinsic(lambda _, arguments: (types.int32(arguments), emit))


dgemv, drot, dsyrk, dtrsm, dtrsv, ssyrk = map(routine, ("dgemv", "drot", "dsyrk", "dtrsm", "dtrsv", "ssyrk"))
dpotrf = routine("dpotrf", "lapack")


@kernel
def gram(rows, out):
    count, width = rows.shape
    if rows.itemsize == 8:
        dsyrk((L, T, count, width, 1.0, rows, width, 0.0, out, out.shape[1]))
        return
    single = np.empty((count, count), np.float32)
    ssyrk((L, T, count, width, np.float32(1), rows, width, np.float32(0), single, count))
    for i in range(count):
        common.copy_values(single[i, i:], out[i, i:])


@bare_kernel
def factorise(matrix, size):
    width = matrix.shape[1]
    if dpotrf((L, size, matrix, width, 0)):
        return False
    dtrsm((R, L, T, N, width - size, size, 1.0, matrix, width, matrix[0, size:], width))
    return True


@bare_kernel
def divide(factor, size, rows):
    dtrsm((R, L, T, N, rows.shape[1], size, 1.0, factor, factor.shape[1], rows, rows.shape[1]))


@bare_kernel
def add_rows(factor, size, rows):
    for i in range(size):
        for row in range(len(rows)):
            a, b = factor[i, i], rows[row, i]
            norm = math.sqrt(a * a + b * b)
            drot((size + 1 - i, factor[i, i:], 1, rows[row, i:], 1, a / norm, b / norm))


@bare_kernel
def substitute(factor, size, column, out):
    for k in range(out.shape[1]):
        out[0, k] = factor[k, column] if k < size else 0.0
    dtrsv((L, T, N, size, factor, factor.shape[1], out, 1))


@bare_kernel
def cholesky(matrix, ridge, factor):
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            factor[i, j] = matrix[i, j] if j >= i else 0.0
        factor[i, i] += ridge
    return len(factor) == 0 or dpotrf((L, len(factor), factor, len(factor), 0)) == 0


@bare_kernel
def combine_rows(weights, rows, out):
    dgemv((N, rows.shape[1], len(weights), 1.0, rows, rows.shape[1], weights, 1, 0.0, out, 1))


@bare_kernel
def apply(rows, vector, out):
    dgemv((T, len(vector), len(rows), 1.0, rows, rows.shape[1], vector, 1, 0.0, out, 1))


@bare_kernel
def solve_transposed(factor, vector):
    dtrsv((L, N, N, len(vector), factor, factor.shape[1], vector, 1))


@kernel
def inverse_transposed(factor):
    rows = np.eye(len(factor))
    dtrsm((R, L, T, N, len(rows), len(rows), 1.0, factor, len(rows), rows, len(rows)))
    return rows


@kernel
def column_products(rows):
    return rows.T @ rows


@bare_kernel
def looped_cholesky(matrix, ridge, factor):
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            factor[i, j] = matrix[i, j] if j >= i else 0.0
        for k in range(i):
            algebra.add_scaled(factor[i, i:], -factor[k, i], factor[k, i:])
        factor[i, i] += ridge
        if not 0 < factor[i, i] < np.inf:
            return False
        algebra.rescale(factor[i : i + 1], 1 / math.sqrt(factor[i, i]))
    return True


@bare_kernel
def looped_combine_rows(weights, rows, out):
    for j in range(rows.shape[1]):
        out[j] = 0.0
    for k in range(len(weights)):
        algebra.add_scaled(out, weights[k], rows[k])


@bare_kernel
def rotate(matrix, moved, z):
    for i in range(len(moved)):
        z[i] = common.dot(views.span(matrix, i * len(moved), len(moved)), moved)


@bare_kernel
def squared_distances(columns, origin, count, out):
    for j in range(count):
        out[j] = 0.0
    for column in columns:
        centre = column[origin]
        for j in range(count):
            out[j] += (column[j] - centre) ** 2


@kernel
def add_gaussians(centres, step, density):
    for centre in centres:
        for i in range(len(density)):
            density[i] += math.exp(-((i * step - centre) ** 2) / 2)


@kernel
def ranking(costs):
    return np.argsort(costs, kind="mergesort")


def namesakes(module, *names):
    return {getattr(module, name): globals()[name] for name in names}


# For each group, the plain kernel that stands in for each hand-written one.
PLAIN = {
    "tiles as LAPACK": namesakes(tiles, "gram", "factorise", "divide", "add_rows", "substitute"),
    "algebra as BLAS": namesakes(
        algebra, "cholesky", "combine_rows", "apply", "solve_transposed", "inverse_transposed", "column_products"
    ),
    "no unrolling": {
        algebra.cholesky: looped_cholesky,
        algebra.combine_rows: looped_combine_rows,
        landscape._rotate: rotate,
        distances.squared_distances: squared_distances,
    },
    "ranking as argsort": {common.ranking: ranking},
    "elementary as libm": {
        elementary.sin_turns: inlined(lambda turns: math.sin(math.tau * turns)),
        elementary.exp: inlined(lambda x: math.exp(min(max(x, -700.0), 700.0))),
        elementary.log: inlined(lambda x: math.log(x + 1e-308)),
        distribution._add_gaussians: add_gaussians,
    },
    "span as a slice": {views.span: njit(inline="always")(lambda array, start, size: array[start : start + size])},
}
