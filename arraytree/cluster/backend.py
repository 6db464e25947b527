"""The Backend of a fit whose rows lie on a cluster, and its choice between sharing out rows and sharing out trees.

Tables that the client has, such as validation rows, stay with the CPU back end that this holds.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np

from ..data.batched import BatchedTable, place_among
from ..kernels.contract import Array, BinnedTable, BoostingRows, Edges, Grower, Job, PredictionCache, Result, Table
from ..kernels.cpu.backend import CpuBackend
from ..kernels.cpu.stages import CpuStages
from ..kernels.jit import FINGERPRINT
from ..kernels.plan import MARGIN_BYTES
from ..kernels.threads import slices
from ..machine import thread_count
from ..model.tree import Tree
from ..train.tree_batches import ENTRY_BYTES, Finish, grow_trees
from .connection import Derived, Sealed, WorkerLostError
from .grower import ClusterGrower
from .holder import Machine, describe_worker
from .prediction_cache import ClusterPredictionCache
from .team import Member, Scattered, Team, dismiss

MOST_LEAVES = 4_096  # of a tree whose rows are sharded: past it, histograms outweigh the rows that they sum
MEMORY_SHARE = 0.6  # of a worker's limit, at which Dask begins to spill
ROW_BYTES = 28  # beside a row's bins: its target, its weight, and its probability in a bootstrap
CHUNKS_PER_WORKER = 8  # of a forest's trees, so that a faster worker takes more


def _bin_batch(edges: Edges, table: Table, _: slice) -> Sealed:
    return Sealed(CpuBackend(1).bin(table, edges).some(slice(None)))


def _map_batch(batch: Sealed, function: Callable[[Array], Any]) -> Sealed:
    return Sealed(CpuBackend(1).map_bins(batch.content, function))


def _ranges(batch: Sealed | None) -> Sealed | None:
    """The batch without its bins."""
    return batch and Sealed(batch.content._replace(by_row=batch.content.by_row[:0].copy()))


def _some_rows(batch: Sealed, rows: Array | None) -> Sealed:
    return Sealed(batch.content.some(slice(None) if rows is None else rows))


class ClusterBackend:
    def __init__(self, partitions: Any, device: str, n_jobs: int | None, large: bool) -> None:
        self.local = CpuBackend(thread_count(n_jobs))
        self.threads = self.local.threads
        self.connection, self._asking = partitions.connection, (device, n_jobs, large)
        self._meet_workers()
        self.name, self.batch_multiple = "dask: " + ", ".join(sorted({machine.device for machine in self.machines})), 1
        self._scattered: list[Scattered] = []

    def _meet_workers(self) -> None:
        """Those that the cluster has now."""
        connection = self.connection
        self.machines: list[Machine] = []
        while not self.machines:
            asked = {
                own: connection.submit(describe_worker, [], *self._asking, workers=[own]) for own in connection.enlist()
            }
            for worker, future in asked.items():
                with suppress(WorkerLostError):
                    self.machines.append(connection.fetch(future, worker).content)
                future.release()
        if other := [machine.address for machine in self.machines if machine.kernels != FINGERPRINT]:
            raise ValueError(
                f"the Dask worker {other[0]} has another version of arraytree; install the client's on all"
            )

    @contextmanager
    def session(self, give_back: bool) -> Iterator[None]:
        try:
            yield
        finally:
            self._dismiss()

    def _dismiss(self) -> None:
        for scattered in self._scattered:
            if scattered.team:
                dismiss(scattered.team.members)
        self._scattered.clear()

    def batch_bytes(self) -> int:
        return sum(machine.batch_bytes for machine in self.machines)

    def _scatter(self, table: BinnedTable, batches: Derived, sizes: list[int]) -> BinnedTable:
        """Note that these batches are a table's bins. Returns what stands for them: a plain record, for the kernels."""
        self._scattered.append(Scattered(self.connection, table, sizes, batches))
        return self._scattered[-1].table

    def _batches_of(self, table: BinnedTable) -> Scattered:
        [scattered] = (own for own in self._scattered if own.table is table)
        return scattered

    def bin(self, table: Table, edges: Edges) -> BinnedTable:
        if not (isinstance(table, BatchedTable) and table.batches.remote):
            return self.local.bin(table, edges)
        partitions: Any = table.batches
        batches = Derived(
            self.connection, lambda: partitions.submit(*table.calls(partial(_bin_batch, edges), lambda rows: rows))
        )
        whole, sizes = None, []
        for sealed in self.connection.results(
            lambda: [self.connection.submit(_ranges, [batch]) for batch in batches.futures()]
        ):
            sizes.append(sealed.content.rows if sealed else 0)
            if own := sealed and sealed.content:
                whole = whole or own
                whole = whole._replace(
                    lowest=np.minimum(whole.lowest, own.lowest), highest=np.maximum(whole.highest, own.highest)
                )
        if whole is None or sum(sizes) != table.shape[0]:
            raise ValueError("X's partitions changed when Dask computed them again; persist X, and fit again")
        return self._scatter(whole, batches, sizes)

    def take(self, table: BinnedTable, rows: Array) -> BinnedTable:
        scattered = self._batches_of(table)
        places = [place_among(rows, start, stop).rows for start, stop in pairwise(scattered.ends)]

        def submit() -> list[Any]:
            pairs = zip(scattered.futures, places, strict=True)
            return [self.connection.submit(_some_rows, [batch], own) for batch, own in pairs]

        return self._scatter(
            table, Derived(self.connection, submit), np.diff(np.searchsorted(rows, scattered.ends)).tolist()
        )

    def map_bins(self, table: BinnedTable, function: Callable[[Array], Result]) -> list[Result]:
        def submit() -> list[Any]:
            return [self.connection.submit(_map_batch, [batch], function) for batch in self._batches_of(table).futures]

        return [result for sealed in self.connection.results(submit) for result in sealed.content]

    def _room(self, machine: Machine, table: BinnedTable, row_bytes: int) -> float:
        """The rows that a worker can hold: as they came, in the CPU's two layouts, and with this much beside."""
        return (
            MEMORY_SHARE * machine.memory / ((2 * table.row_stride + table.columns) * table.by_row.itemsize + row_bytes)
        )

    def _roomy(self, table: BinnedTable) -> list[Machine]:
        """The workers that can hold every row."""
        return [m for m in self.machines if table.rows <= self._room(m, table, ROW_BYTES + ENTRY_BYTES * m.threads)]

    def _shards(self, table: BinnedTable, row_bytes: int) -> Team:
        scattered = self._batches_of(table)
        scattered.team = scattered.team or Team(self.connection, partial(self._deal, scattered, row_bytes))
        return scattered.team

    def _deal(self, scattered: Scattered, row_bytes: int, anew: bool) -> list[Member]:
        """Each worker gets a run of rows, in proportion to its threads."""
        if anew:
            self._meet_workers()
        table = scattered.table
        threads = np.cumsum([0, *(machine.threads for machine in self.machines)])
        runs = [slice(*pair) for pair in pairwise((table.rows * threads // threads[-1]).tolist())]
        shares = [(machine, run) for machine, run in zip(self.machines, runs, strict=True) if run.stop > run.start]
        for machine, run in shares:
            if run.stop - run.start > self._room(machine, table, row_bytes):
                raise MemoryError(
                    f"{run.stop - run.start:,} rows of {table.columns:,} columns are too many for the "
                    f"{machine.memory / 1e9:.3g} GB of {machine.address}; add workers, or limit the rows or columns"
                )
        return [scattered.hold(machine, run) for machine, run in shares]

    def grower(self, job: Job) -> Grower:
        team = self._shards(job.table, ROW_BYTES + ENTRY_BYTES)
        return ClusterGrower(team, job, CpuStages(job, self.threads, self.local.tuning, sharded=True))

    def prediction_cache(self, rows: BoostingRows) -> PredictionCache:
        if len(rows.table.by_row):  # the client has these bins
            return self.local.prediction_cache(rows)
        return ClusterPredictionCache(
            self._shards(rows.table, ROW_BYTES + ENTRY_BYTES + MARGIN_BYTES * rows.outputs), rows
        )

    def _by_trees(self, job: Job, machines: list[Machine], seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
        """Each of these workers has every row, and grows the next few trees whenever it is idle."""
        members = [self._batches_of(job.table).hold(machine, slice(0, job.table.rows)) for machine in machines]
        idle: SimpleQueue[Member] = SimpleQueue()
        for member in members:
            member.later("take_job", job)
            idle.put(member)

        def grow(chunk: slice) -> list[Tree]:
            member = idle.get()
            try:
                member.later("grow", seeds[chunk], finish)
                return member.end_trip(member.start_trip())
            finally:
                idle.put(member)

        size = max(min(machine.threads for machine in machines), len(seeds) // (CHUNKS_PER_WORKER * len(machines)))
        pool = ThreadPoolExecutor(len(machines), "arraytree")
        try:
            yield from pool.map(grow, slices(len(seeds), min(size, -(-len(seeds) // len(machines)))))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            dismiss(members)

    def grow_trees(self, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
        """After a loss, the workers that are left grow the trees that are lacking."""
        losses = 0
        while len(seeds):
            try:
                for trees in self._grow(job, seeds, finish):
                    seeds, losses = seeds[len(trees) :], 0
                    yield trees
            except WorkerLostError as error:
                self.connection.recover(error, losses := losses + 1)
                self._meet_workers()
        self._dismiss()  # cross-validation bins each fold anew

    def _grow(self, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
        """By trees for a forest whose bins fit on a worker, since nothing then travels. Else by rows, if it can be."""
        rows, params = job.table.rows, job.params
        roomy = self._roomy(job.table)
        leaves = min(2 ** min(params.max_depth, 31), job.max_leaves or rows, rows // params.min_samples_leaf)
        shardable = leaves <= MOST_LEAVES and job.rule.shardable
        if shardable and (len(seeds) == 1 or not roomy):
            yield from grow_trees(self, job, seeds, finish)
        elif roomy:
            yield from self._by_trees(job, roomy[: len(seeds)], seeds, finish)
        else:
            limits = f"set max_depth to {MOST_LEAVES.bit_length() - 1} or max_leaf_nodes to {MOST_LEAVES:,} at most"
            if not job.rule.shardable:
                limits = f"use a CART tree with categorical_split='subset' and no min_impurity_split, and {limits}"
            raise MemoryError(
                f"the bins of {rows:,} x {job.table.columns:,} cells fit on no single worker, and these trees cannot "
                f"be grown from shards; {limits}, or give a worker more memory"
            )
