"""A booster's arithmetic: each loss against the oracle, the textbook's stumps, and hard numbers."""

import numpy as np
import pandas as pd
import pytest
from oracle_boosting import Booster
from samples import LOSSES, boosting_problem, mixed, model_bytes, numeric, textbook
from sklearn.metrics import log_loss

from arraytree import GradientBoostingClassifier, GradientBoostingRegressor
from arraytree.kernels import plan
from arraytree.kernels.arithmetic import MOST_GRADIENT, exp_of_array
from arraytree.kernels.contract import MAX_ROWS

PLAIN = {"learning_rate": 1, "min_samples_leaf": 1, "l2_regularization": 0}


def margins_of(model, X):
    if hasattr(model, "classes_"):
        return model.decision_function(X).reshape(len(X), -1)
    return (np.log if model.loss in ("poisson", "gamma", "tweedie") else np.asarray)(model.predict(X))[:, None]


def test_the_textbooks_two_stumps():
    X, y = textbook("steps")
    model = GradientBoostingRegressor(n_estimators=2, max_depth=1, **PLAIN).fit(X, y)
    assert [tree.tree_.threshold[0] for tree in model.estimators_[:, 0]] == [6.5, 3.5]
    np.testing.assert_allclose(model.predict(X), [5.723] * 3 + [6.457] * 3 + [9.133] * 4, atol=6e-4)
    np.testing.assert_allclose(10 * model.train_score_, [1.93, 0.80], atol=0.005)


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"l1_regularization": 0.7, "l2_regularization": 3.0},
        {"min_child_weight": 4.3, "min_samples_leaf": 9},
        {"max_leaf_nodes": 5, "max_depth": 4},
        {"grow_policy": "symmetric", "max_depth": 3, "min_samples_leaf": 1, "l2_regularization": 3.0},
        {"grow_policy": "symmetric", "min_child_weight": 4.3, "min_samples_leaf": 25, "l1_regularization": 0.7},
    ],
    ids=["plain", "penalties", "minimums", "best first", "symmetric", "symmetric with limits"],
)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_is_the_oracles(tuning, loss, rule):
    rng = np.random.default_rng(0)
    X, score = numeric(200, 9)
    X = np.round(X * 2)
    X[::7, 1] = np.nan
    kind, name, y = boosting_problem(loss, score)
    weights = rng.uniform(0.5, 2, 200)  # so that no two splits tie
    settings = PLAIN | {"n_estimators": 3, "learning_rate": 0.25, "max_depth": 2, "min_samples_leaf": 4} | rule
    settings |= {"loss": name} | ({} if kind is GradientBoostingClassifier else {"alpha": 0.8})
    model = kind(**settings, n_jobs=2, random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(margins_of(model, X), Booster(**settings).margins(X, y, weights), atol=1e-10)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rule", [{"max_depth": 9}, {"max_leaf_nodes": 12, "max_depth": None, "subsample": 0.7}])
def test_the_same_bytes_on_any_threads_and_blocks(request, loss, rule):
    X, score = mixed(1_500)
    kind, name, y = boosting_problem(loss, score)
    model = kind(loss=name, n_estimators=3, random_state=0, **rule)
    expected = model_bytes(model.set_params(n_jobs=1).fit(X.assign(e=X.a**2), y)), model.train_score_.tobytes()
    for name in ("tiny_blocks", None):
        if name:
            request.getfixturevalue(name)
        model.set_params(n_jobs=2 if name else 5).fit(X.assign(e=X.a**2), y)
        assert (model_bytes(model), model.train_score_.tobytes()) == expected


def test_a_long_table_gives_the_same_bytes_on_any_threads():
    X, score = numeric(150_000, 40)
    found = [GradientBoostingClassifier(n_estimators=2, random_state=0, n_jobs=n).fit(X, score > 0) for n in (1, 2, 5)]
    assert model_bytes(found[0]) == model_bytes(found[1]) == model_bytes(found[2])


@pytest.mark.parametrize("rule", [{"max_depth": 3}, {"max_depth": 11}, {"max_bins": None}, {"subsample": 0.5}])
def test_predict_agrees_with_the_fit(tuning, rule):
    """The fit's scores come from rows that walk on bins; short tables are predicted on values, long ones on ranks."""
    X, score = mixed(5_000, categories=300)
    train, held = slice(2_500), slice(2_500, None)
    model = GradientBoostingRegressor(n_estimators=9, early_stopping=False, **PLAIN | rule | {"learning_rate": 0.3})
    model.fit(X[train], score[train], X_val=X[held], y_val=score[held])
    errors = [np.mean((found - score[held]) ** 2) for found in model.staged_predict(X[held])]
    np.testing.assert_allclose(model.validation_score_, errors, rtol=1e-12)
    assert model.predict(X).tobytes() == list(model.staged_predict(X))[-1].tobytes()
    assert model.predict(X)[:2].tobytes() == model.predict(X[:2]).tobytes()
    last = model.estimators_[-1, 0]
    if "subsample" not in rule:
        assert np.bincount(last.apply(X[train]))[last.tree_.leaves()].tolist() == last.tree_.arrays.leaf_rows.tolist()


def test_a_leaf_of_ten_rows_keeps_its_digits_beside_large_gradients():
    x = np.repeat([0.0, 1, 2, 3], [10, 10, 50_000, 50_000])
    y = np.repeat([1.2345678e-4, -1.2345678e-4, 1e3, -1e3], [10, 10, 50_000, 50_000])
    model = GradientBoostingRegressor(n_estimators=1, max_depth=3, **PLAIN).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict([[0], [1]]), y[[0, 10]], rtol=1e-7)


def test_a_signal_under_the_unit_of_the_gradients_is_not_rounded_away():
    """Beside the two large targets, each of the others is a twentieth of a unit."""
    X = np.c_[np.random.default_rng(0).integers(0, 2, (100_002, 9))].astype(float)
    X[:2], y = 0, np.where(X[:, 6] > 0, 1.0, -1.0)
    y[:2] = 2**20, -(2**20)
    model = GradientBoostingRegressor(n_estimators=1, max_depth=1).fit(X, y)
    assert model.estimators_[0, 0].tree_.feature[0] == 6


@pytest.mark.parametrize("rows", [1, 2, 4_095, 4_096, 10**6, 2**26 - 1, 2**26, 10**9, MAX_ROWS])
def test_no_sum_can_overflow(rows):
    shift, hessians = plan.count_shift(rows), rows << plan.hessian_bits(plan.count_shift(rows))
    assert plan.hessian_bits(shift) >= 1
    assert hessians < 1 << shift
    assert max((rows << shift) + hessians, rows * MOST_GRADIENT**2, rows << 31) < 2**63


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bin_full_of_the_largest_gradients(sign):
    X = np.repeat([[0.0] * 8, [1] * 8], 20_000, axis=0)
    y = sign * np.repeat([1, -1], 20_000) * np.nextafter(1, 0)
    assert GradientBoostingRegressor(n_estimators=1, **PLAIN).fit(X, y).predict(X) == pytest.approx(y, abs=1e-15)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize("exponent", [-900, -40, 40, 1_000])
def test_a_scaled_target_gives_the_scaled_model(loss, exponent):
    X, score = numeric(300)
    plain, scaled = (
        GradientBoostingRegressor(loss=loss, n_estimators=5, random_state=0).fit(X, y)
        for y in (score, np.ldexp(score, exponent))
    )
    assert scaled.predict(X).tolist() == np.ldexp(plain.predict(X), exponent).tolist()
    np.testing.assert_allclose(scaled.feature_importances_, plain.feature_importances_)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma"])
@pytest.mark.parametrize("rows", [1, 50])
def test_a_constant_target_gets_no_split(loss, rows):
    X = numeric(50)[0][:rows]
    model = GradientBoostingRegressor(loss=loss, n_estimators=3, **PLAIN).fit(X, np.full(rows, 0.1))
    assert model.predict(X) == pytest.approx(0.1, rel=1e-13)
    assert [tree.get_n_leaves() for tree in model.estimators_[:, 0]] == [1] * 3
    assert model.feature_importances_.tolist() == [0] * 5


def test_light_rows_decide_their_own_leaves():
    X = np.round(numeric(2_000)[0], 1)
    heavy = X[:, 4] > 1
    y, weights = np.where(heavy, 9, X[:, 2]), np.where(heavy, 1e12, 1)
    y[heavy & (X[:, 3] > 0)] = 8
    model = GradientBoostingRegressor(n_estimators=40, learning_rate=0.3).fit(X, y, weights)
    assert model.score(X[~heavy], y[~heavy]) > 0.95


@pytest.mark.parametrize("settings", [{}, {"l2_regularization": 0, "min_samples_leaf": 20}])
def test_classes_of_ten_rows_do_not_make_it_diverge(settings):
    X, score = numeric(20_000)
    y = (score > 0).astype(int)
    y[:10], y[10:20] = 2, 3
    model = GradientBoostingClassifier(n_estimators=60, random_state=0, **settings).fit(X, y)
    assert (np.diff(model.train_score_) < 0).all()
    X, score = numeric(5_000, seed=1)
    assert log_loss((score > 0).astype(int), model.predict_proba(X), labels=range(4)) < 0.3


def test_a_column_of_many_categories_does_not_overfit():
    rng, (X, score) = np.random.default_rng(0), numeric(8_000)
    codes, effects = rng.integers(0, 500, (2, 8_000)), rng.standard_normal(500)
    table = pd.DataFrame(X).rename(columns=str).assign(noise=pd.Categorical(codes[0]), signal=pd.Categorical(codes[1]))

    def error(columns, y):
        model = GradientBoostingRegressor(n_estimators=100, random_state=0).fit(columns[:6_000], y[:6_000])
        return np.mean((model.predict(columns[6_000:]) - y[6_000:]) ** 2)

    assert error(table, score) < 1.1 * error(X, score)
    assert error(table, score + effects[codes[1]]) < 0.4 * error(X, score + effects[codes[1]])


def test_our_exp_is_numpys():
    x = np.r_[np.linspace(-600, 300, 100_001), 0]
    np.testing.assert_allclose(exp_of_array(x), np.exp(x), rtol=1e-13)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_heavy_tail_gets_finer_bins_than_a_light_one(sign):
    heavy, light = sign * 1e4 / np.arange(1, 100_001.0)[:, None], sign * np.arange(100_000.0)[:, None]
    model = GradientBoostingRegressor(n_estimators=1, **PLAIN)
    assert model.fit(heavy, heavy[:, 0]).score(heavy, heavy[:, 0]) > 0.95
    assert model.fit(light, np.arange(100_000) < 3).estimators_[0, 0].tree_.arrays.leaf_rows.min() == 12
