"""`memcpy` and `memchr` for arrays of bytes, which beat numba's loops severalfold. They check no bounds."""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types


def _memcpy(_: Any, out: Any, at: Any, piece: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to = context.make_array(out)(context, builder, arguments[0])
        source = context.make_array(piece)(context, builder, arguments[2])
        cgutils.raw_memcpy(builder, builder.gep(to.data, [arguments[1]]), source.data, source.nitems, 1)

    return (types.void(out, types.intp, piece), build) if out.layout == piece.layout == "C" else None


def _memchr(_: Any, whole: Any, start: Any, byte: Any) -> Any:
    """The byte's first place from `start` on, or the array's length."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, size = context.make_array(whole)(context, builder, arguments[0]), cgutils.intp_t
        kind = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, cgutils.int32_t, size])
        given = builder.gep(array.data, [arguments[1]]), arguments[2], builder.sub(array.nitems, arguments[1])
        found = builder.call(cgutils.get_or_insert_function(builder.module, kind, "memchr"), given)
        place = builder.sub(builder.ptrtoint(found, size), builder.ptrtoint(array.data, size))
        return builder.select(cgutils.is_null(builder, found), array.nitems, place)

    return (types.intp(whole, types.intp, types.int32), build) if whole.layout == "C" else None


memcpy: Any = extending.intrinsic(_memcpy)
memchr: Any = extending.intrinsic(_memchr)
