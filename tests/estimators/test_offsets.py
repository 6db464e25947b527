"""Offsets, and an estimator to start from."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import BOOSTERS, LOSSES, boosting_problem, fitted, numeric, shared_file, small
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, mean_gamma_deviance, mean_pinball_loss, mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import arraytree

X, SCORE = numeric(300)
OFFSET = np.random.default_rng(1).uniform(-1, 1, 300) + 3


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
def test_an_offset_is_taken_from_the_target(loss):
    model = small(BOOSTERS[1], loss=loss)
    found = model.fit(X, SCORE + 1e3 * OFFSET, offset=1e3 * OFFSET).predict(X, offset=1e3 * OFFSET)
    np.testing.assert_allclose(found - 1e3 * OFFSET, model.fit(X, SCORE).predict(X), atol=1e-9)


def test_log_exposure_is_a_rate_weighted_by_exposure():
    exposure = np.exp(OFFSET)
    counts = np.random.default_rng(0).poisson(exposure * np.exp(SCORE / 3))
    model = small(BOOSTERS[1], loss="poisson", max_depth=2, l2_regularization=0)
    found = model.fit(X, counts, offset=OFFSET).predict(X, offset=OFFSET)
    np.testing.assert_allclose(found, exposure * model.fit(X, counts / exposure, exposure).predict(X), rtol=1e-8)


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("squared_error", mean_squared_error),
        ("quantile", lambda y, raw: mean_pinball_loss(y, raw, alpha=0.9)),
        ("poisson", lambda y, raw: mean_poisson_deviance(y, np.exp(raw))),
        ("gamma", lambda y, raw: mean_gamma_deviance(y, np.exp(raw))),
        ("two classes", lambda y, raw: log_loss(y, expit(raw))),
    ],
)
def test_the_baseline_is_the_best_constant_beside_the_offset(loss, metric):
    kind, name, y = boosting_problem(loss, SCORE)
    [baseline] = small(kind, 1, loss=name).fit(X, y, offset=4 * OFFSET)._model.baseline
    best = minimize_scalar(lambda constant: metric(y, constant + 4 * OFFSET), bounds=(-20, 0), options={"xatol": 1e-9})
    assert metric(y, baseline + 4 * OFFSET) <= best.fun + 1e-9


def test_the_baseline_of_several_classes_gives_each_its_count():
    kind, _, y = boosting_problem("many classes", SCORE)
    model = small(kind, 1, learning_rate=0).fit(X, y, offset=3 * X[:, :3])
    np.testing.assert_allclose(model.predict_proba(X, offset=3 * X[:, :3]).sum(axis=0), np.bincount(y), rtol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_device_and_the_validation_rows_take_the_offset(device, loss):
    kind, name, y = boosting_problem(loss, SCORE)
    weights, offset = np.arange(300) % 3, X[:, 2:] if loss == "many classes" else OFFSET
    same_rows = {"X_val": X, "y_val": y, "sample_weight_val": weights, "offset_val": offset}
    model = small(kind, 2, loss=name, max_depth=2, max_bins=20, early_stopping=False)
    model = fitted(model, device, X, y, weights, offset=offset, **same_rows)
    if loss != "huber":  # whose limit stays the baseline's for validation
        np.testing.assert_allclose(model.validation_score_, model.train_score_, rtol=0.05)
    *_, last = model.staged_predict(X, offset=offset)
    np.testing.assert_array_equal(last, model.predict(X, offset=offset))


def test_a_model_with_an_offset_refuses_to_go_on_without(tmp_path):
    model = small(BOOSTERS[3], warm_start=True).fit(X, SCORE, offset=OFFSET)
    model.save(tmp_path / "model")
    for call in (model.predict, arraytree.load(tmp_path / "model").predict, lambda X: model.score(X, SCORE)):
        with pytest.raises(ValueError, match="fitted with an offset, so it needs offset="):
            call(X)
    np.testing.assert_allclose(model.predict(X, offset=0) + OFFSET, model.predict(X, offset=OFFSET))
    with pytest.raises(ValueError, match="were fitted with an offset"):
        model.set_params(max_iter=9).fit(X, SCORE)
    with pytest.raises(ValueError, match="as offset_val or offset_eval_set"):
        model.fit(X, SCORE, offset=OFFSET, X_val=X, y_val=SCORE)
    for wrong, message in ((OFFSET[1:], "offset has 299"), (X, "5 columns"), (OFFSET - np.inf, "infinity in row 0")):
        with pytest.raises(ValueError, match=message):
            model.predict(X, offset=wrong)


def test_cross_validation_routes_the_offset():
    with sklearn.config_context(enable_metadata_routing=True):
        model = small(BOOSTERS[1]).set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(model, X, SCORE + 99 * OFFSET, params={"offset": 99 * OFFSET}, cv=2).min() > 0.99


@pytest.mark.parametrize("loss", ["squared_error", "two classes", "many classes", "exponential"])
def test_without_learning_a_booster_is_its_init(loss):
    kind, name, y = boosting_problem(loss, SCORE)
    init, method = (LinearRegression(), "predict") if kind is BOOSTERS[1] else (LogisticRegression(), "predict_proba")
    model = small(kind, 1, loss=name, init=init, learning_rate=0).fit(X.astype(float), y, OFFSET)
    expected = getattr(init.fit(X.astype(float), y, OFFSET), method)(X)
    np.testing.assert_allclose(getattr(model, method)(X), expected, atol=1e-9)
    assert model.set_params(n_estimators=20, learning_rate=0.2).fit(X, y).score(X, y) > init.score(X, y)


def test_what_cannot_hold_an_init_says_so(tmp_path):
    model = small(BOOSTERS[1], init=KNeighborsRegressor()).fit(X, SCORE)
    for call in (
        lambda: model.save(tmp_path / "m"),
        lambda: arraytree.to_json(model),
        lambda: arraytree.shap_values(model, X),
    ):
        with pytest.raises(ValueError, match="cannot include the KNeighborsRegressor that was given as init"):
            call()
    with pytest.raises(ValueError, match="takes no sample_weight"):
        model.fit(X, SCORE, OFFSET)


@pytest.mark.slow
def test_the_predicted_claims_of_motorcycles_add_up():
    table = pd.read_parquet(shared_file("tasks/motorcycles.parquet"))
    claims, offset, columns = table.claims, np.log(table.exposure), table.iloc[:, :6]
    model = BOOSTERS[1](loss="poisson", random_state=0).fit(columns, claims, offset=offset)
    assert model.predict(columns, offset=offset).sum() == pytest.approx(claims.sum(), rel=0.02)


@pytest.mark.parametrize("loss", ["tweedie", "gamma", "poisson"])
def test_the_default_model_predicts_the_total_of_a_skewed_target(loss):
    rng = np.random.default_rng(0)
    table, weights, offset = rng.standard_normal((2_000, 3)), rng.uniform(0.1, 1, 2_000), rng.uniform(-1, 1, 2_000)
    y = rng.gamma(0.1, np.exp(table[:, 0] + offset)) + 1e-9
    model = BOOSTERS[1](loss=loss, random_state=0).fit(table, y, weights, offset=offset)
    assert weights @ model.predict(table, offset=offset) == pytest.approx(weights @ y)


def test_every_device_balances_the_total_alike(device):
    table, score = numeric(60)  # too few rows for a trial
    model = BOOSTERS[1](loss="tweedie", max_depth=1, max_bins=4, random_state=0)
    fitted(model, device, table[:, :2], np.exp(score) // 1, 1.0 + np.arange(60) % 3)
