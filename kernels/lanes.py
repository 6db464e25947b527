"""Many numbers as one value, for loops that LLVM would not vectorise with profit.

Each lane is rounded as a lone float64 would be. On processors with narrower vectors LLVM splits them.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .intrinsics import address_of, repeated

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
    return repeated(builder, value, LANES)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def broadcast(_typing: Any, _value: Any) -> Any:
    return _lanes(types.float64), lambda _context, builder, _signature, args: _spread(builder, args[0])


@intrinsic
def maximum(_typing: Any, _a: Any, _b: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda _context, builder, _signature, args: _larger(builder, *args)


def _as_floats(builder: Any, words: Any) -> Any:
    """As sitofp, which AVX2 lacks for vectors. Each half goes into the low bits of a float; only their sum rounds."""

    def spread(word: int) -> Any:
        return ir.Constant(_WORDS, [word] * LANES)

    low = builder.or_(builder.and_(words, spread(2**32 - 1)), spread(0x433 << 52))
    high = builder.xor(builder.lshr(words, spread(32)), spread(0x453 << 52 | 1 << 31))
    high = builder.fsub(builder.bitcast(high, _FLOATS), ir.Constant(_FLOATS, [2.0**84 + 2.0**63 + 2.0**52] * LANES))
    return builder.fadd(high, builder.bitcast(low, _FLOATS))


@intrinsic
def load_sides(_typing: Any, array: Any, index: Any, _origin: Any, _total: Any) -> Any:
    """With left = array[index:index + LANES] - origin in int64: left and total - left, as floats."""
    result = types.UniTuple(_lanes, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.load(address_of(context, builder, signature, args, _WORDS), align=8)
        left = builder.sub(words, _spread(builder, args[2]))
        right = builder.sub(_spread(builder, args[3]), left)
        return context.make_tuple(builder, result, [_as_floats(builder, side) for side in (left, right)])

    return result(array, index, types.int64, types.int64), emit


@intrinsic
def load_small_sides(_typing: Any, array: Any, index: Any, _origin: Any, _total: Any) -> Any:
    """The same, faster, where both are under 2^51 in size: `left` fits in the low bits of a float."""
    result = types.UniTuple(_lanes, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.load(address_of(context, builder, signature, args, _WORDS), align=8)
        rounder = ir.Constant(ir.DoubleType(), 1.5 * 2.0**52)
        shift = builder.sub(builder.bitcast(rounder, args[2].type), args[2])
        shifted = builder.bitcast(builder.add(words, _spread(builder, shift)), _FLOATS)
        left = builder.fsub(shifted, _spread(builder, rounder))
        right = builder.fsub(_spread(builder, builder.sitofp(args[3], rounder.type)), left)
        return context.make_tuple(builder, result, [left, right])

    return result(array, index, types.int64, types.int64), emit


@intrinsic
def place_bins(_typing: Any, bins: Any, index: Any, _words: Any, places: Any, place: Any, into: Any, at: Any) -> Any:
    """into[at:at + LANES] = (bins[index:index + LANES] + places[place:place + LANES]) * words, in uint32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def lanes_at(first: int, kind: Any) -> Any:
            return address_of(context, builder, signature, args, kind, first)

        narrow = builder.load(lanes_at(0, ir.VectorType(ir.IntType(bins.dtype.bitwidth), LANES)), align=1)
        cells = builder.add(builder.zext(narrow, _INDICES), builder.load(lanes_at(3, _INDICES), align=4))
        words = builder.mul(cells, _spread(builder, builder.trunc(args[2], ir.IntType(32))))
        builder.store(words, lanes_at(5, _INDICES), align=4)
        return context.get_dummy_value()

    return types.void(bins, index, types.int64, places, place, into, at), emit


@intrinsic
def copy_lanes(_typing: Any, source: Any, index: Any, into: Any, at: Any, _mask: Any) -> Any:
    """Of the 32 bytes from source[index], copy the elements that have a bit in `mask` to into[at:], then garbage."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, picks, words = _INDICES, ir.VectorType(ir.IntType(8), LANES), source.dtype.bitwidth // 32
        masks = range(1 << LANES // words)
        orders = bytearray(
            lane for mask in masks for lane in sorted(range(LANES), key=lambda n: ~mask >> n // words & 1)
        )
        table = context.insert_unique_const(builder.module, f"arraytree.orders.{words}", cgutils.make_bytearray(orders))
        order = builder.load(builder.gep(builder.bitcast(table, picks.as_pointer()), [args[4]]), align=1)
        order, picked = builder.zext(order, kind), ir.Constant(kind, ir.Undefined)
        values = builder.load(address_of(context, builder, signature, args, kind), align=1)
        for lane in map(ir.IntType(32), range(LANES)):  # LLVM knows this for one permutation
            value = builder.extract_element(values, builder.extract_element(order, lane))
            picked = builder.insert_element(picked, value, lane)
        builder.store(picked, address_of(context, builder, signature, args, kind, 2), align=1)
        return context.get_dummy_value()

    return types.void(source, index, into, at, types.int64), emit


@intrinsic
def store_lanes(_typing: Any, array: Any, index: Any, _values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], address_of(context, builder, signature, args, _FLOATS), align=8)
        return context.get_dummy_value()

    return types.void(array, index, _lanes), emit


@intrinsic
def masked_maximum(_typing: Any, _best: Any, _values: Any, _count: Any) -> Any:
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


@intrinsic
def load_lanes(_typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, signature, args, _FLOATS), align=8)

    return _lanes(array, index), emit


@intrinsic
def where(_typing: Any, _bits: Any, _yes: Any, _no: Any) -> Any:
    """Lane n of `yes` if bit n is set, and else that of `no`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        flags = builder.bitcast(builder.trunc(args[0], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        return builder.select(flags, args[1], args[2])

    return _lanes(types.int64, _lanes, _lanes), emit
