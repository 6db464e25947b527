"""Choosing the rows to hold out, so that a model cannot score on them by having seen a copy or a neighbour."""

import math
from collections.abc import Callable
from functools import cache, partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset, bin_dataset
from ..data.duplicates import find_originals
from ..data.row_order import find_series, series_positions
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, BinnedTable


class RowGroups(NamedTuple):
    """How a table's rows depend on each other. Only originals are dealt out, and each copy goes with its own."""

    rows: int
    originals: int
    owners: Array | None  # [rows]: the number of each row's original among the originals; None without copies
    labels: Array | None  # [originals]: class numbers
    series: Array | None  # the original at which each time series starts; None for rows in no time order
    by_query: bool = False  # the originals are queries

    def of_rows(self, values: Array) -> Array:
        """A value for each row, from one for each original."""
        return values if self.owners is None else values[self.owners]

    def _shuffled(self, seed: int) -> Array:
        """The originals class by class, in a random order within each."""
        order = np.random.RandomState(seed).permutation(self.originals)
        return order if self.labels is None else order[np.argsort(self.labels[order], kind="stable")]

    def _phases(self, series: Array, seed: int) -> Array:
        """From 0 to 1: how far each original is through its cycle. Several series are held out at different times."""
        numbers, places, lengths = series_positions(series, self.originals)
        shifts = np.r_[0, np.random.RandomState(seed).random_sample(len(series) - 1)]
        return ((places + 0.5) / lengths + shifts[numbers]) % 1

    def _sparing_classes(self, held: Array, order: Array) -> Array:
        """The held rows, but for one original of each class that would have none left to train on."""
        if self.labels is not None:
            for label in np.setdiff1d(self.labels[held], np.flatnonzero(np.bincount(self.labels[~held]))):
                held[order[self.labels[order] == label][0]] = False
        return np.flatnonzero(self.of_rows(held))

    def hold_out(self, size: float, seed: int, turn: int = 0) -> Array:
        """A fraction or a number of the rows, in runs or in step with the classes. Each `turn` takes other rows."""
        count = int(size) if isinstance(size, Integral) else math.ceil(size * self.rows)
        wanted, order = -(-count * self.originals // self.rows), self._shuffled(seed)
        if self.series is None:
            held = np.zeros(self.originals, bool)
            held[order] = np.diff((np.arange(self.originals + 1) + turn) * wanted // self.originals) > 0
        else:
            fraction = count / self.rows
            held = (self._phases(self.series, seed) + turn * fraction) % 1 >= 1 - fraction
        if wanted >= self.originals or not len(rows := self._sparing_classes(held, order)):
            use = "train" if wanted >= self.originals else "validate"
            what = "queries" if self.by_query else "distinct samples"
            raise ValueError(
                f"validation_fraction={size} of {self.originals:,} {what} leaves none to {use} on; "
                "change it, or pass early_stopping=False"
            )
        return rows

    def latest(self, fraction: float) -> Array:
        """This fraction of the rows, from the end of each time series."""
        assert self.series is not None
        numbers, places, _ = series_positions(self.series, self.originals)
        held = places + 0.5 >= (1 - fraction) * np.diff(self.series, append=self.originals)[numbers]
        return self._sparing_classes(held, np.arange(self.originals))

    def folds(self, count: int, seed: int) -> Array:
        """Each row's fold, of `count` at most."""
        if self.series is None:
            return self.of_rows(np.argsort(self._shuffled(seed)) % min(count, self.originals))
        return self.of_rows((self._phases(self.series, seed) * min(count, self.originals)).astype(np.intp))


def group_rows(dataset: Dataset, bins: BinnedTable, backend: Backend) -> RowGroups:
    """A ranker's rows go by whole queries. Of several targets, the first tells copies and time series."""
    if dataset.queries is not None:
        queries, numbers = np.unique(dataset.queries, return_inverse=True)
        return RowGroups(bins.rows, len(queries), numbers, None, None, by_query=True)
    targets, rows, owners = to_host(dataset.target_columns[0]), np.arange(bins.rows), None
    if (firsts := find_originals(backend, bins, targets)) is not None and (firsts != rows).any():
        owners = (np.cumsum(firsts == rows) - 1)[firsts]
        rows = np.flatnonzero(firsts == rows)
        targets = targets[rows]
    classification = dataset.classes is not None
    series = find_series(backend, bins, dataset.schema, rows, targets, classification)
    return RowGroups(bins.rows, len(rows), owners, targets.astype(np.uint16) if classification else None, series)


def bin_and_group_rows(
    dataset: Dataset, backend: Backend, report: Callable[[RowGroups], None] | None
) -> tuple[BinnedTable, Callable[[], RowGroups]]:
    """The bins, and a function that finds their copies and time series once, for the fits that hold rows out."""
    bins = bin_dataset(dataset, backend)
    groups = cache(partial(group_rows, dataset, bins, backend))
    if report:
        report(groups())
    return bins, groups
