"""arraytree and its peers, with the same settings and otherwise each at its fastest ordinary ones."""

import contextlib
import io
import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

OURS, ONE_THREAD, OURS_GPU = "arraytree", "arraytree, one thread", "arraytree, GPU"
SKLEARN, ONEDAL, XGBOOST, LIGHTGBM = "scikit-learn", "oneDAL", "XGBoost", "LightGBM"
QUANTISED, CATBOOST, SYMMETRIC = "LightGBM, quantised", "CatBoost, depth-wise", "CatBoost, symmetric"
BINS = 255


class Model(NamedTuple):
    """A booster grows depth-wise to `depth`, or best first to `leaves`. To a booster, one tree is one round."""

    kind: str  # "tree", "forest" or "booster"
    trees: int = 1
    depth: int | None = None
    leaves: int | None = None


class Unavailable(Exception):
    """A program cannot do this work here, which is no fault of the benchmark's."""


def _estimator(module, family, classes):
    return getattr(import_module(module), family + ("Classifier" if classes else "Regressor"))


def _forest(model):
    one_tree = {"max_features": None, "bootstrap": False} if model.kind == "tree" else {}
    return {"n_estimators": model.trees, "max_depth": model.depth, "random_state": 0} | one_tree


def _booster(model):
    return {"learning_rate": 1.0 if model.kind == "tree" else 0.1, "random_state": 0}


def arraytree(model, classes, threads, device="cpu"):
    own = {"max_bins": BINS, "n_jobs": threads, "device": device}
    if model.kind == "tree":
        return _estimator("arraytree", "DecisionTree", classes)(max_depth=model.depth, **own)
    if model.kind == "forest":
        return _estimator("arraytree", "RandomForest", classes)(**_forest(model), **own)
    own |= {"n_estimators": model.trees, "max_depth": model.depth, "max_leaf_nodes": model.leaves}
    own |= {"min_samples_leaf": 1, "min_child_weight": 1, "l2_regularization": 1}  # XGBoost has no least number of rows
    return _estimator("arraytree", "GradientBoosting", classes)(**_booster(model), **own)


def sklearn(model, classes, threads):
    """Its trees and forests do not bin. Its booster takes its threads from OpenMP, and has no least hessian sum."""
    if model.kind == "tree":
        return _estimator("sklearn.tree", "DecisionTree", classes)(max_depth=model.depth, random_state=0)
    if model.kind == "forest":
        return _estimator("sklearn.ensemble", "RandomForest", classes)(n_jobs=threads, **_forest(model))
    own = {"max_iter": model.trees, "max_depth": model.depth, "max_leaf_nodes": model.leaves, "max_bins": BINS}
    own |= {"min_samples_leaf": 1, "l2_regularization": 1, "early_stopping": False}
    return _estimator("sklearn.ensemble", "HistGradientBoosting", classes)(**_booster(model), **own)


def onedal(model, classes, threads):
    import_module("sklearnex").set_config(allow_sklearn_after_onedal=False)  # or predict could fall back unseen
    return _estimator("sklearnex.ensemble", "RandomForest", classes)(max_bins=BINS, n_jobs=threads, **_forest(model))


def cuml(model, classes, threads):
    own = {"n_bins": BINS} | ({"max_features": 1.0} if model.kind == "tree" or not classes else {})
    return _estimator("cuml.ensemble", "RandomForest", classes)(**_forest(model) | own)


def xgboost(model, classes, threads, device="cpu"):
    if device != "cpu" and not import_module("xgboost").build_info().get("USE_CUDA"):
        raise Unavailable("this build has no CUDA; install xgboost in place of xgboost-cpu")
    own = {"n_estimators": model.trees, "max_depth": model.depth or 0, "max_leaves": model.leaves or 0}
    own |= {"grow_policy": "lossguide" if model.leaves else "depthwise", "tree_method": "hist", "max_bin": BINS}
    own |= {"min_child_weight": 1, "reg_lambda": 1, "enable_categorical": True, "n_jobs": threads, "device": device}
    return _estimator("xgboost", "XGB", classes)(**_booster(model), **own)


def lightgbm(model, classes, threads, **own):
    own |= {"n_estimators": model.trees, "max_depth": model.depth or -1, "num_leaves": model.leaves or 2**model.depth}
    own |= {"min_child_samples": 1, "min_child_weight": 1, "reg_lambda": 1, "max_bin": BINS}
    own |= {"n_jobs": threads, "verbose": -1}
    return _estimator("lightgbm", "LGBM", classes)(**_booster(model), **own)


def faster_layout(estimator, X, y):
    """LightGBM starts a fit by timing histograms by row and by column. It advises naming the winner to skip that."""
    with contextlib.redirect_stdout(io.StringIO()) as log:
        estimator.set_params(n_estimators=1, num_leaves=2, verbose=1).fit(X, y)
    return {f"force_{way}_wise": True for way in ("row", "col") if f"Auto-choosing {way}-wise" in log.getvalue()}


def catboost(model, classes, threads, **own):
    """As its guide to speed advises: plain boosting, one step a leaf, one-hot categories and no pairs of them."""
    own |= {"iterations": model.trees, "depth": model.depth, "border_count": BINS - 1, "l2_leaf_reg": 1}
    own |= {"boosting_type": "Plain", "leaf_estimation_iterations": 1, "bootstrap_type": "No", "random_strength": 0}
    own |= {"one_hot_max_size": 255, "max_ctr_complexity": 1}
    own |= {"thread_count": threads, "allow_writing_files": False, "logging_level": "Silent"}
    return _estimator("catboost", "CatBoost", classes)(**_booster(model), **own)


class Program(NamedTuple):
    module: str
    make: Callable  # (model, classes, threads) -> an estimator
    gpu: bool = False
    same_kind: bool = True  # its trees are of our kind, so its time is one to beat
    one_thread: bool = False
    tune: Callable | None = None  # (estimator, X, y) -> faster settings for this table, found outside the time

    @property
    def ours(self):
        return self.module == "arraytree"

    def readable(self, X, model):
        """X in the form that the program reads best. A frame comes with its text as pandas' categories."""
        if not hasattr(X, "select_dtypes"):
            return X
        codes = {name: X[name].cat.codes for name in X.select_dtypes("category")}
        if self.module == "catboost":  # it refuses a missing category
            return X.assign(**{name: own.astype("category") for name, own in codes.items()})
        if self.module == "sklearn" and model.kind == "booster":  # it refuses more categories than bins
            return X.assign(**{name: own for name, own in codes.items() if len(X[name].cat.categories) > BINS})
        if self.module not in ("sklearn", "sklearnex", "cuml"):
            return X
        X = np.ascontiguousarray(X.assign(**codes), np.float32)
        if self.module != "sklearn" and np.isnan(X).any():
            raise Unavailable("it takes no missing numbers")
        return X

    def fit_options(self, X):
        if self.module != "catboost" or isinstance(X, np.ndarray):
            return {}
        return {"cat_features": list(X.select_dtypes("category"))}

    def predictor(self, fitted, threads):
        if self.module == "catboost":
            return partial(fitted.predict, thread_count=threads)
        if hasattr(fitted, "n_jobs") and fitted.n_jobs != threads:
            fitted.set_params(n_jobs=threads)
        return fitted.predict

    def require_no_fallback(self, fitted):
        """Two of the peers hand the work to something else without raising."""
        if self.module == "sklearnex" and not hasattr(fitted, "_onedal_estimator"):
            raise RuntimeError("oneDAL fell back on scikit-learn; SKLEARNEX_VERBOSE=DEBUG says why")
        if self.module == "xgboost" and self.gpu:
            settings = json.loads(fitted.get_booster().save_config())
            if settings["learner"]["generic_param"]["device"] == "cpu":
                raise Unavailable("it found no GPU, and fell back on the CPU")


PROGRAMS = {
    OURS: Program("arraytree", arraytree),
    ONE_THREAD: Program("arraytree", arraytree, one_thread=True),
    SKLEARN: Program("sklearn", sklearn),
    ONEDAL: Program("sklearnex", onedal),
    XGBOOST: Program("xgboost", xgboost),
    LIGHTGBM: Program("lightgbm", lightgbm, tune=faster_layout),
    QUANTISED: Program("lightgbm", partial(lightgbm, use_quantized_grad=True), tune=faster_layout),
    CATBOOST: Program("catboost", partial(catboost, grow_policy="Depthwise")),
    SYMMETRIC: Program("catboost", catboost, same_kind=False),
}
_ON_GPU = {  # a program -> its GPU modes
    OURS: {OURS_GPU: Program("arraytree", partial(arraytree, device="cuda"), gpu=True)},
    ONEDAL: {"cuML, GPU": Program("cuml", cuml, gpu=True)},
    XGBOOST: {"XGBoost, GPU": Program("xgboost", partial(xgboost, device="cuda"), gpu=True)},
    LIGHTGBM: {
        "LightGBM, CUDA": Program("lightgbm", partial(lightgbm, device_type="cuda"), gpu=True),
        "LightGBM, OpenCL": Program("lightgbm", partial(lightgbm, device_type="gpu"), gpu=True),
    },
} | {
    name: {f"{name}, GPU": PROGRAMS[name]._replace(make=partial(PROGRAMS[name].make, task_type="GPU"), gpu=True)}
    for name in (CATBOOST, SYMMETRIC)
}
PROGRAMS |= {name: program for modes in _ON_GPU.values() for name, program in modes.items()}


def gpu_modes(names):
    """Of these programs. cuML stands in for oneDAL, as the forest to beat."""
    return tuple(mode for name in names for mode in _ON_GPU.get(name, ()))
