"""A table read in batches gives the model of the whole."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from samples import BOOSTERS, EVERY, FORESTS, TREES, mixed, small, target_for
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit

import arraytree
from arraytree.data import edges, sketch
from arraytree.data.schema import Schema
from arraytree.data.tables import Matrix
from arraytree.devices import cpu_backend
from arraytree.io import arrow_dataset, stream


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Cuts a frame into files at these rows. Batches are of about 40 rows."""
    monkeypatch.setattr(stream, "BATCH_CELLS", 300)

    def write(frame, cuts=(), name="d", kind="parquet"):
        (folder := tmp_path / name).mkdir()
        table, ends = pa.Table.from_pandas(frame, preserve_index=False), [0, *cuts, len(frame)]
        for number, (start, stop) in enumerate(pairwise(ends)):
            if kind == "csv":
                frame[start:stop].to_csv(folder / f"{number}.csv", index=False)
            else:
                pq.write_table(table[start:stop], folder / f"{number}.parquet", row_group_size=70)
        return ds.dataset(folder, format=kind)

    return write


def problem(kind, rows=200):
    """Its last row has a new category and, for a classifier, a new class."""
    X, score = mixed(rows)
    X = X.assign(day=pd.Timestamp("2026-01-01") + pd.to_timedelta(X.few, "D"))
    y = target_for(kind, score)
    X.loc[rows - 1, "kind"], y[-1] = "last", 7
    return X, y


def saved(model, folder):
    model.save(folder / "model")
    return (folder / "model").read_bytes()


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("kind", EVERY)
def test_a_dataset_gives_the_model_of_its_table(device, write, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 50)
    (X, y), weights = problem(kind), np.r_[np.zeros(45), np.random.default_rng(0).integers(0, 4, 154) / 2, 1]
    dataset = write(X.assign(target=y, w=weights), [60, 60, 61])
    model = small(
        kind, 2, max_bins=20, max_depth=4, **{"bootstrap": True, "oob_score": True} if kind in FORESTS else {}
    )
    whole = clone(model).fit(X, y, weights)
    model.set_params(device=device, n_jobs=2).fit(dataset, "target", "w")
    assert saved(model, tmp_path) == saved(whole, tmp_path)
    for method in filter(lambda name: hasattr(model, name), ("predict", "predict_proba", "decision_function", "apply")):
        assert getattr(model, method)(dataset).tobytes() == getattr(whole, method)(X).tobytes()
    assert model.score(dataset, "target", "w") == whole.score(X, y, weights)


def hard_column(rng, rows):
    rare = rng.random(rows) < rng.choice([0.001, 0.02, 0.3])
    column = [
        rng.standard_normal(rows),
        rng.integers(0, rng.choice([2, 15, 16, 17, 300, 3_000]), rows),
        np.where(rare, rng.standard_normal(rows), 0),
        np.where(rare, rng.integers(-20, 20, rows), rng.choice([-0.0, 0.0], rows)),
        np.where(rare, rng.pareto(0.5, rows), np.nan),
        np.round(rng.pareto(0.7, rows)),
    ][rng.integers(6)].astype(float)
    column[rng.random(rows) < rng.choice([0, 0.001, 0.2])] = rng.choice([np.inf, -np.inf, np.nan])
    return np.sort(column) if rng.random() < 0.3 else column


class Sketched:
    def __init__(self, found):
        self.shape, self.sketch = found.shape, lambda *_: found


@pytest.mark.parametrize("seed", range(12))
def test_sketches_of_any_batches_give_the_edges_of_the_whole(seed, monkeypatch):
    rng, backend = np.random.default_rng(seed), cpu_backend(1)
    monkeypatch.setattr(edges, "SAMPLE_ROWS", int(rng.choice([300, 1_500, 6_000])))
    monkeypatch.setattr(sketch, "CHUNK_ROWS", 500)
    rows, max_bins = int(rng.choice([1_600, 2_100, 20_000])), int(rng.choice([2, 16, 255]))
    X = np.column_stack([hard_column(rng, rows) for _ in range(40)])
    in_turn, merged = sketch.QuantileSketch(40, max_bins), sketch.QuantileSketch(40, max_bins)
    for batch in filter(len, np.split(np.arange(rows), np.sort(rng.integers(0, rows, 5)))):
        in_turn.add(Matrix(X[batch]), batch[0], 0, backend)
        (alone := sketch.QuantileSketch(40, max_bins)).add(Matrix(X[batch]), batch[0], rows, backend)
        merged.merge(alone)
    settings = Schema(None, ["number"] * 40), max_bins, None, bool(seed % 2)
    expected = edges.find_edges(backend, Matrix(X), *settings)
    for found in (in_turn, merged):
        found.close()
        np.testing.assert_equal(edges.find_edges(backend, Sketched(found), *settings), expected)


@pytest.mark.parametrize(
    "model",
    [
        small(TREES[0], class_weight={0: 0, 1: 2}),
        small(TREES[1], ccp_alpha="cv", cv=3),
        small(arraytree.C45Classifier, ccp_alpha="cv", cv=2),
        small(FORESTS[0], categorical_features=["few", "a"], class_weight="balanced_subsample"),
        small(BOOSTERS[0], "auto"),
        small(BOOSTERS[2], 9, early_stopping=True, scoring="accuracy"),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("ignore:.*looks like an ID")
def test_options_that_choose_among_the_rows(write, model, tmp_path):
    X, y = problem(type(model))
    streamed = saved(clone(model).fit(write(X.assign(target=y), [99]), "target"), tmp_path)
    assert streamed == saved(clone(model).fit(X, y), tmp_path)


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[1]])
def test_a_warm_start_and_validation_rows(write, kind, tmp_path):
    (X, y), (more, score) = problem(kind), mixed(150, 1, categories=15)
    more, y_more = more.assign(day=X.day[:150]), target_for(kind, score)
    dataset, files = write(more.assign(target=y_more)), []
    for rows, target in ((more, y_more), (dataset, "target")):
        model = small(kind, 2, warm_start=True).fit(X, y).set_params(n_estimators=4)
        files.append(
            saved(model.fit(rows, target, **{"X_val": rows, "y_val": target} if kind in BOOSTERS else {}), tmp_path)
        )
    assert files[0] == files[1]


@pytest.mark.parametrize("model", [small(TREES[0]), small(FORESTS[0]), small(BOOSTERS[0], "auto")], ids=range(3))
def test_a_dataset_is_read_twice(write, monkeypatch, model):
    (X, y), passes, read = problem(type(model)), [], arrow_dataset._read
    monkeypatch.setattr(arrow_dataset, "_read", lambda dataset, names: passes.append(names) or read(dataset, names))
    model.fit(write(X.assign(target=y, w=np.arange(200) % 3)), "target", "w")
    assert passes == [[*X, "target", "w"], list(X)]


def test_csv_files_text_labels_folders_by_value_and_filters(write, tmp_path):
    X = pd.DataFrame({"x": np.arange(90) % 7 / 2, "code": ["a", "b"] * 30 + ["1", "2"] * 15})
    table = X.assign(target=np.where(X.x > 1, "yes", "no"), part=np.arange(90) // 50)
    pq.write_to_dataset(pa.table(table), tmp_path / "hive", partition_cols=["part"])
    hive = ds.dataset(tmp_path / "hive", partitioning="hive")
    for dataset in (write(table, [60], kind="csv"), hive, hive.filter(ds.field("x") > 0), ds.dataset(pa.table(table))):
        rows = dataset.to_table()
        whole = TREES[0]().fit(rows.drop_columns("target"), rows["target"])
        assert saved(TREES[0]().fit(dataset, "target"), tmp_path) == saved(whole, tmp_path)


def test_a_stored_index_is_no_column_and_y_may_be_an_array(tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index=[9, 5, 7]).to_parquet(tmp_path / "t.parquet")
    model = TREES[0]().fit(ds.dataset(tmp_path), [0, 1, 1], [1, 0, 2])
    assert (list(model.feature_names_in_), model.tree_.threshold[0]) == (["x"], 2)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"target": [1]}, r"1\.parquet lacks the column 'x'"),
        ({"x": [1], "z": [1], "target": [1]}, r"0\.parquet lacks the column 'z'"),
        ({"x": ["1"], "target": [1]}, r"'x' is string in .*1\.parquet"),
        ({"x": [1.5], "target": [1]}, r"column 'x' of .*1\.parquet as int64"),
        ({"x": [1], "target": pa.array([None], pa.int64())}, "missing value .* row 2"),
    ],
)
def test_files_that_disagree_are_named(tmp_path, second, message):
    pq.write_table(pa.table({"x": [1, 2], "target": [0, 1]}), tmp_path / "0.parquet")
    pq.write_table(pa.table(second), tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=message):
        TREES[0]().fit(ds.dataset(tmp_path), "target")


def test_wider_floats_in_a_later_file_are_not_narrowed(tmp_path):
    for number, dtype in enumerate((np.float32, np.float64)):
        pq.write_table(pa.table({"x": np.ones(2, dtype), "target": [0, 1]}), tmp_path / f"{number}.parquet")
    with pytest.raises(ValueError, match=r"'x' is double in .*1\.parquet"):
        TREES[0]().fit(ds.dataset(tmp_path), "target")


def test_other_mistakes_are_named(write):
    X, y = problem(TREES[0])
    dataset = write(X.assign(target=y))
    for model, target, message in (
        (TREES[0](), "price", "y names the column 'price'"),
        (TREES[0](), y[1:], "X has 200 rows, but y has 199"),
        (TREES[0](ccp_alpha="cv", cv=ShuffleSplit()), "target", "ascending"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(dataset, target)
    with pytest.raises(ValueError, match="0 samples"):
        TREES[0]().fit(write(X[:0].assign(target=0), name="empty"), "target")
    with pytest.raises(TypeError, match="needs X in memory"):
        arraytree.shap_values(TREES[0]().fit(X, y), dataset)


@pytest.mark.parametrize("change", [-1, 1])
def test_files_that_change_between_the_passes(change):
    sizes = iter([10, 10 + change])
    changing = stream.Stream(lambda _: [pa.table({"x": np.arange(next(sizes))})], ["x"])
    with pytest.raises(ValueError, match="has changed"):
        TREES[0]().fit(changing, np.arange(10) % 2)
