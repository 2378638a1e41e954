"""`minimize`: one search on the user's function."""

import math
import os
import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ...agents.designer.users import DesignFunction
from ...agents.policy import Policy
from ...agents.solver import SolverOptions
from ...operators.engine.episode import compiled_objective
from ...operators.pipeline.text import Pipeline
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.space import Space
from ..cluster import available_cpus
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
    x0: Any = None,
    evaluated: tuple[Any, ...] | None = None,
    target: float | None = None,
    time_limit: float | None = None,
    callback: Callable[..., Any] | None = None,
    progress: bool | None = None,
    constraints: Any = None,
    integrality: ArrayLike | None = None,
    log_scale: ArrayLike | None = None,
    noisy: bool | None = None,
    residuals: bool = False,
    vectorized: bool = False,
    batch: int | None = None,
    workers: int = 1,
    address: str | None = None,
    cpus_per_call: float = 1,
    gpus_per_call: float = 0,
    journal: str | os.PathLike[str] | None = None,
    pipeline: str | Pipeline | None = None,
    policy: str | os.PathLike[str] | Policy | DesignFunction = "default",
    controller: bool | str | Callable[..., Any] | None = None,
) -> "OptimizeResult":
    """Minimise `fun(x, *args)` within `bounds`: a (lower, upper) pair per variable, or SciPy's `Bounds`.

    With a dict of `Real`, `Integer` and `Choice` in their place, each point is a dict. None leaves a bound open.

    >>> minimize(lambda x: (x**2).sum(), [(-5, 5)] * 3, budget=500, target=1e-8, seed=0).success
    True

    budget: the most evaluations, as 5000 or "200D" (200 per variable). The default is "2000D".
    seed: None draws one, which the result names.
    x0: a point, or one per row, to evaluate first. Open bounds need one, which sets the scale.
    evaluated: (points, costs) or (points, costs, constraint values) that are known already and cost nothing.
    target: stop once a feasible cost is this low, and evaluating its point again shows that this was not luck.
    time_limit: seconds after which no more evaluations start.
    callback: gets the result so far after each batch; stops the search by returning True or raising StopIteration.
    progress: whether to show a bar. By default one appears on a terminal once the work takes long.
    constraints: feasible where every value is >= 0. Functions, or SciPy's dicts and constraint objects.
        True says that `fun` returns (cost, constraint values). Linear and `keep_feasible` ones hold at every call.
    integrality, log_scale: True or False, once or for each variable.
    noisy: whether the cost is noisy; None leaves that for the search to find out.
    residuals: what `least_squares` sets.
    vectorized: `fun` and plain constraint functions take (n, dim) and return one row per point.
    workers: processes that evaluate through Ray; -1 for one per CPU. Each gets a new point as soon as it is free.
    batch: evaluate in batches of at least this many points instead. Then the workers never change the result.
    address, cpus_per_call, gpus_per_call: a Ray cluster to use, and what each call of `fun` reserves.
    journal: a file that records each evaluation. The same call, made again, resumes from it.
    pipeline: a preset's name or a pipeline's text, in place of the one that `policy` would design.
    controller: True, False or a function. By default only a designed pipeline is steered.

    The result has x, fun, standard_error, success, status, message, nfev, nit, violation, curve, history, pipeline,
    controller, seed and explanation. Under noise, x is the best point by estimate, and fun is that estimate.
    Any exception, Ctrl-C included, leaves with the result so far in its `optloom_result`.
    This function is also a `method=` for `scipy.optimize.minimize`.
    """
    deadline = time.monotonic() + (math.inf if time_limit is None else read_real("time_limit", time_limit, above=0))
    space = Space(bounds, integrality, log_scale, x0=x0)
    problem = Problem(
        fun, space, args=args, vectorized=vectorized, constraints=constraints, residuals=residuals, noisy=noisy
    )
    watcher = read_callback(callback)
    remote = read_workers(workers, address, cpus_per_call, gpus_per_call, batch is not None or problem.vectorized)
    if batch is None:
        batch = remote.count or available_cpus() if remote and remote.in_batches else 1
    study = Study(
        problem.space,
        PipelineSolver(SolverOptions(pipeline, policy, controller)),
        budget=budget,
        seed=seed,
        evaluated=evaluated,
        target=target,
        batch=batch,
        noisy=noisy,
        journal=journal,
        projection=problem.projection,
        residuals=problem.residuals,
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
            if not math.isnan(cost := result.get("cost", result.fun)):
                point = (
                    repr(result.x)
                    if space.variables
                    else np.array2string(result.x, separator=", ", floatmode="unique", threshold=100)
                )
                error.add_note(
                    f"The best of {result.nfev:,} evaluations is in this exception's `optloom_result`: "
                    f"cost {cost}{' (infeasible)' * (result.violation > 0)} at {point}"
                )
            raise


def least_squares(fun: Callable[..., Any], bounds: Any, **options: Any) -> "OptimizeResult":
    """Minimise half the sum of squares of the residuals that `fun(x, *args)` returns. The rest is as for `minimize`.

    >>> least_squares(lambda x: [x[0] - 1, x[0] + x[1]], [(-5, 5)] * 2, budget=300, seed=0).x.round(3).tolist()
    [1.0, -1.0]

    As in SciPy, the result's `fun` holds the residuals and `cost` half their sum of squares. `target`, `curve` and
    `standard_error` speak of that cost, and `evaluated` is (points, residuals).
    """
    return minimize(fun, bounds, residuals=True, **options)
