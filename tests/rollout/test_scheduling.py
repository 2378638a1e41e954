import io
import pickle
from contextlib import nullcontext, redirect_stdout

from optloom import Problem, suite
from optloom.agents.solver import SolverOptions
from optloom.problems.kinds import FUNCTIONS
from optloom.rollout.cluster import ATTEMPTS, Pool
from optloom.rollout.cluster.worker import Sealed, TaskLost
from optloom.rollout.run import scheduler
from optloom.rollout.run.config import describe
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
        self.chunks.append((task, [work.repeat for work in works]))

        def answer():
            if any(work.repeat == self.cursed for work in works):
                raise TaskLost("died")
            items, spent = [], 0
            for work in works:
                items.append(work if task is ray_ela else bare_record(work.problem, work.opened(JOB.solver)))
                if (spent := spent + self.seconds(work.repeat)) > time_slice:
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


def test_workers_describe_a_large_suite_in_order_although_they_end_in_another(monkeypatch):
    class Backwards(Pool):
        window = 3

        def wait(self, tickets, timeout=None):
            waits.append(len(tickets))
            return tickets[-1:]

    monkeypatch.setattr(scheduler, "workers_pool", lambda *_: nullcontext(Backwards()))
    job, waits = JOB._replace(problems=suite("generated", count=1100, dims=[2]), remote=True), []
    assert list(scheduler.described_problems(job, 2, None)) == list(describe(FUNCTIONS, job.problems, job.budget))
    assert waits == [3, 2, 1]


def test_a_sealed_start_passes_the_driver_unopened():
    class Loud:
        def __reduce__(self):
            return print, ("opened",)

    with redirect_stdout(io.StringIO()) as said:
        on_the_driver = pickle.loads(pickle.dumps(Sealed([Loud()])))
        on_a_worker = pickle.loads(pickle.dumps(on_the_driver))
        assert not said.getvalue()
        assert on_a_worker.open() == [None]
    assert said.getvalue() == "opened\n"
