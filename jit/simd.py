"""Packs: 32 bytes of adjacent numbers in a matrix's row, which kernels add and multiply as one.

LLVM's own vectoriser spends most of a short loop on its checks and its remainder. Code that is written in packs has
neither, so its rows must be padded to whole packs. LLVM lowers them to the vector instructions that the machine has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_BITS = 256


class Pack(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, _BITS // dtype.bitwidth
        super().__init__(f"Pack({dtype})")


@register_model(Pack)
class _PackModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pack: Pack) -> None:
        super().__init__(manager, pack, ir.VectorType(manager.lookup(pack.dtype).get_value_type(), pack.count))


def _pointer(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """To `count` numbers from `matrix[row, column]` on. They are checked only under NUMBA_BOUNDSCHECK."""
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, args[0])
    if context.enable_boundscheck:
        last = builder.add(args[2], cgutils.intp_t(count - 1))
        for index, axis in ((args[1], 0), (args[2], 1), (last, 1)):
            cgutils.do_boundscheck(context, builder, index, builder.extract_value(matrix.shape, axis), axis)
    return cgutils.get_item_pointer(context, builder, kind, matrix, args[1:3])


def _pack_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pack = Pack(signature.args[0].dtype)
    first = _pointer(context, builder, signature, args, pack.count)
    return builder.bitcast(first, context.get_value_type(pack).as_pointer())


def _repeated(context: Any, builder: Any, value: Any, kind: Any, pack: Pack) -> Any:
    if kind == pack:
        return value
    blank = ir.Constant(context.get_value_type(pack), None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, pack.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(cgutils.int32_t, pack.count), None))


@intrinsic  # type: ignore[untyped-decorator]
def pack_size(_: Any, matrix: Any) -> Any:
    return types.intp(matrix), lambda *_: cgutils.intp_t(Pack(matrix.dtype).count)


@intrinsic  # type: ignore[untyped-decorator]
def zero_pack(_: Any, matrix: Any) -> Any:
    pack = Pack(matrix.dtype)
    return pack(matrix), lambda context, *_: ir.Constant(context.get_value_type(pack), None)


@intrinsic  # type: ignore[untyped-decorator]
def get_pack(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The pack that begins at `matrix[row, column]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pack_pointer(context, builder, signature, args), align=4)

    return Pack(matrix.dtype)(matrix, types.intp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def set_pack(_: Any, matrix: Any, row: Any, column: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _pack_pointer(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, Pack(matrix.dtype)), emit


@intrinsic  # type: ignore[untyped-decorator]
def get_number(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column]`, without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, 1))

    return matrix.dtype(matrix, types.intp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each of four packs. Adding neighbours in two packs at once takes a third of the instructions."""
    result = types.UniTuple(a.dtype, 4)

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        def add(left: Any, right: Any, places: list[int], distance: int) -> Any:
            mask = ir.VectorType(cgutils.int32_t, len(places))
            parts = (builder.shuffle_vector(left, right, mask([at + by for at in places])) for by in (0, distance))
            return builder.fadd(*parts)

        pairs = [0, 2, 8, 10, 4, 6, 12, 14] if a.count == 8 else [0, 4, 2, 6]  # as x86's horizontal additions take them
        first, second = add(args[0], args[1], pairs, 1), add(args[2], args[3], pairs, 1)
        if a.count == 8:
            halves = add(first, second, pairs, 1)
            sums = add(halves, halves, [0, 1, 2, 3], 4)
        else:
            sums = add(first, second, [0, 1, 4, 5], 2)
        numbers = [builder.extract_element(sums, cgutils.int32_t(place)) for place in range(4)]
        return context.make_tuple(builder, result, numbers)

    return result(a, a, a, a), emit


def _define(operation: Any, instruction: str) -> None:
    """With a pack on the right, and a like pack or a number on the left."""

    def result(left: Any, right: Any) -> Any:
        return right if isinstance(right, Pack) and (left == right or isinstance(left, types.Float)) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _repeated(context, builder, args[0], *signature.args)
        return getattr(builder, instruction)(left, args[1], flags=("contract",))

    type_callable(operation)(lambda _: result)
    lower_builtin(operation, Pack, Pack)(emit)
    lower_builtin(operation, types.Float, Pack)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
