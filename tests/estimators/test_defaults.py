"""Default settings give a good model on tiny tables, noise, tails, many levels, and in any unit of weight."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, FORESTS, QUINLAN, TREES, fitted, model_bytes, numeric, shared_file, small, target_for
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_gamma_deviance, r2_score
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

import arraytree
from arraytree.train import schedule

Classifier, Regressor = BOOSTERS[:2]


@pytest.mark.filterwarnings("ignore:the validation score")
def test_the_ceiling_on_rounds_follows_the_rate():
    X, y = numeric(2_600, 3)
    usual, slow = (Regressor(learning_rate=rate, max_depth=3, random_state=0).fit(X, y) for rate in (0.1, 0.02))
    assert slow.n_estimators_ > 700
    assert slow.score(*numeric(2_000, 3, 1)) > usual.score(*numeric(2_000, 3, 1)) - 0.01


@pytest.mark.parametrize("stopping", ["auto", True])
def test_reaching_the_ceiling_warns(monkeypatch, stopping):
    monkeypatch.setattr(schedule, "MOST_FACTOR", 1)
    with pytest.warns(ConvergenceWarning, match="after 500 rounds.*n_estimators"):
        Regressor(learning_rate=0.001, max_depth=1, early_stopping=stopping).fit(*numeric(2_600))


def test_a_perfect_fit_does_not_warn():
    X = np.arange(3_000)[:, None] % 4
    with warnings.catch_warnings(action="error"):
        assert Classifier(random_state=0).fit(X, X[:, 0] > 1).score(X, X[:, 0] > 1) == 1


def test_noise_gives_the_baseline(device):
    X, y = numeric(100)[0], np.random.default_rng(5).standard_normal(100)
    model = fitted(Regressor(random_state=0, max_depth=2, learning_rate=0.5), device, X, y)
    assert model.estimators_[0, 0].get_n_leaves() == model.n_estimators_ == 1
    np.testing.assert_allclose(model.predict(X), y.mean(), atol=1e-9)


def test_claim_costs_beat_their_mean():
    X = pd.read_parquet(shared_file("tasks/motorcycles.parquet")).query("claims > 0").drop(columns="exposure")
    y = X.pop("cost") / X.pop("claims")
    predicted = cross_val_predict(Regressor(loss="gamma", random_state=0), X, y, cv=KFold(shuffle=True, random_state=0))
    assert mean_gamma_deviance(y, predicted) < mean_gamma_deviance(y, np.full(len(y), y.mean()))
    assert 0.87 < predicted.sum() / y.sum() < 1.1


def test_an_automatic_gamma_fit_steps_to_each_leafs_mean():
    X, y = [[0]] * 10 + [[1]] * 10, [1.0] * 10 + [39.0] * 10
    model = Regressor(loss="gamma", learning_rate=1, l2_regularization=0).fit(X, y)
    np.testing.assert_allclose(next(model.staged_predict([[0], [1]])), [1, 39], rtol=1e-6)


def test_a_tiny_table_is_learnt(device, tmp_path):
    X, y = [[1], [2], [3], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    assert Classifier().fit(X, y).predict(X).tolist() == y
    fitted(small(Regressor, 3, learning_rate=1, l2_regularization=0), device, np.array(X), y).save(tmp_path / "m")
    np.testing.assert_allclose(arraytree.load(tmp_path / "m").predict(X), y, atol=1e-9)
    assert Classifier(min_samples_leaf=5).fit(X, y).predict(X).tolist() == [0] * 6


@pytest.mark.parametrize("kind", [*BOOSTERS, QUINLAN[1], *FORESTS[:2]])
@pytest.mark.parametrize("unit", [1 / 400, 1e-8])
@pytest.mark.filterwarnings("error")
def test_small_weights_give_what_ordinary_ones_give(kind, unit):
    X, score = numeric(400)
    y, model = target_for(kind, score), small(kind, 10, **({"max_samples": 0.5} if kind in FORESTS else {}))
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(X))
    weights /= weights.mean()
    ordinary, tiny = (model.fit(X, y, own).score(X, y) for own in (weights, weights * unit))
    assert tiny == pytest.approx(ordinary, abs=0.02)
    if kind not in FORESTS:
        assert model_bytes(model.fit(X, y, np.full(len(X), unit))) == model_bytes(model.fit(X, y))


def test_small_weights_give_the_same_bytes_on_every_device(device):
    X, y = numeric(200)
    assert fitted(small(Regressor, 5), device, X, y, np.linspace(1e-9, 1e-8, 200)).score(X, y) > 0.3


def test_a_single_tree_keeps_the_unit_of_its_weights():
    tree = TREES[0]().fit([[0], [1]], [0, 1], [0.25, 0.125]).tree_
    assert tree.weighted_n_node_samples.tolist() == [0.375, 0.25, 0.125]


@pytest.mark.parametrize("kind", [BOOSTERS[1], BOOSTERS[3]])
@pytest.mark.parametrize("unit", [1e-4, 1e-9])
def test_small_poisson_rates_give_what_counts_give(kind, unit):
    X, _ = numeric(2_000)
    rate = np.exp(X[:, 0] / 2)
    counts, model = np.random.default_rng(0).poisson(rate), small(kind, 40, loss="poisson", early_stopping=True)
    ordinary, tiny = (r2_score(rate, model.fit(X, counts * own).predict(X) / own) for own in (1, unit))
    assert tiny > ordinary - 0.03 > 0.6


@pytest.mark.parametrize("side", [-1, 1])
def test_a_booster_finds_a_rule_in_a_tail(side):
    X = np.random.default_rng(0).standard_normal((400_000, 1))
    y = side * X[:, 0] > 3.1
    found = small(Classifier, 40).fit(X[:100_000], y[:100_000]).predict(X[100_000:])
    assert min(found[y[100_000:]].mean(), y[100_000:][found].mean()) > 0.8


@pytest.mark.parametrize(("effect", "least"), [(1, 0.78), (0, 0.8)])
def test_many_levels_are_learnt_where_they_matter_and_do_little_harm_elsewhere(effect, least):
    rng = np.random.default_rng(0)
    level, other = rng.permutation(np.arange(500).repeat(20)), rng.standard_normal(10_000) * (1 - effect)
    X, truth = pd.DataFrame({"level": pd.Categorical(level), "other": other}), effect * rng.standard_normal(500)[level]
    model = Regressor(random_state=0).fit(X, truth + other + 2 * rng.standard_normal(len(X)))
    assert r2_score(truth + other, model.predict(X)) > least


def test_a_warm_start_keeps_no_scores_of_another_unit(tmp_path):
    X, X_val, y, y_val = train_test_split(*numeric(600), random_state=0)
    model = small(BOOSTERS[3], 3, warm_start=True).fit(X, y * 100, X_val=X_val, y_val=y_val * 100)
    model.save(tmp_path / "m")
    for own in (model, arraytree.load(tmp_path / "m")):
        own.set_params(scoring="r2", max_iter=30).fit(X, y * 100, X_val=X_val, y_val=y_val * 100)
        assert own.n_iter_ == 30
        assert np.isnan(own.validation_score_[:3]).all()
        assert own.validation_score_[-1] == pytest.approx(own.score(X_val, y_val * 100))


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0]])
def test_more_trees_than_fit_in_memory_are_refused(kind):
    with pytest.raises(MemoryError, match=r"1,000,000,000 trees.*lower n_estimators"):
        kind(n_estimators=10**9).fit([[0], [1]], [0, 1])


def test_early_stopping_may_have_any_ceiling():
    endless, bounded = (small(Regressor, count, n_iter_no_change=3).fit(*numeric(300)) for count in (10**12, 1_000))
    assert model_bytes(endless) == model_bytes(bounded)
