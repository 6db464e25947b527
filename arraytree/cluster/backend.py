"""The Backend of a fit whose rows lie on a cluster, and its choice between data and tree parallelism.

Tables on the client, such as the validation set, are handled by the CPU back end that it holds.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np

from ..data.batched import BatchedTable, select_batch_rows
from ..kernels.builds import FINGERPRINT
from ..kernels.contract import Array, BinnedTable, BoostingRows, Edges, Grower, Job, PredictionCache, Result, Table
from ..kernels.cpu.backend import CpuBackend
from ..kernels.cpu.stages import CpuStages
from ..kernels.host.sparse_bins import as_dense
from ..kernels.plan import MARGIN_BYTES
from ..kernels.threads import slices
from ..machine import thread_count
from ..model.tree import Tree
from ..train.tree_batches import ENTRY_BYTES, Finish, grow_trees
from .actor import WorkerInfo, describe_worker
from .actor_group import ActorGroup, ActorProxy, RemoteBins, close_all
from .connection import Connection, DerivedFutures, Opaque, WorkerLostError
from .grower import ClusterGrower
from .prediction_cache import ClusterPredictionCache

MAX_SHARDED_LEAVES = 4_096  # with more, a tree's histograms are larger than the rows that they sum
MEMORY_FRACTION = 0.6  # the fraction of a worker's memory limit at which Dask begins to spill
ROW_BYTES = 28  # what a row needs besides its bins: its target, its weight, and its probability in a bootstrap
CHUNKS_PER_WORKER = 8  # a forest's trees go out in small chunks, so that a faster worker takes more of them


def _bin_batch(edges: Edges, table: Table, _: slice) -> Opaque:
    return Opaque(as_dense(CpuBackend(1).bin(table, edges)).take_rows(slice(None)))


def _map_batch(batch: Opaque, function: Callable[[Array], Any]) -> Opaque:
    return Opaque(CpuBackend(1).map_bins(batch.content, function))


def _without_bins(batch: Opaque | None) -> Opaque | None:
    """The batch without its bins, which leaves its row count and the range of values in each bin."""
    return batch and Opaque(batch.content._replace(by_row=batch.content.by_row[:0].copy()))


def _take_rows(batch: Opaque, rows: Array | None) -> Opaque:
    return Opaque(batch.content.take_rows(slice(None) if rows is None else rows))


class ClusterBackend:
    frees_the_host = False  # the client evaluates the splits

    def __init__(self, partitions: Any, device: str, n_jobs: int | None, large: bool) -> None:
        self.local = CpuBackend(thread_count(n_jobs))
        self.threads = self.local.threads
        self.connection: Connection = partitions.connection
        self._device_options = device, n_jobs, large
        self._describe_workers()
        self.name = "dask: " + ", ".join(sorted({worker.device for worker in self.workers}))
        self.batch_multiple = 1
        self._remote_bins: list[RemoteBins] = []

    def _describe_workers(self) -> None:
        """Ask each of the cluster's current workers for its device, threads and memory."""
        connection = self.connection
        self.workers: list[WorkerInfo] = []
        while not self.workers:
            futures = {
                address: connection.submit(describe_worker, [], *self._device_options, workers=[address])
                for address in connection.keep_workers()
            }
            for address, future in futures.items():
                with suppress(WorkerLostError):
                    self.workers.append(connection.fetch(future, address).content)
                future.release()
        if mismatched := [worker.address for worker in self.workers if worker.kernels != FINGERPRINT]:
            raise ValueError(
                f"the Dask worker {mismatched[0]} has another version of arraytree; use the client's on all workers"
            )

    @contextmanager
    def session(self, release_memory: bool) -> Iterator[None]:
        try:
            yield
        finally:
            self._close_actors()

    def _close_actors(self) -> None:
        for remote in self._remote_bins:
            if remote.actors:
                close_all(remote.actors.proxies)
        self._remote_bins.clear()

    def batch_bytes(self) -> int:
        return sum(worker.batch_bytes for worker in self.workers)

    def _register(self, table: BinnedTable, batches: DerivedFutures, sizes: list[int]) -> BinnedTable:
        """Record that these batches hold a table's bins. Returns the table without bins that stands for them."""
        self._remote_bins.append(RemoteBins(self.connection, table, sizes, batches))
        return self._remote_bins[-1].table

    def _remote_bins_of(self, table: BinnedTable) -> RemoteBins:
        [remote] = (candidate for candidate in self._remote_bins if candidate.table is table)
        return remote

    def bin(self, table: Table, edges: Edges) -> BinnedTable:
        if not (isinstance(table, BatchedTable) and table.batches.remote):
            return self.local.bin(table, edges)
        partitions: Any = table.batches
        batches = DerivedFutures(
            self.connection, lambda: partitions.submit(*table.calls(partial(_bin_batch, edges), lambda rows: rows))
        )
        merged, sizes = None, []
        for result in self.connection.results(
            lambda: [self.connection.submit(_without_bins, [batch]) for batch in batches.futures()]
        ):
            sizes.append(result.content.rows if result else 0)
            if batch_table := result and result.content:
                merged = merged or batch_table
                merged = merged._replace(
                    lowest=np.minimum(merged.lowest, batch_table.lowest),
                    highest=np.maximum(merged.highest, batch_table.highest),
                )
        if merged is None or sum(sizes) != table.shape[0]:
            raise ValueError("X's partitions changed when Dask computed them again; persist X, and fit again")
        return self._register(merged, batches, sizes)

    def take(self, table: BinnedTable, rows: Array) -> BinnedTable:
        remote = self._remote_bins_of(table)
        rows_by_batch = [select_batch_rows(rows, start, stop).rows for start, stop in pairwise(remote.offsets)]

        def submit() -> list[Any]:
            pairs = zip(remote.futures, rows_by_batch, strict=True)
            return [self.connection.submit(_take_rows, [batch], batch_rows) for batch, batch_rows in pairs]

        return self._register(
            table, DerivedFutures(self.connection, submit), np.diff(np.searchsorted(rows, remote.offsets)).tolist()
        )

    def map_bins(self, table: BinnedTable, function: Callable[[Array], Result]) -> list[Result]:
        def submit() -> list[Any]:
            return [
                self.connection.submit(_map_batch, [batch], function) for batch in self._remote_bins_of(table).futures
            ]

        return [result for batch_results in self.connection.results(submit) for result in batch_results.content]

    def _row_capacity(self, worker: WorkerInfo, table: BinnedTable, row_bytes: int) -> float:
        """How many rows fit on a worker. Each is held as received and in the CPU's two layouts, plus `row_bytes`."""
        bin_bytes = (2 * table.row_stride + table.columns) * table.by_row.itemsize
        return MEMORY_FRACTION * worker.memory / (bin_bytes + row_bytes)

    def _workers_that_fit(self, table: BinnedTable) -> list[WorkerInfo]:
        return [
            worker
            for worker in self.workers
            if table.rows <= self._row_capacity(worker, table, ROW_BYTES + ENTRY_BYTES * worker.threads)
        ]

    def _shard_actors(self, table: BinnedTable, row_bytes: int) -> ActorGroup:
        remote = self._remote_bins_of(table)
        remote.actors = remote.actors or ActorGroup(self.connection, partial(self._start_shards, remote, row_bytes))
        return remote.actors

    def _start_shards(self, remote: RemoteBins, row_bytes: int, workers_changed: bool) -> list[ActorProxy]:
        """Give each worker a shard of consecutive rows, sized in proportion to its threads."""
        if workers_changed:
            self._describe_workers()
        table = remote.table
        threads = np.cumsum([0, *(worker.threads for worker in self.workers)])
        row_ranges = [slice(*pair) for pair in pairwise((table.rows * threads // threads[-1]).tolist())]
        shards = [
            (worker, rows) for worker, rows in zip(self.workers, row_ranges, strict=True) if rows.stop > rows.start
        ]
        for worker, rows in shards:
            if rows.stop - rows.start > self._row_capacity(worker, table, row_bytes):
                raise MemoryError(
                    f"{rows.stop - rows.start:,} rows of {table.columns:,} columns are too many for the "
                    f"{worker.memory / 1e9:.3g} GB of {worker.address}; add workers, or limit the rows or columns"
                )
        return [remote.start_actor(worker, rows) for worker, rows in shards]

    def grower(self, job: Job, cache: PredictionCache | None = None) -> Grower:
        actors = self._shard_actors(job.table, ROW_BYTES + ENTRY_BYTES)
        return ClusterGrower(actors, job, CpuStages(job, self.threads, self.local.tuning, sharded=True))

    def prediction_cache(self, rows: BoostingRows) -> PredictionCache:
        if len(rows.table.by_row):  # the client has these bins
            return self.local.prediction_cache(rows)
        return ClusterPredictionCache(
            self._shard_actors(rows.table, ROW_BYTES + ENTRY_BYTES + MARGIN_BYTES * rows.outputs), rows
        )

    def _grow_whole_trees(
        self, job: Job, workers: list[WorkerInfo], seeds: Array, finish: Finish
    ) -> Iterator[list[Tree]]:
        """Give each of these workers every row. Whenever one is idle, it grows the next chunk of trees."""
        proxies = [self._remote_bins_of(job.table).start_actor(worker, slice(0, job.table.rows)) for worker in workers]
        idle: SimpleQueue[ActorProxy] = SimpleQueue()
        for proxy in proxies:
            proxy.enqueue("set_job", job)
            idle.put(proxy)

        def grow(chunk: slice) -> list[Tree]:
            proxy = idle.get()
            try:
                proxy.enqueue("grow", seeds[chunk], finish)
                return proxy.await_reply(proxy.send_request())
            finally:
                idle.put(proxy)

        size = max(min(worker.threads for worker in workers), len(seeds) // (CHUNKS_PER_WORKER * len(workers)))
        pool = ThreadPoolExecutor(len(workers), "arraytree")
        try:
            yield from pool.map(grow, slices(len(seeds), min(size, -(-len(seeds) // len(workers)))))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            close_all(proxies)

    def grow_trees(self, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
        """If a worker is lost, the others grow the remaining trees."""
        failures = 0
        while len(seeds):
            try:
                for trees in self._grow(job, seeds, finish):
                    seeds = seeds[len(trees) :]
                    failures = 0
                    yield trees
            except WorkerLostError as error:
                self.connection.recover(error, failures := failures + 1)
                self._describe_workers()
        self._close_actors()  # cross-validation bins each fold anew

    def _grow(self, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
        """Distribute a forest's trees if the bins fit on a worker, as no histograms are then sent. Else shard rows."""
        rows, params = job.table.rows, job.params
        large_enough = self._workers_that_fit(job.table)
        leaves = min(2 ** min(params.max_depth, 31), job.max_leaves or rows, rows // params.min_samples_leaf)
        shardable = leaves <= MAX_SHARDED_LEAVES and job.rule.shardable
        if shardable and (len(seeds) == 1 or not large_enough):
            yield from grow_trees(self, job, seeds, finish)
        elif large_enough:
            yield from self._grow_whole_trees(job, large_enough[: len(seeds)], seeds, finish)
        else:
            depth = MAX_SHARDED_LEAVES.bit_length() - 1
            limits = f"set max_depth to {depth} or max_leaf_nodes to {MAX_SHARDED_LEAVES:,} at most"
            if not job.rule.shardable:
                limits = (
                    "use a CART tree with one target, categorical_split='subset', no min_impurity_split and a "
                    f"criterion other than 'absolute_error', and {limits}"
                )
            raise MemoryError(
                f"the bins of {rows:,} x {job.table.columns:,} cells fit on no single worker, and these trees cannot "
                f"be grown with the rows divided among workers; {limits}, or give a worker more memory"
            )
