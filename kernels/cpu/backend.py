"""The CPU's implementation of the Backend protocol."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from .. import threads
from ..contract import Array, BinnedTable, Edges, Item, Job, PackedForest, Result, Sampling, Table
from . import binning, predict, sample
from .records import Tuning
from .workspace import CpuWorkspace


class CpuBackend:
    name = "cpu"
    tuning = Tuning()

    def __init__(self, thread_count: int) -> None:
        self.threads = self.batch_multiple = thread_count

    def session(self, give_back: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def batch_bytes(self) -> int:
        return self.tuning.thread_bytes * self.threads

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return threads.run(function, items, self.threads)

    def sift(self, tile: Array, bounds: Array, known: Edges) -> list[Array]:
        return binning.sift(tile, bounds, known)

    def bin(self, table: Table, edges: Edges) -> BinnedTable:
        return binning.bin_table(table, edges, self.threads)

    def start(self, job: Job) -> CpuWorkspace:
        return CpuWorkspace(job, self.threads, self.tuning)

    def draw_counts(self, sampling: Sampling, seeds: Array) -> Array:
        return sample.draw_counts(sample.make_urn(sampling), seeds, self.threads)[0]

    def place(self, forest: PackedForest) -> PackedForest:
        return forest

    def predict(self, forest: PackedForest, table: Table, skip: Array | None = None) -> Array:
        sums = np.zeros((table.shape[0], forest.slots))
        skip = predict.NO_SKIPS if skip is None else skip
        predict.walk(forest, table, skip, sums, predict.NO_LEAVES, self.tuning.predict_rows, self.threads)
        return sums

    def apply(self, forest: PackedForest, table: Table) -> Array:
        leaves = np.empty((table.shape[0], len(forest.roots)), np.int64)
        predict.walk(forest, table, predict.NO_SKIPS, predict.NO_SUMS, leaves, self.tuning.predict_rows, self.threads)
        return leaves
