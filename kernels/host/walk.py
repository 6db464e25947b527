"""Passes over one finished tree. Children come after their parent, so none needs a stack."""

import numpy as np

from ..contract import Array
from ..jit import kernel


@kernel
def sum_up(children: Array, values: Array) -> None:
    """Add to each node's value those of all its descendants."""
    for node in range(len(values) - 1, -1, -1):
        for child in range(children[node], children[node + 1]):
            values[node] += values[np.uint64(child)]


@kernel
def sum_up_sparse(
    parents: Array, leaves: Array, values: Array, starts: Array, nodes: Array, sums: Array, stops: Array
) -> int:
    """As `sum_up`, for groups of values that each lie at few leaves, and only at the nodes above those.

    Group g has values[starts[g]:starts[g + 1]], at ascending `leaves`. Its `nodes` and `sums` end at stops[g].
    Returns how many groups fitted in those two arrays.
    """
    count = 0
    for group in range(len(starts) - 1):
        if count + len(parents) > len(nodes):
            return group
        # Going down the node numbers, what was written is also the queue of the children that wait for a parent.
        item, waiting = starts[group + 1] - 1, count
        while True:
            parent = parents[nodes[waiting]] if waiting < count else -1
            if item >= starts[group] and leaves[item] > parent:
                nodes[count], sums[count], item = leaves[item], values[item], item - 1
            elif parent >= 0:
                first, total = waiting, 0.0
                while waiting < count and parents[nodes[waiting]] == parent:
                    waiting += 1
                for child in range(waiting - 1, first - 1, -1):
                    total += sums[child]
                nodes[count], sums[count] = parent, total
            else:
                break
            count += 1
        stops[group] = count
    return len(starts) - 1


@kernel
def find_depths(children: Array, depths: Array) -> None:
    for node in range(len(depths)):
        for child in range(children[node], children[node + 1]):
            depths[child] = depths[node] + 1


@kernel
def find_owners(children: Array, cut: Array, owners: Array) -> None:
    """Turn owners (0, 1, 2, ...) into each node's highest ancestor that is `cut`, if it has one."""
    for node in range(len(owners)):
        if cut[owners[node]]:
            for child in range(children[node], children[node + 1]):
                owners[child] = owners[node]


@kernel
def find_bounds(children: Array, monotonic_cst: Array, values: Array, lows: Array, highs: Array) -> None:
    """Clip each node's value to bounds that separate the two children of a split in its direction, if it has one.

    All are by node. lows and highs come in as infinities.
    """
    for node in range(len(values)):
        left, right = children[node], children[node] + 1
        for child in range(left, children[node + 1]):
            lows[child], highs[child] = lows[node], highs[node]
            values[child] = max(lows[node], min(values[child], highs[node]))
        if monotonic_cst[node]:
            middle = max(lows[node], min(values[left] / 2 + values[right] / 2, highs[node]))
            lower, upper = (left, right) if monotonic_cst[node] > 0 else (right, left)
            highs[lower], lows[upper] = middle, middle
            values[lower], values[upper] = min(values[lower], middle), max(values[upper], middle)


@kernel
def trace_paths(parents: Array, leaves: Array, stops: Array, nodes: Array) -> None:
    """Write the path from the root to leaves[row] into `nodes`, up to stops[row]."""
    for row in range(len(leaves)):
        node, at = leaves[row], stops[row]
        while node >= 0:
            at -= 1
            nodes[at], node = node, parents[node]
