"""From the user's X, y and weights to a Dataset, and from that to its bins."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import as_cupy, on_device, to_device, to_host
from ..kernels.chunks import count_rows, map_rows, nonzero_rows, take_from
from ..kernels.contract import MAX_BINS, MAX_CLASSES, MAX_ROWS, Array, Backend, BinnedTable, Table, sparse_matrix_of
from ..machine import require_memory
from .batched import FirstPass, batched_table
from .binned import BinnedData, Binning, Bins
from .edges import find_edges
from .inputs import BatchedInput, InputData, fit_table, named_categories
from .row_values import RowValues
from .schema import ReadConfig, Schema, TargetLayout
from .tables import readable_by, take_rows
from .targets import read_labels, read_number_columns, read_numbers, read_queries, read_weights, split_columns
from .weights import class_weights_by_row, class_weights_of_targets, exact_sum, scale_to_mean_one

DEFAULT_BINS = 255


@dataclass(frozen=True)
class DataConfig:
    """How X, y and the weights are read and binned."""

    read_config: ReadConfig
    classification: bool
    max_bins: int | str | None
    exact_rows: int  # up to this many rows, max_bins="auto" gives each value a bin
    every_tail: bool  # as in `find_edges`
    class_weight: Any
    balance_weights: bool  # class_weight="balanced" evens out the classes' weights, and not their rows
    weights_count_rows: bool  # limits and penalties take a weight of 1 for one row, so small weights are scaled up
    balances_each_tree: bool  # a bootstrap evens out the classes of a single target, in the place of `class_weight`
    several_targets: bool  # y may have them
    known_classes: list[Array | None]  # on a warm start, for each target; None in regression
    known_names: list[str] | None  # on a warm start, those of several targets

    def bin_limits(self, rows: int) -> tuple[int | None, int | None]:
        """The limit on a column's bins (None for one bin per value), and the fallback if it has too many values."""
        if self.max_bins == "auto":
            return None if rows <= self.exact_rows else DEFAULT_BINS, DEFAULT_BINS
        return None if self.max_bins is None else int(self.max_bins), None

    def binning(self, rows: int) -> Binning:
        return Binning(self.bin_limits(rows)[0], self.every_tail, self.read_config.booleans_as_categories)

    @property
    def sketch_bins(self) -> int:
        """The most bins that a column of a long table may get, which the quantile sketch must allow for."""
        return self.bin_limits(MAX_ROWS)[0] or MAX_BINS

    def new_first_pass(self) -> FirstPass:
        """The FirstPass to fill during the pass that opens a stream."""
        return FirstPass(self.read_config, self.sketch_bins, 0)


class Dataset(NamedTuple):
    """The training rows that have a positive weight, with their targets."""

    table: Table
    schema: Schema
    classes: Array | None  # with several targets, those of one after another
    targets: Array  # indices into `classes`, or float64 in regression. Several are [rows, targets], on the host
    weights: Array | None  # with class weights multiplied in
    total_weight: float
    row_numbers: Array | None  # on the host: the number of each row in X, if any was dropped
    given_rows: int
    config: DataConfig
    several: TargetLayout | None = None
    offsets: Array | None = None  # float64 [rows, outputs], on the host
    queries: Array | None = None  # on the host: the number of each row's query

    @property
    def rows(self) -> int:
        return len(self.targets)

    @property
    def target_columns(self) -> list[Array]:
        return list(self.targets.T) if self.several else [self.targets]

    def kept(self, values: Array) -> Array:
        """Of values for each row of X, those of this dataset's rows."""
        return values if self.row_numbers is None else values[self.row_numbers]

    def with_zero_weight(self, rows: Array, threads: int) -> "Dataset":
        """A copy in which these rows have a weight of zero."""
        if self.weights is None:
            weights = map_rows(lambda chunk: to_device(np.ones(len(chunk)), chunk), threads, self.targets)
        else:
            weights = map_rows(lambda chunk: chunk.copy(), threads, self.weights)
        weights[to_device(rows, weights)] = 0.0
        total = len(weights) - len(rows) if self.weights is None else exact_sum(weights, threads)
        return self._replace(weights=weights, total_weight=float(total))

    def subset(self, rows: Array, threads: int) -> "Dataset":
        """A dataset of these rows only, with the same schema and classes."""
        indices = to_device(rows, self.targets)
        weights = None if self.weights is None else take_from(self.weights, indices, threads)
        return self._replace(
            table=take_rows(self.table, rows),
            targets=take_from(self.targets, indices, threads),
            weights=weights,
            total_weight=float(len(rows)) if weights is None else exact_sum(weights, threads),
            row_numbers=None,
            given_rows=len(rows),
            offsets=None if self.offsets is None else self.offsets[rows],
            queries=None if self.queries is None else self.queries[rows],
        )


def recode(classes: Array, codes: Array, earlier: Array, message: str) -> Array:
    """Renumber class codes as indices into `earlier`. A new class raises `message`, formatted with its label."""
    code_of = {label: code for code, label in enumerate(earlier.tolist())}
    if new := [label for label in classes.tolist() if label not in code_of]:
        raise ValueError(message.format(new[0]))
    return to_device(np.array([code_of[label] for label in classes.tolist()], np.int32), codes)[codes]


def _already_binned(data: BinnedData, row_numbers: Array | None, config: DataConfig) -> tuple[Table, Schema]:
    read_config, schema = config.read_config, data._schema
    if (wanted := config.binning(data._given_rows)) != data._binning:
        raise ValueError(
            f"this table was binned for another kind of model, or with another max_bins ({data._binning.max_bins}), "
            f"than this {read_config.estimator_name} ({wanted.max_bins}); pass this model to bin_table"
        )
    named = named_categories(read_config.categorical_features, InputData(data, data.names))
    if numeric := named - schema.categories.keys():
        raise ValueError(f"{schema.describe(min(numeric))} was not binned as categories; pass this model to bin_table")
    if schema.ordinal and read_config.monotonic_cst is None:
        raise ValueError("this table was binned for a model with monotonic_cst; pass this model to bin_table")
    bins = data.read_by(read_config.previous_schema, read_config.estimator_name)
    table = bins if row_numbers is None else bins.take(row_numbers)
    return table, replace(schema, missing_marks=[], formats=dict(schema.formats))


def read_table(
    source: InputData, row_numbers: Array | None, targets: Array | None, config: DataConfig, backend: Backend
) -> tuple[Table, Schema]:
    """Read these rows of X (None for all) and their schema. `targets` belong to those rows."""
    targets = targets[:, 0] if targets is not None and targets.ndim == 2 else targets
    if isinstance(source.values, BinnedData):
        return _already_binned(source.values, row_numbers, config)
    if isinstance(source.values, BatchedInput):
        return batched_table(backend.local, source.values, row_numbers, config.read_config, config.sketch_bins, targets)
    table, schema = fit_table(source, config.read_config, row_numbers, backend.threads, targets)
    return readable_by(backend.local, table), schema


def _read_labels(y: Any, rows: int, known: Array | None, threads: int) -> tuple[Array, Array]:
    classes, codes = read_labels(y, rows, threads)
    if known is None:
        return classes, codes
    message = "y has the class {!r}, which the trees kept by warm_start never saw; fit anew"
    return known, recode(classes, codes, known, message)


def _read_targets(
    y: Any, rows: int, config: DataConfig, threads: int
) -> tuple[Array | None, Array, TargetLayout | None]:
    """The `classes`, `targets` and `several` of a Dataset."""
    columns, names = split_columns(y) if config.several_targets else ([y], None)
    known = config.known_classes or [None] * len(columns)
    if len(known) != len(columns):
        raise ValueError(
            f"y has {len(columns)} targets, but the trees kept by warm_start have {len(known)}; set warm_start=False"
        )
    if len(columns) == 1:
        if config.classification:
            return *_read_labels(columns[0], rows, known[0], threads), None
        return None, read_numbers(columns[0], rows, threads), None
    classes, slots = None, [1] * len(columns)
    if config.classification:
        read = (_read_labels(column, rows, own, threads) for column, own in zip(columns, known, strict=True))
        labels, codes = zip(*read, strict=True)
        slots, alike = list(map(len, labels)), len({own.dtype.kind for own in labels}) == 1
        classes = np.concatenate(labels, dtype=None if alike else object)
        targets = np.column_stack(codes) + np.cumsum([0, *slots[:-1]], dtype=np.int32)
    else:
        targets = read_number_columns(dict(enumerate(columns)), "y", rows, threads)
    if sum(slots) > MAX_CLASSES:
        raise ValueError(f"y has {sum(slots):,} targets or classes in all, over the limit of {MAX_CLASSES:,}")
    return classes, targets, TargetLayout(tuple(slots), names)


def _with_class_weights(
    classes: Array, codes: Array, several: TargetLayout | None, weights: Array | None, config: DataConfig, threads: int
) -> Array:
    counted = weights
    if weights is not None and not config.balance_weights:
        counted = map_rows(lambda chunk: (chunk > 0).astype(np.float64), threads, weights)
    if several:
        factors = class_weights_of_targets(config.class_weight, several.split(classes), codes, counted, threads)
    else:
        factors = class_weights_by_row(config.class_weight, classes, codes, counted, threads)
    return factors if weights is None else map_rows(np.multiply, threads, weights, factors)


def make_dataset(
    source: InputData,
    given: RowValues,
    config: DataConfig,
    backend: Backend,
    check_classes: Callable[[Array], None] | None = None,
) -> Dataset:
    """`check_classes` may refuse a target before X is read. A booster adds the offsets, whose width only it knows."""
    if given.y is None:
        raise ValueError(f"{config.read_config.estimator_name} requires y to be passed, but the target y is None")
    y, sample_weight = as_cupy(given.y), as_cupy(given.sample_weight)
    if not backend.name.startswith("cuda"):
        y, sample_weight = to_host(y), to_host(sample_weight)
    rows, threads = source.shape[0], backend.threads
    weights = read_weights(sample_weight, rows, threads)
    classes, targets, several = _read_targets(y, rows, config, threads)
    if several and several.names and config.known_names and list(several.names) != list(config.known_names):
        raise ValueError(
            f"y has the targets {several.names}, but the trees kept by warm_start have {config.known_names}; "
            "pass the same columns in the same order"
        )
    if classes is not None and check_classes:
        check_classes(max(several.split(classes), key=len) if several else classes)
    queries = None if given.qid is None else read_queries(given.qid, rows)
    if weights is not None:
        targets = to_device(targets, weights) if on_device(weights) and not several else targets
        weights = to_device(weights, targets)
    if classes is not None and config.class_weight is not None and (several or not config.balances_each_tree):
        weights = _with_class_weights(classes, targets, several, weights, config, threads)

    row_numbers, total_weight = None, float(rows)
    if weights is not None:
        if (zeros := count_rows(lambda chunk: chunk == 0, threads, weights)) == rows:
            raise ValueError("every sample weight is zero; at least one must be a non-zero number")
        if not math.isfinite(total_weight := exact_sum(weights, threads)):
            raise ValueError("the weights add up to more than a float64 can hold; scale them down")
        if zeros:
            positive = nonzero_rows(weights, threads)
            targets, weights = take_from(targets, positive, threads), take_from(weights, positive, threads)
            row_numbers = to_host(positive)
        if config.weights_count_rows and total_weight < len(weights):
            weights = scale_to_mean_one(weights, threads)
            total_weight = exact_sum(weights, threads)
        if not count_rows(lambda chunk: chunk != 1, threads, weights):
            weights = None
    table, schema = read_table(source, row_numbers, targets, config, backend)
    dataset = Dataset(table, schema, classes, targets, weights, total_weight, row_numbers, rows, config, several)
    return dataset if queries is None else dataset._replace(queries=dataset.kept(queries))


def bin_rows(table: Table, schema: Schema, config: DataConfig, backend: Backend) -> BinnedTable:
    if isinstance(table, Bins):
        return backend.local.hold(table.table)
    rows, columns = table.shape
    # A GPU's back end checks its own memory, and a sparse table's bins are about as large as the table.
    host_cells = rows * columns * (backend.name == "cpu" and sparse_matrix_of(table) is None)
    require_memory(2 * host_cells, f"the bins of {rows:,} x {columns:,} cells", "use fewer rows or columns")
    edges = find_edges(backend.local, table, schema, *config.bin_limits(rows), config.every_tail)
    if np.diff(edges.offsets).max() >= 255:
        what = f"the two-byte bins of {rows:,} x {columns:,} cells"
        require_memory(4 * host_cells, what, "use at most 255 bins or categories per feature")
    binned = backend.bin(table, edges)
    for column in schema.ordinal:  # thresholds lie between the bins' values, which a category without rows lacks
        bins = slice(binned.offsets[column] + 1, binned.offsets[column + 1])
        binned.lowest[bins] = binned.highest[bins] = np.arange(bins.stop - bins.start)
    return binned


def bin_dataset(dataset: Dataset, backend: Backend) -> BinnedTable:
    return bin_rows(dataset.table, dataset.schema, dataset.config, backend)
