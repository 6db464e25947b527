"""What one pass over a table in pieces keeps for placing its bin edges. Sketches of any pieces merge to the same."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..kernels.contract import Array, Device, Table
from ..kernels.host.cuts import TAIL, sample_places
from ..kernels.host.sketch import ANY_HASH, SketchCounts, hashes_of, sketch_values
from ..kernels.threads import slices
from . import edges
from .edges import Counted, tail_of

CHUNK_ROWS, CHUNK_COLUMNS = 1 << 14, 16  # skimmed at a time, while they are in cache
WAITING_VALUES = 4 * TAIL  # more repay sorting them in, which draws the bounds closer


class TailSketch:
    """A column's TAIL lowest and highest values with their counts, and its `most` distinct values of lowest hash."""

    def __init__(self, most: int) -> None:
        self.most, self.tails, self.hashed = most, Counted(np.empty(0), np.empty(0, np.int64)), np.empty(0)
        self.low, self.high, self.limit = np.inf, -np.inf, ANY_HASH
        self._found: list[tuple[Array, Array, SketchCounts]] = []
        self._waiting = 0

    def add(self, values: Array) -> None:
        outside, hashed = np.empty((2, len(values)))
        found = sketch_values(values, self.low, self.high, self.limit, outside, hashed)
        self._found.append((outside[: found.outside].copy(), hashed[: found.hashed].copy(), found))
        self._waiting += found.outside + found.hashed + 1
        if self._waiting > WAITING_VALUES:
            self.settle()

    def settle(self) -> None:
        """Take in what was added."""
        if self._found:
            outside, hashed, found = zip(*self._found, strict=True)
            count, _, at_low, at_high = np.sum(found, axis=0)
            tails = Counted(np.concatenate([*outside, [self.low, self.high]]), np.r_[np.ones(count), at_low, at_high])
            self._found, self._waiting = [], 0
            self.take_in(tails, np.concatenate(hashed))

    def take_in(self, tails: Counted, hashed: Array) -> None:
        values, counts = (np.r_[own, new[tails.counts > 0]] for own, new in zip(self.tails, tails, strict=True))
        values, places = np.unique(values, return_inverse=True)
        counts = np.bincount(places, counts, len(values)).astype(np.int64)
        if counts[np.isfinite(values)].sum() >= TAIL:
            self.low, self.high = (tail_of(Counted(values[::way], counts[::way])).values[-1] for way in (1, -1))
        kept = (values <= self.low) | (values >= self.high)
        self.tails, self.hashed = Counted(values[kept], counts[kept]), np.union1d(self.hashed, hashed)
        if len(self.hashed) >= self.most:
            self.hashed = self.hashed[np.argsort(hashes_of(self.hashed))[: self.most]]
            self.limit = hashes_of(self.hashed)[-1]

    def counted(self) -> Counted:
        """All of them. Only those in the tails have counts."""
        values = np.union1d(self.tails.values, self.hashed)
        counts = np.zeros(len(values), np.int64)
        counts[np.searchsorted(values, self.tails.values)] = self.tails.counts
        return Counted(values, counts)


class QuantileSketch:
    """The sampled rows of a table, and each column's TailSketch. It stands for the table in `find_edges`."""

    def __init__(self, columns: int, max_bins: int) -> None:
        self.rows, self.rarities = 0, [TailSketch(max_bins + 1) for _ in range(columns)]
        self._numbers, self._samples = [np.empty(0, np.int64)], [np.empty((0, columns), np.float32)]

    def add(self, table: Table, first_row: int, least_rows: int, backend: Device) -> None:
        """These rows are numbered from `first_row`, among at least `least_rows`."""
        rows, columns = table.shape
        numbers = np.arange(first_row, first_row + rows)
        picked = sample_places(numbers, max(least_rows, first_row + rows), edges.SAMPLE_ROWS)
        self._numbers.append(numbers[picked])
        self._samples.append(table.tile(picked, slice(0, columns)))

        # A short first chunk draws the bounds, so that few values of the others are sorted.
        parts = [slice(*pair) for pair in pairwise(np.unique(np.r_[0, CHUNK_ROWS // 4 : rows : CHUNK_ROWS, rows]))]

        def skim_group(group: slice) -> None:
            for part in parts:
                for rarities, values in zip(self.rarities[group], table.tile(part, group).T, strict=True):
                    rarities.add(np.require(values, np.float64, ["C", "W"]))
            for rarities in self.rarities[group]:
                rarities.settle()

        backend.map(skim_group, slices(columns, min(CHUNK_COLUMNS, -(-columns // backend.threads))))
        self.rows += rows
        if sum(map(len, self._numbers)) > edges.SAMPLE_ROWS * 3 // 2:
            self._thin(max(least_rows, first_row + rows))

    def merge(self, other: "QuantileSketch") -> None:
        self.rows += other.rows
        self._numbers += other._numbers
        self._samples += other._samples
        for own, theirs in zip(self.rarities, other.rarities, strict=True):
            own.take_in(theirs.tails, theirs.hashed)

    def _thin(self, rows: int) -> None:
        """A row leaves the sample as the table grows, and never comes back."""
        for part, numbers in enumerate(self._numbers):
            picked = sample_places(numbers, rows, edges.SAMPLE_ROWS)
            self._numbers[part], self._samples[part] = numbers[picked], self._samples[part][picked]

    def close(self) -> None:
        """Once it has seen every row."""
        self._thin(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.rarities)

    def sample(self, group: slice, _: Any) -> Array:
        return np.concatenate([part[:, group] for part in self._samples]).T

    def rare(self, group: slice, *_: Any) -> Callable[[int], Counted]:
        return lambda place: self.rarities[group.start + place].counted()
