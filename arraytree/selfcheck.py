"""Small models that must come out the same on a GPU as on the CPU, byte for byte."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .estimators.base import TreeModel
from .estimators.forest import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from .estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .estimators.quinlan import C45Classifier, ID3Classifier
from .estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

ROWS = 40_000  # two bootstrap blocks, and nodes of every tier


class Case(NamedTuple):
    name: str
    model: TreeModel
    classes: int  # 0 for regression
    weighted: bool = False


CASES = [
    Case("tree, Gini", DecisionTreeClassifier(), 2),
    Case("tree, entropy, 7 classes", DecisionTreeClassifier(criterion="entropy", min_samples_leaf=3), 7),
    Case("tree, 40 classes, weights", DecisionTreeClassifier(max_depth=6), 40, weighted=True),
    Case("regression tree, two-byte bins", DecisionTreeRegressor(max_bins=1_000, max_depth=9), 0),
    Case("best-first regression tree, weights", DecisionTreeRegressor(max_leaf_nodes=50), 0, weighted=True),
    Case(
        "regression tree, one category against the rest",
        DecisionTreeRegressor(categorical_split="one_vs_rest", max_depth=8),
        0,
    ),
    Case("ID3, gain ratio", ID3Classifier("gain_ratio", max_bins=255, max_depth=10), 3),
    Case("C4.5", C45Classifier(max_bins=255, max_depth=10), 2),
    Case("forest, weights", RandomForestClassifier(3), 3, weighted=True),
    Case("forest, balanced samples", RandomForestClassifier(3, class_weight="balanced_subsample"), 2),
    Case("regression forest", RandomForestRegressor(2), 0),
    Case("extra trees", ExtraTreesClassifier(2, max_depth=12), 2),
    Case("regression extra trees", ExtraTreesRegressor(2, max_depth=12), 0),
    Case("monotonic forest", RandomForestClassifier(2, max_depth=8, monotonic_cst=[0, 0, 1, -1, 0, 0]), 2),
    Case("boosting, early stopping", GradientBoostingClassifier(n_estimators=4, early_stopping=True), 2),
    Case(
        "boosting, 3 classes, samples",
        GradientBoostingClassifier(n_estimators=2, subsample=0.6, colsample_bytree=0.7),
        3,
    ),
    Case(
        "boosting, Huber, weights",
        GradientBoostingRegressor(loss="huber", n_estimators=2, max_leaf_nodes=9),
        0,
        weighted=True,
    ),
]


def _fingerprint(case: Case, device: str, rows: int) -> list[bytes]:
    """The trees and predictions for a table with missing values, categories, denormals and an outlier."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 6), dtype=np.float32)
    X[:, 4] = rng.integers(0, 20, rows)
    y: Any = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] % 3 + rng.standard_normal(rows)
    X[:, 2] *= 1e-41
    X[rng.random(X.shape) < 0.05] = np.nan
    y[0] = 1e9
    if case.classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, case.classes) / case.classes))
    model = clone(case.model).set_params(device=device, random_state=0, categorical_features=[4])
    model.fit(X, y, rng.lognormal(0, 3, rows) if case.weighted else None)
    predictions = model.predict_proba(X) if case.classes else model.predict(X)
    return [array.tobytes() for tree in model._trees() for array in tree.arrays] + [predictions.tobytes()]


def compare_with_cpu(device: str) -> Iterator[tuple[str, bool]]:
    """Each case's name, and whether the device gave the CPU's bytes."""
    for case in CASES:
        yield case.name, _fingerprint(case, device, ROWS) == _fingerprint(case, "cpu", ROWS)
