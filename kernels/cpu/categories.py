"""Ordering a node's categories, so that a subset of them is a cut like any other."""

from typing import NamedTuple

import numpy as np

from ..arithmetic import mix
from ..contract import MISSING_BIN, Array, Targets
from ..intrinsics import keep_scalar
from ..jit import inline
from .records import Tuning
from .scan import FIRST_TARGET, ColumnScan, Cuts, NodeStats, first_scored, has_high_half, sum_between

# A sort key is a response with its last 16 bits replaced by the bin's position: no two are equal, and
# equal responses keep the order of their codes.
POSITION = 0xFFFF


class CategoryOrder(NamedTuple):
    keys: Array  # int64 [bins]: the sort key of each occupied bin
    ranked: Array  # int64 [bins]: their positions, by key
    chosen: Array  # uint16 [bins]: the categories that the best split so far lists
    rank_sort: int


def make_category_order(bins: int, tuning: Tuning) -> CategoryOrder:
    return CategoryOrder(
        np.empty(bins, np.int64), np.empty(bins, np.int64), np.empty(bins, np.uint16), tuning.rank_sort
    )


@inline
def in_bin(scan: ColumnScan, line: int, j: int) -> int:
    return sum_between(scan, line, j, j + 1)


@inline
def bin_in_order(scan: ColumnScan, order: CategoryOrder, cuts: Cuts, j: int) -> int:
    """The j-th of the bins that are being cut."""
    return scan.occupied[order.ranked[j] if cuts.sums else j]


@inline
def key_by_hash(scan: ColumnScan, order: CategoryOrder, count: int, seed: int) -> None:
    for j in range(count):
        keep_scalar()
        order.keys[j] = (mix(seed, scan.occupied[j]) & ~POSITION) | j


@inline
def heap_sort(items: Array, count: int) -> None:
    unbuilt, end = count // 2, count
    while end > 1:
        if unbuilt:
            unbuilt -= 1
        else:
            end -= 1
            items[0], items[end] = items[end], items[0]
        at, item = unbuilt, items[unbuilt]
        while 2 * at + 1 < end:
            child = 2 * at + 1
            child += items[min(child + 1, end - 1)] > items[child]
            if items[child] <= item:
                break
            items[at], at = items[child], child
        items[at] = item


@inline
def rank_bins(order: CategoryOrder, count: int) -> None:
    """Put the positions of the occupied bins into `order.ranked`, by ascending key."""
    if count <= order.rank_sort:
        for j in range(count):
            key, rank = order.keys[j], 0
            for other in range(count):
                rank += order.keys[other] < key
            order.ranked[rank] = key & POSITION
        return
    for j in range(count):
        keep_scalar()
        order.ranked[j] = order.keys[j]
    heap_sort(order.ranked, count)
    for j in range(count):
        keep_scalar()
        order.ranked[j] &= POSITION


@inline
def sum_ranked(targets: Targets, scan: ColumnScan, order: CategoryOrder, stats: NodeStats, count: int) -> int:
    """Make running sums in `ranked` order, after those in the order of bins. Returns where they start."""
    lines = FIRST_TARGET + stats.present + has_high_half(targets)
    start = lines * scan.line_stride
    for line in range(lines):
        if line == FIRST_TARGET and first_scored(stats):
            continue
        total, at = 0, start + line * scan.line_stride + 1
        for j in range(count):
            keep_scalar()
            total += in_bin(scan, line, order.ranked[j])
            scan.sums[at + j] = total
    return start


@inline
def choose_categories(
    scan: ColumnScan, order: CategoryOrder, count: int, at: int, larger_left: bool
) -> tuple[bool, int]:
    """List in `order.chosen` the codes that go the other way than missing values, ascending.

    The cut is after ranked[at]. Returns whether missing values go left, and the list's length.
    """
    pivot = order.keys[order.ranked[at]]
    missing_left = order.keys[0] <= pivot if scan.occupied[0] == MISSING_BIN else larger_left
    size = 0
    for j in range(count):
        order.chosen[size] = scan.occupied[j] - 1
        size += (order.keys[j] <= pivot) != missing_left
    return missing_left, size
