"""Monotonic constraints: a node's value stays within bounds, which a split on a constrained column halves.

As in scikit-learn, a tree refuses such a split if a side leaves the bounds, and its other leaves are clipped later.
A booster scores every cut by its clipped steps.
"""

from typing import Any

from ..arithmetic import ldexp
from ..contract import Targets
from ..intrinsics import holds_gradients, keep_scalar
from ..jit import inline
from .gain import FIRST_TARGET, NO_SCORE, WEIGHT, Cuts, Terms, first_scored, has_high_half, left_sum
from .newton import shrunk
from .records import Scratch


@inline
def value_exponent(targets: Targets, node: Any) -> int:
    return node.target_exponent - (node.weight_exponent + 0 if holds_gradients(targets) else 0)


@inline
def bounds_of(targets: Targets, node: Any) -> tuple[float, float]:
    """In the node's integer units."""
    exponent = value_exponent(targets, node)
    origin = ldexp(node.target_low, -exponent)
    return ldexp(node.low, -exponent) - origin, ldexp(node.high, -exponent) - origin


@inline
def both_sides(scratch: Scratch, cuts: Cuts, line: int, j: int) -> tuple[float, float]:
    left = left_sum(scratch, cuts, line, j)
    return float(left), float(scratch.sums[cuts.sums + line * scratch.line_stride + cuts.bins] - left)


@inline
def clipped_step(gradient: float, weight: float, terms: Terms, bounds: tuple[float, float]) -> tuple[float, float]:
    """A side's step within the bounds, and its score."""
    weight += terms.newton.l2
    step = max(bounds[0], min(-shrunk(gradient, terms.newton.l1) / weight, bounds[1]))
    return step, -(2.0 * (gradient * step + terms.newton.l1 * abs(step)) + weight * step * step)


@inline
def evaluate_cut(
    targets: Targets, scratch: Scratch, terms: Terms, cuts: Cuts, j: int, bounds: tuple[float, float]
) -> tuple[float, float, float]:
    """The values of the two sides of the cut after bin j, and its score."""
    left_weight, right_weight = both_sides(scratch, cuts, WEIGHT, j)
    left, right = both_sides(scratch, cuts, FIRST_TARGET + first_scored(terms), j)
    if holds_gradients(targets):
        left, left_score = clipped_step(left, left_weight, terms, bounds)
        right, right_score = clipped_step(right, right_weight, terms, bounds)
        whole = clipped_step(terms.newton.gradient, float(terms.weight), terms, bounds)[1]
        return left, right, max(left_score + right_score - whole, 0.0)
    if has_high_half(targets):
        left_high, right_high = both_sides(scratch, cuts, FIRST_TARGET + 1, j)
        left, right = left_high * 2.0**32 + left, right_high * 2.0**32 + right
    return left / left_weight, right / right_weight, scratch.scores[j]


@inline
def direction_of(scratch: Scratch, column: int, cuts: Cuts, j: int) -> int:
    """The cut after the last bin parts only the missing values, which have no place in the order."""
    return scratch.directions[column] * (j < cuts.bins - 1)


@inline
def enforce_bounds(targets: Targets, scratch: Scratch, terms: Terms, node: Any, column: int, cuts: Cuts) -> float:
    """Score the cuts again, with NO_SCORE for those that break a constraint. Returns the best."""
    bounds, best = bounds_of(targets, node), NO_SCORE
    for j in range(cuts.first, cuts.last + 1):
        keep_scalar()
        left, right, score = evaluate_cut(targets, scratch, terms, cuts, j, bounds)
        within = bounds[0] <= min(left, right) and max(left, right) <= bounds[1]
        direction = direction_of(scratch, column, cuts, j)
        scratch.scores[j] = score if direction == 0 or (within and (right - left) * direction >= 0.0) else NO_SCORE
        best = max(best, scratch.scores[j])
    return best


@inline
def set_middle(targets: Targets, scratch: Scratch, terms: Terms, node: Any, column: int, cuts: Cuts, j: int) -> None:
    left, right, _ = evaluate_cut(targets, scratch, terms, cuts, j, bounds_of(targets, node))
    exponent = value_exponent(targets, node)
    node.middle = ldexp(ldexp(node.target_low, -exponent) + (left + right) * 0.5, exponent)
    node.direction = direction_of(scratch, column, cuts, j)
