"""Several targets, more criteria and losses, offsets, quantiles and ranking, beside peers. Nothing asserts a time."""

import functools
import time

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
import tables
from programs import OURS
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold
from sklearn.multioutput import MultiOutputRegressor

import arraytree

pytestmark = pytest.mark.filterwarnings("ignore:the validation score", "ignore:X does not have valid feature names")

APART, SKLEARN, LIGHTGBM = f"{OURS}, a model for each", "scikit-learn", "LightGBM"
QUANTILES = [0.05, 0.5, 0.95]
WARM_UP_ROWS = 20_000


def read(name, mode):
    path = tables.ROOT.parent / f"shared/data/tasks/{name}.parquet"
    if not path.exists():
        pytest.skip("the table has its own terms of use and is not part of the project")
    return pd.read_parquet(path)[: mode.most_real_rows]


@pytest.fixture
def ours(mode, threads):
    def ours(name, **settings):
        model = getattr(arraytree, name)(random_state=0, n_jobs=threads, device="cpu", **settings)
        return model.set_params(n_estimators=2) if mode.tiny and hasattr(model, "n_estimators") else model

    return ours


@pytest.fixture
def lightgbm(mode, threads):
    def lightgbm(name="LGBMRegressor", **settings):
        shared = {"n_estimators": mode.trees(100), "random_state": 0, "n_jobs": threads, "verbose": -1}
        return getattr(pytest.importorskip("lightgbm"), name)(**shared | settings)

    return lightgbm


@pytest.fixture
def race(record, mode):
    def race(work, programs, folds, score):
        """programs[name](rows) fits, and returns a function that predicts other rows. A score is over all the folds."""
        held_out = np.concatenate([test for _, test in folds])
        for program, fit in programs.items():
            fit(folds[0][0][:WARM_UP_ROWS])(held_out[:WARM_UP_ROWS])
            seconds, predicted = np.zeros(2), []
            for train, test in folds:
                started, predict = time.perf_counter(), fit(train)
                fitted = time.perf_counter()
                predicted.append(predict(test))
                seconds += fitted - started, time.perf_counter() - fitted
            record(f"{work}: fit", program, seconds[0], "s", score(held_out, np.concatenate(predicted)))
            record(f"{work}: predict", program, seconds[1], "s")

    return race


def plainly(model, X, y, method="predict", **options):
    def fit(rows):
        predict = getattr(clone(model).fit(X[rows], y[rows]), method)
        return lambda rows: predict(X[rows], **options)

    return fit


def last_fifth(rows):
    return [np.split(np.arange(rows), [rows * 4 // 5])]


def shuffled_folds(X):
    return list(KFold(5, shuffle=True, random_state=0).split(X))


def nonlinear(rows, targets):
    """Targets that mix a few functions of 20 columns, with noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 20), dtype=np.float32)
    factors = np.column_stack([X[:, 0] * X[:, 1], np.sin(2 * X[:, 2]), X[:, 3], abs(X[:, 4])])
    return X, (factors @ rng.standard_normal((4, targets)) + rng.standard_normal((rows, targets))).squeeze()


@pytest.mark.parametrize("kind", ["GradientBoostingRegressor", "RandomForestRegressor"])
@pytest.mark.parametrize("table", ["meats", "20 targets"])
def test_several_targets(race, ours, mode, rows, kind, table):
    if table == "meats":
        X, y = np.split(read("meats", mode).to_numpy(), [-3], axis=1)
        model, folds = ours(kind), shuffled_folds(X)
    else:
        X, y = nonlinear(rows // 10, 20)
        settings = {"n_estimators": 200} if "Boosting" in kind else {"n_estimators": 10, "min_samples_leaf": 5}
        model, folds = ours(kind, **settings), last_fifth(len(X))
    programs = {OURS: plainly(model, X, y), APART: plainly(MultiOutputRegressor(model), X, y)}
    race(f"{kind}, {table} (R2)", programs, folds, lambda rows, found: metrics.r2_score(y[rows], found))


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_criteria(race, ours, rows, criterion):
    X, y = nonlinear(rows // 4, 1)
    y, settings = np.exp(y / 3), {"criterion": criterion, "min_samples_leaf": 5}
    models = {OURS: ours("DecisionTreeRegressor", **settings), SKLEARN: sklearn.tree.DecisionTreeRegressor(**settings)}
    metric = metrics.mean_poisson_deviance if criterion == "poisson" else metrics.mean_absolute_error
    programs = {name: plainly(model, X, y) for name, model in models.items()}
    race(f"a tree by {criterion} (its loss)", programs, last_fifth(len(X)), lambda rows, found: metric(y[rows], found))


@pytest.mark.parametrize(("loss", "target", "power"), [("poisson", "claims", 1), ("tweedie", "cost", 1.5)])
def test_offsets(race, ours, lightgbm, mode, loss, target, power):
    """LightGBM has small trees, which suit this table far better than its defaults, and starts from the mean rate."""
    table = read("motorcycles", mode)
    X, y, exposure = table.iloc[:, :6].astype({"sex": "category"}), table[target].to_numpy(), table.exposure.to_numpy()

    def by_ours(rows):
        model = ours("GradientBoostingRegressor", loss=loss).fit(X.iloc[rows], y[rows], offset=np.log(exposure[rows]))
        return lambda rows: model.predict(X.iloc[rows], offset=np.log(exposure[rows]))

    def by_lightgbm(rows, **settings):
        expected = exposure * y[rows].sum() / exposure[rows].sum()
        model = lightgbm(objective=loss, **settings).fit(X.iloc[rows], y[rows], init_score=np.log(expected[rows]))
        return lambda rows: model.predict(X.iloc[rows]) * expected[rows]

    programs = {
        OURS: by_ours,
        LIGHTGBM: by_lightgbm,
        f"{LIGHTGBM}, 4 leaves": functools.partial(by_lightgbm, num_leaves=4),
    }
    deviance = functools.partial(metrics.mean_tweedie_deviance, power=power)
    race(
        f"motorcycles' {target} by {loss} (deviance)",
        programs,
        shuffled_folds(X),
        lambda r, found: deviance(y[r], found),
    )


def test_the_exponential_loss(race, ours, mode, rows):
    X, y = nonlinear(rows // 50, 1)
    shared = {"loss": "exponential", "n_estimators": mode.trees(100), "max_depth": 3}
    models = {
        OURS: ours("GradientBoostingClassifier", **shared),
        SKLEARN: sklearn.ensemble.GradientBoostingClassifier(**shared),
    }
    programs = {name: plainly(model, X, y > 0, "predict_proba") for name, model in models.items()}
    race(
        "exponential loss (log loss)", programs, last_fifth(len(X)), lambda r, found: metrics.log_loss(y[r] > 0, found)
    )


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


def test_a_custom_loss_and_interaction_constraints(race, ours, lightgbm, rows):
    X, y = nonlinear(rows // 5, 1)
    booster = functools.partial(ours, "GradientBoostingRegressor", n_estimators=100, max_leaf_nodes=31)
    groups = [[0, 1], [2], [3], list(range(4, 20))]
    works = {
        "custom loss": {
            OURS: booster(loss=squared_error),
            f"{OURS}, built in": booster(),
            LIGHTGBM: lightgbm(objective=squared_error),
        },
        "interaction constraints": {
            OURS: booster(interaction_cst=groups),
            LIGHTGBM: lightgbm(interaction_constraints=groups),
        },
    }
    for work, models in works.items():
        programs = {name: plainly(model, X, y) for name, model in models.items()}
        race(f"{work} (R2)", programs, last_fifth(len(X)), lambda rows, found: metrics.r2_score(y[rows], found))


def electricity(mode):
    """X, y, and the mean pinball loss of predictions for some rows."""
    table = read("electricity", mode)
    y, X = table.pop("target").to_numpy(), table.drop(columns="Date").to_numpy(float)

    def pinball(rows, found):
        return np.mean(
            [metrics.mean_pinball_loss(y[rows], own, alpha=q) for own, q in zip(found.T, QUANTILES, strict=True)]
        )

    return np.nan_to_num(X), y, pinball


def test_several_quantiles(race, ours, mode):
    X, y, pinball = electricity(mode)
    booster = functools.partial(ours, "GradientBoostingRegressor", loss="quantile")

    def apart(rows):
        models = [plainly(booster(alpha=quantile), X, y)(rows) for quantile in QUANTILES]
        return lambda rows: np.column_stack([predict(rows) for predict in models])

    programs = {OURS: plainly(booster(alpha=QUANTILES), X, y), APART: apart}
    race("electricity, three quantiles (pinball loss)", programs, last_fifth(len(X)), pinball)


def test_quantile_forests(race, ours, mode, threads):
    """The package keeps one row of each leaf by default. With None it has all of a tree's own."""
    peer, (X, y, pinball) = pytest.importorskip("quantile_forest").RandomForestQuantileRegressor, electricity(mode)
    peer = functools.partial(peer, mode.trees(100), min_samples_leaf=5, n_jobs=threads, random_state=0)
    models = {OURS: ours("RandomForestQuantileRegressor", min_samples_leaf=5), "quantile-forest": peer()}
    models["quantile-forest, every row"] = peer(max_samples_leaf=None)
    programs = {name: plainly(model, X, y, quantiles=QUANTILES) for name, model in models.items()}
    race("electricity, quantile forest (pinball loss)", programs, last_fifth(len(X)), pinball)


def test_ranking(race, ours, lightgbm, mode, threads):
    table, xgboost = read("ranking", mode), pytest.importorskip("xgboost")
    qid = pd.factorize(table.part.astype(str) + table["query"].astype(str))[0]
    X, y = table.iloc[:, :-3].to_numpy(float), table.target.to_numpy()

    def by(model, queries=lambda rows: {"qid": qid[rows]}):
        def fit(rows):
            fitted = clone(model).fit(X[rows], y[rows], **queries(rows))
            return lambda rows: fitted.predict(X[rows])

        return fit

    def ndcg(rows, scores):
        queries = [qid[rows] == query for query in np.unique(qid[rows])]
        pairs = [(2 ** y[rows][own] - 1, scores[own]) for own in queries]
        return np.mean([metrics.ndcg_score([g], [s], k=10) if g.any() and len(g) > 1 else 1 for g, s in pairs])

    programs = {
        OURS: by(ours("GradientBoostingRanker")),
        LIGHTGBM: by(lightgbm("LGBMRanker"), lambda rows: {"group": np.unique(qid[rows], return_counts=True)[1]}),
        "XGBoost": by(xgboost.XGBRanker(n_estimators=mode.trees(100), n_jobs=threads)),
    }
    race("ranking (NDCG@10)", programs, list(GroupKFold(5, shuffle=True, random_state=0).split(X, y, qid)), ndcg)
