"""The scores of `arraytree fit` do not flatter, and suit the loss."""

import re

import numpy as np
import pandas as pd
import pytest
from cli.results import words
from samples import drifting, numeric
from sklearn import metrics

import arraytree


def write(name, X, y):
    pd.DataFrame(X).rename(columns=str).assign(y=y).to_parquet(name)


def shown(output, score):
    """The model's, and the baseline's."""
    return tuple(map(float, re.search(rf" {score} (\S+) (\S+)", output).groups()))


def test_rows_in_time_order_are_scored_on_the_last(run):
    X, y = drifting(3_000)
    write("series.parquet", X, y)
    output = words(run("fit", "series.parquet", "--n-estimators", 10))
    earlier = arraytree.RandomForestRegressor(10, random_state=0).fit(X[:2_400], y[:2_400])
    assert "600 held-out rows (the last, as the rows are in time order)" in output
    assert shown(output, "R2")[0] == pytest.approx(earlier.score(X[2_400:], y[2_400:]), abs=1e-4)


@pytest.mark.parametrize("model", ["forest", "tree", "boosting"])
def test_copies_of_noise_get_no_credit(run, model):
    X, y = numeric(400)[0], np.random.default_rng(1).standard_normal(400)
    write("copies.parquet", np.tile(X, (3, 1)), np.tile(y, 3))
    output = words(run("fit", "copies.parquet", "--model", model))
    assert "240 held-out rows (with all their copies)" in output
    assert shown(output, "R2")[0] < 0.05


def test_shuffled_rows_are_scored_out_of_bag(run):
    write("plain.parquet", *numeric(400))
    assert "400 out-of-bag rows" in words(run("fit", "plain.parquet"))


@pytest.mark.parametrize("loss", ["quantile", "poisson", "gamma"])
def test_scores_suit_the_loss(run, loss):
    X, score = numeric(600)
    y = np.exp(score / 2)
    write("train.parquet", X[:400], y[:400])
    write("test.parquet", X[400:], y[400:])
    flags = f"--model boosting --n-estimators 20 --loss {loss} --test test.parquet -o m"
    output = words(run("fit", "train.parquet", *flags.split()))
    predicted = arraytree.load("m").predict(pd.read_parquet("test.parquet"))
    if loss == "quantile":
        both = predicted, np.full(200, np.sort(y[:400])[359])
        expected = [metrics.mean_pinball_loss(y[400:], own, alpha=0.9) for own in both]
        assert shown(output, "pinball loss") == pytest.approx(expected, rel=1e-2)
        assert shown(output, "coverage")[0] == pytest.approx(np.mean(y[400:] <= predicted))
    else:
        expected = getattr(metrics, f"mean_{loss}_deviance")(y[400:], predicted)
        assert shown(output, "deviance")[0] == pytest.approx(expected, rel=1e-5)
