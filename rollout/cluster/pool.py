"""What every pool of workers can do, and the pool that is this process alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from .worker import TaskLost

Value = TypeVar("Value")

ATTEMPTS = 4


class Pool:
    """Runs functions in this process. `RayPool` overrides the methods down to `result`."""

    @property
    def size(self) -> int:
        """How many calls run at once. On a cluster it changes as nodes come and go."""
        return 1

    @property
    def window(self) -> int:
        """How many calls to keep in flight."""
        return 1

    def share(self, value: Any) -> Any:
        """A handle that arrives as `value` when passed as an argument. Calls must not change the value."""
        return value

    def submit(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
        apart: bool = False,
    ) -> Any:
        """Start a call and return its ticket. With `apart` it gets its own process, whose death can be explained."""
        return lambda: function(*arguments)

    def wait(self, tickets: list[Any], timeout: float | None = None) -> list[Any]:
        """Some tickets whose results are ready; none if the timeout passes first."""
        return tickets[:1]

    def result(self, ticket: Any) -> Any:
        """What the call returned. Raises what it raised, or `TaskLost` if its process died."""
        return ticket()

    def as_completed(
        self, function: Callable[..., Value], argument_tuples: Iterable[Sequence[Any]], **options: Any
    ) -> Iterator[tuple[int, Value]]:
        """Yield (index, result) as calls end, with `submit`'s options. One whose process dies gets `ATTEMPTS` tries."""
        waiting = enumerate(argument_tuples)
        flying: dict[Any, tuple[int, Sequence[Any], int]] = {}

        def launch(index: int, arguments: Sequence[Any], attempt: int) -> None:
            flying[self.submit(function, arguments, **options)] = index, arguments, attempt

        while True:
            for index, arguments in islice(waiting, max(self.window - len(flying), 0)):
                launch(index, arguments, 1)
            if not flying:
                return
            for ticket in self.wait(list(flying), timeout=1):
                index, arguments, attempt = flying.pop(ticket)
                try:
                    value = self.result(ticket)
                except TaskLost:
                    if attempt == ATTEMPTS:
                        raise
                    launch(index, arguments, attempt + 1)
                else:
                    yield index, value

    def map(
        self, function: Callable[..., Value], argument_tuples: Iterable[Sequence[Any]], **options: Any
    ) -> list[Value]:
        """`function(*arguments)` for each tuple, in order."""
        results = dict(self.as_completed(function, argument_tuples, **options))
        return [results[index] for index in range(len(results))]
