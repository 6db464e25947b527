"""Where a long array is cut among the threads must not show."""

import math

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, FORESTS, TREES, model_bytes, small
from sklearn.base import clone, is_classifier

from arraytree.data import inputs
from arraytree.data.targets import read_labels
from arraytree.data.weights import sum_by_class
from arraytree.kernels import chunks


@pytest.fixture
def shorten(monkeypatch):
    def shorten():
        monkeypatch.setattr(chunks, "CHUNK_CELLS", 37)
        monkeypatch.setattr(inputs, "THREADED_ROWS", 1)

    return shorten


@pytest.mark.parametrize("labels", [[3, 9, 200], [-5, 0, 2**40], [1.0, 4.0, -2.0], ["b", "a", "cc"], [True, False]])
def test_labels_are_numbered_as_numpy_does(shorten, labels):
    shorten()
    y = np.array([labels[0]] * 100 + labels * 30)
    for ours, theirs in zip(read_labels(y, len(y), 3), np.unique(y, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_weights_add_up_exactly(shorten):
    shorten()
    rng = np.random.default_rng(0)
    weights, codes = rng.integers(0, 2**30, 500) / 2**20, rng.integers(0, 3, 500)
    assert sum_by_class(weights, codes, 3, 3).tolist() == [math.fsum(weights[codes == code]) for code in range(3)]


@pytest.mark.parametrize("kind", TREES + FORESTS[:2] + BOOSTERS[:2])
def test_stretches_give_the_model_of_the_whole(shorten, kind):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": rng.choice(list("xyz"), 300), "c": rng.integers(0, 9, 300)})
    y, weights, model = X.a + X.c, rng.random(300) * (rng.random(300) < 0.8), small(kind, 3).set_params(random_state=0)
    if is_classifier(model):
        y, model = (y // 4).to_numpy(), model.set_params(class_weight="balanced")
    whole = clone(model).set_params(n_jobs=1).fit(X, y, weights)
    predicted = whole.predict(X)
    shorten()
    assert model_bytes(model.set_params(n_jobs=3).fit(X, y, weights)) == model_bytes(whole)
    np.testing.assert_array_equal(model.predict(X), predicted)


def test_of_several_bad_columns_the_first_is_named(shorten):
    shorten()
    X = pd.DataFrame({name: [[1], [2]] for name in "abcdefgh"})
    with pytest.raises(TypeError, match="'a'"):
        TREES[0](n_jobs=4).fit(X, [0, 1])
