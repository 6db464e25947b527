"""Turning splits into leaves."""

import numpy as np

from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.walk import find_owners, find_weak_links
from .tree import Tree


def _merged_leaves(tree: Tree, leaves: Array, into: Array) -> dict[str, Array]:
    """The leaf arrays for a tree whose leaves are the nodes `leaves`; node i falls in leaf into[i]."""
    old = tree.arrays
    merged = {"leaf_rows": np.bincount(into[tree.leaves()], old.leaf_rows).astype(np.int32)}
    if tree.has_classes:
        pairs, pair = np.unique(into[tree.weight_nodes()] * tree.max_n_classes + old.leaf_classes, return_inverse=True)
        return merged | {
            "leaf_sizes": np.bincount(pairs // tree.max_n_classes).astype(np.uint16),
            "leaf_classes": (pairs % tree.max_n_classes).astype(np.uint16),
            "leaf_weights": np.bincount(pair, old.leaf_weights),
        }
    moments = tree.moments(tree.weighted_n_node_samples)
    deviations = np.ldexp(np.sqrt(moments.variances), moments.exponent)
    deviations[tree.leaves()] = old.leaf_deviations
    return merged | {
        "leaf_weights": tree.weighted_n_node_samples[leaves],
        "leaf_means": tree.value[leaves, 0, 0],
        "leaf_deviations": deviations[leaves],
    }


def collapse(tree: Tree, cut: Array) -> Tree:
    """The tree with each node where `cut` is true as a leaf of all its rows."""
    old, cut = tree.arrays, cut & (tree.feature != LEAF)
    if not cut.any():
        return tree
    owners = np.arange(tree.node_count)
    find_owners(old.children, cut, owners)
    kept = owners == np.arange(tree.node_count)
    splits = kept & ~cut & (old.feature != LEAF)
    leaves = kept & ~splits
    sizes, kept_sets = np.diff(old.category_offsets), splits[np.isnan(old.threshold)]
    arrays: TreeArrays = old._replace(
        feature=np.where(splits, old.feature, LEAF)[kept],
        threshold=np.where(splits, old.threshold, LEAF)[kept],
        children=np.cumsum(np.r_[1, (np.diff(old.children) * splits)[kept]], dtype=np.int32),
        missing_go_to_left=(old.missing_go_to_left * splits)[kept],
        category_offsets=np.r_[0, np.cumsum(sizes[kept_sets])],
        categories=old.categories[np.repeat(kept_sets, sizes)],
        **_merged_leaves(tree, np.flatnonzero(leaves), (np.cumsum(leaves) - 1)[owners]),
    )
    return Tree(arrays, tree.n_features, tree.max_n_classes, tree.criterion)


def prune_by_cost(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree of least impurity + alpha * leaves, where weakest-link pruning ends."""
    weights, cut = tree.weighted_n_node_samples, np.zeros(tree.node_count, bool)
    find_weak_links(tree.arrays.children, weights / weights[0] * tree.impurity + alpha, cut)
    return collapse(tree, cut)
