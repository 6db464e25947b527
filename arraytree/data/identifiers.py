"""Detecting columns that only identify a row, which a tree would memorise."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import to_host
from ..kernels.contract import Array
from .categories import CategoryCounts, category_values, value_indices
from .columns import is_encoded_text


class TrainingRows(NamedTuple):
    """Access to the training rows, for the few decisions that need a second pass."""

    # Makes another pass, and returns function(columns, number of the first row) for each batch.
    scan: Callable[[Callable[[list[Any], int], Any]], Iterable[Any]]
    rows: int
    targets: Array | None


DASK_INDEX = "__null_dask_index__"
NEARLY_ALL = 0.95
MIN_VALUES = 20  # fewer texts that never repeat are no sign of an identifier
MIN_ROWS = 100  # in a smaller table, an identifier only gets a warning
MAX_COPIES = 10  # values with more rows than this on average are levels, even if their rows are equal
SAMPLE_ROWS = 1_000
MIN_RESTARTED = 10  # row numbers that start again, as in files that were joined, reach at least this


def is_unnamed(name: str, index: int) -> bool:
    """Whether this is the name that Arrow, our CSV reader or pandas gives to a first column without one."""
    return (index == 0 and name in ("", "unnamed 1")) or re.fullmatch(r"Unnamed: 0(\.\d+)*", name) is not None


def is_index_name(name: str) -> bool:
    return name == DASK_INDEX or re.fullmatch(r"__index_level_\d+__", name) is not None


def are_row_numbers(tally: CategoryCounts, filled: int) -> bool:
    """Whether the values are row numbers: in any order and with any gaps, or counting from 0 or 1 several times."""
    if not tally.exact:
        return True
    tally = tally.ascending()
    values, counts = np.asarray(tally.values), tally.counts
    if values.dtype.kind not in "if" or len(values) < 3 or values[0] < 0 or (values != np.floor(values)).any():
        return False
    restarted = values[0] <= 1 and values[-1] - values[0] + 1 == len(values) >= MIN_RESTARTED
    return len(values) >= NEARLY_ALL * filled or bool(restarted and (np.diff(counts) <= 0).all())


def is_nearly_unique(tally: CategoryCounts, filled: int) -> bool:
    return len(tally.values) >= max(MIN_VALUES, NEARLY_ALL * filled)


def is_mostly_unique(tally: CategoryCounts, filled: int) -> bool:
    """True of an identifier in which some rows hold a placeholder, such as "guest", or some people share a name."""
    singles = np.count_nonzero(tally.counts == 1)
    return bool(singles >= max(MIN_VALUES, min(NEARLY_ALL * len(tally.values), 0.8 * filled), filled / 2))


def _rows_with(index: int, values: Any, columns: list[Any], first: int) -> list[tuple[int, int, Any, Any]]:
    """For each row with one of `values` in a column: its number, the value's index, its text cells and the others."""
    codes = value_indices(columns[index], values, "")
    rows = np.flatnonzero(codes >= 0)
    cells = [(is_encoded_text(column), category_values(column.take(rows), "").to_pylist()) for column in columns]
    texts, others = ([column for text, column in cells if text == wanted] for wanted in (True, False))
    return [
        (first + row, int(codes[row]), tuple(column[n] for column in texts), tuple(column[n] for column in others))
        for n, row in enumerate(rows.tolist())
    ]


def identifies_copies(index: int, tally: CategoryCounts, training: TrainingRows) -> bool:
    """Whether the column repeats only where whole rows do, with their targets. The tally ascends.

    Columns other than text must tell those rows apart too. Otherwise the rows may be equal by nature, as where the
    only other column is a name for the same code.
    """
    cumulative = np.cumsum(tally.counts)
    if (
        len(cumulative) < MIN_VALUES
        or cumulative[-1] >= MAX_COPIES * len(cumulative)
        or training.rows * len(cumulative) < MIN_ROWS * cumulative[-1]
    ):
        return False
    drawn: Array = np.searchsorted(cumulative, np.arange(SAMPLE_ROWS) * cumulative[-1] // SAMPLE_ROWS, "right")
    rare, draws = np.unique(drawn[tally.counts[drawn] <= 5 * MAX_COPIES], return_counts=True)
    if draws.sum() < NEARLY_ALL * SAMPLE_ROWS:
        return False
    found = [row for batch in training.scan(partial(_rows_with, index, tally.values.take(rare))) for row in batch]
    targets = np.zeros(training.rows, bool) if training.targets is None else to_host(training.targets)
    distinct = {(code, texts, others, targets[row]) for row, code, texts, others in found}
    identical = np.bincount([row[0] for row in distinct], minlength=len(rare)) == 1
    return draws[identical].sum() >= NEARLY_ALL * SAMPLE_ROWS and 2 * len({row[2] for row in distinct}) > len(rare)
