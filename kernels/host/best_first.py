"""Replaying best-first growth over splits that were found level by level."""

import heapq

from ..contract import Array
from ..jit import allocating_kernel


@allocating_kernel
def choose_best_first(
    trees: int, gains: Array, children: Array, branches: Array, max_leaves: int, chosen: Array
) -> None:
    """Mark in `chosen` the nodes that each tree splits on its way to `max_leaves`, ties to the lowest number.

    All arrays are by node number, and roots come first. gains: -1 for a node with no split. children: the
    first child, or 0 if not grown yet. Deeper levels only add candidates, so a node left out stays out.
    For that to hold, a tree ends at the first split that has too many branches.
    """
    for root in range(trees):
        candidates, leaves = [(-gains[root], root)], 1
        while leaves < max_leaves and len(candidates) and candidates[0][0] <= 0:
            node = heapq.heappop(candidates)[1]
            leaves += branches[node] - 1
            chosen[node] = leaves <= max_leaves
            if children[node]:
                for child in range(children[node], children[node] + branches[node]):
                    heapq.heappush(candidates, (-gains[child], child))
