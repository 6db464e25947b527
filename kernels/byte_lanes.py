"""Vector operations on the bins of SWEPT_ROWS rows at once. On processors with narrower vectors LLVM splits them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .intrinsics import address_of, data_pointer, repeated

SWEPT_ROWS = 512  # enough to repay reading a split, and few enough that a tree's columns stay in L1
SET_BYTES = 32  # a bit for each value of a byte
_STEP = 64  # rows in one operation
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def _vector_at(builder: Any, start: Any, offset: Any, lanes: int, element: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), ir.VectorType(element, lanes).as_pointer())


def _chooser(leaf_inside: bool, leaf_outside: bool, appends: bool = False) -> Any:
    """An intrinsic (bins, start, lowest, span, labels, into, inside, outside) for the rows from bins[start] on.

    It fills labels[into:] from `inside` where a bin lies from `lowest` to `lowest + span`, which may wrap around, and
    elsewhere from `outside`. Each of those is a leaf's label, or else a place in `labels`.
    If it `appends`, the choice becomes the lowest bit of the label that is there.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = ir.IntType(signature.args[0].dtype.bitwidth)
        bins = address_of(context, builder, signature, args, element)
        labels, half = data_pointer(context, builder, signature.args[4], args[4]), _WORD(1 << element.width - 1)
        # With the top bit flipped, a signed comparison serves, which is the only kind that AVX2 has.
        shift, limit = (
            repeated(builder, builder.trunc(word, element), _STEP)
            for word in (builder.sub(half, args[2]), builder.add(half, args[3]))
        )

        def labels_at(place: Any, offset: int) -> Any:
            return _vector_at(builder, builder.gep(labels, [place]), _WORD(offset), _STEP, _BYTE)

        def side(word: Any, is_leaf: bool, offset: int) -> Any:
            if is_leaf:
                return repeated(builder, builder.trunc(word, _BYTE), _STEP)
            return builder.load(labels_at(word, offset), align=1)

        for offset in range(0, SWEPT_ROWS, _STEP):
            values = builder.load(_vector_at(builder, bins, _WORD(offset), _STEP, element), align=1)
            beyond = builder.icmp_signed(">", builder.add(values, shift), limit)
            chosen = builder.select(beyond, side(args[7], leaf_outside, offset), side(args[6], leaf_inside, offset))
            if appends:
                earlier = side(args[5], False, offset)
                chosen = builder.add(builder.add(earlier, earlier), chosen)
            builder.store(chosen, labels_at(args[5], offset), align=1)
        return context.get_dummy_value()

    def choose_labels(
        _typing: Any, bins: Any, _start: Any, _low: Any, _span: Any, labels: Any, _into: Any, _in: Any, _out: Any
    ) -> Any:
        word = types.int64
        return types.void(bins, word, word, word, labels, word, word, word), emit

    return intrinsic(choose_labels)


choose_leaves, choose_leaf_or_subtree = _chooser(True, True), _chooser(True, False)
choose_subtrees, append_bit = _chooser(False, False), _chooser(True, True, appends=True)


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """table[indices], written lane by lane. LLVM knows this for a shuffle of bytes."""
    found = ir.Constant(indices.type, ir.Undefined)
    for lane in map(ir.IntType(32), range(indices.type.count)):
        index = builder.zext(builder.extract_element(indices, lane), _WORD)
        found = builder.insert_element(found, builder.extract_element(table, index), lane)
    return found


@intrinsic
def find_members(_typing: Any, bins: Any, _start: Any, sets: Any, _at: Any, into: Any, _place: Any) -> Any:
    """into[place + i] is 0 unless the SET_BYTES from sets[at] have the bit of bins[start + i], which is under 256."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element, narrow = ir.IntType(bins.dtype.bitwidth), ir.VectorType(_BYTE, SET_BYTES)
        source = address_of(context, builder, signature, args, element)
        target = address_of(context, builder, signature, args, _BYTE, 4)
        members = builder.load(address_of(context, builder, signature, args, narrow, 2), align=1)
        bits = ir.Constant(narrow, [1 << lane % 8 for lane in range(SET_BYTES)])
        with cgutils.for_range_slice(builder, _WORD(0), _WORD(SWEPT_ROWS), _WORD(SET_BYTES)) as (offset, _):
            values = builder.load(_vector_at(builder, source, offset, SET_BYTES, element), align=1)
            values = values if element == _BYTE else builder.trunc(values, narrow)
            byte = _look_up(builder, members, builder.lshr(values, ir.Constant(narrow, [3] * SET_BYTES)))
            bit = _look_up(builder, bits, builder.and_(values, ir.Constant(narrow, [7] * SET_BYTES)))
            builder.store(builder.and_(byte, bit), _vector_at(builder, target, offset, SET_BYTES, _BYTE), align=1)
        return context.get_dummy_value()

    return types.void(bins, types.int64, sets, types.int64, into, types.int64), emit
