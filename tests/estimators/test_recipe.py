"""What a booster chooses for itself, what it obeys, and that the result is one ordinary model."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, assert_same_as_cpu, mixed, model_bytes, numeric, shared_file, small, target_for
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import arraytree
from arraytree.train import recipe, schedule

Classifier, Regressor = BOOSTERS[:2]
PLAIN = {
    "learning_rate": 0.1,
    "grow_policy": "depthwise",
    "max_depth": 6,
    "min_samples_leaf": 5,
    "path_smooth": 0,
    "random_strength": 0,
}
pytestmark = pytest.mark.filterwarnings("ignore:the validation score")


@pytest.fixture
def short_fits(monkeypatch):
    monkeypatch.setattr(schedule, "QUICK_ROUNDS", 4)
    monkeypatch.setattr(schedule, "STEADY_ROWS", 1)
    monkeypatch.setattr(recipe, "ROUNDS_SCALE", 4)


@pytest.fixture(scope="module")
def default():
    X, score = mixed(2_500)
    y = score > 1
    return Classifier(random_state=0, monotonic_cst={"c": 1}).fit(X, y), X, y


def test_the_chosen_parameters_give_the_same_model_and_are_saved(default, tmp_path):
    model, X, y = default
    assert model.chosen_params_["grow_policy"] == "mixed"
    assert model_bytes(clone(model).set_params(**model.chosen_params_).fit(X, y)) == model_bytes(model)
    model.save(tmp_path / "model")
    assert arraytree.load(tmp_path / "model").chosen_params_ == model.chosen_params_


def test_the_default_is_a_sum_of_plain_trees(default):
    model, X, _ = default
    X, raw = X[:50], model.decision_function(X[:50])
    steps = model.learning_rate_ * np.array([tree.predict(X) for tree in model.estimators_[:, 0]])
    staged = np.array(list(model.staged_decision_function(X)))
    np.testing.assert_allclose(np.diff(staged, axis=0), steps[1:], atol=1e-12)
    assert staged[-1].tobytes() == raw.tobytes()
    values, base = arraytree.shap_values(model, X)
    np.testing.assert_allclose(values.sum(axis=1) + base, raw, atol=1e-9)


def test_the_default_is_monotonic_where_it_is_asked_to_be(default):
    model, X, _ = default
    curves = np.array([model.decision_function(X[:200].assign(c=c)) for c in np.linspace(-3, 3, 25)])
    assert (np.diff(curves, axis=0) >= 0).all()
    assert (curves[-1] > curves[0] + 2).all()


def test_the_defaults_probabilities_are_calibrated(default):
    X, score = mixed(20_000, seed=1)
    observed, predicted = calibration_curve(score > 1, default[0].predict_proba(X)[:, 1], strategy="quantile")
    np.testing.assert_allclose(observed, predicted, atol=0.04)


def test_the_default_has_the_same_bytes_on_every_device(device, short_fits):
    X, score = mixed(150)
    assert assert_same_as_cpu(Regressor(random_state=0, max_bins=20), device, X, score)[0].n_estimators_ > 2


@pytest.mark.parametrize(("name", "value"), (PLAIN | {"learning_rate": 0.9, "max_depth": 2}).items())
def test_what_is_set_is_obeyed(short_fits, name, value):
    model = Regressor(random_state=0, **{name: value}).fit(*numeric(300))
    assert model.chosen_params_[name] == value
    assert max(tree.max_depth for tree in model._trees()) <= model.chosen_params_["max_depth"]
    if name == "min_samples_leaf":
        assert min(tree.n_node_samples.min() for tree in model._trees()) >= value


def test_a_number_of_rounds_takes_the_plain_recipe(capsys):
    X, y = numeric(300)
    model = small(Regressor, verbose=1).fit(X, y)
    assert model_bytes(model) == model_bytes(small(Regressor, **PLAIN).fit(X, y))
    assert "n_estimators=4, learning_rate=0.1, grow_policy='depthwise', max_depth=6" in capsys.readouterr().err


@pytest.mark.parametrize("rounds", [2, "auto"])
def test_the_depth_does_not_cap_the_leaves(short_fits, rounds):
    assert small(Regressor, rounds, max_leaf_nodes=127).fit(*numeric(2_000)).estimators_[0, 0].get_n_leaves() == 127


def test_the_hist_classes_keep_their_defaults():
    model = small(BOOSTERS[2]).fit(numeric(300)[0], target_for(Classifier, numeric(300)[1]))
    assert model._model.recipe == PLAIN | {"max_depth": None, "min_samples_leaf": 20}


def test_longer_tables_take_fewer_rounds():
    rounds = [recipe.rounds_and_rate(12, rows, 500)[0] for rows in (1_000, 400_000, 1_000_000, 50_000_000)]
    assert rounds == [243, 190, 120, 120]


@pytest.mark.slow
def test_the_default_beats_catboosts_on_public_tables():
    peers, ratios = json.loads(shared_file("suite/peers.json").read_text()), []
    for name, known in peers.items():
        X = pd.read_parquet(shared_file(f"suite/{name}.parquet"))
        classes, y = name.startswith("c-"), X.pop("target")
        y = pd.factorize(y, sort=True)[0] if classes else y.to_numpy(float)
        X, X_test, y, y_test = train_test_split(X, y, random_state=0, stratify=y if classes else None)
        model = (Classifier if classes else Regressor)(random_state=0).fit(X, y)
        predict, metric = (model.predict_proba, log_loss) if classes else (model.predict, root_mean_squared_error)
        ratios.append(metric(y_test, predict(X_test)) / known["catboost"]["loss"])
    assert np.exp(np.log(np.clip(ratios, 0.8, 1.25)).mean()) < 0.99
    assert max(ratios) < 1.1
