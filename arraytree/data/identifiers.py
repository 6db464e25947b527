"""Telling the columns that only identify a row, which a tree would learn by heart."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import to_host
from ..kernels.contract import Array
from .categories import Tally, category_values, places_among
from .columns import is_compact


class Rereading(NamedTuple):
    """The rows of a fit, for the few questions that one pass leaves open."""

    # Another pass: what a function makes of each piece's columns, and the number of its first row.
    visit: Callable[[Callable[[list[Any], int], Any]], Iterable[Any]]
    rows: int
    targets: Array | None


DASK_INDEX = "__null_dask_index__"
NEARLY_ALL = 0.95
LEAST_VALUES = 20  # fewer texts that never repeat are no sign of an identifier
LEAST_ROWS = 100  # in a smaller table, an identifier only gets a warning
MOST_COPIES = 10  # values with more rows than this on average are levels, even if their rows are equal
SAMPLE_ROWS = 1_000
LEAST_RESTARTED = 10  # row numbers that start again, as in files that were joined, reach at least this


def is_unnamed(name: str, place: int) -> bool:
    """Whether it was a first column without a name, as Arrow, our CSV reader or pandas names one."""
    return (place == 0 and name in ("", "unnamed 1")) or re.fullmatch(r"Unnamed: 0(\.\d+)*", name) is not None


def is_index_name(name: str) -> bool:
    return name == DASK_INDEX or re.fullmatch(r"__index_level_\d+__", name) is not None


def are_row_numbers(tally: Tally, filled: int) -> bool:
    """In any order and with any gaps, or counting up from 0 or 1 several times."""
    if not tally.exact:
        return True
    values, counts = np.asarray((tally := tally.ascending()).values), tally.counts
    if values.dtype.kind not in "if" or len(values) < 3 or values[0] < 0 or (values != np.floor(values)).any():
        return False
    restarted = values[0] <= 1 and values[-1] - values[0] + 1 == len(values) >= LEAST_RESTARTED
    return len(values) >= NEARLY_ALL * filled or bool(restarted and (np.diff(counts) <= 0).all())


def hardly_repeats(tally: Tally, filled: int) -> bool:
    return len(tally.values) >= max(LEAST_VALUES, NEARLY_ALL * filled)


def has_few_that_repeat(tally: Tally, filled: int) -> bool:
    """As an identifier has where some rows hold a placeholder, such as "guest", or some people share a name."""
    singles = np.count_nonzero(tally.counts == 1)
    return bool(singles >= max(LEAST_VALUES, min(NEARLY_ALL * len(tally.values), 0.8 * filled), filled / 2))


def _rows_with(number: int, values: Any, columns: list[Any], first: int) -> list[tuple[int, int, Any, Any]]:
    """For each row that has one of these values in a column: its number, the value's place, its texts and the rest."""
    places = places_among(columns[number], values, "")
    rows = np.flatnonzero(places >= 0)
    cells = [(is_compact(column), category_values(column.take(rows), "").to_pylist()) for column in columns]
    texts, others = ([own for text, own in cells if text == wanted] for wanted in (True, False))
    return [
        (first + row, int(places[row]), tuple(own[n] for own in texts), tuple(own[n] for own in others))
        for n, row in enumerate(rows.tolist())
    ]


def identifies_copies(number: int, tally: Tally, again: Rereading) -> bool:
    """Whether the column repeats only where whole rows do, with their targets. The tally ascends.

    Columns other than text must tell those rows apart too. Otherwise the rows may be equal by nature, as where the
    only other column is a name for the same code.
    """
    ends = np.cumsum(tally.counts)
    if (
        len(ends) < LEAST_VALUES
        or ends[-1] >= MOST_COPIES * len(ends)
        or again.rows * len(ends) < LEAST_ROWS * ends[-1]
    ):
        return False
    drawn: Array = np.searchsorted(ends, np.arange(SAMPLE_ROWS) * ends[-1] // SAMPLE_ROWS, "right")
    rare, draws = np.unique(drawn[tally.counts[drawn] <= 5 * MOST_COPIES], return_counts=True)
    if draws.sum() < NEARLY_ALL * SAMPLE_ROWS:
        return False
    found = [row for piece in again.visit(partial(_rows_with, number, tally.values.take(rare))) for row in piece]
    targets = np.zeros(again.rows, bool) if again.targets is None else to_host(again.targets)
    distinct = {(place, texts, others, targets[row]) for row, place, texts, others in found}
    alone = np.bincount([row[0] for row in distinct], minlength=len(rare)) == 1
    return draws[alone].sum() >= NEARLY_ALL * SAMPLE_ROWS and 2 * len({row[2] for row in distinct}) > len(rare)
