"""Launch code for prediction_cache.cu. All that has a number for each row stays on the device."""

from typing import Any

import cupy
import numpy as np

from ..contract import (
    BINNED_NODE,
    Array,
    BinnedTrees,
    BoostingRows,
    Gradients,
    GradientStats,
    GradientUpdate,
    RadixStep,
)
from ..plan import LEAF_WORDS, MARGIN_BYTES, count_shift
from . import memory
from .launch import Launch, card_limits, module, upload, with_arrays_uploaded
from .source import REDUCE_WORDS, Variant, type_name
from .transfer import Bundle
from .tuning import CudaTuning

UPDATE_DIVISOR = 4  # a GradientUpdate gathers no sums in shared memory, so its chunks are this many times smaller
BLOCKS_TO_A_MULTIPROCESSOR = 4  # that a pass over few rows is cut into, so that their loads overlap
USUAL_NODES = 4_096  # a round's trees get room for so many at first, and for twice their size once they outgrow it


class CudaPredictionCache:
    def __init__(self, given: BoostingRows, tuning: CudaTuning) -> None:
        self.table, self.block, self.tuning = given.table, given.block, tuning
        self.count, self.outputs = self.table.rows, given.outputs
        size = self.count * self.outputs
        memory.require(MARGIN_BYTES * size, f"the raw predictions of {self.count:,} rows and {self.outputs:,} outputs")
        self.kernels = module(
            "prediction_cache", Variant(bin=type_name(self.table.by_row.dtype), objective=given.objective)
        )
        self.margins = cupy.zeros(size) if given.margins is None else upload(given.margins).reshape(-1).copy()
        self.rows: dict[str, Any] = {
            "count": self.count,
            "outputs": self.outputs,
            "targets": upload(given.targets),
            "target_stride": self.count * (given.targets.ndim > 1),
            "weights": upload(given.weights),
            "weighted": len(given.weights) > 0,
            "margins": self.margins,
            "leaves": cupy.empty(size, np.uint32),
            "gradients": cupy.empty(size),
            "hessians": cupy.empty(size),
        }
        gradients, hessians = (
            cupy.empty(self.count) if given.vector_leaves else self.rows[name] for name in ("gradients", "hessians")
        )
        self.gradients = Gradients(gradients, hessians, 1, count_shift(self.count))
        blocks = BLOCKS_TO_A_MULTIPROCESSOR * card_limits().multiprocessors
        self.chunk = min(tuning.chunk_rows, max(tuning.partition_rows, -(-self.count // blocks)))
        self.chunks = -(-self.count // self.chunk)
        sampled = -(-self.count // self.block)
        self.stats = Bundle(
            {"largest": (np.int64, 2 * self.outputs + 1), "sums": (np.uint64, 8), "sampled": (np.uint64, sampled)}
        )
        self._bind_update(USUAL_NODES)
        self._walks: dict[bool, tuple[Bundle, Bundle, Launch]] = {}  # by whether they sum the leaves

    def _bind_update(self, nodes: int) -> None:
        update = self.kernels.source.dtype("GradientUpdate")
        by_output = dict.fromkeys(("parameters", "baseline"), (np.float64, self.outputs))
        self.given = Bundle({"update": (update, 1), **by_output, "leaf_values": (np.float64, nodes)})
        whole, rest = divmod(self.count, self.block)
        chunk = min(self.chunk, self.tuning.chunk_rows // UPDATE_DIVISOR)
        self._update = self.kernels.bind(
            "update_gradients",
            whole * -(-self.block // chunk) + -(-rest // chunk),
            *(self.rows, self.given.device["update"], self.block, chunk, self.stats.device),
            shared_words=REDUCE_WORDS,
        )

    def set_targets(self, targets: Array) -> None:
        self.rows["targets"][...] = upload(targets)

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        if len(update.leaf_values) > len(self.given.device["leaf_values"]):
            self._bind_update(2 * len(update.leaf_values))
        # A GradientUpdate of gradients.cuh.
        arrays = {name: getattr(update, name) for name in ("parameters", "baseline", "leaf_values")}
        addresses = (self.given.device[name].data.ptr for name in arrays)
        samples, adding = (tuple(update.sample), tuple(update.scored)), len(update.leaf_values) > 0
        record = *addresses, adding, update.keep, *samples, update.loss_exponent
        self.given.upload(update=[record], **arrays)
        self.stats.clear()
        self._update()
        found = self.stats.fetch()
        largest, sums = found["largest"].view(np.float64), found["sums"].view(np.int64).reshape(2, 2, 2)
        return GradientStats(largest[:-1].reshape(-1, 2), float(largest[-1]), sums, found["sampled"].view(np.int64))

    def project_gradients(self, direction: Array) -> Array:
        largest = cupy.zeros(2, np.int64)
        arguments = self.rows, upload(direction), self.chunk, *self.gradients[:2], largest
        self.kernels.launch("project_gradients", self.chunks, *arguments, shared_words=REDUCE_WORDS)
        return largest.get().view(np.float64)[None]

    def bind_find_leaves(
        self, layout: dict[str, Any], tree_nodes: int, exponents: Array | None, sums: Array | None
    ) -> Launch:
        """For trees of up to so many nodes. All the arrays are on the device, and `sums` must be cleared each time."""
        gathered = 0 if sums is None else min(self.tuning.shared_bytes // 8, tree_nodes * LEAF_WORDS)
        return self.kernels.bind(
            "find_leaves",
            self.chunks * self.outputs,
            *(self.table.by_row, self.table.row_stride, self.rows, layout, exponents, sums is not None),
            *(self.chunk, gathered, sums),
            shared_words=gathered,
        )

    def _walk_for(self, trees: BinnedTrees, summing: bool) -> tuple[Bundle, Bundle, Launch]:
        """The last walk's arrays and launch, if these trees fit in them."""
        if walk := self._walks.get(summing):
            room = walk[0].device
            if trees.nodes.nbytes <= len(room["nodes"]) and len(trees.flags) <= len(room["flags"]):
                return walk
        nodes, outputs = 2 * len(trees.nodes), self.outputs
        given = Bundle(
            {
                "roots": (np.int64, outputs + 1),
                "exponents": (np.int32, 2 * outputs),
                "flags": (np.uint8, 2 * len(trees.flags)),
                "nodes": (BINNED_NODE, nodes),
            }
        )
        found = Bundle({"sums": (np.uint64, nodes * LEAF_WORDS * summing)})
        sums = found.device["sums"] if summing else None
        self._walks[summing] = given, found, self.bind_find_leaves(given.device, nodes, given.device["exponents"], sums)
        return self._walks[summing]

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        summing = len(exponents) > 0
        given, found, launch = self._walk_for(trees, summing)
        roots = np.append(trees.roots, len(trees.nodes))
        given.upload(roots=roots, exponents=exponents, flags=trees.flags, nodes=trees.nodes)
        if summing:
            found.clear()
        launch()
        sums = found.fetch_start("sums", len(trees.nodes) * LEAF_WORDS * summing)
        return sums.view(np.int64).reshape(-1, LEAF_WORDS)

    def count_digits(self, digits: RadixStep) -> Array:
        size = len(digits.prefixes) << digits.bits
        counts, gathered = cupy.zeros(size, np.uint64), min(size, self.tuning.shared_bytes // 8)
        described = with_arrays_uploaded(digits._asdict())
        sizes = self.chunk, gathered, size
        self.kernels.launch("count_digits", self.chunks, self.rows, described, *sizes, counts, shared_words=gathered)
        return counts.get().view(np.int64).reshape(len(digits.prefixes), -1)

    def read_margins(self) -> Array:
        return self.margins.reshape(self.outputs, -1)
