"""Launching kernels. CuPy checks no argument, so each is checked here against the kernel's own signature."""

import functools
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..contract import Array
from .source import BLOCK_THREADS, OPTIONS, USUAL_SHARED_BYTES, CudaSource, Parameter, Variant, source_of

_ANY_VARIANT = Variant()


class CardLimits(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # for a block that opts in


@functools.cache
def _limits_of(index: int) -> CardLimits:
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    return CardLimits(properties["multiProcessorCount"], properties["sharedMemPerBlockOptin"])


def card_limits() -> CardLimits:
    """Of the current device."""
    return _limits_of(cupy.cuda.runtime.getDevice())


def _marshal(source: CudaSource, parameter: Parameter, value: Any, arrays: list[Array]) -> Any:
    """A device array as its address, a dict as a struct's fields, a number as it is. `arrays` gains each array."""
    name, kind, pointer = parameter
    if pointer and value is None:
        return 0
    if pointer:
        if not isinstance(value, cupy.ndarray):
            raise TypeError(f"{name} must be an array on the device, not {type(value).__name__}")
        wanted = source.numbers.get(kind, np.dtype(np.uint8))  # an array of structs is held as bytes
        if kind != "void" and (value.dtype != wanted or not value.flags.c_contiguous):
            raise TypeError(f"{name} must be a contiguous array of {wanted}, not {value.dtype}")
        arrays.append(value)
        return value.data.ptr
    if kind in source.structs:
        return tuple(_marshal(source, field, value[field.name], arrays) for field in source.structs[kind])
    # As a Python int, a value that is too large for its type raises instead of wrapping.
    return float(value) if kind == "f64" else value.__index__()


class Launch(NamedTuple):
    """A kernel whose arguments are checked and packed. Each call queues it on the current stream."""

    kernel: str
    function: Any  # None for a launch of no blocks
    grid: tuple[int]
    block: tuple[int]
    arguments: tuple[Array, ...]
    shared_bytes: int
    arrays: list[Array]  # which must live as long as their addresses are used

    def __call__(self) -> None:
        if self.function is not None:
            self.function(self.grid, self.block, self.arguments, shared_mem=self.shared_bytes)


def run_all(launches: list[Launch]) -> None:
    for launch in launches:
        launch()


class Module:
    """One .cu file, compiled for one Variant. CuPy keeps the result on disk, for each kind of card."""

    def __init__(self, name: str, variant: Variant) -> None:
        self.source = source_of(name, variant)
        self.compiled = cupy.RawModule(code=self.source.text, options=OPTIONS)

    def bind(
        self, kernel: str, blocks: int, *values: Any, threads: int = BLOCK_THREADS, shared_words: int = 0
    ) -> Launch:
        source, arrays, shared_bytes = self.source, list[Array](), 8 * int(shared_words)
        arguments = tuple(
            # CuPy passes a host array of one element by value, whatever its type.
            np.array([_marshal(source, parameter, value, arrays)], source.dtype(parameter.type, parameter.pointer))
            for parameter, value in zip(source.kernels[kernel], values, strict=True)
        )
        function = self.compiled.get_function(kernel) if blocks else None
        if function is not None and shared_bytes > USUAL_SHARED_BYTES:
            # All that the card has, so that one fit cannot lower the limit under another.
            function.max_dynamic_shared_size_bytes = card_limits().shared_bytes
        return Launch(kernel, function, (int(blocks),), (threads,), arguments, shared_bytes, arrays)

    def launch(self, kernel: str, blocks: int, *values: Any, **sizes: int) -> None:
        """Bind a kernel and queue it once."""
        self.bind(kernel, blocks, *values, **sizes)()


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


def with_arrays_uploaded(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: upload(value) if isinstance(value, np.ndarray) else value for name, value in fields.items()}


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
