"""From whatever is passed as X to a Table: learning a schema at fit, and following it at predict."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..kernels.arrays import adopt, as_float64, on_device, to_host
from ..kernels.contract import MAX_BINS, Array, Result, Table
from ..kernels.threads import run
from .binned import BinnedData
from .findings import MOST_LISTED, Finding, Recipe, make_schema
from .schema import BOOLEAN, CATEGORY, DATE, DURATION, NUMBER, TIME, UNUSED, Schema, describe_column
from .tables import Coded, Columns, Matrix, Rows, Sparse

THREADED_ROWS = 20_000  # shorter columns do not repay a thread's waking


class Pieces:
    """An X that is never whole in memory. Each piece is a frame or an array of some of its rows."""

    names: list[str] | None
    shape: tuple[int, int]
    remote: bool  # the pieces lie on other machines
    first_reading: Any = None  # the Reader of a pass that was made already

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        """function(piece, details(its first row, its end)) where each piece lies, in order. None is empty."""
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

    It may also be Pieces or BinnedData, which have only a shape.
    """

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
    if isinstance(X, Pieces | BinnedData):
        if not X.shape[0]:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        return Source(X, X.names)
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
    return Source(values, names)


def named_categories(choice: Any, source: Source) -> set[int]:
    """The columns that `categorical_features` names. Text is categories whatever it says."""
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


def _findings(columns: list[Any], plan: "_Plan", recipe: Recipe, rows: Array | None, threads: int) -> list[Finding]:
    from .columns import find_categories, kind_of

    def find(number: int) -> Finding:
        column, label = columns[number], describe_column(plan.names, number)
        blank = column.null_count == len(column)
        kind = recipe.old.kinds[number] if recipe.old else CATEGORY if number in plan.forced else kind_of(column, label)
        if kind != CATEGORY and not (recipe.flags and kind == BOOLEAN):
            return Finding(kind, [], 0, blank)
        column = column if rows is None else column.take(rows)
        return Finding(CATEGORY, find_categories(column, label, MOST_LISTED), len(column) - column.null_count, blank)

    return _by_column(find, len(columns), len(columns[0]), threads)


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


def _as_arrow(source: Source, order: list[int] | range, as_text: Callable[[int], bool], threads: int) -> list[Any]:
    if sparse.issparse(source.values):
        raise ValueError("a sparse X cannot have categories, dates or unused columns; pass a dense table")
    return _by_column(lambda place: source.column(order[place], as_text(place)), len(order), source.shape[0], threads)


def _encoded(schema: Schema, columns: list[Any], threads: int) -> Table:
    from .columns import encode

    def as_floats(number: int) -> Array:
        return encode(columns[number], schema.kinds[number], schema.categories.get(number), schema.describe(number))

    return Columns(_by_column(as_floats, len(columns), len(columns[0]), threads))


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


class _Plan(NamedTuple):
    forced: set[int]  # the columns that are categories whatever they hold
    order: list[int] | range
    names: list[str] | None
    numbers: Table | None  # the table, if it needs no encoding

    @classmethod
    def of(cls, source: Source, recipe: Recipe) -> "_Plan":
        old, values = recipe.old, source.values
        forced = set(old.categories) if old else named_categories(recipe.categorical_features, source)
        if recipe.flags and source.numeric and values.dtype.kind == "b" and not sparse.issparse(values):
            forced = set(range(source.shape[1]))
        order, numbers = _column_order(source, old, recipe.owner) if old else range(source.shape[1]), None
        if source.numeric and not forced and (old is None or old.all_numbers):
            numbers = Sparse(values.tocsc()) if sparse.issparse(values) else Matrix(values)
        return cls(forced, order, old.names if old else source.names, numbers)

    def columns(self, source: Source, threads: int) -> list[Any]:
        return _as_arrow(source, self.order, self.forced.__contains__, threads)


def fit_table(source: Source, recipe: Recipe, rows: Array | None = None, threads: int = 1) -> tuple[Table, Schema]:
    """The table of these `rows` (None for all), and its schema."""
    plan = _Plan.of(source, recipe)
    if plan.numbers:
        table, schema = plan.numbers, recipe.old or Schema(None, [NUMBER] * source.shape[1])
    elif on_device(source.values):
        schema = _device_categories(source, sorted(plan.forced), rows, recipe.old)
        table = _device_table(source, schema)
    else:
        columns = plan.columns(source, threads)
        schema = make_schema(_findings(columns, plan, recipe, rows, threads), plan.names, recipe.old)
        table = _encoded(schema, columns, threads)
    return table if rows is None else Rows(table, rows), schema


def read_piece(source: Source, recipe: Recipe, rows: Array | None) -> tuple[list[Finding], list[str] | None, Table]:
    """A piece's findings, its columns' names, and its table, in which categories have no codes yet."""
    plan = _Plan.of(source, recipe)
    if table := plan.numbers:
        findings = [Finding(kind, [], 0) for kind in (recipe.old.kinds if recipe.old else [NUMBER] * source.shape[1])]
    else:
        findings = _findings(columns := plan.columns(source, 1), plan, recipe, rows, 1)
        table = _encoded(Schema(plan.names, [UNUSED if f.kind == CATEGORY else f.kind for f in findings]), columns, 1)
    return findings, plan.names, table if rows is None else Rows(table, rows)


def predict_table(source: Source, schema: Schema, owner: str, threads: int = 1) -> Table:
    if isinstance(source.values, BinnedData):
        return source.values.read_by(schema, owner)
    order = _column_order(source, schema, owner)
    if source.numeric and schema.all_numbers:
        return Sparse(source.values.tocsr()) if sparse.issparse(source.values) else Matrix(source.values)
    if on_device(source.values):
        return _device_table(source, schema)
    return _encoded(schema, _as_arrow(source, order, lambda _: True, threads), threads)
