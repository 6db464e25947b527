import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import mixed, model_bytes, numeric, small
from scipy import sparse

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from arraytree.data import tables


def fitted(X, y, **parameters):
    return small(RandomForestRegressor, **parameters).fit(X, y)


def misaligned(X):
    raw = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    raw[:] = X
    return raw


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.astype(np.float64),
        lambda X: X.astype(">f4"),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(object),
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        misaligned,
        lambda X: X.astype(str),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: pd.DataFrame(X.astype(np.longdouble)),
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
    ],
)
def test_every_container_of_numbers_gives_the_same_model(convert):
    X, y = numeric(600)
    X = np.round(X * 200) * (np.abs(X) > 0.5)
    plain, other = fitted(X, y), fitted(convert(X), y)
    assert model_bytes(other) == model_bytes(plain)
    assert other.predict(convert(X)).tolist() == plain.predict(X).tolist()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda X: pa.concat_tables([pa.table(X[:100]), pa.table(X[100:].reset_index(drop=True))]),
        lambda X: pl.from_pandas(X).cast({"kind": pl.Categorical}),
        lambda X: X.astype({"few": "Int64", "flag": "boolean", "kind": "string"}),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype({"kind": pd.CategoricalDtype(["unused", *sorted(X.kind.dropna().unique())[::-1]])}),
        lambda X: X.to_numpy(object),
        lambda X: X.to_numpy(object).tolist(),
    ],
)
def test_every_container_of_mixed_columns_gives_the_same_model(convert):
    X, y = mixed(300)
    plain = fitted(X, y)
    assert model_bytes(fitted(convert(X), y)) == model_bytes(plain)
    assert plain.predict(convert(X)).tolist() == plain.predict(X).tolist()


def peak_bytes(function):
    function()
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_strided_matrix_is_not_copied():
    X, y = numeric(400_000, 80)
    X = X.astype(np.float64)[:, ::2]
    model = DecisionTreeRegressor(max_depth=1, n_jobs=1)
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < X.size * 8 * 0.6


def test_columns_are_matched_by_name():
    X, y = mixed(200)
    model = fitted(X, y)
    assert model.feature_names_in_.tolist() == list(X)
    assert model.predict(X[list(X)[::-1]].assign(extra="x")).tolist() == model.predict(X).tolist()
    with pytest.raises(ValueError, match=r"lacks 1 .*'kind'"):
        model.predict(X.drop(columns="kind"))
    with pytest.raises(ValueError, match="'a' held numbers at fit, but now holds text"):
        model.predict(X.assign(a="x"))
    with pytest.raises(ValueError, match=r"'kind' had text .* now holds numbers"):
        model.predict(X.assign(kind=1))


def test_column_names_of_mixed_types_are_refused():
    with pytest.raises(TypeError, match="some of X's column names"):
        fitted(pd.DataFrame({"a": [1], 2: [2]}), [0])


def test_an_unseen_category_is_missing():
    X, y = mixed(200)
    model = fitted(X, y)
    assert model.predict(X.assign(kind="new")).tolist() == model.predict(X.assign(kind=None)).tolist()


@pytest.mark.parametrize("count", [200, 3_000])
def test_many_categories_are_learnt_in_one_split(count):
    codes = np.tile(np.arange(count), 3)
    y = np.random.default_rng(0).integers(0, 2, count)[codes]
    X = pd.DataFrame({"c": np.char.add("c", codes.astype(str))})
    assert DecisionTreeClassifier(max_depth=1).fit(X, y).score(X, y) == 1


def test_an_id_column_is_named_and_past_the_limit_left_out():
    X = pd.DataFrame({"id": np.arange(70_000).astype(str), "x": np.arange(70_000) % 2})
    with pytest.warns(UserWarning, match="'id' looks like an ID"):
        DecisionTreeClassifier().fit(X[:200], X.x[:200])
    with pytest.warns(UserWarning, match="'id' has over 65,535 categories"):
        assert DecisionTreeClassifier().fit(X, X.x).feature_importances_.tolist() == [0, 1]


@pytest.mark.parametrize("choice", [[0], ["code"], [True], np.array([0])])
def test_categorical_features_makes_numbers_categories(choice):
    X, y = pd.DataFrame({"code": [10, 20, 30, 40]}), [0, 1, 0, 1]
    model = DecisionTreeClassifier(max_depth=1, categorical_features=choice).fit(X, y)
    assert model.predict(X.to_numpy(float)).tolist() == y


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["2024-03-01 00:00:00.001", "2024-03-01 00:00:00.002", None]),
        pd.to_datetime(["2024-03-01", "2024-03-02", None]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta([1, 2, None], "s"),
        [datetime.date(2024, 3, 1), datetime.date(2024, 3, 2), None],
        [datetime.time(9), datetime.time(10), None],
        [decimal.Decimal("1.5"), decimal.Decimal("2.5"), None],
        [True, False, None],
        [True, 10**30, None],
        [decimal.Decimal(1), 2.5, None],
        pd.array([1, 2, None], "Int64"),
        pd.cut([1, 9, np.nan], 2),
        pd.Categorical([7, 3, None]),
    ],
)
def test_needs_no_preparation(column):
    X = pd.DataFrame({"x": column})
    assert DecisionTreeClassifier().fit(X, [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


def test_an_instant_is_the_same_in_any_unit_and_zone():
    X = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=9, freq="h", tz="UTC", unit="ns")})
    model = DecisionTreeRegressor().fit(X, np.arange(9))
    assert model.predict(X.assign(t=X.t.dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))).tolist() == list(range(9))


def test_a_masked_value_is_missing():
    X = np.ma.array([[1], [1], [2]], mask=[[False], [True], [False]])
    assert DecisionTreeClassifier().fit(X, [0, 1, 2]).predict([[np.nan]]).tolist() == [1]


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-7, 2**40]),
        np.array([1.0, 3.0]),
        np.array([b"a", b"b"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
)
def test_labels_come_back_in_their_type(labels):
    model = DecisionTreeClassifier().fit([[1], [0]], labels[::-1])
    predicted = model.predict([[0], [1]])
    assert model.score([[0], [0]], labels) == 0.5
    assert (predicted.dtype, predicted.tolist()) == (labels.dtype, labels.tolist())


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["a", None, "b"], None, "missing value.*row 1"),
        (pd.Series(["a", "b", None], dtype="string"), None, "missing value.*row 2"),
        ([0, np.inf, 1], None, "infinity in row 1"),
        ([0.5, 1, 2], None, "continuous"),
        ([0, 1], None, "X has 3 rows, but y has 2"),
        (np.zeros((3, 2, 2)), None, "shape"),
        ([0, 1, 0], [1, -1, 1], "negative in row 1"),
        ([0, 1, 0], [0, 0, 0], "every sample weight is zero"),
    ],
)
def test_a_bad_target_or_weight_is_named(y, weights, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit(np.zeros((3, 1)), y, weights)


@pytest.mark.parametrize("cells", [10, 10**6])
@pytest.mark.parametrize("dtypes", [["f4"], ["f8"], ["i8"], ["f4", "i8", "?", "u1", "f2"], ["f8", "Int64"]])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_numeric_frame_predicts_as_its_array_does(cells, dtypes, by_column, monkeypatch):
    monkeypatch.setattr(tables, "TILE_CELLS", cells * 32)
    X, score = numeric(300)
    frame = pd.DataFrame(np.abs(X * 3).round() + 2**25 * (dtypes == ["i8"]), columns=list("abcde"), dtype=np.float64)
    frame = frame.astype(dict(zip(frame, dtypes * 5, strict=False)) if dtypes[1:] else dtypes[0])
    frame = pd.concat([frame[name].copy() for name in frame], axis=1) if by_column else frame.copy()
    values = frame.to_numpy(np.float64)
    expected = DecisionTreeRegressor().fit(values, score).predict(values).tolist()
    model = DecisionTreeRegressor().fit(frame, score)
    for same in (frame, frame[list("edcba")], frame.assign(other="text")):
        assert model.predict(same).tolist() == expected


@pytest.mark.parametrize("records", [{"a": 1}, [{"a": 1}]])
def test_records_are_told_to_become_a_frame(records):
    with pytest.raises(TypeError, match=r"pandas\.DataFrame"):
        DecisionTreeClassifier().fit(records, [0])
