"""One face for the methods that build routes and trees."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from typing import Any

from ..problems.kinds import ROUTES, TREES, Construction, Kind
from .building import Built

_HOMES = {ROUTES: ".routing.solving", TREES: ".trees.solving"}


@dataclass(frozen=True)
class Builder:
    kind: Kind
    method: Any  # as the kind's `read_method` returns it
    device: str

    def build(self, problem: Construction, budget: int, seed: int) -> Built:
        built: Built = _solving(self.kind).solve(problem, self.method, budget, seed, self.device)
        return built

    def ready(self) -> AbstractContextManager[None]:
        """Does the slow imports, and keeps torch to one thread, since its sums depend on their number."""
        from .descent import one_torch_thread

        _solving(self.kind)
        return one_torch_thread()


def read_builder(kind: Kind, pipeline: str | None, policy: str | PathLike[str], device: str) -> Builder:
    return Builder(kind, _solving(kind).read_method(pipeline, policy), device)


def _solving(kind: Kind) -> Any:
    return import_module(_HOMES[kind], __package__)
