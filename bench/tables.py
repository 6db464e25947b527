"""The tables that are timed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parent.parent


class Split(NamedTuple):
    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray


def synthetic(rows, classes, test_rows=200_000, seed=0):
    """28 float32 columns, some skewed and some with few values, and a noisy score with interactions.

    The target is the score for `classes=0`, its sign for 2, and otherwise its quantile.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows + test_rows, 28), dtype=np.float32)
    skewed, rounded = X[:, 2::7], X[:, 3::7]
    np.exp(skewed, out=skewed)
    np.round(rounded, out=rounded)
    x = X.T
    terms = [
        x[0] * x[1],
        np.sin(2 * x[4]),
        0.6 * np.log(x[2]),
        0.5 * x[3] * (x[5] > 0),
        0.5 * (np.abs(x[6]) - 0.8),
        0.25 * X[:, 10:16].sum(axis=1),
        rng.standard_normal(len(X), dtype=np.float32),
    ]
    y = sum(terms)
    if classes:
        y = np.digitize(y, [0] if classes == 2 else np.quantile(y, np.arange(1, classes) / classes))
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def real_path(name):
    """Where a public table is: in examples/, or beside the checkout. It may be in neither."""
    own = ROOT / "examples" / f"{name}.parquet"
    return own if own.exists() else ROOT.parent / "shared/data/real" / own.name


def real(name, coded, categorical=False):
    """A shuffled 3:1 split. Text becomes ordinal codes or pandas' categories if asked, outside the time measured."""
    import pandas as pd

    X = pd.read_parquet(real_path(name)).sample(frac=1, random_state=0)
    y = X.pop("target").to_numpy()
    if coded:
        X = X.assign(**{c: X[c].astype("category").cat.codes for c in X.select_dtypes(exclude="number")})
    if categorical:
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    cut = len(X) * 3 // 4
    return Split(X[:cut], y[:cut], X[cut:], y[cut:])
