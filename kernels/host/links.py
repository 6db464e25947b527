"""Weakest links: which splits do not pay for their leaves. All arrays are by node, and parents come first."""

import heapq

import numpy as np

from ..contract import Array
from ..jit import allocating_kernel, inline, kernel


@kernel
def find_weak_links(children: Array, savings: Array, cut: Array) -> None:
    """Mark the splits that save nothing, even with the best of those below them. Overwrites `savings`."""
    for node in range(len(savings) - 1, -1, -1):
        for child in range(children[node], children[node + 1]):
            savings[node] += savings[np.uint64(child)]
        cut[node] = savings[node] <= 0.0
        savings[node] = max(savings[node], 0.0)


@inline
def _head(heads: Array, node: int) -> int:
    while heads[node] != node:
        heads[node] = heads[heads[node]]
        node = heads[node]
    return node


@allocating_kernel
def group_links(parents: Array, savings: Array, leaves: Array, heads: Array) -> None:
    """Find the splits that weakest-link pruning takes together, in O(n log n) whatever the depth.

    savings, leaves: what each split alone saves and adds. heads: 0, 1, 2, ...; they become the top split of each
    one's group, whose sums are then the group's. The group that saves most per leaf outlasts all others, so it
    joins the group above it, and is pruned with that. If the group above is already final, this one is final too.
    """
    final = np.zeros(len(parents), np.bool_)
    candidates = [(-savings[node] / leaves[node], -node) for node in range(len(parents)) if leaves[node] > 0]
    heapq.heapify(candidates)
    while candidates:
        rate, node = heapq.heappop(candidates)
        node = -node
        if heads[node] != node or final[node] or rate != -savings[node] / leaves[node]:
            continue
        above = _head(heads, max(parents[node], 0))
        if node == 0 or final[above]:
            final[node] = True
            continue
        heads[node] = above
        savings[above] += savings[node]
        leaves[above] += leaves[node]
        heapq.heappush(candidates, (-savings[above] / leaves[above], -above))
    for node in range(len(heads)):
        heads[node] = heads[heads[node]]
