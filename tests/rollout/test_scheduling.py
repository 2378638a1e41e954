from optloom import Problem
from optloom.agents.solver import SolverOptions
from optloom.problems.kinds import FUNCTIONS
from optloom.rollout.cluster import ATTEMPTS, Pool
from optloom.rollout.cluster.worker import TaskLost
from optloom.rollout.run.function_solvers import PipelineSolver
from optloom.rollout.run.scheduler import MAX_CHUNK, Scheduler
from optloom.rollout.run.tasks import Answer, Job, bare_record, ray_ela

JOB = Job(FUNCTIONS, [Problem(sum, [(0, 1)])], PipelineSolver(SolverOptions("cma")), 10, 0, None, False)


class SimulatedPool(Pool):
    """Episodes take `seconds` on a pretended clock, and a chunk that holds the `cursed` one dies."""

    size, window = 4, 8

    def __init__(self, seconds, cursed=None):
        self.seconds, self.cursed, self.chunks = seconds, cursed, []

    def submit(self, task, arguments, **_):
        _, works, time_slice = arguments
        self.chunks.append((task, [work.start.repeat for work in works]))

        def answer():
            if any(work.start.repeat == self.cursed for work in works):
                raise TaskLost("died")
            items, spent = [], 0
            for work in works:
                items.append(work if task is ray_ela else bare_record(work, "ok", ""))
                if (spent := spent + self.seconds(work.start.repeat)) > time_slice:
                    break
            return Answer(items, spent)

        return answer


def schedule(pool, count):
    """The records, and the most episodes that were ever begun but unfinished."""
    begun, records, most_open = [], [], 0
    pending = (begun.append(repeat) or (0, repeat) for repeat in range(count))
    for batch in Scheduler(pool, JOB, pending, count).batches():
        records += batch
        most_open = max(most_open, len(begun) - len(records))
    assert sorted(record.repeat for record in records) == list(range(count))
    return records, most_open


def test_chunks_follow_the_length_of_episodes_and_little_waits_on_the_driver():
    short, long = SimulatedPool(lambda _: 0.001), SimulatedPool(lambda _: 5.0)
    assert schedule(short, 30_000)[1] <= (short.window + 2) * MAX_CHUNK
    assert len(short.chunks) < 600
    assert schedule(long, 100)[1] <= long.window
    assert {len(repeats) for _, repeats in long.chunks} == {1}


def test_a_chunk_that_proves_slow_hands_the_rest_back():
    pool = SimulatedPool(lambda repeat: 0.001 if repeat < 3000 else 5.0)
    schedule(pool, 3500)
    assert all(len(repeats) == 1 for _, repeats in pool.chunks[-200:])


def test_a_deadly_episode_fails_alone_after_bounded_retries():
    pool = SimulatedPool(lambda _: 0.001, cursed=500)
    records, _ = schedule(pool, 2000)
    assert [(record.repeat, record.status) for record in records if record.status != "ok"] == [(500, "crashed")]
    sizes = [len(repeats) for _, repeats in pool.chunks if 500 in repeats]
    assert sizes[0] > 1
    assert sizes[1:] == [1] * (ATTEMPTS - 1)
