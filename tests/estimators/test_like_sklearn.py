import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from estimators.peers import peer_of
from samples import (
    BOOSTERS,
    FORESTS,
    QUINLAN,
    TREES,
    exact_weights,
    mixed,
    model_bytes,
    numeric,
    shared_file,
    small,
    target_for,
)
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import arraytree


def failures_of_sklearns_own(estimator):
    if type(estimator) in BOOSTERS[:2]:
        reason = "min_samples_leaf counts rows, not their weights"
    elif getattr(estimator, "bootstrap", False):
        reason = "a bootstrap of weighted rows draws fewer times than one of repeated rows"
    else:
        return {}
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks(
    [small(kind, 5) for kind in TREES + QUINLAN + FORESTS] + [small(kind, 30) for kind in BOOSTERS],
    expected_failed_checks=failures_of_sklearns_own,
)
def test_estimator_checks(estimator, check):
    check(estimator)


OTHER_VALUES = {
    "n_estimators": 3,
    "splitter": "random",
    "max_depth": 4,
    "min_samples_split": 0.05,
    "min_samples_leaf": 0.01,
    "min_weight_fraction_leaf": 0.01,
    "max_features": "log2",
    "random_state": 1,
    "max_leaf_nodes": 9,
    "min_impurity_decrease": 1e-4,
    "class_weight": "balanced",
    "ccp_alpha": 1e-4,
    "monotonic_cst": [0, 0, 1, 0, 0],
    "bootstrap": True,
    "oob_score": True,
    "n_jobs": -1,
    "verbose": 1,
    "warm_start": True,
    "max_samples": 0.5,
}


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_takes_every_argument_of_sklearns_constructor(kind):
    theirs, ours = inspect.signature(peer_of(kind)).parameters, inspect.signature(kind).parameters
    assert [(p.name, p.default, p.kind) for p in theirs.values()] == [
        (p.name, p.default, p.kind) for p in ours.values() if p.name in theirs
    ]
    values = OTHER_VALUES | {"criterion": "log_loss" if "class_weight" in theirs else "squared_error"}
    X, score = numeric(300)
    y = target_for(kind, score, 2)
    assert kind(**{name: values[name] for name in theirs}).fit(X, y).score(X, y) > 0


@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 4},
        {"min_samples_leaf": 40},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"min_impurity_decrease": 0.008},
        {"max_leaf_nodes": 15},
        {"ccp_alpha": 0.01},
    ],
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_a_tree_without_ties_is_sklearns(criterion, rule):
    kind = TREES[criterion == "squared_error"]
    X, score = numeric(2_000)
    X[::9, 1] = np.nan
    y, weights = target_for(kind, score), exact_weights(2_000)
    settings = {"criterion": criterion, "min_samples_leaf": 12} | rule  # in tiny nodes, many splits tie
    ours, theirs = (make(**settings).fit(X, y, weights) for make in (kind, peer_of(kind)))
    new = numeric(500, seed=1)[0]
    new[::5, 1:3] = np.nan
    predict = "predict" if criterion == "squared_error" else "predict_proba"
    np.testing.assert_allclose(getattr(ours, predict)(new), getattr(theirs, predict)(new), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert (ours.decision_path(new).sum(axis=1) == theirs.decision_path(new).sum(axis=1)).all()
    for name in ("impurity", "threshold", "n_node_samples", "weighted_n_node_samples", "feature", "value"):
        mine, reference = getattr(ours.tree_, name), getattr(theirs.tree_, name)
        assert mine.shape == reference.shape
        np.testing.assert_allclose(np.sort(mine, axis=None), np.sort(reference, axis=None), atol=1e-11)


def test_code_for_sklearns_tree_walks_ours():
    X, score = numeric(300)
    model = arraytree.DecisionTreeRegressor(max_depth=5).fit(X, score)
    tree = model.tree_
    for row, leaf in zip(X, model.apply(X), strict=True):
        node = 0
        while tree.children_left[node] != -1:
            left = row[tree.feature[node]] <= tree.threshold[node]
            node = (tree.children_left if left else tree.children_right)[node]
        assert node == leaf
    assert tree.predict(X)[:, 0].tolist() == model.predict(X, check_input=False).tolist()
    for array in (tree.threshold, tree.children_left, tree.value):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert sklearn.tree.export_graphviz(model).count("->") == tree.node_count - 1


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}])
def test_class_weight_is_sklearns(class_weight):
    X, score = numeric(1_000)
    y, weights = np.digitize(score, [0, 1.5]), np.random.default_rng(0).uniform(0.5, 2, 1_000)
    ours, theirs = (
        make(max_depth=3, class_weight=class_weight).fit(X, y, weights) for make in (TREES[0], peer_of(TREES[0]))
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("kind", TREES + FORESTS + BOOSTERS)
def test_pickle_and_clone(kind):
    X, score = mixed(200)
    y = target_for(kind, score)
    model = small(kind).fit(X, y)
    size = len(pickle.dumps(model))
    expected = model.predict(X)
    assert len(pickle.dumps(model)) < size + 200, "what prediction caches is not pickled"
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == expected.tolist()
    assert model_bytes(clone(model).fit(X, y)) == model_bytes(model)


def test_grid_search_over_a_pipeline():
    X, score = numeric(600)
    pipeline = make_pipeline(StandardScaler(), small(arraytree.RandomForestRegressor, 10))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, 8]}, cv=3).fit(X, score)
    assert search.best_params_ == {"randomforestregressor__max_depth": 8}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"criterion": "mae"}, "'mae' is unknown"),
        ({"criterion": "gini"}, "'gini' is unknown"),
        ({"n_estimators": "auto"}, "'auto' is for boosting"),
        ({"ccp_alpha": "cv"}, "'cv' is for single trees"),
        ({"max_depth": 0}, "max_depth"),
        ({"max_features": 1.5}, "max_features"),
        ({"min_samples_split": 1}, "min_samples_split"),
        ({"max_bins": 70_000}, "max_bins"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"device": "tpu"}, "device"),
        ({"categorical_features": ["nope"]}, "categorical_features.*'nope'"),
        ({"bootstrap": False, "oob_score": True}, "oob_score"),
        ({"bootstrap": False, "max_samples": 5}, "max_samples"),
    ],
)
def test_refuses_a_parameter_by_name(parameters, message):
    with pytest.raises(ValueError, match=message):
        arraytree.RandomForestRegressor(**parameters).fit(*numeric(20))


LARGE_TABLES = [
    pytest.param(name, marks=pytest.mark.slow) for name in ("adult", "california", "diamonds", "fars", "flights")
]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["letter", "penguins", "titanic", *LARGE_TABLES])
def test_a_default_forest_scores_as_well_as_sklearns(name):
    X = pd.read_parquet(shared_file(f"real/{name}.parquet"))
    y, coded = X.pop("target"), X.copy()
    for column in X.select_dtypes(exclude="number"):
        coded[column] = X[column].astype("category").cat.codes.replace(-1, np.nan)
    kind, few = FORESTS[name in ("california", "diamonds")], len(X) < 5_000
    gaps = []
    for seed in range(5 if few else 1):
        train, test = train_test_split(np.arange(len(X)), random_state=seed)
        ours = kind(random_state=0).fit(X.iloc[train], y[train]).score(X.iloc[test], y[test])
        peer = peer_of(kind)(random_state=0, n_jobs=-1).fit(coded.iloc[train], y[train])
        gaps.append(peer.score(coded.iloc[test], y[test]) - ours)
    assert np.mean(gaps) <= (0.02 if few else 0.005)


@pytest.mark.parametrize("kind", TREES + QUINLAN + FORESTS + BOOSTERS)
def test_routed_weights_reach_fit(kind):
    X = np.random.default_rng(0).normal(size=(90, 3))
    y, weights = (X[:, 0] > X[:, 1]).astype(int), np.arange(90) % 4
    model = small(kind, 3).set_params(random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model).set_fit_request(sample_weight=True)).fit(X, y, sample_weight=weights)
        np.testing.assert_array_equal(routed.predict(X), model.fit(X, y, weights).predict(X))
    assert model_bytes(routed[0]) == model_bytes(model) != model_bytes(clone(model).fit(X, y))
