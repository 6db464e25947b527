"""How many cells of a histogram one core can add to in a second, where nothing else holds it up."""

import timeit

import numba
import numpy as np

ROWS, COLUMNS, BINS = 512, 8, 256  # 4 kB of bins and 16 kB of cells, which stay in L1


@numba.njit
def _add(bins, cells, passes):
    for word in range(passes):
        for row in range(ROWS):
            for column in range(COLUMNS):
                cells[np.uint64(column * BINS) + bins[np.uint64(row * COLUMNS + column)]] += word


def update_rate(passes, tries):
    bins, cells = np.random.default_rng(0).integers(0, BINS, ROWS * COLUMNS, np.uint8), np.zeros(COLUMNS * BINS, int)
    _add(bins, cells, 1)
    return passes * len(bins) / min(timeit.repeat(lambda: _add(bins, cells, passes), number=1, repeat=tries))
