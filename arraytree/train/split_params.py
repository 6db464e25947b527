"""Choosing the split rule, and turning a config's limits and penalties into the units of the kernels."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..kernels.contract import Array, SplitParams, Targets
from ..kernels.objectives import PRECOMPUTED_LOSSES
from ..kernels.rules.newton import Newton
from .config import BoostConfig, TreeConfig
from .loss_units import LossUnits

GAIN_SLACK = 1 - 1e-12  # a drop of exactly min_impurity_decrease must pass, however it was rounded
_DEGREES = {"squared_error": 2, "poisson": 1, "absolute_error": 1}  # the power of the targets' scale in an impurity
UNLIMITED = 2**31 - 1


def read_monotonic_cst(constraints: Any, dataset: Dataset) -> Array | None:
    """`monotonic_cst` as Job.monotonic_cst."""
    schema, classes = dataset.schema, dataset.classes
    if constraints is None:
        return None
    if isinstance(constraints, dict):
        if unknown := [name for name in constraints if name not in (schema.names or ())]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, but X has no column of that name")
        constraints = [constraints.get(name, 0) for name in schema.names or schema.kinds]
    signs = np.asarray(constraints, object)
    if signs.shape != (len(schema.kinds),):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but the input data X has {len(schema.kinds)} features."
        )
    if wrong := [value for value in signs.tolist() if value not in (-1, 0, 1)]:
        raise ValueError(f"monotonic_cst must hold only -1, 0 or 1; it has {wrong[0]!r}")
    if not signs.any():
        return None
    if dataset.several:
        raise ValueError("monotonic_cst is not supported with several targets (multi-output); fit a model for each")
    if classes is not None and len(classes) > 2:
        raise ValueError(
            "monotonic_cst is not supported with multiclass classification: it can constrain only the "
            "probability of the second of two classes"
        )
    if unordered := [column for column in schema.categories if signs[column] and column not in schema.ordinal]:
        raise ValueError(
            f"monotonic_cst cannot constrain {schema.describe(unordered[0])}: categories have no order; "
            "make it an ordered categorical"
        )
    return signs.astype(np.int8)


def feature_count(max_features: Any, columns: int) -> int:
    if max_features is None:
        return columns
    if isinstance(max_features, Integral):
        return min(int(max_features), columns)
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(columns) if max_features == "sqrt" else math.log2(columns)))
    return max(1, int(max_features * columns))


def draw_count(max_samples: Any, rows: int, total_weight: float) -> int:
    """The size of a bootstrap. A float is a fraction of the total weight or, if they are more, of the rows."""
    draws = rows if max_samples is None else max_samples
    if not isinstance(draws, Integral):
        draws = max(int(max_samples * max(total_weight, rows)), 1)
    if int(draws) > UNLIMITED:
        raise ValueError(
            f"max_samples={max_samples} means {draws:,} draws for each tree; pass an int up to {UNLIMITED:,}"
        )
    return int(draws)


def row_count(minimum: Any, rows: int) -> int:
    return min(int(minimum) if isinstance(minimum, Integral) else math.ceil(minimum * rows), UNLIMITED)


def tree_params(config: TreeConfig, dataset: Dataset, targets: Targets, total_weight: float) -> SplitParams:
    """`total_weight` is that of one tree's root."""
    rows, columns = dataset.rows, len(dataset.schema.kinds)
    # Gains are compared in units of the root's weight and its range, squared or not, where none can overflow.
    half_range = float(dataset.targets.max()) / 2 - float(dataset.targets.min()) / 2
    range_exponent = math.frexp(half_range)[1] * _DEGREES.get(config.impurity, 0)
    weight_share, weight_exponent = math.frexp(total_weight)
    with np.errstate(over="ignore"):
        by_share = np.ldexp(config.min_impurity_decrease * weight_share, -range_exponent)
        by_loss = np.ldexp(float(config.min_loss_decrease), -weight_exponent - range_exponent)
    min_samples_leaf = row_count(config.min_samples_leaf, rows)
    return SplitParams(
        random_cuts=config.random_cuts,
        seeded_ties=config.in_forest,
        max_features=feature_count(config.max_features, columns),
        max_depth=min(int(config.max_depth or UNLIMITED), UNLIMITED),
        min_samples_split=max(row_count(config.min_samples_split, rows), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_leaf=float(config.min_weight_fraction_leaf * total_weight),
        min_gain=float(max(by_share, by_loss)) * GAIN_SLACK,
        gain_exponent=weight_exponent + range_exponent,
        weights_are_rows=not config.in_forest and targets.weights.dtype.kind == "u",
    )


def boosting_rule(config: BoostConfig, units: LossUnits, rows: int, total_weight: float) -> tuple[SplitParams, Newton]:
    """In the kernels' units."""
    # Where a hessian is not the row's weight, no histogram has that, so its fraction is one of the rows.
    fraction, sampled = float(config.min_weight_fraction_leaf), float(config.subsample)
    by_rows = config.objective.logarithmic or config.objective.loss in PRECOMPUTED_LOSSES
    min_samples_leaf = row_count(config.recipe.min_samples_leaf, rows)
    min_samples_leaf = max(min_samples_leaf, row_count(fraction * sampled * by_rows, rows))
    least_weight = max(config.min_child_weight, 0 if by_rows else fraction * sampled * total_weight)
    with np.errstate(over="ignore"):
        amounts = [
            least_weight,
            config.l2_regularization,
            config.l1_regularization,
            config.min_impurity_decrease * sampled * total_weight,
        ]
        in_units = np.array(amounts, np.float64) * units.event
        exponents = units.weight + units.gradient * np.array([0, 0, 1, 2])
        min_weight, l2, l1, min_gain = np.minimum(np.ldexp(in_units, -exponents), 1e300).tolist()
    params = SplitParams(
        random_cuts=False,
        seeded_ties=True,
        max_features=config.columns_per_node,
        max_depth=min(int(config.recipe.max_depth or UNLIMITED), UNLIMITED),
        min_samples_split=max(row_count(config.min_samples_split, rows), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_leaf=min_weight,
        min_gain=min_gain,
        gain_exponent=0,
    )
    return params, Newton(l1, l2, float(config.recipe.random_strength))
