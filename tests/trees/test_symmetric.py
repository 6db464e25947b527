"""Symmetric trees, noise in the choice of splits, and path smoothing."""

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, assert_same_as_cpu, mixed, model_bytes, numeric, small, target_for

import arraytree

Classifier, Regressor = BOOSTERS[:2]
WHOLE_STEPS = {"learning_rate": 1, "l2_regularization": 0}


def splits_by_depth(tree):
    depths, found = tree.compute_node_depths(), {}
    for node in np.flatnonzero(tree.feature >= 0):
        cut = tuple(tree.listed_categories(node)) if np.isnan(tree.threshold[node]) else tree.threshold[node]
        found.setdefault(depths[node], set()).add((tree.feature[node], cut, tree.missing_go_to_left[node]))
    return list(found.values())


@pytest.mark.parametrize("kind", [Classifier, Regressor])
@pytest.mark.parametrize("more", [{}, {"subsample": 0.6, "max_features": 2, "random_strength": 2}], ids=["all", "some"])
def test_a_level_has_one_split_on_every_device(device, kind, more):
    X, score = mixed(300)
    model = small(kind, 2, grow_policy="symmetric", max_depth=5, max_bins=30, **more)
    model = assert_same_as_cpu(model, device, X, target_for(kind, score))[0]
    for tree in model._trees():
        assert [len(splits) for splits in splits_by_depth(tree)] == [1] * 5
    assert any(len(tree.arrays.categories) for tree in model._trees())


def test_threads_and_block_sizes_change_nothing(tuning):
    X, score = mixed(3_000)
    model = small(Classifier, 4, grow_policy="mixed", random_strength=2, path_smooth=9)
    y = target_for(Classifier, score)
    assert model_bytes(model.set_params(n_jobs=5).fit(X, y)) == model_bytes(model.set_params(n_jobs=1).fit(X, y))


def test_categories_are_ordered_within_the_nodes_of_a_level():
    """Each kind is commoner on one side of x, so their raw means would put them in another order."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 6, 2_000)
    X = pd.DataFrame({"x": rng.random(2_000) < (codes + 1) / 7, "kind": pd.Categorical(codes)})
    y = 50.0 * X.x + codes % 2
    model = small(Regressor, 1, grow_policy="symmetric", max_depth=2, **WHOLE_STEPS).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


def test_a_leaf_without_rows_has_its_parents_value_and_is_saved(tmp_path):
    X, y = np.repeat([[0, 0], [1, 0], [1, 1]], 4, axis=0), np.repeat([0.0, 10, 11], 4)
    model = small(Regressor, 1, grow_policy="symmetric", max_depth=2, **WHOLE_STEPS).fit(X, y)
    assert model.estimators_[0, 0].tree_.n_node_samples.tolist() == [12, 4, 8, 4, 0, 4, 4]
    model.save(tmp_path / "model")
    np.testing.assert_allclose(arraytree.load(tmp_path / "model").predict([[0, 1], [1, 1]]), [0, 11], atol=1e-12)


def test_limits_on_leaves_are_obeyed():
    X, y = mixed(600)
    model = small(Regressor, grow_policy="symmetric", min_samples_leaf=20, max_leaf_nodes=15).fit(X, y)
    assert {tree.max_depth for tree in model._trees()} == {3}
    assert min(tree.n_node_samples.min() for tree in model._trees()) >= 20


@pytest.mark.parametrize("depth", [None, 17])
def test_a_symmetric_tree_needs_a_bounded_depth(depth):
    with pytest.raises(ValueError, match="set max_depth to 16 or less"):
        small(Regressor, grow_policy="symmetric", max_depth=depth).fit(*numeric(50))


def test_mixed_trees_take_turns():
    model = small(Regressor, 4, grow_policy="mixed", max_depth=8).fit(*numeric(2_000))
    assert [tree.max_depth for tree in model._trees()] == [8, 6, 8, 6]
    assert [max(map(len, splits_by_depth(tree))) == 1 for tree in model._trees()] == [False, True, False, True]


def test_path_smoothing_shrinks_each_node_toward_its_parent():
    X, y = np.repeat([[0], [1], [2]], [6, 3, 1], axis=0), np.repeat([0.0, 10, 14], [6, 3, 1])
    model = small(Regressor, 1, path_smooth=2, min_samples_leaf=1, **WHOLE_STEPS).fit(X, y)
    right = (4 * 11 + 2 * 4.4) / 6
    expected = [2 * 4.4 / 8, (3 * 10 + 2 * right) / 5, (14 + 2 * right) / 3]
    np.testing.assert_allclose(model.predict([[0], [1], [2]]), expected)


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_noise_spreads_the_cuts_of_a_slope_and_leaves_a_step_alone(policy):
    X = np.arange(200.0)[:, None]

    def cuts(y, strength):
        models = (
            small(Regressor, 1, grow_policy=policy, max_depth=1, random_strength=strength, random_state=seed)
            for seed in range(12)
        )
        return [model.fit(X, y).estimators_[0, 0].tree_.threshold[0] for model in models]

    assert np.ptp(cuts(X[:, 0], 0)) <= 1
    assert 10 < np.ptp(cuts(X[:, 0], 1)) < 100
    assert cuts(X[:, 0] * 1e-30, 1) == cuts(X[:, 0], 1)
    assert set(cuts(1.0 * (X[:, 0] > 99), 0.01)) == {99.5}


def test_noise_picks_no_split_under_the_least_gain():
    X = np.arange(200.0)[:, None]
    model = small(Regressor, 1, max_depth=1, random_strength=1e3, min_impurity_decrease=0.2, **WHOLE_STEPS)
    assert 85 < model.fit(X, 1.0 * (X[:, 0] > 99)).estimators_[0, 0].tree_.threshold[0] < 115
