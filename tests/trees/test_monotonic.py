import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from samples import BOOSTERS, FORESTS, TREES, exact_weights, mixed, model_bytes, numeric, small, target_for

import arraytree


def response(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.filterwarnings("ignore:.*together weigh less")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", TREES + FORESTS + BOOSTERS)
def test_predictions_obey_the_constraints(kind, seed):
    rng, (X, score) = np.random.default_rng(seed), mixed(400, seed)
    directions = dict(zip(["a", "b", "c", "few"], [*rng.choice([-1, 1], 2), 1, rng.integers(-1, 2)], strict=True))
    choices = {
        "max_leaf_nodes": [None, 20],
        "min_samples_leaf": [1, 5],
        "max_features": [0.5, 1.0],
        "subsample": [1.0, 0.6],
        "l1_regularization": [0, 0.5],
        "max_bins": [8, 255],
    }
    if "Regressor" in kind.__name__:
        choices["loss"] = [["squared_error", "absolute_error", "huber", "poisson"][seed % 4]]
    settings = {
        name: values[rng.integers(len(values))] for name, values in choices.items() if name in kind().get_params()
    }
    weights = [None, 10 ** rng.uniform(-12, 0, 400), rng.integers(1, 4, 400)][seed % 3]
    model = small(kind, 8, monotonic_cst=directions, **settings).fit(
        X, target_for(kind, score - score.min(), 2), weights
    )
    assert np.ptp(response(model, X)) > 0
    for name, direction in directions.items():
        grid = np.r_[-np.inf, np.sort(X[name].dropna().to_numpy())[::8], np.inf]
        rows = X.loc[X.index[:60].repeat(len(grid))].assign(**{name: np.tile(grid, 60)})
        assert (direction * np.diff(response(model, rows).reshape(60, -1)) >= 0).all()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_a_constrained_tree_is_sklearns(tuning, criterion):
    kind, (X, score) = TREES[criterion == "squared_error"], numeric(2_000)
    y, settings = target_for(kind, score, 2), {"criterion": criterion, "min_samples_leaf": 25, "max_depth": 5}
    ours, theirs = (
        make(monotonic_cst=[0, -1, 1, 0, 1], **settings).fit(X, y, exact_weights(2_000))
        for make in (kind, getattr(sklearn.tree, kind.__name__))
    )
    np.testing.assert_allclose(response(ours, X), response(theirs, X), atol=1e-12)


def test_a_constrained_booster_scores_as_sklearns():
    X, score = numeric(8_000)
    ours, theirs = (
        module.HistGradientBoostingRegressor(monotonic_cst=[0, 0, 1, 1, -1]).fit(X[:5_000], score[:5_000])
        for module in (arraytree, sklearn.ensemble)
    )
    assert ours.score(X[5_000:], score[5_000:]) > theirs.score(X[5_000:], score[5_000:]) - 0.01


@pytest.mark.parametrize("kind", [TREES[1], BOOSTERS[1]])
@pytest.mark.parametrize("direction", [-1, 1])
def test_missing_values_have_no_place_in_the_order(kind, direction):
    X, y = np.repeat([[1.0], [np.nan]], 20, axis=0), np.repeat([5.0, 0], 20)
    assert small(kind, 200, monotonic_cst=[direction]).fit(X, y).predict(X) == pytest.approx(y, abs=1e-3)


def test_constraints_of_zero_are_none():
    X, score = numeric(200)
    assert model_bytes(TREES[1](monotonic_cst=[0] * 5).fit(X, score)) == model_bytes(TREES[1]().fit(X, score))


@pytest.mark.parametrize("kind", [TREES[0], FORESTS[0], BOOSTERS[0]])
@pytest.mark.parametrize(
    ("constraints", "classes", "message"),
    [
        ([1], 2, r"shape \(1,\).* 2 features"),
        ([2, 0], 2, "only -1, 0 or 1"),
        ({"z": 1}, 2, "'z'"),
        ([0, 1], 2, "'kind': categories have no order"),
        ([1, 0], 3, "multiclass"),
    ],
)
def test_refuses_constraints_that_mean_nothing(kind, constraints, classes, message):
    X = pd.DataFrame({"x": range(12), "kind": list("ab") * 6})
    with pytest.raises(ValueError, match=message):
        kind(monotonic_cst=constraints).fit(X, np.arange(12) % classes)
