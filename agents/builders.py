"""One face for the methods that build routes and trees."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from ..problems.kinds import ROUTES, TREES, Construction, Kind
from .building import Built

_HOMES = {ROUTES: ".routing.solver", TREES: ".trees.solver"}


@dataclass(frozen=True)
class Builder:
    kind: Kind
    method: Any  # as the kind's `read_method` returns it
    device: str

    def build(self, problem: Construction, budget: int, seed: int) -> Built:
        built: Built = _solving(self.kind).solve(problem, self.method, budget, seed, self.device)
        return built

    @property
    def settings(self) -> dict[str, Any]:
        """Whatever decides the result. Only trees whose `cost` is the same can be ranked against each other."""
        method = self.method
        cost = {"cost": f"size={method.size:g}, updates={method.updates:g}"} if self.kind == TREES else {}
        return dict(method.settings) | cost

    def ready(self) -> AbstractContextManager[None]:
        """Does the slow imports before any clock starts, and keeps torch to one thread."""
        _solving(self.kind)
        if not (self.method.rate if self.kind == TREES else self.method.pipeline != "nearest"):
            return nullcontext()
        from .nn.optimizer import Descent, one_torch_thread

        if self.kind == TREES:
            Descent({"probe": np.zeros(1)}, 1.0)  # The first optimizer imports much of torch.
        return one_torch_thread()


def read_builder(kind: Kind, pipeline: str | None, policy: str | PathLike[str], device: str) -> Builder:
    return Builder(kind, _solving(kind).read_method(pipeline, policy), device)


def _solving(kind: Kind) -> Any:
    return import_module(_HOMES[kind], __package__)
