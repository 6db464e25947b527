"""Checking an estimator's parameters, and working out what they mean for a given table."""

import math
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..data.schema import Schema
from ..kernels.contract import MAX_BINS, Array, SplitRule, Targets, Textbook
from ..trees.losses import Loss, Units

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
    "n_estimators": (lambda v: _whole(v, 1) or _among(v, "auto"), "an int of 1 or more or, for boosting, 'auto'"),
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
    "max_iter": (lambda v: _whole(v, 1), "an int of 1 or more"),
    "learning_rate": (lambda v: _real(v, 1e6), "a float from 0 to 1e6"),
    "subsample": (lambda v: _real(v, 1) and v > 0, "a float in (0, 1]"),
    "colsample_bytree": (lambda v: _real(v, 1) and v > 0, "a float in (0, 1]"),
    "alpha": (lambda v: _share(v) and v < 1, "a float in (0, 1)"),
    "quantile": (lambda v: v is None or (_share(v) and v < 1), "None or a float in (0, 1)"),
    "min_child_weight": (_real, "a float of 0 or more"),
    "l1_regularization": (_real, "a float of 0 or more"),
    "l2_regularization": (_real, "a float of 0 or more"),
    "early_stopping": (lambda v: _flag(v) or _among(v, "auto"), "'auto', True or False"),
    "scoring": (lambda v: v is None or isinstance(v, str) or callable(v), "'loss', None, a scorer or its name"),
    "validation_fraction": (
        lambda v: v is None or _whole(v, 1) or (_share(v) and v < 1),
        "None, an int of 1 or more, or a float in (0, 1)",
    ),
    "n_iter_no_change": (lambda v: v is None or _whole(v, 1), "None or an int of 1 or more"),
    "tol": (lambda v: v is None or _real(v), "a float of 0 or more"),
    "init": (lambda v: _among(v, None, "zero"), "None or 'zero': an estimator to start from is not supported"),
    "interaction_cst": (lambda v: v is None, "None: interaction constraints are not supported"),
}


def check_parameters(parameters: dict[str, Any], owner: str) -> None:
    for name, value in parameters.items():
        if name in _RULES and not _RULES[name][0](value):
            raise ValueError(f"The {name!r} parameter of {owner} must be {_RULES[name][1]}. Got {value!r} instead.")


def check_choice(name: str, value: Any, options: tuple[str, ...], lacking: tuple[str, ...], owner: str) -> None:
    """`lacking` are those that only scikit-learn has."""
    if not _among(value, *options):
        known = "is not supported" if _among(value, *lacking) else "is unknown"
        advised = " or ".join(repr(option) for option in options if option != "deprecated")
        raise ValueError(f"{name}={value!r} {known} in {owner}; use {advised}")


def read_criterion(criterion: Any, meanings: dict[str, str], owner: str) -> str:
    check_choice("criterion", criterion, tuple(meanings), ("absolute_error", "poisson"), owner)
    return meanings[criterion]


def read_directions(constraints: Any, schema: Schema, classes: Array | None) -> Array | None:
    """`monotonic_cst` as Job.directions."""
    if constraints is None:
        return None
    if isinstance(constraints, dict):
        if unknown := [name for name in constraints if name not in (schema.names or ())]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, but X has no column of that name")
        constraints = [constraints.get(name, 0) for name in schema.names or schema.kinds]
    directions = np.asarray(constraints, object)
    if directions.shape != (len(schema.kinds),):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has {len(schema.kinds)} features."
        )
    if wrong := [value for value in directions.tolist() if value not in (-1, 0, 1)]:
        raise ValueError(f"monotonic_cst must hold only -1, 0 or 1; it has {wrong[0]!r}")
    if not directions.any():
        return None
    if classes is not None and len(classes) > 2:
        raise ValueError(
            "monotonic_cst is not supported with multiclass classification: it constrains one chance of two"
        )
    if unordered := [column for column in schema.categories if directions[column]]:
        raise ValueError(f"monotonic_cst cannot constrain {schema.describe(unordered[0])}: categories have no order")
    return directions.astype(np.int8)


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
        weights_are_rows=not model._ensemble and targets.weights.dtype.kind == "u",
    )


def boosting_rule(model: Any, loss: Loss, units: Units, rows: int, total_weight: float, columns: int) -> SplitRule:
    """In the kernels' units."""
    # Where a hessian is not the row's weight, no histogram has that, so its share is one of the rows.
    share, sampled = float(getattr(model, "min_weight_fraction_leaf", 0)), float(model.subsample)
    min_samples_leaf = max(row_count(model.min_samples_leaf, rows), row_count(share * sampled * loss.linked, rows))
    least_weight = max(model.min_child_weight, 0 if loss.linked else share * sampled * total_weight)
    with np.errstate(over="ignore"):
        amounts = [
            least_weight,
            model.l2_regularization,
            model.l1_regularization,
            model.min_impurity_decrease * sampled * total_weight,
        ]
        exponents = units.weight + units.gradient * np.array([0, 0, 1, 2])
        min_weight, l2, l1, min_gain = np.minimum(np.ldexp(np.array(amounts, np.float64), -exponents), 1e300).tolist()
    return SplitRule(
        entropy=False,
        random_cuts=False,
        seeded_ties=True,
        discount_subsets=False,
        max_features=model._drawn_columns(columns),
        max_depth=min(int(model.max_depth or UNLIMITED), UNLIMITED),
        min_samples_split=max(row_count(model.min_samples_split, rows), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_leaf=min_weight,
        min_gain=min_gain,
        gain_exponent=0,
        l1=l1,
        l2=l2,
    )
