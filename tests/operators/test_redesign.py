from itertools import cycle

import numpy as np
import pytest
from optloom import Problem, suite
from optloom.operators import MAX_CONTROLS, MAX_ISLANDS, Episode, Pipeline, run_episode, take_sample
from optloom.operators.engine.dispatch import Dispatcher
from optloom.operators.engine.evaluations import NO_IDS
from optloom.operators.engine.shape_probes import shape_features, steepness
from optloom.operators.engine.stages import checkpoints
from optloom.operators.pipeline.grammar import MAX_LANES
from optloom.problems import InputError

BFGS, CMA = "start > bfgs > hop", "start > cma > ipop"
BOX = [(-4, 5)] * 5


def rastrigin(x):
    z = np.atleast_2d(x) @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0] - 1
    return (z**2 + 20 * np.sin(np.pi * z) ** 2).sum(axis=1)


RUGGED = Problem(rastrigin, BOX, vectorized=True)


def entries_of(pipeline, budget=600, **options):
    episode = Episode(RUGGED.space, budget, 1, Pipeline.parse(pipeline), **options)
    episode.advance(RUGGED)
    return episode.log.entries()


def test_stages_are_written_as_they_are_read():
    text = f"lhs | {BFGS} ; after 25D: {BFGS} | start(share=3) > cma > ipop ; after 62D: {CMA}"
    pipeline = Pipeline.parse(text.replace(" ; ", ";"))
    assert str(pipeline) == text and [stage.after for stage in pipeline.stages] == [0, 25, 62]
    assert pipeline.operator_names() == ["lhs", "start", "bfgs", "hop", "start", "cma", "ipop"]
    assert Pipeline.parse("bfgs; after 10D: cma") == Pipeline.parse(f"{BFGS}; after 10D: start > cma")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bfgs; cma", "cannot read the stage 'cma'"),
        ("bfgs; after 10: cma", "write after 25D"),
        ("bfgs; after 0D: cma", "more evaluations than the one before"),
        ("bfgs; after 9D: cma; after 9D: de", "more evaluations than the one before"),
        ("bfgs; after 9D: start > hop", "island 1 has hop"),
        ("bfgs" + "".join(f"; after {n}D: start(size={n}) > cma" for n in range(4, 4 + MAX_LANES)), "at most 16"),
    ],
)
def test_a_wrong_stage_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline.parse(text)


@pytest.mark.parametrize(
    ("later", "islands"),
    [("start(share=5) > cma(learning=2) > ipop", 1), ("start(size=30) > cma > ipop", 2), (f"{CMA} | {CMA}", 2)],
)
def test_an_island_stays_the_same_while_only_its_steered_knobs_change(later, islands):
    assert len(Pipeline.parse(f"{CMA}; after 9D: {later}").all_islands) == islands


def test_a_closed_island_rests_and_then_goes_on_where_it_stopped():
    alone = entries_of(CMA)
    paused = entries_of(f"{CMA}; after 20D: start(source=random) > nelder_mead > hop; after 40D: {CMA}")
    assert set(paused.island[115:195]) == {1} and set(paused.island[215:]) == {0}
    own = paused.points[paused.island == 0][:200]
    np.testing.assert_array_equal(own, alone.points[alone.island == 0][:200])


def test_a_kept_island_takes_its_new_knobs():
    plain, changed = entries_of(CMA), entries_of(f"{CMA}; after 20D: start > cma(growth=-0.5) > ipop")
    np.testing.assert_array_equal(plain.points[:100], changed.points[:100])
    assert changed.x[180:200].std(axis=0).mean() < plain.x[180:200].std(axis=0).mean() / 2


def test_a_new_island_starts_from_the_best_point():
    seen = entries_of(f"{CMA}; after 20D: {BFGS}")
    first = np.flatnonzero(seen.island == 1)[0]
    np.testing.assert_allclose(seen.x[first], seen.x[seen.keys[:first].argmin()], atol=1e-7)


@pytest.mark.parametrize("batch", [1, 7, 200])
def test_an_episodes_pipeline_repeats_its_redesigns(batch):
    designs, spent = cycle(map(Pipeline.parse, ["portfolio", "portfolio", "lshade", "bfgs"])), []

    def redesign(survey):
        spent.append(survey.evaluations)
        return next(designs)

    episode = Episode(RUGGED.space, 3000, 1, Pipeline.parse("bfgs"), redesign=redesign, batch=batch)
    episode.advance(RUGGED)
    outcome = episode.outcome()
    assert len(outcome.pipeline.later) == len(spent) - 1 and outcome.islands.spent[-1].sum() == 3000
    assert batch > 1 or all(
        0 <= count - 5 * after < 100 for count, after in zip(spent, checkpoints(5, 3000), strict=True)
    )
    np.testing.assert_array_equal(
        entries_of(str(outcome.pipeline), 3000, batch=batch).points, episode.log.entries().points
    )


def test_a_designer_that_changes_nothing_leaves_the_search_alone():
    watched = entries_of("portfolio", redesign=lambda _: Pipeline.parse("portfolio"))
    np.testing.assert_array_equal(watched.points, entries_of("portfolio").points)


def test_a_controller_sees_the_open_islands():
    open_rows = []

    def controller(observations):
        open_rows.append(np.count_nonzero(observations.any(axis=1)))
        return np.zeros((MAX_ISLANDS, MAX_CONTROLS))

    entries_of(f"portfolio; after 20D: lshade; after 60D: {BFGS} | {CMA}", controller=controller)
    assert list(dict.fromkeys(open_rows)) == [3, 1, 2]


def test_stages_change_while_points_are_pending():
    episode = Episode(RUGGED.space, 400, 1, Pipeline.parse(f"{CMA}; after 10D: {BFGS}; after 30D: {CMA} | start > gp"))
    dispatcher, pending = Dispatcher(episode, NO_IDS), []
    while pending := pending + dispatcher.take(5 - len(pending)):
        id = pending.pop(len(pending) // 2)
        dispatcher.tell(id, rastrigin(dispatcher.points[id])[None], None)
    spent = episode.outcome().islands.spent[-1]
    assert spent.sum() == 400 and len(spent) == 4 and spent[:3].all()


def test_the_survey_holds_where_attempts_have_ended():
    surveys = []
    entries_of("bfgs", 2000, redesign=lambda survey: surveys.append(survey) or Pipeline.parse("bfgs"))
    last = surveys[-1]
    assert len(last.optima) > 5 and last.best_cost == last.trace_costs[-1] <= last.optima_cost.min()
    np.testing.assert_allclose(rastrigin(RUGGED.space.to_box(last.optima)), last.optima_cost)


@pytest.mark.parametrize(
    ("fun", "separable", "quadratic"),
    [
        (lambda x: (x - 1) ** 2 @ np.arange(1, 6), True, True),
        (lambda x: np.cumsum(x - 1, axis=1) ** 2 @ np.ones(5), False, True),
        (lambda x: (x**2 + 20 * np.sin(3 * x) ** 2).sum(axis=1), True, False),
        (rastrigin, False, False),
    ],
)
def test_the_shape_probes_tell_separable_and_quadratic_objectives(fun, separable, quadratic):
    for seed in range(5):
        sample = take_sample(Problem(fun, BOX, vectorized=True), 1000, seed)
        assert [value > 0.99 for value in shape_features(sample.x, sample.values[:, 0])] == [separable, quadratic]


def test_steepness_orders_plateaus_bowls_and_ripples():
    def of(fun):
        samples = [take_sample(Problem(fun, BOX, vectorized=True), 1000, seed) for seed in range(9)]
        return np.median([steepness(sample.x, sample.values[:, 0]) for sample in samples])

    plateaus, bowl = of(lambda x: (x.round() ** 2).sum(axis=1)), of(lambda x: (x**2).sum(axis=1))
    assert plateaus == -1 < bowl < of(lambda x: np.sin(200 * x).sum(axis=1)) - 0.5


def test_the_best_of_several_draws_finds_a_narrow_global_basin_sooner():
    problems = [
        problem for problem in suite("wide-train", count=2500, dims=[5]) if problem.family.startswith("gallagher")
    ]

    def evaluations(draws):
        pipeline = Pipeline.parse(f"start(draws={draws}) > bfgs > hop(fresh=1)")
        return np.log(
            [run_episode(own, pipeline, 5000, seed).evaluations for own in problems for seed in range(4)]
        ).mean()

    assert len(problems) > 10 and evaluations(4) < evaluations(0) - 0.1
