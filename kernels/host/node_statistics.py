"""The values and impurities of a finished tree's nodes, from the leaves that its rows reach.

Every back end leaves this to the host, which takes the rows in one order, so plain float sums serve. Targets lie
between -1 and 1, and weights under 1. `reached` has each row's leaf, and rows of no weight are left out.
"""

from ..arithmetic import LOG_2, log2
from ..contract import Array
from ..jit import inline, kernel

HALF_SLACK = 1e-12  # rows whose weights add up to within this of one half have the median between them and the next


@inline
def loss_at(target: float, mean: float, poisson: bool) -> float:
    """The squared error, or half the Poisson deviance."""
    if not poisson:
        return (target - mean) * (target - mean)
    return max((target * (log2(target / mean) * LOG_2) if target > 0.0 else 0.0) - (target - mean), 0.0)


@kernel
def average_leaves(reached: Array, targets: Array, weights: Array, poisson: bool, means: Array, losses: Array) -> None:
    """Fill in the leaves' means [nodes, slots] and the sums of their losses [nodes], which come in as zeros.

    A running mean is exact where a leaf's targets are all equal.
    """
    for row in range(len(reached)):
        if weights[row] > 0.0:
            leaf = reached[row]
            losses[leaf] += weights[row]
            share = weights[row] / losses[leaf]
            for slot in range(targets.shape[1]):
                means[leaf, slot] += share * (targets[row, slot] - means[leaf, slot])
    for node in range(len(losses)):
        losses[node] = 0.0
    for row in range(len(reached)):
        for slot in range(targets.shape[1] if weights[row] > 0.0 else 0):
            losses[reached[row]] += weights[row] * loss_at(targets[row, slot], means[reached[row], slot], poisson)


@kernel
def merge_children(children: Array, weights: Array, poisson: bool, means: Array, losses: Array) -> None:
    """Give each binary split its mean and its loss: its children's, and that of their means around its own."""
    for node in range(len(losses) - 1, -1, -1):
        left, right = children[node], children[node] + 1
        if children[node + 1] > left:
            losses[node], share = losses[left] + losses[right], weights[right] / weights[node]
            for slot in range(means.shape[1]):
                mean = means[node, slot] = means[left, slot] + share * (means[right, slot] - means[left, slot])
                losses[node] += weights[left] * loss_at(means[left, slot], mean, poisson)
                losses[node] += weights[right] * loss_at(means[right, slot], mean, poisson)


@kernel
def find_medians(parents: Array, reached: Array, targets: Array, weights: Array, nodes: Array) -> None:
    """For rows in the order of one target. nodes: [nodes, 4], with each node's weight and then zeros.

    It leaves there the weight passed, the weighted median, and the sum of absolute errors.
    """
    for row in range(len(reached)):
        node = reached[row] if weights[row] > 0.0 else -1
        while node >= 0:
            half, passed = nodes[node, 0] / 2, nodes[node, 1]
            if passed < half * (1 - HALF_SLACK):
                nodes[node, 2] = targets[row]
            elif passed <= half * (1 + HALF_SLACK):
                nodes[node, 2] = nodes[node, 2] / 2 + targets[row] / 2
            nodes[node, 1], node = passed + weights[row], parents[node]
    for row in range(len(reached)):
        node = reached[row] if weights[row] > 0.0 else -1
        while node >= 0:
            nodes[node, 3] += weights[row] * abs(targets[row] - nodes[node, 2])
            node = parents[node]
