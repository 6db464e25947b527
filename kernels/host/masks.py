"""Loading lanes, and choosing between them by the bits of a word."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..intrinsics import address_of
from ..lanes import _FLOATS, LANES, _lanes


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
