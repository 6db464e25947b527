"""The GPU's implementation of the Device protocol."""

import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import cupy

from .. import threads
from ..arrays import on_device, to_host
from ..contract import (
    Array,
    BinnedTable,
    BoostingRows,
    DeviceError,
    DeviceMemoryError,
    Edges,
    Item,
    Job,
    Layout,
    LeafSamples,
    MetricRows,
    Placed,
    PredictionCache,
    Queries,
    Result,
    Sampling,
    Table,
)
from ..cpu import binning as host_binning
from ..host.sparse_bins import as_dense
from . import binning, memory, predict, sample
from .grower import CudaGrower
from .lambdarank import lambda_terms
from .launch import upload
from .leaf_quantiles import leaf_quantiles
from .metrics import metric_terms
from .prediction_cache import CudaPredictionCache
from .shard import CudaShard
from .tuning import CudaTuning

# The grower counts 16 bytes a row in flight. Here a row has two entries of 12, its bootstrap count, and up
# to 20 bytes of room for a level's output; pooled histograms take another quarter of the free memory.
BATCH_SHARE = 5
MOST_BATCH_BYTES = 8 << 30  # a batch's node records gather on the host, and its level's places are 32 bits
# How the runtime, the driver, and the allocators of PyTorch and RMM say it.
OUT_OF_MEMORY = "cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CUDA out of memory|bad_alloc.*(out_of_memory|CUDA)"
CUDA_ERRORS = (
    cupy.cuda.runtime.CUDARuntimeError,
    cupy.cuda.driver.CUDADriverError,
    cupy.cuda.nvrtc.NVRTCError,
    cupy.cuda.compiler.CompileException,
)


class CudaBackend:
    tuning = CudaTuning()
    batch_multiple = 1
    frees_the_host = True

    def __init__(self, index: int, thread_count: int) -> None:
        self.name, self.threads, self.device = f"cuda:{index}", thread_count, cupy.cuda.Device(index)
        with self.device:
            self.stream = cupy.cuda.get_current_stream()

    @property
    def local(self) -> Self:
        return self

    @contextmanager
    def session(self, release_memory: bool) -> Iterator[None]:
        try:
            with self.device:
                yield
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # they hold the arrays
            if isinstance(error, cupy.cuda.memory.OutOfMemoryError) or re.search(OUT_OF_MEMORY, str(error)):
                raise DeviceMemoryError(f"the GPU ran out of memory: {error}") from None
            if isinstance(error, CUDA_ERRORS):
                raise DeviceError(f"the GPU could not compile or run a kernel: {error}") from error
            raise
        finally:
            if release_memory:
                with suppress(*CUDA_ERRORS), self.device:  # after a kernel's fault, every call fails alike
                    memory.release_memory()

    def batch_bytes(self) -> int:
        return min(memory.free_bytes() // BATCH_SHARE, MOST_BATCH_BYTES)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        def call(item: Item) -> Result:
            with self.device, self.stream:  # each thread has its own current device and stream
                return function(item)

        return threads.run(call, items, self.threads)

    def rare_values(self, tile: Array, bounds: Array, known: Edges) -> list[Array]:
        """A tile is searched where it lies: sending a host tile up would take longer than two comparisons a cell."""
        return (binning if on_device(tile) else host_binning).rare_values(tile, bounds, known)

    def bin(self, table: Table, edges: Edges) -> BinnedTable:
        return binning.bin_table(table, edges, self.threads)

    def hold(self, table: BinnedTable) -> BinnedTable:
        if table.sparse:
            binning.require_room(table.rows, table.columns, table.columns * table.by_row.itemsize)
            table = as_dense(table)
        by_row = upload(table.by_row)
        return table._replace(by_row=by_row, by_column=by_row[:0])

    def take(self, table: BinnedTable, rows: Array) -> BinnedTable:
        return table.take_rows(rows)

    def map_bins(self, table: BinnedTable, function: Callable[[Array], Result]) -> list[Result]:
        return self.map(lambda bins: function(to_host(bins)[:, : table.columns]), table.chunks())

    def shard(self, job: Job) -> CudaShard:
        return CudaShard(job, self.tuning)

    def grower(self, job: Job, cache: PredictionCache | None = None) -> CudaGrower:
        assert isinstance(cache, CudaPredictionCache | None)
        return CudaGrower(job, self.tuning, cache)

    def prediction_cache(self, rows: BoostingRows) -> CudaPredictionCache:
        return CudaPredictionCache(rows, self.tuning)

    def draw_counts(self, sampling: Sampling, seeds: Array) -> Array:
        return sample.draw_counts(sample.make_sampler(sampling), seeds, self.tuning.row_threads)[0]

    def place(self, record: Placed) -> Placed:
        return predict.place(record)

    def predict(self, forest: Layout, table: Table, skip: Array | None = None) -> Array:
        return predict.predict(forest, table, skip, self.tuning.predict_cells)

    def apply(self, forest: Layout, table: Table) -> Array:
        return predict.apply(forest, table, self.tuning.predict_cells)

    def leaf_quantiles(self, samples: LeafSamples, leaves: Array, masses: Array) -> Array:
        return leaf_quantiles(samples, leaves, masses)

    def metric_terms(self, rows: MetricRows, raw: Array) -> Array:
        return metric_terms(rows, raw)

    def lambda_terms(self, queries: Queries, scores: Array) -> Array:
        return lambda_terms(queries, scores)
