"""The values that each parameter may take, and refusing any other by name."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..kernels.contract import MAX_BINS
from ..train.recipe import GROW_POLICIES
from ..train.split_params import UNLIMITED
from .other_libraries import advice_on_value

AllowedValues = dict[str, tuple[Callable[[Any], Any], str]]  # each parameter's test, and what to say if it fails


def is_whole(value: Any, least: int, most: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def is_amount(value: Any, most: float = math.inf) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= most


def is_share(value: Any, most: float = 1.0) -> bool:
    return is_amount(value, most) and not isinstance(value, Integral) and value > 0


def is_among(value: Any, *options: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def are_quantiles(values: Any, closed: bool = False) -> bool:
    """One or a list of them, between 0 and 1."""
    listed = values if isinstance(values, list | tuple) or np.ndim(values) == 1 else [values]
    return len(listed) > 0 and all(is_amount(v, 1) and (closed or 0 < v < 1) for v in listed)


def _are_rising_quantiles(values: Any) -> bool:
    return are_quantiles(values) and bool((np.diff(np.ravel(values)) > 0).all())


def _are_groups(groups: Any) -> bool:
    listed = isinstance(groups, list | tuple)
    return listed and all(isinstance(group, list | tuple | set | frozenset | range | np.ndarray) for group in groups)


# A family of estimators that takes less narrows these in its own `_allowed`.
_RULES: AllowedValues = {
    "n_estimators": (lambda v: is_whole(v, 1) or is_among(v, "auto"), "an int of 1 or more, or 'auto'"),
    "splitter": (lambda v: is_among(v, "best", "random"), "'best' or 'random'"),
    "max_depth": (lambda v: v is None or is_whole(v, 1), "None or an int of 1 or more"),
    "min_samples_split": (lambda v: is_whole(v, 2) or is_share(v), "an int of 2 or more, or a float in (0, 1]"),
    "min_samples_leaf": (
        lambda v: is_whole(v, 1) or (is_share(v) and v < 1),
        "an int of 1 or more, or a float in (0, 1)",
    ),
    "min_weight_fraction_leaf": (lambda v: is_amount(v, 0.5), "a float in [0, 0.5]"),
    "max_features": (
        lambda v: is_among(v, "sqrt", "log2", None) or is_whole(v, 1) or is_share(v),
        "'sqrt', 'log2', None, an int of 1 or more, or a float in (0, 1]",
    ),
    "max_leaf_nodes": (lambda v: v is None or is_whole(v, 2), "None or an int of 2 or more"),
    "min_impurity_decrease": (is_amount, "a float of 0 or more"),
    "min_impurity_split": (lambda v: v is None or is_amount(v), "None or a float of 0 or more"),
    "min_loss_decrease": (is_amount, "a float of 0 or more"),
    "min_gain": (is_amount, "a float of 0 or more"),
    "categorical_split": (
        lambda v: is_among(v, "subset", "one_vs_rest", "multiway"),
        "'subset', 'one_vs_rest' or 'multiway'",
    ),
    "ccp_alpha": (lambda v: is_amount(v) or is_among(v, "cv"), "a float of 0 or more, or 'cv'"),
    "ccp_risk": (lambda v: is_among(v, "impurity", "error"), "'impurity' or 'error'"),
    "cv": (
        lambda v: is_whole(v, 2) or (not isinstance(v, str) and (hasattr(v, "split") or np.iterable(v))),
        "an int of 2 or more, a splitter, or a list of (train, test) rows",
    ),
    "confidence": (lambda v: is_share(v, 0.5) and v >= 1e-300, "a float in (0, 0.5]"),
    "prune": (is_flag, "True or False"),
    "subtree_raising": (is_flag, "True or False"),
    "bootstrap": (is_flag, "True or False"),
    "warm_start": (is_flag, "True or False"),
    "oob_score": (lambda v: is_flag(v) or callable(v), "True, False or a function of (y_true, y_pred)"),
    "max_samples": (
        lambda v: v is None or is_whole(v, 1) or is_share(v, UNLIMITED),
        "None, an int of 1 or more, or a float above 0",
    ),
    "max_bins": (
        lambda v: is_among(v, "auto", None) or is_whole(v, 2, MAX_BINS),
        f"'auto', None or an int from 2 to {MAX_BINS}",
    ),
    "n_jobs": (lambda v: v is None or (is_whole(v, -UNLIMITED) and v != 0), "None or an int other than 0"),
    "verbose": (lambda v: is_flag(v) or is_whole(v, 0), "a boolean or an int of 0 or more"),
    "max_iter": (lambda v: is_whole(v, 1), "an int of 1 or more"),
    "learning_rate": (lambda v: is_amount(v, 1e6), "a float from 0 to 1e6"),
    "grow_policy": (lambda v: is_among(v, *GROW_POLICIES), "'depthwise', 'symmetric' or 'mixed'"),
    "path_smooth": (lambda v: is_amount(v, 1e300), "a float of 0 or more"),
    "random_strength": (lambda v: is_amount(v, 1e6), "a float from 0 to 1e6"),
    "subsample": (lambda v: is_amount(v, 1) and v > 0, "a float in (0, 1]"),
    "colsample_bytree": (lambda v: is_amount(v, 1) and v > 0, "a float in (0, 1]"),
    "alpha": (_are_rising_quantiles, "a float in (0, 1), or a rising list of them"),
    "quantile": (lambda v: v is None or _are_rising_quantiles(v), "None, a float in (0, 1), or a rising list of them"),
    "default_quantiles": (
        lambda v: is_among(v, "mean") or are_quantiles(v, closed=True),
        "a float in [0, 1], a list of them, or 'mean'",
    ),
    "tweedie_power": (lambda v: is_amount(v, 2) and 1 < v < 2, "a float in (1, 2): 1 is loss='poisson', and 2 'gamma'"),
    "ndcg_at": (lambda v: is_whole(v, 1), "an int of 1 or more"),
    "min_child_weight": (is_amount, "a float of 0 or more"),
    "l1_regularization": (is_amount, "a float of 0 or more"),
    "l2_regularization": (is_amount, "a float of 0 or more"),
    "early_stopping": (lambda v: is_flag(v) or is_among(v, "auto"), "'auto', True or False"),
    "scoring": (lambda v: v is None or isinstance(v, str) or callable(v), "'loss', None, a scorer or its name"),
    "validation_fraction": (
        lambda v: v is None or is_whole(v, 1) or (is_share(v) and v < 1),
        "None, an int of 1 or more, or a float in (0, 1)",
    ),
    "n_iter_no_change": (lambda v: v is None or is_whole(v, 1), "None or an int of 1 or more"),
    "tol": (lambda v: v is None or is_amount(v), "a float of 0 or more"),
    "init": (lambda v: is_among(v, None, "zero") or hasattr(v, "fit"), "None, 'zero' or an estimator"),
    "interaction_cst": (
        lambda v: is_among(v, None, "pairwise", "no_interactions") or _are_groups(v),
        "None, 'pairwise', 'no_interactions', or a list of groups of features",
    ),
}


def or_auto(names: Iterable[str]) -> AllowedValues:
    """The usual rules for these parameters, which may also be "auto"."""

    def widened(test: Callable[[Any], Any], text: str) -> tuple[Callable[[Any], Any], str]:
        return lambda v: is_among(v, "auto") or test(v), f"'auto', {text}"

    return {name: widened(*_RULES[name]) for name in names}


def check_parameters(parameters: dict[str, Any], owner: str, own_rules: AllowedValues | None = None) -> None:
    rules = _RULES | (own_rules or {})
    for name, value in parameters.items():
        if name in rules and not rules[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {rules[name][1]}. Got {value!r} instead."
                + advice_on_value(name, value)
            )


def check_choice(name: str, value: Any, options: tuple[str, ...], owner: str) -> None:
    if not is_among(value, *options):
        advised = " or ".join(repr(option) for option in options if option != "deprecated")
        raise ValueError(
            f"{name}={value!r} is unknown in {owner}, which takes {advised}.{advice_on_value(name, value)}"
        )


def read_criterion(criterion: Any, meanings: dict[str, str], owner: str) -> str:
    check_choice("criterion", criterion, tuple(meanings), owner)
    return meanings[criterion]
