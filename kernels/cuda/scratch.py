"""The sizes that steer the CUDA kernels, and laying out the working memory of scratch.cuh."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from ..arithmetic import entropy_terms
from ..contract import Job
from ..plan import histogram_shape, words_in_cell
from . import memory
from .launch import upload
from .source import EXPAND_THREADS, REDUCE_WORDS, WARP

VERDICT_WORDS = 3


class Tuning(NamedTuple):
    """None of these changes a model. They are reasoned from the hardware's limits, not yet tuned on a card."""

    warp_rows: int = 64  # up to here one warp settles a node: a block's barriers would cost more than they share
    block_rows: int = 4_096  # past this, many blocks sum a node's histogram, which is kept in device memory
    piece_rows: int = 16_384  # what each of those sums: enough to repay adding its bins to the node's
    partition_rows: int = WARP * WARP  # a warp's piece; each lane keeps the votes of one step, so no more
    shared_bytes: int = 48 << 10  # every card gives a block this much without an opt-in
    most_blocks: int = 16_384  # several times what a card runs at once; each block then takes many nodes
    predict_cells: int = 1 << 24


class Tier(NamedTuple):
    """How `expand_nodes` is launched for one size of node."""

    kernel: str
    threads: int
    shared_words: int
    most_blocks: int


class Scratch:
    def __init__(self, job: Job, tuning: Tuning) -> None:
        slots, widest = job.targets.slots, histogram_shape(job).widest
        self.most_categories = int(np.diff(job.table.offsets)[job.table.categorical > 0].max(initial=0))
        cell_words, bin_words = slots * widest * words_in_cell(job.targets), -(-widest // 4)
        key_words = 1 << (self.most_categories - 1).bit_length()
        block_words = 4 * slots + (VERDICT_WORDS * job.table.columns if job.c45 else 0)
        warp_words = cell_words + slots + key_words + 2 * bin_words

        wanted = min(EXPAND_THREADS // WARP, max(job.rule.max_features, 2))
        fitting = (tuning.shared_bytes // 8 - REDUCE_WORDS - block_words) // warp_words
        if fitting >= 2:
            room = 0
            self.small, self.large = (
                Tier("expand_nodes", WARP * warps, REDUCE_WORDS + block_words + warps * warp_words, tuning.most_blocks)
                for warps in (1, min(wanted, fitting))
            )
        else:
            # Each block clears its part at every launch, so more than the card runs at once is only a cost.
            least = block_words + wanted * warp_words
            memory.require(8 * least, f"the histograms of {slots:,} classes and {widest:,} bins")
            room = max(least, min(memory.free_bytes() // 64, least * (tuning.most_blocks // 16)))
            self.small, self.large = (
                Tier("settle_wide_nodes", WARP * warps, REDUCE_WORDS, room // (block_words + warps * warp_words))
                for warps in (1, wanted)
            )
        self.layout: dict[str, Any] = {
            "memory": cupy.empty(room, np.uint64),
            "block_words": block_words,
            "warp_words": warp_words,
            "cell_words": cell_words,
            "key_words": key_words,
            "bin_words": bin_words,
            "entropy_terms": upload(entropy_terms() if job.rule.entropy else np.empty(0)),
        }
