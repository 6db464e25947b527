"""From node records in any order to one tree's flat arrays, numbered breadth first."""

from typing import Any, NamedTuple

import numpy as np

from ..contract import LEAF, MISSING_BIN, Array, Job, Nodes
from ..intrinsics import pointers, prefetch
from ..jit import inline, kernel

AHEAD = 12  # records to prefetch ahead


class TreeArrays(NamedTuple):
    """All that is stored of a tree. Leaves are counted in the order of their nodes."""

    feature: Array  # int32 [nodes]; LEAF at a leaf
    threshold: Array  # float64 [nodes]; LEAF at a leaf, NaN at a category split
    children: Array  # int32 [nodes + 1]: node i's are children[i]:children[i + 1]
    missing_go_to_left: Array  # uint8 [nodes]
    category_offsets: Array  # int64 [category splits + 1]
    categories: Array  # uint16: for each category split, the codes that go the other way than missing, or branch off
    leaf_rows: Array  # int32 [leaves]
    leaf_sizes: Array  # uint16 [leaves]: how many classes each leaf has; empty for regression
    leaf_classes: Array  # uint16: those classes, ascending, leaf after leaf
    leaf_weights: Array  # float64: the weight of each of `leaf_classes`, or of each leaf for regression
    leaf_means: Array  # float64 [leaves]; empty for classification
    leaf_deviations: Array  # float64 [leaves]: the targets' standard deviation; empty for classification
    # A tree of several targets, or by the absolute error or the Poisson deviance, stores the statistics of every node.
    # It has no `leaf_sizes` and no `leaf_deviations`, and its `leaf_means` are [leaves * slots] of values.
    split_values: Array = np.empty(0)  # float64 [splits * slots]
    impurities: Array = np.empty(0)  # float64 [nodes]; for the squared error, their square roots


@inline
def branch_count(split: Any) -> int:
    """The number of branches of a split's NODE record in a multiway tree."""
    return split.size + 0 + split.missing_left if split.size else 2


@kernel
def breadth_first(records: Array, root: int, multiway: bool, order: Array) -> tuple[int, int, int, int, int]:
    """List the tree's records in `order`. Returns its nodes, splits, leaf items, category splits and categories."""
    order[0] = root
    done, count, splits, items, category_splits, categories = 0, 1, 0, 0, 0, 0
    while done < count:
        prefetch(records, order[min(done + AHEAD, count - 1)])
        record = records[np.uint64(order[done])]
        split = record.feature != LEAF
        order[count], order[count + 1] = record.child, record.child + 1
        if multiway and split:
            for branch in range(2, branch_count(record)):
                order[count + branch] = record.child + branch
            count += branch_count(record) - 2
        done, count, splits = done + 1, count + 2 * split, splits + split
        items += record.size * (1 - split)
        categories += record.size * split
        category_splits += split & (record.size > 0)
    return count, splits, items, category_splits, categories


@inline
def threshold_between(a: float, b: float) -> float:
    """The midpoint, unless rounding or an infinity puts it where b would go left or a right."""
    middle = a / 2 + b / 2
    return middle if a <= middle < b else a


@kernel
def fill_tree(
    whole_nodes: Nodes,
    order: Array,
    multiway: bool,
    offsets: Array,
    lowest: Array,
    highest: Array,
    whole_tree: TreeArrays,
) -> None:
    nodes, tree = pointers(whole_nodes), pointers(whole_tree)
    records, classification = whole_nodes.records, len(whole_tree.leaf_sizes) > 0
    child, leaf, item, category_split, listed = 1, 0, 0, 0, 0
    tree.category_offsets[0] = 0
    for i in range(len(order)):
        prefetch(records, order[min(i + 2 * AHEAD, len(order) - 1)])
        prefetch(nodes.values, records[np.uint64(order[min(i + AHEAD, len(order) - 1)])].start)
        record = records[np.uint64(order[i])]
        tree.feature[i], tree.children[i], tree.missing_go_to_left[i] = record.feature, child, record.missing_left
        if record.feature == LEAF:
            tree.threshold[i], tree.leaf_rows[leaf] = LEAF, record.rows
            if classification:
                tree.leaf_sizes[leaf] = record.size
                for at in range(record.start, record.start + 2 * record.size, 2):
                    tree.leaf_classes[item], tree.leaf_weights[item] = nodes.values[at], nodes.values[at + 1]
                    item += 1
            else:
                tree.leaf_weights[leaf] = nodes.values[record.start]
                tree.leaf_means[leaf] = nodes.values[record.start + 1]
                tree.leaf_deviations[leaf] = nodes.values[record.start + 2]
            leaf += 1
            continue
        child += branch_count(record) if multiway else 2
        if record.size:
            for j in range(record.size + 0):
                tree.categories[listed + j] = nodes.categories[record.start + j]
            category_split, listed = category_split + 1, listed + record.size
            tree.threshold[i], tree.category_offsets[category_split] = np.nan, listed
        elif record.upper_bin == MISSING_BIN:
            tree.threshold[i] = np.inf
        else:
            first = offsets[record.feature]
            tree.threshold[i] = threshold_between(highest[first + record.lower_bin], lowest[first + record.upper_bin])
    tree.children[len(order)] = child


def assemble_tree(nodes: Nodes, root: int, job: Job) -> tuple[TreeArrays, Array]:
    """The tree under record `root`, and the record of each of its nodes."""
    table = job.table
    classification = job.targets.values.dtype.kind == "i"
    capacity = len(nodes.records)
    if not (job.rule.fractional or job.symmetric_depth):  # then every leaf has rows of its own
        capacity = min(capacity, 2 * int(nodes.records["rows"][root]))
    order = np.empty(capacity + 2, np.int32)
    count, splits, items, category_splits, categories = breadth_first(nodes.records, root, job.rule.multiway, order)
    leaves = count - splits
    tree = TreeArrays(
        feature=np.empty(count, np.int32),
        threshold=np.empty(count),
        children=np.empty(count + 1, np.int32),
        missing_go_to_left=np.empty(count, np.uint8),
        category_offsets=np.empty(category_splits + 1, np.int64),
        categories=np.empty(categories, np.uint16),
        leaf_rows=np.empty(leaves, np.int32),
        leaf_sizes=np.empty(leaves * classification, np.uint16),
        leaf_classes=np.empty(items * classification, np.uint16),
        leaf_weights=np.empty(items),
        leaf_means=np.empty(leaves * (not classification)),
        leaf_deviations=np.empty(leaves * (not classification)),
    )
    fill_tree(nodes, order[:count], job.rule.multiway, table.offsets, table.lowest, table.highest, tree)
    return tree, order[:count]
