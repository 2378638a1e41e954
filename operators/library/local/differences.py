"""Finite differences of the cost and the constraints, never outside the box.

With a Hessian estimate the probes follow its conjugate directions, so that rounding and truncation errors are
equally small in all of them, however ill-conditioned the problem is.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ....problems.arrays import Floats
from ...engine.island import Island
from ..algebra import add_scaled, cholesky, combine_rows, inverse_transposed
from ..common import copy_values, dot, fresh_trials

_AXES_PER_REQUEST = 256
_ON_BOUND = 1e-7
_SHORTEST_PROBE, _LONGEST_PROBE = 2e-14, 0.1
FIRST_PROBE = 1e-8  # About the root of the rounding error.


class Differences(Struct):
    x: Vector
    values: Vector  # The cost at x, and then the constraint values.
    jacobian: Matrix
    axes: Indices  # The continuous ones.
    probed: int
    central: bool
    length: float
    directions: Matrix  # Empty for the axes.
    probe_factor: Matrix
    offsets: Matrix


@fast_kernel
def begin_probing(memory: Differences, hessian: Floats, length: float) -> None:
    """`length` is measured by the Hessian; if that is empty, along the axes."""
    x, dim = memory.x, len(memory.x)
    memory.jacobian, memory.probed, memory.length = np.zeros((len(memory.values), dim)), 0, length
    memory.directions = np.empty((0, 0))
    factor = memory.probe_factor = hessian.copy()
    for i in range(len(hessian)):
        if min(x[i], 1 - x[i]) < _ON_BOUND:  # Such a variable gets a probe of its own, which points inwards.
            for j in range(dim):
                factor[i, j] = factor[j, i] = hessian[i, i] if i == j else 0.0
    if len(hessian) and cholesky(factor, 0.0, factor):
        memory.directions = inverse_transposed(factor)
    elif len(hessian):
        memory.length = FIRST_PROBE


@bare_kernel
def _room(x: Floats, direction: Floats, sign: float) -> float:
    room = np.inf
    for axis in range(len(x)):
        slope = sign * direction[axis]
        if slope != 0:
            room = min(room, ((1 - x[axis]) if slope > 0 else -x[axis]) / slope)
    return room


@fast_kernel
def request_probes(island: Island, memory: Differences) -> None:
    x, axes = memory.x, memory.axes[memory.probed : memory.probed + _AXES_PER_REQUEST]
    sides = 1 + memory.central
    trial, offsets = fresh_trials(island, sides * len(axes)), np.empty((len(axes), 2))
    direction = np.zeros(len(x))
    for row in range(len(axes)):
        axis = axes[row]
        if len(memory.directions):
            direction = memory.directions[axis]
            norm, ahead, behind = math.sqrt(dot(direction, direction)), _room(x, direction, 1), _room(x, direction, -1)
        else:
            norm, ahead, behind = 1.0, 1 - x[axis], x[axis]
        length = min(max(memory.length, _SHORTEST_PROBE / norm), _LONGEST_PROBE / norm, max(ahead, behind))
        offsets[row, 0] = length if length <= ahead else -length
        offsets[row, 1] = -offsets[row, 0] if length <= min(ahead, behind) else offsets[row, 0] / 2
        for side in range(sides):
            probe = trial[sides * row + side]
            copy_values(x, probe)
            if len(memory.directions):
                add_scaled(probe, offsets[row, side], direction)
            else:
                probe[axis] += offsets[row, side]
    memory.offsets = offsets


@fast_kernel
def read_probes(memory: Differences, values: Floats) -> bool:
    """Take the values of the last request. True once the Jacobian is complete; a failed probe gives no slope."""
    jacobian, offsets, conjugate = memory.jacobian, memory.offsets, len(memory.directions) > 0
    for row in range(len(offsets)):
        a, b = offsets[row, 0], offsets[row, 1]
        for output in range(len(jacobian)):
            slope = (values[(1 + memory.central) * row, output] - memory.values[output]) / a
            if memory.central:
                slope = (slope * b - a * (values[2 * row + 1, output] - memory.values[output]) / b) / (b - a)
            elif conjugate and len(jacobian) == 1 and abs(a) <= memory.length:
                slope -= a / 2  # The curvature along a conjugate direction is 1.
            jacobian[output, memory.axes[memory.probed + row]] = slope if math.isfinite(slope) else 0.0
    memory.probed += len(offsets)
    if memory.probed < len(memory.axes):
        return False
    for output in range(len(jacobian) * conjugate):
        combine_rows(jacobian[output].copy(), memory.probe_factor, jacobian[output])
    return True
