"""What an episode that builds solutions may spend: a budget of constructions, a time limit, or both."""

import math
import threading
import time
from typing import Self

from ..jit.events import CompilerListener
from .solver import SolverOptions

now = time.perf_counter


class Allowance(CompilerListener):
    """Its clock runs within a `with` block, but not during compilation.

    A time limit that comes without a budget replaces it. Results then count equal shares of the time as constructions.
    """

    def __init__(self, budget: int, options: SolverOptions) -> None:
        self._budget, self._time_limit = budget, options.time_limit or math.inf
        self.constructions = budget if options.has_budget or not options.time_limit else math.inf
        self._thread, self._compilations = threading.get_ident(), 0
        self._began = self._halted = 0.0

    def __enter__(self) -> Self:
        self.listen()
        self._began = now()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_listening()

    def on_start(self, _: object) -> None:
        if threading.get_ident() == self._thread:
            self._halted = self._halted if self._compilations else now()
            self._compilations += 1

    def on_end(self, _: object) -> None:
        if threading.get_ident() == self._thread:
            self._compilations -= 1
            self._began += 0 if self._compilations else now() - self._halted

    def is_late(self) -> bool:
        return now() - self._began >= self._time_limit

    def spent(self, done: float) -> float:
        """The share, from 0 to 1, after `done` constructions."""
        return min(max(done / self.constructions, (now() - self._began) / self._time_limit), 1.0)

    def count(self, done: float) -> int:
        """The constructions that results show for them."""
        return max(math.ceil(self._budget * self.spent(done) if self.constructions == math.inf else done), 1)
