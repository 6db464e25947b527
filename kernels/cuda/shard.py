"""A GPU's part in a fit whose rows are in shards. The host knows each node's run, and the splits come from outside."""

import cupy
import numpy as np

from ..contract import Array, Entries, Job, Round
from ..plan import histogram_shape, with_every_column
from .launch import blocks_for, module, upload
from .sample import new_entries
from .scratch import Tuning
from .source import WARP, Variant
from .workspace import CudaFrontier, CudaWorkspace, cut_pieces


class CudaShard(CudaWorkspace):
    def __init__(self, job: Job, tuning: Tuning) -> None:
        super().__init__(job, tuning)
        self.given, self.kernels = job, module("partition", Variant(bin=self.variant.bin))
        self.entries = self.spare = new_entries(0)

    def load(self, entries: Entries) -> None:
        self.entries = {"rows": upload(entries.rows), "statistics": upload(entries.statistics.view(np.uint64))}

    def load_gradients(self, start: Round, outputs: slice) -> None:
        self.entries = self.gradient_roots(start, outputs).entries

    def _frontier(self, nodes: Array) -> CudaFrontier:
        own = np.zeros(len(nodes), self.kernels.source.dtype("OpenNode"))
        for name in ("start", "stop", "path", "output"):
            own[name] = nodes[name]
        return CudaFrontier(upload(own.view(np.uint8)), self.entries, nodes["stop"] - nodes["start"], 0)

    def sum(self, nodes: Array, every_column: bool) -> Array:
        self.job = with_every_column(self.given) if every_column else self.given
        self.shape, self.rule["max_features"] = histogram_shape(self.job), self.job.rule.max_features
        frontier, sums = self._frontier(nodes), np.zeros((len(nodes), self.shape.size), np.int64)
        if len(filled := np.flatnonzero(frontier.sizes)):
            cells = cupy.zeros((len(filled), self.shape.size), np.uint64)
            self._sum(frontier, filled, cells)
            sums[filled] = cells.get().view(np.int64)
        return sums

    def apply_split(self, nodes: Array, records: Array, categories: Array) -> Array:
        frontier, count = self._frontier(nodes), len(nodes)
        if len(self.spare["rows"]) != len(self.entries["rows"]):
            self.spare = new_entries(len(self.entries["rows"]))
        pieces, warps = cut_pieces(np.arange(count), frontier.sizes, self.tuning.partition_rows)
        outcomes = cupy.zeros(count * self.kernels.source.dtype("Outcome").itemsize, np.uint8)
        cursors, children = cupy.zeros(count, np.uint64), self.kernels.records("OpenNode", 2 * count)
        self.kernels.launch(
            "partition_pieces",
            blocks_for(warps * WARP),
            *(self.table, self.entries, frontier.nodes, pieces, upload(records.view(np.uint8)), outcomes),
            *(upload(categories), self.rule["directions"], cupy.zeros(count), cursors, self.spare, children),
        )
        self.entries, self.spare = self.spare, self.entries
        return nodes["start"] + cursors.get().astype(np.uint32)

    def read(self, places: Array) -> Entries:
        places = upload(places)
        return Entries(self.entries["rows"][places].get(), self.entries["statistics"][places].get().view(np.int64))

    def write(self, places: Array, statistics: Array) -> None:
        self.entries["statistics"][upload(places)] = upload(statistics.view(np.uint64))
