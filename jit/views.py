"""Slices for the innermost loops of kernels."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def span(_: Any, array: Any, start: Any, size: Any) -> Any:
    """`array[start : start + size]`, without the clipping and counting that cost more than a small function does.

    It is checked only under NUMBA_BOUNDSCHECK, and does not keep the array alive.
    """

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        if context.enable_boundscheck:
            ends = builder.add(view.nitems, cgutils.intp_t(1))
            cgutils.do_boundscheck(context, builder, builder.add(args[1], args[2]), ends)
        view.data = builder.gep(view.data, [args[1]])
        view.nitems = args[2]
        view.shape = builder.insert_value(view.shape, args[2], 0)
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array, types.int64, types.int64), emit
