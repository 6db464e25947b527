"""Encoding a column as the numbers that a model's trees compare, according to the model's schema."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.contract import Array
from .categories import codes_of
from .columns import (
    KIND_PLURALS,
    as_floats,
    as_numbers,
    cast_text,
    decoded,
    has_zone,
    is_text,
    kind_of,
    mask_missing_marks,
    microseconds,
)
from .schema import BOOLEAN, DATE, NUMBER, UNUSED, Schema
from .spellings import check_unseen


def _check_zone(column: Any, schema: Schema, index: int) -> None:
    zoned = has_zone(column)
    if zoned is not None and zoned != schema.zoned.get(index, zoned):
        had, has, remedy = ("no", "one", "tz_localize(None)") if zoned else ("a", "none", "tz_localize(zone)")
        raise ValueError(
            f"{schema.describe(index)} had {had} time zone at fit, but now has {has}, so its times would shift; "
            f"convert it to match, as with pandas' {remedy}"
        )


def _parsed(column: Any, kind: str) -> Any:
    """Parse text as numbers or dates, if the column had that kind at fit and every cell parses."""
    if is_text(column.type) and kind == NUMBER and (numbers := as_numbers(column)) is not None:
        return numbers
    return cast_text(column, pa.timestamp("us"), pa.timestamp("us", "UTC")) if kind == DATE else column


def encode_column(column: Any, schema: Schema, index: int, checked: bool) -> Array:
    """An unseen category becomes NaN. With `checked`, frequent or misspelt unseen categories are reported."""
    kind, categories, label = schema.kinds[index], schema.categories.get(index), schema.describe(index)
    if kind == UNUSED or index in schema.blank or categories == [] or column.null_count == len(column):
        return np.broadcast_to(np.float32(np.nan), len(column))
    if schema.missing_marks:
        column = mask_missing_marks(decoded(column), schema.missing_marks)
    if categories is not None:
        _check_zone(column, schema, index)
        codes = codes_of(column, categories, label)
        if checked:
            check_unseen(column, codes, schema, index)
        return codes
    column = mask_missing_marks(_parsed(decoded(column), kind), schema.missing_marks)
    given = kind_of(column, label)
    if given in (NUMBER, BOOLEAN) and kind in (NUMBER, BOOLEAN):
        whole = pa.types.is_integer(column.type) and not column.null_count  # then it is converted a tile at a time
        return column.to_numpy(zero_copy_only=False) if whole else as_floats(column)
    if given != kind:
        raise ValueError(f"{label} held {KIND_PLURALS[kind]} at fit, but now holds {KIND_PLURALS[given]}")
    _check_zone(column, schema, index)
    return microseconds(column, kind)
