import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.operators import Episode, take_sample
from optloom.operators.engine.evaluations import Evaluations
from optloom.operators.engine.log import DONE, FAILED, NO_ISLAND, PENDING, TOLD
from optloom.operators.engine.problem_episode import problem_episode
from optloom.problems import Space

SPACE = Space([(-5, 5)] * 3)


def naive_rank(row):
    violation = sum(max(-margin, 0) for margin in row[1:])
    return (violation, 0 if violation else row[0]) if np.isfinite(row).all() else (np.inf, 0)


@pytest.mark.parametrize("keep", [2, 16, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_a_list_in_any_order_of_telling(keep, seed):
    rng, log, points, rows = np.random.default_rng(seed), Evaluations(SPACE, 1000, keep=keep), [], []
    for size in rng.integers(1, 40, 12):
        x, values = rng.random((size, 3)), rng.normal(0.5, 1, (size, 3))
        values[rng.random(size) < 0.2, 0] = np.nan
        ids = log.propose(x, SPACE.to_box(x))
        assert ids.tolist() == list(range(len(rows), len(rows) + size)) and (log.entries(ids).status == PENDING).all()
        for place in rng.permutation(size):
            log.tell(ids[[place]], values[[place]])
        assert (log.entries(ids).status == TOLD).all() and log.spent == len(rows)
        before = log.outcome(np.empty(0), ids)
        log.tell(ids, values[:0], settled=True)
        points, rows = [*points, *SPACE.to_box(x)], [*rows, *values]

        best = min(range(len(rows)), key=lambda row: naive_rank(rows[row]))
        feasible = [row[0] if naive_rank(row)[0] == 0 else np.inf for row in rows]
        for outcome in (before, log.outcome(np.empty(0))):
            assert outcome.evaluations == len(rows)
            assert np.isnan(outcome.cost) or (outcome.x.tolist(), outcome.cost) == (
                points[best].tolist(),
                rows[best][0],
            )
            assert (outcome.trace.best_at(np.arange(len(rows)) + 1) == np.minimum.accumulate(feasible)).all()
        kept = log.entries()
        assert min(keep, len(rows)) <= len(kept.ids) <= max(2 * keep, 64)
        np.testing.assert_equal((kept.points, kept.values), (np.array(points)[kept.ids], np.array(rows)[kept.ids]))
        assert (kept.status == np.where(np.isnan(kept.values[:, 0]), FAILED, DONE)).all()


def test_it_knows_each_point_of_an_integer_box_again():
    space, rng, first_ids = Space([(-3, 3)] * 3, integrality=True), np.random.default_rng(0), {}
    log = Evaluations(space, 10_000, keep=2, recall=True, exhaustive=True)
    while not log.exhausted:
        points = rng.integers(-3, 4, (9, 3)) * rng.choice([-1.0, 1.0], (9, 3))  # Also makes -0.0.
        before, ids = log.next_id, log.propose(space.to_unit(points), points, recall=True)
        assert ids.tolist() == [first_ids.setdefault(tuple(point), len(first_ids)) for point in points]
        log.tell(np.arange(before, log.next_id), np.zeros((log.next_id - before, 1)), settled=True)
    assert log.spent == len(first_ids) == 7**3


def test_an_episode_logs_which_island_evaluated_what():
    calls = []
    problem = Problem(lambda x: calls.append(x) or x @ x + np.sin(9 * x).sum(), [(-5, 5)] * 3)
    episode = Episode(problem.space, 600, 0, Pipeline.parse("start > bfgs > hop | start > cma > ipop"))
    episode.advance(problem)
    entries = episode.log.entries()
    assert entries.points.tolist() == np.array(calls).tolist() and (entries.island[:9] == NO_ISLAND).all()
    assert np.bincount(entries.island[9:]).tolist() == [island.evaluations for island in episode.driver.program.islands]


def test_a_long_episode_keeps_a_bounded_log():
    problem = Problem(lambda x: np.cos(x).sum(axis=1), [(-5, 5)] * 3, vectorized=True)
    episode = Episode(problem.space, 50_000, 0, Pipeline.parse("de"))
    episode.advance(problem)
    assert episode.log.entries().ids.tolist() == list(range(50_000 - 1024, 50_000))


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("sampled", [False, True])
def test_the_log_holds_residuals_beside_constraints(vectorized, sampled):
    def residuals(x):
        return np.where(x[..., :1] > 4, np.nan, np.concatenate([x - 1, x**2], axis=-1))

    problem = Problem(residuals, [(-5, 5)] * 3, residuals=True, vectorized=vectorized, constraints=lambda x: x + 4)
    sample = take_sample(problem, 300, 0) if sampled else None
    episode = Episode(problem.space, 300, 0, Pipeline.parse("de"), sample=sample)
    episode.advance(problem)
    kept = episode.log.entries()
    expected = residuals(kept.points)
    np.testing.assert_equal(episode.log.residuals(kept.ids), expected)
    np.testing.assert_allclose(kept.values, np.column_stack([(expected**2).sum(axis=1) / 2, kept.points + 4]))
    assert len(kept.ids) == 300 and (kept.status == FAILED).any()


def test_many_residuals_shorten_the_log():
    problem = Problem(lambda x: np.full(100_000, x[0]), [(-5, 5)] * 3, residuals=True)
    episode = Episode(problem.space, 600, 0, Pipeline.parse("de"))
    episode.advance(problem)
    kept = episode.log.entries()
    assert len(kept.ids) == 128 and (episode.log.residuals(kept.ids[-9:])[:, -1] == kept.points[-9:, 0]).all()


@pytest.mark.parametrize("noise_free", [None, lambda x: x @ x + np.sin(9 * x).sum()])
def test_the_record_of_islands_agrees_with_the_log(noise_free):
    problem = Problem(lambda x: x @ x + np.sin(9 * x).sum(), [(-5, 5)] * 3, noise_free=noise_free)
    episode = problem_episode(problem, Pipeline.parse("start > bfgs > hop | start > cma > ipop"), 1000, 0)
    episode.advance(problem)
    outcome, islands = episode.outcome(), episode.log.entries().island
    record = outcome.islands
    assert record.improvers.tolist() == islands[outcome.trace.evaluations - 1].tolist()
    assert 32 <= len(record.spent) <= 65 and record.spent[-1].sum() == 1000
    assert record.spent.tolist() == [[(islands[: row.sum()] == i).sum() for i in (0, 1, -1)] for row in record.spent]
    for counts, island in zip(record.restarts, episode.driver.program.islands, strict=True):
        assert len(counts) == min(island.restarts, 32) and (np.diff(counts) > 0).all()
