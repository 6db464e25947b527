"""Which children get their histograms by subtraction."""

import numpy as np

from ..contract import Array
from ..jit import kernel


@kernel
def mark_larger_children(branches: Array, sizes: Array, parent_sizes: Array, histograms: Array, found: Array) -> None:
    first = 0
    for node in range(len(branches)):
        for child in range(first, first + branches[node]):
            found[0, child], found[1, child] = -1, child
        if branches[node] == 2 and sizes[first] + sizes[first + 1] == parent_sizes[node]:
            second = int(sizes[first + 1] > sizes[first])
            found[0, first + second], found[1, first + second] = histograms[node], first + 1 - second
        first += branches[node]


def find_larger_children(branches: Array, sizes: Array, parent_sizes: Array, histograms: Array) -> Array:
    """[2, children]: the parent's histogram if the child gets its own by subtraction, else -1; and its sibling.

    `sizes` are the children's, and the rest is by parent. Only two children that share no row qualify.
    """
    found = np.empty((2, len(sizes)), np.int64)
    mark_larger_children(
        branches, sizes.astype(np.int64), parent_sizes.astype(np.int64), histograms.astype(np.int64), found
    )
    return found
