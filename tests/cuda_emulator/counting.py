"""Counting what the kernels do to the arrays of rows, and to the banks of shared memory."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np

from . import compiler

# For each struct, by its first fields: those of its arrays that have an item for each entry or row.
ROW_ARRAYS = {("rows", "statistics"): ("rows", "statistics"), ("count", "outputs"): ("hessians",)}


class ArrayCounts(NamedTuple):
    """As in runtime.cpp."""

    reads: int
    writes: int
    items: int
    blocks: int
    most_items: int


class LaunchCounts(NamedTuple):
    kernel: str
    arrays: list[tuple[str, ArrayCounts]]
    lane_atomics: int
    warp_atomics: int
    bank_passes: int

    def of(self, name):
        return next(counts for own, counts in self.arrays if own == name)


@contextmanager
def counted_launches():
    """Gives a list that gains the LaunchCounts of each launch."""
    launches, run, runtime = [], compiler.run, compiler.runtime()

    def counting_run(library, kernel, blocks, threads, arguments, *rest):
        arrays = [
            (name, int(argument[name][0]), np.zeros(7, np.uint64))
            for argument in arguments
            for name in ROW_ARRAYS.get((argument.dtype.names or ())[:2], ())
        ]
        banks = np.zeros(3, np.uint64)
        for _, address, counts in arrays:
            runtime.count_array(address, counts.ctypes.data)
        runtime.count_banks(kernel == "build_histograms", banks.ctypes.data)
        try:
            run(library, kernel, blocks, threads, arguments, *rest)
        finally:
            runtime.count_banks(False, banks.ctypes.data)
            for _, address, _ in arrays:
                runtime.count_array(address, None)
        found = [(name, ArrayCounts(*counts[:5].tolist())) for name, _, counts in arrays]
        launches.append(LaunchCounts(kernel, found, *banks.tolist()))

    with mock.patch.object(compiler, "run", counting_run):
        yield launches
