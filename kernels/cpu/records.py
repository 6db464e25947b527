"""The records that the CPU kernels pass among themselves, and the sizes that steer them."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from ..contract import NODE, Array


class Tuning(NamedTuple):
    """Sizes that trade speed against memory and balance. None of them changes a model."""

    subtree_rows: int = 1 << 20  # the largest node that a thread partitions alone, in spare entries of its own
    multiway_rows: int = 65_536  # the same for a multiway tree, whose subtrees are copied
    level_cells: int = 1 << 21  # summing this many takes a thread about as long as the level loop takes to turn
    subtract_rows: int = 128  # a smaller node is summed, however narrow its histogram
    task_rows: int = 8_192  # less work than this does not repay a call and a thread's waking
    chunk_rows: int = 32_768  # a large node is partitioned in chunks, whose spare entries fit in L2
    team_rows: int = 4_095  # the least that a member of a Team takes of a node at a time
    pass_rows: int = 4_096  # and of a pass over all of a booster's rows
    team_nodes: int = 1 << 18  # the most that the trees which a Team grows at once may have
    beyond_cores: bool = False  # a Team may have more members than there are cores
    flagged_rows: int = 512  # up to here, flagging the bins that rows hit beats looking at every bin
    narrow_rows: int = 2  # for each bin: with fewer, moving narrow cells to wide ones costs more than they save
    group_bins: int = 2_048  # bins summed in one pass over a node: more passes, or more misses in L1
    line_bytes: int = 64  # what reading one row costs, against a byte for each row of each column read whole
    rank_sort: int = 96  # up to here, counting ranks without branches beats a heap sort
    output_items: int = 65_536  # a task's output starts this large, and doubles when full
    thread_bytes: int = 32 << 20  # for the trees in flight
    histogram_bytes: int = 12 << 20  # for each thread, for histograms that outlive a kernel call
    predict_rows: int = 4_096  # rows that walk a tree together: the tree is reused, the rows stay in L2
    level_rules: int = 96  # sweeping rows by this many rules takes about as long as walking them down a level
    sparse_ratio: int = 5  # cells to a stored one, from which sparse bins are smaller than dense ones
    ranked_rows: int = 1_024  # predicting fewer does not repay ranking a model's thresholds


NONE_VARIED = -1  # of the columns in a histogram from shards

OPEN_NODE = np.dtype(
    [
        ("start", np.int64),  # the node owns entries start:stop
        ("stop", np.int64),
        ("path", np.int64),  # a hash of the tree's seed and the branches taken
        ("constant", np.int64),  # a bit for each of the first 64 columns that is known not to vary
        ("target_low", np.float64),  # an entry's target is target_low + integer * 2^target_exponent
        ("target_exponent", np.int32),
        ("weight_exponent", np.int32),  # and its weight is integer * 2^weight_exponent
        ("depth", np.int32),
        ("number", np.int32),
        ("histogram", np.int32),  # its own in the HistogramPool, or -1
        ("sibling_histogram", np.int32),  # their parent's, from which this node's is yet to be subtracted; or -1
        ("next_histogram", np.int32),  # in a subtree, the first of the thread's histograms that no waiting node has
        ("output", np.int32),  # which of a round's trees it is in
        ("low", np.float64),  # monotonic constraints keep its value from `low` to `high`
        ("high", np.float64),
        ("middle", np.float64),  # once it is split: the bound between its children
        ("noise", np.float64),  # in a booster: what a cut that tells nothing gains at its tree's root
        ("interactions", np.int64),  # its state in the job's Interactions; once it is split, its children's
        ("direction", np.int32),  # 1 if the right child lies above that, -1 if below, 0 if there is no bound
        ("outcome", np.int32),  # of evaluating it: whether its left child is the larger, or NONE_VARIED
    ]
)


# A stage's arguments have these types in every fit.
OpenNode: TypeAlias = Annotated[Any, OPEN_NODE]
Node: TypeAlias = Annotated[Any, NODE]
Codes: TypeAlias = Annotated[Array, np.uint16]  # the `categories` of Nodes
Values: TypeAlias = Annotated[Array, np.float64]  # and their `values`


class Entries(NamedTuple):
    """The rows of every node in flight, each with its statistic."""

    rows: Annotated[Array, np.uint32]
    statistics: Annotated[Array, np.int64]  # a class or a fixed-point target in the high half, a weight in the low half


class Span(NamedTuple):
    start: int
    stop: int


class HistogramPool(NamedTuple):
    """Histograms that outlive a kernel call, each `size` words long."""

    cells: Annotated[Array, np.int64]
    size: int
    stride: int  # bins in one slot
    widest: int  # the bins of the widest column
    least_rows: int  # a node needs more to repay clearing, subtracting and reading one
    every_column: bool  # in their own order; otherwise those that a node draws, in that order


def empty_entries(count: int) -> Entries:
    return Entries(np.empty(count, np.uint32), np.empty(count, np.int64))
