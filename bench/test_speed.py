"""Fit and predict times, from raw arrays with binning included. Nothing here asserts a time."""

import functools
import pickle

import pytest
import tables
from programs import LIGHTGBM, ONEDAL, OURS, SKLEARN, XGBOOST, forest, one_tree
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score

synthetic = functools.cache(tables.synthetic)
FOREST_PROGRAMS = [OURS, ONEDAL, SKLEARN]
WARM_UP_ROWS = 2_000


def held_out(model, split):
    """AUC (one against the rest, for many classes) or R2."""
    if not is_classifier(model):
        return model.score(split.X_test, split.y_test)
    chances = model.predict_proba(split.X_test)
    if chances.shape[1] == 2:
        return roc_auc_score(split.y_test, chances[:, 1])
    return roc_auc_score(split.y_test, chances, multi_class="ovr")


def time_fit(timed, work, program, model, split, score=held_out, rounds=3):
    clone(model).fit(split.X[:WARM_UP_ROWS], split.y[:WARM_UP_ROWS])
    timed(work, program, lambda: model.fit(split.X, split.y), lambda fitted: score(fitted, split), rounds)
    return model


@pytest.mark.parametrize("program", [OURS, LIGHTGBM, XGBOOST, ONEDAL, SKLEARN])
def test_one_tree(timed, program, rows, threads):
    time_fit(timed, "one tree, depth 10", program, one_tree(program, 10, threads), synthetic(rows, 2), rounds=5)


@pytest.mark.parametrize("program", FOREST_PROGRAMS)
@pytest.mark.parametrize(("work", "classes"), [("forest", 2), ("7 classes", 7), ("regression forest", 0)])
def test_forest_of_depth_16(timed, work, classes, program, rows, threads):
    if program == SKLEARN and classes != 2:
        pytest.skip("it would take longer than all the other forests together")
    model = forest(program, classes, threads, n_estimators=20, max_depth=16)
    time_fit(timed, f"{work}, depth 16", program, model, synthetic(rows, classes))


@pytest.fixture(scope="module")
def full_forests():
    """Fitted once: scikit-learn's takes minutes."""
    return {}


@pytest.mark.parametrize("program", FOREST_PROGRAMS)
def test_full_forest(timed, full_forests, program, rows, threads):
    model = forest(program, 2, threads, n_estimators=20)
    full_forests[program] = time_fit(timed, "forest, full depth", program, model, synthetic(rows, 2))


@pytest.mark.parametrize("program", FOREST_PROGRAMS)
@pytest.mark.parametrize(("count", "rounds"), [(200_000, 5), (1, 300)])
def test_full_forest_predict(timed, full_forests, count, rounds, program, rows, threads):
    model = full_forests.get(program) or pytest.skip("needs test_full_forest")
    # A peer's threads cost more than they give on one row, so it gets its faster setting.
    model.set_params(n_jobs=1 if count == 1 else threads)
    X = synthetic(rows, 2).X_test[:count]
    timed(f"predict {count:,} rows", program, lambda: model.predict(X), rounds=rounds)


def test_full_forest_file(record, full_forests, tmp_path):
    if not {OURS, SKLEARN} <= full_forests.keys():
        pytest.skip("needs test_full_forest")
    full_forests[OURS].save(tmp_path / "model")
    record("model file", OURS, (tmp_path / "model").stat().st_size / 1e6, "MB")
    record("model file", SKLEARN, len(pickle.dumps(full_forests[SKLEARN])) / 1e6, "MB")


@pytest.mark.parametrize("program", [OURS, SKLEARN])
def test_small_table(timed, program, threads):
    model = forest(program, 2, threads)
    time_fit(timed, "default forest, 1,000 rows", program, model, synthetic(1_000, 2), rounds=20)


@pytest.mark.parametrize("program", [OURS, SKLEARN])
@pytest.mark.parametrize("name", ["flights", "fars", "letter", "diamonds"])
def test_real_table(timed, name, program, threads):
    if not tables.real_path(name).exists():
        pytest.skip(f"{name} has its own terms of use and is not part of the project")
    model, split = forest(program, name != "diamonds", threads), tables.real(name, coded=program != OURS)
    time_fit(timed, f"default forest, {name}", program, model, split, lambda m, s: m.score(s.X_test, s.y_test), 5)
