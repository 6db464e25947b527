"""The sizes that steer the CUDA kernels."""

from typing import NamedTuple

from .source import MOST_THREADS, USUAL_SHARED_BYTES, WARP


class CudaTuning(NamedTuple):
    """None of these changes a model. They are reasoned from the hardware's limits; `make gpu-check` sweeps them."""

    warp_rows: int = 64  # up to here one warp evaluates a node: a block's barriers would cost more than they share
    one_tier_nodes: int = 2_048  # in a level of no more, all nodes get blocks, which spares a launch
    block_rows: int = 1_024  # past this a node is large: many blocks sum it, and its histogram is in device memory
    chunk_rows: int = 16_384  # the most that one block sums. Up to 32,768, a chunk's gradients add up in 32 bits
    partition_rows: int = WARP * WARP  # a warp's chunk; each lane keeps the votes of one step, so no more
    row_threads: int = MOST_THREADS  # of a block that sums a chunk's histograms, or samples a block of rows
    histogram_bytes: int = 1 << 20  # the shared memory of the first of those, if the card has so much
    shared_bytes: int = USUAL_SHARED_BYTES  # that of any other block
    most_blocks: int = 16_384  # several times what a card runs at once; each block then takes many nodes
    # A round is queued whole if its trees' greatest size needs no more than this, all of which is then fetched.
    queued_bytes: int = 4 << 20
    predict_cells: int = 1 << 24
