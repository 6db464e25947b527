"""Monotonic constraints: a node's value stays within bounds, which a split on a constrained column divides."""

from ..arithmetic import ldexp
from ..contract import Array, Targets
from ..intrinsics import keep_scalar
from ..jit import inline
from .records import OpenNode
from .scan import FIRST_TARGET, NO_SCORE, WEIGHT, ColumnScan, Cuts, NodeStats, first_scored, has_high_half, left_sum
from .splitter import CpuSplitRule, Pair, Splitter


@inline
def bounds_of(node: OpenNode, exponent: int) -> Pair:
    """In the node's integer units."""
    origin = ldexp(node.target_low, -exponent)
    return ldexp(node.low, -exponent) - origin, ldexp(node.high, -exponent) - origin


@inline
def both_sides(scan: ColumnScan, cuts: Cuts, line: int, j: int) -> Pair:
    left = left_sum(scan, cuts, line, j)
    return float(left), float(scan.sums[cuts.sums + line * scan.line_stride + cuts.bins] - left)


@inline
def evaluate_cut(
    rule: CpuSplitRule, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts, j: int, bounds: Pair
) -> tuple[Pair, float]:
    """The values of the two sides of the cut after bin j, and its score."""
    left, right = both_sides(scan, cuts, FIRST_TARGET + first_scored(stats), j)
    if has_high_half(targets):
        left_high, right_high = both_sides(scan, cuts, FIRST_TARGET + 1, j)
        left, right = left_high * 2.0**32 + left, right_high * 2.0**32 + right
    return rule.side_values(stats, (left, right), both_sides(scan, cuts, WEIGHT, j), bounds, scan.scores[j])


@inline
def direction_of(monotonic_cst: Array, column: int, cuts: Cuts, j: int) -> int:
    """The cut after the last bin parts only the missing values, which have no place in the order."""
    return monotonic_cst[column] * (j < cuts.bins - 1)


@inline
def enforce_bounds(splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, cuts: Cuts) -> float:
    """Score the cuts again, with NO_SCORE for those that break a constraint. Returns the best."""
    rule, scan = splitter.rule, splitter.scan
    bounds = bounds_of(node, rule.value_exponent(node))
    best = NO_SCORE
    for j in range(cuts.first, cuts.last + 1):
        keep_scalar()
        (left, right), score = evaluate_cut(rule, splitter.targets, scan, stats, cuts, j, bounds)
        within = bounds[0] <= min(left, right) and max(left, right) <= bounds[1]
        direction = direction_of(splitter.monotonic_cst, column, cuts, j)
        scan.scores[j] = score if direction == 0 or (within and (right - left) * direction >= 0.0) else NO_SCORE
        best = max(best, scan.scores[j])
    return best


@inline
def set_middle(splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, cuts: Cuts, j: int) -> None:
    """Note the bound between the children of the cut after bin j."""
    exponent = splitter.rule.value_exponent(node)
    bounds = bounds_of(node, exponent)
    left, right = evaluate_cut(splitter.rule, splitter.targets, splitter.scan, stats, cuts, j, bounds)[0]
    node.middle = ldexp(ldexp(node.target_low, -exponent) + (left + right) * 0.5, exponent)
    node.direction = direction_of(splitter.monotonic_cst, column, cuts, j)
