"""Several targets, the Poisson deviance and the absolute error, in trees and forests."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from samples import (
    FORESTS,
    TREES,
    assert_same_as_cpu,
    exact_weights,
    mixed,
    model_bytes,
    numeric,
    several_targets,
    small,
)
from scipy import sparse
from sklearn.base import clone

import arraytree

CASES = [("poisson", 1), ("absolute_error", 1), ("squared_error", 3), ("poisson", 3), ("absolute_error", 3)]
CASES += [("gini", 3), ("entropy", 3)]


def problem(criterion, targets, rows=300):
    X, score = numeric(rows)
    y = np.column_stack([score, 3 * X[:, 3] + np.sin(7 * score), X[:, 0] - score])
    if criterion in ("gini", "entropy"):
        return TREES[0], X, np.digitize(y, [-1, 0.5]) % [2, 3, 3]
    return TREES[1], X, (np.exp(y / 3) if criterion == "poisson" else y)[:, :targets].squeeze()


def paired_nodes(ours, theirs):
    """Theirs for each of ours, as they are numbered depth first."""
    order = [0]
    for node in order:
        order += [theirs.children_left[node], theirs.children_right[node]] * (theirs.feature[node] >= 0).item()
    assert len(order) == ours.node_count
    return order


@pytest.mark.parametrize("weighted", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("criterion", "targets"), CASES)
def test_the_tree_is_scikit_learns(criterion, targets, weighted):
    kind, X, y = problem(criterion, targets)
    # With equal weights, cuts of the absolute error often tie.
    weights = exact_weights(len(X)) if weighted else np.random.default_rng(0).integers(1, 99, len(X))
    settings = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": 12, "min_impurity_decrease": 0.002}
    ours, theirs = (own(**settings).fit(X, y, weights) for own in (kind, getattr(sklearn.tree, kind.__name__)))
    order = paired_nodes(ours.tree_, theirs.tree_)
    assert len(order) > 6
    for name in ("feature", "n_node_samples", "weighted_n_node_samples", "value", "impurity"):
        np.testing.assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name)[order], atol=1e-12)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    score = (theirs.predict(X) == y).all(axis=1).mean() if kind is TREES[0] else theirs.score(X, y)
    assert ours.score(X, y) == pytest.approx(score)
    alpha = theirs.cost_complexity_pruning_path(X, y, weights).ccp_alphas[2] * 1.001
    np.testing.assert_allclose(
        ours.pruned(alpha).predict(X), theirs.set_params(ccp_alpha=alpha).fit(X, y, weights).predict(X)
    )


def absolute_error(y, weights):
    return min(np.sum(weights * abs(y - centre)) for centre in y) if len(y) else np.inf


@pytest.mark.parametrize("seed", range(20))
def test_no_cut_has_less_absolute_error_than_the_chosen_one(seed):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.integers(0, 12, 40).astype(float), rng.integers(0, 9, 40) ** 3.0, rng.integers(1, 5, 40)
    x[rng.random(40) < 0.2 * (seed % 2)] = np.nan
    model = TREES[1](criterion="absolute_error", max_depth=1).fit(x[:, None], y, weights)
    sides = [left for cut in range(12) for left in (x <= cut, ~(x > cut))]
    least = min(absolute_error(y[left], weights[left]) + absolute_error(y[~left], weights[~left]) for left in sides)
    assert np.sum(weights * abs(y - model.predict(x[:, None]))) == least


def test_outliers_do_not_order_the_categories_of_the_absolute_error():
    kinds = np.arange(600) % 6
    y = np.where(np.arange(600) < 6, -1e9 * (kinds % 2) * (kinds > 2), kinds % 2)
    model = TREES[1](criterion="absolute_error", max_depth=1, categorical_features=[0]).fit(kinds[:, None], y)
    np.testing.assert_array_equal(model.predict(kinds[:, None]), kinds % 2)


def test_a_poisson_leaf_never_predicts_zero():
    X, score = numeric(400)
    assert TREES[1](criterion="poisson").fit(X, np.floor(np.exp(score / 2))).predict(X).min() > 0


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize(("criterion", "targets"), CASES)
def test_every_device_grows_the_same_trees(device, criterion, targets, seed):
    X, score = mixed(150, seed)
    classes = criterion in ("gini", "entropy")
    y = several_targets(X, score, classes)
    y = (y.clip(lower=0) if criterion == "poisson" else y).iloc[:, :targets].squeeze()
    kind = [TREES, FORESTS[:2], FORESTS[2:], TREES][seed][not classes]
    settings = [{"max_depth": 5}, {"max_features": 3, "max_depth": 6}, {"min_samples_leaf": 3}, {"max_leaf_nodes": 9}][
        seed
    ]
    weights = 10 ** np.random.default_rng(0).uniform(-3, 6, 150) if seed > 1 else None
    assert_same_as_cpu(small(kind, 2, criterion=criterion, max_bins=40, **settings), device, X, y, weights)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_monotonic_constraints_hold_after_pruning(device, criterion):
    X, score = numeric(200)
    model = small(TREES[1], criterion=criterion, monotonic_cst=[1, 0, -1, 0, 0], max_bins=30, ccp_alpha=0.002)
    model, _ = assert_same_as_cpu(model, device, X, np.exp(score / 3))
    assert model.get_n_leaves() > 3
    for column, sign in ((0, 1), (2, -1)):
        assert (sign * (model.predict(X + 0.7 * np.eye(5)[column]) - model.predict(X)) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "targets"), CASES[:3])
def test_a_sparse_table_gives_the_model_of_its_dense_copy(criterion, targets):
    _, X, y = problem(criterion, targets)
    X, model = np.where(X > 1, X, 0), small(FORESTS[1], 2, criterion=criterion, max_features=3)
    assert model_bytes(clone(model).fit(sparse.csr_array(X), y)) == model_bytes(model.fit(X, y))


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize(("criterion", "targets"), CASES[:5])
def test_targets_of_any_size(criterion, targets, scale):
    kind, X, y = problem(criterion, targets)
    plain, scaled = (kind(criterion=criterion, max_depth=2, min_samples_leaf=20).fit(X, y * s) for s in (1, scale))
    np.testing.assert_allclose(scaled.predict(X), plain.predict(X) * scale)
    np.testing.assert_allclose(scaled.feature_importances_, plain.feature_importances_, atol=1e-9)


def test_a_forest_of_several_labels_is_the_mean_of_its_trees_on_their_bootstraps():
    X, score = mixed(200)
    y = several_targets(X, score, classes=True)
    model = small(FORESTS[0], 50, max_features=None, oob_score=True, class_weight="balanced_subsample").fit(X, y)
    assert [own.tolist() for own in model.classes_] == [[False, True], ["down", "up"], [0, 1, 2]]
    assert 0.95 < model.score(X, y[y.columns[::-1]]) == (model.predict(X) == y).all(axis=1).mean()
    for target, found in enumerate(model.predict_proba(X)):
        np.testing.assert_allclose(found, np.mean([tree.predict_proba(X)[target] for tree in model], axis=0))
    drawn = y.third.to_numpy()[model.estimators_samples_[0]]
    np.testing.assert_allclose(model[0].tree_.value[0, 2], np.bincount(drawn) / len(drawn))
    assert model.oob_decision_function_.shape == (200, 3, 3)
    assert 0.5 < model.oob_score_ < 1


@pytest.mark.parametrize(("criterion", "targets"), CASES)
def test_pruning_on_held_out_rows_and_by_cross_validation(criterion, targets):
    kind, X, y = problem(criterion, targets, 400)
    noisy = np.where(np.arange(400) % 4 == 0, y[::-1].T, y.T).T
    grown = kind(criterion=criterion).fit(X[:250], noisy[:250])
    chosen = kind(criterion=criterion, ccp_alpha="cv", cv=3).fit(X[:250], noisy[:250])
    for pruned in (grown.pruned_on(X[250:], noisy[250:]), chosen):
        assert pruned.get_n_leaves() < grown.get_n_leaves() / 2


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (TREES[1](criterion="poisson"), [1, -1, 2, 3], "non-negative.*it has -1"),
        (TREES[1](criterion="poisson"), [[1, 0]] * 4, "it is all 0"),
        (TREES[1](criterion="absolute_error", categorical_split="multiway"), [1, 2, 3, 4], "'multiway' is not supp"),
        (TREES[1](min_impurity_split=1), np.eye(4), "min_impurity_split is not supported with several"),
        (TREES[1](monotonic_cst=[1, 0]), np.eye(4), "monotonic_cst is not supported with several"),
        (TREES[1](), [[1, 2]] * 3 + [[1, np.nan]], "missing value .* in row 3"),
        (TREES[0](class_weight={0: 2}), np.eye(4), "list of as many dicts"),
        (arraytree.C45Classifier(), np.eye(4), "takes one target"),
    ],
)
def test_what_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame({"x": range(4), "kind": list("abab")}), y)
