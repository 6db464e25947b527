"""Columns that could be misread without a word: identifiers, numbers as text, other spellings, and times."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from samples import BOOSTERS, FORESTS, QUINLAN, TREES, fitted, mixed, model_bytes, numeric, small
from sklearn.model_selection import cross_val_score

import arraytree
from arraytree import DecisionTreeClassifier, DecisionTreeRegressor
from arraytree.data import categories, column_stats
from arraytree.io import stream

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def frame(rows, **columns):
    X, y = numeric(rows, 3)
    return pd.DataFrame(X, columns=list("abc")).assign(**columns), y


@pytest.fixture(params=[None, 90, 700])
def source(request, monkeypatch):
    """Turns a frame into X: itself, or a dataset that is read in batches of about so many cells."""
    if request.param is None:
        return lambda X: X
    monkeypatch.setattr(stream, "BATCH_CELLS", request.param)
    return lambda X: ds.dataset(pa.Table.from_pandas(X, preserve_index=False).to_batches(20))


@pytest.mark.parametrize("tallied", [12, 1_000])
def test_a_column_of_too_many_levels_keeps_the_most_frequent(source, monkeypatch, tallied):
    monkeypatch.setattr(column_stats, "MAX_BINS", 4)
    monkeypatch.setattr(categories, "MAX_TALLIED", tallied)
    counts = {"z": 70, "y": 60, "x": 50, "b": 40, "c": 40} | {f"a{n}": 1 for n in range(100)}
    levels = np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values())))
    X, y = pd.DataFrame({"level": levels}), levels == "y"
    with pytest.warns(UserWarning, match="the 4 most frequent are kept"):
        model = DecisionTreeClassifier().fit(source(X), y)
    assert (model.categories_, model.score(X, y)) == ([["b", "x", "y", "z"]], 1)


def test_common_levels_are_learnt_beside_70_000_rare_ones():
    levels = np.r_[np.arange(70_000), 900_000 + np.arange(70_000) % 10].astype(str)
    X, y = pd.DataFrame({"level": levels}), np.r_[np.zeros(70_000), np.arange(70_000) % 10]
    with pytest.warns(UserWarning, match="over 65,535 categories"):
        assert DecisionTreeRegressor().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("copies", [1, 3])
def test_an_identifier_is_left_out_unless_it_is_named(source, copies):
    X, y = frame(120, key=[f"k{n}" for n in range(120)])
    X, y = pd.concat([X] * copies), np.tile(y, copies)
    with pytest.warns(UserWarning, match="'key' looks like an ID.*left out.*categorical_features"):
        model = DecisionTreeRegressor().fit(source(X), y)
    without = X.drop(columns="key")
    assert model_bytes(model) == model_bytes(DecisionTreeRegressor().fit(without, y))
    assert model.predict(without).tolist() == model.predict(X.assign(key=[1, "a"] * (len(X) // 2))).tolist()
    assert len(DecisionTreeRegressor(categorical_features=["key"]).fit(source(X), y).categories_[3]) == 120


def test_levels_of_a_few_different_rows_are_no_identifier(source):
    X, y = frame(600, key=[f"k{n % 200}" for n in range(600)])
    assert len(DecisionTreeRegressor().fit(source(X), y).categories_[3]) == 200


@pytest.mark.parametrize("noise", [0, 1])
def test_a_code_and_its_name_are_no_identifiers(source, noise):
    level = np.arange(600) % 200
    X = pd.DataFrame({"code": [f"p{n}" for n in level], "name": [f"product {n}" for n in level]})
    X, y = X.assign(price=level * noise), level % 7 + noise * np.random.default_rng(0).random(600)
    assert [len(own or ()) for own in DecisionTreeRegressor().fit(source(X), y).categories_] == [200, 200, 0]


def test_an_identifier_with_a_placeholder_keeps_only_that(source):
    X, y = frame(200, key=["guest" if n % 5 == 0 else f"k{n}" for n in range(200)])
    with pytest.warns(UserWarning, match="a unique value in most rows"):
        model = DecisionTreeRegressor().fit(source(X), y)
    assert (model.categories_[3], model.score(X, y)) == (["guest"], 1)
    with pytest.raises(ValueError, match="'GUEST' where"):
        model.predict(X.assign(key="GUEST"))


def test_rounded_numbers_may_have_both_zeros():
    X = pd.DataFrame({"x": ["-0.0", "0.0", "0.5"]})
    assert DecisionTreeRegressor().fit(X, [0, 0, 1]).categories_ == [None]


@pytest.mark.parametrize("name", ["Unnamed: 0", "Unnamed: 0.1", "", "__null_dask_index__"])
@pytest.mark.parametrize("index", [np.arange(150), np.arange(450)[::-3], np.arange(150) % 60])
def test_a_saved_index_is_left_out(source, name, index):
    X = pd.DataFrame({name: index, "flag": np.arange(150) % 2})
    with pytest.warns(UserWarning, match="is a saved index"):
        model = DecisionTreeRegressor().fit(source(X), np.arange(150))
    assert model.feature_importances_.tolist() == [0, 1]


def test_an_unnamed_first_column_of_data_is_kept():
    for values in (np.arange(150) % 3, np.arange(150) / 2):
        assert DecisionTreeRegressor().fit(pd.DataFrame({"": values}), values).feature_importances_.tolist() == [1]


@pytest.mark.parametrize("gap", [None, "nan", " N/A"])
def test_numbers_held_as_text_are_numbers(source, gap):
    X, y = frame(300)
    X = X.astype(float)
    X.loc[::7, "c"] = np.nan
    text = X.assign(c=[gap if np.isnan(value) else repr(value) for value in X.c])
    model, plain = DecisionTreeRegressor().fit(source(text), y), DecisionTreeRegressor().fit(X, y)
    assert model_bytes(model) == model_bytes(plain)
    assert model.predict(text).tolist() == model.predict(X).tolist() == plain.predict(X).tolist()


@pytest.mark.parametrize(
    ("cells", "dtype", "named"),
    [
        (["1.5", "2.25"], "category", None),
        (["1.5", "2.25"], "str", ["x"]),
        (["1.1", "1.10"], "str", None),
        (["1", "20"], "str", None),
        (["1.5", "x"], "str", None),
    ],
)
def test_text_that_is_meant_as_codes_stays_categories(source, cells, dtype, named):
    X = pd.DataFrame({"x": np.repeat(cells, 100)}).astype(dtype)
    assert DecisionTreeRegressor(categorical_features=named).fit(source(X), np.arange(200)).categories_ == [cells]


def test_an_identifier_of_digits_is_told_how_to_be_a_number():
    with pytest.warns(UserWarning, match=r"left out.*astype\(float\)"):
        DecisionTreeRegressor().fit(*frame(100, amount=np.arange(100).astype(str)))


def test_categories_that_are_spelt_otherwise_are_reported():
    X, y = mixed(200)
    model = small(FORESTS[1]).fit(X, y)
    before = pickle.dumps(model)
    for changed in (X.kind.str.upper(), " " + X.kind):
        with pytest.raises(ValueError, match=r"most values of column 'kind' differ.*' ?[kK](\d+)' where.*'k\1'"):
            model.predict(X.assign(kind=changed))
    with pytest.warns(UserWarning, match="most values of column 'kind' were not seen at fit, such as 'new'"):
        model.predict(X.assign(kind="new"))
    with pytest.warns(UserWarning, match="'kind' has 'K1' where the model knows 'k1'"):
        model.predict(X[:1].assign(kind="K1"))
    for rows, cells in ((1, "K2"), (99, "new"), (200, ["k1", "new"] * 100)):  # any warning would raise
        model.predict(X[:rows].assign(kind=cells))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(("one", "other"), [("Oslo", "oslo"), ("Gen\u00e8ve", "Gene\u0300ve")])
def test_categories_that_differ_only_in_case_or_form_are_named(one, other):
    with pytest.warns(UserWarning, match="'city' has both .* and .* kept apart"):
        model = DecisionTreeClassifier().fit(pd.DataFrame({"city": [one, other]}), [0, 1])
    assert model.categories_ == [sorted([one, other])]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pd.cut([1, 7], [0, 5, 10]), pd.cut([1, 7], [0.0, 5.0, 10.0])),
        (pd.cut([1, 7], [0, 5.5, 10]), ["(0.0, 5.5]", "(5.5, 10.0]"]),
        (pd.Categorical([0.1, 0.2]), pd.Categorical(np.float32([0.1, 0.2]))),
        (pd.Categorical([0.35, 0.7]), [decimal.Decimal("0.35"), decimal.Decimal("0.7")]),
    ],
)
def test_equal_categories_match(one, other):
    for first, second in ((one, other), (other, one)):
        model = DecisionTreeClassifier(categorical_features=[0]).fit(pd.DataFrame({"x": first}), [0, 1])
        assert model.predict(pd.DataFrame({"x": second})).tolist() == [0, 1]


def test_intervals_are_written_as_intervals():
    X = pd.DataFrame({"x": pd.cut([1, 7], [0, 5.5, 10]), "z": pd.cut([1, 7], [0, 5, 10], right=False)})
    assert DecisionTreeClassifier().fit(X, [0, 1]).categories_ == [["(0, 5.5]", "(5.5, 10]"], ["[0, 5)", "[5, 10)"]]


def test_a_decimal_is_its_nearest_float():
    values = [decimal.Decimal(n) / 100 for n in range(1_000)]
    X = pd.DataFrame({"x": values})
    assert arraytree.encode(DecisionTreeRegressor().fit(X, range(1_000)), X)[:, 0].tolist() == list(map(float, values))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_dates_beside_datetimes_keep_their_times(step, dtype):
    cells = [datetime.date(2024, 1, 1), None, datetime.datetime(2024, 1, 1, 9), datetime.datetime(2024, 1, 1, 10)]
    X = pd.DataFrame({"t": pd.Series(cells[::step], dtype=object).astype(dtype)})
    assert DecisionTreeClassifier().fit(X, [0, 1, 2, 3]).predict(X).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("named", [None, ["t"]])
def test_times_with_a_zone_and_without_are_not_mixed(tmp_path, named):
    naive = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=4, freq="h")})
    zoned = naive.assign(t=naive.t.dt.tz_localize("Asia/Tokyo"))
    for first, second in ((naive, zoned), (zoned, naive)):
        DecisionTreeRegressor(categorical_features=named).fit(first, range(4)).save(tmp_path / "m")
        with pytest.raises(ValueError, match=r"'t' had (a|no) time zone at fit"):
            arraytree.load(tmp_path / "m").predict(second)
    with pytest.raises(ValueError, match="times with a zone and times without"):
        DecisionTreeRegressor().fit(pd.DataFrame({"t": [naive.t[0], zoned.t[1]]}), [0, 1])


def test_int96_times_keep_their_year(tmp_path):
    table = pa.table({"t": [datetime.datetime(2024, 1, 1), datetime.datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    dataset, expected = ds.dataset(tmp_path), DecisionTreeRegressor().fit(table, [0, 1])
    assert model_bytes(DecisionTreeRegressor().fit(dataset, [0, 1])) == model_bytes(expected)
    with pytest.raises(ValueError, match="INT96"):
        DecisionTreeRegressor().fit(dataset.filter(ds.field("t").is_valid()), [0, 1])


@pytest.mark.parametrize("nothing", [None, np.nan])
def test_a_column_without_values_at_fit_takes_anything(nothing, tmp_path):
    X, y = frame(40, note=nothing)
    DecisionTreeRegressor().fit(X, y).save(tmp_path / "m")
    for cells in ("text", [1, "a"] * 20, pd.Timestamp("2024-01-01")):
        assert arraytree.load(tmp_path / "m").score(X.assign(note=cells), y) == 1
    X["note"] = pd.Series([nothing] * 39 + ["late"], dtype=object)
    assert np.isfinite(cross_val_score(DecisionTreeRegressor(), X, y, error_score="raise")).all()


def test_integer_labels_are_matched(tmp_path):
    X, y = numeric(100)
    X = pd.DataFrame(X, columns=[5, 1, 2, 3, 4])
    DecisionTreeRegressor().fit(X, y).save(tmp_path / "m")
    model = arraytree.load(tmp_path / "m")
    assert model.score(X.iloc[:, ::-1], y) == model.score(pd.DataFrame(X.to_numpy()), y) == 1


def test_names_on_one_side_only_warn():
    X, y = frame(50)
    named, bare = small(FORESTS[1]).fit(X, y), small(FORESTS[1]).fit(X.to_numpy(), y)
    with pytest.warns(UserWarning, match="X does not have valid feature names, but RandomForestRegressor"):
        named.predict(X.to_numpy())
    with pytest.warns(UserWarning, match="X has feature names, but RandomForestRegressor"):
        bare.predict(X)
    assert named[0].predict(X.to_numpy()).tolist() == named[0].predict(X).tolist()


@pytest.mark.parametrize("kind", [TREES[1], FORESTS[1], BOOSTERS[1]])
def test_a_wrapper_may_set_the_names(kind, tmp_path):
    X, y = frame(50)
    model = small(kind)
    model.feature_names_in_ = ["early"]
    assert model.feature_names_in_ == ["early"]
    expected = model.fit(X.to_numpy(), y).predict(X.to_numpy())
    model.feature_names_in_ = X.columns
    model.save(tmp_path / "m")
    assert arraytree.load(tmp_path / "m").predict(X.iloc[:, ::-1]).tolist() == expected.tolist()
    with pytest.raises(ValueError, match="3 different names"):
        model.feature_names_in_ = ["a"]
    del model.feature_names_in_
    assert not hasattr(model, "feature_names_in_")


SIZES = ["small", "medium", "absent", "large", "huge"]


def sized(rows):
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 0, 1, 3, 4], rows)
    X, noise = frame(
        rows, size=pd.Categorical.from_codes(codes, SIZES, ordered=True), kind=rng.choice(["p", "q"], rows)
    )
    return X, np.array([0, 3, 0, 2, 5, 1])[codes] + noise + (X.kind == "p")


@pytest.mark.parametrize("kind", [TREES[1], FORESTS[1], FORESTS[3], BOOSTERS[1]])
@pytest.mark.parametrize("direction", [1, -1])
def test_an_ordered_categorical_is_constrained_in_its_order(device, kind, direction, tmp_path):
    X, y = sized(150)
    model = small(kind, 3, monotonic_cst={"size": direction}, max_depth=4)
    fitted(model, device, X, direction * y).save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    steps = direction * np.diff([loaded.predict(X.assign(size=size)) for size in SIZES], axis=0)
    assert steps.min() >= 0 < steps.max()
    as_numbers = X.assign(size=X["size"].cat.codes.where(X["size"].notna()))
    if kind is not FORESTS[3]:  # whose random cuts may fall on either side of the absent size
        assert loaded.predict(X).tolist() == model.fit(as_numbers, direction * y).predict(as_numbers).tolist()


def test_the_order_is_read_from_any_container(source):
    X, y = sized(150)
    model = small(BOOSTERS[1], monotonic_cst=[0, 0, 0, 1, 0])
    expected = model_bytes(model.fit(X, y))
    assert model_bytes(model.fit(source(X), y)) == expected
    assert model_bytes(model.fit(pl.from_pandas(X).cast({"size": pl.Enum(SIZES)}), y)) == expected
    with pytest.raises(ValueError, match="'size': categories have no order"):
        model.fit(source(X.assign(size=X["size"].cat.as_unordered())), y)


def test_categoricals_of_several_chunks_may_pass_127_levels(tmp_path):
    parts = [
        pd.DataFrame({"c": pd.Categorical([f"{part}-{n}" for n in range(size)] * 2)})
        for part, size in enumerate((100, 100, 200))
    ]
    for number, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{number}.parquet")
    chunked = pa.concat_tables(map(pa.Table.from_pandas, parts[:2]))
    for X, count in ((chunked, 200), (chunked.to_pandas(types_mapper=pd.ArrowDtype), 200), (ds.dataset(tmp_path), 400)):
        assert len(QUINLAN[0]().fit(X, np.arange(2 * count) % 2).categories_[0]) == count
