"""The part of the contract that only prediction uses: the two ways in which finished trees are laid out."""

from typing import NamedTuple, TypeAlias

import numpy as np

from .contract import Array

PACKED_NODE = np.dtype([("value", np.float64), ("link", np.uint32), ("info", np.uint32)])
IS_LEAF, MISSING_RIGHT, CATEGORY_BITS, CATEGORY_LIST = 1, 2, 4, 8
INFO_SHIFT = 4
BITSET_WORDS = 16


class PackedForest(NamedTuple):
    """Trees laid out for prediction.

    `info` is flags, then from INFO_SHIFT up a split's column or a leaf's slot. A split's `link` is its
    left child and its `value` is the threshold or a place in `categories`. A leaf adds `value` to its
    slot, and `link` leads to its next slot, or is 0. Links count from the tree's root.
    """

    nodes: Array  # PACKED_NODE
    roots: Array  # int64 [trees]
    categories: Array  # uint16: BITSET_WORDS of bits, or a length and then ascending codes
    slots: int

    @property
    def trees(self) -> int:
        return len(self.roots)


NO_BRANCH = -1


class Router(NamedTuple):
    """One multiway tree laid out for prediction. A row may end at a split, or at several leaves.

    The arrays down to `value_stops` are by node. A node adds values[value_starts:value_stops] to their slots.
    """

    feature: Array  # int32
    threshold: Array  # float64
    children: Array  # int32 [nodes + 1]
    parents: Array  # int32
    codes: Array  # int32: the category that leads here, ascending among siblings; -1 for missing values
    missing: Array  # int32: the child that a missing value takes, or NO_BRANCH
    shares: Array  # float64: the node's weight over its parent's
    value_starts: Array  # int64
    value_stops: Array  # int64
    value_slots: Array  # int32
    values: Array  # float64
    slots: int
    fractional: bool  # `predict` sends a missing value down every branch, by their `shares`

    @property
    def trees(self) -> int:
        return 1


Layout: TypeAlias = PackedForest | Router
