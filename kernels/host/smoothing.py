"""Path smoothing of a round's trees: each node's value is shrunk toward its parent's."""

from ..contract import Array
from ..jit import kernel


@kernel
def sum_subtrees(nodes: Array, totals: Array) -> None:
    """Give each split the sums of its leaves. nodes: BINNED_NODE. totals: float64 [kinds of sum, nodes]."""
    for n in range(len(nodes) - 1, -1, -1):
        child = nodes[n].child + 0
        for kind in range(len(totals) if child != n else 0):
            totals[kind, n] = totals[kind, child] + totals[kind, child + 1]


@kernel
def smooth_values(nodes: Array, rows: Array, strength: float, values: Array) -> None:
    """As if each node had `strength` more rows at its parent's smoothed value. One without rows takes that value."""
    for n in range(len(nodes)):
        first = nodes[n].child + 0
        for child in range(first, first + 2 * (first != n)):
            if rows[child] == 0.0:
                values[child] = values[n]
            elif strength > 0.0:
                share = strength / (rows[child] + strength)
                values[child] = values[child] * (1.0 - share) + values[n] * share
