"""A long table is predicted on ranks, or on rounded values. Each row must end where it does when it is alone."""

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, FORESTS, TREES, small, target_for

from arraytree.kernels.cpu import deep, shallow


def close_calls(dtype):
    """Values that float32 cannot tell apart or cannot hold, missing values, and few and many categories."""
    rng, rows = np.random.default_rng(0), 3_000
    odd = np.array([np.inf, -np.inf, np.nan, 0, -0.0, 1e-45, np.finfo(dtype).max, np.finfo(dtype).max / 4], dtype)
    X = pd.DataFrame(
        {
            "close": 1 + rng.integers(0, 40, rows).astype(dtype) * np.finfo(dtype).eps,
            "odd": rng.choice(odd, rows),
            "plain": rng.standard_normal(rows).astype(dtype),
            **{f"of {count}": rng.integers(0, count, rows).astype(dtype) for count in (5, 256, 300)},
        }
    )
    X.iloc[::7, 3:] = np.nan
    return X.to_numpy(), X.rank(pct=True).fillna(0).sum(axis=1).to_numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("categories", [None, [3, 4, 5]])
@pytest.mark.parametrize(
    ("kind", "trees", "way"),
    [(TREES[1], 1, deep), (FORESTS[0], 3, deep), (FORESTS[0], 9, shallow), (BOOSTERS[1], 9, shallow)],
)
def test_rows_in_a_long_table_predict_as_in_short_ones(kind, trees, way, categories, dtype, monkeypatch):
    X, score = close_calls(dtype)
    model = small(kind, trees, categorical_features=categories, max_depth=12)
    model.fit(X[:1_500], target_for(kind, score)[:1_500])
    predict, tiles, predict_tile = getattr(model, "predict_proba", model.predict), [], way.predict_tile
    monkeypatch.setattr(way, "predict_tile", lambda *arguments: tiles.append(predict_tile(*arguments)))
    expected = np.concatenate([predict(rows) for rows in np.split(X, 50)])
    assert not tiles
    for form in (np.ascontiguousarray, np.asfortranarray):
        assert predict(form(X)).tobytes() == expected.tobytes()
    assert tiles


@pytest.mark.parametrize("depth", [1, 8, 9])
def test_symmetric_trees_predict_as_in_short_tables(depth):
    X, score = close_calls(np.float64)
    model = small(BOOSTERS[1], 9, categorical_features=[3, 4, 5], max_depth=depth, grow_policy="symmetric")
    model.fit(X[:1_500], score[:1_500])
    expected = np.concatenate([model.predict(rows) for rows in np.split(X, 50)])
    assert model.predict(X).tobytes() == expected.tobytes()


def test_short_tables_repay_ranking_between_them(monkeypatch):
    X, score = close_calls(np.float64)
    model, tiles, predict_tile = small(BOOSTERS[1], 9).fit(X, score), [], shallow.predict_tile
    monkeypatch.setattr(shallow, "predict_tile", lambda *arguments: tiles.append(predict_tile(*arguments)))
    first = model.predict(X[:600])
    assert not tiles
    assert model.predict(X[:600]).tobytes() == first.tobytes()
    assert tiles
