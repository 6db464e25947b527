"""The working of one split, as a textbook's exercise shows it."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn.utils import Bunch

from ..data.inputs import fit_table, recognise
from ..data.schema import Recipe
from ..data.targets import MOST_WHOLE_CLASSES, read_labels, read_numbers, read_vector
from ..kernels.arrays import adopt, to_host
from ..kernels.contract import Array
from .wording import UNNAMED, Condition, Wording, plain

TIE = 1e-12  # of the loss without a split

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


class Column(NamedTuple):
    number: int
    values: Array  # distinct and ascending, with NaN last
    sums: Array  # [values, ...]
    categorical: bool


def _two_sides(left: Array, column: Column, loss: Loss) -> Array:
    return loss(left) + loss(column.sums.sum(axis=0) - left)


def _first_least(losses: Array, column: Column, loss: Loss) -> int:
    return int(np.argmax(losses <= losses.min() + TIE * loss(column.sums.sum(axis=0))))


def _cuts(column: Column, loss: Loss) -> tuple[Array, Array, Array]:
    """Each threshold, the sums on its left, and whether missing values do better there."""
    values, left = column.values, column.sums.cumsum(axis=0)[:-1]
    with np.errstate(invalid="ignore"):
        middles = values[:-1] / 2 + values[1:] / 2
    thresholds, missing_left = np.where(middles < values[1:], middles, values[:-1]), np.zeros(len(left), bool)
    if np.isnan(values[-1]):
        thresholds[-1], joined = np.inf, left[:-1] + column.sums[-1]
        missing_left[:-1] = _two_sides(joined, column, loss) < _two_sides(left[:-1], column, loss)
    return thresholds, left + missing_left[:, None] * column.sums[-1], missing_left


def _best_subset(column: Column, loss: Loss) -> tuple[float, Array]:
    """Among single categories, and the cuts of their order by each class or by the mean. It is the smaller side."""
    sums, count = column.sums, len(column.sums)
    keys = sums[:, 1:2] / sums[:, :1] if loss is _squared_error else sums / sums.sum(axis=1, keepdims=True)
    orders = np.argsort(keys.T, kind="stable")
    losses = np.concatenate(
        [_two_sides(left, column, loss) for left in [sums, *(sums[o[:-1]].cumsum(0) for o in orders)]]
    )
    if (best := _first_least(losses, column, loss)) < count:
        return losses[best], np.array([best])
    order, cut = divmod(best - count, count - 1)
    return losses[best], min(np.split(orders[order], [cut + 1]), key=len)


def _binary_splits(column: Column, loss: Loss, unit: float, name: str, words: Wording) -> dict[str, Any]:
    """Their losses, in units of `unit`, under keys that start with `name`."""
    candidates, best, least = {}, None, float(loss(column.sums.sum(axis=0)))
    if len(column.values) > 1 and column.categorical:
        categories = words.schema.categories[column.number]
        labels = [None if math.isnan(code) else categories[int(code)] for code in column.values]
        candidates = dict(zip(labels, (_two_sides(column.sums, column, loss) * unit).tolist(), strict=True))
        least, side = _best_subset(column, loss)
        codes = column.values[side]
        best = Condition(column.number, bool(np.isnan(codes).any()), codes=frozenset(map(int, codes[codes == codes])))
    elif len(column.values) > 1:
        thresholds, left, missing_left = _cuts(column, loss)
        losses = _two_sides(left, column, loss)
        candidates = dict(zip(thresholds.tolist(), (losses * unit).tolist(), strict=True))
        at = _first_least(losses, column, loss)
        best, least = Condition(column.number, missing_left[at], high=thresholds[at]), losses[at]
    return {
        f"{name}_one_vs_rest" if column.categorical else f"{name}_by_cut": candidates,
        "best_split": best and words.condition(best),
        f"best_{name}": float(least * unit),
    }


def _class_scores(column: Column, base: float, words: Wording) -> Bunch:
    whole, branches = column.sums.sum(axis=0), column.sums
    rows, scores = whole.sum(), Bunch()
    if not column.categorical:
        scores.cut = None
        if len(branches) > 1:
            thresholds, left, _ = _cuts(column, _information)
            at = _first_least(_two_sides(left, column, _information), column, _information)
            branches, scores.cut = np.array([left[at], whole - left[at]]), float(thresholds[at])
    unit = 1 / (rows * math.log(base))
    scores.conditional_entropy = float(_information(branches).sum() * unit)
    scores.information_gain = max(float(_information(whole) * unit) - scores.conditional_entropy, 0.0)
    scores.split_information = float(_information(branches.sum(axis=1)) * unit)
    scores.gain_ratio = scores.information_gain / scores.split_information if len(branches) > 1 else 0.0
    scores.gini_multiway = float(_gini(branches).sum() / rows)
    scores.update(_binary_splits(column, _gini, 1 / rows, "gini", words))
    return scores


def _means_classes(y: Array) -> bool:
    return y.dtype.kind not in "fiu" or (len(np.unique(y)) <= MOST_WHOLE_CLASSES and bool((y == np.floor(y)).all()))


def split_scores(
    X: Any, y: Any, base: float = 2, *, task: str = "auto", categorical_features: Any = "from_dtype"
) -> Bunch:
    """How well each column of X would split y, with logarithms to this `base`. docs/textbook.md lists the fields.

    `task="auto"` takes text, booleans, or whole numbers with at most 20 values as classes. "classification" and
    "regression" override that.
    """
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise ValueError(f"base must be a number above 1, such as 2 or math.e, not {base!r}")
    if task not in ("auto", "classification", "regression"):
        raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {task!r}")
    table, schema = fit_table(recognise(X), Recipe(categorical_features, True, None, "split_scores", identifiers=True))
    (rows, columns), y = table.shape, read_vector(to_host(adopt(y)), "y", table.shape[0])
    words = Wording(schema, [plain(name) for name in schema.names or map(UNNAMED.format, range(columns))], None)

    if classes := task == "classification" or (task == "auto" and _means_classes(y)):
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
            raise ValueError("the squared errors of these targets are too large for a float64; scale y down")

    scores.features = {}
    for number in range(columns):
        cells = to_host(table.tile(slice(None), slice(number, number + 1)))[:, 0].astype(np.float64)
        values, places = np.unique(cells, return_inverse=True)
        if classes:
            sums = np.bincount(places * slots + codes, minlength=len(values) * slots).reshape(-1, slots)
        else:
            sums = np.column_stack([np.bincount(places, offsets**power) for power in range(3)])
        column = Column(number, values, sums.astype(np.float64), number in schema.categories)
        if classes:
            own = _class_scores(column, base, words)
        else:
            own = Bunch(sse_multiway=float(_squared_error(sums).sum())) if column.categorical else Bunch()
            own.update(_binary_splits(column, _squared_error, 1, "sse", words))
        scores.features[schema.names[number] if schema.names else number] = own
    return scores
