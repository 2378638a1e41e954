"""The compiled mapping from the unit cube, in which all searching happens, to the box."""

import numpy as np

from ..jit.kernels import bare_kernel, kernel
from .arrays import Floats

# Rows of `Space.table`. A unit coordinate runs from START to STOP: in logarithms for a log-scaled variable, and half
# a step past the bounds for an integer, so that the end values get cells as wide as the others.
LOWER, UPPER, START, STOP, INTEGER, LOG, ALL_PLAIN = range(7)


@kernel
def map_to_box(table: Floats, unit: Floats, out: Floats) -> None:
    """Write the box points of `unit` (n, free_dim) to `out` (n, dim). Even NaN lands inside the box."""
    plain = table[ALL_PLAIN, 0] != 0
    for row in range(unit.shape[0]):
        if plain:
            for i in range(table.shape[1]):
                lower, upper, share = table[LOWER, i], table[UPPER, i], unit[row, i]
                # This form is exact at both ends, and never computes the width, which can overflow.
                value = lower * (1 - share) + upper * share
                value = value if value > lower else lower
                out[row, i] = value if value < upper else upper
            continue
        column = 0
        for i in range(table.shape[1]):
            lower, upper = table[LOWER, i], table[UPPER, i]
            value = lower
            if lower < upper:
                share = unit[row, column]
                column += 1
                if share >= 1:
                    value = upper
                elif share > 0:
                    value = table[START, i] * (1 - share) + table[STOP, i] * share
                    if table[LOG, i]:
                        value = np.exp(value)
                    if table[INTEGER, i]:
                        value = np.floor(value + 0.5)
            out[row, i] = min(max(value, lower), upper)


@bare_kernel
def snap_to_cells(table: Floats, unit: Floats) -> None:
    """Move each integer coordinate of one unit point to where `Space.to_unit` puts its value."""
    column = 0
    for i in range(table.shape[1]):
        lower, upper, start, stop = table[LOWER, i], table[UPPER, i], table[START, i], table[STOP, i]
        if lower < upper and table[INTEGER, i]:
            share = min(unit[column], 1.0) if unit[column] > 0 else 0.0
            value = start * (1 - share) + stop * share
            value = min(max(np.floor((np.exp(value) if table[LOG, i] else value) + 0.5), lower), upper)
            unit[column] = ((np.log(value) if table[LOG, i] else value) - start) / (stop - start)
        column += lower < upper
