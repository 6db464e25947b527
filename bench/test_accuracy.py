"""Boosters beside the peers' default settings on public tables, and symmetric trees. Nothing asserts a time."""

import time
import timeit

import numpy as np
import pandas as pd
import pytest
import tables
from programs import OURS
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import arraytree

catboost, lightgbm, xgboost = map(pytest.importorskip, ("catboost", "lightgbm", "xgboost"))
pytestmark = pytest.mark.filterwarnings("ignore:the validation score")

PEER = "CatBoost"
SUITE = tables.ROOT.parent / "shared/data/suite"  # a table named c-* has classes, and one named r-* a number
LEAST_RATIO, MOST_RATIO = 0.8, 1.25  # that a table counts for, so that one with a loss near 0 cannot decide
PREDICTED_ROWS = 50_000
# As in docs/moving.md.
LIKE = {
    "XGBoost": {"n_estimators": 100, "learning_rate": 0.3, "min_child_weight": 1, "min_samples_leaf": 1},
    "LightGBM": {"n_estimators": 100, "max_leaf_nodes": 31, "min_samples_leaf": 20, "l2_regularization": 0},
    PEER: {"grow_policy": "symmetric"},
}


def with_text_filled(X, names):
    return X.assign(**{name: X[name].astype(object).fillna("missing") for name in names})


def race(split, classes, threads, predicted_rows, ours, theirs):
    """For each program: its seconds to fit, its held-out loss, and its seconds to predict so many rows."""
    X, X_test = pd.DataFrame(split.X), pd.DataFrame(split.X_test)
    text = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    kind = "Classifier" if classes else "Regressor"
    quiet = {"verbose": 0, "allow_writing_files": False}
    models = {
        OURS: getattr(arraytree, "GradientBoosting" + kind)(random_state=0, n_jobs=threads, device="cpu", **ours),
        PEER: getattr(catboost, "CatBoost" + kind)(
            random_state=0, thread_count=threads, cat_features=text, **quiet, **theirs
        ),
    }
    figures = {}
    for program, model in models.items():
        filled = text if program == PEER else []  # it takes no missing category
        own, test = with_text_filled(X, filled), with_text_filled(X_test, filled)
        started = time.perf_counter()
        model.fit(own, split.y)
        seconds = time.perf_counter() - started
        predict = model.predict_proba if classes else model.predict
        loss = (log_loss if classes else root_mean_squared_error)(split.y_test, predict(test))
        many = test.sample(predicted_rows, replace=True, random_state=0)
        figures[program] = seconds, loss, min(timeit.repeat(lambda p=predict, rows=many: p(rows), number=1, repeat=3))
    return figures


def read_split(path, most_rows):
    X, classes = pd.read_parquet(path)[:most_rows], path.name.startswith("c-")
    y = X.pop("target")
    y = pd.factorize(y, sort=True)[0] if classes else y.to_numpy(float)
    X, X_test, y, y_test = train_test_split(X, y, random_state=0, stratify=y if classes else None)
    return tables.Split(X, y, X_test, y_test), classes


def losses_over_the_peers(split, classes, threads, settings, catboosts_loss):
    """Ours with the settings that are like a peer's, over its own with its defaults."""
    text = [name for name in split.X if not pd.api.types.is_numeric_dtype(split.X[name])]
    both = pd.concat([split.X, split.X_test]).astype(dict.fromkeys(text, "category"))
    both.columns = [f"x{number}" for number in range(both.shape[1])]  # LightGBM refuses some names
    kind, shared = "Classifier" if classes else "Regressor", {"random_state": 0, "n_jobs": threads} | settings

    def loss(model):
        model.fit(both[: len(split.y)], split.y)
        predict = model.predict_proba if classes else model.predict
        return (log_loss if classes else root_mean_squared_error)(split.y_test, predict(both[len(split.y) :]))

    theirs = {
        "XGBoost": loss(getattr(xgboost, "XGB" + kind)(enable_categorical=True, **shared)),
        "LightGBM": loss(getattr(lightgbm, "LGBM" + kind)(verbose=-1, **shared)),
        PEER: catboosts_loss,
    }
    ours = getattr(arraytree, "GradientBoosting" + kind)
    return [loss(ours(device="cpu", **LIKE[peer] | shared)) / theirs[peer] for peer in LIKE]


def record_race(record, work, figures):
    for program, (seconds, loss, predict_seconds) in figures.items():
        record(f"{work}: fit, with the held-out loss", program, seconds, "s", loss)
        record(f"{work}: predict", program, predict_seconds, "s")


def test_defaults(record, mode, threads):
    paths = sorted(SUITE.glob("*.parquet"))[: 1 if mode.tiny else None]
    if not paths:
        pytest.skip("the tables have their own terms of use and are not part of the project")
    few, ratios, alike = {"n_estimators": 2}, [], []
    settings = few if mode.tiny else {}
    for path in paths:
        split, classes = read_split(path, mode.most_real_rows)
        race(split, classes, threads, 2_000, few | {"grow_policy": "mixed"}, few)  # compiles
        figures = race(split, classes, threads, min(mode.rows, PREDICTED_ROWS), settings, settings)
        record_race(record, f"defaults, {path.stem}", figures)
        ratios.append(np.divide(figures[OURS], figures[PEER]))
        alike.append(losses_over_the_peers(split, classes, threads, settings, figures[PEER][1]))
    for peer, own in zip(LIKE, np.transpose(alike), strict=True):
        mean = np.exp(np.log(own.clip(LEAST_RATIO, MOST_RATIO)).mean())
        for name, amount in {"geometric mean": mean, "best": own.min(), "worst": own.max()}.items():
            record(f"settings like {peer}'s, loss over its own: {name}", OURS, amount, "")
    fits, losses, predictions = np.transpose(ratios)
    summary = {
        "loss, geometric mean": np.exp(np.log(losses.clip(LEAST_RATIO, MOST_RATIO)).mean()),
        "loss, worst": losses.max(),
        "loss, tables under 1": (losses < 1).sum(),
        "fit time, geometric mean": np.exp(np.log(fits).mean()),
        "predict time, geometric mean": np.exp(np.log(predictions).mean()),
        "predict time, worst": predictions.max(),
    }
    for name, amount in summary.items():
        record(f"defaults, over CatBoost's: {name}", OURS, amount, "")


@pytest.mark.parametrize("table", ["2 classes", "regression", "flights"])
def test_symmetric_trees(record, mode, rows, threads, table):
    if table == "flights":
        split, classes = tables.prepared(*tables.read(tables.real_path(table), most_rows=mode.most_real_rows))
    else:
        classes = 2 * (table == "2 classes")
        split = tables.synthetic(rows // 2, classes, rows // 5)
    shared = {"n_estimators": mode.trees(200), "max_depth": 6, "learning_rate": 0.1}
    ours = shared | {"grow_policy": "symmetric"}
    race(split, classes, threads, 2_000, ours | {"n_estimators": 8}, {"n_estimators": 1})  # compiles
    figures = race(split, classes, threads, len(split.y_test), ours, shared)
    record_race(record, f"200 symmetric trees of depth 6, {table}", figures)
