"""Listing the training rows of each leaf of a quantile forest."""

from ..contract import Array
from ..jit import kernel


@kernel
def list_ranks(reached: Array, cursors: Array, ranks: Array) -> None:
    """reached: each rank's leaf. cursors: where each node's ranks start."""
    for rank in range(len(reached)):
        ranks[cursors[reached[rank]]] = rank
        cursors[reached[rank]] += 1


@kernel
def accumulate_leaves(starts: Array, weights: Array) -> None:
    """Turn the weights of each node's rows into running sums."""
    for node in range(len(starts) - 1):
        for at in range(starts[node] + 1, starts[node + 1]):
            weights[at] += weights[at - 1]
