"""Files and folders that are read in batches give the output and the model of a table in memory."""

import gzip
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from cli.results import refusal, words
from samples import mixed, model_bytes

import arraytree
from arraytree.data import categories
from arraytree.io import csv_file, distinct, stream
from arraytree.io.parquet_file import ParquetFile

ROWS = 120


@pytest.fixture
def frame(run):
    """Also t.csv and t.parquet. The last row has a new category and a new class, and `late` starts empty."""
    X, score = mixed(ROWS)
    X = X.astype(dict.fromkeys("abcd", float)).assign(
        day=pd.Timestamp("2026-01-01") + pd.to_timedelta(X.few, "D"),
        late=np.where(np.arange(ROWS) > 90, X.kind, None),
        w=np.arange(ROWS) % 3,
        y=np.where(score > 1, "yes", "no"),
    )
    X.loc[ROWS - 1, ["kind", "y"]] = "last", "maybe"
    X.to_csv("t.csv", index=False)
    X.to_parquet("t.parquet", row_group_size=50)
    return X


def write(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        pq.write_table(pa.table(columns), name)
    else:
        pd.DataFrame(columns).to_csv(name, index=False)


@pytest.mark.parametrize("cells", [70, 400])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_any_batches_give_the_model_of_the_frame(run, frame, shrink, name, cells):
    shrink(cells)
    assert run("fit", name, "--weight", "w", "--n-estimators", 3, "--categorical", "few", "-o", "m")[0] == 0
    expected = arraytree.RandomForestClassifier(3, random_state=0, categorical_features=["few"])
    expected.fit(frame.drop(columns=["w", "y"]), frame.y, frame.w)
    model = arraytree.load("m")
    assert (model_bytes(model), model.categories_) == (model_bytes(expected), expected.categories_)
    assert model.classes_.tolist() == ["maybe", "no", "yes"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [("t.csv", "--weight w --n-estimators 2"), ("t.parquet", "--target a --validation t.parquet --n-estimators 2")],
)
def test_batches_give_the_same_file_on_every_device(run, frame, shrink, device, name, flags):
    def saved(place, threads):
        shown = words(
            run("fit", name, *flags.split(), "--max-depth", 3, "--device", place, "--n-jobs", threads, "-o", "m")
        )
        assert f"Device: {place}" in shown
        return Path("m").read_bytes()

    whole = saved("cpu", 1)
    shrink(400)
    assert saved(device, 2) == whole


@pytest.mark.parametrize(
    "flags",
    [
        "--model tree --weight w",
        "--model tree --target a --test t.csv --missing 2",
        "--prune-on t.csv",
        "--prune cv --cv 2 --target flag",
        "--validation t.csv --n-estimators 3 --categorical few",
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_batches_change_nothing_in_the_report(run, frame, shrink, name, flags):
    def outcome():
        status, out, _ = run("fit", name, *flags.split(), "-o", "m")
        return status, re.sub(r"in [\d.]+ s", "", out), Path("m").read_bytes()

    whole = outcome()
    shrink(200)
    assert (outcome(), whole[0]) == (whole, 0)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([""] * 30 + ["a", "b"], ["a", "b"]),
        ([""] * 30 + ["true", "False"], None),
        (["1"] * 14 + ["a", "b", "c"] * 6, ["1", "a", "b", "c"]),
        (['"a\n\n' + "1,p\n" * 40 + 'z"', "b"] * 3, ["a\n\n" + "1,p\n" * 40 + "z", "b"]),
        (["true"] * 30 + ["perhaps"], ["perhaps", "true"]),
        (["a"] * 60 + [' "b"', "c"], ["a", "b", "c"]),
    ],
)
def test_the_whole_column_decides_its_type(run, shrink, cells, expected):
    shrink(8)
    Path("t.csv").write_text("x,y,\n" + "".join(f"{cell},{'pq'[row % 2]},\n" for row, cell in enumerate(cells)))
    assert f"Read {len(cells)} rows and 2 columns" in run("fit", "t.csv", "--model", "tree", "-o", "m")[1]
    assert arraytree.load("m").categories_ == [expected]


def test_values_are_counted_only_so_far(run, shrink, monkeypatch):
    shrink(8)
    monkeypatch.setattr(distinct, "MAX_COUNTED", 5)
    monkeypatch.setattr(categories, "MAX_TALLIED", 5)
    write("t.csv", x=[f"k{n}" for n in range(30)] * 2 + list(range(40)), y=["p", "q"] * 50)
    assert "x category (over 5 values)" in words(run("fit", "t.csv", "--model", "tree"))


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("1,a", "four,a", "column 'x' of t.csv should hold numbers, but row 81 has 'four'"),
        ("-,a", "1,a\n2,a", "should hold numbers, but row 1 has '-'"),
        ("2024-01-01,a", "1/2/2024,a", "should hold dates, but row 81 has '1/2/2024'"),
        ("1,a", "1,", "no value in row 81 of t.csv"),
        ("1,a", "1", "Row #82: Expected 2 columns"),
        ('1, "a"', "1", "Row #82: Expected 2 columns"),
        ("1,a", "x,y\n1,a", "row 81 of t.csv repeats the column names"),
        ("1,a", '1,"a\n1,a', "a quote opens in row 81"),
        ("1,a", '1,"a' + "\n1,a" * 200, "a quote opens in row 81"),
        ("1,a", '"1,a' + "\n1,a" * 200, "a quote opens in row 81"),
        ('1,"a"', '1,"a\n1,"a"', "a quote opens in row 81"),
        ('1, "a"', '1, "a\n1, "a"', "a quote opens in row 81"),
    ],
    ids=range(12),
)
def test_a_refusal_counts_rows_from_the_start_of_the_file(run, shrink, first, last, message):
    shrink(20)
    Path("t.csv").write_text("x,y\n" + f"{first}\n" * 80 + f"{last}\n")
    assert message in refusal(run("fit", "t.csv", "--model", "tree"))


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_predict_writes_the_same_batch_by_batch(run, frame, shrink, name, output):
    def written():
        assert run("predict", "m", name, "--keep", "kind,few", "--proba", "--shap", "-o", output)[0] == 0
        return (pd.read_parquet if output.endswith("parquet") else pd.read_csv)(output)

    run("fit", name, "--model", "tree", "-o", "m")
    whole = written()
    shrink(500)
    pd.testing.assert_frame_equal(written(), whole, check_exact=True)
    assert whole.prediction.tolist() == frame.y.tolist()


def test_empty_rows_get_predictions_across_batches_and_a_late_mistake_leaves_no_file(run, shrink):
    write("t.csv", x=[1, 2, None], y=["a", "b", "c"])
    run("fit", "t.csv", "--model", "tree", "-o", "m")
    shrink(4)
    rows = "x,k\n1,1\n" + ",\n" * 100 + "2,1\n" + ",\n" * 100
    Path("new.csv").write_text(rows)
    assert run("predict", "m", "new.csv", "-o", "out.csv.gz")[0] == 0
    Path("new.csv").write_text(rows + "two,1\n")
    assert "row 203 has 'two'" in refusal(run("predict", "m", "new.csv", "-o", "out.csv.gz"))
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode().split() == ["prediction", "a", *"c" * 100, "b"]


@pytest.mark.parametrize(("cells", "name", "passes"), [(200, "t.csv", 3), (200, "t.parquet", 2), (9999, "t.csv", 1)])
def test_the_columns_are_read_no_more_often_than_needed(run, frame, shrink, monkeypatch, cells, name, passes):
    shrink(cells)
    kind, finished = csv_file.CsvFile if name == "t.csv" else ParquetFile, Counter()
    read = kind.read

    def counted(file, names, rows):
        yield from read(file, names, rows)
        finished.update(names if file.path.name == name else ())

    monkeypatch.setattr(kind, "read", counted)
    Path("test.csv").write_text("".join(Path("t.csv").read_text().splitlines(True)[:3]))
    assert run("fit", name, "--n-estimators", 3, "--test", "test.csv")[0] == 0
    assert (finished["a"], finished["kind"], finished["y"]) == (passes, passes, 1)


def test_no_pass_holds_the_table(run, shrink, monkeypatch):
    monkeypatch.setattr(distinct, "MAX_COUNTED", 5)
    shrink(4_000)
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 1 << 16)
    X = pd.DataFrame(np.random.default_rng(0).random((8_000, 10))).add_prefix("x")
    X.assign(y=X.x0 > 0.5).to_csv("t.csv", index=False)
    read, before, held = csv_file.CsvFile.read, pa.total_allocated_bytes(), []

    def measured(*arguments):
        for batch in read(*arguments):
            held.append(pa.total_allocated_bytes() - before)
            yield batch

    monkeypatch.setattr(csv_file.CsvFile, "read", measured)
    assert run("fit", "t.csv", "--model", "tree", "-o", "m")[0] == run("predict", "m", "t.csv")[0] == 0
    assert max(held) < Path("t.csv").stat().st_size * 0.75


@pytest.mark.parametrize("cells", [150, stream.BATCH_CELLS])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_folder_is_read_in_the_order_of_an_arrow_dataset(run, frame, shrink, kind, cells):
    shrink(cells)
    names = ["B", "a-b", "a", "a/x", "a0", "part-10", "part-2"]
    ends = [0, 20, 20, 45, 60, 80, 100, ROWS]
    for number, name in enumerate(names):
        part = frame[ends[number] : ends[number + 1]]
        write(f"d/{name}.{kind}", **part.iloc[:, :: -1 if number % 2 else 1])
    for name in ("_SUCCESS", ".hidden.csv", "_temporary/0.csv"):
        write(f"d/{name}", other=[1])
    assert ds.dataset("d", format=kind).files == [f"d/{name}.{kind}" for name in names]
    assert run("fit", "d", "--n-estimators", 3, "-o", "m")[0] == 0
    expected = arraytree.RandomForestClassifier(3, random_state=0).fit(frame.drop(columns="y"), frame.y)
    assert model_bytes(arraytree.load("m")) == model_bytes(expected)
    assert run("predict", "m", "d")[1].split()[1:] == expected.predict(frame).tolist()


def test_files_may_store_a_column_in_different_ways(run):
    write("d/0.parquet", x=[1, 2], k=pa.nulls(2), y=pa.array(["a", "b"]).dictionary_encode())
    write("d/1.parquet", x=[1.5], k=pa.array(["u"]).dictionary_encode(), y=["c"])
    write("d/2.parquet", x=pa.array([7], pa.float32()), k=pa.array(["v"], pa.large_string()), y=["d"])
    run("fit", "d", "--model", "tree", "-o", "m")
    assert run("predict", "m", "d", "--keep", "x,k")[1].split()[1:] == ["1.0,,a", "2.0,,b", "1.5,u,c", "7.0,v,d"]


@pytest.mark.parametrize(
    ("first", "second", "columns", "message"),
    [
        ("0.csv", "1.csv", {"y": ["a"]}, "d/1.csv lacks the column 'x', which d/0.csv has"),
        ("0.parquet", "1.parquet", {"x": [1], "z": [1], "y": ["a"]}, "d/0.parquet lacks the column 'z'"),
        ("0.parquet", "1.parquet", {"x": ["1"], "y": ["a"]}, "column 'x' is string in d/1.parquet, but int64 in d/0"),
        ("0.csv", "1.csv", {"x": [1, "two"], "y": ["a", "b"]}, "'x' of d/1.csv should hold numbers, but row 2 has"),
        ("0.parquet", "1.parquet", {"x": [1, 2], "y": ["a", None]}, "no value in row 2 of d/1.parquet"),
        ("0.parquet", "1.csv", {"x": [1], "y": ["a"]}, "d/0.parquet is Parquet, but d/1.csv is not"),
        ("0.csv", "year=2024/1.csv", {"x": [1], "y": ["a"]}, "the column 'year' only in the name of its folder"),
        ("_0.csv", ".1.csv", {"x": [1], "y": ["a"]}, "has no files"),
    ],
)
def test_files_that_disagree_are_named(run, first, second, columns, message):
    write(f"d/{first}", x=[1, 2, 3], y=["a", "b", "a"])
    write(f"d/{second}", **columns)
    assert message in refusal(run("fit", "d"))


def test_an_output_replaces_no_file_of_an_input_folder(run):
    write("d/x=1/0.csv", x=[1, 1], y=["a", "b"])
    assert run("fit", "d", "--model", "tree", "-o", "m")[0] == 0
    for command in ("fit d", "predict m d", "fit m --test d"):
        assert "also an input" in refusal(run(*command.split(), "-o", "d/x=1/0.csv"))
