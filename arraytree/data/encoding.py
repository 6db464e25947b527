"""A column as the floats that a model's trees compare, by what the model knows of that column."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.contract import Array
from .categories import codes_of
from .columns import (
    PLURALS,
    as_floats,
    as_numbers,
    cast_text,
    decoded,
    has_zone,
    is_text,
    kind_of,
    microseconds,
    without_marked,
)
from .schema import BOOLEAN, DATE, NUMBER, UNUSED, Schema
from .spellings import check_unseen


def _check_zone(column: Any, schema: Schema, number: int) -> None:
    zoned = has_zone(column)
    if zoned is not None and zoned != schema.zoned.get(number, zoned):
        had, has, mend = ("no", "one", "tz_localize(None)") if zoned else ("a", "none", "tz_localize(zone)")
        raise ValueError(
            f"{schema.describe(number)} had {had} time zone at fit, but now has {has}, so its times would shift; "
            f"make it as at fit, as with pandas' {mend}"
        )


def _parsed(column: Any, kind: str) -> Any:
    """Text as numbers or as dates, if the model had those and all of it is that."""
    if is_text(column.type) and kind == NUMBER and (numbers := as_numbers(column)) is not None:
        return numbers
    return cast_text(column, pa.timestamp("us"), pa.timestamp("us", "UTC")) if kind == DATE else column


def encode_column(column: Any, schema: Schema, number: int, checked: bool) -> Array:
    """An unseen category is missing. With `checked`, too many of those, or misspelt ones, are reported."""
    kind, categories, label = schema.kinds[number], schema.categories.get(number), schema.describe(number)
    if kind == UNUSED or number in schema.blank or categories == [] or column.null_count == len(column):
        return np.broadcast_to(np.float32(np.nan), len(column))
    if schema.missing_marks:
        column = without_marked(decoded(column), schema.missing_marks)
    if categories is not None:
        _check_zone(column, schema, number)
        codes = codes_of(column, categories, label)
        if checked:
            check_unseen(column, codes, schema, number)
        return codes
    column = without_marked(_parsed(decoded(column), kind), schema.missing_marks)
    given = kind_of(column, label)
    if given in (NUMBER, BOOLEAN) and kind in (NUMBER, BOOLEAN):
        return as_floats(column)
    if given != kind:
        raise ValueError(f"{label} held {PLURALS[kind]} at fit, but now holds {PLURALS[given]}")
    _check_zone(column, schema, number)
    return microseconds(column, kind)
