"""Models that must come out the same on a GPU as on the CPU, byte for byte."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .estimators.base import TreeModel
from .estimators.forest import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from .estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .estimators.quantile_forest import RandomForestQuantileRegressor
from .estimators.quinlan import C45Classifier, ID3Classifier
from .estimators.ranker import GradientBoostingRanker
from .estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from .kernels.arrays import to_card, to_host

ROWS = 40_000  # two bootstrap blocks, and several chunks in a node
# The large table goes up in many tiles, needs two groups of columns, and has levels wide enough for both tiers.
LARGE_ROWS, LARGE_COLUMNS = 600_000, 40
QUERY_ROWS = 50


class Case(NamedTuple):
    name: str
    model: TreeModel
    classes: int  # or a ranker's grades of relevance; 0 for regression
    weighted: bool = False
    large: bool = False
    on_card: bool = False  # whether X lies there already
    targets: int = 1
    eval_metric: tuple[str, ...] = ()


SHORT_CASES = [
    Case("forest, weights", RandomForestClassifier(3), 3, weighted=True),
    Case(
        "boosting, mixed trees, early stopping",
        GradientBoostingClassifier(n_estimators=4, early_stopping=True, grow_policy="mixed", random_strength=2),
        2,
    ),
]
CASES = [
    *SHORT_CASES,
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
    Case("forest, balanced samples", RandomForestClassifier(3, class_weight="balanced_subsample"), 2),
    Case("regression forest", RandomForestRegressor(2), 0),
    Case("extra trees", ExtraTreesClassifier(2, max_depth=12), 2),
    Case("regression extra trees", ExtraTreesRegressor(2, max_depth=12), 0),
    Case("monotonic forest", RandomForestClassifier(2, max_depth=8, monotonic_cst=[0, 0, 1, -1, 0, 0]), 2),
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
    Case("tree, two targets", DecisionTreeClassifier(max_depth=4), 3, targets=2),
    Case("Poisson tree", DecisionTreeRegressor(criterion="poisson", max_depth=6), 0),
    Case("absolute error tree", DecisionTreeRegressor(criterion="absolute_error", max_depth=3), 0),
    Case("quantile forest", RandomForestQuantileRegressor(2, max_depth=6), 0),
    Case("boosting, two targets", GradientBoostingRegressor(n_estimators=2), 0, targets=2, eval_metric=("r2",)),
    Case("boosting, metrics", GradientBoostingClassifier(n_estimators=2), 2, eval_metric=("roc_auc", "neg_log_loss")),
    Case("ranker", GradientBoostingRanker(n_estimators=2), 4),
    Case("tree, 200 classes", DecisionTreeClassifier(max_depth=3, max_bins=255), 200),
    Case("large table: forest", RandomForestClassifier(2, max_features=2), 2, large=True),
    Case("large table on the GPU: regression tree", DecisionTreeRegressor(max_depth=5), 0, large=True, on_card=True),
    Case(
        "large table: boosting",
        GradientBoostingRegressor(n_estimators=3, max_depth=13, min_samples_leaf=1),
        0,
        large=True,
    ),
]


def _fingerprint(case: Case, device: str) -> list[bytes]:
    """The trees and predictions for a table with missing values, categories, denormals and an outlier.

    Half of the large table's columns are constant, so that large nodes draw on.
    """
    rng = np.random.default_rng(0)
    rows, columns = (LARGE_ROWS, LARGE_COLUMNS) if case.large else (ROWS, 6)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    X[:, 4] = rng.integers(0, 20, rows)
    y: Any = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] % 3 + rng.standard_normal(rows)
    X[:, 2] *= 1e-41
    X[rng.random(X.shape) < 0.05] = np.nan
    X[:, LARGE_COLUMNS // 2 :] = 0
    y[0] = 1e9
    if case.classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, case.classes) / case.classes))
    elif case.model.criterion == "poisson":
        y = abs(y)
    if case.targets > 1:
        y = np.column_stack([np.roll(y, shift) for shift in range(case.targets)])
    if case.on_card and device != "cpu":
        X = to_card(X, device)
    model = clone(case.model).set_params(device=device, random_state=0, categorical_features=[4])
    more: dict[str, Any] = {"X_val": X, "y_val": y, "eval_metric": case.eval_metric} if case.eval_metric else {}
    if isinstance(model, GradientBoostingRanker):
        more["qid"] = np.arange(rows) // QUERY_ROWS
    model.fit(X, y, rng.lognormal(0, 3, rows) if case.weighted else None, **more)
    predictions = getattr(model, "predict_proba", model.predict)(X)
    arrays = [array for tree in model._trees() for array in tree.arrays]
    arrays += predictions if isinstance(predictions, list) else [predictions]
    arrays += [values for by_metric in model._model.evals_result.values() for values in by_metric.values()]
    return [to_host(array).tobytes() for array in arrays]


def gives_the_cpus_bytes(case: Case, device: str) -> bool:
    return _fingerprint(case, device) == _fingerprint(case, "cpu")


def compare_with_cpu(device: str) -> Iterator[tuple[str, bool]]:
    """Each case's name, and whether the device gave the CPU's bytes."""
    for case in CASES:
        yield case.name, gives_the_cpus_bytes(case, device)


def first_difference(device: str) -> str | None:
    """The short check that `device="auto"` makes before it first uses a card."""
    print(
        f"arraytree: checking {device} against the CPU; if it passes, later runs skip this", file=sys.stderr, flush=True
    )
    differing = next((case for case in SHORT_CASES if not gives_the_cpus_bytes(case, device)), None)
    return differing and f"it did not give the CPU's model ({differing.name})"
