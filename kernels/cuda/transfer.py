"""Moving data between the host and the device in few calls, since each costs as much as a launch or a wait."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from ..chunks import over_rows
from ..contract import Array

ALIGNMENT = 16  # of the widest load

Sections = dict[str, tuple[Any, int]]  # each array's dtype and length


def _spans(sections: Sections) -> Iterator[tuple[str, np.dtype, slice]]:
    start = 0
    for name, (dtype, count) in sections.items():
        stop = start + np.dtype(dtype).itemsize * int(count)
        yield name, np.dtype(dtype), slice(start, stop)
        start = -(-stop // ALIGNMENT) * ALIGNMENT


def bytes_of(sections: Sections) -> int:
    return max(span.stop for _, _, span in _spans(sections))


class Bundle:
    """Named arrays in one piece of device memory, which one call clears, uploads or fetches. They start unset."""

    def __init__(self, sections: Sections) -> None:
        self._spans = {name: (dtype, span) for name, dtype, span in _spans(sections)}
        self._memory = cupy.empty(bytes_of(sections), np.uint8)
        self._outgoing: Array | None = None
        self.device = {
            name: self._memory[span] if dtype.names else self._memory[span].view(dtype)  # CuPy holds structs as bytes
            for name, (dtype, span) in self._spans.items()
        }

    def clear(self) -> None:
        self._memory.fill(0)

    def upload(self, **values: Any) -> None:
        """Fill each of these arrays from its start. What lies past the last of them is not sent."""
        if self._outgoing is None:
            self._outgoing = np.zeros(len(self._memory), np.uint8)
        end = 0
        for name, given in values.items():
            dtype, span = self._spans[name]
            given = np.asarray(given, dtype).reshape(-1)
            self._outgoing[span].view(dtype)[: len(given)] = given
            end = max(end, span.start + given.nbytes)
        # CUDA has read memory that is not pinned when the call returns.
        self._memory[:end].set(self._outgoing[:end])

    def fetch(self) -> dict[str, Array]:
        """All the arrays, on the host."""
        whole = self._memory.get()
        return {name: whole[span].view(dtype) for name, (dtype, span) in self._spans.items()}

    def fetch_start(self, name: str, count: int) -> Array:
        """The first `count` of one array, on the host."""
        dtype, span = self._spans[name]
        if not count:
            return np.empty(0, dtype)
        return self._memory[span.start : span.start + count * dtype.itemsize].get().view(dtype)


class TileUploader:
    """Two streams in turn, each with its pinned buffer. One tile goes up while the kernel reads the one before, and
    the host copies the one after."""

    def __init__(self, thread_count: int) -> None:
        self._threads, self._turn = thread_count, 0
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
        self._pinned: list[Array] = [np.empty(0, np.uint8)] * 2
        self._buffers: list[cupy.ndarray] = [cupy.empty(0, np.uint8)] * 2

    @contextmanager
    def uploaded(self, tile: Array) -> Iterator[Array]:
        """The host tile on the device, for kernels that are launched within this context."""
        turn = self._turn = 1 - self._turn
        stream = self._streams[turn]
        stream.synchronize()
        if len(self._pinned[turn]) < tile.nbytes:
            self._pinned[turn] = np.frombuffer(cupy.cuda.alloc_pinned_memory(tile.nbytes), np.uint8, tile.nbytes)
            self._buffers[turn] = cupy.empty(tile.nbytes, np.uint8)
            cupy.cuda.get_current_stream().synchronize()  # its work may fill the kernel's other arrays, or use this
        by_column = abs(tile.strides[0]) < abs(tile.strides[1])
        source = tile.T if by_column else tile
        pinned, buffer = self._pinned[turn][: tile.nbytes], self._buffers[turn][: tile.nbytes]
        over_rows(np.copyto, self._threads, pinned.view(tile.dtype).reshape(source.shape), source)
        with stream:
            buffer.set(pinned, stream)
            copy = buffer.view(tile.dtype).reshape(source.shape)
            yield copy.T if by_column else copy

    def finish(self) -> None:
        for stream in self._streams:
            stream.synchronize()
