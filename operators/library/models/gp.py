"""Bayesian optimization in a trust region. It reads only the evaluation log, and so learns from every island."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.structs import borrow
from ....problems.arrays import Floats, Ints
from ....problems.unit_cube import snap_to_cells
from ...engine.island import CONVERGED, EVALUATE, GO_ON, INFEASIBLE, Island, Knobs
from ...engine.log import FAILED, Log, row_of
from ...engine.traits import PROBES
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled, cholesky, column_products, inverse_transposed, rescale
from ..common import copy_values, dot, fresh_trials, has_spent, ranking
from .gaussian_process import embed, fit, predict, reset_hyperparameters, suppose
from .improvement import Improvement, ascend, score

MAX_DIM = 100
_LATEST = 1024  # evaluations that are searched for neighbours
_FEWEST_POINTS, _MOST_POINTS = 26, 200
_STEPS_PER_POINT, _MOST_LEARNING_STEPS, _SMALL_FIT = 2, 12, 30  # A small fit is cheap, and gets a step more.
_MOST_SUPPOSED = 64  # failed or pending points, and then as many new ones
_CANDIDATES, _ASCENTS = 24, 2
_SAME_POINT = 2 * PROBES[0]
_LAST_OPTIMISM = 0.45  # The share of it that is left at the end of the budget.


class GpMemory(Improvement):
    seen: int  # The count of the log at the last fit.
    spread: float  # The squared distance, in the metric, within which the centre's neighbours lie.


@bare_kernel
def _repeats(log: Log, row: int, other: int) -> bool:
    """Whether a probe or a repeat adds nothing to the other row. It would make a rough objective seem smooth."""
    same = not log.shared.noisy or log.keys[row] == log.keys[other]
    for axis in range(log.shared.dim if same else 0):
        same &= abs(log.x[row, axis] - log.x[other, axis]) <= max(_SAME_POINT, 0.01 * log.shared.integer_steps[axis])
    return bool(same)


@fast_kernel
def _nearest(log: Log, memory: GpMemory, succeeded: bool, most: int) -> tuple[Ints, Floats]:
    """Rows of the log and their squared distances from the centre, nearest first."""
    dim, first = log.shared.dim, max(log.oldest, log.count - _LATEST)
    rows, squares, count = np.empty(log.count - first, np.int64), np.zeros(log.count - first), 0
    z, centre = np.empty(dim), np.empty(dim)
    embed(memory, memory.centre, centre)
    for id in range(first, log.count):
        row = row_of(log, id)
        if (log.keys[row] < np.inf) == succeeded:
            embed(memory, log.x[row], z)
            for k in range(dim):
                squares[count] += memory.A[k, k] ** 2 * (z[k] != centre[k]) if memory.choices[k] else z[k] ** 2
            rows[count], count = row, count + 1
    chosen, distances, kept = np.empty(most, np.int64), np.empty(most), 0
    for place in ranking(squares[:count]):
        if kept < most and not (succeeded and kept and _repeats(log, rows[place], chosen[kept - 1])):
            chosen[kept], distances[kept], kept = rows[place], squares[place], kept + 1
    return chosen[:kept], distances[:kept]


@kernel
def _cell_centres(log: Log, rows: Ints) -> Floats:
    x = np.empty((len(rows), log.shared.dim))
    for place in range(len(rows)):
        copy_values(log.x[rows[place]], x[place])
        snap_to_cells(log.shared.space, x[place])
    return x


@fast_kernel
def _condition(island: Island, knobs: Knobs, memory: GpMemory, new: int) -> bool:
    """Fit the points nearest to the best one, with room for `new` ones. False if there are too few."""
    shared, dim = island.shared, island.dim
    log = borrow(shared.log, Log)
    memory.centre = shared.best_x.copy()
    snap_to_cells(shared.space, memory.centre)
    rows, squares = _nearest(log, memory, True, min(max(int(knobs.points * dim), _FEWEST_POINTS), _MOST_POINTS))
    n = len(rows)
    if n < 3:
        return False
    x, values = _cell_centres(log, rows), np.empty((n, log.values.shape[1]))
    for i in range(n):
        copy_values(log.values[rows[i]], values[i])
    for _ in range(min(_STEPS_PER_POINT * (log.count - memory.seen), _MOST_LEARNING_STEPS) + (n < _SMALL_FIT)):
        fit(memory, x, values, 0, True)
    others = _nearest(log, memory, False, _MOST_SUPPOSED)[0]
    size, memory.seen = n + len(others) + new, log.count
    fit(memory, x, values, size - n, False)
    memory.point, memory.predicted = np.empty(dim), np.empty(values.shape[1])
    memory.squares, memory.v, memory.pull = np.empty(size), np.empty(size), np.empty(size)

    # Under noise the best point is the one with the lowest mean.
    best, memory.incumbent, order = 0, np.inf, ranking(memory.warped)
    for i in order[: 2 + n // 8] if not shared.constraints else order:
        if log.keys[rows[i]] < INFEASIBLE:
            predict(memory, x[i], memory.point, memory.squares, memory.v, memory.predicted)
            if memory.predicted[0] < memory.incumbent:
                best, memory.incumbent = i, memory.predicted[0]
    memory.spread = squares[min(dim + 1, n - 1)] + 1e-300
    embed(memory, x[best], memory.point)
    for k in range(dim):
        for i in range(0 if memory.choices[k] else n):
            memory.z[k, i] -= memory.point[k]
    memory.centre = x[best]
    unvalued = _cell_centres(log, others)
    for failed in (True, False):
        for i in range(len(others)):
            if (log.status[others[i]] == FAILED) == failed:
                suppose(memory, unvalued[i], min(memory.incumbent, 0.0))
        if failed:
            memory.succeeded, memory.failed = n, memory.n - n
    return True


@fast_kernel
def _draw(island: Island, memory: GpMemory, steps: Floats, radius: float, x: Floats) -> None:
    """A point about `radius` from the centre in the metric. It moves few variables or all, and seldom a choice."""
    dim, rng, shared = island.dim, island.rng, island.shared
    copy_values(memory.centre, x)
    for k in range(dim):
        add_scaled(x, radius / math.sqrt(dim) * rng.standard_normal(), steps[k])
    share, surely = rng.random() ** 2 if rng.random() < 0.5 else 1.0, int(rng.random() * dim)
    for k in range(dim):
        moves = k == surely or rng.random() < (share if not memory.choices[k] else 1 / dim)
        if not moves:
            x[k] = memory.centre[k]
        elif memory.choices[k]:
            x[k] = rng.random()
        elif k == surely:
            x[k] += shared.integer_steps[k] * rng.standard_normal()
        x[k] = min(max(x[k], 0.0), 1.0)


@bare_kernel
def _merit(island: Island, memory: GpMemory, x: Floats) -> float:
    """The score of a point, which moves to the middle of its cells. A point that is known already has none."""
    snap_to_cells(island.shared.space, x)
    value = score(memory, x, x[:0])
    for i in range(memory.n):
        if memory.squares[i] < 1e-12 * memory.spread:
            return -np.inf
    return value if value > -np.inf else -np.inf


@fast_kernel
def _choose(island: Island, knobs: Knobs, memory: GpMemory, chosen: Floats) -> None:
    dim, rng = island.dim, island.rng
    factor = column_products(memory.A)
    steps = inverse_transposed(factor) if cholesky(factor, 0.0, factor) else np.eye(dim)
    wide = rng.random() < knobs.explore
    memory.reach = np.inf if wide else knobs.reach**2 * memory.spread
    candidates, costs = np.empty((_CANDIDATES, dim)), np.empty(_CANDIDATES)
    for row in range(_CANDIDATES):
        radius = math.sqrt(memory.spread) * 30 ** (rng.random() - (0.3 if wide else 0.8))
        _draw(island, memory, steps, radius, candidates[row])
        costs[row] = -_merit(island, memory, candidates[row])
    order = ranking(costs)
    highest = -costs[order[0]]
    copy_values(candidates[order[0]], chosen)
    for row in order[:_ASCENTS]:
        H = column_products(steps)
        rescale(H, memory.spread)
        ascend(memory, candidates[row], H, 6 + dim)
        merit = _merit(island, memory, candidates[row])
        if merit > highest:
            highest = merit
            copy_values(candidates[row], chosen)
    if highest == -np.inf:
        _scatter(island, chosen)


@bare_kernel
def _scatter(island: Island, x: Floats) -> None:
    for k in range(len(x)):
        x[k] = island.rng.random()


@operator(
    "search",
    memory=GpMemory,
    reads_log=True,
    points=Knob(1, 100, 4, log=True, steered=False, values=(6, 12)),
    explore=Knob(0, 1, 0.05, values=(0.2,)),
    optimism=Knob(0.1, 10, 2.2, log=True, steered=False, values=(1.3, 3.5)),
    reach=Knob(0.1, 20, 2, log=True, designed=False),
    until=Knob(1, 10**9, 300, integer=True, steered=False, values=(50, 120)),
)
def gp(island: Island, knobs: Knobs, memory: GpMemory) -> int:
    """Bayesian optimization near the best point, with a Gaussian process on the evaluations of all islands.

    It fits the nearest `points` per variable, learns their length scales and noise, and takes the point of highest
    expected improvement within `reach` times the distance of the best one's neighbours; with chance `explore`,
    anywhere. `optimism` multiplies its uncertainty, and falls to about half by the end. It models constraints, keeps
    away from failed and pending points, and knows that choices have no order. To save time it stops after `until`
    evaluations of its own, sooner above 20 variables, and at once above 100.
    """
    shared, dim = island.shared, island.dim
    if island.resumed:
        island.x, island.cost = island.best_x.reshape((1, dim)).copy(), np.full(1, island.best_cost)
        return GO_ON
    if dim > MAX_DIM or has_spent(island, knobs.until):
        island.retired = True
        return CONVERGED
    spent = max(shared.evaluations / shared.budget, island.evaluations / knobs.until)
    memory.noisy, memory.optimism = shared.noisy, knobs.optimism * _LAST_OPTIMISM**spent
    if not len(memory.A) or not dot(memory.A.ravel(), memory.A.ravel()) < 1e60:
        memory.choices = shared.choices
        reset_hyperparameters(memory)
    trial = fresh_trials(island, min(shared.batch, _MOST_SUPPOSED))
    modelled = _condition(island, knobs, memory, len(trial))
    for row in range(len(trial)):
        if not modelled:
            _scatter(island, trial[row])
            continue
        _choose(island, knobs, memory, trial[row])
        if row + 1 < len(trial):
            suppose(memory, trial[row], min(memory.incumbent, 0.0))
    return EVALUATE
