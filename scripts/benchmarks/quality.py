"""Evaluations that optloom needs, against its peers. Needs `pip install -e '.[benchmarks]'`.

    python scripts/benchmarks/quality.py --setting main real-world --by function
    python scripts/benchmarks/quality.py --setting coco cec2017 --records FOLDER

Peers run once and are cached, which takes about an hour for all settings. Intervals are 95%, over problems.

`coco` sets expected running times against those of COCO's archive. FOLDER holds a file SUITE.ALGORITHM.json for each
of `RECORDS`, of the form {dimension: {function: [[target, expected running time or null], ...]}}.
"""

import copy
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import update_wrapper
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import optloom
import tyro
from optloom.agents.solver import SolverOptions
from optloom.operators import episode_seed
from optloom.problems.arrays import Flags, Floats
from optloom.problems.measures import Trace, log_speed_ups
from optloom.rollout.cluster import workers_pool
from optloom.rollout.reporting.statistics import bootstrap, expected_running_time
from optloom.rollout.run.function_solvers import PipelineSolver
from optloom.rollout.storage.results import Results
from peer_cache import PeerRun, peer_runs
from tables import Hits, checked_run, print_table, show

STRONGEST = ("slsqp", "modcma-bipop", "minion-bipop", "rcmaes", "arrde", "rdex", "biteopt")
SMALL_BUDGET = (*STRONGEST, "dual-annealing", "pycma-lq")
EVERY = (*SMALL_BUDGET, "pycma-bipop", "scipy-de")
REAL_WORLD_PEERS = ("arrde", "rdex", "biteopt", "modcma-bipop", "slsqp-scaled")
PRESET_PEERS = {
    "bipop-cma": "modcma-bipop",
    "jso": "minion-jso",
    "lshade": "minion-lshade",
    "bfgs": "slsqp",
    "lq-cma": "pycma-lq",
}
LQ_MAX_DIM = 10  # Above it, pycma's lq-CMA-ES takes minutes for each run.
REAL_WORLD_REPEATS = 5
TIE = 1e-8
# For each suite: its dimensions, the number of instances, and the archived algorithms.
RECORDS = {
    "bbob": ((5, 10, 20), 15, ("best-2009-16", "best-2009")),
    "bbob-constrained": ((10,), 5, ("cobyla",)),
    "bbob-noisy": ((10,), 5, ("ipop-saacm",)),
    "bbob-mixint": ((10,), 5, ("pycma",)),
}
RECORD_BUDGET_PER_VARIABLE = 2000
CEC2017_PEERS = ("rdex", "lsrtde", "arrde")
CEC2017_DIMS, CEC2017_RUNS = (10, 30), 5


@dataclass(frozen=True)
class Contest:
    suite: str
    dims: tuple[int, ...]
    per_dim: int  # problems
    budget: str
    peers: tuple[str, ...] = STRONGEST


MAIN_BBOB = Contest("bbob", (5, 10, 20), 48, "2000D", EVERY)
CONTESTS = {
    "main": [MAIN_BBOB, Contest("ma-bbob", (5, 10, 20), 20, "2000D", EVERY)],
    "short": [Contest("bbob", (5, 10, 20), 24, "100D", SMALL_BUDGET)],
    "long": [Contest("bbob", (5, 10), 24, "10000D")],
    "d2": [Contest("bbob", (2,), 24, "2000D", SMALL_BUDGET)],
    "d40": [Contest("bbob", (40,), 24, "2000D")],
    "cec2022": [Contest("cec2022", (10, 20), 12, "2000D")],
    "validation": [Contest("wide-validation", (5, 10), 60, "2000D", ("slsqp", "modcma-bipop"))],
}
Setting = Literal[
    "main", "short", "long", "d2", "d40", "cec2022", "cec2017", "coco", "real-world", "presets", "validation"
]


@dataclass(frozen=True)
class Options:
    setting: tuple[Setting, ...] = ("main",)
    """short and long are budgets of 100D and 10000D; validation is for diagnosis, on families that are not reported."""
    policy: str = "default"
    """A weights file or a training folder."""
    pipeline: str | None = None
    """A preset or pipeline text in place of the policy."""
    by: Literal["function", "dim"] | None = None
    """Also break the speed-ups down."""
    repeats: int = 1
    """optloom's runs on each problem; real-world always has 5."""
    seed: int = 1
    """Chooses the instances: ioh's are numbered from 100 * seed + 1."""
    count: int | None = None
    """Only the first problems of each suite, for a quick look."""
    records: Path | None = None
    """coco: the folder of COCO's records."""
    suites: tuple[Literal["bbob", "bbob-constrained", "bbob-noisy", "bbob-mixint"], ...] = tuple(RECORDS)
    """coco: only these."""
    dims: tuple[int, ...] = ()
    """coco and cec2017: other dimensions."""
    functions: tuple[int, ...] = ()
    """coco and cec2017: only the functions of these numbers."""
    instances: int | None = None
    """coco: instances of each function, by default 15 for bbob and else 5. cec2017: runs, by default 5."""
    cached_only: bool = False
    """Run no peer: compare each on the problems that its cache holds."""
    workers: int | None = None
    """Processes; 0 runs in this one."""


def contest_problems(contest: Contest, options: Options) -> list[optloom.Problem]:
    count = contest.per_dim * len(contest.dims)
    return list(optloom.suite(contest.suite, count=count, dims=contest.dims, seed=options.seed)[: options.count])


def run_ours(problems: Sequence[optloom.Problem], options: Options, **changes: object) -> Results:
    chosen = {"policy": options.policy, "pipeline": options.pipeline, "repeats": options.repeats} | changes
    return checked_run(problems, seed=options.seed, workers=options.workers, **chosen)


def within_reach(peer: str, problems: Sequence[optloom.Problem]) -> list[optloom.Problem]:
    return [problem for problem in problems if peer != "pycma-lq" or problem.dim <= LQ_MAX_DIM]


@dataclass(frozen=True)
class Match:
    """Both sides on the problems that the peer has run, which `kept` flags among all."""

    kept: Flags
    ours: Hits
    theirs: Hits
    peer_seconds: float


def match(peer: str, problems: list[optloom.Problem], results: Results, budget: str, options: Options) -> Match | None:
    chosen = within_reach(peer, problems)
    runs = peer_runs(peer, chosen, budget, workers=options.workers, cached_only=options.cached_only)
    found = {problem: run for problem, run in zip(chosen, runs, strict=True) if run is not None}
    if not found:
        return None
    kept = np.array([problem in found for problem in problems])
    ours = Hits.of(results)[kept]
    hits = np.array([[run.trace.hits(problem.optimum)] for problem, run in found.items()])
    return Match(kept, ours, Hits(hits, ours.dims, ours.budgets), sum(run.seconds for run in found.values()))


MATCH_COLUMNS = ["Problems", "Reached, peer", "Reached, optloom", "Area, peer", "Area, optloom", "Speed-up"]


def match_cells(pair: Match) -> list[object]:
    measures = pair.theirs.reached(), pair.ours.reached(), pair.theirs.area(), pair.ours.area()
    return [pair.kept.sum(), *(show(measure, 3) for measure in measures), show(pair.ours.speed_up(pair.theirs))]


def print_breakdown(title: str, matches: dict[str, Match], groups: Sequence[object]) -> None:
    def cell(pair: Match, group: object) -> str:
        inside = np.array(groups)[pair.kept] == group
        return f"{pair.ours[inside].speed_up(pair.theirs[inside])[0]:.2f}" if inside.any() else ""

    rows = [[group, *(cell(pair, group) for pair in matches.values())] for group in np.unique(groups)]
    print_table(title, ["", *matches], rows)


def group_of(problem: optloom.Problem, by: str) -> object:
    return problem.dim if by == "dim" else problem.family


def title_of(contest: Contest) -> str:
    return f"{contest.suite}, D = {', '.join(map(str, contest.dims))}, budget {contest.budget}"


def against_peers(contest: Contest, options: Options) -> None:
    problems = [problem for problem in contest_problems(contest, options) if problem.optimum is not None]
    results = run_ours(problems, options, budget=contest.budget)
    matches = {
        peer: pair for peer in contest.peers if (pair := match(peer, problems, results, contest.budget, options))
    }
    rows = [[peer, *match_cells(pair)] for peer, pair in matches.items()]
    print_table(title_of(contest), ["Peer", *MATCH_COLUMNS], rows)
    if options.by:
        print_breakdown(f"Speed-up by {options.by}", matches, [group_of(problem, options.by) for problem in problems])


def presets(options: Options) -> None:
    """The time ratio sets this run beside the cached ones, so it holds only on the machine that filled the cache."""
    everything = contest_problems(MAIN_BBOB, options)
    rows, breakdowns = [], []
    for preset, peer in PRESET_PEERS.items():
        problems = within_reach(peer, everything)
        results = run_ours(problems, options, budget=MAIN_BBOB.budget, pipeline=preset)
        if pair := match(peer, problems, results, MAIN_BBOB.budget, options):
            ratio = pair.peer_seconds / results.seconds[pair.kept].mean(axis=1).sum()
            rows.append([preset, peer, *match_cells(pair), f"{ratio:.1f}"])
            if options.by:
                breakdowns.append((preset, {peer: pair}, [group_of(problem, options.by) for problem in problems]))
    print_table(f"Presets on {title_of(MAIN_BBOB)}", ["Preset", "Peer", *MATCH_COLUMNS, "Peer's time / ours"], rows)
    for breakdown in breakdowns:
        print_breakdown(*breakdown)


def ranks(costs: Floats, optimum: float | None) -> Floats:
    """Rank from 1 of each cost. Costs tie within 1e-8 relative, and so do all that reach the optimum."""
    if optimum is not None:
        costs = np.maximum(costs, optimum + TIE)  # Runs stop there, so the digits beyond are luck.
    tied = np.isclose(costs[:, None], costs, rtol=TIE, atol=0)
    tied |= tied.T
    return np.asarray(((costs < costs[:, None]) & ~tied).sum(axis=1) + (tied.sum(axis=1) + 1) / 2)


def final_cost(run: PeerRun | None) -> float:
    if run is None:
        raise SystemExit("ranks need every peer on every problem: run without --cached-only")
    return float(run.trace.costs.min(initial=np.inf))


def real_world(options: Options) -> None:
    problems = list(optloom.suite("real-world", count=options.count))
    costs = [run_ours(problems, options, repeats=REAL_WORLD_REPEATS).best_cost]
    for peer in REAL_WORLD_PEERS:
        repeats = [
            peer_runs(peer, problems, None, repeat=repeat, workers=options.workers, cached_only=options.cached_only)
            for repeat in range(REAL_WORLD_REPEATS)
        ]
        costs.append(np.array([[final_cost(run) for run in runs] for runs in repeats]).T)
    by_problem = zip(problems, np.stack(costs, axis=-1), strict=True)
    table = np.array([np.mean([ranks(row, problem.optimum) for row in rows], axis=0) for problem, rows in by_problem])
    rows = [[problem.name, *(f"{rank:.1f}" for rank in row)] for problem, row in zip(problems, table, strict=True)]
    rows.append(["**Mean rank**", *(show(bootstrap(column)) for column in table.T)])
    title = f"real-world: rank of the final cost, mean of {REAL_WORLD_REPEATS} repeats"
    print_table(title, ["Problem", "optloom", *REAL_WORLD_PEERS], rows)


def number_of(problem: optloom.Problem) -> int:
    return int(problem.family.rpartition("-f")[2])


def chosen_problems(suite: str, dim: int, instances: int, options: Options) -> list[optloom.Problem]:
    count = instances * len({problem.family for problem in optloom.suite(suite, dims=[dim])})
    problems = optloom.suite(suite, count=count, dims=[dim], seed=options.seed)
    return [problem for problem in problems if not options.functions or number_of(problem) in options.functions]


def coco_episode(problem: optloom.Problem, repeat: int, options: Options) -> tuple[dict[str, Trace], int, float]:
    """Traces of the error, the evaluations and the CPU seconds, all as COCO counts them.

    There a call of the constraints is an evaluation too. And its error adds a point's violations to its excess cost,
    so that a nearly feasible point can hit a target; ours takes only feasible ones.
    """
    calls, batches, watched = 2 if problem.constraints else 1, [], copy.copy(problem)
    if problem.constraints:
        watched.fun = update_wrapper(lambda x: batches.append(x.copy()) or problem.fun(x), problem.fun, updated=())
    solver = PipelineSolver(SolverOptions(options.pipeline, options.policy))
    began, seed = time.process_time(), episode_seed(options.seed, problem.identity, repeat)
    solved = solver.solve(watched, RECORD_BUDGET_PER_VARIABLE * problem.dim // calls, seed)
    traces = {"": Trace(calls * solved.trace.evaluations, solved.trace.costs - problem.optimum)}
    if batches:
        values = problem.evaluate(np.vstack(batches))
        errors = np.maximum(values[:, 0] - problem.optimum, 0) + np.maximum(-values[:, 1:], 0).sum(axis=1)
        lowest, first = np.unique(np.minimum.accumulate(errors), return_index=True)
        traces = {"": Trace(calls * (first[::-1] + 1), lowest[::-1]), ", by feasible points alone": traces[""]}
    return traces, calls * solved.steps, time.process_time() - began


def record_logs(episodes: Sequence[tuple[Trace, int]], record: list[list[float | None]], dim: int) -> Floats:
    """On one function, the log of the record's time over ours, for each target that either reaches in the budget."""
    targets, theirs = np.nan_to_num(np.array(record, dtype=float).T, nan=np.inf)
    hits = np.array([trace.hits(0.0, targets) for trace, _ in episodes])
    ours = expected_running_time(hits, np.array([spent for _, spent in episodes]))
    within = np.minimum(ours, theirs) <= (budget := RECORD_BUDGET_PER_VARIABLE * dim)
    return log_speed_ups(ours[within], theirs[within], dim, budget)


def read_record(suite: str, algorithm: str, dim: int, options: Options) -> dict[str, list[list[float | None]]]:
    if options.records is None or not (path := options.records / f"{suite}.{algorithm}.json").is_file():
        raise SystemExit(f"coco needs --records, a folder that holds {suite}.{algorithm}.json")
    if str(dim) not in (record := json.loads(path.read_text())):
        raise SystemExit(f"{path} has the dimensions {', '.join(record)}, not {dim}")
    return record[str(dim)]


def against_records(options: Options) -> None:
    rows, breakdowns = [], []
    for suite, dim in [(name, size) for name in options.suites for size in options.dims or RECORDS[name][0]]:
        _, instances, algorithms = RECORDS[suite]
        records = {algorithm: read_record(suite, algorithm, dim, options) for algorithm in algorithms}
        problems = chosen_problems(suite, dim, options.instances or instances, options)
        jobs = [(problem, repeat, options) for problem in problems for repeat in range(options.repeats)]
        episodes, seconds = defaultdict(lambda: defaultdict(list)), 0.0
        with workers_pool(options.workers) as pool:
            for (problem, *_), (traces, spent, own) in zip(jobs, pool.map(coco_episode, jobs), strict=True):
                seconds += own
                for measure, trace in traces.items():
                    episodes[measure][str(number_of(problem))].append((trace, spent))
        for (algorithm, record), (measure, ours) in product(records.items(), episodes.items()):
            logs = {number: record_logs(ours[number], record[number], dim) for number in ours if number in record}
            totals, counts = np.array([(own.sum(), len(own)) for own in logs.values()]).reshape(-1, 2).T
            speed_up = show(np.exp(bootstrap(totals, counts))) if counts.any() else "-"
            rows.append([suite, dim, algorithm + measure, len(logs), f"{counts.sum():.0f}", speed_up, f"{seconds:.0f}"])
            cells = [f"f{number} {np.exp(own.mean()):.2f}" for number, own in logs.items() if len(own)]
            breakdowns.append([*rows[-1][:3], ", ".join(cells)])
    heads = ["Suite", "D", "Record"]
    print_table("Against COCO's records", [*heads, "Functions", "Targets", "Speed-up", "CPU seconds"], rows)
    if options.by:
        print_table("Speed-up by function", [*heads, ""], breakdowns)


def cec2017(options: Options) -> None:
    """As the competition ranks: by the mean final error on each function, where 1e-8 or less is 0."""
    names, runs, rows = ["optloom", *CEC2017_PEERS], options.instances or CEC2017_RUNS, []
    for dim in options.dims or CEC2017_DIMS:
        problems = chosen_problems("cec2017", dim, 1, options)
        results = run_ours(problems, options, repeats=runs)
        costs, seconds = [results.best_cost], [results.seconds.sum()]
        for peer in CEC2017_PEERS:
            terms = {"workers": options.workers, "cached_only": options.cached_only}
            repeats = [peer_runs(peer, problems, None, repeat=repeat, **terms) for repeat in range(runs)]
            costs.append(np.array([[final_cost(run) for run in own] for own in repeats]).T)
            seconds.append(sum(run.seconds for own in repeats for run in own))
        errors = np.array(costs) - np.array([[problem.optimum] for problem in problems])
        means = np.where(errors > TIE, errors, 0).mean(axis=2).T
        table = np.array([ranks(row, None) for row in means])
        place = 1 + np.count_nonzero(table.mean(axis=0) < table[:, 0].mean())
        rows.append([dim, len(problems), *(show(bootstrap(column)) for column in table.T), f"{place} of {len(names)}"])
        rows[-1].append(" / ".join(f"{own:.0f}" for own in seconds))
        if options.by:
            cells = [
                [problem.family, *(f"{mean:.3g}" for mean in row)] for problem, row in zip(problems, means, strict=True)
            ]
            print_table(f"cec2017, D = {dim}: mean final error", ["Function", *names], cells)
    title = f"cec2017, budget 10000D: mean rank by the mean final error of {runs} runs"
    print_table(title, ["D", "Functions", *names, "optloom's place", "Seconds"], rows)


def main(options: Options) -> None:
    for setting in options.setting:
        if setting == "real-world":
            real_world(options)
        elif setting == "presets":
            presets(options)
        elif setting == "coco":
            against_records(options)
        elif setting == "cec2017":
            cec2017(options)
        for contest in CONTESTS.get(setting, []):
            against_peers(contest, options)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
