"""Checking an estimator's parameters, and working out what they mean for a given table."""

import math
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..kernels.contract import MAX_BINS, SplitRule, Targets, Textbook

EXACT_ROWS = 10_000  # max_bins="auto" gives a single tree on this many rows a bin for each value
DEFAULT_BINS = 255
GAIN_SLACK = 1 - 1e-12  # a drop of exactly min_impurity_decrease must pass, however it was rounded
MERIT_SLACK = 1 - 1e-9  # the same for min_gain and min_impurity_split, which meet logarithms and snapped scores
UNLIMITED = 2**31 - 1


def _whole(value: Any, least: int, most: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def _real(value: Any, most: float = math.inf) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= most


def _share(value: Any, most: float = 1.0) -> bool:
    return _real(value, most) and not isinstance(value, Integral) and value > 0


def _among(value: Any, *options: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


# Each parameter's test, and what to say if it fails.
_RULES: dict[str, tuple[Any, str]] = {
    "n_estimators": (lambda v: _whole(v, 1), "an int of 1 or more"),
    "splitter": (lambda v: _among(v, "best", "random"), "'best' or 'random'"),
    "max_depth": (lambda v: v is None or _whole(v, 1), "None or an int of 1 or more"),
    "min_samples_split": (lambda v: _whole(v, 2) or _share(v), "an int of 2 or more, or a float in (0, 1]"),
    "min_samples_leaf": (
        lambda v: _whole(v, 1) or (_share(v) and v < 1),
        "an int of 1 or more, or a float in (0, 1)",
    ),
    "min_weight_fraction_leaf": (lambda v: _real(v, 0.5), "a float in [0, 0.5]"),
    "max_features": (
        lambda v: _among(v, "sqrt", "log2", None) or _whole(v, 1) or _share(v),
        "'sqrt', 'log2', None, an int of 1 or more, or a float in (0, 1]",
    ),
    "max_leaf_nodes": (lambda v: v is None or _whole(v, 2), "None or an int of 2 or more"),
    "min_impurity_decrease": (_real, "a float of 0 or more"),
    "min_impurity_split": (lambda v: v is None or _real(v), "None or a float of 0 or more"),
    "min_loss_decrease": (_real, "a float of 0 or more"),
    "min_gain": (_real, "a float of 0 or more"),
    "categorical_split": (
        lambda v: _among(v, "subset", "one_vs_rest", "multiway"),
        "'subset', 'one_vs_rest' or 'multiway'",
    ),
    "ccp_alpha": (lambda v: _real(v) or _among(v, "cv"), "a float of 0 or more or, for a single tree, 'cv'"),
    "ccp_risk": (lambda v: _among(v, "impurity", "error"), "'impurity' or 'error'"),
    "cv": (
        lambda v: _whole(v, 2) or (not isinstance(v, str) and (hasattr(v, "split") or np.iterable(v))),
        "an int of 2 or more, a splitter, or a list of (train, test) rows",
    ),
    "confidence": (lambda v: _share(v, 0.5) and v >= 1e-300, "a float in (0, 0.5]"),
    "prune": (_flag, "True or False"),
    "subtree_raising": (_flag, "True or False"),
    "bootstrap": (_flag, "True or False"),
    "warm_start": (_flag, "True or False"),
    "oob_score": (lambda v: _flag(v) or callable(v), "True, False or a function of (y_true, y_pred)"),
    "max_samples": (
        lambda v: v is None or _whole(v, 1) or _share(v, UNLIMITED),
        "None, an int of 1 or more, or a float above 0",
    ),
    "max_bins": (
        lambda v: _among(v, "auto", None) or _whole(v, 2, MAX_BINS),
        f"'auto', None or an int from 2 to {MAX_BINS}",
    ),
    "n_jobs": (lambda v: v is None or (_whole(v, -UNLIMITED) and v != 0), "None or an int other than 0"),
    "verbose": (lambda v: _flag(v) or _whole(v, 0), "a boolean or an int of 0 or more"),
    "monotonic_cst": (lambda v: v is None, "None: monotonic constraints are not supported"),
}


def check_parameters(parameters: dict[str, Any], owner: str) -> None:
    for name, value in parameters.items():
        if name in _RULES and not _RULES[name][0](value):
            raise ValueError(f"The {name!r} parameter of {owner} must be {_RULES[name][1]}. Got {value!r} instead.")


def read_criterion(criterion: Any, meanings: dict[str, str], owner: str) -> str:
    if not _among(criterion, *meanings):
        known = "is not supported" if _among(criterion, "absolute_error", "poisson") else "is unknown"
        raise ValueError(f"criterion={criterion!r} {known} in {owner}; use {' or '.join(map(repr, meanings))}")
    return meanings[criterion]


def feature_count(max_features: Any, columns: int) -> int:
    if max_features is None:
        return columns
    if isinstance(max_features, Integral):
        return min(int(max_features), columns)
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(columns) if max_features == "sqrt" else math.log2(columns)))
    return max(1, int(max_features * columns))


def bin_limits(model: Any, rows: int) -> tuple[int | None, int | None]:
    """A column's most bins, or None for one a value; and then those of a column with too many values, if any."""
    if model.max_bins == "auto":
        return None if rows <= model._exact_rows else DEFAULT_BINS, DEFAULT_BINS
    return None if model.max_bins is None else int(model.max_bins), None


def draw_count(max_samples: Any, rows: int, total_weight: float) -> int:
    """The size of a bootstrap. As in scikit-learn, a float is a share of the total weight."""
    draws = rows if max_samples is None else max_samples
    if not isinstance(draws, Integral):
        draws = max(int(max_samples * total_weight), 1)
        if draws < max(10, rows ** (1 / 3)):
            warnings.warn(
                f"max_samples={max_samples} of a total weight of {total_weight:g} is only {draws} rows a tree; "
                "pass max_samples as an int",
                stacklevel=2,
            )
    if int(draws) > UNLIMITED:
        raise ValueError(f"max_samples={max_samples} means {draws:,} draws a tree; pass an int up to {UNLIMITED:,}")
    return int(draws)


def row_count(minimum: Any, rows: int) -> int:
    return min(int(minimum) if isinstance(minimum, Integral) else math.ceil(minimum * rows), UNLIMITED)


def textbook_rule(model: Any, criterion: str, has_categories: bool) -> Textbook | None:
    """None if the parameters ask nothing of this table that scikit-learn's CART would not do."""
    impurity = float(model.min_impurity_split or 0)
    rule = Textbook(
        one_vs_rest=has_categories and model.categorical_split == "one_vs_rest",
        multiway=(has_categories and model.categorical_split == "multiway") or model.criterion == "gain_ratio",
        gain_ratio=model.criterion == "gain_ratio",
        min_merit=float(model.min_gain) * MERIT_SLACK,
        min_impurity=(math.sqrt(impurity) if criterion == "squared_error" else impurity) * MERIT_SLACK,
    )
    return rule if any(rule) else None


def split_rule(model: Any, criterion: str, targets: Targets, columns: int, total_weight: float) -> SplitRule:
    """`total_weight` is that of one tree's root."""
    rows = len(targets.values)
    # Gains are compared in units of the root's weight and squared range, where none can overflow.
    half_range = float(targets.values.max()) / 2 - float(targets.values.min()) / 2
    range_exponent = math.frexp(half_range)[1] if criterion == "squared_error" else 0
    weight_share, weight_exponent = math.frexp(total_weight)
    with np.errstate(over="ignore"):
        by_share = np.ldexp(model.min_impurity_decrease * weight_share, -2 * range_exponent)
        by_loss = np.ldexp(float(model.min_loss_decrease), -weight_exponent - 2 * range_exponent)
    min_samples_leaf = row_count(model.min_samples_leaf, rows)
    return SplitRule(
        entropy=criterion == "entropy",
        random_cuts=model._random_cuts,
        seeded_ties=model._ensemble,
        discount_subsets=model._ensemble and not model._random_cuts,
        max_features=feature_count(model.max_features, columns),
        max_depth=min(int(model.max_depth or UNLIMITED), UNLIMITED),
        min_samples_split=max(row_count(model.min_samples_split, rows), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_leaf=float(getattr(model, "min_weight_fraction_leaf", 0) * total_weight),
        min_gain=float(max(by_share, by_loss)) * GAIN_SLACK,
        gain_exponent=weight_exponent + 2 * range_exponent,
    )
