"""What one pass over a table in pieces keeps for placing its bin edges. Surveys of any pieces merge to the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.contract import Array, Table
from ..kernels.host.cuts import TAIL, sample_places
from ..kernels.host.skim import ANY_HASH, hashes_of, skim
from . import edges
from .edges import Counted, tail_of

FIRST_ROWS, MOST_ROWS = 1 << 13, 1 << 18  # skimmed at a time: few at first, while no bound spares any


class Rarities:
    """A column's TAIL lowest and highest values with their counts, and its `most` distinct values of lowest hash."""

    def __init__(self, most: int) -> None:
        self.most, self.tails, self.hashed = most, Counted(np.empty(0), np.empty(0, np.int64)), np.empty(0)
        self.low, self.high, self.limit = np.inf, -np.inf, ANY_HASH

    def add(self, values: Array) -> None:
        outside, hashed = np.empty((2, len(values)))
        found = skim(values, self.low, self.high, self.limit, outside, hashed)
        counts = np.r_[np.ones(found.outside, np.int64), found.at_low, found.at_high]
        self.take_in(Counted(np.r_[outside[: found.outside], self.low, self.high], counts), hashed[: found.hashed])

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


class Survey:
    """The sampled rows of a table, and each column's Rarities. It stands for the table in `find_edges`."""

    def __init__(self, columns: int, max_bins: int) -> None:
        self.rows, self.rarities = 0, [Rarities(max_bins + 1) for _ in range(columns)]
        self._numbers, self._samples = [np.empty(0, np.int64)], [np.empty((0, columns), np.float32)]

    def add(self, table: Table, first_row: int, least_rows: int, each: Callable[..., Any]) -> None:
        """These rows are numbered from `first_row`, among at least `least_rows`. `each` maps a step over columns."""
        rows, columns = table.shape
        numbers = np.arange(first_row, first_row + rows)
        picked = sample_places(numbers, max(least_rows, first_row + rows), edges.SAMPLE_ROWS)
        self._numbers.append(numbers[picked])
        self._samples.append(table.tile(picked, slice(0, columns)))

        def skim_column(column: int) -> None:
            start = 0
            while start < rows:
                part = slice(start, min(start + min(max(self.rows + start, FIRST_ROWS), MOST_ROWS), rows))
                self.rarities[column].add(np.array(table.tile(part, slice(column, column + 1))[:, 0], np.float64))
                start = part.stop

        each(skim_column, range(columns))
        self.rows += rows
        if sum(map(len, self._numbers)) > edges.SAMPLE_ROWS * 3 // 2:
            self._thin(max(least_rows, first_row + rows))

    def merge(self, other: "Survey") -> None:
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

    def sample(self, group: slice) -> Array:
        return np.concatenate([part[:, group] for part in self._samples])

    def rare(self, group: slice, *_: Any) -> Callable[[int], Counted]:
        return lambda place: self.rarities[group.start + place].counted()
