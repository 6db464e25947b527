"""What XGBoost, LightGBM and CatBoost call our parameters and metrics, so that an error can give our spelling."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

# Each advice, and the names that get it. Its first word is our parameter, which the estimator at hand must have.
_ADVICE = {
    "n_estimators": "num_boost_round num_iterations num_iteration num_round num_rounds num_trees iterations max_iter",
    "max_iter": "n_estimators num_boost_round num_iterations num_round num_rounds num_trees iterations",
    "learning_rate": "eta shrinkage_rate",
    "max_depth": "depth",
    "max_leaf_nodes": "num_leaves max_leaves",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data",
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian",
    "min_impurity_decrease (divide the value by the number of rows)": "gamma min_split_loss min_split_gain "
    "min_gain_to_split",
    "l2_regularization": "reg_lambda lambda lambda_l2 l2_leaf_reg",
    "l1_regularization": "reg_alpha lambda_l1 alpha",
    "subsample": "bagging_fraction bagging_temperature",
    "subsample (alone: rows are drawn again in every round)": "subsample_freq bagging_freq",
    "max_samples": "subsample bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "max_features (as a float)": "colsample_bynode feature_fraction_bynode colsample_bylevel rsm colsample_bytree "
    "feature_fraction",
    "max_bins": "max_bin border_count",
    "max_bins (splits are always found from histograms; None is exact)": "tree_method",
    "loss": "objective loss_function",
    "alpha (with loss='quantile')": "quantile_alpha quantile",
    "quantile (with loss='quantile')": "quantile_alpha alpha",
    "tweedie_power": "tweedie_variance_power",
    "ndcg_at": "eval_at ndcg_eval_at lambdarank_truncation_level",
    "class_weight (such as {0: 1, 1: w}, or 'balanced')": "scale_pos_weight is_unbalance class_weights "
    "auto_class_weights",
    "monotonic_cst": "monotone_constraints monotonic_constraints",
    "interaction_cst": "interaction_constraints",
    "categorical_features (text and categorical dtypes need no setting)": "categorical_feature cat_features "
    "enable_categorical feature_types",
    "n_iter_no_change": "early_stopping_rounds early_stopping_round od_wait",
    "scoring (or pass eval_metric to fit)": "eval_metric metric custom_metric",
    "init": "base_score boost_from_average",
    "grow_policy": "boosting_type boosting booster",
    "random_state": "seed random_seed",
    "n_jobs": "nthread num_threads thread_count",
    "verbose": "verbosity silent logging_level",
    "device (such as 'cuda')": "device_type task_type gpu_id",
}
_FIT_ADVICE = {
    "offset": "base_margin init_score baseline",
    "offset_eval_set": "base_margin_eval_set eval_init_score",
    "sample_weight_eval_set": "eval_sample_weight",
    "eval_set (as a dict of the pairs by name)": "eval_names evals",
    "qid (the query of each row, not the queries' sizes)": "group group_id",
    "qid_eval_set": "eval_qid eval_group",
    "monitor": "callbacks",
}
_WARM_START = {"warm_start": "xgb_model init_model"}
_METRICS = {
    "neg_root_mean_squared_error": "rmse l2_root RMSE",
    "neg_mean_squared_error": "l2 mse",
    "neg_mean_absolute_error": "l1 mae MAE",
    "neg_mean_absolute_percentage_error": "mape MAPE",
    "neg_mean_poisson_deviance": "poisson poisson-nloglik Poisson",
    "neg_mean_gamma_deviance": "gamma gamma-deviance gamma_deviance",
    "neg_log_loss": "logloss log_loss mlogloss binary_logloss multi_logloss Logloss MultiClass",
    "accuracy": "error merror binary_error multi_error Accuracy",
    "roc_auc": "auc AUC",
    "average_precision": "aucpr PRAUC",
}
_LOSSES = {
    "log_loss": "binary multiclass binary:logistic multi:softprob multi:softmax Logloss MultiClass",
    "squared_error": "regression l2 mse reg:squarederror RMSE",
    "absolute_error": "regression_l1 l1 mae reg:absoluteerror MAE",
    "quantile": "reg:quantileerror Quantile",
    "poisson": "count:poisson Poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie Tweedie",
}
METRIC_NAMES = {theirs: ours for ours, names in _METRICS.items() for theirs in names.split()}
# Values that mean something in the other libraries, and are refused here.
_VALUES: dict[tuple[str, Any], str] = {
    **{("loss", theirs): f"loss={ours!r}" for ours, names in _LOSSES.items() for theirs in names.split()},
    **{("max_depth", value): "max_depth=None for no limit" for value in (-1, 0)},
    ("max_leaf_nodes", 0): "max_leaf_nodes=None for no limit",
    ("verbose", -1): "verbose=0 for silence",
    ("n_jobs", 0): "n_jobs=None for every core",
    ("grow_policy", "lossguide"): "max_leaf_nodes to grow best first",
    ("grow_policy", "Lossguide"): "max_leaf_nodes to grow best first",
    ("grow_policy", "Depthwise"): "grow_policy='depthwise'",
    ("grow_policy", "SymmetricTree"): "grow_policy='symmetric'",
}


def advice_on_value(name: str, value: Any) -> str:
    """A sentence to end an error with, if the value is another library's."""
    advice = _VALUES.get((name, value)) if isinstance(value, int | str) else None
    return f" Use {advice}." if advice else ""


def _ours_for(name: str, table: dict[str, str], known: Iterable[str]) -> str | None:
    return next((ours for ours, names in table.items() if name in names.split() and ours.split()[0] in known), None)


def advice_on_name(name: str, parameters: list[str]) -> str:
    """The end of an error about a name that is not among an estimator's parameters."""
    if ours := _ours_for(name, _ADVICE, parameters):
        return f"; use {ours}"
    if close := difflib.get_close_matches(name, parameters, 1, 0.8):
        return f"; did you mean {close[0]!r}?"
    return f"; its parameters are {', '.join(parameters)}"


def with_advice(method: Callable[..., Any]) -> Callable[..., Any]:
    """A constructor or a `fit` whose TypeError for an unknown keyword gives our spelling. It keeps its signature."""
    known = list(inspect.signature(method).parameters)[1:]

    @wraps(method)
    def call(self: Any, *arguments: Any, **named: Any) -> Any:
        if (name := next((name for name in named if name not in known), None)) is None:
            return method(self, *arguments, **named)
        if method.__name__ != "fit":
            advice = advice_on_name(name, known)
        elif ours := _ours_for(name, _FIT_ADVICE, known):
            advice = f"; use {ours}"
        else:
            parameters = list(self.get_params(deep=False))
            ours = name if name in parameters else _ours_for(name, _ADVICE | _WARM_START, parameters)
            advice = f"; give the constructor {ours}" if ours else advice_on_name(name, known)
        raise TypeError(
            f"{type(self).__name__}.{method.__name__}() got an unexpected keyword argument {name!r}{advice}"
        )

    return call
