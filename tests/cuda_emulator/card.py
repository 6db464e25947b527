"""The emulated card's state, which tests set and read."""

import weakref
from dataclasses import dataclass, field

import numpy as np

from .compiler import runtime

GARBAGE = 0xA5
MARGIN = 4096  # between arrays, so that an overrun of one does not land in the next


class OutOfMemoryError(MemoryError):
    pass


@dataclass
class Card:
    count: int = 1
    driver: bool = True
    driver_version: int = 13_000
    multiprocessors: int = 3
    shared_bytes: int = 227 << 10  # for a block that opts in
    memory: int = 1 << 30
    seed: int = 0  # of the order of blocks, warps and lanes
    used: int = 0
    reserved: int = 0  # by the pool: what is used, and what was freed but not given back
    peak: int = 0
    # ("launch", kernel), ("operation", name) for CuPy's own kernels, and bytes with "wait", "upload" and "memset"
    events: list = field(default_factory=list)

    def allocate(self, size):
        """Bytes that kernels may touch, filled with garbage."""
        if self.used + size > self.memory:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (allocated so far: {self.used:,} bytes).")
        whole = np.full(size + 2 * MARGIN, GARBAGE, np.uint8)
        if size:
            runtime().add_region(whole.ctypes.data + MARGIN, size)
            weakref.finalize(whole, self._free, whole.ctypes.data + MARGIN, size)
        self.used += size
        self.reserved, self.peak = max(self.reserved, self.used), max(self.peak, self.used)
        return whole[MARGIN : MARGIN + size]

    def _free(self, address, size):
        runtime().drop_region(address, size)
        self.used -= size

    def amounts(self, kind):
        return [amount for event, amount in self.events if event == kind]


current = Card()
functions_used = set()  # numpy functions that were handed a device array: CuPy must have each
