"""Columns that are close, far, empty, lopsided or of many categories."""

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, EVERY, FORESTS, TREES, fitted, numeric, small, target_for, unbounded

from arraytree import C45Classifier, DecisionTreeRegressor

NOT_C45 = [kind for kind in EVERY if kind is not C45Classifier]  # it has its own rules for close and unknown values


def ladder(start, dtype=np.float64):
    values = [dtype(start)]
    while len(values) < 6:
        values.append(np.nextafter(values[-1], dtype(np.inf)))
    return np.array(values)


CLOSE = [
    *map(ladder, (1.0, 1e-300, -1e-300, 1.7e308, -1.7e308, 0, -1e-323)),
    ladder(0, np.float32),
    ladder(-3.4e38, np.float32),
    1_700_000_000_000 + np.arange(6),
    np.datetime64("2026-01-01T00:00:00.000") + np.arange(6),
    np.array([-np.inf, -1.7e308, 0, 1.7e308, np.inf, np.nan]),
]


def assert_rows_reach_the_leaves_that_counted_them(model, X):
    for tree, ends in zip(model._trees(), model.apply(X).reshape(len(X), -1).T, strict=True):
        assert np.bincount(ends, minlength=tree.node_count)[tree.leaves()].tolist() == tree.arrays.leaf_rows.tolist()


@pytest.mark.parametrize("kind", NOT_C45)
def test_neighbouring_values_split_apart(device, kind):
    y = np.arange(6) % 2
    for values in CLOSE:
        model = fitted(unbounded(kind, 1), device, values[:, None], y)
        assert model.predict(values[:, None]).round(3).tolist() == y.tolist(), values
        assert_rows_reach_the_leaves_that_counted_them(model, values[:, None])


@pytest.mark.parametrize("kind", NOT_C45)
@pytest.mark.parametrize("start", [1.0, 1e-300, 1.7e308, -1e-320])
def test_rows_reach_their_leaves_where_neighbours_share_bins(kind, start):
    rng = np.random.default_rng(0)
    X = start + np.abs(np.spacing(start)) * rng.integers(0, 4_000, (3_000, 2))
    X[:30, 0], X[30:60, 0], X[60:90] = np.inf, -np.inf, np.nan
    model = unbounded(kind, max_bins=200, max_depth=6).fit(X, rng.integers(0, 2, 3_000))
    assert_rows_reach_the_leaves_that_counted_them(model, X)


@pytest.mark.parametrize("kind", EVERY)
def test_empty_and_constant_columns_give_no_split(device, kind):
    X = pd.DataFrame({"empty": np.nan, "none": None, "same": 1.5, "word": "a", "far": np.inf}, range(20))
    model = fitted(unbounded(kind, 1), device, X, np.arange(20) % 2)
    assert [(tree.node_count, tree.n_node_samples[0]) for tree in model._trees()] == [(1, 20)]
    assert model.feature_importances_.tolist() == [0] * 5


@pytest.mark.parametrize("kind", NOT_C45)
def test_one_value_and_missing_split_on_missingness(device, kind):
    y = (np.arange(20) < 7).astype(int)
    for value in (1.5, np.inf, -np.inf, "a", True, pd.Timestamp("2026-01-01")):
        X = pd.DataFrame({"x": [None if gone else value for gone in y]})
        model = fitted(unbounded(kind, 1), device, X, y)
        assert sorted(model._trees()[0].n_node_samples) == [7, 13, 20], value
        assert model.predict(X).round(3).tolist() == y.tolist()


@pytest.mark.parametrize("kind", [*TREES, *FORESTS[:2], *BOOSTERS])
@pytest.mark.parametrize("usual", [0.5, np.nan])
def test_a_dominant_value_leaves_the_rest_their_bins(kind, usual):
    x = np.full(200_000, usual)
    x[::100] = np.linspace(0, 1, 2_000)
    y = np.nan_to_num(x * 10 + 0.5).astype(int) % 2
    predicted = unbounded(kind).fit(x[:, None], y).predict(x[::100, None])
    assert np.mean(predicted.round() == y[::100]) > 0.97


@pytest.mark.parametrize("kind", TREES)
def test_a_flag_in_five_rows_of_a_million(kind):
    flag = np.isin(np.arange(1_000_000), [3, 77_777, 500_000, 500_001, 999_998])
    X = np.column_stack([numeric(1_000_000, 3)[0][:, 0], flag])
    assert kind().fit(X, flag).tree_.n_node_samples.tolist() == [1_000_000, 999_995, 5]


@pytest.mark.parametrize("kind", [TREES[0], FORESTS[0], FORESTS[3], *BOOSTERS[2:]])
def test_sorted_rows_score_as_shuffled_ones(kind):
    (X, score), held = numeric(170_000, 3), slice(150_000, None)
    y = target_for(kind, score, 2)
    model = small(kind, 10, max_depth=8).set_params(**{"max_samples": 20_000} if kind is FORESTS[0] else {})
    shuffled = model.fit(X[:150_000], y[:150_000]).score(X[held], y[held])
    for key in (X[:150_000, 2], score[:150_000]):
        order = np.argsort(key)
        assert model.fit(X[order], y[order]).score(X[held], y[held]) == pytest.approx(shuffled, abs=0.04)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_heavy_tail(sign):
    x = sign * 1e4 / np.arange(1, 100_001)
    assert DecisionTreeRegressor().fit(x[:, None], x).score(x[:, None], x) > 0.95


@pytest.mark.parametrize("kind", EVERY)
@pytest.mark.parametrize("count", [1_000, 50_000])
def test_many_categories_are_learnt_and_matched_by_value(kind, count):
    names, effects = np.char.add("c", np.arange(count).astype(str)), np.random.default_rng(0).integers(0, 2, count)
    model = unbounded(kind, 1).fit(pd.DataFrame({"c": np.tile(names, 3)}), np.tile(effects, 3))
    recoded = pd.DataFrame({"c": pd.Categorical(names, names[::-1])})
    assert model.predict(recoded).round().tolist() == effects.tolist()
    unseen, missing = model.apply(pd.DataFrame({"c": ["new", None]})).tolist()
    assert unseen == missing


@pytest.mark.parametrize("kind", EVERY)
def test_an_id_column_is_named(kind):
    X = pd.DataFrame({"x": range(40), "customer": [f"n{row}" if row % 4 else None for row in range(40)]})
    with pytest.warns(UserWarning, match="'customer' looks like an ID"):
        small(kind).fit(X, np.arange(40) % 2)


@pytest.mark.parametrize("kind", [*TREES, *FORESTS, *BOOSTERS])
def test_columns_are_drawn_until_one_varies(device, kind):
    X, y = np.zeros((20, 30)), np.arange(20) % 2
    X[:, 17] = y
    assert [tree.feature[0] for tree in fitted(unbounded(kind, 1, max_features=0.01), device, X, y)._trees()] == [17]


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("max_features", [1, None])
def test_identical_columns_share_importance(kind, max_features):
    X, score = numeric(200)
    model = small(kind, 300, max_features=max_features).fit(np.tile(X[:, 2:3], 3), target_for(kind, score))
    np.testing.assert_allclose(model.feature_importances_, 1 / 3, atol=0.06)
