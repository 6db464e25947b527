"""The first pass over a table: deciding where each column's bins end.

A column's edges depend only on a sample picked by row number, its TAIL lowest and highest values, and its
distinct values of lowest hash. A QuantileSketch gathers those batch by batch, and a TableSketch from a whole table.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import to_host
from ..kernels.chunks import CHUNK_CELLS
from ..kernels.contract import MAX_BINS, Array, Device, Edges, Table, sparse_matrix_of
from ..kernels.host.bin_edges import TAIL, count_distinct, exact_cuts, merge_values, pick_rows, place_cuts, sort_within
from ..kernels.host.radix import sort_column
from ..kernels.host.sketch import hashes_of
from ..kernels.host.sparse_bins import column_groups
from ..kernels.threads import slices
from ..kernels.warning import warn
from .schema import UNUSED, Schema

SAMPLE_ROWS = 100_000
MIN_TAIL_ROWS = 12  # in the outermost bin of a light tail, for a booster
GROUP_COLUMNS = 32  # the columns whose samples are in memory together
TRANSPOSE_ROWS = 4_096  # rows of a column group that stay in L2 while they are transposed
THREADED_ROWS = 10_000  # a shorter column does not repay waking a thread

Mapper = Callable[..., list[Any]]  # maps a function over a group's columns or a table's chunks, on threads or serially


class ValueCounts(NamedTuple):
    values: Array  # ascending, distinct, without NaN
    counts: Array


def _value_counts(ascending: Array) -> ValueCounts:
    values, counts = np.empty(len(ascending)), np.empty(len(ascending), np.int64)
    size = count_distinct(ascending.astype(np.float64), values, counts)
    return ValueCounts(values[:size], counts[:size])


def _as_edges(columns: Sequence[Array], categorical: Array) -> Edges:
    return Edges(np.concatenate(columns), np.cumsum([0, *map(len, columns)]), categorical)


def _sample_rows(backend: Device, rows: int) -> Array:
    def pick(chunk: slice) -> Array:
        picked = np.empty(chunk.stop - chunk.start, np.int64)
        return picked[: pick_rows(chunk.start, chunk.stop, rows, SAMPLE_ROWS, picked)].copy()

    return np.concatenate(backend.map(pick, slices(rows, CHUNK_CELLS)))


def _tail_bounds(ascending: Array) -> tuple[float, float]:
    """Two sample values such that the column's TAIL lowest and highest finite values lie at or beyond them."""
    first, last = np.searchsorted(ascending, -np.inf, "right"), np.searchsorted(ascending, np.inf) - 1
    if last - first < TAIL:
        return np.inf, -np.inf
    return ascending[first + TAIL - 1], ascending[last - TAIL + 1]


def tail_of(outward_in: ValueCounts) -> ValueCounts:
    """The first TAIL finite values, after any infinity, of counts that are ordered from one end inwards."""
    finite_counts = outward_in.counts * np.isfinite(outward_in.values)
    size = np.searchsorted(np.cumsum(finite_counts), TAIL) + 1
    return ValueCounts(outward_in.values[:size], outward_in.counts[:size])


def _known_values(sample: ValueCounts, rare: ValueCounts, bounds: Array, max_bins: int) -> tuple[Array, Array, Array]:
    """The values that cuts may follow, with their counts in the sample and, in the tails, in the table."""
    outside = (rare.values < bounds[0]) | (rare.values > bounds[1])
    at_bounds = np.unique(bounds) if bounds[0] <= bounds[1] else np.empty(0)
    # Each bound ends its tail, however often the table has it.
    values = np.r_[rare.values[outside], at_bounds]
    counts = np.r_[rare.counts[outside], [TAIL] * len(at_bounds)]
    order = np.argsort(values, kind="stable")
    tails = [tail_of(ValueCounts(values[ranking], counts[ranking])) for ranking in (order, order[::-1])]
    extra = [tail.values for tail in tails]
    if len(sample.values) <= max_bins:
        every = np.union1d(sample.values, rare.values)
        extra.append(every[np.argsort(hashes_of(every))[: max_bins + 1]])
    added = np.unique(np.concatenate(extra))
    capacity = len(sample.values) + len(added)
    known, sample_counts = np.empty(capacity), np.empty(capacity, np.int64)
    size = merge_values(*sample, added, known, sample_counts)
    known, sample_counts = known[:size], sample_counts[:size]
    tail_counts = np.zeros(len(known), np.int64)
    for tail in tails:
        tail_counts[np.searchsorted(known, tail.values)] = tail.counts
    return known, sample_counts, tail_counts


def _heavy_tails(known: Array, sample_counts: Array, max_bins: int) -> tuple[bool, bool]:
    """For each tail, whether its outermost equal-frequency bin would be wider than all the inner bins together."""
    finite = slice(int(known[0] == -np.inf), len(known) - int(known[-1] == np.inf))
    if not len(cumulative := np.cumsum(sample_counts[finite])):
        return False, False
    total = cumulative[-1]
    inner = np.searchsorted(cumulative, [math.ceil(total / max_bins), math.ceil(total - total / max_bins)])
    first, low, high, last = known[finite][[0, *inner, -1]] / 2
    return bool(low - first > high - low), bool(last - high > high - low)


def _cuts(
    known: Array, sample_counts: Array, tail_counts: Array, rows: int, max_bins: int, every_tail: bool
) -> tuple[Array, bool]:
    """The column's cuts, and whether each value has its own bin."""
    if len(known) <= max_bins:
        return known[:-1].copy(), True
    cuts = np.empty(max_bins - 1)
    heavy = (True, True) if every_tail else _heavy_tails(known, sample_counts, max_bins)
    tails = np.array([(1, TAIL) if is_heavy else (MIN_TAIL_ROWS, rows // max_bins) for is_heavy in heavy])
    place_cuts(known, sample_counts, tail_counts, tails, np.zeros(len(known) - 1, np.int64), cuts)
    return cuts, False


def _serial_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


class TableSketch:
    """The sketch of a table in memory. Its sample is read first, so most other values cost two comparisons."""

    def __init__(self, backend: Device, table: Table) -> None:
        self.backend, self.table, self.shape = backend, table, table.shape
        self.picked = _sample_rows(backend, table.shape[0]) if table.shape[0] > SAMPLE_ROWS else None

    def sample(self, group: slice, mapper: Mapper) -> Array:
        """The sample of a group of columns, with shape [columns, sampled rows]."""
        table, picked = self.table, self.picked
        rows = self.shape[0] if picked is None else len(picked)
        if table.on_device or table.tile_shape[0] >= self.shape[0]:  # it is no cheaper to read in chunks
            return to_host(table.tile(slice(None) if picked is None else picked, group)).T
        samples = np.empty((group.stop - group.start, rows), table.tile(slice(0, 1), group).dtype)

        def transpose(chunk: slice) -> None:
            samples[:, chunk] = np.ascontiguousarray(table.tile(chunk if picked is None else picked[chunk], group)).T

        mapper(transpose, slices(rows, TRANSPOSE_ROWS))
        return samples

    def rare_values(
        self, group: slice, mapper: Mapper, few_values: Sequence[Array], bounds: Array
    ) -> Callable[[int], ValueCounts]:
        """A function that counts a column's values outside its bounds and, if it has `few_values`, all others."""
        known = _as_edges(few_values, np.empty(0, np.uint8))
        chunks = slices(self.shape[0], self.table.tile_shape[0])
        rare = mapper(lambda chunk: self.backend.rare_values(self.table.tile(chunk, group), bounds, known), chunks)
        return lambda column: _value_counts(sort_column(np.concatenate([found[column] for found in rare])))


def _group_cuts(mapper: Mapper, sketch: Any, group: slice, max_bins: int, every_tail: bool) -> list[tuple[Array, bool]]:
    """The result of `_cuts` for each column of a group. `sketch` is a TableSketch or a QuantileSketch."""
    columns = sketch.sample(group, mapper)
    rows = sketch.shape[0]

    def whole_column_cuts(column: Array) -> tuple[Array, bool]:
        values, counts = _value_counts(sort_column(column))
        return _cuts(values, counts, counts, rows, max_bins, every_tail)

    if rows <= SAMPLE_ROWS:
        return mapper(whole_column_cuts, columns)

    def read(column: Array) -> tuple[Array, Array]:
        values = _value_counts(ascending := sort_column(column)).values
        return ascending, values.copy() if len(values) <= max_bins else np.empty(0)

    ascending, few_values = zip(*mapper(read, columns), strict=True)
    del columns
    bounds = np.array([_tail_bounds(column) for column in ascending], np.float64)
    rare_values = sketch.rare_values(group, mapper, few_values, bounds)

    def column_cuts(c: int) -> tuple[Array, bool]:
        known = _known_values(_value_counts(ascending[c]), rare_values(c), bounds[c], max_bins)
        return _cuts(*known, rows, max_bins, every_tail)

    return mapper(column_cuts, range(len(ascending)))


def _with_zeros(stored: Array, rows: int) -> ValueCounts:
    """The counts of a column of so many rows, in which all other values are 0."""
    values, counts = _value_counts(sort_column(np.append(stored, stored.dtype.type(0))))
    counts[np.searchsorted(values, 0)] += rows - len(stored) - 1
    return ValueCounts(values[counts > 0], counts[counts > 0])


class SparseSketch:
    """Cuts the columns of a CSC matrix as those of its dense copy are cut, from the stored values alone."""

    def __init__(self, backend: Device, matrix: Any) -> None:
        self.backend, self.matrix, self.rows = backend, matrix, matrix.shape[0]
        self.is_picked = np.zeros(self.rows, bool)
        self.is_picked[_sample_rows(backend, self.rows)] = True
        self.picked_rows = int(np.count_nonzero(self.is_picked))

    def column_cuts(self, column: int, max_bins: int, every_tail: bool) -> Array:
        own = slice(*self.matrix.indptr[column : column + 2])
        stored = self.matrix.data[own]
        whole = _with_zeros(stored, self.rows)
        if self.rows <= SAMPLE_ROWS:
            return _cuts(whole.values, whole.counts, whole.counts, self.rows, max_bins, every_tail)[0]
        sample = _with_zeros(stored[self.is_picked[self.matrix.indices[own]]], self.picked_rows)
        # The bounds depend only on TAIL values at each end.
        bounds = np.array(_tail_bounds(np.repeat(sample.values, np.minimum(sample.counts, TAIL + 1))), np.float64)
        return _cuts(*_known_values(sample, whole, bounds, max_bins), self.rows, max_bins, every_tail)[0]

    def group_cuts(self, group: slice, max_bins: int, cut_inexactly: Callable[[int], Array]) -> tuple[Array, Array]:
        """The cuts of these columns, and how many each has. Most have so few values that each gets its own bin."""
        starts = self.matrix.indptr[group.start : group.stop + 1].astype(np.int64)
        ascending, starts = self.matrix.data[starts[0] : starts[-1]].astype(np.float64), starts - starts[0]
        sort_within(ascending, starts)
        cuts, counts = np.empty(len(ascending) + len(starts)), np.empty(len(starts) - 1, np.int64)
        cuts = cuts[: exact_cuts(ascending, starts, self.rows, max_bins, cuts, counts)]
        inexact = np.flatnonzero(counts < 0)
        pieces = np.split(cuts, np.cumsum(np.maximum(counts, 0))[inexact])
        for place, column in enumerate(inexact.tolist()):
            own = cut_inexactly(group.start + column)
            pieces[place], counts[column] = np.concatenate([pieces[place], own]), len(own)
        return np.concatenate(pieces), counts


def _bins_for_many_values(schema: Schema, column: int, fallback_bins: int | None) -> int:
    """For a column that was to have a bin for each value, and has too many."""
    problem = f"{schema.describe(column)} has more than {MAX_BINS:,} distinct values"
    if fallback_bins is None:
        raise ValueError(f"max_bins=None gives each value a bin, but {problem}; set max_bins to a number, such as 255")
    warn(f"{problem}, so it gets {fallback_bins} bins; set max_bins to change that")
    return fallback_bins


def _sparse_edges(
    sketch: SparseSketch, schema: Schema, max_bins: int | None, fallback_bins: int | None, every_tail: bool
) -> Edges:
    def cut_inexactly(column: int) -> Array:
        return sketch.column_cuts(column, max_bins or _bins_for_many_values(schema, column, fallback_bins), every_tail)

    group_cuts = partial(sketch.group_cuts, max_bins=max_bins or MAX_BINS, cut_inexactly=cut_inexactly)
    cuts, counts = map(
        np.concatenate, zip(*sketch.backend.map(group_cuts, column_groups(sketch.matrix.indptr)), strict=True)
    )
    return Edges(cuts, np.r_[0, np.cumsum(counts)], np.zeros(len(counts), np.uint8))


def find_edges(
    backend: Device,
    table: Any,
    schema: Schema,
    max_bins: int | None,
    fallback_bins: int | None,
    every_tail: bool = True,
) -> Edges:
    """Give each numeric column up to `max_bins` bins, or one per value for None. Every category gets its own bin.

    A column with too many values for one each gets `fallback_bins` bins or, for None, an error. Without
    `every_tail`, a light tail is cut only within what would be its outermost bin, which spares the other bins.
    """
    if (matrix := sparse_matrix_of(table)) is not None:
        return _sparse_edges(SparseSketch(backend, matrix.tocsc()), schema, max_bins, fallback_bins, every_tail)
    rows, columns = table.shape
    batched = hasattr(table, "sketch")
    sketch = table.sketch(backend, max_bins or MAX_BINS) if batched else TableSketch(backend, table)
    groups = slices(columns, GROUP_COLUMNS if batched else min(GROUP_COLUMNS, table.tile_shape[1]))
    # A wide table gives each thread its own groups; a long one divides each group's work among them.
    over_groups, within_group = backend.map, _serial_map
    if len(groups) < 2 * backend.threads and rows >= THREADED_ROWS:
        over_groups, within_group = _serial_map, backend.map
    group_cuts = over_groups(lambda g: _group_cuts(within_group, sketch, g, max_bins or MAX_BINS, every_tail), groups)
    cuts = []
    for index, (column_cuts, exact) in enumerate(pair for group in group_cuts for pair in group):
        categories = schema.categories.get(index)
        if categories is None and max_bins is None and not exact and schema.kinds[index] != UNUSED:
            bins = _bins_for_many_values(schema, index, fallback_bins)
            [(column_cuts, _)] = _group_cuts(within_group, sketch, slice(index, index + 1), bins, every_tail)
        if schema.kinds[index] == UNUSED:  # a QuantileSketch has seen its values all the same
            column_cuts = np.empty(0)
        cuts.append(column_cuts if categories is None else np.arange(len(categories) - 1.0))
    unordered = list(schema.categories.keys() - set(schema.ordinal))
    return _as_edges(cuts, np.isin(np.arange(columns), unordered).astype(np.uint8))
