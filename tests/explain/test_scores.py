import json
import math

import numpy as np
import pytest
from samples import mixed, shared_file, textbook

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, split_scores


def expected(name):
    return json.loads(shared_file("textbook/expected.json").read_text(encoding="utf-8"))[name]


@pytest.mark.parametrize("name", ["loan", "play-tennis", "churn"])
def test_the_textbooks_figures(name):
    scores, table = split_scores(*textbook(name)), expected(name)
    for key in ("rows", "entropy", "gini"):
        assert scores[key] == pytest.approx(table[key], abs=1e-6)
    assert list(scores.features) == list(table["features"])
    for column, figures in table["features"].items():
        own = scores.features[column]
        assert own.best_split in [f"{column} = {value}" for value in figures.pop("best_values")]
        figures["best_gini"] = figures.pop("best_gini_one_vs_rest")
        for key, value in figures.items():
            assert own[key] == pytest.approx(value, abs=1e-6), key


@pytest.mark.parametrize("stump", ["first", "second"])
def test_the_squared_error_at_each_cut(stump):
    (X, y), table = textbook("steps"), expected("steps")[stump]
    if stump == "second":
        y = y - DecisionTreeRegressor(max_depth=1).fit(X, y).predict(X)
    own, model = split_scores(X, y).features["x"], DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert {str(cut): sse for cut, sse in own.sse_by_cut.items()} == pytest.approx(table["sse_by_cut"], abs=1e-6)
    assert (own.best_split, own.best_sse) == (f"x <= {table['cut']}", pytest.approx(table["sse"], abs=1e-6))
    np.testing.assert_allclose(model.tree_.value[1:, 0, 0], [table["left_mean"], table["right_mean"]], atol=1e-6)
    np.testing.assert_allclose(
        [model.predict(X), y - model.predict(X)], [table["predictions"], table["residuals"]], atol=1e-6
    )


def test_another_base_scales_entropies_and_not_ratios():
    bits, nats = (split_scores(*textbook("loan"), base).features["年龄"] for base in (2, math.e))
    assert nats.information_gain == pytest.approx(bits.information_gain * math.log(2))
    assert (round(bits.information_gain, 3), nats.gain_ratio) == (0.083, pytest.approx(bits.gain_ratio))


def loss_of_stump(model, X, y):
    tree = model.set_params(max_depth=1).fit(X, y).tree_
    return tree.impurity[1:] @ tree.n_node_samples[1:]


@pytest.mark.parametrize("seed", range(4))
def test_each_columns_scores_are_those_of_a_stump_on_it(seed):
    X, score = mixed(150, seed)
    y = np.digitize(score, [0, 1.5][: 1 + seed % 2])
    classes, numbers = split_scores(X, y), split_scores(X, score)
    for name in X:
        assert classes.features[name].best_gini == pytest.approx(
            loss_of_stump(DecisionTreeClassifier(), X[[name]], y) / 150
        )
        assert classes.features[name].conditional_entropy == pytest.approx(
            loss_of_stump(ID3Classifier(), X[[name]], y) / 150
        )
        assert numbers.features[name].best_sse == pytest.approx(
            loss_of_stump(DecisionTreeRegressor(), X[[name]], score)
        )


def test_constant_columns_and_targets():
    scores = split_scores([[1, "a", None], [1, "a", None]], ["y", "y"])
    assert scores.entropy == scores.gini == 0
    assert [(own.gain_ratio, own.best_split) for own in scores.features.values()] == [(0, None)] * 3
    assert split_scores([[1], [2]], [3, 5], task="regression").sse == 2
    with pytest.raises(ValueError, match="base"):
        split_scores([[1]], [1], base=1)
