"""Eight float64 as one value, for loops too short for LLVM to vectorise with profit.

Each lane is rounded as a lone float64 would be. On processors with narrower vectors LLVM splits them.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .intrinsics import address_of

LANES = 8
_FLOATS, _WORDS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("arraytree.lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _define(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _context: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(function, _LanesType, _LanesType)(lambda _c, builder, _s, args: getattr(builder, instruction)(*args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INDICES, None))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def spread(_typing: Any, _value: Any) -> Any:
    return _lanes(types.float64), lambda _context, builder, _signature, args: _spread(builder, args[0])


@intrinsic
def load_sides(_typing: Any, array: Any, index: Any, _origin: Any, _total: Any) -> Any:
    """With left = array[index:index + LANES] - origin in int64: left and total - left, as floats."""
    result = types.UniTuple(_lanes, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.load(address_of(context, builder, signature, args, _WORDS), align=8)
        left = builder.sub(words, _spread(builder, args[2]))
        right = builder.sub(_spread(builder, args[3]), left)
        return context.make_tuple(builder, result, [builder.sitofp(side, _FLOATS) for side in (left, right)])

    return result(array, index, types.int64, types.int64), emit


@intrinsic
def store_lanes(_typing: Any, array: Any, index: Any, _values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], address_of(context, builder, signature, args, _FLOATS), align=8)
        return context.get_dummy_value()

    return types.void(array, index, _lanes), emit


@intrinsic
def raise_lanes(_typing: Any, _best: Any, _values: Any, _count: Any) -> Any:
    """`best`, with each of its first `count` lanes raised to that of `values`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        counted = builder.icmp_signed("<", ir.Constant(_WORDS, list(range(LANES))), _spread(builder, args[2]))
        return builder.select(counted, _larger(builder, args[1], args[0]), args[0])

    return _lanes(_lanes, _lanes, types.int64), emit


@intrinsic
def highest_lane(_typing: Any, _values: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values = args[0]
        for distance in (4, 2, 1):
            partners = ir.Constant(_INDICES, [lane ^ distance for lane in range(LANES)])
            values = _larger(builder, values, builder.shuffle_vector(values, values, partners))
        return builder.extract_element(values, ir.IntType(32)(0))

    return types.float64(_lanes), emit


def _comparison(operation: str) -> Any:
    """An intrinsic (array, index, value): a bit for each of array[index:index + LANES] that compares so."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(address_of(context, builder, signature, args, _FLOATS), align=8)
        passed = builder.fcmp_ordered(operation, values, _spread(builder, args[2]))
        return builder.zext(builder.bitcast(passed, ir.IntType(LANES)), ir.IntType(64))

    def compare(_typing: Any, array: Any, index: Any, _value: Any) -> Any:
        return types.int64(array, index, types.float64), emit

    return intrinsic(compare)


lanes_equal, lanes_under = _comparison("=="), _comparison("<")
