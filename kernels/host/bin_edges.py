"""Placing a column's bin edges, from a sample of its rows and the values that the sample missed."""

import numpy as np

from ..arithmetic import below, just_under, mix
from ..contract import Array
from ..jit import allocating_kernel, inline, kernel

TAIL = 1024  # values kept from each end of a column
TAIL_RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_SAMPLE_KEY = 0x5A17
# What lies between two neighbours among the known values. Unknown values there join the upper one's bin,
# unless that one is to have a bin to itself.
_NO_CUT, _CUT_LOW, _CUT_HIGH = 0, 1, 2


@inline
def is_picked(row: int, rows: int, wanted: int) -> bool:
    return below(mix(_SAMPLE_KEY, row), rows) < wanted


@kernel
def pick_rows(start: int, stop: int, rows: int, wanted: int, picked: Array) -> int:
    """List those of rows start:stop that are among about `wanted` of all, by a hash of their numbers.

    A row that is not picked stays unpicked when `rows` grows.
    """
    count = 0
    for row in range(start, stop):
        picked[count] = row
        count += is_picked(row, rows, wanted)
    return count


@kernel
def mark_picked(numbers: Array, rows: int, wanted: int, marks: Array) -> None:
    for i in range(len(numbers)):
        marks[i] = is_picked(numbers[i], rows, wanted)


def sample_places(numbers: Array, rows: int, wanted: int) -> Array:
    """The positions in `numbers` of the rows that `pick_rows` would pick."""
    marks = np.empty(len(numbers), np.bool_)
    mark_picked(numbers, rows, wanted, marks)
    return np.flatnonzero(marks)


@kernel
def count_distinct(values: Array, distinct: Array, counts: Array) -> int:
    """Run-length code ascending `values`, up to the first NaN. Returns the number of runs."""
    size = 0
    for i in range(len(values)):
        if values[i] != values[i]:
            break
        if i == 0 or values[i] != values[i - 1]:
            distinct[size], counts[size] = values[i] + 0.0, 0
            size += 1
        counts[size - 1] += 1
    return size


@kernel
def exact_cuts(ascending: Array, starts: Array, rows: int, max_bins: int, cuts: Array, counts: Array) -> int:
    """Give each value its own bin, in the columns of a CSC matrix. Returns how many `cuts` those are in all.

    ascending: the stored values, sorted within each column. cuts: room for them and for a 0 of each column.
    counts [columns]: the cuts of each, or -1 where it has more than `max_bins` values.
    """
    end = 0
    for column in range(len(counts)):
        first, zero_is_due = end, starts[column + 1] - starts[column] < rows
        for at in range(starts[column], starts[column + 1]):
            value = ascending[at] + 0.0
            if zero_is_due and value >= 0.0:
                cuts[end], end, zero_is_due = 0.0, end + 1, False
            if value == value and (end == first or value != cuts[end - 1]):
                cuts[end], end = value, end + 1
        if zero_is_due:
            cuts[end], end = 0.0, end + 1
        counts[column] = max(end - first - 1, 0) if end - first <= max_bins else -1
        end = first + max(counts[column], 0)
    return end


@allocating_kernel
def sort_within(values: Array, starts: Array) -> None:
    """Sort each run of the values, with NaN last."""
    for run in range(len(starts) - 1):
        start, stop = starts[run], starts[run + 1]
        for at in range(start + 1, stop):
            if not values[at - 1] <= values[at]:
                values[start:stop].sort()
                break


@kernel
def merge_values(values: Array, counts: Array, added: Array, known: Array, sampled: Array) -> int:
    """Merge two ascending sets, of which the `added` have counts of 0. Returns the size of their union."""
    size, other = 0, 0
    for i in range(len(values) + 1):
        while other < len(added) and (i == len(values) or added[other] <= values[i]):
            known[size], sampled[size] = added[other], 0
            size, other = size + (i == len(values) or added[other] < values[i]), other + 1
        if i < len(values):
            known[size], sampled[size], size = values[i], counts[i], size + 1
    return size


@inline
def _mark(marks: Array, gap: int, kind: int, left: int) -> int:
    """Cut a gap if it exists and cuts are left. Returns how many are left then."""
    if not 0 <= gap < len(marks) or (left == 0 and marks[gap] == _NO_CUT):
        return left
    left -= marks[gap] == _NO_CUT
    marks[gap] = max(marks[gap], kind)
    return left


@kernel
def place_cuts(known: Array, sampled: Array, seen: Array, tails: Array, marks: Array, cuts: Array) -> None:
    """Fill `cuts`, which are fewer than the gaps between the `known` values (ascending, distinct).

    sampled: how often the sample has each value. seen: how often the table does, exact within TAIL values
    of either end. marks: zeros, one for each gap. Plain quantiles would starve a heavy tail and waste bins
    on a dominant value, so cuts go, while they last, (1) beside infinities, (2) at growing ranks from each
    end, (3) on both sides of values that fill two bins, (4) at equal counts of the others, and (5) evenly
    over the gaps that remain. tails: [2, 2], the least and the greatest such rank at the low and the high end.
    """
    size, left = len(known), len(cuts)
    first, last = int(known[0] == -np.inf), size - 1 - int(known[size - 1] == np.inf)
    left = _mark(marks, first - 1, _CUT_LOW, left)
    left = _mark(marks, last, _CUT_HIGH, left)

    ranks = min(len(TAIL_RANKS), len(cuts) // 12)
    for step, end in ((1, first), (-1, last)):
        at, count = end, seen[end]
        for r in range(1, ranks + 1):
            rank = TAIL_RANKS[r * len(TAIL_RANKS) // ranks - 1]
            if not tails[int(step < 0), 0] <= rank <= tails[int(step < 0), 1]:
                continue
            while count < rank and first <= at + step <= last:
                at += step
                count += seen[at]
            left = _mark(marks, at if step == 1 else at - 1, _CUT_LOW, left)

    cap = np.inf  # a value of this many rows or more is dominant
    for _ in range(8):
        light, dominant = 0, 0
        for i in range(size):
            light += sampled[i] * (sampled[i] < cap)
            dominant += sampled[i] >= cap
        lower = max(2.0 * light / max(left - 2 * dominant, 1), 2.0)
        if lower >= cap:
            break
        cap = lower
    light = 0
    for i in range(size):
        if sampled[i] >= cap:
            left = _mark(marks, i, _CUT_LOW, _mark(marks, i - 1, _CUT_HIGH, left))
        else:
            light += sampled[i]

    bins, passed, made = left + 1, 0, 0
    for i in range(size - 1):
        passed += sampled[i] * (sampled[i] < cap)
        if light and passed * bins >= (made + 1) * light:
            made = passed * bins // light
            left = _mark(marks, i, _CUT_LOW, left)

    free, owed, count = size - 1 - (len(cuts) - left), 0, 0
    for i in range(size - 1):
        if marks[i] == _NO_CUT:
            owed += left
            if owed < free:
                continue
            owed -= free
        cuts[count] = just_under(known[i + 1]) if marks[i] == _CUT_HIGH else known[i]
        count += 1
