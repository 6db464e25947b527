import numpy as np
import pandas as pd
import pytest
from estimators.peers import peer_of
from samples import FORESTS, mixed, model_bytes, numeric, small, target_for
from sklearn.metrics import r2_score

from arraytree import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


@pytest.mark.usefixtures("tuning")
def test_predicts_the_mean_of_its_trees():
    X, score = mixed(300)
    forest = small(RandomForestClassifier, max_depth=4).fit(X, target_for(RandomForestClassifier, score, 5))
    np.testing.assert_allclose(forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in forest], axis=0))
    assert forest.predict_proba(X[7:8]).tolist() == forest.predict_proba(X)[7:8].tolist()
    leaves = forest.apply(X)
    paths, starts = forest.decision_path(X)
    for number, tree in enumerate(forest.estimators_):
        assert leaves[:, number].tolist() == tree.apply(X).tolist()
        assert (paths[:, starts[number] : starts[number + 1]] != tree.decision_path(X)).nnz == 0
        np.testing.assert_allclose(tree.predict_proba(X), tree.tree_.value[leaves[:, number], 0])


def test_editing_estimators_changes_the_prediction():
    X, y = numeric(100)
    forest = small(RandomForestRegressor).fit(X, y)
    forest.predict(X)
    del forest.estimators_[1:]
    assert forest.predict(X).tolist() == forest[0].predict(X).tolist()


def test_forests_merge_only_if_their_columns_and_classes_agree():
    X, score = mixed(100)
    y = np.where(score > 1, "up", "down")
    one, other = (small(RandomForestClassifier, random_state=seed).fit(X, y) for seed in (0, 1))
    expected = (one.predict_proba(X) + other.predict_proba(X)) / 2
    one.estimators_ += other.estimators_
    np.testing.assert_allclose(one.predict_proba(X), expected)
    for stranger in ((X, np.arange(100) % 9), (X, y == "up"), (X.assign(more=1), y), (X.assign(kind="new"), y)):
        one.estimators_[0] = small(RandomForestClassifier).fit(*stranger)[0]
        with pytest.raises(ValueError, match=r"estimators_\[0\] was fitted on other"):
            one.predict(X)


def test_each_tree_is_the_tree_of_its_sample():
    X, y = numeric(250)
    forest = small(RandomForestRegressor, max_depth=3).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == 250
        alone = DecisionTreeRegressor(max_depth=3).fit(X[rows], y[rows])
        np.testing.assert_allclose(tree.predict(X[rows]), alone.predict(X[rows]))


@pytest.mark.parametrize(("max_samples", "draws"), [(None, 70_000), (0.25, 35_000), (3, 3), (100_000, 100_000)])
def test_max_samples_is_the_number_of_draws(max_samples, draws):
    X, y = numeric(70_000, 3)
    forest = small(RandomForestRegressor, max_depth=1, max_samples=max_samples).fit(X, y, np.full(70_000, 2))
    assert [tree.tree_.weighted_n_node_samples[0] for tree in forest] == [draws] * 4


def test_weights_are_the_probabilities_of_being_drawn():
    rows = 70_000
    weights = np.where(np.arange(rows) < 40_000, np.arange(rows) % 4, 0.5)
    forest = small(RandomForestRegressor, 10, max_depth=1).fit(*numeric(rows, 3), weights)
    drawn = np.bincount(np.concatenate(forest.estimators_samples_), minlength=rows)
    for weight in (0, 0.5, 1, 2, 3):
        assert drawn[weights == weight].mean() == pytest.approx(10 * weight / weights[weights > 0].mean(), rel=0.02)


def test_balanced_subsample_gives_classes_equal_weight_in_each_tree():
    X, score = numeric(500)
    for tree in small(RandomForestClassifier, class_weight="balanced_subsample").fit(X, np.digitize(score, [1, 2])):
        np.testing.assert_allclose(tree.tree_.value[0, 0], 1 / 3, rtol=1e-6)
        assert tree.tree_.weighted_n_node_samples[0] == pytest.approx(500)


def test_out_of_bag_predictions_come_from_the_trees_that_lack_the_row():
    X, y = mixed(300)
    weights = np.r_[0, np.ones(299)]
    with pytest.warns(UserWarning, match="never out of bag"):
        forest = small(RandomForestRegressor, 5, oob_score=True).fit(X, y, weights)
    votes = np.ma.array([tree.predict(X) for tree in forest])
    votes[:, 0] = np.ma.masked
    for number, rows in enumerate(forest.estimators_samples_):
        votes[number, rows] = np.ma.masked
    expected = votes.mean(axis=0)
    np.testing.assert_allclose(forest.oob_prediction_, expected.filled(np.nan))
    assert forest.oob_score_ == pytest.approx(r2_score(y[~expected.mask], expected.compressed()))


def test_out_of_bag_scorer_and_the_trees_see_class_numbers_as_in_sklearn():
    X, score = numeric(300)
    y = np.where(score > 0, "up", "down")
    forest = small(RandomForestClassifier, 40, oob_score=lambda truth, guess: np.mean(guess[truth == 1] == 1))
    forest.fit(X, y)
    assert forest.oob_score_ == np.mean(forest.oob_decision_function_[y == "up"].argmax(axis=1))
    assert set(forest[0].predict(X)) == {0.0, 1.0}
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize("kind", FORESTS)
def test_warm_start_gives_the_model_of_one_fit(kind):
    X, score = mixed(200)
    y = target_for(kind, score)
    forest = small(kind, 2, warm_start=True).fit(X, y).set_params(n_estimators=5).fit(X, y)
    assert model_bytes(forest) == model_bytes(small(kind, 5).fit(X, y))
    with pytest.raises(ValueError, match="n_estimators=3"):
        forest.set_params(n_estimators=3).fit(X, y)


def test_warm_start_on_new_categories_keeps_the_old_trees_meaning():
    old, new = pd.DataFrame({"c": list("mmzz")}), pd.DataFrame({"c": list("aazz")})
    forest = small(RandomForestRegressor, 1, bootstrap=False, warm_start=True).fit(old, [1, 1, 2, 2])
    forest.set_params(n_estimators=2).fit(new, [5, 5, 2, 2])
    assert forest[0].predict(old).tolist() == [1, 1, 2, 2]
    assert forest[1].predict(new).tolist() == [5, 5, 2, 2]


def test_draws_more_columns_while_all_are_constant():
    X, y = np.zeros((50, 90)), np.arange(50.0)
    X[:, 77] = y
    assert small(RandomForestRegressor, max_features=1, bootstrap=False).fit(X, y).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("max_features", [1, None])
def test_identical_columns_share_importance(max_features):
    X, y = numeric(60)
    forest = small(RandomForestRegressor, 600, max_features=max_features).fit(np.repeat(X[:, 2:3], 4, axis=1), y)
    np.testing.assert_allclose(forest.feature_importances_, 0.25, atol=0.03)


def test_an_extra_trees_cut_is_uniform_in_value():
    x = np.linspace(0, 1, 250) ** 2
    forest = small(ExtraTreesRegressor, 2_000, max_depth=1).fit(x[:, None], x)
    cuts = [tree.tree_.threshold[0] for tree in forest]
    np.testing.assert_allclose(np.quantile(cuts, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)


@pytest.mark.parametrize("kind", FORESTS)
def test_scores_like_sklearns_forest_with_missing_values(kind):
    X, score = numeric(9_000)
    X[::7, 2] = np.nan
    y = target_for(kind, score)
    ours, theirs = (
        make(40, random_state=0).fit(X[:3_000], y[:3_000]).score(X[3_000:], y[3_000:]) for make in (kind, peer_of(kind))
    )
    assert ours > theirs - 0.015


def test_a_failed_fit_leaves_the_earlier_one():
    X, y = numeric(100)
    forest = small(RandomForestRegressor).fit(X, y)
    expected = forest.predict(X)
    with pytest.raises(ValueError, match="row 3"):
        forest.fit(X[:, :3], np.where(np.arange(100) == 3, np.nan, y))
    assert forest.predict(X).tolist() == expected.tolist()
