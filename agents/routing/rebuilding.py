"""Ruin and recreate under any rules: the policy rebuilds parts of the routes, and the masks keep them feasible.

Each row of a round follows the present routes but for its own gaps, where the policy chooses among the tasks that were
removed. The best of all rows' changes are then combined, and the next round replays that under the masks.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...jit.kernels import kernel
from ...problems.arrays import Flags, Floats, Ints
from ...problems.routing.environment import Action, Routes
from ...problems.routing.neighbours import nearest_tasks
from ...problems.routing.problem import Routing
from ..nn.decoding import FORBIDDEN_LOGIT, Scores, decode, sampler
from .recombination import cheapest_path
from .sampler import Sampler, drafts_of
from .solutions import Drafts

# Long, since tasks that rules tie together can move only if all of them are removed.
_LONGEST_STRING, _STRINGS = 35, 2
_SCATTERED_SHARE = 0.8  # of rows that remove strings around one task; the others have gaps all along
_FIRST_TEMPERATURE = 0.1  # in distances between neighbours
_NEIGHBOURS = 20
# What a row does with each action of the plan.
_KEPT, _REMOVED, _GAP_BEFORE = 0, 1, 2


class _Rows(NamedTuple):
    """Where each row is in the plan."""

    plan: Ints  # actions
    marks: Ints  # (rows, actions of the plan)
    closes: Flags  # the same shape: whether the free tasks must be served before this action
    free: Flags  # (rows, actions): those that the policy may choose in a gap
    cursors: Ints
    in_gap: Flags


class Rebuilder:
    def __init__(self, problem: Routing, policy: Sampler, rng: np.random.Generator) -> None:
        self._policy, self._rng = policy, rng
        self._neighbours, self._unit = nearest_tasks(problem, _NEIGHBOURS)
        self._plan = self._best = np.empty(0, np.int64)
        self._promised = self._best_cost = np.inf

    @torch.inference_mode()
    def draw(self, count: int, progress: float) -> Drafts:
        """Until a row is feasible, the policy builds whole solutions."""
        routes, scores = self._policy.begin(count, spread=not len(self._plan))
        if len(self._plan):
            scores = _following(self._ruined(routes), routes, scores)
        actions = decode(routes, scores, sampler(self._rng)).actions[:count].cpu().numpy()
        drafts = drafts_of(routes, count)
        if np.isfinite(drafts.costs).any():
            kinds, _, _, costs = (column[:count].cpu().numpy() for column in routes.steps())
            self._choose_plan(actions, kinds, costs, drafts.costs, progress)
        return drafts

    def _choose_plan(self, actions: Ints, kinds: Ints, costs: Floats, totals: Floats, progress: float) -> None:
        if totals[row := totals.argmin()] < self._best_cost:
            self._best, self._best_cost = actions[row, kinds[row] != Action.FINISH], totals[row]
        # Row 0 replays the plan. Rules that remember more than the tasks done and the place can make it cost more.
        if self._promised < np.inf and not math.isclose(totals[0], self._promised, rel_tol=1e-9):
            self._plan, self._promised = self._best, np.inf
            return
        feasible, temperature = np.isfinite(totals), _FIRST_TEMPERATURE * self._unit * max(1 - progress / 0.9, 0)
        self._plan, self._promised = cheapest_path(
            actions[feasible], kinds[feasible], costs[feasible], temperature, self._rng
        )

    def _ruined(self, routes: Routes) -> _Rows:
        plan, rng, (rows, width), first_task = self._plan, self._rng, routes.allowed().shape, 2 * routes.worker_types
        marks, closes = np.zeros((rows, len(plan) + 1), np.int64), np.zeros((rows, len(plan) + 1), bool)
        position = np.zeros(len(self._neighbours), np.int64)
        position[(plan - first_task + 1).clip(0)] = np.arange(len(plan))
        longest = min(_LONGEST_STRING, len(plan) // 3 + 1)
        for row in range(1, rows):
            if rng.random() < _SCATTERED_SHARE:
                seed = rng.integers(1, len(position))
                _mark_strings(marks[row], closes[row], position[np.append(seed, self._neighbours[seed])], longest, rng)
            else:
                _mark_gaps(marks[row], closes[row], 2 * longest, rng)
        marks[:, -1] = _KEPT
        state = np.zeros((rows, width), bool), np.zeros(rows, np.int64), np.zeros(rows, bool)
        return _Rows(np.append(plan, width - 1), marks, closes, *state)


@kernel
def _mark_gaps(marks: Ints, closes: Flags, longest: int, rng: np.random.Generator) -> None:
    """Each gap is filled with its own tasks."""
    start = -int(rng.random() * longest)
    while start < len(marks):
        end = start + 2 + int(rng.random() * (longest - 1))
        for index in range(max(start, 0), min(end, len(marks))):
            marks[index] = _REMOVED
        closes[max(min(end, len(marks) - 1), 0)] = True
        start = end + 1


@kernel
def _mark_strings(marks: Ints, closes: Flags, near: Ints, longest: int, rng: np.random.Generator) -> None:
    """Strings at the positions of a task and its neighbours, some of them empty. Their tasks may go into any."""
    strings, last = _STRINGS, 0
    for index in near:
        if strings and not marks[max(index - 2, 0) : index + 3].any():
            count = max(int(rng.random() * (longest + 1)), int(index == near[0]))
            start = max(index + 1 - int(rng.random() * (count + 2)), 1)
            end = min(start + count, len(marks) - 1)
            for removed in range(start, end):
                marks[removed] = _REMOVED
            marks[end], strings, last = marks[end] or _GAP_BEFORE, strings - 1, max(last, end)
    closes[last] = True


def _following(rows: _Rows, routes: Routes, scores: Scores) -> Scores:
    def restricted(previous: Tensor | None) -> Tensor:
        allowed, is_open = routes.allowed().cpu().numpy(), routes.rules.demand.open.flatten(0, 1).cpu().numpy()
        taken = np.full(len(allowed), -1) if previous is None else previous.cpu().numpy()
        barred = _barred(rows, taken, allowed, is_open, routes.worker_types)
        barred &= (allowed & ~barred).any(axis=1, keepdims=True)  # Where the plan fails, the policy is free.
        logits: Tensor = scores(previous)
        return logits.masked_fill(torch.tensor(barred, device=logits.device), FORBIDDEN_LOGIT / 2)

    return restricted


@kernel
def _free_until_closing(rows: _Rows, row: int, start: int, first_task: int) -> None:
    """Let the policy choose the tasks that were removed between here and the next closing."""
    for index in range(start, len(rows.plan)):
        if rows.closes[row, index] and index > start:
            break
        if rows.marks[row, index] == _REMOVED and rows.plan[index] >= first_task:
            rows.free[row, rows.plan[index]] = True


@kernel
def _pass(rows: _Rows, row: int, first_task: int) -> None:
    if rows.closes[row, rows.cursors[row]]:
        _free_until_closing(rows, row, rows.cursors[row], first_task)
    rows.cursors[row] += 1


@kernel
def _barred(rows: _Rows, taken: Ints, allowed: Flags, is_open: Flags, types: int) -> Flags:
    """Move each row on by the action that it took, and say what it may not take next."""
    barred, first_task, finish = np.ones(allowed.shape, np.bool_), 2 * types, allowed.shape[1] - 1
    for row in range(len(allowed)):
        if taken[row] < 0:
            _free_until_closing(rows, row, 0, first_task)
        elif taken[row] == rows.plan[rows.cursors[row]] != finish:
            _pass(rows, row, first_task)
            if taken[row] >= types:
                rows.in_gap[row] = False
                for action in range(first_task):
                    rows.free[row, action] = False
        is_idle = taken[row] < 0 or types <= taken[row] < first_task or taken[row] == finish
        while True:
            cursor = rows.cursors[row]
            wanted, mark = rows.plan[cursor], rows.marks[row, cursor]
            is_task, is_end = first_task <= wanted < finish, types <= wanted < first_task
            rows.in_gap[row] |= mark != _KEPT
            if mark == _REMOVED and is_end:
                rows.free[row, wanted] = True
            # A task may have been served in a gap, and a route ended or begun there.
            is_done = not is_open[row, wanted - first_task + 1] if is_task else is_end == is_idle and wanted != finish
            if mark == _REMOVED or is_done:
                _pass(rows, row, first_task)
                continue
            tasks = 0
            for action in range(finish if rows.in_gap[row] or not allowed[row, wanted] else 0):
                barred[row, action] = not (rows.free[row, action] and allowed[row, action])
                tasks += action >= first_task and not barred[row, action]
            if allowed[row, wanted]:
                barred[row, wanted] = tasks > 0 and rows.closes[row, cursor]
            elif is_task and not is_idle and not tasks:
                # It is put off, unless the route can end before it.
                for action in range(types, first_task):
                    barred[row, action] = not allowed[row, action]
                    tasks += allowed[row, action]
                if not tasks:
                    rows.free[row, wanted] = True
                    _pass(rows, row, first_task)
                    continue
            break
    return barred
