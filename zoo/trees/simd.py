"""Eight float32 lanes as one Numba value.

LLVM does not vectorise scattered updates such as `histogram[bin] += gradient` by itself. With this
type each is one instruction on AVX (two on NEON), and a kernel still reads like arithmetic.
Offsets count elements of a C-contiguous array, whatever its shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 8
# Callers leave out an intrinsic's first argument, which Numba's own type hints do not express.
intrinsic: Any = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("float32x8")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), _VECTOR.as_pointer())


def _is_flat_float32(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _broadcast(builder: Any, vector: Any, index: int) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, LANES), [index] * LANES)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset : offset + 8]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_lanes(array, types.intp), emit) if _is_flat_float32(array) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """`array.flat[offset : offset + 8] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.none(array, types.intp, _lanes), emit) if _is_flat_float32(array) else None


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), args[0], _INDEX(0))
        return _broadcast(builder, first, 0)

    return _lanes(types.float32), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """The number in one lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], args[1])

    return types.float32(_lanes, types.int32), emit


@intrinsic
def where_greater(_: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
    """`np.where(left > right, yes, no)`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


@intrinsic
def log(_: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.log.v8f32")
        return builder.call(function, args)

    return _lanes(_lanes), emit


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return _lanes(_lanes, _lanes), emit

    @overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if left == _lanes and right == _lanes:
            return lambda left, right: apply(left, right)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
