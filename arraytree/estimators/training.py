"""One fit, from the user's X, y and weights to trees. It changes nothing on the estimator."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..data.batched import Reader, batched_table, take_rows
from ..data.binned import BinnedData, Binning, Bins
from ..data.edges import find_edges
from ..data.inputs import BatchedInput, Source, fit_table, named_categories
from ..data.schema import Recipe, Schema
from ..data.tables import readable_by
from ..data.targets import read_labels, read_numbers, read_weights
from ..data.weights import averaging_one, class_factors, total_of
from ..kernels.arrays import adopt, on_device, to_device, to_host
from ..kernels.chunks import count_rows, map_rows, nonzero_rows, take_from
from ..kernels.contract import MAX_BINS, MAX_ROWS, Array, Backend, BinnedTable, Job, Sampling, Table, Targets
from ..machine import require_memory
from ..model.tree import Tree
from ..train.grow import Finish, grow_trees
from ..train.ordinal import with_ordinal_subsets
from .holdout import RowGroups, group_rows
from .limits import check_classes, check_histograms
from .parameters import bin_limits, read_monotonic_cst, split_rule, textbook_rule


class Training(NamedTuple):
    """The rows of positive weight."""

    table: Table
    schema: Schema
    classes: Array | None
    values: Array  # class numbers or targets
    weights: Array | None  # with class weights multiplied in
    total_weight: float
    kept: Array | None  # on the host: the number of each row in X, if any was dropped
    given_rows: int

    def without(self, rows: Array, threads: int) -> "Training":
        """All these rows, of which some have lost their weight."""
        if self.weights is None:
            weights = map_rows(lambda part: to_device(np.ones(len(part)), part), threads, self.values)
        else:
            weights = map_rows(lambda part: part.copy(), threads, self.weights)
        weights[to_device(rows, weights)] = 0.0
        total = len(weights) - len(rows) if self.weights is None else total_of(weights, threads)
        return self._replace(weights=weights, total_weight=float(total))

    def part(self, rows: Array, threads: int) -> "Training":
        """Some of these rows, with the columns and classes of all."""
        own = to_device(rows, self.values)
        values = take_from(self.values, own, threads)
        weights = None if self.weights is None else take_from(self.weights, own, threads)
        total = float(len(rows)) if weights is None else total_of(weights, threads)
        return Training(take_rows(self.table, rows), self.schema, self.classes, values, weights, total, None, len(rows))


def recode(classes: Array, codes: Array, earlier: Array, problem: str) -> Array:
    """The numbers that these codes have among `earlier` classes. `problem` is formatted with one that is not."""
    places = {label: code for code, label in enumerate(earlier.tolist())}
    if new := [label for label in classes.tolist() if label not in places]:
        raise ValueError(problem.format(new[0]))
    return to_device(np.array([places[label] for label in classes.tolist()], np.int32), codes)[codes]


def _recipe(model: Any, warm: bool) -> tuple[Recipe, int]:
    """And the most bins that a column of a long table may get."""
    old, owner = model._schema if warm else None, type(model).__name__
    recipe = Recipe(model.categorical_features, model._flags_as_categories, old, owner, model.monotonic_cst)
    return recipe, bin_limits(model, MAX_ROWS)[0] or MAX_BINS


def first_reader(model: Any, warm: bool) -> Reader:
    return Reader(*_recipe(model, warm), 0)


def binning_of(model: Any, rows: int) -> Binning:
    return Binning(bin_limits(model, rows)[0], model._every_tail, model._flags_as_categories)


def _binned_table(model: Any, data: BinnedData, kept: Array | None, recipe: Recipe) -> tuple[Table, Schema]:
    if (wanted := binning_of(model, data._given_rows)) != data._binning:
        raise ValueError(
            f"this table was binned for another kind of model, or with another max_bins ({data._binning.max_bins}), "
            f"than this {recipe.owner} ({wanted.max_bins}); pass that to bin_table"
        )
    if (
        unordered := named_categories(recipe.categorical_features, Source(data, data.names))
        - data._schema.categories.keys()
    ):
        raise ValueError(
            f"{data._schema.describe(min(unordered))} was not binned as categories; pass this model to bin_table"
        )
    if data._schema.ordinal and model.monotonic_cst is None:
        raise ValueError("this table was binned for a model with monotonic_cst; pass this model to bin_table")
    bins = data.read_by(recipe.old, recipe.owner)
    return bins if kept is None else bins.take(kept), replace(
        data._schema, missing_marks=[], formats=dict(data._schema.formats)
    )


def read_table(
    model: Any, backend: Backend, source: Source, kept: Array | None, targets: Array | None, warm: bool
) -> tuple[Table, Schema]:
    recipe, max_bins = _recipe(model, warm)
    if isinstance(source.values, BinnedData):
        return _binned_table(model, source.values, kept, recipe)
    if isinstance(source.values, BatchedInput):
        return batched_table(backend, source.values, kept, recipe, max_bins, targets)
    table, schema = fit_table(source, recipe, kept, backend.threads, targets)
    return readable_by(backend, table), schema


def _with_class_weights(
    model: Any, class_weight: Any, classes: Array, codes: Array, weights: Array | None, threads: int
) -> Array:
    counted = weights
    if weights is not None and not model._ensemble:  # scikit-learn's forests balance weights, and its trees rows
        counted = map_rows(lambda part: (part > 0).astype(np.float64), threads, weights)
    factors = class_factors(class_weight, classes, codes, counted, threads)
    return factors if weights is None else map_rows(np.multiply, threads, weights, factors)


def read_training(
    model: Any, backend: Backend, source: Source, y: Any, sample_weight: Any, class_weight: Any, warm: bool
) -> Training:
    """With `warm`, columns and classes keep the meaning that they have in the fitted model."""
    owner = type(model).__name__
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    y, sample_weight = adopt(y), adopt(sample_weight)
    if not backend.name.startswith("cuda"):
        y, sample_weight = to_host(y), to_host(sample_weight)
    rows, threads = source.shape[0], backend.threads
    weights, classes = read_weights(sample_weight, rows, threads), None
    if model._has_classes:
        classes, values = read_labels(y, rows, threads)
        if warm:
            problem = "y has the class {!r}, which the trees kept by warm_start never saw; fit anew"
            classes, values = model.classes_, recode(classes, values, model.classes_, problem)
        check_classes(model, classes, *source.shape)
    else:
        values = read_numbers(y, rows, threads)
    if weights is not None:
        values = to_device(values, weights) if on_device(weights) else values
        weights = to_device(weights, values)
    if classes is not None and class_weight is not None:
        weights = _with_class_weights(model, class_weight, classes, values, weights, threads)

    kept, total_weight = None, float(rows)
    if weights is not None:
        if (zeros := count_rows(lambda part: part == 0, threads, weights)) == rows:
            raise ValueError("every sample weight is zero; at least one must be a non-zero number")
        if not math.isfinite(total_weight := total_of(weights, threads)):
            raise ValueError("the weights add up to more than a float64 can hold; scale them down")
        if zeros:
            positive = nonzero_rows(weights, threads)
            values, weights = take_from(values, positive, threads), take_from(weights, positive, threads)
            kept = to_host(positive)
        if model._weights_count_rows and total_weight < len(weights):
            weights = averaging_one(weights, threads)
            total_weight = total_of(weights, threads)
        if not count_rows(lambda part: part != 1, threads, weights):
            weights = None
    table, schema = read_table(model, backend, source, kept, values, warm)
    return Training(table, schema, classes, values, weights, total_weight, kept, rows)


def _targets(training: Training, sampling: Sampling, threads: int) -> Targets:
    weights = training.weights
    if sampling.draws or weights is None:  # a bootstrap uses weights as chances
        weights = np.empty(0, np.float64 if sampling.balanced else np.uint32)
    elif training.total_weight < 2**31 and not count_rows(lambda part: part != np.floor(part), threads, weights):
        weights = map_rows(lambda part: part.astype(np.uint32), threads, weights)
    return Targets(training.values, weights, 1 if training.classes is None else len(training.classes))


def progress_bar() -> Any:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))


def _with_progress(batches: Iterable[list[Tree]], count: int) -> Iterable[list[Tree]]:
    with progress_bar() as progress:
        task = progress.add_task("Growing trees", total=count)
        for batch in batches:
            progress.advance(task, len(batch))
            yield batch


def bin_rows(model: Any, backend: Backend, table: Table, schema: Schema) -> BinnedTable:
    if isinstance(table, Bins):
        return backend.hold(table.table)
    rows, columns = table.shape
    host_cells = rows * columns * (backend.name == "cpu")  # a GPU's back end checks its own memory
    require_memory(2 * host_cells, f"the bins of {rows:,} x {columns:,} cells", "use fewer rows or columns")
    edges = find_edges(backend, table, schema, *bin_limits(model, rows), model._every_tail)
    if np.diff(edges.offsets).max() >= 255:
        what = f"the two-byte bins of {rows:,} x {columns:,} cells"
        require_memory(4 * host_cells, what, "keep to 255 bins and 255 categories a column")
    binned = backend.bin(table, edges)
    for column in schema.ordinal:  # thresholds lie between the bins' values, which a category without rows lacks
        own = slice(binned.offsets[column] + 1, binned.offsets[column + 1])
        binned.lowest[own] = binned.highest[own] = np.arange(own.stop - own.start)
    return binned


def bin_training(model: Any, backend: Backend, training: Training) -> tuple[BinnedTable, Callable[[], RowGroups]]:
    """The bins, and a function that finds their copies and time series once, for the fits that hold rows out."""
    table = bin_rows(model, backend, training.table, training.schema)
    groups = cache(partial(group_rows, backend, table, training.schema, training.values, model._has_classes))
    if model._report_groups:
        model._report_groups(groups())
    return table, groups


def make_job(
    model: Any, backend: Backend, training: Training, table: BinnedTable, sampling: Sampling, criterion: str
) -> Job:
    directions = read_monotonic_cst(model.monotonic_cst, training.schema, training.classes)
    targets = _targets(training, sampling, backend.threads)
    rule = split_rule(model, criterion, targets, table.columns, sampling.draws or training.total_weight)
    textbook = textbook_rule(model, criterion, bool(training.schema.categories))
    if directions is not None and textbook and (textbook.multiway or textbook.one_vs_rest):
        raise ValueError("monotonic_cst is only supported with categorical_split='subset'")
    job = Job(table, targets, sampling, rule, model.max_leaf_nodes is not None, textbook, directions=directions)
    check_histograms(job, backend)
    return job


def train(
    model: Any,
    backend: Backend,
    job: Job,
    schema: Schema,
    seeds: Array,
    criterion: str,
    prune: Callable[[Tree, Job], Tree],
) -> list[Tree]:
    finish = Finish(criterion, model.max_leaf_nodes and min(int(model.max_leaf_nodes), job.table.rows + 1), prune)
    # A cluster has more ways than one to share out the work.
    batches: Iterable[list[Tree]] = getattr(backend, "grow_trees", partial(grow_trees, backend))(job, seeds, finish)
    trees: list[Tree] = []
    size = 0
    for batch in _with_progress(batches, len(seeds)) if model.verbose else batches:
        trees += [with_ordinal_subsets(tree, schema) for tree in batch]
        size += sum(tree.nbytes for tree in batch)
        left = len(seeds) - len(trees)
        what = f"going by the first {len(trees):,}, the other {left:,} trees"
        require_memory(size * left // len(trees), what, "set max_depth, raise min_samples_leaf or lower n_estimators")
    return trees
