"""Rows of float32 matrices, held whole in vector registers.

numba's own loops keep running sums in memory, which makes the ranker's products several times slower.
Where a function takes lanes, a float32 stands for that value in every lane.
"""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

_FAST = ("fast",)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes({width})")


def _vector(kind: _Lanes) -> Any:
    return ir.VectorType(ir.FloatType(), kind.width)


extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _vector(kind))
)


def _address(context: Any, builder: Any, matrix: Any, arguments: Any, kind: _Lanes) -> Any:
    data = context.make_array(matrix)(context, builder, arguments[0]).data
    first = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(kind.width))])
    return builder.bitcast(first, _vector(kind).as_pointer())


def loader(width: int) -> Any:
    """Makes `load(matrix, row)` for matrices of this width."""
    kind = _Lanes(width)

    def load(_: Any, matrix: Any, row: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, matrix, arguments, kind), align=4)

        return kind(matrix, types.intp), build

    return extending.intrinsic(load)


def _store(_: Any, matrix: Any, row: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, matrix, arguments, value), align=4)

    return types.void(matrix, types.intp, value), build


def _lanewise(operands: tuple[Any, ...], operation: Any, result: Any = None) -> Any:
    kind = next(operand for operand in operands if isinstance(operand, _Lanes))

    def spread(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_vector(kind)(None), value, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.width)(None))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(operands, arguments, strict=True)
        return operation(
            builder, *(value if given == kind else spread(builder, value) for given, value in pairs)
        )

    return (result or kind)(*(kind if operand == kind else types.float32 for operand in operands)), build


def _multiply(_: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), lambda builder, x, y: builder.fmul(x, y, flags=_FAST))


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise(
        (a, b, c), lambda builder, x, y, z: builder.fadd(builder.fmul(x, y, flags=_FAST), z, flags=_FAST)
    )


def _where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is positive, else zero."""
    return _lanewise(
        (test, value),
        lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, x.type(None)), y, x.type(None)),
    )


def _dot(_: Any, a: Any, b: Any) -> Any:
    def add_up(builder: Any, x: Any, y: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), x.type])
        reduce = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{x.type.count}f32"
        )
        return builder.call(reduce, [ir.FloatType()(0), builder.fmul(x, y, flags=_FAST)], fastmath=_FAST)

    return _lanewise((a, b), add_up, types.float32)


store: Any = extending.intrinsic(_store)
multiply: Any = extending.intrinsic(_multiply)
multiply_add: Any = extending.intrinsic(_multiply_add)
where_positive: Any = extending.intrinsic(_where_positive)
dot: Any = extending.intrinsic(_dot)
