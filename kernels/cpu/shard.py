"""A fit whose rows are in shards: the CPU's part in holding one, and in scanning the sums of all."""

import numpy as np

from ..contract import Array, Entries, Job, Nodes, Round
from ..plan import histogram_shape, with_every_column
from .histogram import HistogramPool
from .records import Pools, Tuning
from .sample import gradient_roots
from .schedule import Sums
from .workspace import CpuWorkspace


class CpuShard(CpuWorkspace):
    def __init__(self, job: Job, thread_count: int, tuning: Tuning) -> None:
        super().__init__(job, thread_count, tuning._replace(histogram_bytes=0))
        self.given, self.room = job, np.empty(0, np.int64)

    def load(self, entries: Entries) -> None:
        self.entries = entries

    def load_gradients(self, start: Round, outputs: slice) -> None:
        self.unused[:] = start.unused.reshape(-1)
        self.entries = gradient_roots(self.given, start, outputs, self.entries, self.threads)[1]

    def sum(self, nodes: Array, every_column: bool) -> Array:
        self.job = with_every_column(self.given) if every_column else self.given
        (size, stride, widest), count = histogram_shape(self.job), len(nodes) + 2 * self.threads
        if len(self.room) < count * size:
            self.room = np.empty(count * size, np.int64)
        self.cells = self.room[: count * size].reshape(count, size)
        self.kept = HistogramPool(
            self.room, size, stride, widest, 0, self.job.rule.max_features == self.job.table.columns
        )
        nodes, filled = nodes.copy(), nodes["stop"] > nodes["start"]
        nodes["histogram"], self.cells[np.flatnonzero(~filled)] = np.arange(len(nodes)), 0
        self._sum(self.entries, Sums(nodes[filled], np.arange(len(nodes), count), np.empty((0, 3), np.int64)))
        return self.cells[: len(nodes)]

    def apply_split(self, nodes: Array, records: Array, categories: Array) -> Array:
        children: Array = np.empty(2 * len(nodes), nodes.dtype)
        self._halve(self.entries, nodes, records, Pools(categories, np.empty(0)), children)
        return children["stop"][::2]

    def read(self, places: Array) -> Entries:
        return Entries(self.entries.rows[places], self.entries.statistics[places])

    def write(self, places: Array, statistics: Array) -> None:
        self.entries.statistics[places] = statistics


class Scanner(CpuWorkspace):
    """Finds splits from histograms alone. Its job's table has no bins."""

    summed = True

    def scan(self, nodes: Array, cells: Array, every_column: bool) -> Nodes:
        """Each OPEN_NODE's best split from its row of `cells`, or a leaf without values. `nodes` learn the rest."""
        job = with_every_column(self.job) if every_column else self.job
        self.kept = HistogramPool(
            cells.reshape(-1), *histogram_shape(job), 0, job.rule.max_features == job.table.columns
        )
        return self._settle(self.entries, nodes, self.job.rule)
