"""The stage that chooses a node's split: the best of its columns, by the job's split rule."""

from ..contract import LEAF, Array, Nodes
from ..intrinsics import keep_scalar, pointers
from ..jit import inline, kernel
from ..linking import Bound, record_of, stage
from .columns import state_after
from .records import Codes, Entries, HistogramPool, Node, OpenNode
from .scan import NodeStats, Split
from .search import best_split
from .sparse_histograms import StoredCells
from .sparse_search import best_sparse_split
from .splitter import Splitter, may_split


@inline
def record_leaf(record: Node, node: OpenNode) -> None:
    """Record the node as a leaf, whose values come later."""
    record.child, record.feature, record.rows = 0, LEAF, node.stop - node.start
    record.start = record.size = record.lower_bin = record.upper_bin = record.missing_left = 0


@inline
def search(
    splitter: Splitter,
    stored: StoredCells | None,
    entries: Entries,
    pool: HistogramPool,
    node: OpenNode,
    stats: NodeStats,
) -> Split:
    """By the type of `stored`, only one branch is compiled."""
    if stored is None:
        return best_split(splitter, entries, pool, node, stats)
    return best_sparse_split(splitter, stored, entries, pool, node, stats)


@stage
def evaluate_split(
    bound: Bound, entries: Entries, pool: HistogramPool, node: OpenNode, record: Node, categories: Codes, at: int
) -> float:
    """Record the node as its best split, with any categories from categories[at] on, or as a leaf. Returns the gain.

    The node learns what its children inherit: its scales, its constant and forbidden columns, and its bounds.
    """
    splitter = record_of(bound)
    record_leaf(record, node)
    if not may_split(splitter.params, node):
        return 0.0
    stats, worth_splitting = splitter.rule.node_stats(splitter, entries, pool, node)
    if not worth_splitting:
        return 0.0
    split = search(splitter, splitter.stored, entries, pool, node, stats)
    gain = splitter.rule.split_gain(splitter.params, stats, node, split)
    if split.feature == LEAF or not gain >= splitter.params.min_gain:
        return 0.0
    record.feature, record.missing_left = split.feature, split.missing_left
    record.lower_bin, record.upper_bin = split.lower_bin, split.upper_bin
    record.start, record.size = at, split.size
    node.interactions = state_after(splitter.drawn.interactions, node, split.feature)
    for j in range(split.size):
        keep_scalar()
        categories[at + j] = splitter.order.chosen[j]
    return gain


@kernel
def evaluate_splits(splitter: Bound, entries: Entries, pool: HistogramPool, nodes: Array, found: Nodes) -> int:
    """Fill in the records and gains of `found`, whose categories have room for all. Returns how many those are."""
    categories, listed = pointers(found).categories, 0
    for n in range(len(nodes)):
        record = found.records[n]
        found.gains[n] = evaluate_split(
            splitter, pointers(entries), pointers(pool), nodes[n], record, categories, listed
        )
        listed += record.size
    return listed
