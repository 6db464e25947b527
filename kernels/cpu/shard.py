"""The CPU's part in a fit whose rows are in shards."""

import numpy as np

from ..contract import Array, Job, Nodes, Round
from ..plan import histogram_shape, with_every_column
from .records import Entries, HistogramPool, Tuning, empty_entries
from .sample import gradient_roots
from .schedule import HistogramPlan
from .stages import CpuStages
from .team import Team


def pool_of(job: Job, every_column: bool, cells: Array) -> HistogramPool:
    """For histograms that have every column, or those that their nodes draw."""
    job = with_every_column(job) if every_column else job
    return HistogramPool(cells.reshape(-1), *histogram_shape(job), 0, job.params.max_features == job.table.columns)


class CpuShard:
    def __init__(self, job: Job, thread_count: int, tuning: Tuning, team: Team) -> None:
        self.job, self.team, self.stages = job, team, CpuStages(job, thread_count, tuning)
        self.entries, self.cells = empty_entries(0), np.empty(0, np.int64)

    def load(self, rows: Array, statistics: Array) -> None:
        self.entries = Entries(rows, statistics)

    def load_gradients(self, start: Round, outputs: slice) -> None:
        self.stages.feature_mask[:] = start.feature_mask.reshape(-1)
        self.entries = gradient_roots(self.job, start, outputs, self.entries, self.team, self.stages.tuning)[1]

    def build_histograms(self, nodes: Array, every_column: bool) -> Array:
        pool, count = pool_of(self.job, every_column, self.cells), len(nodes) + 2 * self.stages.threads
        if len(self.cells) < count * pool.size:
            self.cells = np.empty(count * pool.size, np.int64)
        pool = pool._replace(cells=self.cells[: count * pool.size])
        histograms, filled = pool.cells.reshape(count, pool.size)[: len(nodes)], nodes["stop"] > nodes["start"]
        histograms[~filled] = 0
        summed = nodes[filled]
        summed["histogram"] = np.flatnonzero(filled)
        plan = HistogramPlan(summed, np.arange(len(nodes), count), np.empty((0, 3), np.int64))
        self.stages.build_histograms(self.entries, pool, plan)
        return histograms

    def apply_splits(self, nodes: Array, records: Array, categories: Array) -> Array:
        splits = Nodes(nodes["number"].copy(), np.empty(0), records, categories, np.empty(0))
        return self.stages.apply_splits(self.entries, nodes, splits)["stop"][::2]

    def read(self, places: Array) -> tuple[Array, Array]:
        return self.entries.rows[places], self.entries.statistics[places]

    def write(self, places: Array, statistics: Array) -> None:
        self.entries.statistics[places] = statistics
