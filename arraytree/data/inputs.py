"""From whatever is passed as X to a Table: learning a schema at fit, and following it at predict."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..kernels.arrays import adopt, as_float64, on_device, to_host
from ..kernels.contract import MAX_BINS, Array, Result, Table
from ..kernels.threads import run
from .binned import BinnedData
from .schema import CATEGORY, DATE, DURATION, NUMBER, TIME, UNUSED, Heading, Recipe, Schema, describe_column
from .tables import Coded, Columns, Marked, Matrix, RowSubset, Sparse

if TYPE_CHECKING:
    from .column_stats import ColumnStats

THREADED_ROWS = 20_000  # shorter columns do not repay a thread's waking

Order = Sequence[int | None]  # for each of a model's columns: its number in X, or None if it is not read


class BatchedInput:
    """An X that is never whole in memory. Each batch is a frame or an array of some of its rows."""

    names: list[str] | None
    shape: tuple[int, int]
    remote: bool  # the batches lie on other machines
    first_reading: Any = None  # the Reader of a pass that was made already

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        """function(batch, details(its first row, its end)) where each batch lies, in order. None is empty."""
        raise NotImplementedError


def feature_names(names: list[str], y: Any, sample_weight: Any) -> list[str]:
    """The columns that remain once y and the weights have taken those that they name."""
    taken = {role: name for role, name in (("y", y), ("sample_weight", sample_weight)) if isinstance(name, str)}
    for role, name in taken.items():
        if name not in names:
            raise ValueError(f"{role} names the column {name!r}, but X has {', '.join(map(str, names[:12]))}")
    if not (rest := [name for name in names if name not in taken.values()]):
        raise ValueError("X has 0 features beside its target")
    return rest


class Source(NamedTuple):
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

    def column(self, number: int, as_text: bool) -> tuple[Any, bool]:
        """As Arrow, and whether its dtype is categorical."""
        import pyarrow as pa  # only for input that needs it

        from .columns import cast_text, compact, to_arrow

        values = self.values[:, number]
        if isinstance(values, nw.Series) and not values.implementation.is_polars():
            values = values.to_native()
        column = to_arrow(values, describe_column(self.names, number))
        # An array has one type for all its columns, so there, as in scikit-learn, text may stand for numbers.
        own = column if isinstance(self.values, nw.DataFrame) or as_text else cast_text(column, pa.float64())
        return compact(own), pa.types.is_dictionary(column.type)


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "fiub" else None, X.data)  # type: ignore[arg-type]
    values = np.asarray(X)
    if values.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.array(X, dtype=object)  # numpy would turn the numbers beside text into text
    return values


def recognise(X: Any) -> Source:
    if isinstance(X, BatchedInput | BinnedData):
        if not X.shape[0]:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        return Source(X, X.names)
    names, labels, X = None, None, adopt(X)
    if type(X) is np.ndarray or on_device(X) or sparse.issparse(X):
        values = X
    elif isinstance(values := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    elif isinstance(values, nw.DataFrame):
        named = {isinstance(name, str) for name in values.columns}
        if len(named) > 1:
            raise TypeError("some of X's column names are strings and some are not; use X.rename(columns=str)")
        names = values.columns if named == {True} else None
        if all(isinstance(name, Integral) for name in values.columns):
            labels = list(map(int, values.columns))
    elif hasattr(X, "get_fragments"):
        raise TypeError(f"this call needs X in memory, not a {type(X).__name__}; read it, or a part of it, first")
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
    return Source(values, names, labels)


def named_categories(choice: Any, source: Source) -> set[int]:
    """The columns that `categorical_features` names. Text may be categories without that."""
    if choice is None or (isinstance(choice, str) and choice == "from_dtype"):
        return set()
    count, is_list = source.shape[1], np.iterable(choice) and not isinstance(choice, str)
    listed = list(choice) if is_list else []
    if len(listed) == count and all(isinstance(item, bool | np.bool_) for item in listed):
        return set(np.flatnonzero(listed).tolist())
    places = {name: number for number, name in enumerate(source.names or [])}
    numbers = [places.get(item, item) for item in listed]
    wrong = [n for n in numbers if isinstance(n, bool) or not isinstance(n, Integral) or not 0 <= int(n) < count]
    if wrong or not is_list:
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of X's column names, of its column "
            f"numbers or of one boolean a column; got {(wrong or [choice])[0]!r}"
        )
    return {int(number) for number in numbers}


def _by_column(function: Callable[[int], Result], count: int, rows: int, threads: int) -> list[Result]:
    """Arrow works without the GIL. Of several columns' errors, the first's is raised, whatever the threads."""
    if threads > 1 and rows >= THREADED_ROWS:
        with suppress(TypeError, ValueError):
            return run(function, range(count), threads)
    return [function(number) for number in range(count)]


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
    return replace(old, categories=categories) if old else Schema(None, kinds, categories)


def _without_marked(table: Table, schema: Schema | None) -> Table:
    return Marked(table, marks) if schema and schema.missing_marks and (marks := schema.marked_numbers) else table


def _device_table(source: Source, schema: Schema) -> Table:
    for number, kind in enumerate(schema.kinds):
        text = any(isinstance(value, str) for value in schema.categories.get(number, [])[:1])
        if text or kind in (DATE, TIME, DURATION):
            raise ValueError(f"{schema.describe(number)} did not hold numbers at fit, so X cannot be an array on a GPU")
    matrix = _without_marked(Matrix(source.values), schema)
    return Coded(matrix, source.values, schema.categories) if schema.categories else matrix


def _as_arrow(
    source: Source, order: Order, as_text: Callable[[int], bool], threads: int
) -> tuple[list[Any], list[bool]]:
    """The columns, and which have a categorical dtype. One that is not to be read is all null."""
    import pyarrow as pa

    if sparse.issparse(source.values):
        raise ValueError("a sparse X cannot have categories, dates or unused columns; pass a dense table")

    def read(place: int) -> tuple[Any, bool]:
        own = order[place]
        return (pa.nulls(source.shape[0]), False) if own is None else source.column(own, as_text(place))

    columns, declared = zip(*_by_column(read, len(order), source.shape[0], threads), strict=True)
    return list(columns), list(declared)


def _encoded(schema: Schema, columns: list[Any], threads: int, checked: bool = False) -> Table:
    from .encoding import encode_column

    return Columns(
        _by_column(lambda n: encode_column(columns[n], schema, n, checked), len(columns), len(columns[0]), threads)
    )


def _column_order(source: Source, schema: Schema, owner: str) -> Order:
    """Where the source has each of the schema's columns: by name or by label, if both have them."""
    order: Order = range(len(schema.kinds))
    if source.names and schema.names:
        places = {name: number for number, name in enumerate(source.names)}
        needed = (name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind != UNUSED)
        if absent := [name for name in needed if name not in places]:
            listed = ", ".join(map(repr, absent[:5])) + (", ..." if len(absent) > 5 else "")
            raise ValueError(f"X lacks {len(absent)} of the columns that {owner} was fitted with: {listed}")
        order = [places.get(name) for name in schema.names]
    elif source.shape[1] != len(schema.kinds):
        raise ValueError(
            f"X has {source.shape[1]} features, but {owner} is expecting {len(schema.kinds)} features as input."
        )
    elif source.labels and schema.labels and set(source.labels) == set(schema.labels):
        numbers = {label: number for number, label in enumerate(source.labels)}
        order = [numbers[label] for label in schema.labels]
    if UNUSED in schema.kinds:
        return [None if kind == UNUSED else own for own, kind in zip(order, schema.kinds, strict=True)]
    return order


def _constrained(monotonic_cst: Any, names: list[str] | None) -> set[int]:
    """Its mistakes are named later, by `read_monotonic_cst`."""
    if isinstance(monotonic_cst, dict):
        return {number for number, name in enumerate(names or []) if monotonic_cst.get(name) in (-1, 1)}
    listed = monotonic_cst if np.iterable(monotonic_cst) else []
    return {number for number, direction in enumerate(listed) if np.isscalar(direction) and direction in (-1, 1)}


class _Plan(NamedTuple):
    heading: Heading
    order: Order
    numbers: Table | None  # the table, if it needs no encoding

    @classmethod
    def of(cls, source: Source, recipe: Recipe) -> "_Plan":
        old, values = recipe.old, source.values
        forced = set(old.categories) if old else named_categories(recipe.categorical_features, source)
        if recipe.flags and source.numeric and values.dtype.kind == "b" and not sparse.issparse(values):
            forced = set(range(source.shape[1]))
        order, numbers = _column_order(source, old, recipe.owner) if old else range(source.shape[1]), None
        if source.numeric and not forced and (old is None or old.all_numbers):
            numbers = _without_marked(Sparse(values.tocsc()) if sparse.issparse(values) else Matrix(values), old)
        names = old.names if old else source.names
        return cls(Heading(names, source.labels, forced, _constrained(recipe.monotonic_cst, names)), order, numbers)

    def columns(self, source: Source, threads: int) -> tuple[list[Any], list[bool]]:
        return _as_arrow(source, self.order, self.heading.forced.__contains__, threads)

    def read(
        self, source: Source, recipe: Recipe, rows: Array | None, threads: int
    ) -> tuple[list[Any], list["ColumnStats"]]:
        from .column_stats import find

        columns, declared = self.columns(source, threads)
        return columns, _by_column(
            lambda n: find(columns[n], declared[n], n, self.heading, recipe, rows),
            len(columns),
            source.shape[0],
            threads,
        )


def _taken(columns: list[Any], rows: Array | None) -> list[Any]:
    return columns if rows is None else [column.take(rows) for column in columns]


def fit_table(
    source: Source, recipe: Recipe, rows: Array | None = None, threads: int = 1, targets: Array | None = None
) -> tuple[Table, Schema]:
    """The table of these `rows` (None for all), and its schema. Their targets help to tell an identifier."""
    plan = _Plan.of(source, recipe)
    if plan.numbers:
        table = plan.numbers
        schema = replace(recipe.old, blank=[]) if recipe.old else Schema(None, [NUMBER] * source.shape[1])
    elif on_device(source.values):
        schema = _device_categories(source, sorted(plan.heading.forced), rows, recipe.old)
        table = _device_table(source, schema)
    else:
        from .column_stats import make_schema
        from .identifiers import Rereading

        columns, columns_stats = plan.read(source, recipe, rows, threads)
        count = source.shape[0] if rows is None else len(rows)
        again = Rereading(lambda visit: [visit(_taken(columns, rows), 0)], count, targets)
        schema = make_schema(columns_stats, plan.heading, recipe, again)
        table = _encoded(schema, columns, threads)
    return table if rows is None else RowSubset(table, rows), schema


def read_batch(source: Source, recipe: Recipe, rows: Array | None) -> tuple[list["ColumnStats"], Heading, Table]:
    """A batch's findings, its heading, and its table, in which categories have no codes yet."""
    from .column_stats import ColumnStats

    plan = _Plan.of(source, recipe)
    if table := plan.numbers:
        columns_stats = [ColumnStats(kind) for kind in (recipe.old.kinds if recipe.old else [NUMBER] * source.shape[1])]
    else:
        columns, columns_stats = plan.read(source, recipe, rows, 1)
        kinds = [UNUSED if stats.kind == CATEGORY or stats.blank else stats.kind for stats in columns_stats]
        marks = recipe.old.missing_marks if recipe.old else []
        table = _encoded(Schema(plan.heading.names, kinds, missing_marks=marks), columns, 1)
    return columns_stats, plan.heading, table if rows is None else RowSubset(table, rows)


def batch_columns(source: Source, recipe: Recipe, rows: Array | None) -> list[Any]:
    """As Arrow, and as `read_batch` saw them."""
    return _taken(_Plan.of(source, recipe).columns(source, 1)[0], rows)


def warn_of_names(source: Source, schema: Schema, owner: str) -> None:
    """In scikit-learn's words, which people's warning filters match."""
    if schema.names and not source.names:
        warnings.warn(f"X does not have valid feature names, but {owner} was fitted with feature names", stacklevel=3)
    elif source.names and not schema.names:
        warnings.warn(f"X has feature names, but {owner} was fitted without feature names", stacklevel=3)


def predict_table(source: Source, schema: Schema, owner: str, threads: int = 1, checked: bool = True) -> Table:
    """Without `checked`, unseen categories are not looked into: these are the rows of the fit."""
    if isinstance(source.values, BinnedData):
        return source.values.read_by(schema, owner)
    order = _column_order(source, schema, owner)
    if source.numeric and schema.all_numbers:
        table = Sparse(source.values.tocsr()) if sparse.issparse(source.values) else Matrix(source.values)
        return _without_marked(table, schema)
    if on_device(source.values):
        return _device_table(source, schema)
    if schema.blank:
        order = [None if number in schema.blank else own for number, own in enumerate(order)]
    return _encoded(schema, _as_arrow(source, order, lambda _: True, threads)[0], threads, checked)
