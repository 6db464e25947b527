"""One column of a frame as numbers: its kind, its categories, and its encoding. All goes through Arrow."""

import contextlib
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import Array
from .schema import BOOLEAN, CATEGORY, DATE, DURATION, NUMBER, TIME, UNUSED

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_PLURALS = {
    NUMBER: "numbers",
    BOOLEAN: "booleans",
    DATE: "dates",
    TIME: "times of day",
    DURATION: "durations",
    CATEGORY: "text",
}


def _plain(values: Any) -> Any:
    """A column of numpy or pandas in a type that Arrow takes."""
    if hasattr(values, "sparse"):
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


def to_arrow(values: Any, label: str) -> Any:
    """A column of numpy, pandas or narwhals as an Arrow column. NaN among text is missing."""
    try:
        return values.to_arrow() if hasattr(values, "to_arrow") else pa.array(_plain(values), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        if all(value is None or (isinstance(value, Number) and not isinstance(value, complex)) for value in values):
            return pa.array([None if value is None else float(value) for value in values], from_pandas=True)
        types = ", ".join(sorted({type(value).__name__ for value in values} - {"NoneType"}))
        raise TypeError(
            f"{label} cannot be read: each argument must be a string, a number, a boolean or a date, "
            f"of one kind in a column, but it holds {types}"
        ) from error


def parsed(column: Any, kind: str) -> Any:
    """Text as numbers or as dates, if all of it is that. Any other column is returned as it is."""
    if _is_text(column.type) and kind in (NUMBER, DATE):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.float64() if kind == NUMBER else pa.timestamp("us"))
    return column


def _decoded(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
        value_type = _decoded(pa.array([], column.type.value_type)).type
        return pa.chunked_array([c.dictionary.cast(value_type).take(c.indices) for c in column.chunks], value_type)
    return column.cast(pa.large_string()) if _is_text(column.type) else column


def _is_text(kind: Any) -> bool:
    checks = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
    binary = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view)
    return any(check(kind) for check in checks + binary)


def kind_of(column: Any, label: str) -> str:
    kind = column.type
    if pa.types.is_dictionary(kind) or _is_text(kind):
        return CATEGORY
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return NUMBER
    if pa.types.is_boolean(kind):
        return BOOLEAN
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return DATE
    if pa.types.is_time(kind):
        return TIME
    if pa.types.is_duration(kind):
        return DURATION
    raise TypeError(f"{label} has type {kind}; use numbers, text, categories, booleans or dates, or drop it")


def _floats(column: Any) -> Array:
    if column.type != pa.float32():
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def _microseconds(column: Any, kind: str) -> Array:
    """Since 1970 in UTC, since midnight, or in all: the same instant is the same number in any unit."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    elif kind == TIME:
        column = column.cast(pa.time64("ns"))
    unit, ticks = column.type.unit, column.cast(pa.int64())
    if unit != "ns":
        return _floats(ticks) * _MICROSECONDS[unit]
    whole = pc.divide(ticks, 1000)
    return _floats(whole) + _floats(pc.subtract(ticks, pc.multiply(whole, 1000))) / 1000


def _category_values(column: Any, label: str) -> Any:
    """The column as text, booleans, int64 or float64, which a model file can hold."""
    if pa.types.is_dictionary(column.type) and isinstance(column.type.value_type, pa.BaseExtensionType):
        # pandas intervals and periods
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.large_string())
    column = _decoded(column)
    kind = kind_of(column, label)
    if kind in (DATE, TIME, DURATION):
        return pa.array(_microseconds(column, kind), from_pandas=True)
    if kind != NUMBER:
        return column
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64(), safe=False)
    return pa.array(_floats(column).astype(np.float64) + 0.0, from_pandas=True)


def compact(column: Any) -> Any:
    """Text as a dictionary and indices, so that its cells are hashed once, however often they are read."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (pa.types.is_string(value_type) or pa.types.is_large_string(value_type)):
        return column
    column = pc.dictionary_encode(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _is_compact(column: Any) -> bool:
    return isinstance(column, pa.DictionaryArray) and _is_text(column.type.value_type)


def find_categories(column: Any, label: str, most: int | None = None) -> list[Any]:
    """The values present, ascending, so that no container's own codes or order can change a model."""
    if _is_compact(column):
        column = column.dictionary.take(pc.unique(column.indices))
    values = pc.unique(_category_values(column, label)).drop_null()
    return values.take(pc.sort_indices(values)[:most]).to_pylist()


def _codes(column: Any, categories: list[Any], label: str) -> Array:
    if _is_compact(column):
        return (
            pa.array(_codes(column.dictionary, categories, label)).take(column.indices).to_numpy(zero_copy_only=False)
        )
    values, known = _category_values(column, label), _decoded(pa.array(categories))
    if values.type != known.type:
        if _is_text(values.type) or _is_text(known.type):
            held, given = (_PLURALS[kind_of(side, label)] for side in (known, values))
            raise ValueError(f"{label} had {held} as its categories at fit, but now holds {given}")
        values, known = values.cast(pa.float64(), safe=False), known.cast(pa.float64(), safe=False)
    return pc.index_in(values, value_set=known).cast(pa.float32()).to_numpy(zero_copy_only=False)


def encode(column: Any, kind: str, categories: list[Any] | None, label: str) -> Array:
    """The column as floats, as a model with this kind of column reads it. An unseen category is missing."""
    if kind == UNUSED or categories == [] or column.null_count == len(column):
        return np.broadcast_to(np.float32(np.nan), len(column))
    if categories is not None:
        return _codes(column, categories, label)
    column = parsed(_decoded(column), kind)
    given = kind_of(column, label)
    if given in (NUMBER, BOOLEAN) and kind in (NUMBER, BOOLEAN):
        return _floats(column)
    if given != kind:
        raise ValueError(f"{label} held {_PLURALS[kind]} at fit, but now holds {_PLURALS[given]}")
    return _microseconds(column, kind)
