"""Laying finished trees out for prediction."""

from collections.abc import Sequence

import numpy as np

from ..contract import (
    BITSET_WORDS,
    CATEGORY_BITS,
    CATEGORY_LIST,
    INFO_SHIFT,
    IS_LEAF,
    LEAF,
    MISSING_RIGHT,
    PACKED_NODE,
    Array,
    Device,
    PackedForest,
)
from ..intrinsics import pointers
from ..jit import kernel
from .assemble import TreeArrays


@kernel
def pack_tree(whole_tree: TreeArrays, slot: int, rate: float, nodes: Array, categories: Array, at: int) -> None:
    """Write the tree's nodes, then its leaves' further classes, and its category sets from categories[at].

    A regression leaf adds `rate` times its mean to `slot`.
    """
    tree, count, classes = pointers(whole_tree), len(whole_tree.feature), len(whole_tree.leaf_sizes) > 0
    leaf, item, further, category_split = 0, 0, count, 0
    for i in range(count):
        node = nodes[i]
        if tree.feature[i] != LEAF:
            info = (tree.feature[i] << INFO_SHIFT) | (MISSING_RIGHT * (1 - tree.missing_go_to_left[i]))
            node.value, node.link = tree.threshold[i], tree.children[i]
            if node.value != node.value:
                start, stop = tree.category_offsets[category_split], tree.category_offsets[category_split + 1]
                node.value, category_split = at, category_split + 1
                if tree.categories[stop - 1] < 16 * BITSET_WORDS:
                    for j in range(start, stop):
                        categories[at + (tree.categories[j] >> 4)] |= 1 << (tree.categories[j] & 15)
                    info, at = info | CATEGORY_BITS, at + BITSET_WORDS
                else:
                    categories[at] = stop - start
                    for j in range(start, stop):
                        categories[at + 1 + j - start] = tree.categories[j]
                    info, at = info | CATEGORY_LIST, at + 1 + stop - start
            node.info = info
            continue
        if classes:
            end, total = item + tree.leaf_sizes[leaf], 0.0
            for j in range(item, end):
                total += tree.leaf_weights[j]
            for j in range(item, end):
                node.value = tree.leaf_weights[j] / total
                node.info, node.link = (np.int64(tree.leaf_classes[j]) << INFO_SHIFT) | IS_LEAF, 0
                if j + 1 < end:
                    node.link = further
                    node, further = nodes[further], further + 1
            item = end
        else:
            node.value, node.info, node.link = rate * tree.leaf_means[leaf], (slot << INFO_SHIFT) | IS_LEAF, 0
        leaf += 1


def _category_words(tree: TreeArrays) -> int:
    if not len(tree.categories):
        return 0
    as_bits = tree.categories[tree.category_offsets[1:] - 1] < 16 * BITSET_WORDS
    return int(np.where(as_bits, BITSET_WORDS, 1 + np.diff(tree.category_offsets)).sum())


def _pack_vectors(tree: TreeArrays, rate: float, nodes: Array) -> None:
    """Give the packed leaves a value for each slot: the first in the leaf's own node, the others after all nodes."""
    count, values = len(tree.feature), tree.leaf_means.reshape(len(tree.leaf_rows), -1)
    further = count + np.arange(values[:, 1:].size).reshape(len(values), -1)
    places = np.column_stack([np.flatnonzero(tree.feature == LEAF), further])
    nodes["value"][places] = rate * values
    nodes["info"][places] = np.arange(values.shape[1]) << INFO_SHIFT | IS_LEAF
    nodes["link"][places] = np.column_stack([further, np.zeros(len(values), np.int64)])


def pack_forest(trees: Sequence[TreeArrays], slots: int, rates: list[float] | None, backend: Device) -> PackedForest:
    """A booster's trees have `rates`. Trees whose leaves have one number take the slots in turn."""
    factors = rates or [1.0] * len(trees)
    sizes = [len(t.feature) + max(len(t.leaf_weights), len(t.leaf_means)) - len(t.leaf_rows) for t in trees]
    roots = np.cumsum([0, *sizes])
    sets = np.cumsum([0] + [_category_words(tree) for tree in trees])
    nodes, categories = np.empty(roots[-1], PACKED_NODE), np.zeros(sets[-1], np.uint16)

    def pack(t: int) -> None:
        pack_tree(trees[t], t % slots, factors[t], nodes[roots[t] :], categories, sets[t])
        if len(trees[t].leaf_means) > len(trees[t].leaf_rows):
            _pack_vectors(trees[t], factors[t], nodes[roots[t] :])

    backend.map(pack, range(len(trees)))
    return PackedForest(nodes, roots[:-1], categories, slots)
