"""One number for each shortlisted candidate, held in vector registers.

numba's own loops keep running sums in memory, which makes the ranker's products several times slower.
"""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

LANES = 64

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()
extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = builder.gep(matrix.data, [builder.mul(arguments[1], arguments[1].type(LANES))])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _load(_: Any, matrix: Any, row: Any) -> Any:
    """A row of a float32 matrix that is LANES wide."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(matrix, types.intp), build


def _store(_: Any, matrix: Any, row: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, _lanes), build


def _same(_: Any, value: Any) -> Any:
    """One value in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _lanes(types.float32), build


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(builder.fmul(*arguments[:2], flags=_FAST), arguments[2], flags=_FAST)

    return _lanes(_lanes, _lanes, _lanes), build


def _where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is positive, else zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered(">", arguments[0], _VECTOR(None)), arguments[1], _VECTOR(None)
        )

    return _lanes(_lanes, _lanes), build


def _dot(_: Any, a: Any, b: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add_up = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(
            add_up, [ir.FloatType()(0), builder.fmul(*arguments, flags=_FAST)], fastmath=_FAST
        )

    return types.float32(_lanes, _lanes), build


load: Any = extending.intrinsic(_load)
store: Any = extending.intrinsic(_store)
same: Any = extending.intrinsic(_same)
multiply_add: Any = extending.intrinsic(_multiply_add)
where_positive: Any = extending.intrinsic(_where_positive)
dot: Any = extending.intrinsic(_dot)
