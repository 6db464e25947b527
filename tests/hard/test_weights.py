"""Weights that are zero, whole, or far apart."""

import numpy as np
import pandas as pd
import pytest
from samples import (
    BOOSTERS,
    CLASSIFIERS,
    EVERY,
    FORESTS,
    QUINLAN,
    TREES,
    fitted,
    mixed,
    model_bytes,
    numeric,
    small,
    splits,
    target_for,
    unbounded,
)
from sklearn.base import clone

from arraytree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier


@pytest.mark.parametrize("kind", EVERY)
def test_rows_of_weight_zero_are_as_if_absent(device, kind):
    X, score = mixed(90)
    kept, y = np.arange(90) % 3 > 0, target_for(kind, score, 2)
    X.loc[~kept, "kind"], X.loc[~kept, "a"], weights = "rare", 1e30, kept * np.random.default_rng(0).uniform(1, 2, 90)
    model = small(kind, 2, max_bins=9, min_samples_leaf=2)
    weighted = fitted(model, device, X, y if kind in CLASSIFIERS else np.where(kept, y, 1e300), weights)
    assert model_bytes(weighted) == model_bytes(model.fit(X[kept], y[kept], weights[kept]))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_without_weight_has_no_chance(kind):
    X, score = numeric(200)
    y = target_for(kind, score)
    assert small(kind).fit(X, y, y != 1).predict_proba(X)[:, 1].max() < 1e-12


SINGLE = [kind() for kind in TREES + QUINLAN] + [
    DecisionTreeClassifier(criterion="entropy", categorical_split="one_vs_rest"),
    DecisionTreeRegressor(max_leaf_nodes=9, categorical_split="multiway"),
    DecisionTreeRegressor(splitter="random", random_state=0),
]


@pytest.mark.parametrize("model", SINGLE, ids=repr)
def test_whole_weights_are_repeated_rows(device, model):
    (X, score), new = mixed(80), mixed(300, 1, categories=14)[0]
    new.loc[::2, ["a", "c", "few"]] = np.nan  # which no node saw
    y, weights = target_for(type(model), score), np.random.default_rng(0).integers(0, 6, 80)
    rows = np.repeat(np.arange(80), weights)
    weighted, repeated = fitted(model, device, X, y, weights), clone(model).fit(X.iloc[rows], y[rows])
    assert splits(weighted) == splits(repeated)
    np.testing.assert_allclose(weighted.tree_.value, repeated.tree_.value, atol=1e-12)
    np.testing.assert_allclose(weighted.predict(new), repeated.predict(new), atol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*TREES, ID3Classifier, *FORESTS])
def test_light_rows_decide_their_own_leaves(device, kind):
    X, score = numeric(60)
    y, heavy = target_for(kind, score), X[:, 4] > 0
    for high, low in ((1e12, 1.0), (1.0, 1e-12), (1e200, 1e-200)):
        model = fitted(unbounded(kind, 2), device, X, y, np.where(heavy, high, low))
        assert model.predict(X).tolist() == y.tolist()
        assert np.isfinite(np.r_[model.feature_importances_, model._trees()[0].value.ravel()]).all()


@pytest.mark.parametrize("kind", [C45Classifier, *BOOSTERS])
def test_and_where_leaves_must_have_some_weight(device, kind):
    x = np.arange(60.0)
    y, weights = np.where(x < 20, x < 10, x // 10 % 2).astype(int), np.where(x < 20, 1e12, 1.0)
    # C4.5 takes a gain under 1e-6 bits as none, so there it takes a split of the heavy rows to part the light ones off.
    X = pd.DataFrame({"group": np.where(x < 20, x // 10, 2).astype(str), "x": x})
    X = X if kind is C45Classifier else X[["x"]]
    model = fitted(unbounded(kind, 12), device, X, y, weights)
    assert model.predict(X).round().tolist() == y.tolist()


@pytest.mark.parametrize("kind", BOOSTERS)
def test_a_booster_says_when_its_penalties_drown_the_light_rows(kind):
    X, score = numeric(100)
    with pytest.warns(UserWarning, match="50 rows together weigh less than l2_regularization"):
        small(kind).fit(X, score > 0, np.tile([1, 1e-12], 50))


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("light_rows", [30, 9_999_970])
@pytest.mark.slow
def test_light_rows_among_ten_million(kind, light_rows):
    light = np.arange(10_000_000) < light_rows
    x = (np.arange(10_000_000, dtype=np.int32) % 3 + 3 * light).astype(np.float32)
    y = np.array([0, 0, 1, 1, 0, 1], np.int8)
    model = kind().fit(x[:, None], y[x.astype(np.int8)], np.where(light, 1.0, 1e12))
    assert model.predict(np.arange(6.0)[:, None]).tolist() == y.tolist()
    assert model.tree_.weighted_n_node_samples[model.apply([[4.0]])[0]] == light_rows // 3 + (light_rows % 3 > 1)


def test_leaves_keep_the_precision_of_real_weights():
    rng = np.random.default_rng(0)
    X, y, weights = np.zeros((200, 1)), rng.standard_normal(200), rng.random(200)
    tree = DecisionTreeRegressor().fit(X, y, weights).tree_
    assert tree.value[0, 0, 0] == pytest.approx(np.average(y, weights=weights), abs=1e-14)
    assert tree.impurity[0] == pytest.approx(np.cov(y, aweights=weights, ddof=0), rel=1e-14)
    share = DecisionTreeClassifier().fit(X, y > 0, weights).predict_proba(X[:1])[0, 1]
    assert share == pytest.approx(np.average(y > 0, weights=weights), rel=1e-14)
