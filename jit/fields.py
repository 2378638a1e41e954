"""Assigns and compares many fields of two structs at once, which a kernel cannot do by their names."""

from collections.abc import Callable, Iterable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .structs import Struct


def field_names(declared: type[Struct], arrays_only: bool = False) -> list[str]:
    fields = declared.layout.field_dict
    return [name for name, kind in fields.items() if isinstance(kind, types.Array) or not arrays_only]


def _get(context: Any, builder: Any, struct: Any, value: Any, name: str) -> Any:
    return context.get_getattr(struct, name)(context, builder, struct, value, name)


def _copy(array: Any) -> Any:
    return array.copy()


def assigner(names: Iterable[str], copy: bool = False) -> Callable[[Any, Any], None]:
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


def comparer(label: str, names: Iterable[str]) -> Callable[[Any, Any], None]:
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
