"""`Optimizer`: the search of `minimize`, for those who evaluate the points themselves."""

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ...agents.designer.users import DesignFunction
from ...agents.policy import Policy
from ...agents.solver import SolverOptions
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats, Ints
from ...problems.constraints import align, read_constraints
from ...problems.errors import InputError
from ...problems.projection import Projection
from ...problems.space import Space
from ..run.function_solvers import PipelineSolver
from .arguments import MAX_BATCH, read_count, read_values
from .journal import ASKED, PICKED
from .matching import PendingPoints
from .result import Status
from .study import Study

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_OVER = "the search is over; loop `while not optimizer.done`, then read `optimizer.result`"


class Optimizer:
    """Ask for points, evaluate them anywhere, and tell their costs. The arguments are those of `minimize`.

    >>> optimizer = Optimizer([(-5, 5)] * 3, budget=300, seed=0)
    >>> while not optimizer.done:
    ...     x = optimizer.ask()
    ...     optimizer.tell(x, (x**2).sum(axis=1))
    >>> optimizer.result.nfev
    300

    `constraints` are those that it can evaluate by itself; the values of others come with `tell`. Any thread may call
    any method, and the same calls in the same order give the same points.

    With a `journal`, each ask and tell can be in another run of the program, which takes the place of pickling.
    `close()`, or a `with` block, releases the file. Points that were out in the last run stay pending: `ask()` lists
    them, and `ask(n)` gives them again at the very end. An `Optimizer` cannot call the function, so it cannot check
    that the journal belongs to it.
    """

    _estimates = True

    def __init__(
        self,
        bounds: Any,
        *,
        budget: int | str | None = None,
        seed: int | np.random.Generator | None = None,
        x0: Any = None,
        evaluated: tuple[Any, ...] | None = None,
        target: float | None = None,
        constraints: Any = None,
        integrality: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        noisy: bool | None = None,
        batch: int = 1,
        journal: str | os.PathLike[str] | None = None,
        pipeline: str | Pipeline | None = None,
        policy: str | os.PathLike[str] | Policy | DesignFunction = "default",
        controller: bool | str | Callable[..., Any] | None = None,
    ) -> None:
        space = Space(bounds, integrality, log_scale, x0=x0)
        self._constraints = [one for one in read_constraints(constraints, space, False, self.tell) if not one.returned]
        self._study = Study(
            space,
            PipelineSolver(SolverOptions(pipeline, policy, controller)),
            budget=budget,
            seed=seed,
            evaluated=evaluated,
            target=target,
            batch=batch,
            noisy=noisy,
            journal=journal,
            projection=Projection.of(space, self._constraints),
            estimates=self._estimates,
        )
        self._closed = self._failed = False
        self._lock = threading.RLock()
        self._pending = PendingPoints(self._study.episode, self._study.pending, repeats=bool(noisy))
        self._inherited = self._study.pending(out_only=True)[0]  # from the run that wrote the journal
        self._close_if_over()

    @property
    def done(self) -> bool:
        """Whether the search is over, or closed."""
        return self._closed or self._study.episode.done

    @property
    def result(self) -> "OptimizeResult":
        """The best of all that was told so far."""
        with self._lock:
            return self._study.result(Status.ERROR if self._failed else None, passing=True)

    def ask(self, n: int | None = None) -> Any:
        """`n` new points, one per row, whatever is pending; a list of dicts if the variables have names.

        There are fewer only when the rest of the budget is pending or spent. Without `n`, it gives the points that
        still wait for their costs, and new ones come once these are all told.
        """
        count = None if n is None else read_count("n", n, 0, MAX_BATCH)
        with self._lock:
            study = self._study
            if count is None and self.done:
                raise InputError(_OVER)
            if count is None and not study.dispatcher:
                points = study.show_batch()
            elif count is None:
                points = study.pending()[1] if study.dispatcher and study.dispatcher.out else self._take(study.batch)
            else:
                points = self._take(count)
        return list(map(study.space.shown, points)) if study.space.variables else points

    def tell(self, x: Any, y: ArrayLike, constraints: ArrayLike | None = None) -> None:
        """Give the costs `y` of points `x`: one or several, in any order. A refused call changes nothing.

        You may round a point. One that differs from a pending point only in digits that it lacks, or by under 5% of
        each range, stands for it if its integers are the same. The result and the history hold the point that you told.
        Any other point within the bounds counts as one more evaluation. Telling one twice raises a `ValueError`, unless
        `noisy=True`.

        Args:
            x: A point, or one per row; dicts if the variables have names.
            y: Their costs. Tell NaN for a point that failed, or that you give up. It needs no constraint values.
            constraints: Each point's constraint values, feasible where they are 0 or more.
        """
        with self._lock:
            if self._closed:
                raise InputError(_OVER)
            study = self._study
            points = study.space.read_rows("x", x)
            values = read_values(len(points), y, constraints)
            if not len(points):
                return
            ids, origins = self._pending.match(points)
            if self._constraints:
                rows = [
                    np.concatenate([row, *(one.at(point) for one in self._constraints)])
                    for row, point in zip(values, points, strict=True)
                ]
                values = align(rows, study.columns)[0]
            elif values.shape[1] != study.columns:
                values = align(values, study.columns)[0]
            if origins is None:
                return self._accept(ids, points, values, ASKED)
            for row in sorted(range(len(ids)), key=lambda row: origins[row] == PICKED):
                own = slice(row, row + 1)
                self._accept(ids[own], points[own], values[own], origins[row], last=False)
            self._close_if_over()

    def close(self) -> None:
        """End the search and release its journal. `result` remains."""
        with self._lock:
            self._closed = True
            self._study.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an Optimizer cannot be pickled or copied. With `journal=PATH`, the same call carries on from that file"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(self, count: int) -> Floats:
        study = self._study
        if self.done or not count:
            return np.empty((0, study.space.dim))
        try:
            ids, points = study.take(count)
        except OSError:  # of the journal, before anything changed
            raise
        except BaseException:
            self._fail()
            raise
        self._pending.note(ids, points)
        if len(ids) < count and len(self._inherited):  # The run that had them may be gone, and nothing else is left.
            waiting, others = study.pending()
            rows = np.flatnonzero(np.isin(waiting, self._inherited))[: count - len(ids)]
            self._inherited, points = np.setdiff1d(self._inherited, waiting[rows]), np.vstack([points, others[rows]])
        self._close_if_over()
        return points

    def _accept(self, ids: Ints, points: Floats, values: Floats, origin: str, last: bool = True) -> None:
        study = self._study
        try:
            study.accept(ids, points, values, origin=origin)
            self._pending.forget(ids)
            if study.move_on() and not study.dispatcher:
                self._pending.renew()
        except OSError:
            raise
        except BaseException:
            self._fail()
            raise
        if last:
            self._close_if_over()

    def _fail(self) -> None:
        self._failed = True
        self.close()

    def _close_if_over(self) -> None:
        """Points that are still out when a target is met can be told."""
        study = self._study
        if study.episode.done and not (study.dispatcher and study.dispatcher.out):
            self.close()
