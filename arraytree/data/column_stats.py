"""What was found in a table's columns, whole or batch by batch, and the schema that follows."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.contract import MAX_BINS, Array
from . import categories, identifiers
from .categories import Tally, declared_order, places_among
from .columns import has_zone, is_blank, kind_of
from .identifiers import Rereading
from .schema import BOOLEAN, CATEGORY, NUMBER, UNUSED, Heading, Recipe, Schema
from .spellings import warn_of_twins

LIKE_AN_ID = "looks like an ID: nearly every row has its own value"


class ColumnStats(NamedTuple):
    kind: str
    blank: bool = False  # no row at all has a value, so its kind says little
    zoned: bool | None = None  # for dates
    tally: Tally | None = None  # of the fit's rows, for categories and for what may be row numbers
    filled: int = 0  # the rows that it counts
    declared: bool = False  # its dtype is categorical
    order: list[Any] | None = None  # of an ordered categorical that has a monotonic constraint


def _may_be_saved_index(heading: Heading, number: int) -> bool:
    return heading.names is not None and identifiers.is_unnamed(heading.names[number], number)


def find(column: Any, declared: bool, number: int, heading: Heading, recipe: Recipe, rows: Array | None) -> ColumnStats:
    label, old = heading.describe(number), recipe.old
    kind = old.kinds[number] if old else CATEGORY if number in heading.forced else kind_of(column, label)
    kind = CATEGORY if recipe.flags and kind == BOOLEAN else kind
    stats = ColumnStats(kind, is_blank(column), has_zone(column), declared=declared)
    if old and number in old.blank and kind_of(column, label) != kind:  # it takes anything, and is still not used
        return ColumnStats(kind, blank=True)
    if kind != CATEGORY and (old or kind != NUMBER or not _may_be_saved_index(heading, number)):
        return stats
    order = declared_order(column, label) if number in heading.constrained else None
    tally = Tally.of(column := column if rows is None else column.take(rows), label)
    return stats._replace(tally=tally, filled=len(column) - column.null_count, order=order)


def _longer_order(one: list[Any] | None, other: list[Any] | None, label: str) -> list[Any] | None:
    if one is None or other is None:
        return None
    shorter, longer = sorted((one, other), key=len)
    if [value for value in longer if value in shorter] != shorter:
        raise ValueError(f"{label} orders its categories differently in two batches of X; give all one ordered dtype")
    return longer


def _both(one: ColumnStats, other: ColumnStats, label: str) -> ColumnStats:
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


def merged(earlier: list[ColumnStats], columns_stats: list[ColumnStats], heading: Heading) -> list[ColumnStats]:
    pairs = enumerate(zip(earlier, columns_stats, strict=True))
    return [_both(*pair, heading.describe(number)) for number, pair in pairs] if earlier else columns_stats


def _count(number: int, values: Any, columns: list[Any], _: int) -> Array:
    return np.bincount(places_among(columns[number], values, "") + 1, minlength=len(values) + 1)[1:]


def _most_frequent(number: int, stats: ColumnStats, again: Rereading) -> list[Any]:
    """Of a column with more categories than bins. A value that occurs once says nothing of any other row."""
    assert stats.tally is not None
    tally, least = stats.tally.ascending(), 1
    if not tally.exact and len(tally.values):  # which of the rarer values it has depends on the batches
        tally = tally._replace(counts=np.sum(list(again.visit(partial(_count, number, tally.values))), axis=0))
        least = max(1, stats.filled // categories.MOST_TALLIED)
    kept = np.argsort(-tally.counts, kind="stable")[:MAX_BINS]
    return tally.values.take(np.sort(kept[tally.counts[kept] > least])).to_pylist()


def holds_amounts(stats: ColumnStats) -> bool:
    """Whole numbers as text are how people mark codes."""
    tally = stats.tally
    if tally is None or stats.declared or not (tally.numbers and tally.fractions):
        return False
    return not tally.exact or tally.spells_numbers_once()


def _is_saved_index(heading: Heading, number: int, stats: ColumnStats) -> bool:
    if heading.names and identifiers.is_index_name(heading.names[number]):
        return True
    if stats.kind != NUMBER or stats.tally is None:
        return False
    return identifiers.are_row_numbers(stats.tally, stats.filled)


def _is_identifier(number: int, tally: Tally, filled: int, again: Rereading) -> bool:
    return identifiers.hardly_repeats(tally, filled) or identifiers.identifies_copies(number, tally.ascending(), again)


def _leave_out(schema: Schema, number: int, reason: str) -> None:
    schema.kinds[number] = UNUSED
    warnings.warn(f"{schema.describe(number)} {reason}", stacklevel=2)


def _add_categories(
    schema: Schema, number: int, stats: ColumnStats, named: bool, may_drop: bool, again: Rereading
) -> None:
    """Of a fit that starts anew."""
    tally, label = stats.tally, schema.describe(number)
    assert tally is not None
    too_many = not tally.exact or len(tally.values) > MAX_BINS
    may_drop = may_drop and not named and tally.text and tally.exact and again.rows >= identifiers.LEAST_ROWS
    thinned = too_many or (may_drop and identifiers.has_few_that_repeat(tally, stats.filled))
    found = _most_frequent(number, stats, again) if thinned else tally.ascending().values.to_pylist()
    if (thinned and not found) or (may_drop and _is_identifier(number, tally, stats.filled, again)):
        advice = "name it in categorical_features (--categorical) to keep it" if not too_many else "drop it"
        if tally.text and tally.numbers:
            advice += ", or if it is an amount, convert it to a number, as with astype(float)"
        sign = f"has over {MAX_BINS:,} categories, as an ID would" if too_many else LIKE_AN_ID
        _leave_out(schema, number, f"{sign}. It is left out; {advice}")
        return
    if thinned:
        schema.capped.append(number)
        sign = f"has over {MAX_BINS:,} categories" if too_many else "has its own value in most rows"
        warnings.warn(
            f"{label} {sign}; the {len(found):,} most frequent are kept, and the others count as missing", stacklevel=2
        )
    elif not named and identifiers.hardly_repeats(tally, stats.filled):
        warnings.warn(f"{label} {LIKE_AN_ID}; drop it", stacklevel=2)
    if tally.text:
        warn_of_twins(found, label)
    if stats.order is not None and len(stats.order) <= MAX_BINS:
        found = stats.order  # a category that no row has still lies between its neighbours
        schema.ordinal.append(number)
    schema.categories[number] = found


def _extended(old: Schema, columns_stats: list[ColumnStats], again: Rereading) -> Schema:
    """For a warm start, whose earlier trees keep their codes."""
    known = dict(old.categories)
    for number in known.keys() - {*old.ordinal, *old.capped}:
        tally = columns_stats[number].tally
        assert tally is not None
        found = tally.ascending().values.to_pylist()
        if not tally.exact or len(found) > MAX_BINS:
            found = _most_frequent(number, columns_stats[number], again)
        known[number] = list(dict.fromkeys(known[number] + found))[:MAX_BINS]
        if tally.text and len(known[number]) > len(old.categories[number]):
            warn_of_twins(known[number], old.describe(number))
    blank = [n for n in old.blank if columns_stats[n].blank]
    return replace(old, categories=known, blank=blank)


def make_schema(columns_stats: list[ColumnStats], heading: Heading, recipe: Recipe, again: Rereading) -> Schema:
    if recipe.old:
        return _extended(recipe.old, columns_stats, again)
    schema = Schema(heading.names, [stats.kind for stats in columns_stats], labels=heading.labels)
    for number, stats in enumerate(columns_stats):
        named = number in heading.forced
        if not named and _is_saved_index(heading, number, stats):
            _leave_out(schema, number, "is a saved index, and is left out; rename it to learn from it")
        elif stats.kind == CATEGORY and not named and holds_amounts(stats):
            schema.kinds[number], schema.formats[number] = NUMBER, {"stored": "text"}
        elif stats.kind == CATEGORY:
            _add_categories(schema, number, stats, named, not recipe.identifiers, again)
        elif stats.blank:
            schema.blank.append(number)
        if stats.zoned is not None and not stats.blank:
            schema.zoned[number] = stats.zoned
    return schema
