"""The first pass over a table: deciding where each column's bins end.

A column's edges depend only on a sample picked by row number, its TAIL lowest and highest values, and its
distinct values of lowest hash. A QuantileSketch gathers those in pieces, and a TableSketch from a whole table.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import to_host
from ..kernels.chunks import CHUNK_CELLS
from ..kernels.contract import MAX_BINS, Array, Device, Edges, Table
from ..kernels.host.cuts import TAIL, count_distinct, merge_values, pick_rows, place_cuts
from ..kernels.host.radix import sort_column
from ..kernels.host.sketch import hashes_of
from ..kernels.threads import slices
from .schema import UNUSED, Schema

SAMPLE_ROWS = 100_000
LEAST_TAIL_ROWS = 12  # in the outermost bin of a light tail, for a booster
GROUP_COLUMNS = 32  # whose samples are in memory together
TURNED_ROWS = 4_096  # of a group, which stay in L2 while they are turned into columns
THREADED_ROWS = 10_000  # a shorter column does not repay a thread's waking

Each = Callable[..., list[Any]]  # maps a step over a group's columns or a table's rows, on threads or in turn


class Counted(NamedTuple):
    values: Array  # ascending, distinct, without NaN
    counts: Array


def _counted(ascending: Array) -> Counted:
    values, counts = np.empty(len(ascending)), np.empty(len(ascending), np.int64)
    size = count_distinct(ascending.astype(np.float64), values, counts)
    return Counted(values[:size], counts[:size])


def _joined(columns: Sequence[Array], categorical: Array) -> Edges:
    return Edges(np.concatenate(columns), np.cumsum([0, *map(len, columns)]), categorical)


def _sample_rows(backend: Device, rows: int) -> Array:
    def pick(part: slice) -> Array:
        picked = np.empty(part.stop - part.start, np.int64)
        return picked[: pick_rows(part.start, part.stop, rows, SAMPLE_ROWS, picked)].copy()

    return np.concatenate(backend.map(pick, slices(rows, CHUNK_CELLS)))


def _tail_bounds(ascending: Array) -> tuple[float, float]:
    """Sample values that the column's TAIL lowest and highest finite values do not lie within."""
    first, last = np.searchsorted(ascending, -np.inf, "right"), np.searchsorted(ascending, np.inf) - 1
    if last - first < TAIL:
        return np.inf, -np.inf
    return ascending[first + TAIL - 1], ascending[last - TAIL + 1]


def tail_of(outward_in: Counted) -> Counted:
    """An infinity and the TAIL finite values at the start."""
    finite_counts = outward_in.counts * np.isfinite(outward_in.values)
    size = np.searchsorted(np.cumsum(finite_counts), TAIL) + 1
    return Counted(outward_in.values[:size], outward_in.counts[:size])


def _known_values(sample: Counted, found: Counted, bounds: Array, max_bins: int) -> tuple[Array, Array, Array]:
    """The values that cuts may follow, with their counts in the sample and, in the tails, in the table."""
    outside = (found.values < bounds[0]) | (found.values > bounds[1])
    at_bounds = np.unique(bounds) if bounds[0] <= bounds[1] else np.empty(0)
    # Each bound ends its tail, however often the table has it.
    values, counts = (
        np.r_[found.values[outside], at_bounds],
        np.r_[found.counts[outside], [TAIL] * len(at_bounds)],
    )
    order = np.argsort(values, kind="stable")
    tails = [tail_of(Counted(values[way], counts[way])) for way in (order, order[::-1])]
    extra = [tail.values for tail in tails]
    if len(sample.values) <= max_bins:
        every = np.union1d(sample.values, found.values)
        extra.append(every[np.argsort(hashes_of(every))[: max_bins + 1]])
    added = np.unique(np.concatenate(extra))
    known, sampled = np.empty(len(sample.values) + len(added)), np.empty(len(sample.values) + len(added), np.int64)
    size = merge_values(*sample, added, known, sampled)
    known, sampled = known[:size], sampled[:size]
    seen = np.zeros(len(known), np.int64)
    for tail in tails:
        seen[np.searchsorted(known, tail.values)] = tail.counts
    return known, sampled, seen


def _heavy_tails(known: Array, sampled: Array, max_bins: int) -> tuple[bool, bool]:
    """Whether the outermost bin of equal counts, at each end, would be wider than all those between."""
    finite = slice(int(known[0] == -np.inf), len(known) - int(known[-1] == np.inf))
    if not len(ends := np.cumsum(sampled[finite])):
        return False, False
    inner = np.searchsorted(ends, [math.ceil(ends[-1] / max_bins), math.ceil(ends[-1] - ends[-1] / max_bins)])
    first, low, high, last = known[finite][[0, *inner, -1]] / 2
    return bool(low - first > high - low), bool(last - high > high - low)


def _cuts(known: Array, sampled: Array, seen: Array, rows: int, max_bins: int, every_tail: bool) -> tuple[Array, bool]:
    """The column's cuts, and whether each value has its own bin."""
    if len(known) <= max_bins:
        return known[:-1].copy(), True
    cuts = np.empty(max_bins - 1)
    heavy = (True, True) if every_tail else _heavy_tails(known, sampled, max_bins)
    tails = np.array([(1, TAIL) if own else (LEAST_TAIL_ROWS, rows // max_bins) for own in heavy])
    place_cuts(known, sampled, seen, tails, np.zeros(len(known) - 1, np.int64), cuts)
    return cuts, False


def _in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


class TableSketch:
    """A whole table, as `find_edges` asks of it. Its sample is read first, so most values cost two comparisons."""

    def __init__(self, backend: Device, table: Table) -> None:
        self.backend, self.table, self.shape = backend, table, table.shape
        self.picked = _sample_rows(backend, table.shape[0]) if table.shape[0] > SAMPLE_ROWS else None

    def sample(self, group: slice, each: Each) -> Array:
        """[columns, sampled rows]."""
        table, picked = self.table, self.picked
        rows = self.shape[0] if picked is None else len(picked)
        if table.on_device or table.tile_shape[0] >= self.shape[0]:  # it is no cheaper to read in parts
            return to_host(table.tile(slice(None) if picked is None else picked, group)).T
        samples = np.empty((group.stop - group.start, rows), table.tile(slice(0, 1), group).dtype)

        def turn(part: slice) -> None:
            samples[:, part] = np.ascontiguousarray(table.tile(part if picked is None else picked[part], group)).T

        each(turn, slices(rows, TURNED_ROWS))
        return samples

    def rare(self, group: slice, each: Each, few: Sequence[Array], bounds: Array) -> Callable[[int], Counted]:
        """For a column of the group: its values outside its bounds and, if its sample has `few`, all the others."""
        known, parts = _joined(few, np.empty(0, np.uint8)), slices(self.shape[0], self.table.tile_shape[0])
        rare = each(lambda part: self.backend.rare_values(self.table.tile(part, group), bounds, known), parts)
        return lambda place: _counted(sort_column(np.concatenate([found[place] for found in rare])))


def _group_cuts(each: Each, seen: Any, group: slice, max_bins: int, every_tail: bool) -> list[tuple[Array, bool]]:
    """`seen` is a TableSketch or a QuantileSketch."""
    columns, rows = seen.sample(group, each), seen.shape[0]

    def whole_column_cuts(column: Array) -> tuple[Array, bool]:
        values, counts = _counted(sort_column(column))
        return _cuts(values, counts, counts, rows, max_bins, every_tail)

    if rows <= SAMPLE_ROWS:
        return each(whole_column_cuts, columns)

    def read(column: Array) -> tuple[Array, Array]:
        values = _counted(ascending := sort_column(column)).values
        return ascending, values.copy() if len(values) <= max_bins else np.empty(0)

    ascending, few = zip(*each(read, columns), strict=True)
    del columns
    bounds = np.array([_tail_bounds(column) for column in ascending], np.float64)
    rare = seen.rare(group, each, few, bounds)

    def column_cuts(c: int) -> tuple[Array, bool]:
        return _cuts(*_known_values(_counted(ascending[c]), rare(c), bounds[c], max_bins), rows, max_bins, every_tail)

    return each(column_cuts, range(len(ascending)))


def find_edges(
    backend: Device, table: Any, schema: Schema, max_bins: int | None, otherwise: int | None, every_tail: bool = True
) -> Edges:
    """Up to `max_bins` bins a numeric column or, for None, one for each value. Every category gets its own.

    A column with too many values for one each gets `otherwise` bins or, for None, an error. Without
    `every_tail`, a light tail is cut only within what would be its outermost bin, which spares the other bins.
    """
    rows, columns = table.shape
    pieced = hasattr(table, "sketch")
    seen = table.sketch(backend, max_bins or MAX_BINS) if pieced else TableSketch(backend, table)
    groups = slices(columns, GROUP_COLUMNS if pieced else min(GROUP_COLUMNS, table.tile_shape[1]))
    # A wide table gives each thread its own groups; a long one shares out each group's work.
    over_groups, within = backend.map, _in_turn
    if len(groups) < 2 * backend.threads and rows >= THREADED_ROWS:
        over_groups, within = _in_turn, backend.map
    found_cuts = over_groups(lambda g: _group_cuts(within, seen, g, max_bins or MAX_BINS, every_tail), groups)
    cuts = []
    for number, (found, exact) in enumerate(pair for group in found_cuts for pair in group):
        categories = schema.categories.get(number)
        if categories is None and max_bins is None and not exact and schema.kinds[number] != UNUSED:
            problem = f"{schema.describe(number)} has more than {MAX_BINS:,} distinct values"
            if otherwise is None:
                raise ValueError(
                    f"max_bins=None gives each value a bin, but {problem}; set max_bins to a number, such as 255"
                )
            warnings.warn(f"{problem}, and is cut into {otherwise} bins; max_bins sets another number", stacklevel=2)
            [(found, _)] = _group_cuts(within, seen, slice(number, number + 1), otherwise, every_tail)
        if schema.kinds[number] == UNUSED:  # a survey has seen its values
            found = np.empty(0)
        cuts.append(found if categories is None else np.arange(len(categories) - 1.0))
    unordered = list(schema.categories.keys() - set(schema.ordinal))
    return _joined(cuts, np.isin(np.arange(columns), unordered).astype(np.uint8))
