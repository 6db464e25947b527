"""Seeded tables for the tests, and a model's bytes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import arraytree

ROOT = Path(__file__).parent.parent
TREES = [arraytree.DecisionTreeClassifier, arraytree.DecisionTreeRegressor]
FORESTS = [
    arraytree.RandomForestClassifier,
    arraytree.RandomForestRegressor,
    arraytree.ExtraTreesClassifier,
    arraytree.ExtraTreesRegressor,
]


def shared_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} has its own terms of use and is not part of the project")
    return path


def numeric(rows, columns=5, seed=0):
    """float32 columns and a noisy score."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.standard_normal(rows)


def mixed(rows, seed=0, categories=12):
    """A frame with missing values, few-valued numbers and categories, and a noisy score."""
    rng = np.random.default_rng(seed)
    X, score = numeric(rows, 4, seed)
    codes = rng.integers(0, categories, rows)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        few=rng.integers(0, 4, rows),
        kind=np.where(rng.random(rows) < 0.1, None, np.char.add("k", codes.astype(str))),
        flag=rng.random(rows) < 0.3,
    )
    frame.loc[rng.random(rows) < 0.15, "b"] = np.nan
    return frame, score + codes % 3


def target_for(kind, score, classes=3):
    """The score itself for a regressor, and its quantile for a classifier."""
    if "Classifier" not in kind.__name__:
        return score
    return np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def small(kind, trees=4, **parameters):
    return kind(**{"random_state": 0} | ({"n_estimators": trees} if kind in FORESTS else {}) | parameters)


def model_bytes(model):
    trees = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
    return [(name, array.dtype, array.tobytes()) for tree in trees for name, array in tree.arrays._asdict().items()]
