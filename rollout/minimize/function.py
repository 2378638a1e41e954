"""`minimize`: one search on the user's function."""

import math
import os
import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ...agents.policy import Policy
from ...agents.solver import SolverOptions
from ...operators.engine.episode import compiled_objective
from ...operators.pipeline.text import Pipeline
from ...problems.errors import InputError
from ...problems.problem import Problem
from ..run.function_solvers import PipelineSolver
from .arguments import read_real
from .evaluator import Evaluator, OtherObjective
from .remote import read_workers
from .result import Status
from .scipy_method import also_a_scipy_method, read_callback
from .study import Study

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


@also_a_scipy_method
def minimize(
    fun: Callable[..., Any],
    bounds: Any,
    *,
    budget: int | str | None = None,
    seed: int | np.random.Generator | None = None,
    args: Any = (),
    x0: ArrayLike | None = None,
    evaluated: tuple[ArrayLike, ...] | None = None,
    target: float | None = None,
    time_limit: float | None = None,
    callback: Callable[..., Any] | None = None,
    progress: bool | None = None,
    constraints: Any = None,
    integrality: ArrayLike | None = None,
    log_scale: ArrayLike | None = None,
    noisy: bool | None = None,
    vectorized: bool = False,
    batch: int | None = None,
    workers: int = 1,
    address: str | None = None,
    cpus_per_call: float = 1,
    gpus_per_call: float = 0,
    journal: str | os.PathLike[str] | None = None,
    pipeline: str | Pipeline | None = None,
    policy: str | os.PathLike[str] | Policy = "default",
    controller: bool | str | Callable[..., Any] | None = None,
) -> "OptimizeResult":
    """Minimise `fun(x, *args)` within `bounds`: a (lower, upper) pair per variable, or SciPy's `Bounds`.

    >>> minimize(lambda x: (x**2).sum(), [(-5, 5)] * 3, budget=500, target=1e-8, seed=0).success
    True

    budget: the most evaluations, as 5000 or "200D" (200 per variable). The default is "2000D".
    seed: None draws one, which the result names.
    x0: a point, or one per row, to evaluate first.
    evaluated: (points, costs) or (points, costs, constraint values) that are known already and cost nothing.
    target: stop once a feasible cost is this low, and evaluating its point again shows that this was not luck.
    time_limit: seconds after which no more evaluations start.
    callback: gets the result so far after each batch; stops the search by returning True or raising StopIteration.
    progress: whether to show a bar. By default one appears on a terminal once the work takes long.
    constraints: feasible where every value is >= 0. Functions, or SciPy's dicts and constraint objects.
    integrality, log_scale: True or False, once or for each variable.
    noisy: whether the cost is noisy; None leaves that for the search to find out.
    vectorized: `fun` and plain constraint functions take (n, dim) and return one row per point.
    batch: how many points to have in flight at least; by default 1. Set it to the number of workers.
    workers: processes that evaluate through Ray; -1 for one per CPU. Their number never changes the result.
    address, cpus_per_call, gpus_per_call: a Ray cluster to use, and what each call of `fun` reserves.
    journal: a file that records each evaluation. The same call, made again, resumes from it.
    pipeline: a preset's name or a pipeline's text, in place of the one that `policy` would design.
    controller: True, False or a function. By default only a designed pipeline is steered.

    The result has x, fun, success, status, message, nfev, nit, violation, curve, pipeline, controller and seed.
    Any exception, Ctrl-C included, leaves with the result so far in its `optloom_result`.
    This function is also a `method=` for `scipy.optimize.minimize`.
    """
    deadline = time.monotonic() + (math.inf if time_limit is None else read_real("time_limit", time_limit, above=0))
    problem = Problem(
        fun,
        bounds,
        args=args,
        vectorized=vectorized,
        constraints=constraints,
        integrality=integrality,
        log_scale=log_scale,
        noisy=noisy,
    )
    remote, watcher = read_workers(workers, address, cpus_per_call, gpus_per_call, batch), read_callback(callback)
    study = Study(
        problem.space,
        PipelineSolver(SolverOptions(pipeline, policy, controller)),
        budget=budget,
        seed=seed,
        x0=x0,
        evaluated=evaluated,
        target=target,
        batch=1 if batch is None else batch,
        noisy=noisy,
        journal=journal,
        objective=None if any((journal, remote, watcher, time_limit, progress)) else compiled_objective(problem),
    )
    with closing(study):
        if study.columns and (study.columns > 1) != bool(problem.constraints):
            mismatch = "lack constraint values" if problem.constraints else "have constraint values, unlike this call"
            raise InputError(f"the points in `evaluated` or the journal {mismatch}")
        try:
            return study.result(Evaluator(study, problem, watcher, deadline).run(remote, progress))
        except OtherObjective:
            raise
        except BaseException as error:
            result = vars(error)["optloom_result"] = study.result(Status.ERROR)
            if not math.isnan(result.fun):
                point = np.array2string(result.x, separator=", ", floatmode="unique", threshold=100)
                error.add_note(
                    f"The best of {result.nfev:,} evaluations is in this exception's `optloom_result`: "
                    f"cost {result.fun}{' (infeasible)' * (result.violation > 0)} at {point}"
                )
            raise
