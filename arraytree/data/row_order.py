"""Telling rows in time order from rows that are shuffled, or merely sorted by the target or by some columns.

In a time series, neighbouring rows are alike in their target and in their features, so a model scores far better on
rows held out at random than on later ones. In a sorted table, neighbours share only what the sort columns say of
them. All tests are rank correlations in whole numbers, so that every machine decides alike.
"""

import math
from functools import partial

import numpy as np

from ..kernels.contract import Array, Backend, BinnedTable
from ..kernels.host.sparse_bins import dense_bins, stored_columns
from .schema import DATE, NUMBER, TIME, Schema

MIN_ROWS = 50
CYCLES = 5  # a lone series has this many held-out runs, and each of several shorter ones has one
SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 1 << 22
WINDOW_ROWS, MAX_STRIDE = 4_096, 1_024  # for finding how many series are interleaved
MIN_CORRELATION = 0.1  # of neighbours' targets
# Neighbours are alike if 1 - their correlation is under this fraction of that of rows half a run apart.
ALIKE_TARGETS, ALIKE_FEATURES = 0.85, 0.3
MIN_DISTANCE = 1e-3  # where rows half a run apart are as alike as this, the pattern only repeats
DRIFTING_FRACTION = 0.4  # of the columns, if none is a time. Fewer drift in a table that is sorted by region
MAX_SORT_KEYS = 8  # sort columns that are read whole, to find where series start
MANY_VALUES = 20  # a column with fewer values often forms runs in a table that is merely sorted


def _ranks(values: Array) -> Array:
    """Twice each value's rank, less their mean."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts - len(values))[inverse]


def _correlation(first: Array, second: Array) -> float:
    """Spearman's rank correlation, or 0 if either array is constant."""
    first, second = _ranks(first), _ranks(second)
    return int(first @ second) / (math.sqrt(int(first @ first) * int(second @ second)) or 1.0)


def _even_sample(values: Array, size: int) -> Array:
    return values[np.arange(size) * len(values) // size] if len(values) > size else values


def _stride(targets: Array) -> int:
    """The distance to a row's most similar neighbour: 1, or 30 where each day has a row for each of 30 stores."""
    longest = max(1, min(MAX_STRIDE, len(targets) // 50))
    size = min(WINDOW_ROWS, len(targets) - longest)
    ranks = _ranks(targets[(len(targets) - size - longest) // 2 :][: size + longest])
    products = np.correlate(ranks[1:], ranks[:size])
    return 1 + int(np.argmax(4 * products >= 3 * products.max()))


def _mostly_monotonic(before: Array, after: Array, odds: int) -> Array:
    """For each column, whether rises outnumber falls by more than `odds` to one, or the reverse."""
    rises, falls = (np.count_nonzero(step, axis=0) for step in (after > before, after < before))
    return np.maximum(rises, falls) > odds * np.minimum(rises, falls)


def _any_in_order(dates: Array) -> bool:
    before, after = dates[:-1], dates[1:]
    return bool((_mostly_monotonic(before, after, 50) & (np.count_nonzero(before != after, axis=0) >= CYCLES)).any())


def _grouped(values: Array) -> Array:
    """For each column, whether equal values mostly stand together."""
    changes = np.count_nonzero(values[1:] != values[:-1], axis=0)
    return (changes > 0) & (changes < 1.5 * _distinct_counts(values))


def _breaks(bins: Array, grouped: bool) -> Array:
    """The rows at which a grouped column changes, or at which one that counts through each group starts again."""
    rises, falls = (1 + np.flatnonzero(step) for step in (bins[1:] > bins[:-1], bins[1:] < bins[:-1]))
    return np.union1d(rises, falls) if grouped else min(rises, falls, key=len)


def _could_be_time(table: BinnedTable, schema: Schema, column: int) -> bool:
    """Whether a sort column could measure time: it holds integers, or moves in equal steps."""
    bins = slice(table.offsets[column] + 1, table.offsets[column + 1])
    values = table.lowest[bins]
    if schema.kinds[column] != NUMBER or len(values) < MANY_VALUES or not np.isfinite(values).all():
        return False
    steps = values[1:] - table.highest[bins][:-1]
    return bool((values == np.floor(values)).all() or np.ptp(np.quantile(steps, [0.1, 0.9])) < np.median(steps) / 10)


def _column(column: int, bins: Array) -> Array:
    return bins[:, column].copy()


def _read_column(backend: Backend, table: BinnedTable, column: int) -> Array:
    if table.sparse:
        return dense_bins(table, slice(None), slice(column, column + 1))[:, 0]
    return np.concatenate(backend.map_bins(table, partial(_column, column)))


def _read_bins(backend: Backend, table: BinnedTable, rows: Array, columns: Array) -> Array:
    """[rows, columns]."""
    if table.sparse:
        return dense_bins(table, rows, columns)
    wanted, inverse = np.unique(rows, return_inverse=True)
    return np.concatenate(backend.map_bins(backend.take(table, wanted), np.copy))[:, columns][inverse]


def _distinct_counts(bins: Array) -> Array:
    """Of each column."""
    ordered = np.sort(bins, axis=0, kind="stable")
    return 1 + np.count_nonzero(ordered[1:] != ordered[:-1], axis=0)


def series_positions(starts: Array, rows: int) -> tuple[Array, Array, Array]:
    """For each row: the number of its series, its position there, and the rows from one held-out run to the next."""
    lengths = np.diff(starts, append=rows)
    series = np.repeat(np.arange(len(starts)), lengths)
    return series, np.arange(rows) - starts[series], np.minimum(lengths, -(-rows // CYCLES))[series]


def _rows_half_a_run_later(here: Array, stride: int, starts: Array, rows: int) -> tuple[Array, Array]:
    """Which of these rows have a row of their own series about half a run later, and those later rows."""
    series, _, cycle = series_positions(starts, rows)
    percent = 50 + np.arange(len(here)) % 101  # distances vary, so that no season is in step with them
    later = here + stride * np.maximum(cycle[here] * percent // (1_000 * stride), 2)
    within = (later < rows) & (series[np.minimum(later, rows - 1)] == series[here])
    return within, later[within]


def _alike(own: Array, near: Array, far: Array, ratio: float) -> bool:
    distance = 1 - _correlation(own, far)
    return distance > MIN_DISTANCE and 1 - _correlation(own, near) < ratio * distance


def find_series(
    backend: Backend, table: BinnedTable, schema: Schema, rows: Array, targets: Array, classification: bool
) -> Array | None:
    """Where each time series starts among these `rows`, which have these targets. None if they are in no time order."""
    count = len(rows)
    if count < MIN_ROWS:
        return None
    stride = _stride(targets)
    here = _even_sample(np.arange(count - stride), min(SAMPLE_ROWS, max(SAMPLE_CELLS // table.columns, 1_000)))
    autocorrelation = _correlation(targets[here], targets[here + stride])
    unrelated = autocorrelation < max(MIN_CORRELATION, 4 / math.sqrt(len(here)))
    read = partial(_read_bins, backend, table)
    # Sorted by the target, perhaps within groups, or shuffled. Or many series with no fixed stride, or one that grows.
    if unrelated or (not classification and _mostly_monotonic(targets[:-1], targets[1:], 50)):
        dates = [column for column, kind in enumerate(schema.kinds) if kind == DATE]
        return np.zeros(1, np.intp) if dates and _any_in_order(read(rows[here], np.array(dates))) else None

    # A column that is 0 in all these rows is no sort column, and does not drift.
    columns = stored_columns(table, rows[np.r_[here, here + stride]]) if table.sparse else np.arange(table.columns)
    bins, following = read(rows[here], columns), read(rows[here + stride], columns)
    grouped, distinct = _grouped(bins), _distinct_counts(bins)
    keys = grouped | _mostly_monotonic(bins, following, 4)
    by_class = classification and bool(_grouped(targets))  # each class is then a series of its own
    starts = [np.zeros(1, np.intp), *([_breaks(targets, True)] if by_class else [])]
    time_columns = []
    for key in sorted(np.flatnonzero(keys).tolist(), key=lambda place: -distinct[place])[:MAX_SORT_KEYS]:
        column = int(columns[key])
        breaks = _breaks(_read_column(backend, table, column)[rows], grouped[key])
        some = _even_sample(breaks[breaks >= stride], SAMPLE_ROWS)
        # The target goes on from one day to the next, and starts afresh from one store to the next.
        restarts = _correlation(targets[some - stride], targets[some]) < autocorrelation / 2
        if restarts or (grouped[key] and table.categorical[column]):
            starts.append(breaks)
        if not (restarts and grouped[key]) and not by_class:
            time_columns.append(column)
    series = np.unique(np.concatenate(starts))
    if any(schema.kinds[column] in (DATE, TIME) for column in time_columns):
        return series

    within, apart = _rows_half_a_run_later(here, stride, series, count)
    here = here[within]
    if len(here) < MIN_ROWS:
        return None
    if not by_class and not _alike(targets[here], targets[here + stride], targets[apart], ALIKE_TARGETS):
        return None
    if any(_could_be_time(table, schema, column) for column in time_columns):
        return series
    measured = ~keys & (distinct >= MANY_VALUES)
    later = read(rows[apart], columns[measured])
    features = zip(bins[:, measured][within].T, following[:, measured][within].T, later.T, strict=True)
    drifting = sum(_alike(own, near, far, ALIKE_FEATURES) for own, near, far in features)
    return series if drifting >= max(DRIFTING_FRACTION * np.count_nonzero(measured), 1) else None
