"""Boosting beside XGBoost and LightGBM: 100 rounds with the same settings, binning included. Nothing asserts a time."""

import functools

import numpy as np
import pytest
import tables
from programs import LIGHTGBM, OURS, QUANTISED, XGBOOST, booster
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss

synthetic = functools.cache(tables.synthetic)
PROGRAMS = [OURS, XGBOOST, LIGHTGBM]


def time_fit(timed, work, program, model, split, rounds):
    def score(model):
        if is_classifier(model):
            return log_loss(split.y_test, model.predict_proba(split.X_test))
        return model.score(split.X_test, split.y_test)

    clone(model).set_params(n_estimators=2).fit(split.X, split.y).predict(split.X_test)
    timed(work, program, lambda: model.fit(split.X, split.y), score, rounds)
    return model


@pytest.mark.parametrize("program", [*PROGRAMS, QUANTISED])
def test_two_classes(timed, record_least, program, rows, threads):
    split = synthetic(rows, 2)
    model = time_fit(timed, "boosting, depth 8", program, booster(program, 2, threads, depth=8), split, 3)
    record_least("boosting, predict 200,000 rows", program, lambda: model.predict(split.X_test))


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("work", "classes"), [("regression", 0), ("7 classes", 7)])
def test_other_targets(timed, work, classes, program, rows, threads):
    model = booster(program, classes, threads, depth=8)
    time_fit(timed, f"boosting, {work}, depth 8", program, model, synthetic(rows, classes), 3)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("size", "shape"), [("depth 8", {"depth": 8}), ("31 leaves", {"leaves": 31})])
@pytest.mark.parametrize("name", ["flights", "adult", "diamonds"])
def test_real_table(timed, name, size, shape, program, threads):
    if not tables.real_path(name).exists():
        pytest.skip(f"{name} has its own terms of use and is not part of the project")
    split, classes = tables.real(name, coded=False, categorical=True), name != "diamonds"
    if classes:
        split = split._replace(y=split.y == np.max(split.y), y_test=split.y_test == np.max(split.y))
    time_fit(timed, f"boosting, {name}, {size}", program, booster(program, classes, threads, **shape), split, 5)
