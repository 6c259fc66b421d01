"""Rows of numbers, held whole in vector registers.

numba's own loops keep running sums in memory, which makes the ranker's products several times slower.
Where a function takes lanes, a float32 stands for that value in every lane.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

from nextclick_models.base.compiled import Array

_CACHE_LINE = 64
_FAST = ("fast",)
# LLVM takes a vector apart lane by lane unless its width is a power of two.
_PART = ir.VectorType(ir.FloatType(), 16)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Begins on a cache line, which numpy's arrays do not. A load that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    whole = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -whole.ctypes.data % _CACHE_LINE
    return np.ndarray(shape, dtype, whole, start)


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes({width})")


def _parts(kind: _Lanes) -> Any:
    return ir.ArrayType(_PART, kind.width // _PART.count)


extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _parts(kind))
)


def _addresses(context: Any, builder: Any, matrix: Any, arguments: Any, kind: _Lanes) -> list[Any]:
    data, row = context.make_array(matrix)(context, builder, arguments[0]).data, arguments[1]
    first = builder.bitcast(builder.gep(data, [builder.mul(row, row.type(kind.width))]), _PART.as_pointer())
    return [builder.gep(first, [row.type(part)]) for part in range(_parts(kind).count)]


def loader(width: int) -> Any:
    """Makes `load(matrix, row)` for matrices of this width, a multiple of 16."""
    kind = _Lanes(width)

    def load(_: Any, matrix: Any, row: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            addresses = _addresses(context, builder, matrix, arguments, kind)
            return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

        return kind(matrix, types.intp), build

    return extending.intrinsic(load)


def _store(_: Any, matrix: Any, row: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for part, address in enumerate(_addresses(context, builder, matrix, arguments, value)):
            builder.store(builder.extract_value(arguments[2], part), address, align=4)

    return types.void(matrix, types.intp, value), build


def _everywhere(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.count)(None))


def _lanewise(operands: tuple[Any, ...], operation: Any, *, add_up: bool = False) -> Any:
    kind = next(operand for operand in operands if isinstance(operand, _Lanes))

    def parts_of(builder: Any, given: Any, value: Any) -> Any:
        if given == kind:
            return cgutils.unpack_tuple(builder, value)
        return [_everywhere(builder, _PART, value)] * _parts(kind).count

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        columns = [parts_of(builder, *pair) for pair in zip(operands, arguments, strict=True)]
        results = [operation(builder, *parts) for parts in zip(*columns, strict=True)]
        return _add_up(builder, results) if add_up else cgutils.pack_array(builder, results)

    taken = (kind if operand == kind else types.float32 for operand in operands)
    return (types.float32 if add_up else kind)(*taken), build


def _add_up(builder: Any, parts: list[Any]) -> Any:
    signature = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _PART])
    total = cgutils.get_or_insert_function(builder.module, signature, "llvm.vector.reduce.fadd.v16f32")
    folded = reduce(lambda x, y: builder.fadd(x, y, flags=_FAST), parts)
    return builder.call(total, [ir.FloatType()(0), folded], fastmath=_FAST)


def _times(builder: Any, x: Any, y: Any) -> Any:
    return builder.fmul(x, y, flags=_FAST)


def _multiply(_: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), _times)


def _dot(_: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), _times, add_up=True)


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise((a, b, c), lambda builder, x, y, z: builder.fadd(_times(builder, x, y), z, flags=_FAST))


def _where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is positive, else zero."""
    zero = _PART(None)
    return _lanewise(
        (test, value), lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, zero), y, zero)
    )


def _holds(_: Any, row: Any, value: Any) -> Any:
    """Whether a row of sixteen uint32 holds the value."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, bits = ir.VectorType(cgutils.int32_t, _PART.count), ir.IntType(_PART.count)
        data = context.make_array(row)(context, builder, arguments[0]).data
        values = builder.load(builder.bitcast(data, kind.as_pointer()), align=4)
        equal = builder.icmp_unsigned("==", values, _everywhere(builder, kind, arguments[1]))
        return builder.icmp_unsigned("!=", builder.bitcast(equal, bits), bits(0))

    return types.boolean(row, types.uint32), build


holds: Any = extending.intrinsic(_holds)
store: Any = extending.intrinsic(_store)
multiply: Any = extending.intrinsic(_multiply)
multiply_add: Any = extending.intrinsic(_multiply_add)
where_positive: Any = extending.intrinsic(_where_positive)
dot: Any = extending.intrinsic(_dot)
