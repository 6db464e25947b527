"""Trees of any kind as one list of branches, each with its own test, and the values that their leaves hold."""

from typing import NamedTuple

import numpy as np

from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.shapley import INVERTED, NO_PARENT, TAKES_MISSING, ShapBranches
from ..model.router import make_router
from ..model.tree import Tree


class JoinedTrees(NamedTuple):
    """The nodes of some trees, tree after tree."""

    branches: ShapBranches  # with the table's own column numbers
    codes: Array
    weights: Array  # by node: a leaf's weight, or 0 at a split
    leaves: Array  # by value: its leaf's node
    trees: Array  # by value: its tree
    classes: Array  # by value: its slot in the leaf
    values: Array


def _join_trees(trees: list[Tree]) -> JoinedTrees:
    """The trees' branches, as if every split were binary."""
    arrays = TreeArrays(*map(np.concatenate, zip(*(tree.arrays for tree in trees), strict=True)))
    sizes = np.array([tree.node_count for tree in trees])
    tree_of_node = np.repeat(np.arange(len(trees)), sizes)
    roots = np.cumsum(sizes) - sizes
    nodes = np.arange(len(tree_of_node))
    firsts, lasts = arrays.children[nodes + tree_of_node], arrays.children[nodes + tree_of_node + 1]
    parents = np.full(len(nodes), NO_PARENT, np.int32)
    parents[nodes != roots[tree_of_node]] = np.repeat(nodes, lasts - firsts)
    splits = np.maximum(parents, 0)  # a root's branch is never read

    by_category = np.isnan(arrays.threshold)
    steps = np.diff(arrays.category_offsets)  # they fall back to 0 at each tree
    listed = np.zeros(len(nodes), np.int64)
    listed[by_category] = np.delete(steps, np.cumsum([len(t.arrays.category_offsets) for t in trees])[:-1] - 1)
    stops = np.cumsum(listed)
    left = nodes == (roots[tree_of_node] + firsts)[splits]
    takes_missing = left == arrays.missing_go_to_left[splits]
    flags = INVERTED * np.where(by_category[splits], takes_missing, left) + TAKES_MISSING * takes_missing
    tests = arrays.feature[splits], arrays.threshold[splits], (stops - listed)[splits], stops[splits]

    leaves = np.flatnonzero(arrays.feature == LEAF)
    if trees[0].has_classes:
        leaves = np.repeat(leaves, arrays.leaf_sizes)
    weights = np.bincount(leaves, arrays.leaf_weights, len(nodes))
    if trees[0].has_classes:
        classes, values = arrays.leaf_classes, arrays.leaf_weights / weights[leaves]
    else:
        classes, values = np.tile(np.arange(trees[0].slots), len(leaves)), arrays.leaf_means
        leaves = leaves.repeat(trees[0].slots)
    branches = ShapBranches(parents, *tests, flags.astype(np.uint8))
    return JoinedTrees(branches, arrays.categories, weights, leaves, tree_of_node[leaves], classes, values)


def _multiway(tree: Tree) -> JoinedTrees:
    """Each category split gains a leaf with no weight and the split's own value, for rows that match no branch."""
    joined = _join_trees([tree])
    router = make_router(tree)
    parents, _, thresholds, starts, stops, flags = branches = joined.branches
    splits = np.flatnonzero(np.isnan(tree.threshold))
    # The new branch passes what no other does.
    added = ShapBranches(*(field[tree.children[splits]] for field in branches))
    added.flags[:] = INVERTED + TAKES_MISSING * (1 - tree.missing_go_to_left[splits])

    category_children = np.flatnonzero(np.isnan(thresholds) & (parents != NO_PARENT))
    places = (
        category_children
        - tree.children[parents[category_children]]
        - tree.missing_go_to_left[parents[category_children]]
    )  # -1 for missing values
    stops[category_children] = starts[category_children] + places + 1
    starts[category_children] += np.maximum(places, 0)
    flags[category_children] = TAKES_MISSING * (places < 0)

    sources = np.r_[tree.leaves(), splits]
    counts = router.value_stops[sources] - router.value_starts[sources]
    items = np.arange(counts.sum()) + np.repeat(router.value_stops[sources] - np.cumsum(counts), counts)
    leaves = np.repeat(np.r_[tree.leaves(), tree.node_count + np.arange(len(splits))], counts)
    return JoinedTrees(
        ShapBranches(*map(np.concatenate, zip(branches, added, strict=True))),
        joined.codes,
        np.r_[joined.weights, np.zeros(len(splits))],
        leaves,
        np.zeros_like(leaves),
        router.value_slots[items],
        router.values[items],
    )


def list_branches(trees: list[Tree]) -> JoinedTrees:
    """A multiway tree is never one of several."""
    return _multiway(trees[0]) if trees[0].multiway else _join_trees(trees)
