"""Any grammatical pipeline, on any kind of problem, keeps the engine's promises."""

import hashlib

import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.operators import END, MAX_CONTROLS, MAX_ISLANDS, Episode, Step, all_operators, initial_weights, next_roles
from optloom.operators.pipeline.grammar import MENU_ROLES
from optloom.operators.pipeline.registry import MENU

BUILT_IN = sorted((one for one in all_operators().values() if one.builtin), key=lambda one: one.name)
PARTS, PIPELINES = 10, 2000


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_value(rng, knob):
    if knob.choices or rng.random() < 0.5:
        return pick(rng, knob.levels())
    value = pick(rng, [knob.low, knob.high, rng.uniform(knob.low, knob.high)])
    return round(value) if knob.integer else value


def random_step(rng, role, menus=True):
    if menus and role in MENU_ROLES and rng.random() < 0.25:
        return Step(MENU, options=tuple(random_step(rng, role, False) for _ in range(rng.integers(2, 6))))
    one = pick(rng, [one for one in BUILT_IN if one.role == role])
    return Step(one.name, tuple((name, random_value(rng, k)) for name, k in one.knobs.items() if rng.random() < 0.35))


def random_pipeline(rng):
    islands = [[] for _ in range(rng.integers(1, MAX_ISLANDS + 1))]
    for chain in islands:
        while (role := pick(rng, sorted(next_roles(chain[-1].role if chain else None, len(islands))))) != END:
            chain.append(random_step(rng, role))
    return Pipeline(random_step(rng, "sample"), tuple(map(tuple, islands)))


def random_problem(rng):
    dim = int(pick(rng, [1, 2, 100]) if rng.random() < 0.15 else np.exp(rng.uniform(0, np.log(100))))
    lower = rng.integers(-9, 3, dim).astype(float)
    upper = lower + rng.integers(1, 12, dim)
    optimum, size = rng.uniform(lower - 1, upper + 1), 10.0 ** pick(rng, [0, 0, -200, 200])
    shape = pick(rng, [np.square, np.abs, np.floor, np.zeros_like, lambda z: z**2 - 5 * np.cos(7 * z)])
    failure, edge = pick(rng, [None, None, np.nan, np.inf]), rng.uniform(lower[0] - 1, upper[0])

    def fun(x):
        cost = size * shape(x - optimum).sum(axis=1)
        return cost if failure is None else np.where(x[:, 0] > edge, failure, cost)

    return Problem(
        fun,
        np.column_stack([lower, upper]),
        vectorized=True,
        constraints=(lambda x: edge - x[:, -1]) if rng.random() < 0.25 else None,
        integrality=rng.random(dim) < pick(rng, [0, 0, 0.5, 1]),
    )


def random_controller(rng, pipeline):
    if rng.random() < 0.7:
        return None
    if rng.random() < 0.3:
        actions = rng.choice([-1.0, 1.0], (MAX_ISLANDS, MAX_CONTROLS))
        return lambda _: actions
    return {name: rng.normal(0, 0.5, w.shape) for name, w in initial_weights(pipeline.operator_names(), 0).items()}


def search(problem, pipeline, budget, **settings):
    episode, asked, values = Episode(problem.space, budget, 3, pipeline, **settings), [], []
    while not episode.done:
        asked.append(episode.ask().copy())
        values.append(problem.evaluate(asked[-1]))
        episode.tell(values[-1])
    x, values, outcome, space = np.vstack(asked), np.vstack(values), episode.outcome(), problem.space
    assert len(x) == outcome.evaluations <= budget
    assert len(x) == budget or space.combinations is not None
    assert ((space.lower <= x) & (x <= space.upper)).all()
    assert (x[:, space.integer] % 1 == 0).all()
    feasible = values[np.isfinite(values[:, 0]) & (values[:, 1:] >= 0).all(axis=1), 0]
    if len(feasible):
        assert outcome.cost == pytest.approx(feasible.min(), rel=1e-12, abs=0)
    return hashlib.sha256(x).digest()


@pytest.mark.parametrize("part", range(PARTS))
def test_random_pipelines_stay_in_budget_and_bounds_repeat_and_parse_back(part):
    for seed in range(part, PIPELINES, PARTS):
        rng = np.random.default_rng(seed)
        pipeline, problem = random_pipeline(rng), random_problem(rng)
        budget = int(pick(rng, [rng.integers(1, 30), 150, 400, 400, 1500]))
        settings = {"batch": pick(rng, [1, 1, 1, 3, 16]), "controller": random_controller(rng, pipeline)}
        try:
            parsed = Pipeline.parse(str(pipeline))
            assert parsed == pipeline
            assert search(problem, pipeline, budget, **settings) == search(problem, parsed, budget, **settings)
        except Exception as error:
            error.add_note(f"seed {seed}: {pipeline}")
            raise
