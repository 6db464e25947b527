"""Launch code for prediction_cache.cu. All that has a number for each row stays on the device."""

import cupy
import numpy as np

from ..arrays import to_host
from ..contract import Array, BinnedTrees, BoostingRows, Gradients, GradientStats, GradientUpdate, RadixStep
from ..plan import LEAF_WORDS, MARGIN_BYTES, count_shift
from . import memory
from .launch import module, upload
from .scratch import CudaTuning
from .source import REDUCE_WORDS, Variant, type_name

UPDATE_DIVISOR = 4  # a GradientUpdate gathers no sums in shared memory, so its chunks are this many times smaller


class CudaPredictionCache:
    def __init__(self, given: BoostingRows, tuning: CudaTuning) -> None:
        self.table, self.block, self.tuning = given.table, given.block, tuning
        self.count, self.outputs = self.table.rows, given.outputs
        size = self.count * self.outputs
        memory.require(MARGIN_BYTES * size, f"the margins of {self.count:,} rows and {self.outputs:,} outputs")
        self.kernels = module(
            "prediction_cache", Variant(bin=type_name(self.table.by_row.dtype), objective=given.objective)
        )
        self.gradients = Gradients(cupy.empty(size), cupy.empty(size), 1, count_shift(self.count))
        self.margins = cupy.zeros(size) if given.margins is None else upload(given.margins.T).reshape(-1).copy()
        self.rows = {
            "count": self.count,
            "outputs": self.outputs,
            "targets": upload(given.targets),
            "weights": upload(given.weights),
            "weighted": len(given.weights) > 0,
            "margins": self.margins,
            "leaves": cupy.empty(size, np.uint32),
            "gradients": self.gradients.values,
            "hessians": self.gradients.weights,
        }
        self.chunks = -(-self.count // tuning.chunk_rows)

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        blocks, chunk, first = (
            -(-self.count // self.block),
            self.tuning.chunk_rows // UPDATE_DIVISOR,
            2 * self.outputs + 1,
        )
        words = cupy.zeros(first + 8 + blocks, np.uint64)
        found = {"largest": words[:first].view(np.int64), "sums": words[first:], "sampled": words[first + 8 :]}
        described = update._asdict() | {
            "baseline": upload(update.baseline),
            "leaf_values": upload(update.leaf_values),
            "adding": len(update.leaf_values) > 0,
            "sample": update.sample._asdict(),
            "scored": update.scored._asdict(),
        }
        chunks = (blocks - 1) * -(-self.block // chunk) + -(-(self.count - (blocks - 1) * self.block) // chunk)
        self.kernels.launch(
            "update_gradients", chunks, self.rows, described, self.block, chunk, found, shared_words=REDUCE_WORDS
        )
        results = words.get().view(np.int64)
        largest, sums = results[:first].view(np.float64), results[first : first + 8].reshape(2, 2, 2)
        return GradientStats(largest[:-1].reshape(-1, 2), float(largest[-1]), sums, results[first + 8 :])

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        summing, roots = len(exponents) > 0, np.r_[trees.roots, len(trees.nodes)]
        sums = cupy.zeros(len(trees.nodes) * LEAF_WORDS * summing, np.uint64)
        gathered = min(self.tuning.shared_bytes // 8, int(np.diff(roots).max()) * LEAF_WORDS) * summing
        layout = {"nodes": upload(trees.nodes.view(np.uint8)), "roots": upload(roots), "flags": upload(trees.flags)}
        self.kernels.launch(
            "find_leaves",
            self.chunks * self.outputs,
            *(self.table.by_row, self.table.row_stride, self.rows, layout, upload(exponents), summing),
            *(self.tuning.chunk_rows, gathered, sums),
            shared_words=gathered,
        )
        return (sums.get().view(np.int64) if summing else np.empty(0, np.int64)).reshape(-1, LEAF_WORDS)

    def count_digits(self, digits: RadixStep) -> Array:
        size = len(digits.prefixes) << digits.bits
        counts, gathered = cupy.zeros(size, np.uint64), min(size, self.tuning.shared_bytes // 8)
        described = digits._asdict() | {"prefixes": upload(digits.prefixes)}
        sizes = self.tuning.chunk_rows, gathered, size
        self.kernels.launch("count_digits", self.chunks, self.rows, described, *sizes, counts, shared_words=gathered)
        return counts.get().view(np.int64).reshape(len(digits.prefixes), -1)

    def fetch_margins(self) -> Array:
        return to_host(self.margins).reshape(self.outputs, -1).T
