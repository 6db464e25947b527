"""Scoring each column as a split of a table, with the figures that a textbook exercise shows."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn.utils import Bunch

from ..data.inputs import as_input, fit_table
from ..data.schema import ReadConfig
from ..data.targets import MOST_WHOLE_CLASSES, read_labels, read_numbers, read_vector
from ..kernels.arrays import as_cupy, to_host
from ..kernels.contract import Array
from .formatting import UNNAMED, Condition, ConditionFormatter, plain

TIE = 1e-12  # losses tie if they differ by less than this fraction of the loss without a split

# Sums over a set of rows lie along the last axis: each class's count, or the rows, their targets and squares.
Loss = Callable[[Array], Array]


def _information(sums: Array) -> Array:
    """Rows * entropy, in nats."""
    rows = sums.sum(axis=-1)
    return xlogy(rows, rows) - xlogy(sums, sums).sum(axis=-1)


def _gini(sums: Array) -> Array:
    rows = sums.sum(axis=-1)
    return rows - (sums**2).sum(axis=-1) / rows


def _squared_error(sums: Array) -> Array:
    return np.maximum(sums[..., 2] - sums[..., 1] ** 2 / sums[..., 0], 0)


class ColumnSums(NamedTuple):
    number: int
    values: Array  # distinct and ascending, with NaN last
    sums: Array  # [values, ...]
    categorical: bool


def _split_loss(left: Array, column: ColumnSums, loss: Loss) -> Array:
    return loss(left) + loss(column.sums.sum(axis=0) - left)


def _first_minimum(losses: Array, column: ColumnSums, loss: Loss) -> int:
    return int(np.argmax(losses <= losses.min() + TIE * loss(column.sums.sum(axis=0))))


def _cuts(column: ColumnSums, loss: Loss) -> tuple[Array, Array, Array]:
    """Each threshold, the sums on its left, and whether missing values do better there."""
    values, left = column.values, column.sums.cumsum(axis=0)[:-1]
    with np.errstate(invalid="ignore"):
        middles = values[:-1] / 2 + values[1:] / 2
    thresholds = np.where(middles < values[1:], middles, values[:-1])
    missing_left = np.zeros(len(left), bool)
    if np.isnan(values[-1]):
        thresholds[-1] = np.inf
        joined = left[:-1] + column.sums[-1]
        missing_left[:-1] = _split_loss(joined, column, loss) < _split_loss(left[:-1], column, loss)
    return thresholds, left + missing_left[:, None] * column.sums[-1], missing_left


def _best_subset(column: ColumnSums, loss: Loss) -> tuple[float, Array]:
    """The least loss, and the smaller side of its split.

    The candidates are single categories, and each cut of the categories sorted by a class's fraction or by the mean.
    """
    sums, count = column.sums, len(column.sums)
    keys = sums[:, 1:2] / sums[:, :1] if loss is _squared_error else sums / sums.sum(axis=1, keepdims=True)
    orders = np.argsort(keys.T, kind="stable")
    losses = np.concatenate(
        [_split_loss(left, column, loss) for left in [sums, *(sums[o[:-1]].cumsum(0) for o in orders)]]
    )
    if (best := _first_minimum(losses, column, loss)) < count:
        return losses[best], np.array([best])
    order, cut = divmod(best - count, count - 1)
    return losses[best], min(np.split(orders[order], [cut + 1]), key=len)


def _binary_splits(
    column: ColumnSums, loss: Loss, unit: float, name: str, formatter: ConditionFormatter
) -> dict[str, Any]:
    """The column's binary splits and the best of them. Losses are multiplied by `unit`, and keyed by `name`."""
    candidates, best = {}, None
    least = float(loss(column.sums.sum(axis=0)))
    if len(column.values) > 1 and column.categorical:
        categories = formatter.schema.categories[column.number]
        labels = [None if math.isnan(code) else categories[int(code)] for code in column.values]
        candidates = dict(zip(labels, (_split_loss(column.sums, column, loss) * unit).tolist(), strict=True))
        least, side = _best_subset(column, loss)
        codes = column.values[side]
        best = Condition(column.number, bool(np.isnan(codes).any()), codes=frozenset(map(int, codes[codes == codes])))
    elif len(column.values) > 1:
        thresholds, left, missing_left = _cuts(column, loss)
        losses = _split_loss(left, column, loss)
        candidates = dict(zip(thresholds.tolist(), (losses * unit).tolist(), strict=True))
        at = _first_minimum(losses, column, loss)
        best, least = Condition(column.number, missing_left[at], high=thresholds[at]), losses[at]
    return {
        f"{name}_one_vs_rest" if column.categorical else f"{name}_by_cut": candidates,
        "best_split": best and formatter.condition(best),
        f"best_{name}": float(least * unit),
    }


def _class_scores(column: ColumnSums, base: float, formatter: ConditionFormatter) -> Bunch:
    total, branches = column.sums.sum(axis=0), column.sums
    rows = total.sum()
    scores = Bunch()
    if not column.categorical:
        scores.cut = None
        if len(branches) > 1:
            thresholds, left, _ = _cuts(column, _information)
            at = _first_minimum(_split_loss(left, column, _information), column, _information)
            branches = np.array([left[at], total - left[at]])
            scores.cut = float(thresholds[at])
    unit = 1 / (rows * math.log(base))
    scores.conditional_entropy = float(_information(branches).sum() * unit)
    scores.information_gain = max(float(_information(total) * unit) - scores.conditional_entropy, 0.0)
    scores.split_information = float(_information(branches.sum(axis=1)) * unit)
    scores.gain_ratio = scores.information_gain / scores.split_information if len(branches) > 1 else 0.0
    scores.gini_multiway = float(_gini(branches).sum() / rows)
    scores.update(_binary_splits(column, _gini, 1 / rows, "gini", formatter))
    return scores


def _is_classification(y: Array) -> bool:
    return y.dtype.kind not in "fiu" or (len(np.unique(y)) <= MOST_WHOLE_CLASSES and bool((y == np.floor(y)).all()))


def split_scores(
    X: Any, y: Any, base: float = 2, *, task: str = "auto", categorical_features: Any = "from_dtype"
) -> Bunch:
    """Score how well each feature would split y, by the measures that textbooks use.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,)
        The class labels or the regression targets.
    base : float, default=2
        The base of the logarithms in entropies. With 2 they are in bits.
    task : {"auto", "classification", "regression"}, default="auto"
        How to read y. `"auto"` means classification for text, booleans, and whole numbers with at most 20 distinct
        values.
    categorical_features : list of str or int, boolean mask or "from_dtype", default="from_dtype"
        The features to treat as categorical, as in the estimators.

    Returns
    -------
    Bunch
        `rows` and, for classification, `classes`, `entropy` and `gini`, or for regression `mean` and `sse`, describe y.
        `features` has a Bunch for each feature, by name or index, with its `best_split` and such scores as
        `information_gain`, `gain_ratio` and `best_gini`, or `best_sse`. docs/textbook.md lists them all.

    Examples
    --------
    >>> import arraytree
    >>> scores = arraytree.split_scores([["sun"], ["sun"], ["rain"], ["rain"]], ["play", "play", "stay", "stay"])
    >>> round(scores.entropy, 6), round(scores.features[0].information_gain, 6)
    (1.0, 1.0)
    """
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise ValueError(f"base is the base of the logarithms and must be above 1, such as 2 or math.e, not {base!r}")
    if task not in ("auto", "classification", "regression"):
        raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {task!r}")
    table, schema = fit_table(
        as_input(X), ReadConfig(categorical_features, True, None, "split_scores", keep_identifiers=True)
    )
    rows, columns = table.shape
    y = read_vector(to_host(as_cupy(y)), "y", rows)
    formatter = ConditionFormatter(
        schema, [plain(name) for name in schema.names or map(UNNAMED.format, range(columns))], None
    )

    classification = task == "classification" or (task == "auto" and _is_classification(y))
    if classification:
        labels, codes = read_labels(y, rows)
        counts, slots = np.bincount(codes), len(labels)
        entropy, gini = float(_information(counts)) / (rows * math.log(base)), float(_gini(counts)) / rows
        scores = Bunch(
            rows=rows, classes=dict(zip(labels.tolist(), counts.tolist(), strict=True)), entropy=entropy, gini=gini
        )
    else:
        targets = read_numbers(y, rows)
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = targets - targets.mean()
            scores = Bunch(rows=rows, mean=float(targets.mean()), sse=float((offsets**2).sum()))
        if not math.isfinite(scores.sse * rows):
            raise ValueError("the squared errors of y are too large for a float64; divide y by a constant")

    scores.features = {}
    for number in range(columns):
        cells = to_host(table.tile(slice(None), slice(number, number + 1)))[:, 0].astype(np.float64)
        values, inverse = np.unique(cells, return_inverse=True)
        if classification:
            sums = np.bincount(inverse * slots + codes, minlength=len(values) * slots).reshape(-1, slots)
        else:
            sums = np.column_stack([np.bincount(inverse, offsets**power) for power in range(3)])
        column = ColumnSums(number, values, sums.astype(np.float64), number in schema.categories)
        if classification:
            column_scores = _class_scores(column, base, formatter)
        else:
            column_scores = Bunch(sse_multiway=float(_squared_error(sums).sum())) if column.categorical else Bunch()
            column_scores.update(_binary_splits(column, _squared_error, 1, "sse", formatter))
        scores.features[schema.names[number] if schema.names else number] = column_scores
    return scores
