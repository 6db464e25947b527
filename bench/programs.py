"""arraytree and its peers, with the same settings. A peer that is not installed is skipped."""

import pytest

OURS, SKLEARN, ONEDAL, LIGHTGBM, XGBOOST = "arraytree", "scikit-learn", "oneDAL", "LightGBM", "XGBoost"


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
