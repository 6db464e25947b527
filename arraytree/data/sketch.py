"""The quantile sketch: what one pass over batches keeps to place bin edges. Any batching gives the same sketch."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..kernels.contract import Array, Device, Table
from ..kernels.host.bin_edges import TAIL, sample_places
from ..kernels.host.sketch import ANY_HASH, SketchCounts, hashes_of, sketch_values
from ..kernels.threads import slices
from . import edges
from .edges import ValueCounts, tail_of

CHUNK_ROWS, CHUNK_COLUMNS = 1 << 14, 16  # sketched at a time, so that they stay in cache
MAX_PENDING = 4 * TAIL  # past this many values a flush repays its sort, as it tightens the bounds


class TailSketch:
    """A column's TAIL lowest and highest values with their counts, and its distinct values of lowest hash."""

    def __init__(self, max_hashed: int) -> None:
        self.max_hashed = max_hashed
        self.tails = ValueCounts(np.empty(0), np.empty(0, np.int64))
        self.hashed = np.empty(0)
        self.low, self.high, self.hash_limit = np.inf, -np.inf, ANY_HASH
        self._pending: list[tuple[Array, Array, SketchCounts]] = []
        self._pending_count = 0

    def add(self, values: Array) -> None:
        outside, hashed = np.empty((2, len(values)))
        counts = sketch_values(values, self.low, self.high, self.hash_limit, outside, hashed)
        self._pending.append((outside[: counts.outside].copy(), hashed[: counts.hashed].copy(), counts))
        self._pending_count += counts.outside + counts.hashed + 1
        if self._pending_count > MAX_PENDING:
            self.flush()

    def flush(self) -> None:
        """Merge the pending values into the sketch."""
        if self._pending:
            outside, hashed, counts = zip(*self._pending, strict=True)
            count, _, at_low, at_high = np.sum(counts, axis=0)
            tails = ValueCounts(
                np.concatenate([*outside, [self.low, self.high]]), np.r_[np.ones(count), at_low, at_high]
            )
            self._pending, self._pending_count = [], 0
            self.merge(tails, np.concatenate(hashed))

    def merge(self, tails: ValueCounts, hashed: Array) -> None:
        values, counts = (np.r_[own, new[tails.counts > 0]] for own, new in zip(self.tails, tails, strict=True))
        values, inverse = np.unique(values, return_inverse=True)
        counts = np.bincount(inverse, counts, len(values)).astype(np.int64)
        if counts[np.isfinite(values)].sum() >= TAIL:
            self.low, self.high = (tail_of(ValueCounts(values[::step], counts[::step])).values[-1] for step in (1, -1))
        in_tails = (values <= self.low) | (values >= self.high)
        self.tails = ValueCounts(values[in_tails], counts[in_tails])
        self.hashed = np.union1d(self.hashed, hashed)
        if len(self.hashed) >= self.max_hashed:
            self.hashed = self.hashed[np.argsort(hashes_of(self.hashed))[: self.max_hashed]]
            self.hash_limit = hashes_of(self.hashed)[-1]

    def value_counts(self) -> ValueCounts:
        """Every value in the sketch. Only those in the tails have counts above zero."""
        values = np.union1d(self.tails.values, self.hashed)
        counts = np.zeros(len(values), np.int64)
        counts[np.searchsorted(values, self.tails.values)] = self.tails.counts
        return ValueCounts(values, counts)


class QuantileSketch:
    """The sampled rows of a table, and each column's TailSketch. It stands for the table in `find_edges`."""

    def __init__(self, columns: int, max_bins: int) -> None:
        self.rows = 0
        self.tail_sketches = [TailSketch(max_bins + 1) for _ in range(columns)]
        self._row_numbers, self._samples = [np.empty(0, np.int64)], [np.empty((0, columns), np.float32)]

    def add(self, table: Table, first_row: int, min_rows: int, backend: Device) -> None:
        """Add a batch whose rows are numbered from `first_row`, of a table with at least `min_rows` rows."""
        rows, columns = table.shape
        row_numbers = np.arange(first_row, first_row + rows)
        picked = sample_places(row_numbers, max(min_rows, first_row + rows), edges.SAMPLE_ROWS)
        self._row_numbers.append(row_numbers[picked])
        self._samples.append(table.tile(picked, slice(0, columns)))

        # A short first chunk sets the bounds, so that few values of the others are sorted.
        chunks = [slice(*pair) for pair in pairwise(np.unique(np.r_[0, CHUNK_ROWS // 4 : rows : CHUNK_ROWS, rows]))]

        def sketch_group(group: slice) -> None:
            for chunk in chunks:
                for sketch, values in zip(self.tail_sketches[group], table.tile(chunk, group).T, strict=True):
                    sketch.add(np.require(values, np.float64, ["C", "W"]))
            for sketch in self.tail_sketches[group]:
                sketch.flush()

        backend.map(sketch_group, slices(columns, min(CHUNK_COLUMNS, -(-columns // backend.threads))))
        self.rows += rows
        if sum(map(len, self._row_numbers)) > edges.SAMPLE_ROWS * 3 // 2:
            self._thin(max(min_rows, first_row + rows))

    def merge(self, other: "QuantileSketch") -> None:
        self.rows += other.rows
        self._row_numbers += other._row_numbers
        self._samples += other._samples
        for own, theirs in zip(self.tail_sketches, other.tail_sketches, strict=True):
            own.merge(theirs.tails, theirs.hashed)

    def _thin(self, rows: int) -> None:
        """Shrink the sample to that of a table of `rows` rows. A row that leaves it never comes back."""
        for batch, row_numbers in enumerate(self._row_numbers):
            picked = sample_places(row_numbers, rows, edges.SAMPLE_ROWS)
            self._row_numbers[batch], self._samples[batch] = row_numbers[picked], self._samples[batch][picked]

    def close(self) -> None:
        """Fix the sample, once every row has been added."""
        self._thin(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.tail_sketches)

    def sample(self, group: slice, _: Any) -> Array:
        return np.concatenate([batch[:, group] for batch in self._samples]).T

    def rare_values(self, group: slice, *_: Any) -> Callable[[int], ValueCounts]:
        return lambda column: self.tail_sketches[group.start + column].value_counts()
