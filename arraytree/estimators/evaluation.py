"""Reading a booster's arguments for evaluation: its validation sets, and its metrics."""

import inspect
import math
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring, get_scorer_names

from ..data.row_values import RowValues
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend
from ..kernels.objectives import RANKING_LOSS
from ..kernels.objectives.objective import Objective
from ..model.ensemble import Ensemble
from ..train.config import LOSS, Measure, Metric, ValidationSet
from ..train.metrics import kernel_metric, ndcg
from .other_libraries import METRIC_NAMES

# An estimator of a model's rounds, which predicts these [rows, outputs] raw predictions for this X.
Preview = Callable[[Ensemble, Any, Array], BaseEstimator]
_PER_ROW = "sample_weight", "offset", "qid"


class GivenSet(NamedTuple):
    X: Any
    values: RowValues


def read_eval_sets(arguments: dict[str, Any]) -> dict[str, GivenSet]:
    """The validation sets among the arguments of `fit`, by name."""
    sets, X_val = arguments["eval_set"], arguments["X_val"]
    single = RowValues(*(arguments.get(f"{name}_val") for name in RowValues._fields))
    listed = {name: given for name in _PER_ROW if (given := arguments.get(f"{name}_eval_set")) is not None}
    if X_val is not None and sets is not None:
        raise ValueError("X_val is short for an eval_set of one pair, so pass either X_val or eval_set, not both")
    if single.y is None if X_val is not None else any(value is not None for value in single):
        raise ValueError("X_val and y_val must be passed together, and the other _val arguments only with them")
    if sets is None:
        if listed:
            raise ValueError(f"{next(iter(listed))}_eval_set needs eval_set")
        return {} if X_val is None else {"validation_0": GivenSet(X_val, single)}
    if isinstance(sets, list | tuple):
        sets = {f"validation_{number}": pair for number, pair in enumerate(sets)}
    if not isinstance(sets, dict) or not all(
        isinstance(name, str) and isinstance(pair, tuple | list) and len(pair) == 2 for name, pair in sets.items()
    ):
        raise ValueError("eval_set must be a list of (X, y) pairs, such as [(X_val, y_val)], or a dict of them by name")
    for name, given in listed.items():
        if not isinstance(given, list | tuple) or len(given) != len(sets):
            raise ValueError(
                f"{name}_eval_set must be a list with one item for each of the {len(sets)} sets of eval_set"
            )
    return {
        name: GivenSet(X, RowValues(y, **{role: given[number] for role, given in listed.items()}))
        for number, (name, (X, y)) in enumerate(sets.items())
    }


def _by_scorer(scorer: Callable[..., Any], preview: Preview, rows: ValidationSet, _: Backend) -> Measure:
    """The raw predictions spare the scorer a walk through all the trees."""
    targets, classes = to_host(rows.dataset.targets), rows.dataset.classes
    y = targets if classes is None else classes[targets]
    weights = {} if rows.sample_weight is None else {"sample_weight": to_host(rows.sample_weight)}
    return lambda raw, model: float(scorer(preview(model(), rows.X, to_host(raw).T), rows.X, y.copy(), **weights))


def _takes_predictions(function: Callable[..., Any]) -> bool:
    """Whether it is a metric of (y_true, y_pred), and not a scorer of (estimator, X, y)."""
    parameters = inspect.signature(function).parameters.values()
    positional = [own for own in parameters if own.kind <= own.VAR_POSITIONAL]
    if any(own.kind == own.VAR_POSITIONAL or own.name in ("X", "estimator") for own in positional):
        return False
    return sum(own.default is own.empty and own.name != "sample_weight" for own in positional) <= 2


def _is_from_sklearn(function: Callable[..., Any]) -> bool:
    return getattr(function, "__module__", "").startswith("sklearn.metrics")


def _as_scorer(metric: Callable[..., Any], model: Any, X: Any, y: Any, **weights: Any) -> Any:
    """As in XGBoost, a classifier's metric gets probabilities: those of the second class, if there are two.

    scikit-learn's metrics of labels get those instead. They call that argument y_pred, as its log loss once did.
    """
    of_labels = _is_from_sklearn(metric) and "y_pred" in inspect.signature(metric).parameters
    if not hasattr(model, "predict_proba") or (of_labels and "log_loss" not in metric.__name__):
        return metric(y, model.predict(X), **weights)
    probabilities = model.predict_proba(X)
    return metric(y, probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities, **weights)


def _by_function(function: Callable[..., Any], preview: Preview, rows: ValidationSet, backend: Backend) -> Measure:
    """It is first called once the model has trees."""
    parameters = inspect.signature(function).parameters.values()
    if rows.sample_weight is not None and not any(
        own.name == "sample_weight" or own.kind == own.VAR_KEYWORD for own in parameters
    ):
        raise ValueError(
            f"a validation set has sample weights, so the metric {_name_of(function)} must take sample_weight=None"
        )
    scorer = partial(_as_scorer, function) if _takes_predictions(function) else function
    measure = _by_scorer(scorer, preview, rows, backend)
    return lambda raw, model: measure(raw, model) if model().trees else math.nan


def _name_of(metric: Any) -> str:
    """Nothing that differs between two runs, such as an address, gets into the model."""
    if isinstance(metric, str):
        return metric
    if wrapped := re.match(r"make_scorer\((\w+)", repr(metric)):
        return wrapped[1]
    return str(getattr(metric, "__name__", type(metric).__name__))


class MetricReader(NamedTuple):
    """It makes Metrics for one fit."""

    estimator: Any
    objective: Objective
    classes: Array | None
    preview: Preview

    def _of_scorer(self, name: str, scoring: Any) -> Metric:
        if scoring == "loss":
            return LOSS._replace(name=name)
        in_kernels = kernel_metric(scoring, self.objective, self.classes) if isinstance(scoring, str) else None
        return Metric(name, in_kernels or partial(_by_scorer, check_scoring(self.estimator, scoring), self.preview))

    def of_scoring(self, scoring: Any) -> Metric:
        """As in scikit-learn's boosters, it counts the class weights too."""
        metric = self._of_scorer("score" if scoring is None else _name_of(scoring), scoring)
        if (prepare := metric.prepare) is None:
            return metric
        return metric._replace(prepare=lambda rows, on: prepare(rows._replace(sample_weight=rows.dataset.weights), on))

    def _of_item(self, name: str, item: Any) -> Metric:
        if self.objective.loss == RANKING_LOSS and isinstance(item, str) and item != "loss":
            if not (found := re.fullmatch(r"ndcg(?:@([1-9]\d*))?", item)):
                raise ValueError(f"a ranker's eval_metric is 'ndcg', 'ndcg@K', 'loss' or a function, not {item!r}")
            return Metric(name, partial(ndcg, int(found[1] or self.estimator.ndcg_at)))
        if isinstance(item, str) and item != "loss" and item not in get_scorer_names():
            advice = f"use {METRIC_NAMES[item]!r}" if item in METRIC_NAMES else "see sklearn.metrics.get_scorer_names()"
            raise ValueError(f"eval_metric takes 'loss' and scikit-learn's scorer names, but not {item!r}; {advice}")
        if not (isinstance(item, str) or callable(item)):
            raise ValueError(f"eval_metric takes names, scorers and functions, but not {item!r}")
        if isinstance(item, str):
            return self._of_scorer(name, item)
        sign = 1
        if _takes_predictions(item):  # only the names of scikit-learn's own metrics tell whether higher is better
            signs = {"score": 1, "error": -1, "loss": -1, "deviance": -1}
            sign = signs.get(_name_of(item).rpartition("_")[2], 0) * _is_from_sklearn(item)
        return Metric(name, partial(_by_function, item, self.preview), sign)

    def of_eval_metric(self, given: Any, early_stopping: bool) -> list[Metric]:
        if not isinstance(given, dict):
            items = given if isinstance(given, list | tuple) else [given]
            if repeated := [name for name, count in Counter(map(_name_of, items)).items() if count > 1]:
                raise ValueError(f"eval_metric has two metrics named {repeated[0]!r}; pass a dict that names each one")
            given = {_name_of(item): item for item in items}
        if not (metrics := [self._of_item(str(name), item) for name, item in given.items()]):
            raise ValueError("eval_metric is empty; leave it out to evaluate the loss")
        if early_stopping and not metrics[0].sign:
            raise ValueError(
                f"early stopping goes by the first eval_metric, but cannot tell whether a higher {metrics[0].name} is "
                "better; wrap it in sklearn.metrics.make_scorer(..., greater_is_better=...), or put 'loss' first"
            )
        return metrics
