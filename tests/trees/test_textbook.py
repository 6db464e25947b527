import json

import numpy as np
import pandas as pd
import pytest
from samples import QUINLAN, mixed, shared_file, small, textbook
from sklearn.datasets import load_iris

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, RandomForestClassifier


def as_dicts(model, node=0):
    tree = model.tree_
    if (column := tree.feature[node]) < 0:
        return model.classes_[tree.value[node].argmax()]
    values = [model.categories_[column][code] for code in tree.listed_categories(node)]
    branches = {value: as_dicts(model, tree.children[node] + b) for b, value in enumerate(values)}
    return {model.feature_names_in_[column]: branches}


@pytest.mark.parametrize("name", ["loan", "play-tennis", "churn"])
@pytest.mark.parametrize("criterion", ["gain", "gain_ratio"])
def test_id3_grows_the_textbooks_tree(name, criterion):
    expected = json.loads(shared_file("textbook/expected.json").read_text(encoding="utf-8"))[name]["id3_tree"]
    assert as_dicts(ID3Classifier(criterion).fit(*textbook(name))) == expected


@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest", "multiway"])
def test_cart_asks_the_loan_table_for_a_house_and_then_a_job(categorical_split):
    model = DecisionTreeClassifier(categorical_split=categorical_split).fit(*textbook("loan"))
    tested = model.tree_.feature[model.tree_.feature >= 0]
    assert model.feature_names_in_[tested].tolist() == ["有自己的房子", "有工作"]


def test_min_gain_is_in_bits_and_an_equal_gain_passes():
    X, y = textbook("play-tennis")
    assert [ID3Classifier(min_gain=gain).fit(X, y).get_n_leaves() for gain in (0.246, 0.247)] == [5, 1]
    assert ID3Classifier(min_gain=1.0).fit([["a"], ["b"]] * 3, [0, 1] * 3).get_n_leaves() == 2


def test_two_stumps_on_the_steps():
    X, y = textbook("steps")
    first = DecisionTreeRegressor(max_depth=1).fit(X, y)
    second = DecisionTreeRegressor(max_depth=1).fit(X, y - first.predict(X))
    assert (first.tree_.threshold[0], second.tree_.threshold[0]) == (6.5, 3.5)
    expected = np.repeat([5.723333, 6.456667, 9.1325], [3, 3, 4])
    np.testing.assert_allclose(first.predict(X) + second.predict(X), expected, atol=1e-6)


def test_min_loss_decrease_is_a_drop_in_the_sum_of_squares():
    X, y = textbook("steps")  # the root's 19.11421 falls to 1.930008
    assert [DecisionTreeRegressor(min_loss_decrease=d).fit(X, y).get_n_leaves() for d in (17.184, 17.185)] == [2, 1]


def test_six_points():
    X, y = textbook("six-points")
    model = DecisionTreeClassifier().fit(X, y)
    assert (model.tree_.value[0, 0] * 6).tolist() == [2, 4]
    assert (round(model.tree_.impurity[0], 3), model.score(X, y)) == (0.444, 1)
    assert DecisionTreeClassifier(min_impurity_split=4 / 9).fit(X, y).get_n_leaves() > 1
    assert DecisionTreeClassifier(min_impurity_split=0.445).fit(X, y).get_n_leaves() == 1


def test_iris():
    X, y = load_iris(return_X_y=True)
    scores = [DecisionTreeClassifier(max_depth=depth).fit(X, y).score(X, y) for depth in (2, 3, 4)]
    assert np.round(scores, 3).tolist() == [0.960, 0.973, 0.993]


def test_a_value_with_no_branch_stops_at_the_split():
    model = ID3Classifier().fit(*textbook("play-tennis"))
    days = pd.DataFrame({"outlook": ["foggy", None, "sunny"], "temperature": "hot", "humidity": "dry", "wind": "weak"})
    np.testing.assert_allclose(model.predict_proba(days), [[5 / 14, 9 / 14], [5 / 14, 9 / 14], [0.6, 0.4]])
    assert model.apply(days).tolist() == [0, 0, 3]
    with pytest.raises(ValueError, match="multiway"):
        _ = model.tree_.children_left


def test_a_forest_refuses_a_multiway_tree():
    X, score = mixed(80)
    forest = small(RandomForestClassifier).fit(X, score > 1)
    forest.estimators_.append(DecisionTreeClassifier(categorical_split="multiway").fit(X, score > 1))
    with pytest.raises(ValueError, match="multiway"):
        forest.predict(X)


@pytest.mark.parametrize("kind", QUINLAN)
def test_bins_are_exact_up_to_their_limit(kind):
    x = np.arange(70_000.0)[:, None]
    assert kind().fit(x[:60_000], x[:60_000, 0] > 31_234).tree_.threshold[0] in (31_234, 31_234.5)
    with pytest.warns(UserWarning, match="column 0 has more than 65,535 distinct values"):
        assert kind().fit(x, x[:, 0] > 31_234).score(x, x[:, 0] > 31_234) > 0.99
