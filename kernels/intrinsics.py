"""The few LLVM operations that numba does not offer. LLVM lowers each on every processor."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

from .contract import Gradients

ROW_COLUMNS = 32
COLUMN_CELLS = 264  # a byte's values and a cache line, so that the columns' first bins do not share a set of the cache
_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def data_pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


def address_of(context: Any, builder: Any, signature: Any, args: Any, pointee: Any, first: int = 0) -> Any:
    """The address of args[first][args[first + 1]], as a pointer to `pointee`."""
    index = context.cast(builder, args[first + 1], signature.args[first + 1], types.int64)
    element = builder.gep(data_pointer(context, builder, signature.args[first], args[first]), [index])
    return builder.bitcast(element, pointee.as_pointer())


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, lanes), None))


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_pointer_type, kind)], kind.instance_class)
    return types.CPointer(kind.dtype) if isinstance(kind, types.Array) and not config.BOUNDSCHECK else kind


@intrinsic
def pointers(_typing: Any, record: Any) -> Any:
    """A named tuple with each of its flat arrays as a bare pointer.

    A pointer has no reference count and no check for a negative index, and passes in one register.
    Under NUMBA_BOUNDSCHECK=1 the arrays stay, so that every index is checked.
    """
    result = _pointer_type(record)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def converted(kind: Any, value: Any) -> Any:
            if not isinstance(kind, types.BaseNamedTuple):
                return value if config.BOUNDSCHECK else data_pointer(context, builder, kind, value)
            fields = [converted(field, builder.extract_value(value, i)) for i, field in enumerate(kind)]
            return context.make_tuple(builder, _pointer_type(kind), fields)

        made = converted(record, args[0])
        if context.enable_nrt:
            context.nrt.incref(builder, result, made)
        return made

    return result(record), emit


@intrinsic
def from_index(_typing: Any, array: Any, _index: Any) -> Any:
    """array[index:], for an array that `pointers` has made."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(array, types.CPointer):
            return builder.gep(args[0], [args[1]])
        return context.compile_internal(builder, lambda whole, start: whole[start:], signature, args)

    return array(array, types.int64), emit


@intrinsic
def holds_integers(_typing: Any, array: Any) -> Any:
    """A constant, so a branch on it costs nothing."""

    def emit(context: Any, _builder: Any, _signature: Any, _args: Any) -> Any:
        return context.get_constant(types.boolean, isinstance(array.dtype, types.Integer))

    return types.boolean(array), emit


@intrinsic
def holds_gradients(_typing: Any, targets: Any) -> Any:
    """A constant, as `holds_integers` is."""

    def emit(context: Any, _builder: Any, _signature: Any, _args: Any) -> Any:
        return context.get_constant(types.boolean, targets.instance_class is Gradients)

    return types.boolean(targets), emit


@intrinsic
def load_number(_typing: Any, _address: Any, like: Any) -> Any:
    """The number at a byte address, which need not be aligned, of the type of `like`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], args[1].type.as_pointer()), align=1)

    return like(types.int64, like), emit


def _prefetcher(locality: int) -> Any:
    """An intrinsic (array, index) that starts loading array[index]. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args, _BYTE)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INT(0), _INT(locality), _INT(1)])
        return context.get_dummy_value()

    def start_loading(_typing: Any, array: Any, index: Any) -> Any:
        return types.void(array, index), emit

    return intrinsic(start_loading)


# Into L1, and into L2, which can wait for several times as many lines at once.
prefetch, prefetch_far = _prefetcher(3), _prefetcher(2)


@intrinsic
def add_to_bins(_typing: Any, bins: Any, index: Any, _count: Any, cells: Any, _word: Any) -> Any:
    """cells[k * COLUMN_CELLS + bins[index + k]] += word, for each k under `count`, which is up to ROW_COLUMNS.

    It jumps into straight code in which every k * COLUMN_CELLS is a constant, so a column costs two instructions.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = data_pointer(context, builder, cells, args[3])
        row = address_of(context, builder, signature, args, ir.IntType(bins.dtype.bitwidth))
        blocks = [builder.append_basic_block() for _ in range(ROW_COLUMNS + 1)]
        jump = builder.switch(args[2], blocks[0])
        for k in reversed(range(ROW_COLUMNS)):
            jump.add_case(_WORD(k + 1), blocks[k + 1])
            builder.position_at_end(blocks[k + 1])
            own = builder.gep(first, [builder.zext(builder.load(builder.gep(row, [_WORD(k)])), _WORD)])
            cell = builder.gep(own, [_WORD(k * COLUMN_CELLS)])
            builder.store(builder.add(builder.load(cell), args[4]), cell)
            builder.branch(blocks[k])
        builder.position_at_end(blocks[0])
        return context.get_dummy_value()

    return types.void(bins, index, types.int64, cells, types.int64), emit


@intrinsic
def holds_bytes(_typing: Any, array: Any) -> Any:
    """A constant, as `holds_integers` is."""

    def emit(context: Any, _builder: Any, _signature: Any, _args: Any) -> Any:
        return context.get_constant(types.boolean, array.dtype.bitwidth == 8)

    return types.boolean(array), emit


@intrinsic
def add_words(_typing: Any, array: Any, index: Any, words: Any) -> Any:
    """Add a tuple of int64 to array[index:index + len(words)] as one vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_WORD, len(words))
        vector = ir.Constant(kind, ir.Undefined)
        for lane in range(len(words)):
            vector = builder.insert_element(vector, builder.extract_value(args[2], lane), _INT(lane))
        address = address_of(context, builder, signature, args, kind)
        builder.store(builder.add(builder.load(address, align=8), vector), address, align=8)
        return context.get_dummy_value()

    return types.void(array, index, types.UniTuple(types.int64, len(words))), emit


@intrinsic
def take_flags(_typing: Any, array: Any, index: Any) -> Any:
    """One bit for each non-zero byte of array[index:index + 64], which is cleared."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_BYTE, 64)
        address, zeros = address_of(context, builder, signature, args, kind), ir.Constant(kind, None)
        flags = builder.icmp_unsigned("!=", builder.load(address, align=1), zeros)
        builder.store(zeros, address, align=1)
        return builder.bitcast(flags, _WORD)

    return types.int64(array, index), emit


@intrinsic
def choose(_typing: Any, _condition: Any, _yes: Any, _no: Any) -> Any:
    """`yes if condition else no` for integers, never compiled to a branch."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def keep_scalar(_typing: Any) -> Any:
    """Stop LLVM from vectorising the enclosing loop, where it is too short to repay the set-up."""

    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.void(), emit


@intrinsic
def trailing_zeros(_typing: Any, _word: Any) -> Any:
    """64 for a word of 0."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), emit


@intrinsic
def count_ones(_typing: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@intrinsic
def bits_of(_typing: Any, _value: Any) -> Any:
    """The bits of a float64. For values of 0 and up they order as the values do."""
    return types.int64(types.float64), lambda _c, builder, _s, args: builder.bitcast(args[0], _WORD)


@intrinsic
def float_of(_typing: Any, _bits: Any) -> Any:
    return types.float64(types.int64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def saturated(_typing: Any, value: Any) -> Any:
    """int(value) of a value that is not negative. For NaN, or from 2^62 up, it is 2^62."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        limit = ir.Constant(args[0].type, 2.0**62)
        return builder.fptosi(builder.select(builder.fcmp_ordered("<", args[0], limit), args[0], limit), _WORD)

    return types.int64(value), emit
