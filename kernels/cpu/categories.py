"""Ordering a node's categories, so that a subset of them is a cut like any other."""

from ..arithmetic import mix, sort_key
from ..contract import LEAST_PENALTY, MISSING_BIN, MOST_SUBSET_ROWS, PRIOR_ROWS, RARE_ROWS, SUBSET_ROWS, Array, Targets
from ..intrinsics import bits_of, keep_scalar
from ..jit import inline
from .gain import FIRST_TARGET, WEIGHT, Terms, first_scored, has_high_half, sum_between
from .records import Scratch

# A sort key is a response with its last 16 bits replaced by the bin's position: no two are equal, and
# equal responses keep the order of their codes.
POSITION = 0xFFFF


@inline
def in_bin(scratch: Scratch, line: int, j: int) -> int:
    return sum_between(scratch, line, j, j + 1)


@inline
def key_by_response(targets: Targets, scratch: Scratch, count: int, which: int) -> None:
    """Key each occupied bin by its mean target, or by its share of the class present[which]."""
    for j in range(count):
        keep_scalar()
        part = float(in_bin(scratch, FIRST_TARGET + which, j))
        if has_high_half(targets):
            part = float(in_bin(scratch, FIRST_TARGET + 1, j)) * 2.0**32 + part
        scratch.keys[j] = (bits_of(part / float(in_bin(scratch, WEIGHT, j))) & ~POSITION) | j


@inline
def key_by_gradient(scratch: Scratch, terms: Terms, count: int) -> None:
    mean, prior = terms.newton.gradient / float(terms.weight), PRIOR_ROWS * float(terms.weight) / float(terms.rows)
    for j in range(count):
        keep_scalar()
        hessian = float(in_bin(scratch, WEIGHT, j))
        excess = float(in_bin(scratch, FIRST_TARGET, j)) - mean * hessian
        scratch.keys[j] = (sort_key(excess / (hessian + prior)) & ~POSITION) | j


@inline
def subset_discount(rows: int, count: int) -> float:
    return float(rows) / float(rows + (count - 2) * min(SUBSET_ROWS * (count - 2), MOST_SUBSET_ROWS))


@inline
def subset_penalty(terms: Terms, count: int) -> float:
    share = min(1.0, max(LEAST_PENALTY, RARE_ROWS * float(count) / float(terms.rows)))
    return float(count - 2) * terms.newton.noise * share


@inline
def gini_ceiling(scratch: Scratch, terms: Terms, count: int) -> float:
    """A score that no subset reaches: that of a branch for each category, and a margin for rounding."""
    purity, weight = 0.0, float(terms.weight)
    for j in range(count):
        squares = 0.0
        for p in range(terms.present):
            keep_scalar()
            squares += float(in_bin(scratch, FIRST_TARGET + p, j)) ** 2
        purity += squares / float(in_bin(scratch, WEIGHT, j))
    ceiling = weight * purity * (1 + 1e-9)
    for p in range(terms.present):
        keep_scalar()
        ceiling -= float(scratch.class_weights[p]) ** 2
    return ceiling


@inline
def key_by_hash(scratch: Scratch, count: int, seed: int) -> None:
    for j in range(count):
        keep_scalar()
        scratch.keys[j] = (mix(seed, scratch.occupied[j]) & ~POSITION) | j


@inline
def heap_sort(items: Array, count: int) -> None:
    unbuilt, end = count // 2, count
    while end > 1:
        if unbuilt:
            unbuilt -= 1
        else:
            end -= 1
            items[0], items[end] = items[end], items[0]
        at, item = unbuilt, items[unbuilt]
        while 2 * at + 1 < end:
            child = 2 * at + 1
            child += items[min(child + 1, end - 1)] > items[child]
            if items[child] <= item:
                break
            items[at], at = items[child], child
        items[at] = item


@inline
def rank_bins(scratch: Scratch, count: int) -> None:
    """Put the positions of the occupied bins into `scratch.ranked`, by ascending key."""
    if count <= scratch.rank_sort:
        for j in range(count):
            key, rank = scratch.keys[j], 0
            for other in range(count):
                rank += scratch.keys[other] < key
            scratch.ranked[rank] = key & POSITION
        return
    for j in range(count):
        keep_scalar()
        scratch.ranked[j] = scratch.keys[j]
    heap_sort(scratch.ranked, count)
    for j in range(count):
        keep_scalar()
        scratch.ranked[j] &= POSITION


@inline
def sum_ranked(targets: Targets, scratch: Scratch, terms: Terms, count: int) -> int:
    """Make running sums in `ranked` order, after those in the order of bins. Returns where they start."""
    lines = FIRST_TARGET + terms.present + has_high_half(targets)
    start = lines * scratch.line_stride
    for line in range(lines):
        if line == FIRST_TARGET and first_scored(terms):
            continue
        total, at = 0, start + line * scratch.line_stride + 1
        for j in range(count):
            keep_scalar()
            total += in_bin(scratch, line, scratch.ranked[j])
            scratch.sums[at + j] = total
    return start


@inline
def choose_categories(scratch: Scratch, count: int, at: int, larger_left: bool) -> tuple[bool, int]:
    """List in `scratch.chosen` the codes that go the other way than missing values, ascending.

    The cut is after ranked[at]. Returns whether missing values go left, and the list's length.
    """
    pivot = scratch.keys[scratch.ranked[at]]
    missing_left = scratch.keys[0] <= pivot if scratch.occupied[0] == MISSING_BIN else larger_left
    size = 0
    for j in range(count):
        scratch.chosen[size] = scratch.occupied[j] - 1
        size += (scratch.keys[j] <= pivot) != missing_left
    return missing_left, size
