"""Saying at once that a fit cannot end, or will not learn. docs/limits.md states the limits."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ..kernels.chunks import count_rows
from ..kernels.contract import MAX_BINS, MAX_COLUMNS, MAX_ROWS, Array, Backend, Job
from ..kernels.plan import MARGIN_BYTES, scan_bytes
from ..machine import require_memory
from .parameters import bin_limits, feature_count, planned_trees

if TYPE_CHECKING:
    from .training import Training

MANY_CLASSES = 2_000
MOST_STEPS = 2**36  # a minute or two on one core
LIGHT_SHARE = 0.1  # of the rows: fewer may be meant not to count
LEAST_TREE_BYTES = 2_000  # a lone leaf's arrays, and the estimator around them


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(f"X has {count:,} {what}, and the limit is {limit:,}; fit on fewer")


def check_classes(model: Any, classes: Array, rows: int, columns: int) -> None:
    """Where most classes have one row, all cuts tie. A tree then sheds a bin a level, scanning every class."""
    count = len(classes)
    problem = f"y has {count:,} classes in {rows:,} rows"
    if rows > 20 and count > rows / 2:
        if hasattr(model, "learning_rate"):  # a tree for each class
            steps = count * rows * columns
        else:
            bins = min(rows, bin_limits(model, rows)[0] or MAX_BINS)
            levels = min(bins, model.max_depth or bins, model.max_leaf_nodes or bins)
            steps = count * bins * int(levels) * feature_count(model.max_features, columns)
        if count > MANY_CLASSES and steps * planned_trees(model) > MOST_STEPS:
            raise ValueError(
                f"{problem}, as a continuous target or an ID has, and the fit would hardly end; "
                "use a regressor, or merge the rare classes"
            )
        warnings.warn("y has more classes than half its rows; it may be a target for a regressor", stacklevel=2)
    elif count > MANY_CLASSES and classes.dtype.kind in "iuf":
        warnings.warn(f"{problem}, so the fit will be slow; if they are amounts, use a regressor", stacklevel=2)


def warn_of_light_rows(model: Any, rows: "Training", threads: int) -> None:
    """The penalties are amounts of hessian, so rows that have next to none get no leaves of their own."""
    if rows.weights is None:
        return
    least = max(model.l2_regularization, model.min_child_weight) / len(rows.weights)
    if (light := count_rows(lambda part: part < least, threads, rows.weights)) > LIGHT_SHARE * len(rows.weights):
        warnings.warn(
            f"{light:,} rows together weigh less than l2_regularization and min_child_weight, "
            "and will hardly be fitted; scale the weights up",
            stacklevel=2,
        )


def check_tree_count(trees: int, parameter: str) -> None:
    require_memory(LEAST_TREE_BYTES * trees, f"{trees:,} trees, however small,", f"lower {parameter}")


def check_margins(backend: Backend, rows: int, outputs: int) -> None:
    what = f"the margins of {rows:,} rows and {outputs:,} outputs"
    require_memory(MARGIN_BYTES * rows * outputs * (backend.name == "cpu"), what, "use fewer rows or classes")


def check_histograms(job: Job, backend: Backend) -> None:
    if backend.name == "cpu":  # a GPU's back end checks its own memory
        bins, threads = int(np.diff(job.table.offsets).max()) - 1, backend.threads
        require_memory(
            scan_bytes(job) * threads,
            f"the histograms of {job.targets.slots:,} classes and {bins:,} bins, on {threads} threads,",
            "use a regressor if y is continuous; or lower max_bins or n_jobs, or drop the columns of many categories",
        )
