"""Finding the rows that are copies of each other, which a held-out set must not part from the training rows.

Rows can also be equal by nature, as in a table of three flags. New rows will then equal training rows too, so such
rows are not copies, and are held out one by one.
"""

import math
from functools import partial

import numpy as np

from ..kernels.contract import Array, Backend, BinnedTable
from ..kernels.host.rows import count_bins, hash_rows

COMMON_SHARE = 0.02  # of the table: so many equal rows are a common case, and too many to hold out together
# Copies have equal targets. Rows are equal by nature if theirs differ this often, relative to any two rows'.
NATURAL_DISAGREEMENT = 0.2
CONTINUOUS_TIES = 0.01  # the chance that two rows have equal targets, under which equal targets mean a copy


def _first_equal(order: Array, starts: Array) -> Array:
    """For each row, the first of its group. `order` lists the rows group by group, and `starts` marks each first."""
    firsts = np.empty(len(order), np.intp)
    firsts[order] = order[starts][np.cumsum(starts) - 1]
    return firsts


def _starts(ordered: Array) -> Array:
    return np.r_[True, ordered[1:] != ordered[:-1]]


def _chance_of_equal_bins(backend: Backend, table: BinnedTable) -> float:
    """For two rows, if the columns were independent."""
    counts = np.sum(backend.map_bins(table, partial(count_bins, table.offsets)), axis=0)
    return math.prod((np.add.reduceat(counts * counts, table.offsets[:-1]) / table.rows**2).tolist())


def find_originals(backend: Backend, table: BinnedTable, targets: Array) -> Array | None:
    """For each row, the first row of which it is a copy, or itself. None if there are no copies."""
    hashes, rows = np.concatenate(backend.map_bins(table, hash_rows)), table.rows
    if _starts(np.sort(hashes)).all():
        return None
    order = np.argsort(hashes, kind="stable")
    starts = _starts(hashes[order])
    firsts = _first_equal(order, starts)
    natural = np.bincount(firsts)[firsts] > max(COMMON_SHARE * rows, 10)

    target_counts = np.unique(targets, return_counts=True)[1]
    ties = int(target_counts @ target_counts) / rows**2
    repeats = ~starts & ~natural[order]
    disagreements = np.count_nonzero(repeats & _starts(targets[order]))
    crowded = np.count_nonzero(starts) * _chance_of_equal_bins(backend, table) >= 0.5
    if crowded or disagreements > NATURAL_DISAGREEMENT * (1 - ties) * np.count_nonzero(repeats):
        natural[:] = True

    alone = np.arange(rows)
    if ties < CONTINUOUS_TIES and natural.any():
        order = np.lexsort((targets, hashes))
        alone = _first_equal(order, _starts(hashes[order]) | _starts(targets[order]))
    return np.where(natural, alone, firsts)
