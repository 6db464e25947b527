"""Launching kernels. CuPy checks no argument, so each is checked here against the kernel's own signature."""

import functools
from typing import Any

import cupy
import numpy as np

from ..contract import Array
from .source import BLOCK_THREADS, OPTIONS, CudaSource, Parameter, Variant, source_of

_ANY_VARIANT = Variant()


def _marshal(source: CudaSource, parameter: Parameter, value: Any) -> Any:
    """A device array as its address, a dict as a struct's fields, a number as it is."""
    name, kind, pointer = parameter
    if pointer:
        if not isinstance(value, cupy.ndarray):
            raise TypeError(f"{name} must be an array on the device, not {type(value).__name__}")
        wanted = source.numbers.get(kind, np.dtype(np.uint8))  # an array of structs is held as bytes
        if kind != "void" and (value.dtype != wanted or not value.flags.c_contiguous):
            raise TypeError(f"{name} must be a contiguous array of {wanted}, not {value.dtype}")
        return value.data.ptr
    if kind in source.structs:
        return tuple(_marshal(source, field, value[field.name]) for field in source.structs[kind])
    # As a Python int, a value that is too large for its type raises instead of wrapping.
    return float(value) if kind == "f64" else value.__index__()


class Module:
    """One .cu file, compiled for one Variant. CuPy keeps the result on disk, for each kind of card."""

    def __init__(self, name: str, variant: Variant) -> None:
        self.source = source_of(name, variant)
        self.compiled = cupy.RawModule(code=self.source.text, options=OPTIONS)

    def launch(
        self, kernel: str, blocks: int, *values: Any, threads: int = BLOCK_THREADS, shared_words: int = 0
    ) -> None:
        """Queue a kernel on the current stream. Nothing is launched for no blocks."""
        arguments = tuple(
            # CuPy passes a host array of one element by value, whatever its type.
            np.array([_marshal(self.source, parameter, value)], self.source.dtype(parameter.type, parameter.pointer))
            for parameter, value in zip(self.source.kernels[kernel], values, strict=True)
        )
        if blocks:
            self.compiled.get_function(kernel)((int(blocks),), (threads,), arguments, shared_mem=8 * int(shared_words))

    def records(self, struct: str, count: int) -> Array:
        """Room on the device for `count` of a struct."""
        return cupy.empty(count * self.source.dtype(struct).itemsize, np.uint8)


@functools.cache
def module(name: str, variant: Variant = _ANY_VARIANT) -> Module:
    return Module(name, variant)


def blocks_for(threads: int) -> int:
    return -(-threads // BLOCK_THREADS)


def upload(array: Any, dtype: Any = None) -> Array:
    """A contiguous array on the current device. One that is already so is not copied, and the host does not wait."""
    if isinstance(array, cupy.ndarray):
        return cupy.ascontiguousarray(cupy.asarray(array), dtype)
    return cupy.asarray(np.ascontiguousarray(array, dtype))


def describe(tile: Array) -> dict[str, Any]:
    """A Tile of records.cuh. A host tile goes up first; one on the device is read where it lies."""
    if isinstance(tile, np.ndarray) and abs(tile.strides[0]) < abs(tile.strides[1]):
        tile = np.asfortranarray(tile)  # CuPy would transpose a strided tile of columns on the host
    tile = cupy.asarray(tile)
    (rows, columns), (row_stride, column_stride) = tile.shape, tile.strides
    return {
        "values": tile,
        "rows": rows,
        "columns": columns,
        "row_stride": row_stride,
        "column_stride": column_stride,
        "is_double": tile.dtype.itemsize == 8,
    }
