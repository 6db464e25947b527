"""A GPU's part in a fit whose rows are in shards. The host knows each node's run, and the splits come from outside."""

import cupy
import numpy as np

from ..contract import Array, Job, Round
from ..plan import histogram_shape, with_every_column
from .grower import CudaFrontier, CudaGrower, cut_chunks
from .launch import blocks_for, module, upload
from .sample import new_entries
from .scratch import CudaTuning
from .source import WARP, Variant


class CudaShard:
    def __init__(self, job: Job, tuning: CudaTuning) -> None:
        self.grower = CudaGrower(job, tuning)  # for its launches
        self.given, self.kernels = job, module("apply_splits", Variant(bin=self.grower.variant.bin))
        self.entries = self.spare = new_entries(0)

    def load(self, rows: Array, statistics: Array) -> None:
        self.entries = {"rows": upload(rows), "statistics": upload(statistics.view(np.uint64))}

    def load_gradients(self, start: Round, outputs: slice) -> None:
        self.entries = self.grower.gradient_roots(start, outputs).entries

    def _frontier(self, nodes: Array) -> CudaFrontier:
        own = np.zeros(len(nodes), self.kernels.source.dtype("OpenNode"))
        for name in ("start", "stop", "path", "output"):
            own[name] = nodes[name]
        return CudaFrontier(upload(own.view(np.uint8)), self.entries, nodes["stop"] - nodes["start"], 0)

    def build_histograms(self, nodes: Array, every_column: bool) -> Array:
        self.grower.job = with_every_column(self.given) if every_column else self.given
        self.grower.shape, self.grower.params["max_features"] = (
            histogram_shape(self.grower.job),
            self.grower.job.params.max_features,
        )
        frontier, sums = self._frontier(nodes), np.zeros((len(nodes), self.grower.shape.size), np.int64)
        if len(filled := np.flatnonzero(frontier.sizes)):
            cells = cupy.zeros((len(filled), self.grower.shape.size), np.uint64)
            self.grower.sum_nodes(frontier, filled, cells)
            sums[filled] = cells.get().view(np.int64)
        return sums

    def apply_splits(self, nodes: Array, records: Array, categories: Array) -> Array:
        frontier, count = self._frontier(nodes), len(nodes)
        if len(self.spare["rows"]) != len(self.entries["rows"]):
            self.spare = new_entries(len(self.entries["rows"]))
        chunks, warps = cut_chunks(np.arange(count), frontier.sizes, self.grower.tuning.partition_rows)
        outcomes = cupy.zeros(count * self.kernels.source.dtype("Outcome").itemsize, np.uint8)
        cursors, children = cupy.zeros(count, np.uint64), self.kernels.records("OpenNode", 2 * count)
        self.kernels.launch(
            "partition_chunks",
            blocks_for(warps * WARP),
            *(self.grower.table, self.entries, frontier.nodes, chunks, upload(records.view(np.uint8)), outcomes),
            *(
                upload(categories),
                self.grower.params["monotonic_cst"],
                cupy.zeros(count),
                cursors,
                self.spare,
                children,
            ),
        )
        self.entries, self.spare = self.spare, self.entries
        return nodes["start"] + cursors.get().astype(np.uint32)

    def read(self, places: Array) -> tuple[Array, Array]:
        places = upload(places)
        return self.entries["rows"][places].get(), self.entries["statistics"][places].get().view(np.int64)

    def write(self, places: Array, statistics: Array) -> None:
        self.entries["statistics"][upload(places)] = upload(statistics.view(np.uint64))
