"""Ordering a node's categories, so that a subset of them is a cut like any other."""

from ..arithmetic import mix
from ..contract import Array, Targets
from ..intrinsics import bits_of, keep_scalar
from ..jit import inline
from .gain import Terms, read_as_numbers, target_sum
from .histogram import read_cell
from .records import Scratch

# A sort key is a response with its last 16 bits replaced by the bin: no two are equal, and equal
# responses keep the order of their codes.
BIN_MASK = 0xFFFF


@inline
def key_by_response(targets: Targets, scratch: Scratch, terms: Terms, place: int, count: int, which: int) -> None:
    """Key each occupied bin by its mean target or, among many classes, by the share of present[which]."""
    for j in range(count):
        keep_scalar()
        at = place + scratch.occupied[j]
        if terms.present <= 2:
            cell = read_as_numbers(targets, scratch, at)
            part, weight = target_sum(targets, cell.high, cell.low), cell.weight
        else:
            part, weight = float(read_cell(targets, scratch.cells, scratch.present[which] * scratch.stride + at).weight), 0
            for p in range(terms.present):
                keep_scalar()
                weight += read_cell(targets, scratch.cells, scratch.present[p] * scratch.stride + at).weight
        scratch.keys[j] = (bits_of(part / float(weight)) & ~BIN_MASK) | scratch.occupied[j]


@inline
def key_by_hash(scratch: Scratch, count: int, seed: int) -> None:
    for j in range(count):
        keep_scalar()
        scratch.keys[j] = (mix(seed, scratch.occupied[j]) & ~BIN_MASK) | scratch.occupied[j]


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
    """Put the occupied bins into `scratch.ranked`, by ascending key."""
    if count <= scratch.rank_sort:
        for j in range(count):
            key, rank = scratch.keys[j], 0
            for other in range(count):
                rank += scratch.keys[other] < key
            scratch.ranked[rank] = key & BIN_MASK
        return
    for j in range(count):
        keep_scalar()
        scratch.ranked[j] = scratch.keys[j]
    heap_sort(scratch.ranked, count)
    for j in range(count):
        keep_scalar()
        scratch.ranked[j] &= BIN_MASK


@inline
def choose_categories(scratch: Scratch, count: int, last_left: int, larger_left: bool) -> tuple[bool, int]:
    """List in `scratch.chosen` the codes that go the other way than missing values, ascending.

    `last_left` is the last bin on the left. Returns whether missing values go left, and the list's length.
    """
    pivot = 0
    for j in range(count):
        keep_scalar()
        pivot += scratch.keys[j] * (scratch.occupied[j] == last_left)
    missing_left = scratch.keys[0] <= pivot if scratch.occupied[0] == 0 else larger_left
    size = 0
    for j in range(count):
        scratch.chosen[size] = scratch.occupied[j] - 1
        size += (scratch.keys[j] <= pivot) != missing_left
    return missing_left, size
