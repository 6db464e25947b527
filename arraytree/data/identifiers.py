"""Telling the columns that only identify a row, which a tree would learn by heart."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..kernels.contract import Array
from .categories import Tally, category_values, places_among

# Another pass over the table: what a function makes of each piece's columns.
Revisit = Callable[[Callable[[list[Any]], Any]], Iterable[Any]]

UNNAMED = ("", "Unnamed: 0", "unnamed 1")  # a first column without a name, in Arrow, pandas and our own CSV reader
DASK_INDEX = "__null_dask_index__"
NEARLY_ALL = 0.95
LEAST_VALUES = 20  # fewer texts that never repeat are no sign of an identifier
LEAST_ROWS = 100  # in a smaller table, an identifier only gets a warning
MOST_COPIES = 10  # values with more rows than this on average are levels, even if their rows are equal
SAMPLE_ROWS = 1_000
LEAST_RESTARTED = 10  # row numbers that start again, as in files that were joined, reach at least this


def is_index_name(name: str) -> bool:
    return name == DASK_INDEX or re.fullmatch(r"__index_level_\d+__", name) is not None


def are_row_numbers(tally: Tally, filled: int) -> bool:
    """In any order and with any gaps, or counting up from 0 or 1 several times."""
    if not tally.exact:
        return True
    values, counts = np.asarray((tally := tally.ascending()).values), tally.counts
    if values.dtype.kind not in "if" or not len(values) or values[0] < 0 or (values != np.floor(values)).any():
        return False
    restarted = values[0] <= 1 and values[-1] - values[0] + 1 == len(values) >= LEAST_RESTARTED
    return len(values) >= NEARLY_ALL * filled or bool(restarted and (np.diff(counts) <= 0).all())


def hardly_repeats(tally: Tally, filled: int) -> bool:
    return len(tally.values) >= max(LEAST_VALUES, NEARLY_ALL * filled)


def _rows_with(number: int, values: Any, columns: list[Any]) -> set[tuple[int, tuple[Any, ...]]]:
    """The distinct rows that have one of these values in a column: that value's place, and the other cells."""
    places = places_among(columns[number], values, "")
    rows = np.flatnonzero(places >= 0)
    others = [category_values(column.take(rows), "").to_pylist() for n, column in enumerate(columns) if n != number]
    return {(int(places[row]), tuple(cells[n] for cells in others)) for n, row in enumerate(rows)}


def identifies_copies(number: int, tally: Tally, rows: int, revisit: Revisit) -> bool:
    """Whether the column repeats only where whole rows do. The tally ascends.

    The other columns must tell those rows apart too. Otherwise the rows may be equal by nature, as with one column.
    """
    ends = np.cumsum(tally.counts)
    if len(ends) < LEAST_VALUES or ends[-1] >= MOST_COPIES * len(ends) or rows * len(ends) < LEAST_ROWS * ends[-1]:
        return False
    drawn: Array = np.searchsorted(ends, np.arange(SAMPLE_ROWS) * ends[-1] // SAMPLE_ROWS, "right")
    rare, draws = np.unique(drawn[tally.counts[drawn] <= 5 * MOST_COPIES], return_counts=True)
    if draws.sum() < NEARLY_ALL * SAMPLE_ROWS:
        return False
    found = set().union(*revisit(partial(_rows_with, number, tally.values.take(rare))))
    alone = np.bincount([place for place, _ in found], minlength=len(rare)) == 1
    return draws[alone].sum() >= NEARLY_ALL * SAMPLE_ROWS and 2 * len({cells for _, cells in found}) > len(rare)
