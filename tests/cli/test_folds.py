"""`arraytree fit --folds` and `--monotone`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.results import document, refusal, words
from samples import drifting, mixed, numeric
from sklearn import metrics
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_score
from tasks import TASKS

import arraytree
from arraytree.cli import scoring


def write(X, y, **more):
    pd.DataFrame(X).rename(columns=str).assign(**more, y=y).to_parquet("t.parquet")


@pytest.fixture
def training_sets(monkeypatch):
    """What each fold's model is fitted on."""
    seen, fit_on = [], scoring.fit_on

    def record(client, model, data, validation):
        seen.append(data)
        return fit_on(client, model, data, validation)

    monkeypatch.setattr(scoring, "fit_on", record)
    return seen


def test_rows_in_time_order_are_held_out_in_runs(run):
    X, y = drifting(3_000)
    write(X, y)
    result = run("fit", "t.parquet", "--n-estimators", 5, "--folds", 3, "--json")
    runs = PredefinedSplit(np.arange(3_000) // 200 % 3)  # each fold has five evenly spaced runs
    expected = cross_val_score(arraytree.RandomForestRegressor(5, random_state=0), X, y, cv=runs)
    found = document(result)
    assert [fold["scores"]["y"]["R2"] for fold in found["folds"]] == pytest.approx(expected)
    assert (found["scores"]["y"]["R2"], found["std"]["y"]["R2"]) == pytest.approx((expected.mean(), expected.std()))
    assert "3-fold cross-validation (runs of consecutive rows" in result[2]
    assert "Fitting fold 3 of 3" in result[2]


def test_a_fold_for_each_row(run):
    X, y = numeric(12)
    write(X, y)
    found = document(run("fit", "t.parquet", "--model", "tree", "--folds", 12, "--json"))["scores"]["y"]
    tree = arraytree.DecisionTreeRegressor(random_state=0)
    expected = -cross_val_score(tree, X, y, cv=LeaveOneOut(), scoring="neg_mean_absolute_error").mean()
    assert (found["MAE"], found["R2"]) == (pytest.approx(expected), None)
    assert "number of distinct rows, 12" in run("fit", "t.parquet", "--folds", 13)[2]
    assert run("fit", "t.parquet", "--folds", 1)[0] == 2


def test_weighted_folds_cover_each_row_of_positive_weight_once(run, training_sets):
    X, score = numeric(200)
    y, weights = score > 0, np.arange(200.0) * (np.arange(200) % 4 > 0)  # a weight tells its row
    write(X, y, w=weights)
    found = document(run("fit", "t.parquet", "--weight", "w", "--n-estimators", 5, "--folds", 4, "--json"))
    trained = [data.weights.astype(int) for data in training_sets]
    held = [np.setdiff1d(np.flatnonzero(weights), rows) for rows in trained]
    assert sorted(np.concatenate(held)) == np.flatnonzero(weights).tolist()
    for fold, rows, test in zip(found["folds"], trained, held, strict=True):
        model = arraytree.RandomForestClassifier(5, random_state=0).fit(X[rows], y[rows], weights[rows])
        expected = metrics.roc_auc_score(y[test], model.predict_proba(X[test])[:, 1], sample_weight=weights[test])
        assert (fold["rows"], fold["scores"]["y"]["AUC"]) == (len(test), pytest.approx(expected))


def test_copies_and_queries_stay_together(run, training_sets):
    X, y = numeric(100)[0], np.random.default_rng(1).standard_normal(100)
    write(np.tile(X, (3, 1)), np.tile(y, 3))
    assert "duplicate rows are in the same fold" in words(run("fit", "t.parquet", "--model", "tree", "--folds", 4))
    assert [set(np.unique(data.y, return_counts=True)[1]) for data in training_sets] == [{3}] * 4
    training_sets.clear()
    write(X, (y > 0).astype(int), query=np.arange(100) % 10)
    assert "(whole queries)" in words(run("fit", "t.parquet", "--qid", "query", "--n-estimators", 2, "--folds", 5))
    assert [np.unique(data.extras["qid"], return_counts=True)[1].tolist() for data in training_sets] == [[10] * 8] * 5


def test_a_class_that_one_fold_never_trains_on(run):
    X, score = numeric(60)
    write(X, ["rare", *np.where(score > 0, "a", "b")[1:]])
    found = document(run("fit", "t.parquet", "--model", "tree", "--folds", 3, "--json"))
    assert list(found["scores"]["y"]) == ["accuracy"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("poisson tree", "--task regression --n-estimators 20"),
        ("poisson tree", "--task regression --n-estimators 3 --test t.parquet"),
        ("poisson tree", "--task regression --prune-on t.parquet"),
        ("quantile forest", "--task regression --quantile 0.1 --quantile 0.9 --n-estimators 3"),
        ("forest of labels", "--target first,second,third --n-estimators 20"),
        ("exponential with offset", "--target y --offset base --validation t.parquet --n-estimators 3"),
    ],
)
def test_the_saved_model_is_the_same_without_folds(run, name, flags):
    TASKS[name].table.to_parquet("t.parquet")
    plain = document(run("fit", "t.parquet", *flags.split(), "--json", "-o", "plain"))
    found = document(run("fit", "t.parquet", *flags.split(), "--json", "--folds", 2, "-o", "folded"))
    assert Path("folded").read_bytes() == Path("plain").read_bytes()
    assert (found["method"], found["rows"]) == ("cross-validation", 240)
    assert found.get("test") == (plain if "--test" in flags else None)


@pytest.mark.parametrize("model", ["tree", "forest", "boosting"])
def test_monotone_predictions(run, model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((300, 2)), columns=["a=b", "Down"])
    write(X, X["a=b"] - X.Down + rng.standard_normal(300) / 3)
    flags = ["--monotone", "a=b=+", "--monotone", "down=-", *["--n-estimators", 20] * (model != "tree")]
    words(run("fit", "t.parquet", "--model", model, *flags, "-o", "model"))
    grid = pd.DataFrame(np.mgrid[0:1:30j, 0:1:30j].reshape(2, -1).T, columns=X.columns)
    predicted = arraytree.load("model").predict(grid).reshape(30, 30)
    for rise in (np.diff(predicted, axis=0), -np.diff(predicted, axis=1)):
        assert rise.min() >= 0 < rise.max()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--monotone a", "takes COLUMN=+"),
        ("--monotone a=up", "not 'a=up'"),
        ("--monotone absent=+", "no column 'absent' (named by --monotone)"),
        ("--monotone y=+", "not a feature"),
        ("--monotone a=+ --ignore a", "not a feature"),
        ("--monotone a=+ --monotone a=-", "both increasing and decreasing"),
        ("--monotone a=+ --model c45 --target flag", "--monotone does not apply"),
        ("--monotone kind=+", "--monotone cannot constrain"),
        ("--monotone a=+ --target few", "--monotone is not supported with multiclass"),
        ("--monotone a=+ --target y --target z", "--monotone is not supported with several targets"),
    ],
)
def test_constraints_that_are_refused(run, flags, message):
    X, score = mixed(60)
    write(X, score, z=-score)
    status, _, errors = run("fit", "t.parquet", *flags.split())
    assert message in refusal((status, "", errors))
