"""The records that the CPU kernels pass among themselves, and the sizes that steer them."""

from typing import NamedTuple

import numpy as np

from ..contract import Array


class Tuning(NamedTuple):
    """Sizes that trade speed against memory and balance. None of them changes a model."""

    subtree_rows: int = 1 << 20  # the largest node that a thread partitions alone, in spare entries of its own
    multiway_rows: int = 65_536  # the same for a multiway tree, whose subtrees are copied
    level_cells: int = 1 << 21  # summing this many takes a thread about as long as the level loop takes to turn
    subtract_rows: int = 128  # a smaller node is summed, however narrow its histogram
    task_rows: int = 8_192  # less work than this does not repay a call and a thread's waking
    piece_rows: int = 32_768  # a large node is partitioned in pieces, whose spare entries fit in L2
    flagged_rows: int = 512  # up to here, flagging the bins that rows hit beats looking at every bin
    narrow_rows: int = 2  # for each bin: with fewer, moving narrow cells to wide ones costs more than they save
    group_bins: int = 2_048  # bins summed in one pass over a node: more passes, or more misses in L1
    line_bytes: int = 64  # what reading one row costs, against a byte for each row of each column read whole
    rank_sort: int = 96  # up to here, counting ranks without branches beats a heap sort
    output_items: int = 65_536  # a task's output starts this large, and doubles when full
    thread_bytes: int = 32 << 20  # for the trees in flight
    histogram_bytes: int = 12 << 20  # for each thread, for histograms that outlive a kernel call
    predict_rows: int = 4_096  # rows that walk a tree together: the tree is reused, the rows stay in L2
    level_rules: int = 64  # sweeping rows by this many rules takes about as long as walking them down a level
    ranked_rows: int = 2_048  # a shorter table does not repay ranking a model's thresholds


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
        ("histogram", np.int32),  # its kept one, or -1
        ("larger_child", np.int32),  # its sibling's, which is their parent's until its own is subtracted; or -1
        ("free", np.int32),  # in a descent, the first of the thread's histograms that no waiting node has
        ("output", np.int32),  # which of a round's trees it is in
        ("low", np.float64),  # monotonic constraints keep its value from `low` to `high`
        ("high", np.float64),
        ("middle", np.float64),  # once it is split: the bound between its children
        ("direction", np.int32),  # 1 if the right child lies above that, -1 if below, 0 if there is no bound
        ("outcome", np.int32),  # of its scan: whether its left child is the larger, or NONE_VARIED
    ]
)


class Totals(NamedTuple):
    """Sums over a node or a part of it. Its weighted targets add up to high * 2^32 + low."""

    rows: int
    weight: int
    high: int
    low: int


class Scratch(NamedTuple):
    """One thread's working memory. Between nodes, `cells`, `narrow`, `seen`, `class_sums` and `listed` are all 0."""

    cells: Array  # int64 [slots * stride * words]: the histograms of a group of columns
    seen: Array  # uint8 [stride]: the bins that hold a row
    stride: int
    order: Array  # int64 [columns]: the columns as drawn; between nodes, in order
    group: Array  # int64 [columns]: the places in `order` of the columns that are summed together
    places: Array  # int64 [columns]: where each of those starts in a histogram
    sources: Array  # int64 [columns]: where it starts in the table's bins
    first_cells: Array  # uint32 [row_stride]: where each column starts in a kept histogram of them all
    staged: Array  # uint32: where some rows' cells are in that
    narrow: Array  # int64: a booster's cells of one word, for some columns
    occupied: Array  # int64 [bins]: one column's occupied bins, ascending
    sums: Array  # int64 [2 * lines * line_stride]: running sums over them, then the same in `ranked` order
    line_stride: int
    scores: Array  # float64 [bins]: of the cut after each
    keys: Array  # int64 [bins]: for categories, the sort key of each of `occupied`
    ranked: Array  # int64 [bins]: their positions, by key
    chosen: Array  # uint16 [bins]: the categories that the best split lists
    listed: Array  # uint8 [bins]: the same as flags, during a partition
    class_sums: Array  # int64 [2 * slots]
    present: Array  # int64 [slots]: the node's classes
    class_weights: Array  # int64 [slots]: the weight of each of `present`
    entropy_terms: Array
    branch_of: Array  # int64 [bins]: during a multiway partition, each category's branch
    branch_sizes: Array  # int64 [bins]: each branch's entries
    branch_shares: Array  # float64 [bins]: its share of an unknown value
    cursors: Array  # int64 [bins]: its weight, then where its next entry goes
    column_gains: Array  # float64 [columns]: for C4.5, each column's gain
    column_ratios: Array  # float64 [columns]
    column_cuts: Array  # int64 [2 * columns]: the bins beside its best cut
    votes: Array  # uint32: during a partition, a bit for each entry that goes left, LANES to a word
    spare_rows: Array  # the right side of a partition under way
    spare_statistics: Array
    directions: Array  # int8 [columns]: as in Job, or zeros
    unused: Array  # uint8 [outputs * columns]: as in Round
    stop: Array  # uint8 [1]: once it is set, no more is summed or split, and the results are of no use
    summed: bool  # the rows are in shards: nodes come with histograms of them all, and have no entries
    constrained: bool  # some column has a direction
    hessian_bits: int
    first_own: int  # the kept histograms that this thread alone may fill
    last_own: int
    weighted: bool  # each entry stands for the whole of its row's Targets.weights
    flagged_rows: int
    line_bytes: int
    rank_sort: int
    narrow_rows: int


class Pools(NamedTuple):
    """The parts of `Nodes` whose length varies from node to node."""

    categories: Array
    values: Array
