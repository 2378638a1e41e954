"""A plug-in works on a copy of its island, so that nothing it writes reaches the engine's own account.

Afterwards the fields that are an operator's to set are taken over. A change to any other is an error.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...jit.kernels import kernel
from ...jit.structs import Proxy, new
from ..engine.island import Island, Shared

_OPERATORS_FIELDS = (
    *("x", "cost", "trial", "trial_cost", "trial_values", "size", "origin", "radius", "scale", "rate", "gain"),
    *("archive", "archived", "frame", "hint", "hint_covariance", "hint_weight", "confidence", "retired"),
)
_ENGINES_FIELDS = tuple(name for name in Island.layout.field_dict if name not in (*_OPERATORS_FIELDS, "shared", "rng"))
_SHARED_ARRAYS = tuple(name for name, kind in Shared.layout.field_dict.items() if isinstance(kind, types.Array))
_SMALL_FIELDS = ("best_x", "best_values", "integer_steps", "islands")

# Copying these would cost more than most operators do, so they are copied only for one that reads them.
LARGE_FIELDS = tuple(name for name in _SHARED_ARRAYS if name not in _SMALL_FIELDS)


def _get(context: Any, builder: Any, struct: Any, value: Any, name: str) -> Any:
    return context.get_getattr(struct, name)(context, builder, struct, value, name)


def _copy(array: Any) -> Any:
    return array.copy()


def _assigner(names: Iterable[str], copy: bool = False) -> Callable[[Any, Any], None]:
    """`(target, source)` assigns these fields of one struct to another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        struct = signature.args[0]
        for name in names:
            kind = struct.field_dict[name]
            held = [_get(context, builder, struct, args[1], name)]
            if copy:
                held.append(context.compile_internal(builder, _copy, kind(kind), held))
            context.get_setattr(name, types.none(struct, kind))(builder, (args[0], held[-1]))
            for value in held:
                context.nrt.decref(builder, kind, value)
        return context.get_dummy_value()

    return intrinsic(lambda _, target, source: (types.none(target, source), emit))  # type: ignore[no-any-return]


def _numbers_differ(first: Any, second: Any) -> bool:
    return bool((first != second) & ((first == first) | (second == second)))  # NaN counts as equal to NaN.


def _arrays_differ(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return True
    changes, before, after = 0, first.flat, second.flat
    for index in range(first.size if first.ctypes.data != second.ctypes.data else 0):
        old, new = before[index], after[index]
        changes += (old != new) & ((old == old) | (new == new))
    return changes > 0


def _comparer(label: str, names: Iterable[str]) -> Callable[[Any, Any], None]:
    """`(original, copy)` raises if two structs differ in one of these fields."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        struct = signature.args[0]
        for name in names:
            kind = struct.field_dict[name]
            if not isinstance(kind, types.Array | types.Number | types.Boolean):
                raise TypeError(f"{label}.{name} cannot be kept from plug-ins: it is neither an array nor a number")
            pair = [_get(context, builder, struct, value, name) for value in args]
            differ = _arrays_differ if isinstance(kind, types.Array) else _numbers_differ
            changed = context.compile_internal(builder, differ, types.boolean(kind, kind), pair)
            for value in pair:
                context.nrt.decref(builder, kind, value)
            with cgutils.if_unlikely(builder, changed):
                message = f"{label}.{name} is the engine's, and may only be read; change a copy of it"
                context.call_conv.return_user_exc(builder, ValueError, (message,))
        return context.get_dummy_value()

    return intrinsic(lambda _, original, copy: (types.none(original, copy), emit))  # type: ignore[no-any-return]


_assign_island, _assign_shared = _assigner(Island.layout.field_dict), _assigner(Shared.layout.field_dict)
_assign_operators_fields = _assigner(_OPERATORS_FIELDS)
# `trial_values` is a view of what the caller told.
_copy_island_arrays = _assigner(("best_x", "trial_values"), copy=True)
_copy_small_arrays = _assigner(_SMALL_FIELDS, copy=True)
_copy_large_arrays = _assigner(LARGE_FIELDS, copy=True)
_compare_island = _comparer("island", _ENGINES_FIELDS)
# `best_frame` may be the island's own `frame`, and then changes with it.
_compare_shared = _comparer("island.shared", [name for name in Shared.layout.field_dict if name != "best_frame"])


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
        shared = self.shared if self._type == Island.layout else self
        for name in LARGE_FIELDS:
            getattr(shared, name)

    @classmethod
    def of(cls, struct: Any) -> Any:
        return cls._numba_box_(struct._type, struct._meminfo)
