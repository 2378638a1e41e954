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
from ...operators.engine.problem_episode import compiled_objective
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
    """Search for the lowest value of `fun` within `bounds`, and return a `Result`.

    >>> minimize(lambda x: (x**2).sum(), [(-5, 5)] * 3, budget=500, target=1e-8, seed=0).success
    True

    Args:
        fun: `fun(x, *args)` returns the cost. One that is NaN or infinite is charged to the budget, and ranks worst.
        bounds: A (lower, upper) pair for each variable, or SciPy's `Bounds`. With a dict of `Real`, `Integer` and
            `Choice` in their place, every point is a dict. None or infinity leaves a bound open. With an `x0`, bounds
            also count as open if they lie a million times farther apart than its size, or than 1 if that is more;
            they still hold.
        budget: The most evaluations, as 5000 or "200D" (200 per variable). The default is "2000D". The search plans
            for its budget, so give the true one.
        seed: A whole number or a NumPy `Generator`. None draws one, which the result names. Global random state is
            neither read nor changed.
        args, constraints, integrality, log_scale, vectorized: As for a `Problem`. A point is feasible where every
            constraint value is 0 or more. If all variables are integers, no point is evaluated twice unless
            `noisy=True`, and the search ends when none is left.
        x0: A point within the bounds, or one per row, to evaluate first. Open bounds need one, which sets the scale.
        evaluated: (points, costs) or (points, costs, constraint values) that are known already and cost nothing.
        target: Stop once a feasible cost is this low. Unless `noisy=False`, the point is evaluated again, within the
            budget. If its cost does not repeat, a point must meet the target ten times running.
        time_limit: Seconds from the call after which no more evaluations start. At least one does.
        callback: Gets the result so far after each batch, or only its point if the parameter is named `x` or `xk`.
            It stops the search by returning True or raising `StopIteration`.
        progress: Whether to show a bar. By default one appears on a terminal after two seconds.
        noisy: Whether the cost is noisy. With None, the search evaluates one point twice to find out, and one more if
            the cost is a round number. It leaves out that test if the budget is under 16, or all variables are
            integers. A noisy search keeps an eighth of its budget for the end, or 4·√budget if that is less, and
            likewise the end of a time limit. The best points compete for up to half of that. The winner gets the
            rest, and the mean of only those costs is the result's `fun`. A search that is stopped early makes a
            rougher estimate, from the best point's neighbours.
        residuals: What `least_squares` sets.
        workers: How many calls run at once, through Ray; -1 for one per CPU. Without an `address`, 0 and 1 mean this
            process. Each worker gets a new point as soon as it is free. Points that the islands cannot supply come
            from a Gaussian process, and after 500 evaluations from more evolution strategies. Under a time limit, or
            after one call has raised, the calls that are running or queued finish and are recorded. Ctrl-C ends them.
        batch: Evaluate in batches of about this many points instead. Then `workers` never changes the result. The
            search rounds populations up to this size, tries several step lengths at once, and fills the rest from
            other islands. Quick calls share a Ray task of up to half a second, unless there is a journal or a time
            limit. A `vectorized` function always gets batches, by default of one point for each worker.
        address: A Ray cluster to use. Add `workers=-1` to use all of it.
        cpus_per_call, gpus_per_call: What each call on a worker reserves. Ray names its GPUs in
            `CUDA_VISIBLE_DEVICES`. On a cluster, a call waits until a node has room for it.
        journal: A file that records each evaluation. The same call, made again, resumes from it, with the journal's
            seed if `seed` is None.
        pipeline: A preset's name or a pipeline's text, in place of the one that `policy` would design.
        policy: "default", a file or folder from `optloom train`, or a function from features to a pipeline.
        controller: True, False or a function. By default only a designed pipeline is steered.

    An exception from `fun`, or Ctrl-C, reaches the caller with the result so far in its `optloom_result`. Ctrl-C stops
    `fun` at once. In optloom's own code it waits, for half a second at most, until the finished evaluations are
    recorded; a second Ctrl-C does not wait. A SIGINT handler of your own is left alone.

    This function is also a `method=` for `scipy.optimize.minimize`. There all bounds are open by default, one pair
    serves all variables, and `x0` is clipped into them. `args`, `constraints` and `callback` follow SciPy's
    conventions, and `options` takes the other arguments. `maxfev` and `maxfun` mean `budget`, `rng` means `seed`, and
    `disp` means `progress`. Anything else, such as `jac` or `tol`, goes unused, with a warning.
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

    Unlike SciPy's, it takes a pair of bounds for each variable, searches globally until the budget is spent, and gives
    no `jac`, `grad` or `optimality`.
    """
    return minimize(fun, bounds, residuals=True, **options)
