"""From a tree's criterion and its targets to the split rule, and to what the rule reads."""

import math

import numpy as np

from ..data.dataset import Dataset
from ..kernels.arrays import scaled, to_host
from ..kernels.chunks import extremes
from ..kernels.contract import Array
from ..kernels.rules.impurity import Impurity
from ..kernels.rules.median import Median
from ..kernels.rules.poisson import Poisson
from ..kernels.rules.textbook import Textbook
from ..kernels.rules.vector import Vector
from .config import TreeConfig

MERIT_SLACK = 1 - 1e-9  # a split of exactly min_gain, or a node of exactly min_impurity_split, must pass


def stores_nodes(dataset: Dataset, config: TreeConfig) -> bool:
    """Whether the host must work out the statistics of the trees' nodes, since the kernels give only moments."""
    return bool(dataset.several) or config.impurity in ("poisson", "absolute_error")


def small_targets(dataset: Dataset, threads: int) -> tuple[Array, int]:
    """Regression targets on the host, as [rows, targets] from -1 to 1; and the power of two that they were over."""
    low, high = extremes(dataset.targets, threads)
    exponent = math.frexp(max(-low, high))[1]
    return scaled(to_host(dataset.targets), -exponent).reshape(dataset.rows, -1), exponent


def _check_counts(dataset: Dataset, threads: int) -> None:
    for targets in dataset.target_columns:
        low, high = extremes(targets, threads)
        if low < 0 or high == 0:
            problem = f"it has {low:g}" if low < 0 else "it is all 0"
            raise ValueError(f"criterion='poisson' requires y to be non-negative with a positive sum, but {problem}")


def _ranks(targets: Array) -> Array:
    """For each target, how many are lower."""
    _, codes, counts = np.unique(targets, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts).astype(np.int32)[codes]


def _cart_rule(config: TreeConfig, has_categories: bool) -> Impurity:
    """A Textbook only if the parameters ask something of this table that scikit-learn's CART would not do."""
    entropy, discount_subsets = config.impurity == "entropy", config.in_forest and not config.random_cuts
    impurity = float(config.min_impurity_split or 0)
    textbook = Textbook(
        entropy,
        discount_subsets,
        one_vs_rest=has_categories and config.categorical_split == "one_vs_rest",
        multiway=(has_categories and config.categorical_split == "multiway") or config.gain_ratio,
        gain_ratio=config.gain_ratio,
        min_merit=float(config.min_gain) * MERIT_SLACK,
        min_impurity=(math.sqrt(impurity) if config.impurity == "squared_error" else impurity) * MERIT_SLACK,
    )
    return Impurity(entropy, discount_subsets) if textbook == Textbook(entropy, discount_subsets) else textbook


def tree_rule(dataset: Dataset, config: TreeConfig, threads: int) -> Impurity:
    cart = _cart_rule(config, bool(dataset.schema.categories))
    if not stores_nodes(dataset, config):
        return cart
    if isinstance(cart, Textbook):
        option = "min_impurity_split" if cart.min_impurity else f"categorical_split={config.categorical_split!r}"
        what = "several targets" if dataset.several else f"criterion={config.impurity!r}"
        raise ValueError(f"{option} is not supported with {what}; leave it at its default")
    shared, outputs = (cart.entropy, cart.discount_subsets), len(dataset.target_columns)
    if dataset.classes is not None:
        slots = dataset.targets.astype(np.float64).reshape(-1)
        return Vector(*shared, targets=slots, outputs=outputs, slots=len(dataset.classes), classes=True)
    if poisson := config.impurity == "poisson":
        _check_counts(dataset, threads)
        if not dataset.several:
            return Poisson(*shared)
    targets, exponent = small_targets(dataset, threads)
    flat = np.require(targets, requirements=["C", "W"]).reshape(-1)
    if config.impurity == "absolute_error":
        ranks = np.column_stack([*map(_ranks, targets.T)]).reshape(-1)
        return Median(*shared, targets=flat, ranks=ranks, outputs=outputs, exponent=exponent)
    return Vector(*shared, targets=flat, outputs=outputs, slots=outputs, exponent=exponent, poisson=poisson)
