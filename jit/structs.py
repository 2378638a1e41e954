"""Compiled structs, and calls through an address. Every unchecked cast of the engine is here.

The engine's tables hold plain addresses, so no pipeline compiles anything. Whoever stores an address keeps its
owner alive.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Protocol, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numba import from_dtype, njit, typeof, types
from numba.core import cgutils, imputils
from numba.core.typing.templates import AttributeTemplate
from numba.experimental import structref
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
)
from numpy.typing import NDArray

from .kernels import kernel

REAL, COUNT, FLAG = types.float64, types.int64, types.boolean
VECTOR, MATRIX, INDICES = types.float64[::1], types.float64[:, ::1], types.int64[::1]
ANSWER = types.Optional(types.int64)

# Annotations for arrays in a struct.
Vector: TypeAlias = Annotated[NDArray[np.float64], VECTOR]
Matrix: TypeAlias = Annotated[NDArray[np.float64], MATRIX]
Indices: TypeAlias = Annotated[NDArray[np.int64], INDICES]

Declared = TypeVar("Declared")
Row = TypeVar("Row", covariant=True)

_PLAIN_TYPES = {float: REAL, int: COUNT, bool: FLAG, np.random.Generator: typeof(np.random.default_rng(0))}
_MEMINFO_DATA_WORD = 3  # After the reference count, the destructor and its argument.


class Layout(types.StructRef):  # type: ignore[misc]
    """The Numba type of a struct with named fields."""


register_model(Layout)(models.StructRefModel)


# Numba's own field access needs reference counting, which bare kernels do without.
@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = Layout

    def generic_resolve(self, struct: Any, name: str) -> Any:
        return struct.field_dict.get(name)


def _fields(context: Any, builder: Any, struct: Any, value: Any) -> Any:
    meminfo = cgutils.create_struct_proxy(struct)(context, builder, value=value).meminfo
    words = builder.bitcast(meminfo, cgutils.voidptr_t.as_pointer())
    data = builder.load(cgutils.gep_inbounds(builder, words, _MEMINFO_DATA_WORD))
    payload = builder.bitcast(data, context.get_value_type(struct.get_data_type()).as_pointer())
    return cgutils.create_struct_proxy(struct.get_data_type())(context, builder, ref=payload)


@lower_getattr_generic(Layout)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, struct: Any, value: Any, name: str) -> Any:
    field = _fields(context, builder, struct, value)[list(struct.field_dict).index(name)]
    return imputils.impl_ret_borrowed(context, builder, struct.field_dict[name], field)


@lower_setattr_generic(Layout)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct = signature.args[0]
    kind, place = struct.field_dict[name], list(struct.field_dict).index(name)
    fields, value = _fields(context, builder, struct, args[0]), context.cast(builder, args[1], signature.args[1], kind)
    if context.data_model_manager[kind].contains_nrt_meminfo():
        context.nrt.incref(builder, kind, value)
        context.nrt.decref(builder, kind, fields[place])
    fields[place] = value


class Proxy(structref.StructRefProxy):  # type: ignore[misc]
    """A compiled struct seen from Python. Its arrays are views: writing to one changes the struct."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        self._field_type(name)
        return _accessors(name)[0](self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in structref.StructRefProxy.__slots__:
            return object.__setattr__(self, name, value)
        kind = self._field_type(name)
        if isinstance(kind, types.Array):
            value = np.array(value, dtype=str(kind.dtype), order="C")
            if value.ndim != kind.ndim:
                raise ValueError(f"`{name}` must have {kind.ndim} dimensions, not shape {value.shape}")
        else:
            value = {REAL: float, COUNT: int, FLAG: bool}[kind](value)
        _accessors(name)[1](self, value)

    @classmethod
    def of(cls, struct: Any) -> Any:
        """The same struct, seen through this class."""
        return cls._numba_box_(struct._type, struct._meminfo)

    def is_a(self, declared: "type[Struct]") -> bool:
        return bool(self._type == declared.layout)

    def prepare_for_kernel(self) -> None:
        """Called before a user's compiled code gets the struct, whose reads do not pass through this class."""

    def _field_type(self, name: str) -> Any:
        if name.startswith("_") or name not in self._type.field_dict:
            raise AttributeError(f"there is no field `{name}`")
        return self._type.field_dict[name]


structref.define_boxing(Layout, Proxy)


class Table(Protocol[Row]):
    """An array of records, as kernels use it. Python makes one with `np.zeros(count, Row.dtype)`."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Row: ...


class Record:
    """Its subclass's annotated numbers become the `dtype` of one row of a `Table`."""

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype(list(annotated_fields(cls).items()), align=True)


class _StructClass(type):
    layout: Any


class Struct(metaclass=_StructClass):
    """Its subclass's annotated fields, inherited ones too, become the `layout` of a compiled struct.

    A kernel makes one with `new(Subclass)`. Python gets a `Proxy` that has the same fields.
    """

    def __init_subclass__(cls) -> None:
        cls.layout = layout(annotated_fields(cls))


@typeof_impl.register(_StructClass)  # type: ignore[untyped-decorator]
def _type_of_class(declared: _StructClass, _: Any) -> Any:
    return types.TypeRef(declared.layout)


def annotated_fields(declared: type) -> dict[str, Any]:
    hints = get_type_hints(declared, include_extras=True)
    return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}


def layout(fields: Mapping[str, Any]) -> Any:
    """The Numba type of a struct with these names and annotations."""
    return Layout([(name, _numba_type(annotation)) for name, annotation in fields.items()])


def record_type(dtype: np.dtype[np.void]) -> Any:
    return from_dtype(dtype)


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is Table:
        return record_type(get_args(annotation)[0].dtype)[::1]
    return _PLAIN_TYPES.get(annotation) or annotation.layout


@cache
def _accessors(name: str) -> tuple[Callable[[Any], Any], Callable[[Any, Any], None]]:
    def read(struct: Any) -> Any:
        return _read(struct, name)

    def write(struct: Any, value: Any) -> None:
        _write(struct, name, value)

    read.__qualname__, write.__qualname__ = f"read_{name}", f"write_{name}"  # The cache goes by name.
    return kernel(read), kernel(write)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _read(_: Any, struct: Any, name: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        return context.get_getattr(struct, name.literal_value)(context, builder, struct, args[0], name.literal_value)

    return struct.field_dict[name.literal_value](struct, name), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _write(_: Any, struct: Any, name: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        context.get_setattr(name.literal_value, types.none(struct, value))(builder, (args[0], args[2]))
        return context.get_dummy_value()

    return types.none(struct, name, value), emit


@intrinsic  # type: ignore[untyped-decorator]
def address_of(_: Any, struct: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        fields = cgutils.create_struct_proxy(struct)(context, builder, value=args[0])
        return builder.ptrtoint(fields.meminfo, cgutils.intp_t)

    return types.intp(struct), emit


@intrinsic  # type: ignore[untyped-decorator]
def _borrow(_: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        fields = cgutils.create_struct_proxy(kind.instance_type)(context, builder)
        fields.meminfo = builder.inttoptr(args[0], fields.meminfo.type)
        return imputils.impl_ret_borrowed(context, builder, kind.instance_type, fields._getvalue())

    return kind.instance_type(address, kind), emit


new: Callable[[type[Declared]], Declared] = structref.new
"""A zeroed struct."""

borrow: Callable[[int, type[Declared]], Declared] = _borrow
"""The struct at an address. Unchecked: it must have been made with that class."""


def _caller(returned: Any) -> Any:
    """`(address, arguments)` calls the kernel at an `entry_address`. A struct or record may be given by its address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention, kinds = context.call_conv, signature.args[1].types
        function = builder.inttoptr(args[0], convention.get_function_type(returned, kinds).as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, answer = convention.call_function(builder, function, returned, kinds, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return answer

    return intrinsic(lambda _, address, arguments: (returned(address, arguments), emit))


call = _caller(COUNT)  # None comes back as 0.
call_for_matrix = _caller(MATRIX)


def entry_address(dispatcher: Any, signature: Any) -> int:
    """Compile a kernel for one signature and give the address that `call` takes."""
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[tuple(getattr(signature, "args", signature))]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def uncached_entry(function: Callable[..., Any], signature: Any) -> tuple[Any, int]:
    """Compile a function that holds addresses of this process. Gives the owner of the code, and its address."""
    dispatcher = njit(function)
    return dispatcher, entry_address(dispatcher, signature)


@kernel
def allocate(kind: Any) -> tuple[Any, int]:
    """A zeroed struct, and its address."""
    struct = structref.new(kind)
    return struct, address_of(struct)
