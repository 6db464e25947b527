"""Launch code for build_histograms.cu."""

from typing import Any

from ..contract import Array, Job
from ..plan import histogram_shape
from .launch import Launch, card_limits, module
from .source import WARP, Variant
from .tuning import CudaTuning

COLUMN_WORDS = WARP // 2  # a block's shared memory starts with its columns' numbers


def _planes(variant: Variant) -> int:
    """PLANES of planes.cuh."""
    if variant.boosted:
        return 3
    real_weights = variant.weight == "f64"
    return 2 + real_weights if variant.target == "i32" else 4 + 3 * real_weights


class HistogramKernel:
    """A block takes as many columns as its shared memory holds, and up to one for each lane."""

    def __init__(self, job: Job, variant: Variant, tuning: CudaTuning) -> None:
        self.variant, self.threads, self.shape = variant, tuning.row_threads, histogram_shape(job)
        card, drawn = card_limits(), job.params.max_features
        lane_bytes = 4 * _planes(variant) * job.targets.slots * self.shape.widest
        fitting = max(0, min(tuning.histogram_bytes, card.shared_bytes) - 8 * COLUMN_WORDS) // lane_bytes
        lanes = min(WARP, 1 << (fitting.bit_length() - 1)) if fitting else WARP
        self.groups = -(-drawn // lanes)
        self.kernel = "build_histograms" if fitting else "build_wide_histograms"
        self.shared_words = COLUMN_WORDS + (-(-lanes * lane_bytes // 8) if fitting else 0)
        self.grid = {
            "columns": -(-drawn // self.groups),
            "lanes": lanes,
            "rows": tuning.chunk_rows,
            "wave": max(1, card.multiprocessors // self.groups),
        }

    def pool(self, cells: Array) -> dict[str, Any]:
        """A HistogramPool of records.cuh."""
        return self.shape._asdict() | {"cells": cells}

    def bind(self, most_rows: int, arguments: tuple[Any, ...], cells: Array) -> Launch:
        """`arguments` are the kernel's up to `summed`, whose nodes have no more than `most_rows` in all."""
        wave = self.grid["wave"]
        blocks = -(-most_rows // (wave * self.grid["rows"])) * wave * self.groups * (len(cells) > 0)
        return module("build_histograms", self.variant).bind(
            self.kernel,
            blocks,
            *(*arguments, self.grid, self.pool(cells)),
            threads=self.threads,
            shared_words=self.shared_words,
        )
