"""Values at the limits of the fixed-point arithmetic."""

import numpy as np
import pytest
from samples import model_bytes, numeric

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier


def ladder(start, count, dtype=np.float64):
    values = [dtype(start)]
    while len(values) < count:
        values.append(np.nextafter(values[-1], dtype(np.inf)))
    return np.array(values)


@pytest.mark.parametrize(
    "values",
    [
        ladder(1.0, 6),
        ladder(1e-300, 6),
        ladder(1.7e308, 6),
        ladder(0, 6, np.float32),
        ladder(0, 6),
        np.array([-np.inf, -1.7e308, 0, 1.7e308, np.inf, np.nan]),
    ],
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_neighbouring_values_split_apart(values, splitter):
    y = np.arange(6)
    model = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(values[:, None], y)
    assert model.predict(values[:, None]).tolist() == y.tolist()


@pytest.mark.parametrize(
    "change", [lambda y: y * 2.0**40, lambda y: y * 2.0**-1060, lambda y: y * 2.0**1015, lambda y: y + 1e9]
)
def test_scaling_or_shifting_the_target_keeps_the_splits(change):
    X, score = numeric(250)
    y = np.round(score * 20)
    plain, changed = (DecisionTreeRegressor().fit(X, target) for target in (y, change(y)))
    assert changed.tree_.threshold.tolist() == plain.tree_.threshold.tolist()
    assert changed.predict(X).tolist() == change(y).tolist()
    np.testing.assert_allclose(changed.feature_importances_, plain.feature_importances_, rtol=1e-5)


def test_an_outlier_hides_no_other_row():
    X, y = numeric(250)
    far_X, far_y = np.r_[X, np.full((1, 5), 99, np.float32)], np.r_[y, 1e15]
    with_outlier = DecisionTreeRegressor(max_depth=4).fit(far_X, far_y)
    np.testing.assert_allclose(with_outlier.predict(X), DecisionTreeRegressor(max_depth=3).fit(X, y).predict(X))


def test_light_rows_decide_their_own_leaves():
    X, score = numeric(250)
    weights = np.where(X[:, 4] > 0, 1e12, 1.0)
    assert DecisionTreeClassifier().fit(X, score > 0, weights).score(X, score > 0) == 1
    assert DecisionTreeRegressor().fit(X, score, weights).predict(X).tolist() == score.tolist()


def test_leaves_keep_the_precision_of_real_weights():
    rng = np.random.default_rng(0)
    X, y, weights = np.zeros((200, 1)), rng.standard_normal(200), rng.random(200)
    tree = DecisionTreeRegressor().fit(X, y, weights).tree_
    assert tree.value[0, 0, 0] == pytest.approx(np.average(y, weights=weights), abs=1e-14)
    assert tree.impurity[0] == pytest.approx(np.cov(y, aweights=weights, ddof=0), rel=1e-14)
    share = DecisionTreeClassifier().fit(X, y > 0, weights).predict_proba(X[:1])[0, 1]
    assert share == pytest.approx(np.average(y > 0, weights=weights), rel=1e-14)


def test_rows_of_weight_zero_are_as_if_absent():
    X, score = numeric(900)
    kept = np.arange(900) % 3 > 0
    weighted = RandomForestClassifier(3, random_state=0).fit(X, score > 0, kept * 1.0)
    assert model_bytes(weighted) == model_bytes(RandomForestClassifier(3, random_state=0).fit(X[kept], score[kept] > 0))


def test_xor_needs_a_split_of_no_gain():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_a_tree_of_1500_levels():
    X, y = np.arange(1501.0)[:, None], np.arange(1501) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 1500
    assert model.score(X, y) == 1


@pytest.mark.filterwarnings("ignore:y has more classes")
@pytest.mark.parametrize(("rows", "columns", "classes"), [(1, 3, 1), (30, 3, 1), (2_000, 3, 1_000), (12, 70_000, 2)])
def test_extreme_shapes(rows, columns, classes):
    X, y = numeric(rows, columns)[0], np.arange(rows) % classes
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y.tolist()
