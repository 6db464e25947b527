"""Converting one column to Arrow, and from there to its kind and its values as floats."""

import contextlib
import datetime
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import Array
from .schema import BOOLEAN, CATEGORY, DATE, DURATION, MISSING_TEXTS, NUMBER, TIME, numbers_among

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0}
KIND_PLURALS = {
    NUMBER: "numbers",
    BOOLEAN: "booleans",
    DATE: "dates",
    TIME: "times of day",
    DURATION: "durations",
    CATEGORY: "text",
}


def _arrow_compatible(values: Any) -> Any:
    """A column of numpy or pandas in a type that Arrow takes."""
    if hasattr(values.dtype, "fill_value"):  # pandas' sparse dtype
        values = values.sparse.to_dense()
    if not isinstance(dtype := values.dtype, np.dtype):
        return values
    if dtype.kind == "f" and dtype.itemsize != 4:
        return values.astype(np.float64)
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] not in ("s", "ms", "us", "ns"):
        return values.astype(f"{dtype.kind}8[us]")
    if dtype.kind == "T":
        return values.astype(object)
    return values if dtype.isnative else values.astype(dtype.newbyteorder())


def _is_value(cell: Any) -> bool:
    return (
        cell is not None
        and type(cell).__name__ not in ("NAType", "NaTType")
        and not (isinstance(cell, float) and cell != cell)
    )


def _unify_dates(values: Any, label: str) -> Any:
    """Bring date objects to one type. Arrow goes by the first, and would drop the others' times or zones."""
    times = [value for value in values if isinstance(value, datetime.datetime) and value == value]
    days = [type(value) is datetime.date for value in values]
    if len({time.tzinfo is None for time in times} | ({True} if any(days) else set())) > 1:
        raise ValueError(f"{label} mixes times with a zone and times without; give all of them a time zone, or none")
    if not (times and any(days)):
        return values
    midnight = datetime.time()
    return [
        datetime.datetime.combine(value, midnight) if day else value for value, day in zip(values, days, strict=True)
    ]


def to_arrow(values: Any, label: str) -> Any:
    """A column of numpy, pandas or narwhals as an Arrow column. NaN among text is missing."""
    if hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):
        values = values.array.__arrow_array__()
    if isinstance(values, pa.ChunkedArray):
        return values.cast(widened(values.type)).combine_chunks()
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    values = _arrow_compatible(values)
    if hasattr(values.dtype, "categories") and values.dtype.categories.inferred_type in ("date", "mixed"):
        return pc.dictionary_encode(to_arrow(values.astype(object), label))
    if values.dtype == object and isinstance(next(filter(_is_value, values), None), datetime.date):
        values = _unify_dates(values, label)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        if all(value is None or (isinstance(value, Number) and not isinstance(value, complex)) for value in values):
            return pa.array([None if value is None else float(value) for value in values], from_pandas=True)
        types = ", ".join(sorted({type(value).__name__ for value in values} - {"NoneType"}))
        raise TypeError(
            f"{label} cannot be read: each argument must be a string, a number, a boolean or a date, "
            f"of one kind in a column, but it holds {types}"
        ) from error


def cast_text(column: Any, *dtypes: Any) -> Any:
    """Text as the first of these Arrow types that takes all of it. Any other column is returned as it is."""
    for dtype in dtypes if is_text(column.type) else ():
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(dtype)
    return column


def as_numbers(text: Any) -> Any:
    """Text as float64, with the usual marks of missing values as null. None if any other cell is no number."""
    with contextlib.suppress(pa.ArrowInvalid):
        for cells in (text[:16], text):  # most text that is not numeric fails within its first cells
            cells = pc.utf8_trim_whitespace(cells)
            marked = pc.is_in(pc.utf8_lower(cells), value_set=pa.array(MISSING_TEXTS, cells.type))
            numbers = pc.if_else(marked, None, cells).cast(pa.float64())
        return numbers
    return None


def decoded(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
        value_type = decoded(pa.array([], column.type.value_type)).type
        return pa.chunked_array([c.dictionary.cast(value_type).take(c.indices) for c in column.chunks], value_type)
    return column.cast(pa.large_string()) if is_text(column.type) else column


def is_text(dtype: Any) -> bool:
    checks = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
    binary = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view)
    return any(check(dtype) for check in checks + binary)


def kind_of(column: Any, label: str) -> str:
    dtype = column.type
    if pa.types.is_dictionary(dtype) or is_text(dtype):
        return CATEGORY
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    if any(check(dtype) for check in numeric):
        return NUMBER
    if pa.types.is_boolean(dtype):
        return BOOLEAN
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
        return DATE
    if pa.types.is_time(dtype):
        return TIME
    if pa.types.is_duration(dtype):
        return DURATION
    raise TypeError(f"{label} has type {dtype}; use numbers, text, categories, booleans or dates, or drop it")


def as_floats(column: Any) -> Array:
    if pa.types.is_decimal(column.type):  # Arrow's direct cast may give the nearest float's neighbour
        column = column.cast(pa.string())
    if column.type != pa.float32():
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def microseconds(column: Any, kind: str) -> Array:
    """Microseconds since 1970 UTC for dates, since midnight for times, or in total for durations."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    elif kind == TIME:
        column = column.cast(pa.time64("ns"))
    unit, ticks = column.type.unit, column.cast(pa.int64())
    if unit != "ns":
        return as_floats(ticks) * _MICROSECONDS[unit]
    whole = pc.divide(ticks, 1000)
    return as_floats(whole) + as_floats(pc.subtract(ticks, pc.multiply(whole, 1000))) / 1000


def dictionary_encoded(column: Any) -> Any:
    """Dictionary-encode a text column, so that its cells are hashed once however often they are read."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (pa.types.is_string(value_type) or pa.types.is_large_string(value_type)):
        return column
    column = column.cast(widened(column.type)) if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def widened(dtype: Any) -> Any:
    """Give a dictionary type int32 indices. pandas may use one byte, which several chunks together can overflow."""
    narrow = pa.types.is_dictionary(dtype) and dtype.index_type != pa.int32()
    return pa.dictionary(pa.int32(), dtype.value_type, dtype.ordered) if narrow else dtype


def is_encoded_text(column: Any) -> bool:
    return isinstance(column, pa.DictionaryArray) and is_text(column.type.value_type)


def is_blank(column: Any) -> bool:
    if pa.types.is_floating(column.type) and pc.is_null(column[0], nan_is_null=True).as_py():
        return bool(pc.all(pc.is_null(column, nan_is_null=True)).as_py())
    return bool(column.null_count == len(column))


def has_zone(column: Any) -> bool | None:
    """Whether a column of dates has a time zone. None for any other column."""
    dtype = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return getattr(dtype, "tz", None) is not None if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) else None


def mask_missing_marks(column: Any, marks: Sequence[str]) -> Any:
    """Set to null the cells that equal a mark. -999 also matches -999.0, and text matches in any letter case."""
    if marks and is_text(column.type):
        text = column.cast(pa.large_string())
        lowered = pa.array([mark.lower() for mark in marks], pa.large_string())
        return pc.if_else(pc.is_in(pc.utf8_lower(text), value_set=lowered), None, text)
    numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    for mark in [*marks, *(numbers_among(marks) if numeric else ())]:
        with contextlib.suppress(pa.ArrowException):  # the mark is no value of this type
            column = pc.if_else(pc.equal(column, pa.scalar(mark).cast(column.type)), None, column)
    return column
