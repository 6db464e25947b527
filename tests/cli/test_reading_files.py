"""What a file's cells mean: saved indexes, formats, labels, spaces and quotes."""

import csv
import datetime
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.results import refusal, words
from samples import model_bytes
from sklearn.datasets import load_iris

import arraytree

FIT = ("fit", "t.csv", "--model", "tree", "-o", "m")


def predictions(run, content, *flags):
    Path("new.csv").write_text(content)
    return words(run("predict", "m", "new.csv", *flags)).split()[1:]


@pytest.mark.parametrize("writer", ["pandas", "shuffled", "read again", "R", "dask"])
def test_a_saved_index_is_left_out(run, writer):
    iris = load_iris(as_frame=True).frame
    iris = iris.sample(frac=1, random_state=0) if writer == "shuffled" else iris
    name = "t.parquet" if writer == "dask" else "t.csv"
    if writer == "dask":
        iris.rename_axis("__null_dask_index__").to_parquet(name, index=True)
    elif writer == "R":
        iris.set_axis((iris.index + 1).astype(str)).to_csv(name, quoting=csv.QUOTE_NONNUMERIC)
    else:
        iris.to_csv(name, index_label="Unnamed: 0" if writer == "read again" else None)
    assert "is a saved index, and is left out" in run("fit", name, "--model", "tree", "-o", "m")[2]
    expected = arraytree.DecisionTreeClassifier(random_state=0).fit(iris.iloc[:, :4], iris.target)
    assert model_bytes(arraytree.load("m")) == model_bytes(expected)


def test_an_identifier_need_not_be_in_the_file_to_predict(run):
    pd.DataFrame({"id": [f"k{n}" for n in range(100)], "x": range(100), "y": [0] * 50 + [1] * 50}).to_csv(
        "t.csv", index=False
    )
    assert "left out" in run(*FIT)[2]
    assert predictions(run, "x,other\n1,0\n99,0\n") == ["0", "1"]


def test_a_folder_may_have_more_categories_than_any_file(run):
    Path("d").mkdir()
    for part in range(3):
        levels = pd.Categorical([f"{part}-{n}" for n in range(100)] * 2)
        pd.DataFrame({"c": levels, "y": pd.Categorical([f"p{part}"] * 200)}).to_parquet(f"d/{part}.parquet")
    assert "c category (300 values)" in words(run("fit", "d", "--model", "tree"))


def test_int96_times_keep_their_year(run):
    table = pa.table({"t": [datetime.datetime(2024, 1, 1), datetime.datetime(9999, 12, 31)], "y": ["a", "b"]})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    run("fit", "t.parquet", "--model", "tree", "-o", "m")
    assert predictions(run, "t\n2030-01-01\n9000-01-01\n") == ["a", "b"]


@pytest.mark.parametrize("flag", ["--test", "--validation", "--prune-on"])
@pytest.mark.parametrize("labels", [("<=50K.", ">50K."), ("<=50K", ">50K."), ("no", "yes")])
def test_labels_that_the_model_never_saw_are_refused(run, flag, labels):
    Path("t.csv").write_text("x,y\n1,<=50K\n2,>50K\n")
    Path("held.csv").write_text("x,y\n1,{0}\n1,{0}\n2,{1}\n".format(*labels))
    assert "which the model never saw; its classes are ['<=50K', '>50K']" in refusal(
        run("fit", "t.csv", flag, "held.csv")
    )


def test_a_rare_new_class_only_warns(run):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n")
    Path("held.csv").write_text("x,y\n1,a\n1,a\n2,b\n2,c\n")
    result = run(*FIT, "--test", "held.csv")
    assert ("accuracy 0.7500" in words(result), "has the label 'c'" in result[2]) == (True, True)


@pytest.mark.parametrize("cells", [4, 10_000])
def test_all_rows_decide_a_format_and_the_model_keeps_it(run, shrink, cells):
    shrink(cells)
    rows = ["03/04/2024;1,234;a"] * 30 + ["04/03/2024;1,234;b", "29/10/2024;1,5;a", "03/04/2024;1.000,5;c"]
    Path("t.csv").write_text("\n".join(["day;amount;y", *rows, ""]))
    run(*FIT)
    clean = pd.DataFrame(
        {"day": pd.to_datetime(["2024-04-03", "2024-03-04", "2024-04-03"]), "amount": [1.234, 1.234, 1_000]}
    )
    assert arraytree.load("m").predict(clean).tolist() == ["a", "b", "c"]
    assert predictions(run, "day;amount\n03/04/2024;1,234\n04/03/2024;1,234\n") == ["a", "b"]
    assert predictions(run, "day;amount\n03/04/2024;1.000\n") == ["c"]
    assert predictions(run, "day,amount\n2024-04-03,1.5\n") == ["a"]
    Path("new.csv").write_text("day;amount\n10/29/2024;1\n")
    assert "row 1 has '10/29/2024'" in refusal(run("predict", "m", "new.csv"))


def test_a_date_format_is_kept_and_other_columns_decide_a_decimal_comma(run):
    Path("t.csv").write_text("day;rate;y\n01/02/2024;1,234;0,5\n02/01/2024;1,234;2,5\n01/02/2024;2,000;4,5\n")
    run(*FIT, "--date-format", "%m/%d/%Y")
    assert predictions(run, "day;rate\n02/01/2024;1,234\n2024-01-02;1,9\n".replace("2024-01-02", "01/02/2024")) == [
        "2.5",
        "4.5",
    ]
    assert arraytree.load("m").predict(pd.DataFrame({"day": [pd.Timestamp("2024-02-01")], "rate": 1.2})) == [2.5]


def test_thousands_are_read_where_a_decimal_point_shows_them(run):
    Path("t.csv").write_text('x,y\n"1,234",a\n"2,000.5",b\n3,c\n')
    run(*FIT)
    assert arraytree.load("m").predict(pd.DataFrame({"x": [1_234, 2_000, 1.234]})).tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.filterwarnings("ignore:X does not have valid")
def test_the_marks_of_missing_values_hold_in_python(run, name):
    X = pd.DataFrame({"v": [1, 2, 8, 9, -999.0], "y": ["lo", "lo", "hi", "hi", "hi"]})
    X.to_csv("t.csv", index=False)
    X.to_parquet("t.parquet")
    run("fit", name, "--model", "tree", "--max-depth", 1, "--missing", "-999", "--missing", "-", "-o", "m")
    values = X[["v"]]
    for own in (values, values.astype(int), values.to_numpy(np.float32), values.astype(str).replace("-999.0", "-")):
        assert arraytree.load("m").predict(own).tolist() == X.y.tolist()


def test_spaces_within_quotes_are_kept(run):
    X = pd.DataFrame({"c": ["a ", "a", "NA"]})
    with pytest.warns(UserWarning, match="kept apart"):
        arraytree.DecisionTreeClassifier().fit(X, ["spaced", "plain", "na"]).save("m")
    assert predictions(run, 'c,k\n"a ",1\na ,1\n "a " ,1\nNA,1\n') == ["spaced", "plain", "spaced", "na"]


def test_a_lone_carriage_return_stays_in_its_cell(run):
    Path("t.csv").write_bytes(b'{id},x,y\n"x\r=1+1",1,a\nz,2,b\n')
    assert run(*FIT, "--ignore", "{id}")[0] == run("predict", "m", "t.csv", "--keep", "{id}", "-o", "out.csv")[0] == 0
    rows = csv.reader(io.StringIO(Path("out.csv").read_bytes().decode(), newline=""))
    assert list(rows) == [["{id}", "prediction"], ["x\r=1+1", "a"], ["z", "b"]]


def test_an_accent_survives_an_ascii_terminal(run):
    Path("t.csv").write_text("x,y\n1,caf\u00e9\n2,th\u00e9\n", "utf-8")
    run(*FIT)
    for command, expected in (("show m", rb"caf\xe9"), ("predict m t.csv", "caf\u00e9".encode())):
        arguments = [sys.executable, "-m", "arraytree", *command.split()]
        assert expected in subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"})


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ('x,options,y\n1,"1,2",1.007\n2,1,1.693\n', [], [1.007, 1.693]),
        ("Preis, netto;Gewicht, kg;y\n1,5;2,25;1\n2,5;3,25;2\n", [], [1, 2]),
        ("x;y\n1,5;986\n2,5;1.003\n", [], [986, 1_003]),
        ("x,y\n201111,1\n201119,2\n", ["--date-format", "%Y%m%d"], [1, 2]),
        ("x,y\n0001/01/01,1\n2001/01/01,2\n", [], [1, 2]),
    ],
)
def test_numbers_and_dates_keep_their_values(run, content, flags, expected):
    Path("t.csv").write_text(content)
    words(run(*FIT, "--task", "regression", *flags))
    assert list(map(float, predictions(run, content))) == expected


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("text,spam\nhello,ham\nbuy,spam\n", []),
        ("age,smoker,married\n30,smoker,single\n40,never,married\n", []),
        ("smoker,married\nsmoker,single\nnever,married\n", ["--target", "married"]),
    ],
)
def test_a_name_may_be_a_value_too(run, content, flags):
    Path("t.csv").write_text(content)
    assert "Read 2 rows" in words(run(*FIT, *flags))


def test_padding_on_one_side_only_is_passed_over(run):
    arraytree.DecisionTreeClassifier().fit(pd.DataFrame({"c": ["Rome", "Oslo ", None]}), ["r", "o", "none"]).save("m")
    assert predictions(run, '"c ",k\n"Rome    ",1\nOslo ,1\n"NA ",1\n') == ["r", "o", "none"]


def test_marks_hold_in_python_however_they_were_written(run):
    Path("t.csv").write_text("v;y\n1,5;lo\n8,5;hi\n-99,9;gone\nUnknown;gone\n-999;gone\n")
    run(*FIT, "--missing", "-99,9", "--missing", "unknown", "--missing", "-999.0")
    for cells in ([-99.9], [-999], ["Unknown"]):
        assert arraytree.load("m").predict(pd.DataFrame({"v": cells})).tolist() == ["gone"]
