"""`run`: problems x repeats, from checked input to a run folder."""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...agents.designer.users import DesignFunction
from ...agents.nn.decoding import check_device
from ...agents.policy import Policy
from ...agents.solver import SolverOptions
from ...operators.pipeline.text import Pipeline
from ...operators.plugins.discovery import load_plugins
from ...problems.errors import InputError
from ...problems.probes import StoredPoint
from ...problems.selection import Name, Problems, choose_problems
from ...problems.suites import is_data_file, resolve_budget
from ..cluster import check_workers, workers_pool
from ..reporting.charts import Progress, draw
from ..storage.records import pack_designer
from ..storage.results import Results
from ..storage.schema import INFEASIBLE, OK, EpisodeRecord
from ..storage.store import BOARD_FOLDER, OPERATORS_FILE, Store, open_store, writing
from ..storage.summary import below_optimum_text
from ..storage.tables import write_table
from .config import check_numbers, check_seconds, versions
from .fingerprints import file_digests
from .scheduler import Scheduler, described_problems, first_change
from .solvers import read_solver
from .tasks import Job

_LOG_SECONDS = 10  # between updates of a bar that goes to a file


def run(
    problems: Problems = "generated",
    *,
    pipeline: str | Pipeline | None = None,
    policy: Name | Policy | DesignFunction = "default",
    controller: bool | str | Callable[..., Any] | None = None,
    baseline: str | Callable[..., Any] | None = None,
    budget: int | str | None = None,
    repeats: int = 1,
    seed: int = 0,
    workers: int | None = None,
    address: str | None = None,
    out: Name | None = None,
    time_limit: float | None = None,
    timeout: float | None = None,
    count: int | None = None,
    dims: Sequence[int] | None = None,
    suite_seed: int = 0,
    rounding: str | None = None,
    plugins: Sequence[Name] = (),
    device: str = "cpu",
    label: str | None = None,
    progress: bool | None = None,
) -> Results:
    """Run `repeats` episodes on each problem, and return their `Results`.

    An episode that fails gets a status and a cause, and the rest go on. A run has at most 10,000,000 episodes.

    >>> run("bbob", count=2, dims=[5], pipeline="cma", budget="100D", repeats=3, workers=0).reward.shape
    (2, 3)

    Args:
        problems: `Problem`, `Routing` or `RuleSet` objects, all of one kind; a suite; or names of suites, Python
            files and data files. A data file's format is told from its content. Solutions (`.sol`, `.tour`) and
            `optima.txt` among the files are passed over.
        pipeline: A preset's name, a text or a `Pipeline`. Without one, `policy` designs one for each episode. For
            routes and trees it names the method, `learned` by default.
        policy: "default", "untrained", a file or folder from `optloom train`, a `Policy`, or a function from a dict
            of features to a pipeline or its text.
        controller: True, False, or a function from observations to actions. By default a policy steers only its own
            designs. Routes and trees have none.
        baseline: An outside optimizer `(fun, bounds, budget, seed)` to run instead, on functions.
        budget: Evaluations per episode, such as 5000 or "2000D"; by default the problem's own, else 2000D. For routes
            and trees it counts constructions.
        repeats: Episodes per problem.
        seed: Seeds the searches. An episode's randomness also depends on its repeat, and on its problem's name and
            dimension. For routes and trees the content stands for the name, so a renamed file gives the same result.
        workers: How many processes; by default every CPU allowed. 0 runs in this process, without Ray.
        address: HOST:PORT of an existing Ray cluster, or "auto".
        out: The run folder. If it holds the same run, only missing and failed episodes are done. Without it, nothing
            is kept on disk.
        time_limit: Seconds after which an episode ends with its best result so far, compilation aside. On functions
            it is checked before each call but the first. The search still plans for its whole budget, so give one
            that roughly fits the time. For routes and trees, a time limit without a budget takes its place.
        timeout: Seconds after which an episode fails, compilation aside. Native code that ignores it loses its
            process three seconds later.
        count, dims, suite_seed: Choose among the problems of each suite or Python file, as in `suite`. `count` and
            `dims` choose among all data files together.
        rounding: Of Euclidean distances in routing files, as in `read_routing`.
        plugins: Python files that declare operators or features.
        device: Where a policy's network runs, such as "cuda". Searches of functions always run on CPUs. Routes are
            built there, in this process, which excludes `workers` and `address`. A GPU may give other routes.
        label: The run's name in comparisons; by default that of its pipeline, policy or baseline.
        progress: Whether to show a bar; by default only on a terminal.
    """
    check_workers(workers, address)
    plugin_files = [plugins] if isinstance(plugins, str | os.PathLike) else list(plugins)
    load_plugins(plugin_files)
    chosen, kind, sources = choose_problems(problems, count, dims, suite_seed, rounding)
    check_seconds("time limit", time_limit)
    solver = read_solver(
        kind, SolverOptions(pipeline, policy, controller, baseline, device, time_limit, budget is not None)
    )
    if solver.needs_driver:
        if workers or address:
            raise InputError(f"{kind.plural} use a device only from this process: leave out the workers and address")
        workers = 0
    check_numbers(len(chosen), repeats, seed, timeout, in_process=workers == 0)
    resolve_budget(chosen[0], budget)
    check_device(device)

    problem_files = [source for source in sources if source.lower().endswith(".py")]
    # Where no stored point shows what a problem does, its file counts whole.
    digested, objective_files = ([], problem_files) if kind.rechecks else (problem_files, [])
    method_names = [given.rpartition(":")[2] for given in (policy, controller, baseline) if isinstance(given, str)]
    settings = solver.settings | {
        "problems": [Path(source).name for source in sources if not is_data_file(source)] or None,
        "count": len(chosen),
        "suite_seed": int(suite_seed),
        "budget": None if budget is None else str(budget),
        "time_limit": time_limit and float(time_limit),
        "repeats": int(repeats),
        "seed": int(seed),
        "files": file_digests([*digested, *plugin_files, *solver.files], objective_files, method_names),
        "plugins": solver.plugins(),
    }
    header: dict[str, Any] = {"label": label or solver.name, "settings": settings, "versions": versions()}
    header |= {"kind": kind.name, "feature_names": solver.feature_names}
    header["designer"] = solver.designer and pack_designer(solver.designer)
    job = Job(kind, chosen, solver, budget, int(seed), timeout, remote=workers != 0)
    total = len(chosen) * int(repeats)

    def recheck(stored: Iterable[StoredPoint]) -> str:
        with workers_pool(workers, address) as pool:
            return first_change(pool, job, stored)

    with (
        _folder(out) as folder,
        open_store(folder, header, partial(described_problems, job, workers, address), recheck) as store,
        _reporting(store, total, charts=out is not None) as means,
    ):
        results = Results(folder, verify=False)  # The store has done that.
        if means.finished < total:
            with workers_pool(workers, address) as pool:
                pending = store.pending(*results.shape)
                scheduler = Scheduler(pool, job, pending, total - means.finished)
                _store_all(scheduler.batches(), store, means, total, progress)
    if below := below_optimum_text(results):
        warnings.warn(below, RuntimeWarning, stacklevel=2)
    return results


@contextmanager
def _folder(out: Name | None) -> Iterator[Path]:
    if out is not None:
        yield Path(out).expanduser()
        return
    # `Results` keeps the database open, so it can still be read once the folder is gone.
    with tempfile.TemporaryDirectory(prefix="optloom-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def _reporting(store: Store, total: int, charts: bool) -> Iterator[Progress]:
    """TensorBoard and the CSV files are derived from the database: anew at each start, and completed at any end."""
    board = None
    with writing(store.folder):
        if charts:
            from ..reporting.board import Board

            for earlier in (store.folder / BOARD_FOLDER).glob("events.out.tfevents.*.optloom"):
                earlier.unlink()
            board = Board(store.folder / BOARD_FOLDER)
            store.keep_solution_files()
        means = Progress(board, total)
        means.add(store.finished())
    try:
        yield means
    finally:
        if board:
            with writing(store.folder), board:
                results = Results(store.folder, verify=False)
                store.write_results(failed_too=True)
                if OPERATORS_FILE in store.kind.outputs:
                    write_table(store.folder / OPERATORS_FILE, ("operator", "count"), results.operator_counts.items())
                draw(board, results)


def _store_all(
    batches: Iterator[list[EpisodeRecord]], store: Store, means: Progress, total: int, progress: bool | None
) -> None:
    failed = 0
    hidden = None if progress is None else not progress
    pace: dict[str, Any] = {"miniters": 0, "smoothing": 0, "mininterval": 0.1 if sys.stderr.isatty() else _LOG_SECONDS}
    with tqdm(total=total, initial=means.finished, unit="episode", disable=hidden, **pace) as bar:
        for records in batches:
            finished = [record for record in records if record.status in (OK, INFEASIBLE)]
            failed += len(records) - len(finished)
            if records:
                store.add(records)
                with writing(store.folder):
                    means.add((record.reward, record.score) for record in finished)
            shown = {name: f"{mean:.3f}" for name, mean in means.means.items()}
            bar.set_postfix(shown | ({"failed": str(failed)} if failed else {}), refresh=False)
            bar.update(len(records))
