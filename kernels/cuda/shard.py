"""A GPU's part in a fit whose rows are in shards. The host knows each node's run, and the splits come from outside."""

import cupy
import numpy as np

from ..contract import MAX_ROWS, Array, Job, Round
from ..plan import with_every_column
from .device_job import DeviceJob
from .histograms import HistogramKernel
from .launch import blocks_for, module, upload
from .level import CudaFrontier, cut_chunks, new_entries, new_structs, struct
from .sample import GradientRoots
from .source import WARP
from .tuning import CudaTuning


def _open_nodes(nodes: Array) -> Array:
    """On the device. Each has the next histogram."""
    own = np.zeros(len(nodes), struct("OpenNode"))
    for name in ("start", "stop", "path", "output"):
        own[name] = nodes[name]
    own["histogram"] = range(len(nodes))
    return upload(own.view(np.uint8))


def _zeros(name: str, count: int) -> Array:
    return cupy.zeros(count * struct(name).itemsize, np.uint8)


class CudaShard:
    def __init__(self, job: Job, tuning: CudaTuning) -> None:
        self.own = DeviceJob(job, tuning)
        self.gradient_roots = GradientRoots(self.own) if job.boosted else None
        self.entries = self.spare = new_entries(0)

    def load(self, rows: Array, statistics: Array) -> None:
        self.entries = {"rows": upload(rows), "statistics": upload(statistics.view(np.uint64))}

    def load_gradients(self, start: Round, outputs: slice) -> None:
        assert self.gradient_roots
        entries = self.gradient_roots.roots(start, outputs).entries
        if self.spare is entries:
            self.spare = self.entries
        self.entries = entries

    def build_histograms(self, nodes: Array, every_column: bool) -> Array:
        own = self.own
        job = with_every_column(own.job) if every_column else own.job
        kernel, params = HistogramKernel(job, own.variant, own.tuning), own.params | job.params._asdict()
        sizes, sums = nodes["stop"] - nodes["start"], np.zeros((len(nodes), kernel.shape.size), np.int64)
        if len(filled := np.flatnonzero(sizes)):
            cells = cupy.zeros((len(filled), kernel.shape.size), np.uint64)
            summed, rows = cut_chunks(np.arange(len(filled)), sizes[filled], 1)
            level = _open_nodes(nodes[filled]), _zeros("NodePlan", len(filled)), summed
            kernel.bind(rows, (own.table, own.targets, params, self.entries, *level), cells)()
            sums[filled] = cells.get().view(np.int64)
        return sums

    def apply_splits(self, nodes: Array, records: Array, categories: Array) -> Array:
        own, count = self.own, len(nodes)
        if len(self.spare["rows"]) != len(self.entries["rows"]):
            self.spare = new_entries(len(self.entries["rows"]))
        chunks, warps = cut_chunks(np.arange(count), nodes["stop"] - nodes["start"], own.tuning.partition_rows)
        cursors = cupy.zeros(count, np.uint64)
        # No child is large, since it is the client that has nodes quantised anew.
        children = CudaFrontier(new_structs("OpenNode", 2 * count), 2 * count, 0, None, MAX_ROWS**2, None, self.spare)
        module("apply_splits", own.variant).launch(
            "partition_chunks",
            blocks_for(warps * WARP),
            *(own.table, own.targets, own.params, self.entries, _open_nodes(nodes), chunks),
            *(upload(records.view(np.uint8)), _zeros("Outcome", count), upload(categories), cupy.zeros(count), cursors),
            *(self.spare, vars(children)),
        )
        self.entries, self.spare = self.spare, self.entries
        return nodes["start"] + cursors.get().astype(np.uint32)

    def read(self, places: Array) -> tuple[Array, Array]:
        places = upload(places)
        return self.entries["rows"][places].get(), self.entries["statistics"][places].get().view(np.int64)

    def write(self, places: Array, statistics: Array) -> None:
        self.entries["statistics"][upload(places)] = upload(statistics.view(np.uint64))
