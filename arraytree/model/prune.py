"""Turning splits into leaves: cost-complexity pruning, and reduced-error pruning on held-out rows."""

from typing import NamedTuple

import numpy as np

from ..kernels.arithmetic import log_of_array
from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.links import find_weak_links, group_links
from ..kernels.host.walk import find_owners
from .flat_tree import with_node_statistics
from .leaf_indices import LeafIndices
from .tree import Tree

ROUNDING = 1e-12  # a split that saves less than this fraction of its node's cost saves nothing
EQUAL_LINKS = 1e-9  # alphas this close, relatively, are equal
_TOO_LARGE = "the squared errors of these targets are too large for a float64; scale y down to prune"


class PruningPath(NamedTuple):
    """The subtrees of weakest-link pruning, from the largest to the root alone."""

    alphas: Array  # the smallest alpha at which each is chosen
    risks: Array
    leaves: Array


def _merged_leaves(tree: Tree, leaves: Array, into: Array) -> dict[str, Array]:
    """The leaf arrays for a tree whose leaves are the nodes `leaves`; node i falls in leaf into[i]."""
    old = tree.arrays
    merged = {"leaf_rows": np.bincount(into[tree.leaves()], old.leaf_rows).astype(np.int32)}
    if tree.has_classes:
        pairs, pair = np.unique(into[tree.weight_nodes()] * tree.max_n_classes + old.leaf_classes, return_inverse=True)
        return merged | {
            "leaf_sizes": np.bincount(pairs // tree.max_n_classes, minlength=len(leaves)).astype(np.uint16),
            "leaf_classes": (pairs % tree.max_n_classes).astype(np.uint16),
            "leaf_weights": np.bincount(pair, old.leaf_weights),
        }
    if tree.stores_nodes:
        return merged | {"leaf_weights": tree.weighted_n_node_samples[leaves]}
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
    old = tree.arrays
    cut = cut & (tree.feature != LEAF)
    if not cut.any():
        return tree
    owners = np.arange(tree.node_count)
    find_owners(old.children, cut, owners)
    kept = owners == np.arange(tree.node_count)
    splits = kept & ~cut & (old.feature != LEAF)
    leaves = kept & ~splits
    sizes = np.diff(old.category_offsets)
    kept_sets = splits[np.isnan(old.threshold)]
    arrays: TreeArrays = old._replace(
        feature=np.where(splits, old.feature, LEAF)[kept],
        threshold=np.where(splits, old.threshold, LEAF)[kept],
        children=np.cumsum(np.r_[1, (np.diff(old.children) * splits)[kept]], dtype=np.int32),
        missing_go_to_left=(old.missing_go_to_left * splits)[kept],
        category_offsets=np.r_[0, np.cumsum(sizes[kept_sets])],
        categories=old.categories[np.repeat(kept_sets, sizes)],
        **_merged_leaves(tree, np.flatnonzero(leaves), (np.cumsum(leaves) - 1)[owners]),
    )
    if tree.stores_nodes:
        arrays = with_node_statistics(arrays, tree.slot_values[kept], old.impurities[kept])
    return tree.with_arrays(arrays)


def _without_weak_links(tree: Tree, savings: Array) -> Tree:
    cut = np.zeros(tree.node_count, bool)
    find_weak_links(tree.arrays.children, savings * (tree.feature != LEAF), cut)
    return collapse(tree, cut)


def _links(tree: Tree, risk: str) -> tuple[Array, Array, Array]:
    """Each node's risk as a leaf, per unit of total weight; the risk that its split saves; the leaves it adds."""
    weights = tree.weighted_n_node_samples
    costs = tree.errors() / weights[0] if risk == "error" and tree.classifies else weights / weights[0] * tree.impurity
    if not np.isfinite(costs).all():
        raise ValueError(_TOO_LARGE)
    savings = costs - np.bincount(tree.parents()[1:], costs[1:], tree.node_count)
    leaves = np.maximum(np.diff(tree.children) - 1, 0).astype(np.int64)
    return costs, np.where((leaves > 0) & (savings > ROUNDING * costs), savings, 0), leaves


def prune_by_cost(tree: Tree, alpha: float, risk: str) -> Tree:
    """The smallest subtree of least risk + alpha * leaves. As in scikit-learn, 0 prunes nothing by impurity."""
    if alpha == 0 and risk == "impurity":
        return tree
    _, savings, leaves = _links(tree, risk)
    return _without_weak_links(tree, savings - min(alpha * (1 + EQUAL_LINKS), 1e300) * leaves)


def pruning_path(tree: Tree, risk: str, together: bool) -> PruningPath:
    """With `together`, equally weak links make one step. Otherwise each makes its own, as in scikit-learn."""
    costs, savings, leaves = _links(tree, risk)
    heads = np.arange(tree.node_count)
    group_links(tree.parents(), savings, leaves, heads)
    groups = np.flatnonzero((heads == np.arange(tree.node_count)) & (leaves > 0))[::-1]
    groups = groups[np.argsort(savings[groups] / leaves[groups], kind="stable")]
    path = PruningPath(
        np.r_[0, savings[groups] / leaves[groups]],
        np.cumsum(np.r_[costs[tree.leaves()].sum(), savings[groups]]),
        np.cumsum(np.r_[tree.n_leaves, -leaves[groups]]),
    )
    last = np.r_[path.alphas[1:] > path.alphas[:-1] * (1 + EQUAL_LINKS), True]
    return PruningPath(*(array[last] for array in path)) if together else path


def _row_losses(tree: Tree, predicted: Array, truth: Array) -> Array:
    """1 for a wrong class, or in regression the loss of the tree's criterion; averaged over several targets."""
    if tree.classifies:
        losses = (predicted != truth).astype(np.float64)
    elif tree.criterion == "poisson":
        if truth.min(initial=0) < 0:
            raise ValueError(f"criterion='poisson' requires non-negative y, but it has {truth.min():g}")
        losses = truth * log_of_array(truth / predicted + (truth == 0)) - (truth - predicted)
    else:
        losses = np.abs(predicted - truth) if tree.criterion == "absolute_error" else (predicted - truth) ** 2
    return losses.mean(axis=1) if tree.n_outputs > 1 else losses


def _held_out_savings(tree: Tree, leaf_indices: LeafIndices, truth: Array, weights: Array) -> Array:
    """[2, nodes]: the weighted loss of these rows that each split saves, and the same for the squares of their losses.

    The root alone saves nothing, so a last column holds its own sums.
    """
    predictions, parents = tree.predictions(), tree.parents()
    savings = np.zeros((2, tree.node_count + 1))
    nodes, truth, weights = (
        leaf_indices.nodes,
        truth[leaf_indices.rows],
        weights[leaf_indices.rows] * leaf_indices.fractions,
    )

    def losses(at: Array) -> Array:
        return _row_losses(tree, predictions[at], truth)

    while len(nodes):
        child_loss = losses(nodes)
        nodes = parents[nodes]
        parent_loss = losses(nodes)
        below_root = nodes >= 0
        for power, sums in enumerate(savings, 1):
            np.add.at(
                sums, nodes, weights * np.where(below_root, parent_loss**power - child_loss**power, child_loss**power)
            )
        nodes, truth, weights = nodes[below_root], truth[below_root], weights[below_root]
    if not np.isfinite(savings).all():
        raise ValueError(_TOO_LARGE)
    return savings


def losses_by_alpha(
    tree: Tree, risk: str, alphas: Array, leaf_indices: LeafIndices, truth: Array, weights: Array
) -> Array:
    """[2, alphas]: these rows' weighted losses, and squares of losses, in the tree as each alpha would prune it."""
    _, gains, leaves = _links(tree, risk)
    savings = _held_out_savings(tree, leaf_indices, truth, weights)
    heads = np.arange(tree.node_count)
    group_links(tree.parents(), gains, leaves, heads)
    # A split stays for the first few alphas. Bin its savings by how many those are, then sum from the last alpha back.
    stays = np.searchsorted(alphas * (1 + EQUAL_LINKS), gains[heads] / np.maximum(leaves[heads], 1))
    saved = np.array([np.bincount(stays, sums[:-1], len(alphas) + 1) for sums in savings])
    return savings[:, -1:] - np.cumsum(saved[:, :0:-1], axis=1)[:, ::-1]


def prune_by_errors(tree: Tree, leaf_indices: LeafIndices, truth: Array, weights: Array) -> Tree:
    """Reduced-error pruning: the smallest subtree of least loss on these rows."""
    savings = _held_out_savings(tree, leaf_indices, truth, weights)[0]
    # Rounding must not keep a split that saves nothing. It grows with the node's weight and a row's usual loss.
    usual = 1.0 if tree.classifies else tree.impurity
    node_weights = tree.sum_below(leaf_indices.nodes, weights[leaf_indices.rows] * leaf_indices.fractions)
    return _without_weak_links(tree, savings[:-1] - ROUNDING * usual * node_weights)
