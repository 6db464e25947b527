"""What an estimator's parameters mean for a given table."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from ..data.schema import Schema
from ..kernels.contract import Array, SplitRule, Targets, Textbook
from ..train.losses import Loss, LossUnits

EXACT_ROWS = 10_000  # max_bins="auto" gives a single tree on this many rows a bin for each value
DEFAULT_BINS = 255
GAIN_SLACK = 1 - 1e-12  # a drop of exactly min_impurity_decrease must pass, however it was rounded
MERIT_SLACK = 1 - 1e-9  # the same for min_gain and min_impurity_split, which meet logarithms and snapped scores
USUAL_ROUNDS = 100  # a guess at what n_estimators="auto" will choose
LEAF_ROWS, LEAST_LEAVES = 5, 16  # min_samples_leaf="auto" is so many rows, or fewer to allow so many leaves
UNLIMITED = 2**31 - 1


def read_monotonic_cst(constraints: Any, schema: Schema, classes: Array | None) -> Array | None:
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
    if unordered := [column for column in schema.categories if directions[column] and column not in schema.ordinal]:
        raise ValueError(
            f"monotonic_cst cannot constrain {schema.describe(unordered[0])}: categories have no order; "
            "make it an ordered categorical"
        )
    return directions.astype(np.int8)


def feature_count(max_features: Any, columns: int) -> int:
    if max_features is None:
        return columns
    if isinstance(max_features, Integral):
        return min(int(max_features), columns)
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(columns) if max_features == "sqrt" else math.log2(columns)))
    return max(1, int(max_features * columns))


def planned_trees(model: Any) -> int:
    """A forest's trees or a booster's rounds, by which the work of a fit is judged before it starts."""
    count = getattr(model, "n_estimators", 1)
    return USUAL_ROUNDS if isinstance(count, str) else int(count)


def bin_limits(model: Any, rows: int) -> tuple[int | None, int | None]:
    """A column's most bins, or None for one a value; and then those of a column with too many values, if any."""
    if model.max_bins == "auto":
        return None if rows <= model._exact_rows else DEFAULT_BINS, DEFAULT_BINS
    return None if model.max_bins is None else int(model.max_bins), None


def draw_count(max_samples: Any, rows: int, total_weight: float) -> int:
    """The size of a bootstrap. A float is a share of the total weight or, if they are more, of the rows."""
    draws = rows if max_samples is None else max_samples
    if not isinstance(draws, Integral):
        draws = max(int(max_samples * max(total_weight, rows)), 1)
    if int(draws) > UNLIMITED:
        raise ValueError(f"max_samples={max_samples} means {draws:,} draws a tree; pass an int up to {UNLIMITED:,}")
    return int(draws)


def row_count(minimum: Any, rows: int) -> int:
    return min(int(minimum) if isinstance(minimum, Integral) else math.ceil(minimum * rows), UNLIMITED)


def least_leaf_rows(min_samples_leaf: Any, rows: int) -> int:
    """A booster's "auto" asks less of a tiny table, which could otherwise hardly be split."""
    if isinstance(min_samples_leaf, str):
        return min(LEAF_ROWS, max(1, rows // LEAST_LEAVES))
    return row_count(min_samples_leaf, rows)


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


def boosting_rule(model: Any, loss: Loss, units: LossUnits, rows: int, total_weight: float, columns: int) -> SplitRule:
    """In the kernels' units."""
    # Where a hessian is not the row's weight, no histogram has that, so its share is one of the rows.
    share, sampled = float(getattr(model, "min_weight_fraction_leaf", 0)), float(model.subsample)
    min_samples_leaf = least_leaf_rows(model.min_samples_leaf, rows)
    min_samples_leaf = max(min_samples_leaf, row_count(share * sampled * loss.linked, rows))
    least_weight = max(model.min_child_weight, 0 if loss.linked else share * sampled * total_weight)
    with np.errstate(over="ignore"):
        amounts = [
            least_weight,
            model.l2_regularization,
            model.l1_regularization,
            model.min_impurity_decrease * sampled * total_weight,
        ]
        in_units = np.array(amounts, np.float64) * units.event
        exponents = units.weight + units.gradient * np.array([0, 0, 1, 2])
        min_weight, l2, l1, min_gain = np.minimum(np.ldexp(in_units, -exponents), 1e300).tolist()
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
