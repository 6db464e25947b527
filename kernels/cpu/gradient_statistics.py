"""A booster's row statistics: gradients and hessians as integers.

A statistic has a signed gradient in its high half and a hessian in its low half. Each is rounded up or down by
a hash of the row, with probabilities that leave no bias.
"""

from typing import NamedTuple

from ..arithmetic import GRADIENT_BITS, LOW_HALF, MOST_GRADIENT, exponent_above, ldexp, mix, truncated
from ..contract import LEAST_HESSIAN, Array, Targets
from ..intrinsics import keep_scalar
from ..jit import inline
from ..linking import Bound, record_of, stage
from ..plan import hessian_bits
from .records import Entries, OpenNode


@inline
def sum_gradients(entries: Entries, start: int, stop: int) -> tuple[int, int, int]:
    """The sums of hessians, of gradients, and of their squares."""
    hessians, gradients, squares = 0, 0, 0
    for i in range(start, stop):
        gradient = entries.statistics[i] >> 32
        hessians += entries.statistics[i] & LOW_HALF
        gradients += gradient
        squares += gradient * gradient
    return hessians, gradients, squares


@inline
def rounding_factors(node: OpenNode) -> tuple[float, float]:
    return ldexp(1.0, 32 - node.target_exponent), ldexp(1.0, 32 - node.weight_exponent)


@inline
def rounded(gradient: float, hessian: float, factors: tuple[float, float], word: int) -> int:
    """The statistic. A hessian counts as at least one unit."""
    high = max(-MOST_GRADIENT, min((truncated(gradient * factors[0]) + ((word >> 32) & LOW_HALF)) >> 32, MOST_GRADIENT))
    return (high << 32) | max((truncated(hessian * factors[1]) + (word & LOW_HALF)) >> 32, 1)


@inline
def has_enough_precision(targets: Targets, entries: Entries, node: OpenNode) -> bool:
    """Whether some gradient and some hessian of the node are large for their scales. The first rows mostly show it."""
    gradient, hessian = 0, 0
    for i in range(node.start, node.stop):
        gradient = max(gradient, abs(entries.statistics[i] >> 32))
        hessian = max(hessian, entries.statistics[i] & LOW_HALF)
        if gradient >= 1 << (GRADIENT_BITS >> 1) and hessian >= 1 << (hessian_bits(targets.count_shift) >> 1):
            return True
    return False


@inline
def requantise_gradients(targets: Targets, rows: int, entries: Entries, node: OpenNode) -> bool:
    """Quantise the node anew, unless it has no gradient at all. Returns whether it has."""
    first, gradient, hessian = node.output * rows, 0.0, 0.0
    for i in range(node.start, node.stop):
        keep_scalar()
        gradient = max(gradient, abs(float(targets.values[first + entries.rows[i]])))
        hessian = max(hessian, float(targets.weights[first + entries.rows[i]]))
    if gradient < LEAST_HESSIAN:
        return False
    node.target_exponent = exponent_above(gradient) - GRADIENT_BITS
    node.weight_exponent = exponent_above(hessian) - hessian_bits(targets.count_shift)
    factors = rounding_factors(node)
    for i in range(node.start, node.stop):
        keep_scalar()
        at, word = first + entries.rows[i], mix(node.path, entries.rows[i] + 0)
        entries.statistics[i] = rounded(float(targets.values[at]), float(targets.weights[at]), factors, word)
    return True


class RootFilling(NamedTuple):
    targets: Targets
    entries: Entries
    roots: Array  # OPEN_NODE
    rows: int
    first_row: int  # as in Round
    item_rows: int
    starts: Array  # int64 [items + 1]: where each item's sampled rows start within a root's entries
    items: int  # of each root


@stage
def fill_gradients(bound: Bound, item: int, _member: int) -> None:
    """A Team's task: write the entries of one root for some rows."""
    targets, entries, roots, rows, first_row, item_rows, starts, items = record_of(bound)
    root, row = roots[item // items], item % items * item_rows
    at, stop = root.start + starts[item % items], root.start + starts[item % items + 1]
    factors, path, offset = rounding_factors(root), root.path, root.output * rows
    if stop - at == min(item_rows, rows - row):  # every row, in a loop that vectorises
        for i in range(stop - at):
            gradient, hessian = targets.values[offset + row + i], targets.weights[offset + row + i]
            entries.rows[at + i] = row + i
            entries.statistics[at + i] = rounded(gradient, hessian, factors, mix(path, first_row + row + i))
        return
    while at < stop:
        gradient, hessian = targets.values[offset + row], targets.weights[offset + row]
        entries.rows[at] = row
        entries.statistics[at] = rounded(gradient, hessian, factors, mix(path, first_row + row))
        at += hessian > 0.0
        row += 1
