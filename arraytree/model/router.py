"""Laying trees out for prediction."""

from collections.abc import Sequence

import numpy as np

from ..kernels.contract import LEAF, NO_BRANCH, Array, Device, Layout, Router
from ..kernels.host.pack import pack_forest
from .flat_tree import FlatTree


def _values(tree: FlatTree) -> tuple[Array, Array, Array]:
    """The node, slot and amount of each value that a row can end with, by node."""
    if not tree.has_classes:
        return np.arange(tree.node_count), np.zeros(tree.node_count, np.int32), tree.value[:, 0, 0].copy()
    terminal = (tree.feature == LEAF) | np.isnan(tree.threshold)
    found = []
    for slot, nodes, weights in tree.class_weights():
        nodes, weights = nodes[terminal[nodes]], weights[terminal[nodes]]
        found.append((nodes, np.full(len(nodes), slot, np.int32), weights / tree.weighted_n_node_samples[nodes]))
    nodes, slots, values = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(nodes, kind="stable")
    return nodes[order], slots[order], values[order]


def make_router(tree: FlatTree) -> Router:
    arrays, parents, weights = tree.arrays, tree.parents(), tree.weighted_n_node_samples
    first = arrays.children[:-1]
    by_category = np.isnan(tree.threshold)
    missing = np.where(tree.missing_go_to_left, first, np.where(by_category, NO_BRANCH, first + 1))
    if tree.fractional:  # the heaviest branch, and the last of equals
        order = np.lexsort((weights, parents))
        missing = np.where(tree.feature == LEAF, NO_BRANCH, order[arrays.children[1:] - 1])
    nodes, slots, values = _values(tree)
    bounds = np.searchsorted(nodes, np.arange(tree.node_count + 1))
    source = tree.stand_ins()
    return Router(
        arrays.feature,
        arrays.threshold,
        arrays.children,
        parents.astype(np.int32),
        tree.branch_codes(),
        missing.astype(np.int32),
        np.r_[1.0, weights[1:] / weights[parents[1:]]],
        bounds[source],
        bounds[source + 1],
        slots,
        values,
        tree.max_n_classes,
        tree.fractional,
    )


def lay_out(trees: Sequence[FlatTree], backend: Device) -> Layout:
    """Lay the trees out on the back end's device. A multiway tree is never one of several."""
    if trees[0].multiway:
        return backend.place(make_router(trees[0]))
    return backend.place(pack_forest([tree.arrays for tree in trees], trees[0].slots, None, backend))
