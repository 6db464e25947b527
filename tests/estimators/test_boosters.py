"""The boosters as scikit-learn's users meet them."""

import inspect

import numpy as np
import pandas as pd
import pytest
from estimators.peers import peer_of
from samples import (
    BOOSTERS,
    LOSSES,
    assert_same_as_cpu,
    boosting_problem,
    exact_weights,
    mixed,
    model_bytes,
    numeric,
    shared_file,
    small,
    target_for,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

import arraytree
from arraytree import GradientBoostingRegressor

HIST = BOOSTERS[2:]


@pytest.mark.parametrize("kind", BOOSTERS)
def test_takes_every_argument_of_sklearns_constructor(kind):
    theirs, ours = inspect.signature(peer_of(kind)).parameters, inspect.signature(kind).parameters
    assert [(p.name, p.kind) for p in theirs.values()] == [(p.name, p.kind) for p in ours.values() if p.name in theirs]
    if kind in HIST:
        assert peer_of(kind)().get_params().items() <= kind().get_params().items()
    X, score = numeric(300)
    y = target_for(kind, score)
    assert kind(**peer_of(kind)().get_params()).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "two classes", "many classes"])
def test_the_hist_classes_give_sklearns_model_and_scores(loss):
    X, score = numeric(3_000)
    X = np.round(X * 3)
    X[::9, 1] = np.nan
    kind, name, y = boosting_problem(loss, score)
    kind, weights = HIST[BOOSTERS.index(kind)], exact_weights(2_000)
    ours, theirs = (
        make(name, max_iter=4, max_leaf_nodes=5, early_stopping=True).fit(
            X[:2_000], y[:2_000], weights, X_val=X[2_000:], y_val=y[2_000:]
        )
        for make in (kind, peer_of(kind))
    )
    method = "predict_proba" if name == "log_loss" else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X[:2_000]), getattr(theirs, method)(X[:2_000]), atol=1e-6)
    np.testing.assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-6)
    np.testing.assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-3)
    for attribute in ("n_iter_", "n_trees_per_iteration_", "do_early_stopping_", "is_categorical_"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)


def test_squared_error_gives_sklearns_model_and_attributes():
    X, score = numeric(250)
    settings = {"n_estimators": 5, "max_depth": 2, "min_samples_leaf": 10}
    ours = GradientBoostingRegressor(**settings, l2_regularization=0).fit(X, score)
    theirs = peer_of(GradientBoostingRegressor)(**settings).fit(X, score)
    for read in (
        lambda model: model.predict(X),
        lambda model: model.estimators_[3, 0].predict(X),
        lambda model: model.train_score_,
        lambda model: model.feature_importances_,
        lambda model: [*model.apply(X).shape, *model.estimators_.shape, model.n_estimators_, len(model)],
    ):
        np.testing.assert_allclose(read(ours), read(theirs), atol=1e-12)


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_classifiers_methods_agree(classes):
    X, score = mixed(300)
    y = np.array(["no", "yes", "zero"])[target_for(BOOSTERS[0], score, classes)]
    model, shorter = (small(BOOSTERS[0], rounds).fit(X, y) for rounds in (6, 4))
    probabilities, trees = model.predict_proba(X), 3 if classes == 3 else 1
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(np.log(probabilities), model.predict_log_proba(X))
    assert model.predict(X).tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()
    assert (model.estimators_.shape, model.apply(X).shape) == ((6, trees), (300, 6, trees))
    if classes > 1:
        assert model.train_score_[-1] == pytest.approx(log_loss(y, probabilities) * (2 if classes == 2 else 1))
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(X))
        assert [stages[3].tolist(), stages[5].tolist()] == [getattr(m, method)(X).tolist() for m in (shorter, model)]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_warm_start_gives_the_model_of_one_fit(loss):
    X, score = mixed(400)
    kind, name, y = boosting_problem(loss, score)
    whole = small(kind, 6, loss=name, subsample=0.7, colsample_bytree=0.6, max_features=0.8).fit(X, y)
    warm = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y).set_params(n_estimators=6).fit(X, y)
    assert model_bytes(warm) == model_bytes(whole)
    assert (warm.train_score_.tolist(), warm.oob_scores_.tolist()) == (
        whole.train_score_.tolist(),
        whole.oob_scores_.tolist(),
    )
    with pytest.raises(ValueError, match="at least the 6 rounds"):
        warm.set_params(n_estimators=5).fit(X, y)


def test_rounds_keep_the_rate_that_they_were_grown_with():
    X, score = numeric(300)
    model = small(BOOSTERS[1], 3, warm_start=True).fit(X, score)
    before = model.predict(X)
    model.set_params(n_estimators=4, learning_rate=0.5).fit(X, score)
    np.testing.assert_allclose(model.predict(X), before + 0.5 * model.estimators_[3, 0].predict(X))


@pytest.mark.parametrize(
    "scoring", ["loss", "roc_auc", lambda model, X, y: roc_auc_score(y, model.decision_function(X[::-1])[::-1])]
)
def test_early_stopping_keeps_the_best_round(scoring):
    X, score = numeric(900)
    y, train, held = score + np.random.default_rng(1).standard_normal(900) > 0, slice(600), slice(600, None)
    every = small(BOOSTERS[0], 80, learning_rate=0.3).fit(X[train], y[train])
    stopped = (
        clone(every)
        .set_params(scoring=scoring, n_iter_no_change=30)
        .fit(X[train], y[train], X_val=X[held], y_val=y[held])
    )
    measure = (lambda *pair: 2 * log_loss(*pair)) if scoring == "loss" else roc_auc_score
    scores = [measure(y[held], probabilities[:, 1]) for probabilities in every.staged_predict_proba(X[held])]
    best = (np.argmin if scoring == "loss" else np.argmax)(scores[: stopped.n_estimators_ + 30]) + 1
    assert 1 < stopped.n_estimators_ == best < 50
    np.testing.assert_allclose(stopped.validation_score_, scores[:best])
    assert model_bytes(stopped) == model_bytes(every)[: len(model_bytes(stopped))]


def test_patience_and_tolerance_end_a_fit():
    (X, score), rounds = numeric(500), []
    model = GradientBoostingRegressor(n_estimators=99, n_iter_no_change=4, tol=1e9)
    model.fit(X, score, monitor=lambda number, so_far, _: rounds.append((number, len(so_far.estimators_))))
    assert rounds == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert small(BOOSTERS[1], 9).fit(X, score, monitor=lambda number, *_: number == 2).n_estimators_ == 3


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.coo_matrix, list])
def test_an_inner_split_keeps_the_classes_in_step_and_is_given_to_a_scorer(form):
    X, seen = np.arange(1_001.0)[:, None], []
    y, weights = np.r_[np.arange(1_000) % 10 == 0, 2], np.r_[np.zeros(100), np.ones(901)]

    def scorer(model, X_val, y_val, sample_weight=None):
        seen.append((X_val.toarray() if sparse.issparse(X_val) else np.asarray(X_val), y_val))
        return model.score(X_val, y_val)

    model = small(BOOSTERS[0], 2, early_stopping=True, validation_fraction=0.2, scoring=scorer).fit(form(X), y, weights)
    rows = seen[0][0][:, 0].astype(int)
    assert (y[rows].tolist(), rows.min() >= 100) == (seen[0][1].tolist(), True)
    assert np.bincount(y[rows], minlength=3).tolist() == pytest.approx([162, 18, 0], abs=1)
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 901 - len(rows)


@pytest.mark.parametrize(("rows", "stops"), [(10_000, False), (10_001, True)])
def test_the_hist_classes_stop_early_on_long_tables(rows, stops):
    model = HIST[1](max_iter=3).fit(*numeric(rows))
    assert (model.do_early_stopping_, len(model.train_score_), len(model.validation_score_)) == (
        stops,
        4 * stops,
        4 * stops,
    )


def test_with_no_validation_rows_the_training_rows_judge():
    X, score = numeric(400)
    model = HIST[1](max_iter=5, early_stopping=True, validation_fraction=None, scoring="r2").fit(X, score)
    assert (model.train_score_[-1], len(model.validation_score_)) == (
        pytest.approx(r2_score(score, model.predict(X))),
        0,
    )


def test_each_round_samples_rows_and_each_tree_columns():
    X, score = numeric(4_000, 10)
    model = small(BOOSTERS[1], 20, subsample=0.25, colsample_bytree=0.3).fit(X, score)
    trees = [estimator.tree_ for estimator in model.estimators_[:, 0]]
    sizes, used = [tree.n_node_samples[0] for tree in trees], [frozenset(tree.feature) - {-2} for tree in trees]
    assert 900 < min(sizes) < max(sizes) < 1_100
    assert (max(map(len, used)), len(frozenset.union(*used))) == (3, 10)
    whole = np.mean((model.predict(X) - score) ** 2) * 4_000
    assert model.train_score_[-1] * sizes[-1] + model.oob_score_ * (4_000 - sizes[-1]) == pytest.approx(whole)
    assert np.isfinite(small(BOOSTERS[1], subsample=1e-6).fit(X[:9], score[:9]).predict(X)).all()


def test_class_weight_is_a_weight_for_each_row():
    X, score = numeric(300)
    by_class = small(BOOSTERS[0], class_weight={True: 5}).fit(X, score > 1)
    assert model_bytes(by_class) == model_bytes(small(BOOSTERS[0]).fit(X, score > 1, np.where(score > 1, 5, 1)))


def test_one_of_its_trees_can_be_read():
    X, score = mixed(200)
    model = small(BOOSTERS[0], max_depth=1).fit(X, score > 1)
    assert X.columns[model.estimators_[0, 0].tree_.feature[0]] in arraytree.export_text(model.estimators_[0, 0])
    with pytest.raises(TypeError, match=r"estimators_\[0, 0\]"):
        arraytree.export_text(model)


@pytest.mark.parametrize(
    ("kind", "parameters", "given", "message"),
    [
        (1, {"loss": "log_loss"}, {}, "'log_loss' is unknown"),
        (1, {"loss": "poisson"}, {}, "non-negative y"),
        (1, {"loss": "gamma"}, {}, "strictly positive y"),
        (1, {"init": "mean"}, {}, "'init'.*None, 'zero' or an estimator"),
        (1, {"ccp_alpha": 0.1}, {}, "ccp_alpha is not supported"),
        (1, {"learning_rate": -1}, {}, "learning_rate"),
        (1, {"learning_rate": 10, "n_estimators": 99}, {}, "diverges with learning_rate=10"),
        (1, {"early_stopping": True, "scoring": lambda *_: np.nan}, {}, "metric .* gave NaN"),
        (1, {"subsample": 0}, {}, "subsample"),
        (1, {"alpha": 1.0}, {}, "alpha"),
        (1, {"early_stopping": True, "validation_fraction": 30}, {}, "none to train on"),
        (1, {"early_stopping": True, "scoring": "nope"}, {}, "scoring"),
        (1, {}, {"y_val": [1]}, "X_val and y_val"),
        (1, {}, {"X_val": [[1, 2]], "y_val": [1]}, "2 features"),
        (0, {}, {"X_val": [[0] * 5], "y_val": [7]}, "validation set: the class 7"),
        (2, {"interaction_cst": "all"}, {}, "interaction_cst.*'pairwise'"),
        (3, {"loss": "quantile"}, {}, "needs the parameter quantile"),
        (3, {"max_features": 2}, {}, "max_features"),
    ],
)
def test_refuses_a_mistake_by_name_and_keeps_the_earlier_fit(kind, parameters, given, message):
    X, score = numeric(30)
    y, model = target_for(BOOSTERS[kind], score), small(BOOSTERS[kind])
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y, **given)
    assert model.predict(X).tolist() == expected.tolist()


def test_a_booster_with_edited_rounds_predicts_by_them_or_refuses():
    X, score = numeric(100)
    model = small(BOOSTERS[1]).fit(X, score)
    second, model.estimators_ = list(model.staged_predict(X))[1], model.estimators_[:2]
    assert model.predict(X).tolist() == second.tolist()
    model.estimators_[1, 0] = arraytree.DecisionTreeRegressor().fit(*numeric(100, 9))
    for predict in (model.predict, lambda X: list(model.staged_predict(X))):
        with pytest.raises(ValueError, match="tree 1 of estimators_"):
            predict(X)


@pytest.mark.filterwarnings("ignore:the validation score")
def test_by_default_a_trial_chooses_the_rounds_and_every_row_is_used():
    X, score = numeric(2_000)
    clean, noise = (BOOSTERS[1](random_state=0).fit(X, y) for y in (X[:, 0] * X[:, 1], score[::-1]))
    assert noise.n_estimators_ == 1
    assert clean.n_estimators_ > 150
    assert model_bytes(clean) == model_bytes(
        BOOSTERS[1](random_state=0, **clean.chosen_params_).fit(X, X[:, 0] * X[:, 1])
    )
    assert BOOSTERS[1]().fit(X[:50], score[:50]).n_estimators_ == 100
    with pytest.raises(ValueError, match="set n_estimators"):
        clean.set_params(warm_start=True).fit(X, score)


@pytest.mark.parametrize("kind", BOOSTERS[:2])
def test_a_trial_chooses_the_same_rounds_on_every_device(device, kind):
    X, score = numeric(120, 3)
    model = small(kind, "auto", learning_rate=0.5, max_depth=1, max_bins=8, path_smooth=0)
    ours, _ = assert_same_as_cpu(model, device, X, target_for(kind, score, 2))
    assert ours.n_estimators_ != 100


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson", "many classes"])
def test_a_start_from_zero_is_the_same_on_every_device(device, loss):
    X, score = mixed(150)
    kind, name, y = boosting_problem(loss, score)
    ours, reference = assert_same_as_cpu(small(kind, 2, loss=name, init="zero", max_depth=2, max_bins=20), device, X, y)
    assert ours.train_score_.tolist() == reference.train_score_.tolist()
    steps = 0.1 * np.array([[tree.predict(X) for tree in trees] for trees in ours]).sum(axis=0).T
    margins = ours.decision_function(X) if kind is BOOSTERS[0] else ours.predict(X)[:, None]
    np.testing.assert_allclose(np.log(margins) if loss == "poisson" else margins, steps, atol=1e-12)


# The better of the mean scores of XGBoost 3.2 and LightGBM 4.7 at their defaults, with text as categories, and the
# number of splits that it is the mean of.
PEERS = {
    "adult": (0.8750, 1),
    "california": (0.8290, 3),
    "diamonds": (0.9814, 1),
    "fars": (0.7016, 1),
    "flights": (0.8068, 1),
    "letter": (0.9680, 3),
    "penguins": (0.9884, 5),
    "titanic": (0.8152, 5),
}


@pytest.mark.slow
@pytest.mark.slow
def test_the_defaults_score_as_well_as_xgboosts_and_lightgbms():
    gaps = []
    for name, (peer, splits) in PEERS.items():
        X = pd.read_parquet(shared_file(f"real/{name}.parquet"))
        y, model = X.pop("target"), BOOSTERS[name in ("california", "diamonds")](random_state=0)
        parts = (train_test_split(X, y, random_state=seed) for seed in range(splits))
        gaps.append(np.mean([model.fit(X, y).score(X_test, y_test) for X, X_test, y, y_test in parts]) - peer)
        assert gaps[-1] >= (-0.02 if len(X) < 5_000 else -0.003), name
    assert np.mean(gaps) > 0


@pytest.mark.parametrize("exponent", [-700, 700])
def test_early_stopping_is_the_same_where_the_loss_is_no_float64(exponent):
    X, score = numeric(300)
    plain, scaled = (
        small(BOOSTERS[1], "auto", n_iter_no_change=5).fit(X, y) for y in (score, np.ldexp(score, exponent))
    )
    assert scaled.n_estimators_ == plain.n_estimators_ > 10


@pytest.mark.parametrize("size", [1e-135, 1e135])
def test_targets_past_the_range_of_exp_are_refused(size):
    with pytest.raises(ValueError, match="scale it"):
        small(BOOSTERS[1], loss="gamma").fit([[0], [1]], [size, 2 * size])
