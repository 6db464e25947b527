"""Arrays that may lie on a GPU. CuPy is imported only once such an array has been seen.

numpy's functions and operators hand a CuPy array's work to CuPy, so code that keeps to them serves both.
"""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .contract import Array

_DLPACK_CUDA = (2, 13)  # device memory, and managed memory
FEW_COLUMNS = 64  # CuPy gives each row's reduction a block of its own, so for no more a pass a column is faster


def on_device(array: Any) -> bool:
    """For arrays that `as_cupy` has seen."""
    return type(array) is not np.ndarray and hasattr(array, "__cuda_array_interface__")


def as_cupy(value: Any) -> Any:
    """Any library's CUDA array as a CuPy array on the same memory. All else is returned as it is."""
    if isinstance(value, np.ndarray):
        return value
    kind = type(value)
    dlpack = (
        hasattr(value, "ndim") and hasattr(kind, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA
    )
    if not dlpack and not on_device(value):
        return value
    try:
        import cupy
    except ImportError:
        raise TypeError("an array on a GPU needs CuPy: install arraytree's extra cuda12 or cuda13") from None
    if isinstance(value, cupy.ndarray):
        return value
    return cupy.from_dlpack(value) if dlpack else cupy.asarray(value)


def to_host(array: Any) -> Array:
    return array.get() if on_device(array) else array


def to_device(array: Any, other: Any) -> Array:
    """`array` where `other` lies."""
    if not on_device(other):
        return to_host(array)
    import cupy

    with other.device:
        return cupy.asarray(array)


def to_card(array: Array, device: str) -> Array:
    """`device` is "cuda:N", or "cuda" for the current card."""
    import cupy

    with cupy.cuda.Device(int(device[5:]) if ":" in device else None):
        return cupy.asarray(array)


def device_of(array: Any) -> AbstractContextManager[Any]:
    """CuPy computes on its current device, which this makes the array's."""
    return array.device if on_device(array) else nullcontext()


def row_max(matrix: Array) -> Array:
    if not on_device(matrix) or matrix.shape[1] > FEW_COLUMNS:
        return matrix.max(axis=1)
    return functools.reduce(np.maximum, (matrix[:, column] for column in range(matrix.shape[1])))


def row_argmax(matrix: Array) -> Array:
    """The first column that has each row's maximum."""
    if not on_device(matrix) or matrix.shape[1] > FEW_COLUMNS:
        return matrix.argmax(axis=1)
    highest = row_max(matrix)
    behind = matrix[:, 0] < highest
    first = behind.astype(np.intp)
    for column in range(1, matrix.shape[1] - 1):
        behind &= matrix[:, column] < highest
        first += behind
    return first


def as_float64(array: Any) -> Array:
    """CuPy's own conversion flushes float32 denormals to 0, so on a GPU those go by their bits."""
    if not on_device(array) or array.dtype != np.float32:
        return array.astype(np.float64)
    bits = array.copy().view(np.int32)
    tiny = (bits & 0x7FFFFF).astype(np.float64) * 2.0**-149 * ((bits >> 31) | 1)
    return np.where(bits & 0x7F800000 == 0, tiny, array.astype(np.float64))


def scaled(values: Any, exponent: int) -> Any:
    """values * 2^exponent, in two steps because that power alone may not be a float64."""
    exponent = max(-2_044, min(exponent, 2_046))
    return values * 2.0 ** (exponent // 2) * 2.0 ** (exponent - exponent // 2) if exponent else values


def aligned(size: int, dtype: type) -> Array:
    """Empty, on the host, and starting at a cache line."""
    buffer: Array = np.empty(size + 64, dtype)
    skip = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[skip : skip + size]
