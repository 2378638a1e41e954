"""`Optimizer`: the search of `minimize`, for those who evaluate the points themselves."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ...agents.policy import Policy
from ...agents.solver import SolverOptions
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from ...problems.space import Space
from ..run.function_solvers import PipelineSolver
from .arguments import read_rows, read_values
from .result import Status
from .study import Study

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


class Optimizer:
    """Ask for points, evaluate them anywhere, and tell their costs. The arguments are those of `minimize`.

    Any thread may call any method.

    >>> optimizer = Optimizer([(-5, 5)] * 3, budget=300, seed=0)
    >>> while not optimizer.done:
    ...     x = optimizer.ask()
    ...     optimizer.tell(x, (x**2).sum(axis=1))
    >>> optimizer.result.nfev
    300
    """

    def __init__(
        self,
        bounds: Any,
        *,
        budget: int | str | None = None,
        seed: int | np.random.Generator | None = None,
        x0: ArrayLike | None = None,
        evaluated: tuple[ArrayLike, ...] | None = None,
        target: float | None = None,
        integrality: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        noisy: bool | None = None,
        batch: int = 1,
        journal: str | os.PathLike[str] | None = None,
        pipeline: str | Pipeline | None = None,
        policy: str | os.PathLike[str] | Policy = "default",
        controller: bool | str | Callable[..., Any] | None = None,
    ) -> None:
        self._study = Study(
            Space(bounds, integrality, log_scale),
            PipelineSolver(SolverOptions(pipeline, policy, controller)),
            budget=budget,
            seed=seed,
            x0=x0,
            evaluated=evaluated,
            target=target,
            batch=batch,
            noisy=noisy,
            journal=journal,
        )
        self._closed = self._failed = False
        self._lock = threading.RLock()
        self._index_batch()

    @property
    def done(self) -> bool:
        return self._closed

    @property
    def result(self) -> "OptimizeResult":
        """The best of all that was told so far."""
        with self._lock:
            return self._study.result(Status.ERROR if self._failed else None)

    def ask(self) -> Floats:
        """The points, one per row, that still wait for their costs. New ones come once these are all told."""
        with self._lock:
            self._require_open()
            return self._study.points[self._study.waiting]

    def tell(self, x: ArrayLike, y: ArrayLike, constraints: ArrayLike | None = None) -> None:
        """Give the costs `y` of asked points `x`: one, some or all of them, in any order. NaN marks a failure.

        `constraints` holds each point's constraint values, feasible where >= 0. A refused call changes nothing.
        """
        with self._lock:
            self._tell(x, y, constraints)

    def _tell(self, x: ArrayLike, y: ArrayLike, constraints: ArrayLike | None) -> None:
        self._require_open()
        points = read_rows("x", x, self._study.points.shape[1])
        values = read_values(len(points), y, constraints)
        if not len(points):
            return
        self._study.accept(self._rows_of(points), values)
        try:
            if self._study.move_on():
                self._index_batch()
        except BaseException:
            self._failed = True
            self.close()
            raise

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

    def _require_open(self) -> None:
        if self._closed:
            raise InputError("the search is over; loop `while not optimizer.done`, then read `optimizer.result`")

    def _index_batch(self) -> None:
        self._rows: dict[bytes, list[int]] = defaultdict(list)
        for row, key in enumerate(_point_keys(self._study.points)):
            self._rows[key].append(row)
        if self._study.episode.done:
            self.close()

    def _rows_of(self, points: Floats) -> Ints:
        waiting, rows = self._study.waiting.copy(), []
        for position, key in enumerate(_point_keys(points)):
            row = next((row for row in self._rows.get(key, ()) if waiting[row]), None)
            if row is None:
                cause = (
                    "was told already" if key in self._rows else "is not in the batch that ask() gave, digit for digit"
                )
                raise InputError(f"point {position} of x {cause}; nothing of this call was recorded")
            waiting[row] = False
            rows.append(row)
        return np.array(rows)


def _point_keys(points: Floats) -> list[bytes]:
    return [point.tobytes() for point in points + 0.0]  # The sum turns -0.0 into 0.0.
