"""A booster of several targets."""

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, FORESTS, fitted, mixed, model_bytes, several_targets, shared_file, small
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multioutput import MultiOutputRegressor

X, SCORE = mixed(260)
Y = several_targets(X, SCORE)


@pytest.mark.parametrize(("loss", "centre"), [("squared_error", np.mean), ("absolute_error", np.median)])
def test_a_round_is_one_tree_whose_leaves_fit_every_target(loss, centre):
    model = small(BOOSTERS[1], 3, loss=loss, learning_rate=1, l2_regularization=0, max_depth=3).fit(X, Y)
    assert model.estimators_.shape == (3, 1)
    assert model.estimators_[0, 0].tree_.value.shape[1:] == (3, 1)
    *_, last = model.staged_predict(X)
    np.testing.assert_array_equal(last, model.predict(X))
    leaves = model.apply(X)[:, -1]
    for leaf in np.unique(leaves):
        if (leaves == leaf).sum() % 2:  # so that the median is one of the rows
            np.testing.assert_allclose(centre((Y.to_numpy() - last)[leaves == leaf], axis=0), 0, atol=1e-9)


def test_each_target_is_on_its_own_scale():
    factors, model = np.array([1e-200, 3.0, 1e200]), small(BOOSTERS[1], 8, max_depth=2)
    np.testing.assert_allclose(model.fit(X, Y * factors).predict(X) / factors, model.fit(X, Y).predict(X), atol=1e-9)
    assert (model.fit(X, Y.assign(second=0.1)).predict(X)[:, 1] == 0.1).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"grow_policy": "mixed", "path_smooth": 5, "random_strength": 1, "early_stopping": True},
        {"loss": "huber", "subsample": 0.7, "max_leaf_nodes": 6},
        {"loss": "poisson", "colsample_bytree": 0.6},
        {"loss": lambda y, raw: (raw - y, np.ones_like(y))},
    ],
)
def test_every_device_gives_the_same_model(device, settings):
    model = small(BOOSTERS[1], 2, max_depth=3, max_bins=30, **settings)
    assert fitted(model, device, X, Y.abs(), np.arange(260) % 3).predict(X).shape == (260, 3)


def test_validation_targets_are_matched_by_name():
    model = small(BOOSTERS[1], early_stopping=False).fit(X, Y, X_val=X, y_val=Y[Y.columns[::-1]])
    np.testing.assert_allclose(model.validation_score_, model.train_score_)
    assert model.train_score_[-1] == pytest.approx((((model.predict(X) - Y) / Y.std(ddof=0)) ** 2).mean(axis=None))
    with pytest.raises(ValueError, match="y has 2 targets, but the training rows have 3"):
        model.fit(X, Y, X_val=X, y_val=Y.iloc[:, :2])


def test_a_warm_start_goes_on():
    model = small(BOOSTERS[1], 2, warm_start=True).fit(X, Y)
    kept = model_bytes(model)
    model.set_params(n_estimators=4).fit(X, Y)
    assert model_bytes(model)[: len(kept)] == kept
    np.testing.assert_allclose(model.predict(X), small(BOOSTERS[1], 4).fit(X, Y).predict(X))
    with pytest.raises(ValueError, match="y has 1 targets, but the trees kept by warm_start have 3"):
        model.set_params(n_estimators=5).fit(X, SCORE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the validation score was still")
def test_meats_are_as_accurate_as_by_a_model_for_each():
    table, model = pd.read_parquet(shared_file("tasks/meats.parquet")), BOOSTERS[1](random_state=0)
    columns, y, folds = table.iloc[:, :-3], table.iloc[:, -3:], KFold(3, shuffle=True, random_state=0)
    joint, apart = (cross_val_predict(own, columns, y, cv=folds) for own in (model, MultiOutputRegressor(model)))
    assert (((joint - y) / y.std()) ** 2).mean(axis=None) < 1.03 * (((apart - y) / y.std()) ** 2).mean(axis=None)


@pytest.mark.parametrize("kind", [BOOSTERS[1], FORESTS[1]])
def test_a_warm_start_refuses_targets_in_another_order(kind):
    model = small(kind, 2, warm_start=True).fit(X, Y).set_params(n_estimators=3)
    with pytest.raises(ValueError, match="the same columns in the same order"):
        model.fit(X, Y.iloc[:, ::-1])
