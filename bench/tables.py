"""The tables that are timed: synthetic ones, public ones and a user's own."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

ROOT = Path(__file__).parent.parent
MOST_WHOLE_CLASSES = 20  # a target of whole numbers with more values than this is taken for an amount
LEAST_ROWS = 20


class Split(NamedTuple):
    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray


class TableError(ValueError):
    """A user's table cannot be timed."""


def synthetic(rows, classes, test_rows=200_000, seed=0, columns=28):
    """float32 columns, some skewed and some with few values, and a noisy score with interactions of the first 16.

    The target is the score for `classes=0`, its sign for 2, and otherwise its quantile.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows + test_rows, columns), dtype=np.float32)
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


def word_counts(rows, columns, words, test_rows=0, ones=True):
    """A CSR matrix in which each row has so many columns, drawn as often as words are, and two classes.

    A stored value is 1 or, without `ones`, a real weight. The target is the sign of a noisy linear score.
    """
    rng, size = np.random.default_rng(0), rows + test_rows
    # Column c has a probability in proportion to 1 / (c + 10). A row's draws are then made distinct.
    drawn = np.sort(10 * ((columns - words) / 10 + 1) ** rng.random((size, words), np.float32) - 10).astype(np.int32)
    steps = np.arange(words, dtype=np.int32)
    drawn = np.maximum.accumulate(drawn - steps, axis=1) + steps
    values = np.ones(drawn.size, np.float32) if ones else rng.random(drawn.size, np.float32)
    X = sparse.csr_matrix((values, drawn.ravel(), np.arange(size + 1) * words), (size, columns))
    score = X @ (rng.standard_normal(columns) * (rng.random(columns) < 0.2)) + rng.standard_normal(size)
    y = (score > np.median(score)).astype(int)
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def real_path(name):
    """Where a public table is: in examples/, or beside the checkout. It may be in neither."""
    own = ROOT / "examples" / f"{name}.parquet"
    return own if own.exists() else ROOT.parent / "shared/data/real" / own.name


def read(path, target="target", most_rows=None):
    """The columns and the target of a Parquet or CSV file, shuffled, without the rows that have no target."""
    import pandas as pd

    endings = {ending.lower() for ending in path.suffixes}
    if not path.exists():
        raise TableError(f"there is no file {str(path)!r}")
    if not endings & {".parquet", ".pq", ".csv"}:
        raise TableError(f"{path.name!r} is named as neither Parquet nor CSV; give a .parquet or .csv file")
    try:
        X = pd.read_csv(path, low_memory=False) if ".csv" in endings else pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise TableError(f"{path.name!r} cannot be read: {error}") from None
    X.columns = X.columns.map(str)
    if target not in X:
        names = ", ".join(map(repr, X.columns[:20])) + (", ..." if X.shape[1] > 20 else "")
        raise TableError(f"{path.name!r} has no column {target!r}; pass --target one of {names}")
    X = X[X[target].notna()].sample(frac=1, random_state=0)[:most_rows].reset_index(drop=True)
    y = X.pop(target)
    if len(X) < LEAST_ROWS or not X.notna().any(axis=None):
        raise TableError(
            f"{path.name!r} needs {LEAST_ROWS} rows that have a {target!r}, and another column with values"
        )
    return X, y


def three_to_one(X, y):
    cut = len(X) * 3 // 4
    return Split(X[:cut], y[:cut], X[cut:], y[cut:])


def prepared(X, y, task=None):
    """A 3:1 split that every program can read, and its number of classes, or 0. All this is outside the time."""
    import pandas as pd

    X = pd.DataFrame({f"x{place}": _plain(column) for place, (_, column) in enumerate(X.items())})
    X = X.dropna(axis=1, how="all")  # an empty column breaks scikit-learn's booster
    amounts = pd.api.types.is_numeric_dtype(y)
    if task is None:
        few = amounts and y.nunique() <= MOST_WHOLE_CLASSES and (y.astype(float) % 1 == 0).all()
        task = "classification" if few or not amounts else "regression"
    if task == "regression":
        if not amounts or not np.isfinite(y.to_numpy(float)).all():
            raise TableError(f"regression needs finite numbers, but column {y.name!r} holds something else")
        return three_to_one(X, y.to_numpy(float)), 0
    # Classes are numbered as they first appear, so those of the training rows have no gap.
    split = three_to_one(X, pd.factorize(y.astype(str))[0])
    classes = int(split.y.max()) + 1
    known = split.y_test < classes
    if not 2 <= classes <= len(split.y) // 2 or len(set(split.y_test[known])) < 2:
        raise TableError(
            f"column {y.name!r} has {classes:,} classes in {len(split.y):,} training rows, which cannot be scored; "
            "choose another --target, or pass --task regression"
        )
    return split._replace(X_test=split.X_test[known], y_test=split.y_test[known]), classes


def _plain(column):
    """Numbers, with times as seconds and infinities as missing; or else pandas' categories, named by number."""
    import pandas as pd

    if column.dtype.kind in "mM":
        column = (column - column.min()).dt.total_seconds()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        return column
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.infer_dtype(column) in ("decimal", "empty"):
        numbers = column.astype("float32" if column.dtype == "float32" else "float64")
        return numbers.where(np.isfinite(numbers))
    try:
        codes, values = pd.factorize(column, sort=True)
    except TypeError:
        raise TableError(f"column {column.name!r} holds lists or records; drop or flatten it") from None
    return pd.Categorical.from_codes(codes, np.arange(len(values)))
