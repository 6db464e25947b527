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
SWEPT_ROWS = 512  # enough vectors that none waits for its own last rule, and few enough to stay in registers
RULE_WORDS = 5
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
def sweep(_typing: Any, bins: Any, start: Any, _rows: Any, rules: Any, first: Any, _count: Any, labels: Any) -> Any:
    """Label SWEPT_ROWS rows of bins [columns * rows] from `start` on, by `count` rules from word `first` on.

    A rule is (column, lowest, span, old, new): where the label is `old`, and the column's bin lies from `lowest` to
    `lowest + span`, it becomes `new`. Labels are bytes, and start as 0.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, narrow = (ir.VectorType(ir.IntType(bits), SWEPT_ROWS) for bits in (bins.dtype.bitwidth, 8))
        word, origin = ir.IntType(64), address_of(context, builder, signature, args, wide.element)
        words = address_of(context, builder, signature, args, ir.IntType(32), 3)
        held = cgutils.alloca_once_value(builder, ir.Constant(narrow, None))
        with cgutils.for_range(builder, args[5]) as loop:
            rule = builder.gep(words, [builder.mul(loop.index, word(RULE_WORDS))])
            column, *fields = (builder.load(builder.gep(rule, [word(field)])) for field in range(RULE_WORDS))
            lowest, span, old, new = (
                repeated(builder, builder.trunc(field, kind.element), SWEPT_ROWS)
                for field, kind in zip(fields, (wide, wide, narrow, narrow), strict=True)
            )
            address = builder.gep(origin, [builder.mul(builder.zext(column, word), args[2])])
            values, own = builder.load(builder.bitcast(address, wide.as_pointer()), align=1), builder.load(held)
            # One comparison, of a saturating difference, is faster than two.
            above = builder.sub(values, lowest)
            excess = builder.sub(builder.select(builder.icmp_unsigned(">", above, span), above, span), span)
            other = builder.xor(own, old)
            misses = builder.or_(excess, other if wide == narrow else builder.zext(other, wide))
            builder.store(builder.select(builder.icmp_unsigned("==", misses, ir.Constant(wide, None)), new, own), held)
        into = context.make_array(labels)(context, builder, args[6]).data
        builder.store(builder.load(held), builder.bitcast(into, narrow.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(bins, start, types.int64, rules, first, types.int64, labels), emit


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
