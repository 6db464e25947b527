"""Summaries of binned rows, for finding duplicates. Each takes [rows, columns] bins with any strides."""

import numpy as np

from ..arithmetic import mix
from ..contract import Array
from ..jit import kernel


@kernel
def _hash_rows(bins: Array, factors: Array, hashes: Array) -> None:
    for column in range(len(factors)):
        factors[column] = mix(0, column)
    for row in range(len(bins)):
        total = 0
        for column in range(len(factors)):
            total += factors[column] * np.int64(bins[row, column])
        hashes[row] = total


def hash_rows(bins: Array) -> Array:
    """int64 [rows], equal for rows of equal bins."""
    hashes = np.empty(len(bins), np.int64)
    _hash_rows(bins, np.empty(bins.shape[1], np.int64), hashes)
    return hashes


@kernel
def _count_bins(offsets: Array, bins: Array, counts: Array) -> None:
    for row in range(len(bins)):
        for column in range(bins.shape[1]):
            counts[offsets[column] + bins[row, column]] += 1


def count_bins(offsets: Array, bins: Array) -> Array:
    """int64 [offsets[-1]]: the rows in each bin of each column."""
    counts = np.zeros(offsets[-1], np.int64)
    _count_bins(offsets, bins, counts)
    return counts
