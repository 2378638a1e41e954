"""The optimizers that optloom is measured against, each as `optimizer(fun, bounds, budget, seed)`.

All run with their authors' defaults, inside the bounds, and start afresh while budget remains. Each sees the box as
[-5, 5] per variable, which is BBOB's own box and spares them the unequal ranges of real problems.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from scipy import optimize

Function = Callable[[Any], Any]
EDGE = 5.0
FIRST_STEP = 2.0
MARGIN = 1e-12


@dataclass(frozen=True)
class Peer:
    package: str
    search: Callable[..., None]  # one run of (fun, dim, budget, rng)
    takes_constraints: bool = False  # if not, `fun` ranks every infeasible point behind the feasible ones

    @property
    def version(self) -> str:
        return version(self.package)

    def __call__(self, fun: Any, bounds: Any, budget: int, seed: int) -> None:
        lower, upper = np.asarray(bounds, dtype=float).T
        scale = (upper - lower) / (2 * EDGE)
        native = bool((lower == -EDGE).all() and (upper == EDGE).all())
        constrained = self.takes_constraints and getattr(fun, "constrained", False)
        evaluate = fun.cost if constrained else fun
        spent, stops = 0, []

        def to_box(x: Any) -> Any:
            return x if native else lower + (np.asarray(x) + EDGE) * scale

        def counted(x: Any) -> Any:
            nonlocal spent
            spent += len(x) if np.ndim(x) == 2 else 1
            try:
                return evaluate(to_box(x))
            except BaseException as stop:  # The signal that ends a run: fcmaes swallows it, minionpy rewraps it.
                stops.append(stop)
                raise

        # SLSQP nears a constraint from outside, so without a margin its best points would not count as feasible.
        limits = {"type": "ineq", "fun": lambda x: fun.constraints(to_box(x)) - MARGIN}
        extra = {"constraints": limits} if constrained else {}
        rng = np.random.default_rng(seed)
        while spent < budget:
            try:
                self.search(counted, len(lower), budget - spent, rng, **extra)
            finally:
                if stops:
                    raise stops[0]


def _box(dim: int) -> list[tuple[float, float]]:
    return [(-EDGE, EDGE)] * dim


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, 2**30))


def _start(dim: int, rng: np.random.Generator) -> Any:
    return rng.uniform(-0.8 * EDGE, 0.8 * EDGE, dim)


def slsqp(
    fun: Function, dim: int, budget: int, rng: np.random.Generator, constraints: Any = (), scaled: bool = False
) -> None:
    """`scaled` divides by the start's cost, without which huge gradients defeat it on some real problems."""
    start = rng.uniform(-EDGE, EDGE, dim)
    size = abs(fun(start)) if scaled else 1.0
    size = size if 1 < size < np.inf else 1.0
    # The default tolerance, 1e-6, would stop it short of the last targets.
    settings: Any = {
        "bounds": _box(dim),
        "constraints": constraints,
        "options": {"ftol": 1e-11 / size, "maxiter": budget},
    }
    optimize.minimize(lambda x: fun(x) / size, start, method="SLSQP", **settings)


def dual_annealing(fun: Function, dim: int, budget: int, rng: np.random.Generator) -> None:
    optimize.dual_annealing(fun, _box(dim), maxfun=budget, maxiter=budget, rng=rng)


def differential_evolution(fun: Function, dim: int, budget: int, rng: np.random.Generator) -> None:
    # The default tolerance is relative to the cost, so it would depend on the optimum's arbitrary offset.
    optimize.differential_evolution(fun, _box(dim), maxiter=budget, tol=0, atol=1e-10, rng=rng)


def modcma_bipop(fun: Function, dim: int, budget: int, rng: np.random.Generator) -> None:
    from modcma import c_maes

    c_maes.utils.set_seed(_seed(rng))
    # Of its ways to stay within bounds, resampling is the strongest on BBOB.
    modules = {"restart_strategy": "BIPOP", "bound_correction": "RESAMPLE"}
    edge = np.full(dim, EDGE)
    c_maes.fmin(fun, np.zeros(dim), FIRST_STEP, budget, active=True, lb=-edge, ub=edge, **modules)


def pycma(entry: str, fun: Function, dim: int, budget: int, rng: np.random.Generator, **arguments: Any) -> None:
    import cma

    options = {"bounds": [-EDGE, EDGE], "maxfevals": budget, "seed": _seed(rng), "verbose": -9, "verb_log": 0}
    getattr(cma, entry)(fun, partial(_start, dim, rng), FIRST_STEP, options, restarts=9, **arguments)


def minion(algorithm: str, fun: Function, dim: int, budget: int, rng: np.random.Generator) -> None:
    import minionpy

    search = getattr(minionpy, algorithm)
    search(
        lambda points: fun(np.array(points)).tolist() if len(points) else [],
        _box(dim),
        maxevals=budget,
        seed=_seed(rng),
    ).optimize()


def biteopt(fun: Function, dim: int, budget: int, rng: np.random.Generator) -> None:
    from fcmaes import bitecpp

    bitecpp.minimize(fun, optimize.Bounds([-EDGE] * dim, [EDGE] * dim), max_evaluations=budget, rg=rng)


PEERS = {
    "slsqp": Peer("scipy", slsqp, takes_constraints=True),
    "slsqp-scaled": Peer("scipy", partial(slsqp, scaled=True), takes_constraints=True),
    "dual-annealing": Peer("scipy", dual_annealing),
    "modcma-bipop": Peer("modcma", modcma_bipop),
    "pycma-bipop": Peer("cma", partial(pycma, "fmin2", bipop=True)),
    "minion-bipop": Peer("minionpy", partial(minion, "BIPOP_aCMAES")),
    "rcmaes": Peer("minionpy", partial(minion, "RCMAES")),
    "arrde": Peer("minionpy", partial(minion, "ARRDE")),
    "rdex": Peer("minionpy", partial(minion, "RDEX")),
    "lsrtde": Peer("minionpy", partial(minion, "LSRTDE")),
    "biteopt": Peer("fcmaes", biteopt),
    "scipy-de": Peer("scipy", differential_evolution),
    "minion-jso": Peer("minionpy", partial(minion, "jSO")),
    "minion-lshade": Peer("minionpy", partial(minion, "LSHADE")),
    "pycma-lq": Peer("cma", partial(pycma, "fmin_lq_surr2")),
}
