"""Evaluations that optloom needs, against its peers. Needs `pip install -e '.[benchmarks]'`.

    python scripts/benchmarks/quality.py --setting main real-world --by function

Peers run once and are cached, which takes about an hour for all settings. Intervals are 95%, over problems.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import optloom
import tyro
from optloom.problems.arrays import Flags, Floats
from optloom.rollout.reporting.statistics import bootstrap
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
Setting = Literal["main", "short", "long", "d2", "d40", "cec2022", "real-world", "presets", "validation"]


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


def main(options: Options) -> None:
    for setting in options.setting:
        if setting == "real-world":
            real_world(options)
        elif setting == "presets":
            presets(options)
        for contest in CONTESTS.get(setting, []):
            against_peers(contest, options)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
