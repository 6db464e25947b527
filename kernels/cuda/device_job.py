"""A Job as the kernels take it: its records on the device, and the sizes that follow from it."""

from typing import Any

import cupy
import numpy as np

from ..contract import Interactions, Job
from ..plan import has_raw_weights, hessian_bits, histogram_shape
from . import memory
from .histograms import HistogramKernel
from .launch import Module, module, upload, with_arrays_uploaded
from .scratch import ScratchPlan
from .source import Variant, type_name
from .tuning import CudaTuning

NARROW_WORDS = 4_096
POOL_SHARE = 8  # a level's pooled histograms take at most one part in this many of the free memory


class DeviceJob:
    def __init__(self, job: Job, tuning: CudaTuning) -> None:
        self.job, self.tuning, self.shape = job, tuning, histogram_shape(job)
        table, targets, drawn = job.table, job.targets, job.params.max_features
        bins, target, weight = (type_name(array.dtype) for array in (table.by_row, targets.values, targets.weights))
        self.variant = Variant(bins, target, weight, boosted=job.boosted)
        self.classification = target == "i32"
        self.table = table._asdict() | {"widest": self.shape.widest}
        self.table |= {name: upload(self.table[name]) for name in ("offsets", "categorical", "lowest", "highest")}
        self.targets: dict[str, Any] = {
            "values": upload(targets.values),
            "weights": upload(targets.weights),
            "slots": targets.slots,
            "weighted": has_raw_weights(job),
            "rows": table.rows,
        }
        self.params = job.params._asdict() | {
            "count_shift": targets.count_shift,
            "hessian_bits": hessian_bits(targets.count_shift),
            "monotonic_cst": cupy.zeros(table.columns, np.int8)
            if job.monotonic_cst is None
            else upload(job.monotonic_cst),
            "feature_mask": None,  # a booster's roots bring it
            "interactions": with_arrays_uploaded(job.interactions._asdict())
            if job.interactions
            else dict.fromkeys(Interactions._fields),
        }
        self.rule = with_arrays_uploaded(vars(job.rule))
        self.real_weights = weight == "f64" and has_raw_weights(job)
        self.may_requantise = self.real_weights or not self.classification
        self.scratch, self.histograms = ScratchPlan(job, tuning), HistogramKernel(job, self.variant, tuning)
        self.subtracts = drawn == table.columns and not job.rule.multiway
        self._most_pooled = memory.free_bytes() // (POOL_SHARE * 8 * self.shape.size)
        # The wider a column's histogram, the more rows it takes to repay clearing and reading a pooled one.
        wanted = tuning.block_rows * max(1, self.shape.size // (drawn * NARROW_WORDS))
        self._large_rows = min(wanted, max(tuning.chunk_rows, tuning.block_rows))

    def kernels(self, name: str) -> Module:
        """A module that reads no bins."""
        return module(name, self.variant._replace(bin="u8"))

    def large_rows(self, trees: int, entries: int) -> int:
        """The size past which a node is large, such that memory holds the histograms of any level of these trees."""
        job = self.job
        widest = trees * min(2 ** min(job.params.max_depth - 1, 31), 2 * job.max_leaves or entries)
        if widest <= self._most_pooled and not job.rule.multiway:
            return self._large_rows
        return max(self._large_rows, entries * (1 + self.subtracts) // max(self._most_pooled, 1))

    def most_histograms(self, nodes: int, entries: int, large_rows: int) -> int:
        """In a level: those of its large nodes, and of their siblings."""
        return min(nodes, entries // (large_rows + 1) * (1 + self.subtracts))
