"""Laying out the working memory of scratch.cuh."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from ..arithmetic import entropy_terms
from ..contract import Job
from ..plan import histogram_shape, most_categories, words_in_cell
from . import memory
from .launch import upload
from .source import EVALUATE_THREADS, REDUCE_WORDS, WARP
from .tuning import CudaTuning


class Tier(NamedTuple):
    """How `evaluate_splits` is launched for one size of node."""

    kernel: str
    threads: int
    shared_words: int
    most_blocks: int


class ScratchPlan:
    def __init__(self, job: Job, tuning: CudaTuning) -> None:
        slots, widest = job.targets.slots, histogram_shape(job).widest
        self.most_categories = most_categories(job.table)
        cell_words, bin_words = slots * widest * words_in_cell(job.targets), -(-widest // 4)
        key_words = 1 << (self.most_categories - 1).bit_length()
        block_words = 4 * slots + job.rule.node_words(job.table.columns)
        warp_words = cell_words + slots + key_words + 2 * bin_words + job.rule.bin_words * widest

        wanted = min(EVALUATE_THREADS // WARP, max(job.params.max_features, 2))
        fitting = (tuning.shared_bytes // 8 - REDUCE_WORDS - block_words) // warp_words
        if fitting >= 2:
            global_words = 0
            self.small, self.large = (
                Tier(
                    "evaluate_splits", WARP * warps, REDUCE_WORDS + block_words + warps * warp_words, tuning.most_blocks
                )
                for warps in (1, min(wanted, fitting))
            )
        else:
            # Each block clears its part at every launch, so more than the card runs at once is only a cost.
            least = block_words + wanted * warp_words
            memory.require(8 * least, f"the histograms of {slots:,} classes and {widest:,} bins")
            global_words = max(least, min(memory.free_bytes() // 64, least * (tuning.most_blocks // 16)))
            self.small, self.large = (
                Tier(
                    "evaluate_wide_splits",
                    WARP * warps,
                    REDUCE_WORDS,
                    global_words // (block_words + warps * warp_words),
                )
                for warps in (1, wanted)
            )
        self.layout: dict[str, Any] = {
            "memory": cupy.empty(global_words, np.uint64),
            "block_words": block_words,
            "warp_words": warp_words,
            "cell_words": cell_words,
            "key_words": key_words,
            "bin_words": bin_words,
            "entropy_terms": upload(entropy_terms() if job.rule.entropy else np.empty(0)),
        }
