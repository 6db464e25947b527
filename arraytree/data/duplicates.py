"""Finding duplicate rows, which must not be split between the training set and a held-out set.

Rows can also be equal by nature, as in a table of three flags. New rows will then equal training rows too, so such
rows are not copies, and are held out one by one.
"""

import math
from functools import partial

import numpy as np

from ..kernels.contract import Array, Backend, BinnedTable
from ..kernels.host.rows import count_bins, hash_rows, summarise_sparse

MANY_GROUPS = 100  # a group is the rows that have equal bins in every column
# A group with this fraction of the rows is a common case, too large to hold out: (among few groups, among many).
COMMON_FRACTIONS = 0.02, 0.1
# Copies have equal targets. Rows are equal by nature if theirs differ this often, relative to any two rows'.
NATURAL_DISAGREEMENT = 0.2
COMPARED_ROWS = 10  # per group, so that no single group decides the disagreement
CONTINUOUS_TIES = 0.01  # the probability that two rows have equal targets, under which equal targets mean a copy
FEW_REPEATS, MAX_REPEATS, MIN_GROUPS = 5, 100, 20  # for telling that a whole table, or a whole class, was repeated


def _first_equal(order: Array, starts: Array) -> Array:
    """For each row, the first of its group. `order` lists the rows group by group, and `starts` marks each first."""
    firsts = np.empty(len(order), np.intp)
    firsts[order] = order[starts][np.cumsum(starts) - 1]
    return firsts


def _starts(ordered: Array) -> Array:
    return np.r_[True, ordered[1:] != ordered[:-1]]


def _collision_probability(backend: Backend, table: BinnedTable) -> float:
    """The probability that two rows have equal bins in every column, if the columns were independent."""
    if table.sparse:
        counts = summarise_sparse(table)[1]
    else:
        counts = np.sum(backend.map_bins(table, partial(count_bins, table.offsets)), axis=0)
    return math.prod((np.add.reduceat(counts * counts, table.offsets[:-1]) / table.rows**2).tolist())


def _positions_in_group(starts: Array) -> Array:
    """`starts` marks the first row of each group."""
    every = np.arange(len(starts))
    return every - np.maximum.accumulate(every * starts)


def _common_factor(sizes: Array) -> int:
    """The largest number that divides nine in ten of these sizes."""
    if len(sizes) < MIN_GROUPS:
        return 1
    counts = np.bincount(sizes)
    return max(factor for factor in range(1, MAX_REPEATS + 1) if 10 * counts[::factor].sum() >= 9 * len(sizes))


def _copies_among_natural(hashes: Array, targets: Array, continuous: bool) -> Array:
    """Like `find_originals`, for a table in which rows are also equal by nature.

    Equal targets that are continuous mean copies. With others, the sign is that each row occurs a multiple of, say,
    three times. Then every three are taken for one.
    """
    order = np.lexsort((targets, hashes))
    starts = _starts(hashes[order]) | _starts(targets[order])
    if continuous:
        return _first_equal(order, starts)
    sizes = np.diff(np.flatnonzero(starts), append=len(order))
    values = targets[order[starts]]
    factors = np.full(len(sizes), _common_factor(sizes))
    for value in distinct if len(distinct := np.unique(values)) <= MIN_GROUPS else ():  # an oversampled class
        factors[values == value] = np.maximum(factors[values == value], _common_factor(sizes[values == value]))
    return _first_equal(order, _positions_in_group(starts) % np.repeat(factors, sizes) == 0)


def find_originals(backend: Backend, table: BinnedTable, targets: Array) -> Array | None:
    """For each row, the first row of which it is a copy, or itself. None if there are no copies."""
    rows = table.rows
    hashes = summarise_sparse(table)[0] if table.sparse else np.concatenate(backend.map_bins(table, hash_rows))
    if _starts(np.sort(hashes)).all():
        return None
    order = np.argsort(hashes, kind="stable")
    starts = _starts(hashes[order])
    firsts = _first_equal(order, starts)
    sizes = np.diff(np.flatnonzero(starts), append=rows)
    many = len(sizes) >= MANY_GROUPS

    target_counts = np.unique(targets, return_counts=True)[1]
    ties = int(target_counts @ target_counts) / rows**2
    compared = ~starts & (_positions_in_group(starts) < COMPARED_ROWS)
    disagreements = np.count_nonzero(compared & _starts(targets[order]))
    noisy = bool(disagreements > NATURAL_DISAGREEMENT * (1 - ties) * np.count_nonzero(compared))
    crowded = len(sizes) * _collision_probability(backend, table) >= 0.5
    if not (noisy or crowded):
        common = np.bincount(firsts)[firsts] > max(COMMON_FRACTIONS[many] * rows, COMPARED_ROWS)
        return np.where(common, np.arange(rows), firsts)
    continuous = bool(ties < CONTINUOUS_TIES and disagreements > len(sizes) / 10)
    # Groups that are all equally large come from a designed experiment or a price list, as a rule.
    designed = sizes.min() == sizes.max() and (sizes[0] > FEW_REPEATS or table.categorical.any())
    if continuous or (many and not designed):
        return _copies_among_natural(hashes, targets, continuous)
    return None
