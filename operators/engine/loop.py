"""The compiled loop. It steps through the islands' operators and returns whenever it needs Python."""

from typing import Any

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import Table, address_of, borrow, call, new
from ...problems.arrays import Floats, Ints
from ...problems.unit_cube import map_to_box
from .controller import apply_actions, forward, observe, observe_population
from .island import CONVERGED, EVALUATE, GO_ON, INFEASIBLE, Island, Shared
from .log import (
    DONE,
    OPTIMA_KEPT,
    RESTARTS_KEPT,
    Log,
    copy_values,
    has_room,
    is_exhausted,
    make_room,
    propose,
    row_of,
    settle,
    tell,
)
from .scheduler import choose_lane, credit_improvement, settle_generation
from .tables import (
    ANSWER,
    AT_CHECKPOINT,
    AT_EDGE,
    BLOCKED,
    BY_PYTHON,
    CURRENT,
    FINISHED,
    FIRST_ASKED,
    GENERATIONS,
    MISSHAPEN,
    NEEDS_ACTIONS,
    NEEDS_OPERATOR,
    NEEDS_REPAIR,
    NEEDS_VALUES,
    ONE_COST_EACH,
    ONE_TRIAL_EACH,
    PAUSED,
    STATUS,
    STUCK,
    UNCONTROLLED,
    YIELDED,
    Control,
    Engine,
    Lane,
    Slot,
)
from .traits import learn_from_sample, learn_from_trials

_TURNS_PER_CALL = 128  # Python can only notice Ctrl-C between calls.
_IDLE_BEFORE_RESTART = 20
_IDLE_BEFORE_GIVING_UP = 1_000_000
_RUNNING = -1
NEVER = 2**62


@kernel
def new_island(log: int, rng: Any, index: int, wants_population: bool) -> tuple[Island, int]:
    shared = borrow(log, Log).shared
    island, dim = new(Island), shared.dim
    island.shared, island.rng, island.dim, island.index = shared, rng, dim, index
    island.wants_population = wants_population
    island.x, island.trial, island.archive = np.empty((0, dim)), np.empty((0, dim)), np.empty((0, dim))
    island.cost = island.trial_cost = island.scale = island.rate = island.gain = np.empty(0)
    island.origin = island.hint = np.empty(0)
    island.trial_values = island.frame = island.hint_covariance = np.empty((0, 0))
    island.best_x, island.best_cost, island.confidence = np.full(dim, 0.5), np.inf, 0.5
    return island, address_of(island)


@kernel
def new_engine(
    log: int, registers: Ints, problem: tuple[int, Floats, Ints, float, bool], controller: tuple[int, Floats, Floats]
) -> tuple[Engine, int]:
    """It needs `set_program` before it runs."""
    engine = new(Engine)
    engine.log = borrow(log, Log)
    engine.shared, engine.registers = engine.log.shared, registers
    engine.log_pace, engine.target, engine.pause_at, engine.edges_from = np.nan, -np.inf, NEVER, NEVER
    engine.objective, engine.reals, engine.ints, engine.typical_cost, engine.repairs = problem
    engine.control, engine.inputs, engine.actions = controller
    return engine, address_of(engine)


@kernel
def set_program(
    address: int, program: tuple[Table[Slot], Table[Lane], Floats], controller: tuple[Table[Control], Floats, Floats]
) -> None:
    engine = borrow(address, Engine)
    engine.slots, engine.lanes, engine.knobs = program
    engine.controls, engine.hidden, engine.heads = controller
    engine.integer_knobs, engine.undecided = engine.knobs.view(np.int64), True


@kernel
def set_checkpoint(address: int, evaluations: int) -> None:
    borrow(address, Engine).checkpoint = evaluations


@kernel
def share_start(address: int, seen: tuple[Floats, Floats, Floats, Floats], noise: tuple[bool, bool]) -> None:
    """Give the islands what they start from: points and values as evaluated, then points and keys, best first."""
    log = borrow(address, Log)
    shared = log.shared
    if not len(shared.islands):
        shared.noisy, shared.noise_known = noise
        learn_from_sample(shared, seen[0], seen[1])
    shared.sample_x, shared.sample_cost = seen[2], seen[3]
    shared.history_x, shared.history_cost, shared.history_count = np.empty((0, shared.dim)), np.empty(0), 0
    if not log.combinations:
        log.index = log.index[:0]


@kernel
def share_islands(address: int, islands: Ints, history: int) -> None:
    """Let the open islands see each other, and plug-ins a `history` of this length."""
    shared = borrow(address, Log).shared
    shared.islands = islands
    for place in range(len(islands)):
        borrow(islands[place], Island).place = place
    if history > len(shared.history_cost):
        shared.history_x, shared.history_cost = np.zeros((history, shared.dim)), np.full(history, np.inf)
        for row in range(len(shared.sample_cost)):
            _remember(shared, shared.sample_x, shared.sample_cost, row)


@kernel
def aim(address: int, target: float, budget: int, pause: tuple[int, bool], edges: tuple[Floats, int]) -> None:
    engine = borrow(address, Engine)
    engine.target, engine.shared.budget = target, budget
    engine.pause_at, engine.pauses_for_noise = pause
    engine.edges, engine.edges_from = edges


@kernel
def advance(address: int, values: Floats) -> Floats:
    """Take the `values` that were asked for, unless the log has them, and run until Python is needed.

    The STATUS register says for what. Returns the points to evaluate, in the box, if that is the need.
    """
    engine = borrow(address, Engine)
    log, shared, registers = engine.log, engine.shared, engine.registers
    if registers[STATUS] == NEEDS_VALUES or engine.asynchronous:
        if len(values):
            tell(log, registers[FIRST_ASKED], values)
        deliver(engine)
    if registers[STATUS] == NEEDS_ACTIONS:
        apply_actions(engine)
    status, points = YIELDED, np.empty((0, 0))
    for _ in range(_TURNS_PER_CALL):
        if shared.evaluations >= shared.budget or shared.best_cost <= engine.target or is_exhausted(log):
            status = FINISHED
            break
        if not has_room(log):
            status = BLOCKED
            break
        if shared.evaluations >= engine.edges_from and registers[CURRENT] < 0 and _is_at_edge(engine):
            status = AT_EDGE
            break
        if shared.evaluations >= engine.checkpoint and registers[CURRENT] < 0 and not engine.gathered:
            status = AT_CHECKPOINT
            break
        if registers[CURRENT] < 0 and engine.gathered < (1 if engine.asynchronous else shared.batch):
            if engine.undecided and engine.control != UNCONTROLLED:
                engine.undecided = False
                observe(engine)
                if engine.control == BY_PYTHON:
                    status = NEEDS_ACTIONS
                    break
                forward(engine)
                apply_actions(engine)
            registers[CURRENT] = choose_lane(engine)
        if registers[CURRENT] >= 0:
            need = _run_lane(engine, engine.lanes[registers[CURRENT]])
            if need != _RUNNING:
                status = need
                break
            registers[CURRENT] = -1
            continue
        need = _need_before_asking(engine)
        if need != _RUNNING:
            status = need
            break
        points = _collect(engine)
        if engine.objective == 0 and len(points):
            status = NEEDS_VALUES
            break
        if len(points):
            costs = np.empty(len(points))
            call(engine.objective, (points, engine.reals, engine.ints, costs))
            tell(log, registers[FIRST_ASKED], costs.reshape((len(points), 1)))
        deliver(engine)
    registers[STATUS] = status
    return points


@bare_kernel
def _is_at_edge(engine: Engine) -> bool:
    x, outside = engine.shared.best_x, False
    for axis in range(len(x)):
        outside |= not engine.edges[0, axis] <= x[axis] <= engine.edges[1, axis]
    return outside


@bare_kernel
def _need_before_asking(engine: Engine) -> int:
    shared = engine.shared
    if engine.asynchronous and not engine.gathered:
        return BLOCKED
    if shared.evaluations + engine.log.unsettled + engine.gathered > engine.pause_at:
        return PAUSED
    if engine.pauses_for_noise and shared.noisy:
        return PAUSED
    engine.repaired = engine.repairs and not engine.repaired
    return NEEDS_REPAIR if engine.repaired else _RUNNING


@kernel
def _run_lane(engine: Engine, lane: Lane) -> int:
    """Run an island until it wants evaluations or ends its generation; or say what it needs from Python."""
    island, slots, registers = borrow(lane.island, Island), engine.slots, engine.registers
    while lane.slot < lane.end:
        if registers[ANSWER] >= 0:
            answer, registers[ANSWER] = registers[ANSWER], -1
        else:
            if slots[lane.slot].options > 1 and not island.resumed:
                lane.slot = _pick_option(slots, lane.slot, island)
            chosen = slots[lane.slot]
            if chosen.entry == 0:
                return NEEDS_OPERATOR
            if chosen.memory:
                answer = call(chosen.entry, (island, chosen.knobs, chosen.memory))
            else:
                answer = call(chosen.entry, (island, chosen.knobs))
        slot = slots[lane.slot]
        if slot.checked and not _well_shaped(island, answer, slot.evaluates, slot.checked):
            return MISSHAPEN
        island.resumed = answer == EVALUATE
        if answer == CONVERGED and lane.slot < lane.restart < lane.end:
            island.converged, lane.slot = True, lane.restart
        elif answer == CONVERGED:
            island.converged, lane.slot = True, lane.end
        elif answer == GO_ON:
            lane.slot = slot.next
        if answer == EVALUATE or (answer == GO_ON and slot.evaluates):
            lane.waiting = True
            engine.pending += len(island.trial)
            engine.gathered += len(island.trial)
            return _RUNNING
    _end_generation(engine, lane, island)
    return STUCK if lane.idle > _IDLE_BEFORE_GIVING_UP else _RUNNING


@bare_kernel
def _pick_option(slots: Table[Slot], first: int, island: Island) -> int:
    chosen, total = first, 0.0
    for slot in range(first, first + slots[first].options):
        total += slots[slot].preference
        if island.rng.random() * total < slots[slot].preference:
            chosen = slot
    return chosen


@bare_kernel
def _well_shaped(island: Island, answer: int, evaluates: int, checked: int) -> bool:
    """Whether a plug-in left arrays that the compiled operators can safely index."""
    members, trials, dim = len(island.x), len(island.trial), island.dim
    fits = island.x.shape[1] == dim and island.trial.shape[1] == dim and len(island.cost) == members
    fits &= len(island.origin) in (0, dim) and len(island.hint) in (0, dim) and len(island.best_x) == dim
    fits &= island.frame.size == 0 or island.frame.shape == (dim, dim)
    if answer == EVALUATE:
        return bool(fits and trials > 0)
    if answer == GO_ON:
        fits &= members > 0 and (trials > 0 or not evaluates)
        fits &= checked != ONE_TRIAL_EACH or trials == members
        fits &= checked != ONE_COST_EACH or len(island.trial_cost) == trials
    return bool(fits and GO_ON <= answer <= CONVERGED)


@kernel
def _end_generation(engine: Engine, lane: Lane, island: Island) -> None:
    settle_generation(engine, lane, island)
    if engine.control != UNCONTROLLED:
        observe_population(engine, island)
    engine.undecided = True
    engine.registers[GENERATIONS] += 1
    island.generation += 1
    lane.slot = lane.first + 1
    if lane.idle > _IDLE_BEFORE_RESTART:
        island.origin = np.empty(0)
    elif not island.converged:
        return
    shared = engine.shared
    if lane.fruitless < island.run_evaluations:
        lane.wins += 1
    elif island.best_cost - shared.best_cost <= 1e-9 * (engine.typical_cost - shared.best_cost):
        lane.repeats += 1
    if lane.restart == lane.end or island.retired:
        lane.asleep, lane.slept_at, lane.opens_at = True, shared.best_cost, 2 * shared.evaluations
    if island.restarts < RESTARTS_KEPT and island.index >= 0:
        engine.log.restarts[island.index * RESTARTS_KEPT + island.restarts] = shared.evaluations
    if island.best_cost < INFEASIBLE:
        log, row = engine.log, engine.log.optima_count % OPTIMA_KEPT
        copy_values(island.best_x, log.optima[row])
        log.optima_cost[row], log.optima_count = island.best_cost, log.optima_count + 1
    island.revisits = True
    island.converged, island.restarts, lane.slot = False, island.restarts + 1, lane.first
    island.generation = island.run_evaluations = island.stalled = 0
    island.best_cost = lane.attempt_best = np.inf
    lane.attempt_pace = 0.0


@bare_kernel
def _propose_trials(engine: Engine, island: Island, points: Floats) -> None:
    """Clip the trials into the unit cube, NaN to 0, and write those that fit to `points` and to the log."""
    flat = island.trial.flat
    for index in range(island.trial.size):
        value = flat[index] if flat[index] > 0.0 else 0.0
        flat[index] = value if value < 1.0 else 1.0
    map_to_box(engine.shared.space, island.trial[: len(points)], points)
    propose(engine.log, island.trial, points, island.index, True, island.trial_ids)


@kernel
def _collect(engine: Engine) -> Floats:
    """Enter the waiting islands' trials in the log, as far as the budget goes. Returns the new ones, in the box."""
    log, shared, lanes = engine.log, engine.shared, engine.lanes
    points = np.empty((min(engine.gathered, shared.budget - shared.evaluations - log.unsettled), shared.space.shape[1]))
    first, filled, engine.gathered = log.count, 0, 0
    make_room(log, len(points))
    for index in range(len(lanes)):
        lane = lanes[index]
        if lane.waiting and not lane.asked:
            island, before = borrow(lane.island, Island), log.count
            count = min(len(island.trial), len(points) - filled)
            if count != len(island.trial_ids):
                island.trial_ids = np.empty(count, np.int64)
            _propose_trials(engine, island, points[filled : filled + count])
            lane.asked, lane.unpaid = True, log.count - before
            filled += count
    engine.registers[FIRST_ASKED] = first
    if log.count - first < filled:
        points = points[: log.count - first]
        for place in range(len(points)):
            copy_values(log.points[row_of(log, first + place)], points[place])
    return points


@kernel
def deliver(engine: Engine) -> None:
    """Hand each island that has asked its trials' values from the log; if asynchronous, those that can go on."""
    log, shared, lanes = engine.log, engine.shared, engine.lanes
    for index in range(len(lanes)):
        lane = lanes[index]
        if not lane.asked:
            continue
        island, best_before = borrow(lane.island, Island), shared.best_cost
        if not engine.asynchronous:
            settle(log, island.trial_ids, True)
        elif not (_runs_ahead(lane) or _are_settled(log, island.trial_ids)):
            continue
        trials, lane.waiting, lane.asked = len(island.trial), False, False
        engine.pending -= trials
        island.trial_cost, island.trial_values = np.empty(trials), np.empty((trials, 1 + shared.constraints))
        _read_trials(log, island)
        if not (engine.asynchronous and _runs_ahead(lane)):
            learn_from_trials(island)
        _note_best(island, island.trial, island.trial_cost, lane.unpaid)
        credit(engine, lane, best_before)


@bare_kernel
def _runs_ahead(lane: Lane) -> bool:
    """Of an island that reads the log, only the start needs its trials' values."""
    return bool(lane.reads_log and lane.slot > lane.first)


@bare_kernel
def _are_settled(log: Log, ids: Ints) -> bool:
    settled = True
    for id in ids:
        settled &= log.status[row_of(log, id)] >= DONE
    return settled


@bare_kernel
def credit(engine: Engine, lane: Lane, best_before: float) -> None:
    best = engine.shared.best_cost
    if best < best_before:
        credit_improvement(engine, lane, best_before)
        if not best < engine.typical_cost or engine.typical_cost >= INFEASIBLE > best:
            engine.typical_cost = best


@bare_kernel
def _read_trials(log: Log, island: Island) -> None:
    """A trial that the budget has cut off ranks worst."""
    ids, costs, values, keys, stored = island.trial_ids, island.trial_cost, island.trial_values, log.keys, log.values
    for place in range(len(ids)):
        row = ids[place] & (len(keys) - 1)
        costs[place] = keys[row]
        for column in range(values.shape[1]):
            values[place, column] = stored[row, column]
    for place in range(len(ids) if len(log.shared.history_cost) else 0):
        _remember(log.shared, island.trial, costs, place)
    for place in range(len(ids), len(costs)):
        costs[place] = np.inf
        for column in range(values.shape[1]):
            values[place, column] = np.nan


@bare_kernel
def _remember(shared: Shared, x: Floats, costs: Floats, row: int) -> None:
    place = shared.history_count % len(shared.history_cost)
    copy_values(x[row], shared.history_x[place])
    shared.history_cost[place] = costs[row]
    shared.history_count += 1


@bare_kernel
def _note_best(island: Island, trial: Floats, costs: Floats, paid: int) -> None:
    island.evaluations += paid
    island.run_evaluations += paid
    island.stalled += paid
    best, lowest = -1, island.best_cost
    for row in range(len(costs)):
        if costs[row] < lowest:
            best, lowest = row, costs[row]
    if best >= 0:
        island.best_cost, island.stalled = lowest, 0
        copy_values(trial[best], island.best_x)


@kernel
def book(address: int, id: int, index: int) -> None:
    """Let one told evaluation of a lane count at once."""
    engine = borrow(address, Engine)
    log, lane, best_before = engine.log, engine.lanes[index], engine.shared.best_cost
    settle(log, np.full(1, id), True)
    credit(engine, lane, best_before)
    if lane.reads_log:
        row = row_of(log, id)
        _note_best(borrow(lane.island, Island), log.x[row : row + 1], log.keys[row : row + 1], 0)
    deliver(engine)


@kernel
def set_asynchronous(address: int) -> None:
    borrow(address, Engine).asynchronous = True


@kernel
def gathered_trials(address: int, lane: int) -> Floats:
    """The lane's own array, if it has trials that are not in the log yet."""
    own = borrow(address, Engine).lanes[lane]
    trial = borrow(own.island, Island).trial
    return trial if own.waiting and not own.asked else trial[:0]
