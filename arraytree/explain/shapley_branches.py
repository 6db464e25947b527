"""Trees of any kind as one list of branches, each with its own test, and the values that their ends hold."""

from typing import NamedTuple

import numpy as np

from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.shapley import INVERTED, NO_PARENT, TAKES_MISSING, ShapBranches
from ..model.router import make_router
from ..model.tree import Tree


class Grove(NamedTuple):
    """The nodes of some trees, tree after tree."""

    branches: ShapBranches  # with the table's own column numbers
    codes: Array
    weights: Array  # the leaves'; 0 at a split
    ends: Array  # the node of each value at which a row can end
    trees: Array  # its tree
    classes: Array  # its class, or 0
    values: Array


def _joined(trees: list[Tree]) -> Grove:
    """As if every split were binary."""
    arrays = TreeArrays(*map(np.concatenate, zip(*(tree.arrays for tree in trees), strict=True)))
    sizes = np.array([tree.node_count for tree in trees])
    owners, roots = np.repeat(np.arange(len(trees)), sizes), np.cumsum(sizes) - sizes
    nodes = np.arange(len(owners))
    firsts, lasts = arrays.children[nodes + owners], arrays.children[nodes + owners + 1]
    parents = np.full(len(nodes), NO_PARENT, np.int32)
    parents[nodes != roots[owners]] = np.repeat(nodes, lasts - firsts)
    splits = np.maximum(parents, 0)  # a root's branch is never read

    by_category = np.isnan(arrays.threshold)
    steps = np.diff(arrays.category_offsets)  # they fall back to 0 at each tree
    listed = np.zeros(len(nodes), np.int64)
    listed[by_category] = np.delete(steps, np.cumsum([len(t.arrays.category_offsets) for t in trees])[:-1] - 1)
    stops = np.cumsum(listed)
    left = nodes == (roots[owners] + firsts)[splits]
    takes_missing = left == arrays.missing_go_to_left[splits]
    flags = INVERTED * np.where(by_category[splits], takes_missing, left) + TAKES_MISSING * takes_missing
    tests = arrays.feature[splits], arrays.threshold[splits], (stops - listed)[splits], stops[splits]

    ends, classes, values = np.flatnonzero(arrays.feature == LEAF), arrays.leaf_classes, arrays.leaf_means
    if trees[0].has_classes:
        ends = np.repeat(ends, arrays.leaf_sizes)
    weights = np.bincount(ends, arrays.leaf_weights, len(nodes))
    if trees[0].has_classes:
        values = arrays.leaf_weights / weights[ends]
    else:
        classes = np.zeros(len(ends), np.uint16)
    branches = ShapBranches(parents, *tests, flags.astype(np.uint8))
    return Grove(branches, arrays.categories, weights, ends, owners[ends], classes, values)


def _multiway(tree: Tree) -> Grove:
    """A row that has no branch at a split takes one more, of no weight, to an end with the split's own value."""
    grove, router = _joined([tree]), make_router(tree)
    parents, _, thresholds, starts, stops, flags = branches = grove.branches
    splits = np.flatnonzero(np.isnan(tree.threshold))
    # The new branch passes what no other does.
    more = ShapBranches(*(field[tree.children[splits]] for field in branches))
    more.flags[:] = INVERTED + TAKES_MISSING * (1 - tree.missing_go_to_left[splits])

    own = np.flatnonzero(np.isnan(thresholds) & (parents != NO_PARENT))
    places = own - tree.children[parents[own]] - tree.missing_go_to_left[parents[own]]  # -1 for missing values
    stops[own] = starts[own] + places + 1
    starts[own] += np.maximum(places, 0)
    flags[own] = TAKES_MISSING * (places < 0)

    sources = np.r_[tree.leaves(), splits]
    counts = router.value_stops[sources] - router.value_starts[sources]
    items = np.arange(counts.sum()) + np.repeat(router.value_stops[sources] - np.cumsum(counts), counts)
    ends = np.repeat(np.r_[tree.leaves(), tree.node_count + np.arange(len(splits))], counts)
    return Grove(
        ShapBranches(*map(np.concatenate, zip(branches, more, strict=True))),
        grove.codes,
        np.r_[grove.weights, np.zeros(len(splits))],
        ends,
        np.zeros_like(ends),
        router.value_slots[items],
        router.values[items],
    )


def list_branches(trees: list[Tree]) -> Grove:
    """A multiway tree is never one of several."""
    return _multiway(trees[0]) if trees[0].multiway else _joined(trees)
