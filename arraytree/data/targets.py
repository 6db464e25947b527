"""Checking y and sample_weight, and turning labels into class indices. Arrays on a GPU stay there."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from ..kernels.arrays import as_cupy, as_float64, on_device, to_device, to_host
from ..kernels.chunks import count_codes, count_rows, extremes, map_rows, over_rows
from ..kernels.contract import MAX_CLASSES, Array
from ..kernels.warning import warn

DENSE_LABELS = 1 << 16  # whole labels within this span are counted, not sorted
MOST_WHOLE_CLASSES = 20  # where the task is not stated, a target of whole numbers with more values is a regression


def _is_missing(value: Any) -> bool:
    unequal = value != value
    return value is None or not isinstance(unequal, bool | np.bool_) or bool(unequal)  # pandas' NA gives itself


def _refuse_missing(items: list[Any], name: str) -> None:
    if any(map(_is_missing, set(items))):
        row = next(row for row, value in enumerate(items) if _is_missing(value))
        raise ValueError(f"{name} has a missing value (NaN or null) in row {row}")


def read_vector(values: Any, name: str, rows: int) -> Array:
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    if isinstance(values, dict):
        values = np.column_stack(list(values.values()))
    if not isinstance(values, np.ndarray) and not on_device(values):
        series = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(series, nw.Series) and series.null_count():
            raise ValueError(f"{name} has a missing value (NaN or null) in row {series.is_null().arg_true()[0]}")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has a missing value (masked) in row {np.argwhere(values.mask)[0, 0]}")
    vector = values if on_device(values) else np.asarray(values)
    if vector.dtype.kind in "US" and not isinstance(values, np.ndarray):  # numpy would spell a NaN among text
        _refuse_missing(np.array(values, object).ravel().tolist(), name)
    if name == "y" and vector.ndim == 2:
        if vector.shape[1] != 1:
            raise ValueError(
                f"y has {vector.shape[1]} columns, but this takes one target; for several (multi-output), use a "
                "CART tree, a random forest, extra trees or GradientBoostingRegressor"
            )
        message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
        warn(message, DataConversionWarning)
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, but its shape is {vector.shape}")
    if len(vector) != rows:
        raise ValueError(f"X has {rows:,} rows, but {name} has {len(vector):,}")
    if vector.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers")
    return vector


def split_columns(values: Any) -> tuple[list[Any], list[str] | None]:
    """The columns of a table that has several, and their names if they are text. Anything else is one column."""
    if not isinstance(values, np.ndarray | dict) and not on_device(values):
        frame = nw.from_native(values, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            values = (
                {name: frame.get_column(name).to_native() for name in frame.columns} if frame.columns[1:] else values
            )
        elif isinstance(values, list | tuple) and values and np.ndim(values[0]) == 1 and len(values[0]) > 1:
            if len(set(map(np.shape, values))) == 1:
                return [list(column) for column in zip(*values, strict=True)], None
        elif not hasattr(values, "ndim") and hasattr(values, "__array__"):
            values = np.asarray(values)
    if isinstance(values, dict):
        return list(values.values()), list(values) if all(isinstance(name, str) for name in values) else None
    if getattr(values, "ndim", 1) == 2 and values.shape[1] > 1 and not sparse.issparse(values):
        return list(
            np.ma.asarray(to_host(values)).T if np.ma.is_masked(values) else np.asarray(to_host(values)).T
        ), None
    return [values], None


def in_order_of(names: list[str] | None, y: Any) -> Any:
    """Several targets in the order of a model's, if they have the same names."""
    columns, own = split_columns(y)
    if names and own and set(own) == set(names):
        return {name: columns[own.index(name)] for name in names}
    return y


def _finite(vector: Array, name: str, threads: int) -> Array:
    """As float64, with no -0.0, whose sign would depend on the order of rows."""
    try:
        numbers = map_rows(lambda chunk: as_float64(chunk) + 0.0, threads, vector)
    except (TypeError, ValueError) as error:
        _refuse_missing(vector.tolist(), name)
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if vector.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not {vector.dtype}")
    if count_rows(np.isfinite, threads, numbers) < len(numbers):
        row = int(np.isfinite(numbers).argmin())
        what = "a missing value (NaN)" if math.isnan(numbers[row]) else "infinity"
        raise ValueError(f"Input {name} contains {what} in row {row}")
    return numbers


def read_numbers(y: Any, rows: int, threads: int = 1) -> Array:
    return _finite(read_vector(y, "y", rows), "y", threads)


def read_number_columns(values: Any, name: str, rows: int, threads: int = 1) -> Array:
    """float64 [rows, columns], on the host."""
    if getattr(values, "shape", ())[1:] == (1,) and not sparse.issparse(values):
        values = np.asarray(to_host(values))[:, 0]
    columns = (read_vector(to_host(column), name, rows) for column in split_columns(values)[0])
    return np.column_stack([_finite(column, name, threads) for column in columns])


def read_offsets(offset: Any, rows: int, outputs: int, name: str = "offset") -> Array:
    """float64 [rows, outputs], on the host. A number stands for every row, and one column for every output."""
    offset = to_host(as_cupy(offset))
    if np.isscalar(offset) and not isinstance(offset, str):
        offset = np.full(rows, offset)
    elif isinstance(offset, str):
        raise TypeError(f"{name} may name a column only of an Arrow dataset or a Dask frame; pass X[{offset!r}]")
    offsets = read_number_columns(offset, name, rows)
    if offsets.shape[1] not in (1, outputs):
        raise ValueError(f"{name} has {offsets.shape[1]} columns, but the model has {outputs} raw predictions per row")
    return np.broadcast_to(offsets, (rows, outputs))


def read_queries(qid: Any, rows: int) -> Array:
    """Each row's query, numbered in the order of their first rows, on the host."""
    labels = read_vector(to_host(as_cupy(qid)), "qid", rows)
    if labels.dtype.kind in "OT":
        _refuse_missing(items := labels.tolist(), "qid")
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(item, len(numbers)) for item in items])
    if (missing := labels != labels).any():
        raise ValueError(f"qid has a missing value (NaN or null) in row {missing.argmax()}")
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def _refuse_continuous(labels: Array, threads: int) -> None:
    if count_rows(lambda chunk: chunk != np.floor(chunk), threads, _finite(labels, "y", threads)):
        raise ValueError("Unknown label type: y is continuous, not classes; use a regressor")


def _encode_objects(labels: Array) -> tuple[Array, Array]:
    items = labels.tolist()
    try:
        _refuse_missing(items, "y")
        ordered = sorted(set(items))
    except TypeError:
        types = ", ".join(sorted({type(label).__name__ for label in items}))
        raise ValueError(f"Unknown label type: the labels in y cannot be ordered, as they are {types}") from None
    if any(isinstance(label, float | np.floating) for label in ordered):
        _refuse_continuous(labels, 1)
    codes = {label: code for code, label in enumerate(ordered)}
    classes = np.fromiter(ordered, labels.dtype, len(ordered))
    return classes, np.fromiter(map(codes.__getitem__, items), np.int32, len(items))


def _encode_values(labels: Array, threads: int) -> tuple[Array, Array]:
    low, high = extremes(labels, threads) if labels.dtype.kind in "iub" else (-1, -1)
    if low >= 0 and high < DENSE_LABELS:
        present = count_codes(labels, high + 1, threads) > 0
        code_of = to_device(present.cumsum(dtype=np.int32) - 1, labels)
        codes = map_rows(lambda chunk: code_of[chunk.astype(np.intp, copy=False)], threads, labels)
        return np.flatnonzero(present).astype(labels.dtype), codes
    distinct = np.unique(np.concatenate(over_rows(np.unique, threads, labels)))

    def encode(chunk: Array) -> Array:
        return np.searchsorted(distinct, chunk).astype(np.int32)

    return to_host(distinct), map_rows(encode, threads, labels)


def read_labels(y: Any, rows: int, threads: int = 1) -> tuple[Array, Array]:
    """The classes, ascending, and each row's int32 class index."""
    labels = read_vector(y, "y", rows)
    kind = labels.dtype.kind
    if kind == "f":
        _refuse_continuous(labels, threads)
    if kind in "mM" and np.isnat(labels).any():
        raise ValueError(f"y has a missing value (NaT) in row {np.isnat(labels).argmax()}")
    if kind in "OT":
        classes, codes = _encode_objects(labels.astype(object, copy=False))
    else:
        classes, codes = _encode_values(labels, threads)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, over the limit of {MAX_CLASSES:,}; use a regressor")
    return classes, codes


def read_weights(sample_weight: Any, rows: int, threads: int = 1) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = _finite(read_vector(sample_weight, "sample_weight", rows), "sample_weight", threads)
    if extremes(weights, threads)[0] < 0:
        raise ValueError(f"sample_weight is negative in row {int((weights < 0).argmax())}; weights must be 0 or more")
    return weights
