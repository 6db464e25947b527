"""From whatever is passed as X to a Table: learning a schema at fit, and following it at predict."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..kernels.arrays import as_cupy, as_float64, on_device, to_host
from ..kernels.contract import MAX_BINS, Array, Result, Table
from ..kernels.threads import run
from ..kernels.warning import warn
from .binned import BinnedData
from .schema import CATEGORY, DATE, DURATION, NUMBER, TIME, UNUSED, ColumnSpec, ReadConfig, Schema, describe_column
from .tables import Columns, EncodedView, Matrix, MissingMarksView, Sparse, numeric_frame, take_rows

if TYPE_CHECKING:
    from .column_stats import ColumnStats

THREADED_ROWS = 20_000  # shorter columns do not repay waking a thread

ColumnOrder = Sequence[int | None]  # for each of a model's columns: its index in X, or None if it is not read


class BatchedInput:
    """An X that is never whole in memory. Each batch is a frame or an array of some of its rows."""

    names: list[str] | None
    shape: tuple[int, int]
    remote: bool  # the batches lie on other machines
    first_pass: Any = None  # the FirstPass of a pass that was made already

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        """Call function(batch, details(start, stop)) on each batch in order, on the machine that holds it.

        No batch is empty.
        """
        raise NotImplementedError


class InputData(NamedTuple):
    """X with its container recognised: a 2-D numpy or CuPy array, a scipy matrix or a narwhals frame.

    It may also be BatchedInput or BinnedData, which have only a shape.
    """

    values: Any
    names: list[str] | None
    labels: list[int] | None = None  # of a frame whose columns are labelled by integers

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def numeric(self) -> bool:
        return not isinstance(self.values, nw.DataFrame) and self.values.dtype.kind in "fiub"

    @property
    def pandas_frame(self) -> Any:
        """The pandas DataFrame, if X is one. Reading it directly is several times faster than through narwhals."""
        is_pandas = isinstance(self.values, nw.DataFrame) and self.values.implementation.is_pandas()
        return self.values.to_native() if is_pandas else None

    def column(self, index: int, as_text: bool) -> tuple[Any, bool]:
        """The column as Arrow, and whether its dtype is categorical."""
        import pyarrow as pa  # only for input that needs it

        from .columns import cast_text, dictionary_encoded, to_arrow

        frame = self.pandas_frame
        values = self.values[:, index] if frame is None else frame.iloc[:, index]
        if isinstance(values, nw.Series) and not values.implementation.is_polars():
            values = values.to_native()
        column = to_arrow(values, describe_column(self.names, index))
        # An array has one type for all its columns, so there, as in scikit-learn, text may stand for numbers.
        parsed = column if isinstance(self.values, nw.DataFrame) or as_text else cast_text(column, pa.float64())
        return dictionary_encoded(parsed), pa.types.is_dictionary(column.type)


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "fiub" else None, X.data)  # type: ignore[arg-type]
    values = np.asarray(X)
    if values.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.array(X, dtype=object)  # numpy would turn the numbers beside text into text
    return values


def as_input(X: Any) -> InputData:
    if isinstance(X, BatchedInput | BinnedData):
        if not X.shape[0]:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        return InputData(X, X.names)
    X = as_cupy(X)
    names = labels = None
    if type(X) is np.ndarray or on_device(X) or sparse.issparse(X):
        values = X
    elif isinstance(values := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    elif isinstance(values, nw.DataFrame):
        columns = values.columns
        named = {issubclass(kind, str) for kind in set(map(type, columns))}
        if len(named) > 1:
            raise TypeError("some of X's column names are strings and some are not; use X.rename(columns=str)")
        names = columns if named == {True} else None
        if all(isinstance(name, Integral) for name in columns):
            labels = list(map(int, columns))
    elif hasattr(X, "get_fragments"):
        raise TypeError(
            f"this call needs X in memory, not a {type(X).__name__}; first read all or part of it into a table"
        )
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "num_columns"):
        return as_input(nw.from_arrow(X, backend="pyarrow"))
    elif isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        raise TypeError("X holds its values in a dict; make a data frame of it first, as with pandas.DataFrame([row])")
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
    return InputData(values, names, labels)


def named_categories(choice: Any, source: InputData) -> set[int]:
    """The columns that `categorical_features` names. Text may be categories without that."""
    if choice is None or (isinstance(choice, str) and choice == "from_dtype"):
        return set()
    count = source.shape[1]
    is_list = np.iterable(choice) and not isinstance(choice, str)
    listed = list(choice) if is_list else []
    if len(listed) == count and all(isinstance(item, bool | np.bool_) for item in listed):
        return set(np.flatnonzero(listed).tolist())
    index_of = {name: index for index, name in enumerate(source.names or [])}
    indices = [index_of.get(item, item) for item in listed]
    wrong = [n for n in indices if isinstance(n, bool) or not isinstance(n, Integral) or not 0 <= int(n) < count]
    if wrong or not is_list:
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of feature names, of feature "
            f"indices or of one boolean per feature; got {(wrong or [choice])[0]!r}"
        )
    return {int(index) for index in indices}


def _by_column(function: Callable[[int], Result], count: int, rows: int, threads: int) -> list[Result]:
    """Map over columns, on threads as Arrow releases the GIL. The first column that fails raises its error."""
    if threads > 1 and rows >= THREADED_ROWS:
        with suppress(TypeError, ValueError):
            return run(function, range(count), threads)
    return [function(index) for index in range(count)]


def _device_categories(source: InputData, columns: Iterable[int], rows: Array | None, old: Schema | None) -> Schema:
    """The schema of a matrix on a GPU. Only each categorical column's distinct values come to the host."""
    kinds = list(old.kinds) if old else [NUMBER] * source.shape[1]
    categories = {}
    for index in columns:
        column = source.values[slice(None) if rows is None else rows, index]
        values = to_host(np.unique(as_float64(column) + 0.0 if column.dtype.kind == "f" else column))
        categories[index] = list(
            dict.fromkeys((old.categories[index] if old else []) + values[values == values].tolist())
        )
        if len(categories[index]) > MAX_BINS:
            raise ValueError(f"column {index} has over {MAX_BINS:,} values; take it out of categorical_features")
        kinds[index] = CATEGORY
    return replace(old, categories=categories) if old else Schema(None, kinds, categories)


def _mask_missing_marks(table: Table, schema: Schema | None) -> Table:
    marks = schema.marked_numbers if schema else []
    if marks and isinstance(table, Sparse) and 0 not in marks:
        return table.with_missing(marks)
    return MissingMarksView(table, marks) if marks else table


def _device_table(source: InputData, schema: Schema) -> Table:
    for index, kind in enumerate(schema.kinds):
        text = any(isinstance(value, str) for value in schema.categories.get(index, [])[:1])
        if text or kind in (DATE, TIME, DURATION):
            raise ValueError(f"{schema.describe(index)} did not hold numbers at fit, so X cannot be an array on a GPU")
    matrix = _mask_missing_marks(Matrix(source.values), schema)
    return EncodedView(matrix, source.values, schema.categories) if schema.categories else matrix


def _as_arrow(
    source: InputData, order: ColumnOrder, as_text: Callable[[int], bool], threads: int
) -> tuple[list[Any], list[bool]]:
    """The columns, and which have a categorical dtype. One that is not to be read is all null."""
    import pyarrow as pa

    if sparse.issparse(source.values):
        raise ValueError("a sparse X cannot have categories, dates or unused columns; pass a dense table")

    def read(index: int) -> tuple[Any, bool]:
        given = order[index]
        return (pa.nulls(source.shape[0]), False) if given is None else source.column(given, as_text(index))

    columns, declared = zip(*_by_column(read, len(order), source.shape[0], threads), strict=True)
    return list(columns), list(declared)


def _encoded(schema: Schema, columns: list[Any], threads: int, checked: bool = False) -> Table:
    from .encoding import encode_column

    return Columns(
        _by_column(lambda n: encode_column(columns[n], schema, n, checked), len(columns), len(columns[0]), threads)
    )


def _column_order(source: InputData, schema: Schema, owner: str) -> ColumnOrder:
    """Where the source has each of the schema's columns: by name or by label, if both have them."""
    order: ColumnOrder = range(len(schema.kinds))
    if source.names and schema.names and source.names != schema.names:
        index_of = {name: index for index, name in enumerate(source.names)}
        needed = (name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind != UNUSED)
        if absent := [name for name in needed if name not in index_of]:
            listed = ", ".join(map(repr, absent[:5])) + (", ..." if len(absent) > 5 else "")
            raise ValueError(f"X lacks {len(absent)} of the columns that {owner} was fitted with: {listed}")
        order = [index_of.get(name) for name in schema.names]
    elif source.shape[1] != len(schema.kinds):
        raise ValueError(
            f"X has {source.shape[1]} features, but {owner} is expecting {len(schema.kinds)} features as input."
        )
    elif source.labels and schema.labels and set(source.labels) == set(schema.labels):
        indices = {label: index for index, label in enumerate(source.labels)}
        order = [indices[label] for label in schema.labels]
    if UNUSED in schema.kinds:
        return [None if kind == UNUSED else given for given, kind in zip(order, schema.kinds, strict=True)]
    return order


def _constrained(monotonic_cst: Any, names: list[str] | None) -> set[int]:
    """The columns that `monotonic_cst` constrains. `read_monotonic_cst` validates it later."""
    if isinstance(monotonic_cst, dict):
        return {index for index, name in enumerate(names or []) if monotonic_cst.get(name) in (-1, 1)}
    listed = monotonic_cst if np.iterable(monotonic_cst) else []
    return {index for index, direction in enumerate(listed) if np.isscalar(direction) and direction in (-1, 1)}


class _ColumnReader(NamedTuple):
    spec: ColumnSpec
    order: ColumnOrder
    numeric_table: Table | None  # the table, if it needs no encoding

    @classmethod
    def of(cls, source: InputData, read_config: ReadConfig) -> "_ColumnReader":
        old, values = read_config.previous_schema, source.values
        categorical = set(old.categories) if old else named_categories(read_config.categorical_features, source)
        if (
            read_config.booleans_as_categories
            and source.numeric
            and values.dtype.kind == "b"
            and not sparse.issparse(values)
        ):
            categorical = set(range(source.shape[1]))
        order = _column_order(source, old, read_config.estimator_name) if old else range(source.shape[1])
        numeric_table = None
        if source.numeric and not categorical and (old is None or old.all_numbers):
            matrix = Sparse(values.tocsc()) if sparse.issparse(values) else Matrix(values)
            numeric_table = _mask_missing_marks(matrix, old)
        names = old.names if old else source.names
        spec = ColumnSpec(names, source.labels, categorical, _constrained(read_config.monotonic_cst, names))
        return cls(spec, order, numeric_table)

    def columns(self, source: InputData, threads: int) -> tuple[list[Any], list[bool]]:
        return _as_arrow(source, self.order, self.spec.categorical.__contains__, threads)

    def read(
        self, source: InputData, read_config: ReadConfig, rows: Array | None, threads: int
    ) -> tuple[list[Any], list["ColumnStats"]]:
        from .column_stats import compute_stats

        columns, declared = self.columns(source, threads)

        def stats_of(index: int) -> "ColumnStats":
            return compute_stats(columns[index], declared[index], index, self.spec, read_config, rows)

        return columns, _by_column(stats_of, len(columns), source.shape[0], threads)


def _take_rows(columns: list[Any], rows: Array | None) -> list[Any]:
    return columns if rows is None else [column.take(rows) for column in columns]


def fit_table(
    source: InputData,
    read_config: ReadConfig,
    rows: Array | None = None,
    threads: int = 1,
    targets: Array | None = None,
) -> tuple[Table, Schema]:
    """The table of these `rows` (None for all), and its schema. Their targets help to detect identifiers."""
    reader = _ColumnReader.of(source, read_config)
    if reader.numeric_table:
        table = reader.numeric_table
        schema = (
            replace(read_config.previous_schema, blank=[])
            if read_config.previous_schema
            else Schema(None, [NUMBER] * source.shape[1])
        )
    elif on_device(source.values):
        schema = _device_categories(source, sorted(reader.spec.categorical), rows, read_config.previous_schema)
        table = _device_table(source, schema)
    else:
        from .column_stats import make_schema
        from .identifiers import TrainingRows

        columns, column_stats = reader.read(source, read_config, rows, threads)
        count = source.shape[0] if rows is None else len(rows)
        training = TrainingRows(lambda function: [function(_take_rows(columns, rows), 0)], count, targets)
        schema = make_schema(column_stats, reader.spec, read_config, training)
        table = _encoded(schema, columns, threads)
    return table if rows is None else take_rows(table, rows), schema


def read_batch(
    source: InputData, read_config: ReadConfig, rows: Array | None
) -> tuple[list["ColumnStats"], ColumnSpec, Table]:
    """A batch's ColumnStats, its ColumnSpec, and its table, in which categories have no codes yet."""
    from .column_stats import ColumnStats

    reader = _ColumnReader.of(source, read_config)
    if table := reader.numeric_table:
        column_stats = [
            ColumnStats(kind)
            for kind in (
                read_config.previous_schema.kinds if read_config.previous_schema else [NUMBER] * source.shape[1]
            )
        ]
    else:
        columns, column_stats = reader.read(source, read_config, rows, 1)
        kinds = [UNUSED if stats.kind == CATEGORY or stats.blank else stats.kind for stats in column_stats]
        marks = read_config.previous_schema.missing_marks if read_config.previous_schema else []
        table = _encoded(Schema(reader.spec.names, kinds, missing_marks=marks), columns, 1)
    return column_stats, reader.spec, table if rows is None else take_rows(table, rows)


def batch_columns(source: InputData, read_config: ReadConfig, rows: Array | None) -> list[Any]:
    """A batch's columns as Arrow, read as `read_batch` reads them."""
    return _take_rows(_ColumnReader.of(source, read_config).columns(source, 1)[0], rows)


def warn_of_feature_names(source: InputData, schema: Schema, owner: str) -> None:
    """Warn if only one of X and the model has feature names, in scikit-learn's words, which filters match."""
    if schema.names and not source.names:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    elif source.names and not schema.names:
        warn(f"X has feature names, but {owner} was fitted without feature names")


def predict_table(source: InputData, schema: Schema, owner: str, threads: int = 1, checked: bool = True) -> Table:
    """Encode X by a model's schema. Pass `checked=False` for training rows, to skip reporting unseen categories."""
    if isinstance(source.values, BinnedData):
        return source.values.read_by(schema, owner)
    order = _column_order(source, schema, owner)
    if source.numeric and schema.all_numbers:
        table = Sparse(source.values.tocsr()) if sparse.issparse(source.values) else Matrix(source.values)
        return _mask_missing_marks(table, schema)
    if on_device(source.values):
        return _device_table(source, schema)
    frame = source.pandas_frame
    if frame is not None and schema.all_numbers and not schema.missing_marks and (read := numeric_frame(frame, order)):
        return read
    if isinstance(source.values, np.ndarray) and source.numeric and len(source.values) == 1 and not source.values.any():
        # MAPIE asks whether a model is fitted by predicting one row of zeros, which stand for no text and no date.
        order = [given if schema.takes_numbers(index) else None for index, given in enumerate(order)]
    if schema.blank:
        order = [None if index in schema.blank else given for index, given in enumerate(order)]
    return _encoded(schema, _as_arrow(source, order, lambda _: True, threads)[0], threads, checked)
