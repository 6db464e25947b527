import itertools
import json

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from samples import FORESTS, QUINLAN, TREES, exact_weights, mixed, model_bytes, numeric, shared_file, small, target_for
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, cross_val_predict

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, RandomForestRegressor


@pytest.mark.parametrize("name", ["glass", "cpu-with-vendor"])
def test_gives_rparts_cost_complexity_table(name):
    about = json.loads(shared_file("rpart/expected.json").read_text())["datasets"][name]
    X = pd.read_csv(shared_file(f"rpart/{about['file']}"))
    y, table = X.pop(about["label"]), pd.DataFrame(about["cptable"][::-1])
    kind = DecisionTreeClassifier if about["task"] == "classification" else DecisionTreeRegressor
    model = kind(min_samples_split=20, min_samples_leaf=7, ccp_risk="error")
    path, root = model.cost_complexity_pruning_path(X, y), about["root_risk"] / len(y)
    np.testing.assert_allclose(path.ccp_alphas / root, table["CP"], atol=1e-9)
    np.testing.assert_allclose(path.impurities / root, table["rel_error"], atol=1e-9)
    assert (path.n_leaves - 1).tolist() == table["nsplit"].tolist()
    model.fit(X, y)
    assert [model.pruned(cp * root).get_n_leaves() - 1 for cp in table["CP"]] == table["nsplit"].tolist()


@pytest.mark.parametrize("kind", TREES)
def test_gives_sklearns_path_and_subtrees(kind):
    X, score = numeric(600)
    y, weights = target_for(kind, score), exact_weights(600)
    ours, theirs = kind(min_samples_leaf=12), getattr(sklearn.tree, kind.__name__)(min_samples_leaf=12)
    path, expected = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs))
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities, atol=1e-12)
    assert not hasattr(ours, "tree_")
    ours.fit(X, y, weights)
    for alpha in expected.ccp_alphas[::3] * (1 + 1e-6):
        theirs.set_params(ccp_alpha=alpha).fit(X, y, weights)
        np.testing.assert_allclose(ours.pruned(alpha).predict(X), theirs.predict(X))


def subtrees(tree, node=0):
    """The leaves of every pruning of the tree."""
    below = [subtrees(tree, child) for child in range(*tree.children[node : node + 2])]
    return [[node]] + ([list(itertools.chain(*parts)) for parts in itertools.product(*below)] if below else [])


@pytest.mark.parametrize("risk", ["impurity", "error"])
@pytest.mark.parametrize("seed", range(6))
def test_each_step_of_the_path_is_the_smallest_best_of_all_subtrees(risk, seed):
    X, score = mixed(70, seed, categories=3)
    model = DecisionTreeClassifier(max_depth=3, categorical_split="multiway", ccp_risk=risk).fit(X, score > 1)
    tree, path = model.tree_, model.cost_complexity_pruning_path()
    risks = tree.weighted_n_node_samples / 70 * (1 - tree.value.max(axis=2)[:, 0] if risk == "error" else tree.impurity)
    for alpha in [*path.ccp_alphas[path.ccp_alphas > 0], 0.004, 0.02]:
        best = min(
            subtrees(tree), key=lambda leaves: (round(risks[leaves].sum() + alpha * len(leaves), 10), len(leaves))
        )
        step = np.searchsorted(path.ccp_alphas, alpha * (1 + 1e-9)) - 1
        assert model.pruned(alpha).get_n_leaves() == path.n_leaves[step] == len(best)
        assert path.impurities[step] == pytest.approx(risks[best].sum())


def test_an_alpha_of_0_removes_the_splits_that_save_no_error():
    X, y = [[0]] * 3 + [[1]] * 3, [0, 0, 0, 0, 0, 1]
    assert [DecisionTreeClassifier(ccp_risk=risk).fit(X, y).get_n_leaves() for risk in ("impurity", "error")] == [2, 1]


@pytest.mark.parametrize("kind", TREES + QUINLAN + FORESTS[:2])
@pytest.mark.parametrize("risk", ["impurity", "error"])
def test_a_pruned_copy_is_the_model_of_a_refit(kind, risk):
    X, score = mixed(300)
    y, model = target_for(kind, score), small(kind, ccp_risk=risk)
    before = model_bytes(model.fit(X, y))
    copy = model.pruned(0.02)
    refit = clone(copy).fit(X, y)
    assert (copy.ccp_alpha, model.ccp_alpha, model_bytes(model)) == (0.02, 0, before)
    assert model_bytes(copy) == model_bytes(refit) != before
    assert copy.predict(X).tolist() == refit.predict(X).tolist()
    with pytest.warns(UserWarning, match=r"already pruned with ccp_alpha=0\.02"):
        assert copy.pruned(0.01).ccp_alpha == 0.02


@pytest.mark.parametrize("kind", [*TREES, ID3Classifier])
@pytest.mark.parametrize("risk", ["impurity", "error"])
def test_leave_one_out_errors_are_those_of_refits(kind, risk):
    X, score = mixed(36, categories=3)
    y = target_for(kind, score, 2)
    model = kind(ccp_alpha="cv", cv=100, ccp_risk=risk).fit(X, y)
    table = model.cv_results_
    middles = [*np.sqrt(table["ccp_alpha"][1:] * table["ccp_alpha"][:-1]), 1e9]
    losses = []
    for row in range(36):
        other = kind(ccp_risk=risk).fit(X.drop(index=row), np.delete(y, row))
        losses.append([(other.pruned(alpha).predict(X[row : row + 1])[0] - y[row]) ** 2 for alpha in middles])
    errors, spread = np.mean(losses, axis=0), np.std(losses, axis=0) / 6
    np.testing.assert_allclose([table["cv_error"], table["cv_error_se"]], [errors, spread], atol=1e-9)
    chosen = np.flatnonzero(errors <= errors.min() + spread[errors.argmin()])[-1]
    assert (model.ccp_alpha_, model.get_n_leaves()) == (table["ccp_alpha"][chosen], table["n_leaves"][chosen])
    assert model_bytes(model) == model_bytes(kind(ccp_alpha=model.ccp_alpha_, ccp_risk=risk).fit(X, y))


def test_cross_validation_finds_the_signal_and_forgets_on_a_refit():
    X, _ = numeric(600)
    y = (X[:, 0] > 0) * 3.0 + (X[:, 1] > 0) + np.random.default_rng(0).normal(0, 0.3, 600)
    model = DecisionTreeRegressor(ccp_alpha="cv").fit(X, y)
    assert model.get_n_leaves() == 4
    assert not hasattr(model.set_params(ccp_alpha=0.0).fit(X, y), "cv_results_")
    with pytest.raises(ValueError, match="single trees"):
        RandomForestRegressor(ccp_alpha="cv").fit(X, y)


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("seed", range(6))
def test_pruning_on_held_out_rows_gives_the_smallest_best_of_all_subtrees(kind, seed):
    X, score = mixed(130, seed, categories=3)
    y, weights = target_for(kind, score, 2), np.random.default_rng(seed).integers(0, 3, 50)
    model = kind(max_depth=3, categorical_split="multiway").fit(X[:80], y[:80])
    tree, passed = model.tree_, model.decision_path(X[80:]).toarray() > 0
    values = tree.value[:, 0].argmax(axis=1) if is_classifier(model) else tree.value[:, 0, 0]

    def predictions(leaves):
        reached = passed[:, leaves]
        return values[np.where(reached.any(axis=1), np.array(leaves)[reached.argmax(axis=1)], model.apply(X[80:]))]

    best = min(
        subtrees(tree), key=lambda leaves: (round(weights @ (predictions(leaves) - y[80:]) ** 2, 9), len(leaves))
    )
    pruned = model.pruned_on(X[80:], y[80:], weights)
    assert pruned.get_n_leaves() == len(best) < model.get_n_leaves()
    np.testing.assert_allclose(pruned.predict(X[80:]), predictions(best))


def test_held_out_labels_are_matched_by_value():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], ["a", "b", "c"])
    assert model.pruned_on([[2], [2], [1]], ["c", "0", "b"]).predict([[0], [1], [2]]).tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="the model's classes are"):
        model.pruned_on([[0], [1]], [0, 1])


def test_cv_takes_a_splitter_or_its_folds(tmp_path):
    X, y = numeric(200)
    weights, kind = np.arange(200) % 5 > 0, TREES[1]
    folds = list(KFold(4).split(X))
    by_list = kind(max_depth=3, ccp_alpha="cv", cv=folds).fit(X, y, weights)
    by_splitter = kind(max_depth=3, ccp_alpha="cv", cv=KFold(4)).fit(X[weights], y[weights])
    np.testing.assert_equal(by_list.cv_results_, by_splitter.cv_results_)
    predicted = cross_val_predict(kind(max_depth=3), X[weights], y[weights], cv=KFold(4))
    assert by_list.cv_results_["cv_error"][0] == pytest.approx(np.mean((predicted - y[weights]) ** 2))
    by_list.save(tmp_path / "m")
    with pytest.raises(ValueError, match="no fold"):
        kind(ccp_alpha="cv", cv=[]).fit(X, y)
