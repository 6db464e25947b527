"""Statistics of each column, gathered whole or batch by batch, and the schema that is inferred from them."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.contract import MAX_BINS, Array
from ..kernels.warning import warn
from . import categories, identifiers
from .categories import CategoryCounts, declared_order, value_indices
from .columns import has_zone, is_blank, kind_of
from .identifiers import TrainingRows
from .schema import BOOLEAN, CATEGORY, NUMBER, UNUSED, ColumnSpec, ReadConfig, Schema
from .spellings import warn_of_near_duplicates

LIKE_AN_ID = "looks like an ID: nearly every row has a unique value"


class ColumnStats(NamedTuple):
    kind: str
    blank: bool = False  # no row has a value, so the kind is unreliable
    zoned: bool | None = None  # whether a column of dates has a time zone
    tally: CategoryCounts | None = None  # of the fit's rows, for categories and for what may be row numbers
    filled: int = 0  # the number of values that the tally has counted
    declared: bool = False  # its dtype is categorical
    order: list[Any] | None = None  # of an ordered categorical that has a monotonic constraint


def _may_be_saved_index(spec: ColumnSpec, index: int) -> bool:
    return spec.names is not None and identifiers.is_unnamed(spec.names[index], index)


def compute_stats(
    column: Any, declared: bool, index: int, spec: ColumnSpec, read_config: ReadConfig, rows: Array | None
) -> ColumnStats:
    label, old = spec.describe(index), read_config.previous_schema
    kind = old.kinds[index] if old else CATEGORY if index in spec.categorical else kind_of(column, label)
    kind = CATEGORY if read_config.booleans_as_categories and kind == BOOLEAN else kind
    stats = ColumnStats(kind, is_blank(column), has_zone(column), declared=declared)
    if old and index in old.blank and kind_of(column, label) != kind:  # empty at the first fit: any type, but unused
        return ColumnStats(kind, blank=True)
    if kind != CATEGORY and (old or kind != NUMBER or not _may_be_saved_index(spec, index)):
        return stats
    order = declared_order(column, label) if index in spec.constrained else None
    column = column if rows is None else column.take(rows)
    tally = CategoryCounts.of(column, label)
    return stats._replace(tally=tally, filled=len(column) - column.null_count, order=order)


def _longer_order(one: list[Any] | None, other: list[Any] | None, label: str) -> list[Any] | None:
    if one is None or other is None:
        return None
    shorter, longer = sorted((one, other), key=len)
    if [value for value in longer if value in shorter] != shorter:
        raise ValueError(
            f"{label} orders its categories differently in two batches of X; give them the same ordered dtype"
        )
    return longer


def _merge_column(one: ColumnStats, other: ColumnStats, label: str) -> ColumnStats:
    if one.blank or other.blank:
        return max(one, other, key=lambda stats: (not stats.blank, stats.kind != NUMBER))
    if one.kind != other.kind:
        raise ValueError(f"{label} is a {one.kind} in one batch of X and a {other.kind} in another; give it one type")
    if one.zoned != other.zoned:
        raise ValueError(f"{label} has a time zone in one batch of X and none in another; give it one type")
    return one._replace(
        tally=one.tally and other.tally and one.tally.plus(other.tally, label),
        filled=one.filled + other.filled,
        declared=one.declared or other.declared,
        order=_longer_order(one.order, other.order, label),
    )


def merge_stats(earlier: list[ColumnStats], column_stats: list[ColumnStats], spec: ColumnSpec) -> list[ColumnStats]:
    pairs = enumerate(zip(earlier, column_stats, strict=True))
    return [_merge_column(*pair, spec.describe(index)) for index, pair in pairs] if earlier else column_stats


def _count(index: int, values: Any, columns: list[Any], _: int) -> Array:
    return np.bincount(value_indices(columns[index], values, "") + 1, minlength=len(values) + 1)[1:]


def _most_frequent(index: int, stats: ColumnStats, training: TrainingRows) -> list[Any]:
    """The categories to keep of a column that has too many. A value that occurs once cannot generalise."""
    assert stats.tally is not None
    tally, count_floor = stats.tally.ascending(), 1
    if not tally.exact and len(tally.values):  # recount, as an inexact tally depends on the batch boundaries
        tally = tally._replace(counts=np.sum(list(training.scan(partial(_count, index, tally.values))), axis=0))
        count_floor = max(1, stats.filled // categories.MAX_TALLIED)
    top = np.argsort(-tally.counts, kind="stable")[:MAX_BINS]
    return tally.values.take(np.sort(top[tally.counts[top] > count_floor])).to_pylist()


def holds_numbers_as_text(stats: ColumnStats) -> bool:
    """Whether a text column should be read as numbers. Text that is all integers is taken for category codes."""
    tally = stats.tally
    if tally is None or stats.declared or not (tally.numeric_text and tally.has_fractions):
        return False
    return not tally.exact or tally.has_unique_numbers()


def _is_saved_index(spec: ColumnSpec, index: int, stats: ColumnStats) -> bool:
    if spec.names and identifiers.is_index_name(spec.names[index]):
        return True
    if stats.kind != NUMBER or stats.tally is None:
        return False
    return identifiers.are_row_numbers(stats.tally, stats.filled)


def _is_identifier(index: int, tally: CategoryCounts, filled: int, training: TrainingRows) -> bool:
    nearly_unique = identifiers.is_nearly_unique(tally, filled)
    return nearly_unique or identifiers.identifies_copies(index, tally.ascending(), training)


def _leave_out(schema: Schema, index: int, reason: str) -> None:
    schema.kinds[index] = UNUSED
    warn(f"{schema.describe(index)} {reason}")


def _add_categories(
    schema: Schema, index: int, stats: ColumnStats, named: bool, may_drop: bool, training: TrainingRows
) -> None:
    """Record a column's categories in a new schema, or leave the column out if it is an identifier."""
    tally, label = stats.tally, schema.describe(index)
    assert tally is not None
    too_many = not tally.exact or len(tally.values) > MAX_BINS
    may_drop = may_drop and not named and tally.text and tally.exact and training.rows >= identifiers.MIN_ROWS
    capped = too_many or (may_drop and identifiers.is_mostly_unique(tally, stats.filled))
    values = _most_frequent(index, stats, training) if capped else tally.ascending().values.to_pylist()
    if (capped and not values) or (may_drop and _is_identifier(index, tally, stats.filled, training)):
        advice = "name it in categorical_features (--categorical) to keep it" if not too_many else "drop it"
        if tally.text and tally.numeric_text:
            advice += ", or if it is a quantity, convert it to a number, as with astype(float)"
        reason = f"has over {MAX_BINS:,} categories, as an ID would" if too_many else LIKE_AN_ID
        _leave_out(schema, index, f"{reason}. It is left out; {advice}")
        return
    if capped:
        schema.capped.append(index)
        reason = f"has over {MAX_BINS:,} categories" if too_many else "has a unique value in most rows"
        outcome = f"the {len(values):,} most frequent are kept, and the others count as missing"
        warn(f"{label} {reason}; {outcome}")
    elif not named and identifiers.is_nearly_unique(tally, stats.filled):
        warn(f"{label} {LIKE_AN_ID}; drop it")
    if tally.text:
        warn_of_near_duplicates(values, label)
    if stats.order is not None and len(stats.order) <= MAX_BINS:
        values = stats.order  # a category that no row has still lies between its neighbours
        schema.ordinal.append(index)
    schema.categories[index] = values


def _extended(old: Schema, column_stats: list[ColumnStats], training: TrainingRows) -> Schema:
    """Append new categories for a warm start, so that the earlier trees keep their codes."""
    known = dict(old.categories)
    for index in known.keys() - {*old.ordinal, *old.capped}:
        tally = column_stats[index].tally
        assert tally is not None
        values = tally.ascending().values.to_pylist()
        if not tally.exact or len(values) > MAX_BINS:
            values = _most_frequent(index, column_stats[index], training)
        known[index] = list(dict.fromkeys(known[index] + values))[:MAX_BINS]
        if tally.text and len(known[index]) > len(old.categories[index]):
            warn_of_near_duplicates(known[index], old.describe(index))
    blank = [n for n in old.blank if column_stats[n].blank]
    return replace(old, categories=known, blank=blank)


def make_schema(
    column_stats: list[ColumnStats], spec: ColumnSpec, read_config: ReadConfig, training: TrainingRows
) -> Schema:
    if read_config.previous_schema:
        return _extended(read_config.previous_schema, column_stats, training)
    schema = Schema(spec.names, [stats.kind for stats in column_stats], labels=spec.labels)
    for index, stats in enumerate(column_stats):
        named = index in spec.categorical
        if not named and _is_saved_index(spec, index, stats):
            _leave_out(schema, index, "is a saved index, and is left out; rename it to learn from it")
        elif stats.kind == CATEGORY and not named and holds_numbers_as_text(stats):
            schema.kinds[index], schema.formats[index] = NUMBER, {"stored": "text"}
        elif stats.kind == CATEGORY:
            _add_categories(schema, index, stats, named, not read_config.keep_identifiers, training)
        elif stats.blank:
            schema.blank.append(index)
        if stats.zoned is not None and not stats.blank:
            schema.zoned[index] = stats.zoned
    return schema
