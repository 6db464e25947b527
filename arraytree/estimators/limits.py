"""Saying at once that a fit cannot end, or will not learn. docs/limits.md states the limits."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.weights import total_of
from ..kernels.boosting import POISSON
from ..kernels.contract import MAX_BINS, MAX_COLUMNS, MAX_ROWS, Array, Backend, Job
from ..kernels.plan import MARGIN_BYTES, scan_bytes
from ..kernels.stretches import count_rows
from ..machine import require_memory
from ..trees.losses import Loss
from .parameters import bin_limits, feature_count, planned_trees

if TYPE_CHECKING:
    from .training import Training

MANY_CLASSES = 2_000
MOST_STEPS = 2**36  # a minute or two on one core
LIGHT_WEIGHT = 0.02  # a lower mean weight is drowned by a booster's penalties
DROWNED_SHARE = 0.1  # of the rows: fewer may be meant not to count
LEAF_PENALTIES = 10  # a table with less hessian than this many times the penalty can hardly have two leaves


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


def warn_if_drowned(model: Any, loss: Loss, rows: "Training", threads: int) -> None:
    """The penalties are amounts of hessian, so rows that have next to none get no leaves of their own."""
    penalty, count = max(model.l2_regularization, model.min_child_weight), len(rows.values)
    mean, names = rows.total_weight / count, "l2_regularization and min_child_weight"
    light = 0 if rows.weights is None else count_rows(lambda part: part < penalty / count, threads, rows.weights)
    if mean < LIGHT_WEIGHT and (model.l2_regularization or model.min_child_weight > mean):
        problem = f"the weights average {mean:.3g}, so {names} outweigh them; scale them to average 1"
    elif light > DROWNED_SHARE * count:
        problem = f"{light:,} rows together weigh less than {names}, and will hardly be fitted; scale the weights up"
    elif loss.kind == POISSON and 0 < total_of(rows.values, threads) * mean < LEAF_PENALTIES * penalty:
        problem = f"y adds up to so little that {names} outweigh it; for a Poisson loss, scale y up to counts"
    else:
        return
    warnings.warn(problem, stacklevel=2)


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
