"""SHAP interaction values against their definition, against the `shap` package, and at the extremes."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import BOOSTERS, EVERY, FORESTS, QUINLAN, TREES, mixed, numeric, several_targets, small, target_for
from scipy import sparse
from shapley_oracle import awkward_rows, coded, interactions_by_definition, tree_explainer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import arraytree
from arraytree import C45Classifier, DecisionTreeRegressor, shap_interaction_values, shap_values
from arraytree.explain import shapley_interactions, shapley_layout
from arraytree.kernels.host import shapley_pairs

FEW = ["a", "b", "c", "kind", "flag"]


def assert_consistent(model, X, atol=1e-12):
    """Symmetric, and adding up to the SHAP values."""
    found, values = shap_interaction_values(model, X), shap_values(model, X)[0]
    assert found.shape == (*X.shape, *values.shape[1:])
    assert_array_equal(found, found.swapaxes(1, 2))
    assert_allclose(found.sum(axis=2), values, rtol=0, atol=atol)
    return found


def assert_as_defined(model, X, atol=1e-12):
    found, rows = assert_consistent(model, X, atol), coded(model, X)
    each = np.array([[interactions_by_definition(tree, row) for row in rows] for tree in model._trees()])
    if hasattr(model, "learning_rate"):  # a round's trees, or its one tree's slots, are the outputs
        by_round = each.reshape(*model.estimators_.shape, *each.shape[1:])
        expected = model._model.learning_rates[0] * np.concatenate(by_round.sum(axis=0), axis=-1)
    else:
        expected = each.mean(axis=0)
    assert_allclose(found.reshape(expected.shape), expected, rtol=0, atol=atol)
    assert np.abs(np.triu(np.moveaxis(expected, 3, 0), 1)).max() > 1e-4


@pytest.mark.parametrize(
    ("kind", "parameters", "classes"),
    [(kind, {}, 3) for kind in EVERY]
    + [(kind, {}, 2) for kind in (TREES[0], QUINLAN[1], FORESTS[0], BOOSTERS[0])]
    + [(BOOSTERS[1], {"grow_policy": "symmetric"}, 3)]
    + [(kind, {"categorical_split": "multiway"}, 3) for kind in TREES],
)
def test_every_estimator_gives_the_interaction_index_of_the_definition(kind, parameters, classes):
    X, score = mixed(200)
    model = small(kind, 2, max_depth=6, **parameters)
    model.fit(X[FEW], target_for(kind, score, classes), np.arange(200) % 3 + 0.5)
    assert_as_defined(model, awkward_rows(X[FEW], 6))
    assert_consistent(model, awkward_rows(X[FEW], 150))


@pytest.mark.parametrize("kind", [FORESTS[1], BOOSTERS[1]])
def test_vector_leaves_give_the_interaction_index_of_each_target(kind):
    X, score = mixed(200)
    model = small(kind, 2, max_depth=4).fit(X[FEW], several_targets(X, score))
    found, rows = assert_consistent(model, X[FEW][:4], 1e-10), coded(model, X[FEW][:4])
    rate = model._model.learning_rates[0] if kind in BOOSTERS else 1 / 2
    expected = rate * np.sum([[interactions_by_definition(tree, row) for row in rows] for tree in model._trees()], 0)
    assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kind", [*TREES, *QUINLAN, *FORESTS[:2], *BOOSTERS[:2]])
def test_estimators_agree_with_the_shap_package(kind):
    shap = pytest.importorskip("shap")
    X, score = numeric(600, 24)
    X = X.astype(float)
    if kind is not C45Classifier:  # whose sharing of rows the package lacks
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    model = small(kind, 2).fit(X, target_for(kind, score))
    expected = tree_explainer(shap, model).shap_interaction_values(X[:70])
    assert_allclose(assert_consistent(model, X[:70]), expected, rtol=0, atol=1e-10)


def test_features_that_never_share_a_path_do_not_interact():
    X, y = numeric(400)
    model = small(BOOSTERS[1], 10, interaction_cst=[[0, 1, 2], [3, 4]]).fit(X, y + X[:, 3] * (1 + X[:, 0]))
    found = assert_consistent(model, X)
    assert found[:, 0, 2].any()
    assert found[:, 3, 4].any()
    assert not found[:, :3, 3:].any()


def test_a_long_path_has_the_values_of_its_closed_form():
    """Each split halves the weight, and only the last leaf has a value: a pair gets the integral of (1 + t)^39 / 2^41.

    Its 21 points take several sweeps.
    """
    X, y = np.eye(42, 41), np.eye(42)[-1]
    model = DecisionTreeRegressor().fit(X, y)
    tree = model.tree_
    weights = 0.5 ** (tree.compute_node_depths()[tree.leaves()] - 1)
    model.tree_ = tree.with_arrays(tree.arrays._replace(leaf_weights=weights))
    [found] = assert_consistent(model, X[-1:])
    assert_allclose(found[~np.eye(41, dtype=bool)], (2**40 - 1) / 40 / 2**41 / 2, rtol=1e-13)


def test_pairs_that_compete_for_a_slot_lose_nothing(monkeypatch):
    X, y = numeric(300, 12)
    model = small(FORESTS[1]).fit(X, y)
    usual = shap_interaction_values(model, X)
    monkeypatch.setattr(shapley_pairs, "PAIR_SLOTS", 4)
    assert_allclose(assert_consistent(model, X), usual, rtol=0, atol=1e-13)


@pytest.mark.parametrize("scale", [2.0**1020, 2.0**-900])
def test_values_follow_the_targets_scale(scale):
    X, score = numeric(100)
    plain, scaled = (DecisionTreeRegressor().fit(X, np.round(score) * factor) for factor in (1, scale))
    assert_allclose(shap_interaction_values(scaled, X) / scale, shap_interaction_values(plain, X), rtol=0, atol=1e-12)


def test_one_feature_and_no_split():
    X, y = numeric(50)
    assert assert_consistent(DecisionTreeRegressor().fit(X[:, :1], y), X[:, :1]).any()
    assert not assert_consistent(DecisionTreeRegressor().fit(X * 0, y), X).any()


def test_every_form_of_a_table_gives_the_same_bytes():
    X, y = numeric(150, 8)
    X[X < 0] = 0
    X[::7, 0], X[::9, 1] = np.inf, np.nan
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = small(FORESTS[1]).fit(frame, y)
    expected = assert_consistent(model, X).tobytes()
    forms = sparse.csr_matrix(X), np.asfortranarray(X, float), frame.iloc[:, ::-1].assign(more=1)
    assert [shap_interaction_values(model, form).tobytes() == expected for form in forms] == [True] * 3


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0], C45Classifier])
def test_neither_threads_nor_the_other_rows_change_a_byte(kind, monkeypatch):
    X, score = mixed(300)
    model = small(kind, n_jobs=1).fit(X, target_for(kind, score))
    usual = shap_interaction_values(model, X)
    for name, size in {"GROUP_NODES": 200, "SWEEP_LEAVES": 5, "TASK_VISITS": 150}.items():
        monkeypatch.setattr(shapley_layout, name, size)
    monkeypatch.setattr(shapley_interactions, "TASK_VISITS", 150)
    monkeypatch.setattr(shapley_interactions, "TASK_CELLS", 1_000)
    monkeypatch.setattr(shapley_pairs, "PAIR_SLOTS", 8)
    model = pickle.loads(pickle.dumps(model))  # which has no cached layout
    found = shap_interaction_values(model, X)
    assert_allclose(found, usual, rtol=0, atol=1e-13)
    assert shap_interaction_values(model.set_params(n_jobs=3), X).tobytes() == found.tobytes()
    assert shap_interaction_values(model, X[77:86]).tobytes() == found[77:86].tobytes()


def test_a_result_too_large_for_memory_is_refused():
    X = sparse.random_array((40, 300_000), density=1e-4, format="csr", rng=0)
    model = DecisionTreeRegressor(max_depth=2).fit(X, np.arange(40))
    with pytest.raises(MemoryError, match=r"40 rows and 300,000 features need 28,800\.0 GB.*fewer rows at a time"):
        shap_interaction_values(model, X)


def test_mistakes_are_named():
    X, y = numeric(30)
    model = small(FORESTS[1]).fit(X, y)
    with pytest.raises(NotFittedError):
        shap_interaction_values(DecisionTreeRegressor(), X)
    with pytest.raises(TypeError, match=r"shap_interaction_values takes .* pass the fitted estimator inside it"):
        shap_interaction_values(make_pipeline(model), X)
    with pytest.raises(ValueError, match="expecting 5 features"):
        shap_interaction_values(model, X[:, :3])
    with pytest.raises(ValueError, match="quantile forest"):
        shap_interaction_values(small(arraytree.RandomForestQuantileRegressor).fit(X, y), X)


def test_the_docstrings_example_runs():
    example = doctest.DocTestParser().get_doctest(shap_interaction_values.__doc__, {}, "example", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
