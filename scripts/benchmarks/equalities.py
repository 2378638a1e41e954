"""Hock and Schittkowski's problems with equalities, solved by `minimize`, COBYQA and SLSQP from their own starts.

The problems are those of S2MPJ (Gratton and Toint), as the package optiprofiler has them. One evaluation gives the
cost and all constraints at one point, so finite differences count. Peers restart while evaluations remain.
"""

import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optloom
import tyro
from optloom.jit.cache import cache_root
from scipy import optimize
from tables import print_table

BUDGETS = (100, 1000)
VIOLATION, GAP = 1e-6, 1e-4  # The most of each that counts as solved. The gap is relative, above a cost of 1.


def load_problems() -> dict[str, tuple[Any, float]]:
    """Those with an equality and a published minimum, and that minimum."""
    from optiprofiler.problem_libs.s2mpj import s2mpj_tools

    problems = {}
    for path in sorted((Path(s2mpj_tools.__file__).parent / "src" / "python_problems").glob("HS*.py")):
        minima = re.findall(r"LO SOLTN\s+(\S+)", path.read_text())
        if re.fullmatch(r"HS\d+", path.stem) and minima:
            problem = s2mpj_tools.s2mpj_load(path.stem)
            if problem.m_linear_eq + problem.m_nonlinear_eq:
                problems[path.stem] = problem, min(float(text.replace("D", "E")) for text in minima)
    return problems


class Finished(BaseException):
    pass


class Simulation:
    """Charges each new point once, and ends the search when the budget is spent or the problem solved."""

    def __init__(self, problem: Any, minimum: float, budget: int) -> None:
        self.problem, self.goal, self.budget = problem, minimum + GAP * max(abs(minimum), 1), budget
        self.known: dict[bytes, tuple] = {}
        self.solved_at, self.calls = np.inf, 0

    def part(self, index: int, x: Any) -> Any:
        problem, key = self.problem, x.tobytes()
        self.calls += 1
        if self.calls > 100 * self.budget or (key not in self.known and len(self.known) == self.budget):
            raise Finished
        if key not in self.known:
            equal = np.append(problem.aeq @ x - problem.beq, problem.ceq(x))
            margins = -np.append(problem.aub @ x - problem.bub, problem.cub(x))
            self.known[key] = problem.fun(x), equal, margins
            violations = np.concatenate([abs(equal), -margins, problem.xl - x, x - problem.xu])
            if self.known[key][0] <= self.goal and violations.max() <= VIOLATION:
                self.solved_at = len(self.known)
                raise Finished
        return self.known[key][index]

    def constraints(self) -> list[dict[str, Any]]:
        """As plain functions, so that nobody knows which are linear."""
        inequalities = self.problem.m_linear_ub + self.problem.m_nonlinear_ub
        return [
            {"type": kind, "fun": partial(self.part, i)}
            for i, kind in ((1, "eq"), (2, "ineq"))[: 1 + bool(inequalities)]
        ]


def scipy_restarted(method: str, simulation: Simulation, x0: Any, bounds: Any, seed: int) -> None:
    rng, start = np.random.default_rng(seed), x0
    while True:
        cost, limits = partial(simulation.part, 0), simulation.constraints()
        optimize.minimize(cost, start, method=method, bounds=bounds, constraints=limits)
        start = np.clip(x0 + np.maximum(abs(x0), 1) * rng.standard_normal(len(x0)), bounds.lb, bounds.ub)


def ours(simulation: Simulation, x0: Any, bounds: Any, seed: int, **options: Any) -> None:
    cost, limits = partial(simulation.part, 0), simulation.constraints()
    optloom.minimize(cost, bounds, x0=x0, constraints=limits, budget=simulation.budget, seed=seed, **options)


def solved_at(method: Callable[..., None], problem: Any, minimum: float, budget: int, seed: int = 0) -> float:
    simulation, bounds = Simulation(problem, minimum, budget), optimize.Bounds(problem.xl, problem.xu)
    with warnings.catch_warnings(action="ignore"), suppress(Finished):
        method(simulation, np.clip(problem.x0, problem.xl, problem.xu), bounds, seed)
    return simulation.solved_at


def main(seeds: int = 2, pipeline: str | None = None, policy: str = "default") -> None:
    """Our counts are means over seeds. The peers do not know the budget, so one cached run serves for both."""
    problems, peers = load_problems(), []
    for name in ("COBYQA", "SLSQP"):
        path = cache_root() / f"equalities-1-{name}.json"
        if not path.exists():
            peer = partial(scipy_restarted, name)
            path.write_text(json.dumps([solved_at(peer, *pair, max(BUDGETS)) for pair in problems.values()]))
        peers.append(np.array(json.loads(path.read_text())))
    method, rows = partial(ours, pipeline=pipeline, policy=policy, progress=False), []
    for budget in BUDGETS:
        times = np.array([[solved_at(method, *pair, budget, s) for pair in problems.values()] for s in range(seeds)])
        counts = [f"{(times <= budget).sum() / seeds:.1f}", *((theirs <= budget).sum() for theirs in peers)]
        rows.append([len(problems), budget, *counts])
    print_table("Problems solved", ["Problems", "Evaluations", "optloom", "COBYQA", "SLSQP"], rows)


if __name__ == "__main__":
    tyro.cli(main)
