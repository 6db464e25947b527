"""arraytree and its peers, with the same settings. A peer that is not installed is skipped."""

import pytest

OURS, SKLEARN, ONEDAL, LIGHTGBM, XGBOOST = "arraytree", "scikit-learn", "oneDAL", "LightGBM", "XGBoost"
QUANTISED = "LightGBM, quantised"


def forest(program, classes, threads, **settings):
    module = {OURS: "arraytree", SKLEARN: "sklearn.ensemble", ONEDAL: "sklearnex.ensemble"}[program]
    kind = getattr(pytest.importorskip(module), "RandomForestClassifier" if classes else "RandomForestRegressor")
    own = {OURS: {"device": "cpu"}, SKLEARN: {}, ONEDAL: {"max_bins": 255}}[program]
    return kind(n_jobs=threads, random_state=0, **own | settings)


def one_tree(program, depth, threads):
    if program == OURS:
        return pytest.importorskip("arraytree").DecisionTreeClassifier(max_depth=depth, n_jobs=threads, device="cpu")
    if program == SKLEARN:
        return pytest.importorskip("sklearn.tree").DecisionTreeClassifier(max_depth=depth, random_state=0)
    if program == ONEDAL:
        return forest(ONEDAL, 2, threads, n_estimators=1, max_depth=depth, max_features=None, bootstrap=False)
    one_round = {"n_estimators": 1, "max_depth": depth, "n_jobs": threads}
    if program == LIGHTGBM:
        return pytest.importorskip("lightgbm").LGBMClassifier(num_leaves=2**depth, verbose=-1, **one_round)
    return pytest.importorskip("xgboost").XGBClassifier(tree_method="hist", **one_round)


def booster(program, classes, threads, depth=None, leaves=None):
    """Depth-wise to `depth`, or best first to `leaves`. XGBoost has no least number of rows, so none has."""
    task = "Classifier" if classes else "Regressor"
    shared = {"n_estimators": 100, "learning_rate": 0.1, "min_child_weight": 1, "n_jobs": threads, "random_state": 0}
    if program == OURS:
        own = {"max_depth": depth, "max_leaf_nodes": leaves, "min_samples_leaf": 1, "device": "cpu"}
        return getattr(pytest.importorskip("arraytree"), f"GradientBoosting{task}")(l2_regularization=1, **own | shared)
    if program == XGBOOST:
        own = {
            "max_depth": depth or 0,
            "max_leaves": leaves or 0,
            "grow_policy": "lossguide" if leaves else "depthwise",
        }
        return getattr(pytest.importorskip("xgboost"), f"XGB{task}")(
            reg_lambda=1, enable_categorical=True, **own | shared
        )
    own = {"max_depth": depth or -1, "num_leaves": leaves or 2**depth, "min_child_samples": 1, "verbose": -1}
    kind = getattr(pytest.importorskip("lightgbm"), f"LGBM{task}")
    return kind(reg_lambda=1, use_quantized_grad=program == QUANTISED, **own | shared)
