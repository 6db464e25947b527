"""Several quantiles from one booster, and quantile forests."""

from fractions import Fraction

import numpy as np
import pytest
from samples import BOOSTERS, FORESTS, fitted, mixed, numeric, small

import arraytree

ALPHAS = [0.05, 0.45, 0.5, 0.95]
QUANTILE_FORESTS = [arraytree.RandomForestQuantileRegressor, arraytree.ExtraTreesQuantileRegressor]


@pytest.mark.parametrize("rounds", [4, "auto"])
def test_several_quantiles_are_those_of_separate_models_in_order(rounds):
    X, y = numeric(300)
    model = small(BOOSTERS[1], rounds, loss="quantile", learning_rate=0.5, max_depth=2)
    apart = np.column_stack([model.set_params(alpha=alpha).fit(X, y).predict(X) for alpha in ALPHAS])
    assert (np.diff(apart) < 0).any()
    np.testing.assert_array_equal(model.set_params(alpha=ALPHAS).fit(X, y).predict(X), np.sort(apart))
    values, base = arraytree.shap_values(model, X)
    np.testing.assert_allclose(base + values.sum(axis=1), apart, atol=1e-12)
    assert model.set_params(alpha=[0.5]).fit(X, y).predict(X).shape == (300, 1)


def test_every_device_gives_the_same_quantiles(device):
    X, y = mixed(200)
    model = small(BOOSTERS[3], 2, loss="quantile", quantile=np.array(ALPHAS), max_bins=30, early_stopping=True)
    model = fitted(model.set_params(min_samples_leaf=5, max_leaf_nodes=5), device, X, y, np.abs(X.a))
    assert all((np.diff(stage) >= 0).all() for stage in model.staged_predict(X))
    assert 0 < model.score(X, y) < 1


@pytest.mark.parametrize(
    ("settings", "targets", "message"),
    [
        ({"alpha": [0.9, 0.1]}, 1, "a rising list"),
        ({"alpha": []}, 1, "a rising list"),
        ({"alpha": ALPHAS, "loss": "huber"}, 1, "needs loss='quantile'"),
        ({"alpha": ALPHAS}, 2, "several quantiles of several targets"),
    ],
)
def test_what_a_booster_refuses(settings, targets, message):
    X, _ = numeric(50)
    with pytest.raises(ValueError, match=message):
        BOOSTERS[1](**{"loss": "quantile"} | settings).fit(X, X[:, :targets].squeeze())


def meinshausen(trained, y, weights, reached, quantile):
    """The least y whose weights reach the quantile, in exact fractions."""
    shares = [Fraction(0)] * len(y)
    for leaves, leaf in zip(trained.T, reached, strict=True):
        for row in np.flatnonzero(leaves == leaf):
            shares[row] += Fraction(int(weights[row]), int(weights[leaves == leaf].sum()) * len(reached))
    order = [row for row in np.argsort(y) if shares[row]]
    totals = np.cumsum([shares[row] for row in order])
    return y[order[np.argmax(totals >= Fraction(str(quantile)))]]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", QUANTILE_FORESTS)
def test_a_quantile_forest_has_meinshausens_weights(device, kind, weighted):
    (X, y), quantiles = mixed(160), [0.5, 0, 0.1, 0.25, 0.9, 1]
    y, weights = y.round(1), np.arange(130) % 4 if weighted else np.ones(130)
    model = small(kind, 4, min_samples_leaf=1 + 3 * weighted, max_depth=6, max_bins=30)
    model = fitted(model, device, X[:130], y[:130], weights)
    trained, reached = model.apply(X[:130]), model.apply(X[120:])
    expected = [[meinshausen(trained, y[:130], weights, own, q) for q in quantiles] for own in reached]
    np.testing.assert_array_equal(model.predict(X[120:], quantiles=quantiles), expected)
    np.testing.assert_array_equal(model.predict(X[120:]), np.array(expected)[:, 0])


def test_its_mean_is_the_forests_and_what_needs_a_sum_of_trees_is_refused():
    X, y = numeric(100)
    model = small(QUANTILE_FORESTS[0]).fit(X, y)
    np.testing.assert_array_equal(model.predict(X, "mean"), small(FORESTS[1]).fit(X, y).predict(X))
    for call in (lambda: arraytree.to_onnx(model), lambda: arraytree.shap_values(model, X), lambda: model.pruned(1)):
        with pytest.raises(ValueError, match="quantile forest"):
            call()
    with pytest.raises(ValueError, match=r"quantiles must be a float in \[0, 1\]"):
        model.predict(X, quantiles=[5, 95])
    del model.estimators_[0]
    with pytest.raises(ValueError, match="cannot be changed"):
        model.predict(X)


@pytest.mark.parametrize("kind", QUANTILE_FORESTS)
def test_a_quantile_forest_goes_on_only_with_the_same_rows(kind):
    X, y = numeric(200)
    model = small(kind, 2, warm_start=True).fit(X, y).set_params(n_estimators=4)
    for other in ((X[:50], y[:50]), (X[::-1], y), (X, y, np.arange(1, 201))):
        with pytest.raises(ValueError, match="warm_start needs the same rows"):
            model.fit(*other)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), small(kind, 4).fit(X, y).predict(X))
