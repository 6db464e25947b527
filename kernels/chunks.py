"""numpy's work on long arrays, shared among threads a chunk of rows at a time. An array on a GPU goes whole.

numpy releases the GIL in its loops over numbers. No result here depends on where the chunks end.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import on_device, to_host
from .contract import Array, Result
from .threads import run, slices

CHUNK_CELLS = 1 << 17  # enough to repay taking the GIL for each of numpy's calls, and few enough to stay in L2


def _chunks(array: Array) -> list[slice]:
    if on_device(array) or array.size <= CHUNK_CELLS:
        return [slice(None)]
    return slices(len(array), max(1, CHUNK_CELLS * len(array) // array.size))


def over_rows(function: Callable[..., Result], threads: int, *arrays: Array) -> list[Result]:
    """What the function makes of each chunk of the arrays, which are equally long."""
    return run(lambda rows: function(*(array[rows] for array in arrays)), _chunks(arrays[0]), threads)


def map_rows(function: Callable[..., Array], threads: int, *arrays: Array) -> Array:
    """function(*arrays), for a function that works row by row."""
    if len(chunks := _chunks(arrays[0])) == 1:
        return function(*arrays)
    first = function(*(array[:1] for array in arrays))
    whole = np.empty((len(arrays[0]), *first.shape[1:]), first.dtype)
    run(lambda rows: np.copyto(whole[rows], function(*(array[rows] for array in arrays))), chunks, threads)
    return whole


def count_rows(test: Callable[[Array], Array], threads: int, values: Array) -> int:
    """How many of the values pass."""
    return sum(over_rows(lambda chunk: int(np.count_nonzero(test(chunk))), threads, values))


def extremes(values: Array, threads: int) -> tuple[Any, Any]:
    """The lowest and the highest, as Python's numbers. One NaN makes both NaN."""
    found = np.array(over_rows(lambda chunk: [to_host(chunk.min()), to_host(chunk.max())], threads, values))
    return found.min().item(), found.max().item()


def count_codes(codes: Array, count: int, threads: int) -> Array:
    """On the host: how often each whole number under `count` occurs."""

    def in_chunk(chunk: Array) -> Array:
        return to_host(np.bincount(chunk.astype(np.intp, copy=False), None, count))

    return np.sum(over_rows(in_chunk, threads, codes), axis=0)


def nonzero_rows(values: Array, threads: int) -> Array:
    """np.flatnonzero."""
    chunks = _chunks(values)
    if len(chunks) == 1:
        return np.flatnonzero(values)
    offsets = np.cumsum([0, *over_rows(np.count_nonzero, threads, values)])
    rows = np.empty(offsets[-1], np.intp)

    def fill(n: int) -> None:
        np.add(np.flatnonzero(values[chunks[n]]), chunks[n].start, out=rows[offsets[n] : offsets[n + 1]])

    run(fill, range(len(chunks)), threads)
    return rows


def take_from(values: Array, places: Array, threads: int) -> Array:
    """values[places], where both lie on the same device."""
    return map_rows(values.__getitem__, threads, places)
