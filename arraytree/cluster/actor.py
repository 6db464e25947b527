"""What runs on a worker: the actor that keeps some rows' bins on the worker's own device."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import psutil

from ..devices import choose_backend
from ..kernels.arrays import to_host
from ..kernels.builds import FINGERPRINT
from ..kernels.contract import (
    Array,
    BinnedTable,
    BoostingRows,
    DeviceMemoryError,
    GradientStats,
    GradientUpdate,
    Job,
    PredictionCache,
    Round,
)
from ..kernels.plan import from_row
from ..model.tree import Tree
from ..train.tree_batches import Finish, grow_trees
from .connection import Opaque, WorkerLostError, distributed
from .shard_worker import ShardWorker


class WorkerInfo(NamedTuple):
    address: str
    device: str
    threads: int
    memory: int
    batch_bytes: int
    kernels: str  # a hash of their source


def describe_worker(device: str, n_jobs: int | None, large: bool) -> Opaque:
    worker = distributed.get_worker()
    backend = choose_backend(device, n_jobs or worker.state.nthreads, None, large)
    memory = worker.memory_manager.memory_limit or psutil.virtual_memory().total
    with backend.session(False):
        return Opaque(
            WorkerInfo(worker.address, backend.name, backend.threads, memory, backend.batch_bytes(), FINGERPRINT)
        )


class WorkerActor:
    def __init__(self, setup: Opaque, *batches: Opaque) -> None:
        """`setup` holds the WorkerInfo, the table without its bins, and the slice of the batches' rows to keep."""
        self.worker, table, rows = setup.content
        self.backend = choose_backend(self.worker.device, self.worker.threads, None, True)
        self.requests = 0
        by_row = np.concatenate([batch.content.by_row for batch in batches])
        self.table: BinnedTable = table._replace(by_row=by_row, rows=len(by_row) // table.row_stride).take_rows(rows)
        self.cache: PredictionCache
        self.shard: ShardWorker

    def run(self, request: int, calls: Opaque) -> Opaque | Exception:
        """Make the calls, each on this object or on one of its attributes, and return the last one's result.

        An error that the client could mistake for a connection error is returned, not raised.
        """
        self.requests += 1
        if request != self.requests:  # Dask has recreated this actor, without its state
            return WorkerLostError(f"the Dask worker {self.worker.address} lost its state in the fit")
        try:
            with self.backend.session(release_memory=calls.content[-1][0] == "close"):
                if request == 1:
                    self.table = self.backend.hold(self.table)
                return Opaque([attrgetter(method)(self)(*arguments) for method, arguments in calls.content][-1])
        except DeviceMemoryError as error:
            raise MemoryError(f"on {self.worker.address}, {error}; add workers, or pass device='cpu'") from None
        except (OSError, KeyError) as error:
            return error

    def close(self) -> None:
        self.__dict__ = {name: self.__dict__[name] for name in ("worker", "backend", "requests")}

    def set_job(self, job: Job) -> None:
        self.job = job._replace(table=self.table)

    def grow(self, seeds: Array, finish: Finish) -> list[Tree]:
        """Grow whole trees. This worker must have every row."""
        return [tree for batch in grow_trees(self.backend, self.job, seeds, finish) for tree in batch]

    def start_shard(self, job: Job, first_row: int, *sampling: Any) -> None:
        if job.boosted:
            job = job._replace(targets=self.cache.gradients._replace(count_shift=job.targets.count_shift))
        self.shard = ShardWorker(self.backend, job._replace(table=self.table), first_row, *sampling)

    def start_cache(self, rows: BoostingRows, first_row: int) -> None:
        for name in ("shard", "cache"):  # so that two fits' rows never coexist
            vars(self).pop(name, None)
        self.cache = self.backend.prediction_cache(rows._replace(table=self.table))
        self.first_row = first_row

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        sample, scored = (
            subset._replace(key=from_row(int(subset.key), int(self.first_row)))
            for subset in (update.sample, update.scored)
        )
        self.stats = self.cache.update_gradients(update._replace(sample=sample, scored=scored))
        return self.stats._replace(sampled=self.stats.sampled.sum(keepdims=True))

    def read_margins(self) -> Array:
        return to_host(self.cache.read_margins())

    def start_round(self, start: Round, outputs: slice) -> None:
        self.shard.load_gradients(start._replace(sampled=self.stats.sampled, first_row=self.first_row), outputs)
