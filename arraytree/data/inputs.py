"""From whatever is passed as X to a Table: learning a schema at fit, and following it at predict."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..kernels.arrays import adopt, as_float64, on_device, to_host
from ..kernels.contract import MAX_BINS, Array, Table
from .schema import BOOLEAN, CATEGORY, DATE, DURATION, NUMBER, TIME, UNUSED, Schema, describe_column
from .tables import Coded, Columns, Matrix, Rows, Sparse

ID_ROWS = 20  # in a smaller table, text that never repeats is no sign of an identifier


class Source(NamedTuple):
    """X with its container recognised: a 2-D numpy or CuPy array, a scipy matrix or a narwhals frame."""

    values: Any
    names: list[str] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def numeric(self) -> bool:
        return not isinstance(self.values, nw.DataFrame) and self.values.dtype.kind in "fiub"

    def column(self, number: int, as_text: bool) -> Any:
        """As Arrow."""
        from .columns import compact, parsed, to_arrow  # pyarrow is imported only for input that needs it

        values = self.values[:, number]
        if isinstance(values, nw.Series) and values.implementation.is_pandas_like():
            values = values.to_native()
        column = to_arrow(values, describe_column(self.names, number))
        # An array has one type for all its columns, so there, as in scikit-learn, text may stand for numbers.
        return compact(column if isinstance(self.values, nw.DataFrame) or as_text else parsed(column, NUMBER))


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "fiub" else None, X.data)  # type: ignore[arg-type]
    values = np.asarray(X)
    if values.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.array(X, dtype=object)  # numpy would turn the numbers beside text into text
    return values


def recognise(X: Any) -> Source:
    names, X = None, adopt(X)
    if type(X) is np.ndarray or on_device(X) or sparse.issparse(X):
        values = X
    elif isinstance(values := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    elif isinstance(values, nw.DataFrame):
        named = {isinstance(name, str) for name in values.columns}
        if len(named) > 1:
            raise TypeError("some of X's column names are strings and some are not; use X.rename(columns=str)")
        names = values.columns if named == {True} else None
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "num_columns"):
        return recognise(nw.from_arrow(X, backend="pyarrow"))
    else:
        values = _as_array(X)

    shape = values.shape
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single column or X.reshape(1, -1) for a single row."
        )
    if 0 in shape:
        what = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
    if not isinstance(values, nw.DataFrame) and values.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers")
    return Source(values, names)


def _forced_categories(choice: Any, source: Source) -> set[int]:
    """The columns that `categorical_features` names. Text is categories whatever it says."""
    if choice is None or (isinstance(choice, str) and choice == "from_dtype"):
        return set()
    count, listed = (
        source.shape[1],
        [] if isinstance(choice, str) or not np.iterable(choice) else list(choice),
    )
    if len(listed) == count and all(isinstance(item, bool | np.bool_) for item in listed):
        return set(np.flatnonzero(listed).tolist())
    places = {name: number for number, name in enumerate(source.names or [])}
    numbers = [places.get(item, item) for item in listed]
    wrong = [n for n in numbers if isinstance(n, bool) or not isinstance(n, Integral) or not 0 <= int(n) < count]
    if wrong or not np.iterable(choice) or isinstance(choice, str):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of X's column names, of its column "
            f"numbers or of one boolean a column; got {(wrong or [choice])[0]!r}"
        )
    return {int(number) for number in numbers}


def _frame_schema(
    source: Source, columns: list[Any], forced: set[int], flags: bool, rows: Array | None, old: Schema | None
) -> Schema:
    from .columns import find_categories, kind_of

    kinds, categories = [], {}
    for number, column in enumerate(columns):
        label = describe_column(source.names, number)
        kind = old.kinds[number] if old else CATEGORY if number in forced else kind_of(column, label)
        kind = CATEGORY if flags and kind == BOOLEAN else kind
        if kind == CATEGORY:
            column = column if rows is None else column.take(rows)
            found = find_categories(column, label)
            if old:  # earlier trees keep their codes
                found = list(dict.fromkeys(old.categories[number] + found))[:MAX_BINS]
            if len(found) > MAX_BINS:
                kind = UNUSED
                warnings.warn(
                    f"{label} has {len(found):,} categories, over {MAX_BINS:,}, and is left out", stacklevel=2
                )
            else:
                categories[number] = found
                if len(found) >= max(ID_ROWS, 0.95 * (len(column) - column.null_count)):
                    warnings.warn(
                        f"{label} looks like an ID: nearly every row has its own value; drop it", stacklevel=2
                    )
        kinds.append(kind)
    return Schema(old.names if old else source.names, kinds, categories)


def _device_categories(source: Source, columns: Iterable[int], rows: Array | None, old: Schema | None) -> Schema:
    """The schema of a matrix on a GPU. Only each categorical column's distinct values come to the host."""
    kinds, categories = list(old.kinds) if old else [NUMBER] * source.shape[1], {}
    for number in columns:
        column = source.values[slice(None) if rows is None else rows, number]
        found = to_host(np.unique(as_float64(column) + 0.0 if column.dtype.kind == "f" else column))
        categories[number] = list(
            dict.fromkeys((old.categories[number] if old else []) + found[found == found].tolist())
        )
        if len(categories[number]) > MAX_BINS:
            raise ValueError(f"column {number} has over {MAX_BINS:,} values; take it out of categorical_features")
        kinds[number] = CATEGORY
    return Schema(old.names if old else None, kinds, categories)


def _device_table(source: Source, schema: Schema) -> Table:
    for number, kind in enumerate(schema.kinds):
        text = any(isinstance(value, str) for value in schema.categories.get(number, [])[:1])
        if text or kind in (DATE, TIME, DURATION):
            raise ValueError(f"{schema.describe(number)} did not hold numbers at fit, so X cannot be an array on a GPU")
    return Coded(Matrix(source.values), schema.categories) if schema.categories else Matrix(source.values)


def _encoded(schema: Schema, columns: list[Any]) -> Table:
    from .columns import encode

    return Columns(
        [encode(c, schema.kinds[n], schema.categories.get(n), schema.describe(n)) for n, c in enumerate(columns)]
    )


def _column_order(source: Source, schema: Schema, owner: str) -> list[int] | range:
    """Where the source has each of the schema's columns: by name if both have names."""
    if source.names and schema.names:
        places = {name: number for number, name in enumerate(source.names)}
        if absent := [name for name in schema.names if name not in places]:
            listed = ", ".join(map(repr, absent[:5])) + (", ..." if len(absent) > 5 else "")
            raise ValueError(f"X lacks {len(absent)} of the columns that {owner} was fitted with: {listed}")
        return [places[name] for name in schema.names]
    if source.shape[1] != len(schema.kinds):
        raise ValueError(
            f"X has {source.shape[1]} features, but {owner} is expecting {len(schema.kinds)} features as input."
        )
    return range(len(schema.kinds))


def _dense(source: Source) -> Source:
    if sparse.issparse(source.values):
        raise ValueError("a sparse X cannot have categories, dates or unused columns; pass a dense table")
    return source


def fit_table(
    source: Source, categorical_features: Any, flags: bool, rows: Array | None, old: Schema | None, owner: str
) -> tuple[Table, Schema]:
    """The table of these `rows` (None for all), and its schema, which extends `old` on a warm start.

    With `flags`, the booleans of a dense table are categories.
    """
    forced = set() if old else _forced_categories(categorical_features, source)
    if flags and source.numeric and source.values.dtype.kind == "b" and not sparse.issparse(source.values):
        forced = set(range(source.shape[1]))
    order = _column_order(source, old, owner) if old else range(source.shape[1])
    table: Table
    if source.numeric and not forced and (old is None or old.all_numbers):
        schema = old or Schema(None, [NUMBER] * source.shape[1])
        table = Sparse(source.values.tocsc()) if sparse.issparse(source.values) else Matrix(source.values)
    elif on_device(source.values):
        schema = _device_categories(source, old.categories if old else sorted(forced), rows, old)
        table = _device_table(source, schema)
    else:
        columns = [_dense(source).column(n, n in (old.categories if old else forced)) for n in order]
        schema = _frame_schema(source, columns, forced, flags, rows, old)
        table = _encoded(schema, columns)
    return table if rows is None else Rows(table, rows), schema


def predict_table(source: Source, schema: Schema, owner: str) -> Table:
    order = _column_order(source, schema, owner)
    if source.numeric and schema.all_numbers:
        return Sparse(source.values.tocsr()) if sparse.issparse(source.values) else Matrix(source.values)
    if on_device(source.values):
        return _device_table(source, schema)
    return _encoded(schema, [_dense(source).column(number, True) for number in order])
