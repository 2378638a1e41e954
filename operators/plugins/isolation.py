"""A plug-in works on a copy of its island, so that nothing it writes reaches the engine's own account.

Afterwards the fields that are an operator's to set are taken over. A change to any other is an error.
"""

from typing import Any

import numpy as np

from ...jit.fields import assigner, comparer, field_names
from ...jit.kernels import kernel
from ...jit.structs import Proxy, new
from ..engine.island import Island, Shared

_OPERATORS_FIELDS = (
    *("x", "cost", "trial", "trial_cost", "trial_values", "size", "origin", "radius", "scale", "rate", "gain"),
    *("archive", "archived", "frame", "hint", "hint_covariance", "hint_weight", "confidence", "retired"),
)
_ENGINES_FIELDS = tuple(name for name in field_names(Island) if name not in (*_OPERATORS_FIELDS, "shared", "rng"))
_SMALL_FIELDS = ("best_x", "best_values", "integer_steps", "choices", "islands")

# Copying these would cost more than most operators do, so they are copied only for one that reads them.
LARGE_FIELDS = tuple(name for name in field_names(Shared, arrays_only=True) if name not in _SMALL_FIELDS)


_assign_island, _assign_shared = assigner(field_names(Island)), assigner(field_names(Shared))
_assign_operators_fields = assigner(_OPERATORS_FIELDS)
_copy_island_arrays = assigner(("best_x", "trial_ids"), copy=True)
_copy_small_arrays = assigner(_SMALL_FIELDS, copy=True)
_copy_large_arrays = assigner(LARGE_FIELDS, copy=True)
_compare_island = comparer("island", _ENGINES_FIELDS)
# `best_frame` may be the island's own `frame`, and then changes with it.
_compare_shared = comparer("island.shared", [name for name in field_names(Shared) if name != "best_frame"])


@kernel
def copy_island(island: Island, large_fields_too: bool) -> Island:
    copy, shared = new(Island), new(Shared)
    _assign_island(copy, island)
    _copy_island_arrays(copy, island)
    _assign_shared(shared, island.shared)
    _copy_small_arrays(shared, island.shared)
    if large_fields_too:
        _copy_large_arrays(shared, island.shared)
    copy.shared = shared
    return copy


@kernel
def take_over(island: Island, copy: Island) -> None:
    _compare_shared(island.shared, copy.shared)
    _compare_island(island, copy)
    _assign_operators_fields(island, copy)
    # The trials must stay as they are evaluated, whoever has kept a view of them.
    island.trial = copy.trial.copy()


class PlainCopy(Proxy):
    """A copy as plain Python sees it. A large field is copied when it is first read."""

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        if isinstance(value, Proxy):
            value = self.__dict__[name] = self.of(value)
        elif name in LARGE_FIELDS and isinstance(value, np.ndarray):
            setattr(self, name, value)  # Assigning copies.
            value = self.__dict__[name] = super().__getattr__(name)
        return value

    def prepare_for_kernel(self) -> None:
        shared = self.shared if self.is_a(Island) else self
        for name in LARGE_FIELDS:
            getattr(shared, name)
