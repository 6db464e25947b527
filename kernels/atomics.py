"""Atomic operations on the words of an int64 array, and waiting for another thread. All are sequentially consistent."""

import platform
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .contract import Array
from .intrinsics import address_of
from .jit import inline

SPINS = 100  # turns of a wait, a few microseconds in all, before it starts to offer its core to other threads
_WORD = ir.IntType(64)


@intrinsic
def atomic_load(_typing: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, args, _WORD), "seq_cst", 8)

    return types.int64(words, index), emit


def _read_modify_write(operation: str) -> Any:
    """An intrinsic (words, index, value) that returns what the word was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(operation, address_of(context, builder, signature, args, _WORD), args[2], "seq_cst")

    def change(_typing: Any, words: Any, index: Any, _value: Any) -> Any:
        return types.int64(words, index, types.int64), emit

    return intrinsic(change)


atomic_add, atomic_swap = _read_modify_write("add"), _read_modify_write("xchg")


@intrinsic
def compare_and_swap(_typing: Any, words: Any, index: Any, _old: Any, _new: Any) -> Any:
    """Whether the word was `old`, and so is now `new`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args, _WORD)
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "seq_cst", "seq_cst"), 1)

    return types.boolean(words, index, types.int64, types.int64), emit


@intrinsic
def _pause(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        if platform.machine().lower() in ("x86_64", "amd64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])
        return context.get_dummy_value()

    return types.void(), emit


@intrinsic
def _yield_core(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])
        return context.get_dummy_value()

    return types.void(), emit


@inline
def wait_turn(turns: int) -> int:
    """One turn of a wait that has had so many. Returns one more."""
    if turns < SPINS:
        _pause()
    else:
        _yield_core()
    return turns + 1


@inline
def lock(words: Array, index: int) -> None:
    turns = 0
    while atomic_load(words, index) or atomic_swap(words, index, 1):
        turns = wait_turn(turns)


@inline
def unlock(words: Array, index: int) -> None:
    atomic_swap(words, index, 0)


@inline
def claim_item(words: Array, index: int, first_end: bool) -> int:
    """The word holds a range of items, as start << 32 | stop. Take its first or its last, or return -1 if it is empty.

    A thread that keeps to one end gets the same rows in each pass, which its cache may still hold.
    """
    while True:
        items = atomic_load(words, index)
        start, stop = items >> 32, items & 0xFFFFFFFF
        if start >= stop:
            return -1
        if compare_and_swap(words, index, items, items + (1 << 32) if first_end else items - 1):
            return start if first_end else stop - 1
