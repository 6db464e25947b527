"""A quantile forest's predictions: bisecting the ranks of the training rows that share a leaf with a row.

Each tree keeps a window of its leaf's rows whose side of the answer is still open. Masses are integers, so the
order in which the windows close cannot show.
"""

from typing import NamedTuple

import numpy as np

from .. import threads
from ..contract import TREE_MASS, Array, LeafSamples
from ..host.sparse_bins import first_not_under
from ..intrinsics import choose, keep_scalar, pointers, prefetch
from ..jit import inline, kernel

TASK_LEAVES, LONGEST_TASK = 4_096, 1 << 20  # (row, tree) pairs: enough to repay a thread, and few enough for Ctrl-C


class Windows(NamedTuple):
    """int64 [trees] each. The first two are the leaves' places in LeafSamples.ranks, and the others are by window."""

    starts: Array
    stops: Array
    trees: Array
    lows: Array
    highs: Array
    middles: Array
    masses: Array  # of the leaf's rows before the window
    middle_masses: Array


@inline
def mass_before(samples: LeafSamples, weighted: bool, start: int, stop: int, at: int) -> int:
    """Of a leaf's rows start:at."""
    if not weighted:
        return int(float(at - start) / float(stop - start) * TREE_MASS)
    return int(samples.cumulative[at - 1] / samples.cumulative[stop - 1] * TREE_MASS) if at > start else 0


@inline
def find_rank(samples: LeafSamples, weighted: bool, own: Windows, count: int, wanted: int) -> int:
    """The least rank that has the wanted mass at or under it, among the leaves of so many trees."""
    for tree in range(count):
        own.trees[tree], own.lows[tree], own.highs[tree], own.masses[tree] = tree, own.starts[tree], own.stops[tree], 0
    while True:
        lowest, highest = 2**31, 0
        for w in range(count):
            keep_scalar()
            lowest, highest = (
                min(lowest, samples.ranks[own.lows[w]] + 0),
                max(highest, samples.ranks[own.highs[w] - 1] + 0),
            )
        if lowest == highest:
            return lowest
        middle, found = (lowest + highest) >> 1, 0
        for w in range(count):
            keep_scalar()
            tree, at = own.trees[w], first_not_under(samples.ranks, own.lows[w], own.highs[w], middle + 1)
            own.middles[w], own.middle_masses[w] = (
                at,
                mass_before(samples, weighted, own.starts[tree], own.stops[tree], at),
            )
            found += own.middle_masses[w] - own.masses[w]
        above, still = found < wanted, 0
        for w in range(count):
            keep_scalar()
            low, high = choose(above, own.middles[w], own.lows[w]), choose(above, own.highs[w], own.middles[w])
            own.trees[still], own.lows[still], own.highs[still] = own.trees[w], low, high
            own.masses[still] = choose(above, own.middle_masses[w], own.masses[w])
            still += low < high
        count, wanted = still, wanted - found * above


@kernel
def fill_quantiles(whole: LeafSamples, leaves: Array, masses: Array, windows: Windows, quantiles: Array) -> None:
    """leaves: [rows, trees]. quantiles: [rows, masses]."""
    samples, own, trees = pointers(whole), pointers(windows), len(whole.roots)
    for row in range(len(leaves)):
        for tree in range(trees):
            keep_scalar()
            prefetch(samples.starts, samples.roots[tree] + leaves[min(row + 1, len(leaves) - 1), tree])
            node = samples.roots[tree] + leaves[row, tree]
            own.starts[tree], own.stops[tree] = samples.starts[node], samples.starts[node + 1]
            prefetch(samples.ranks, own.starts[tree])
        for k in range(len(masses)):
            quantiles[row, k] = samples.targets[find_rank(samples, len(whole.cumulative) > 0, own, trees, masses[k])]


def leaf_quantiles(samples: LeafSamples, leaves: Array, masses: Array, thread_count: int) -> Array:
    quantiles, (rows, trees) = np.empty((len(leaves), len(masses))), leaves.shape

    def fill(chunk: slice) -> None:
        windows = Windows(*np.empty((len(Windows._fields), trees), np.int64))
        fill_quantiles(samples, leaves[chunk], masses, windows, quantiles[chunk])

    longest = max(1, LONGEST_TASK // (trees * len(masses)))
    threads.run(fill, threads.tapered(rows, thread_count, TASK_LEAVES // trees, longest), thread_count)
    return quantiles
