import gzip
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.results import refusal, words
from samples import ROOT, model_bytes

import arraytree

PENGUINS = ROOT / "examples/penguins.parquet"
ROWS = [
    (f"{n * 1.5}", ["red", "dark blue", ""][n % 3], f"2024-03-{n + 1:02}", "yes" if n % 5 > 1 else "no")
    for n in range(24)
]
CLEAN = "size,colour,day,bought\n" + "".join(",".join(row) + "\n" for row in ROWS)
OTHER_DATES = [
    "03-02-24",
    "3.2.24",
    "Feb-24",
    "2024-02",
    "03/02/2024, 12:00",
    "29/10/24",
    "31/02/2024",
    "2024-02-31",
    "13.01.45",
    "2023-01-01 00:00:00 EST",
    "Sun Jan 01 00:00:00 2023",
]


def spelt(join):
    return "".join(join(line.split(",")) + "\n" for line in CLEAN.splitlines()).encode()


def column_of(cells):
    return "x,y\n" + "".join(f'"{cell}",{"ab"[row % 2]}\n' for row, cell in enumerate(cells))


@pytest.fixture
def run(run):
    """The folder holds clean.csv."""
    Path("clean.csv").write_text(CLEAN)
    return run


@pytest.mark.parametrize(
    ("model", "scored"),
    [("tree", "69 held-out"), ("forest", "344 out-of-bag"), ("extra-trees", "69 held-out")],
)
def test_fit_reports_and_saves_a_model_of_every_row(run, model, scored):
    result = run("fit", PENGUINS, "--model", model, "--max-depth", 5, "--max-features", 0.5, "-o", "m")
    for part in (
        "344 rows",
        "sex category (2 values) 11",
        "classification, 3 classes",
        "Device: cpu",
        scored,
        "always Adelie",
        "Most important features",
    ):
        assert part in words(result)
    assert "100%" in result[2]
    X, saved = pd.read_parquet(PENGUINS), arraytree.load("m")
    y = X.pop("target")
    assert model_bytes(saved) == model_bytes(type(saved)(max_depth=5, max_features=0.5, random_state=0).fit(X, y))


def test_target_ignore_weight_and_test(run):
    X = pd.read_parquet(PENGUINS).dropna()
    X[::2].to_csv("train.csv", index=False)
    X[1::2].to_parquet("test.parquet")
    flags = "--model tree --target body_mass_g --ignore island,sex --weight year --test test.parquet -o m"
    _, out, _ = run("fit", "train.csv", *flags.split())
    model, test = arraytree.load("m"), X[1::2]
    assert model.feature_names_in_.tolist() == [
        "bill_length_mm",
        "bill_depth_mm",
        "flipper_length_mm",
        "target",
    ]
    assert model.tree_.weighted_n_node_samples[0] == X[::2].year.sum()
    assert f"R2 {model.score(test, test.body_mass_g, test.year):.4f}" in " ".join(out.split())


@pytest.mark.parametrize(
    ("target", "flags", "task"),
    [
        (np.arange(60) % 20, [], "classification"),
        (np.arange(60) % 20 * 1.0, [], "classification"),
        (np.arange(60) % 21, [], "regression"),
        (np.arange(60) % 2 / 2, [], "regression"),
        (np.arange(60) % 2 > 0, [], "classification"),
        (np.arange(60) % 2, ["--task", "regression"], "regression"),
        (np.arange(60) % 2 / 2, ["--task", "classification"], "classification"),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_target_decides_the_task(run, target, flags, task, name):
    frame = pd.DataFrame({"x": np.arange(60), "y": target}, index=np.arange(60) ** 2)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    status, out, _ = run("fit", name, "--model", "tree", "--test", name, *flags)
    assert (status, f"Task: {task}" in out, "1.0000" in out) == (0, True, True)


def test_predict_writes_labels_as_typed_and_keeps_formulas_inert(run):
    Path("t.csv").write_text("id,x,y\n007,1,007\n-1,2,=A1\n@x,3,-1\n")
    run("fit", "t.csv", "--model", "tree", "--ignore", "id", "--task", "classification", "-o", "m")
    expected = "id,prediction\n007,007\n-1,'=A1\n'@x,-1\n"
    assert run("predict", "m", "t.csv", "--keep", "id")[:2] == (0, expected)
    assert run("predict", "m", "t.csv", "--keep", "id", "-o", "out.csv")[:2] == (0, "")
    assert Path("out.csv").read_text() == expected
    run("predict", "m", "t.csv", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").prediction.tolist() == ["007", "=A1", "-1"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_model_remembers_the_marks_of_missing_values(run, name):
    frame = pd.DataFrame({"v": [1, 2, 8, 9, -999.0], "y": ["lo", "lo", "hi", "hi", "hi"]})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    run("fit", name, "--model", "tree", "--max-depth", 1, "--missing", "-999", "-o", "m")
    assert run("predict", "m", name)[1].split()[1:] == frame.y.tolist()


def test_codes_match_by_value_and_a_row_of_empty_cells_gets_its_prediction(run):
    Path("t.csv").write_text("z,y\n1,a\n2,b\n,NA\n")
    Path("new.csv").write_text("z,k\n2.0,1\n,\n1.0,1\n,\n")
    run("fit", "t.csv", "--model", "tree", "--categorical", "z,y", "-o", "m")
    run("predict", "m", "new.csv", "-o", "out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).split()[1:] == [b"b", b"NA", b"a"]


@pytest.mark.parametrize("labels", [("0.0", "1.0", "1.0"), ("False", "True", "true"), ("0", "1", "1.0")])
def test_spellings_of_a_label_are_one_class(run, labels):
    Path("t.csv").write_text("x,y\n1,{}\n2,{}\n3,{}\n".format(*labels))
    Path("test.csv").write_text("x,y\n1,0\n2,1\n")
    shown = words(run("fit", "t.csv", "--model", "tree", "--test", "test.csv"))
    assert ("2 classes" in shown, "accuracy 1.0000" in shown) == (True, True)


@pytest.mark.parametrize(
    "cells", [["Mark 20", "Decoder 2000"], ["1.6L", "2.0L"], ["A", "B", "7"], ["one\ntwo", "a,b\nc,d"]]
)
def test_text_that_only_resembles_a_mistake_is_categories(run, cells):
    Path("t.csv").write_text("y,x\n" + "".join(f'a,"{cell}"\n' for cell in cells))
    run("fit", "t.csv", "--model", "tree", "--target", "y", "-o", "m")
    assert arraytree.load("m").categories_ == [sorted(cells)]


@pytest.mark.parametrize("gap", ["", " "])
def test_a_quoted_cell_may_hold_lines_and_quotes(run, gap):
    Path("t.csv").write_text(f'y,x\na,{gap}"one\n""two"""{gap}\n\nb,5" nail\na,{gap}"3,\n,""4"')
    assert run("fit", "t.csv", "--model", "tree", "--target", "y", "-o", "m")[0] == 0
    assert arraytree.load("m").categories_ == [['3,\n,"4', '5" nail', 'one\n"two"']]


def test_a_row_may_be_longer_than_the_csv_modules_limit(run):
    cells = ["a" * 140_000, "b"]
    Path("t.csv").write_text(column_of(cells))
    assert run("fit", "t.csv", "--model", "tree", "-o", "m")[0] == 0
    assert arraytree.load("m").categories_ == [cells]


def test_a_compressed_file_that_was_cut_is_named(run):
    Path("cut.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-20])
    assert "cannot read cut.csv.gz" in refusal(run("fit", "cut.csv.gz"))


def test_a_file_of_the_models_one_column_needs_no_delimiter(run):
    Path("t.csv").write_text("home city,y\nNew York,a\nSan Jose,b\n")
    Path("new.csv").write_text("Home City\nSan Jose\nNew York\n")
    run("fit", "t.csv", "--model", "tree", "-o", "m")
    assert run("predict", "m", "new.csv")[1].split() == ["prediction", "b", "a"]


def test_predict_guesses_no_type(run):
    Path("t.csv").write_text("code,y\nA,1\nB,1\nC,1\n01,2\n1,3\n")
    Path("new.csv").write_text("other,CODE\nx,01\nx,1\n")
    run("fit", "t.csv", "--model", "tree", "-o", "m")
    assert run("predict", "m", "new.csv")[1].split() == ["prediction", "2", "3"]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.replace(",", ";").encode(), []),
        (CLEAN.replace(",", "\t").encode(), []),
        (CLEAN.replace(",", " , ").encode(), []),
        (CLEAN.replace(",,", ",n/a,").encode(), []),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), []),
        (CLEAN.replace("\n", "\r").encode(), []),
        (("\n" + CLEAN.replace("\n", ",\n\n") + ",,,,\n").encode(), []),
        (CLEAN.replace(",,", ",-,").encode(), ["--missing", "-"]),
        (CLEAN.replace(",", ";").replace(".", ",").encode(), ["--decimal", ","]),
        (CLEAN.replace("2024-03-", "03/2024/").encode(), ["--date-format", "%m/%Y/%d"]),
        (("Sales\n\n" + CLEAN).encode(), ["--skip-rows", "2"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (gzip.compress(CLEAN.encode(), mtime=0), []),
        (spelt(lambda row: " ".join(f'"{cell}"' for cell in row)), []),
        (spelt(lambda row: "".join(f'"{cell}"'.rjust(14) for cell in row)), []),
        (spelt(lambda row: ", ".join(f'"{cell}"' for cell in row)), []),
        (CLEAN.replace("red", ' "red"').replace(' "red"', "red", 7).encode(), []),
        (
            spelt(lambda row: " ".join(f'"{cell}"' if " " in cell else cell for cell in row).replace(".", ",")),
            ["--decimal", ","],
        ),
        (CLEAN.replace(",,", ",?,").replace(",", "\xa0,").encode(), []),
        (CLEAN.replace("2024-03-", "2024 March ").encode(), ["--date-format", "%Y %B %d"]),
        (CLEAN.replace(",", ";").replace(".", ",").encode(), []),
        (("sep=;\r\n" + CLEAN.replace(",", ";")).encode("utf-8-sig"), []),
        *[
            (re.sub(r"2024-03-(\d\d)", date, CLEAN).encode(), [])
            for date in (
                *(r"2024/3/\1", r"\1 Mar 2024", r"\1.03.2024", r"\1.03.24", r"3/\1/2024 12:00 AM", r"\1-Mar-24"),
                *(r'"Sat, March \1th, 2024"', r"\1Mar2024", r"2024年3月\1日", r"202403\1T0000"),
            )
        ],
        (re.sub(r"2024-03-(\d\d)", r"\1 03 24 0.000", CLEAN).encode(), ["--date-format", "%d %m %y %S.%f"]),
    ],
    ids=itertools.count(),
)
def test_a_file_as_people_save_it_gives_the_clean_files_model(run, content, flags):
    name = Path("other.csv.gz" if content.startswith(b"\x1f") else "other.csv")
    name.write_bytes(content)
    run("fit", "clean.csv", "--model", "tree", "-o", "clean")
    assert run("fit", name, "--model", "tree", "-o", "other", *flags)[0] == 0
    assert model_bytes(arraytree.load("other")) == model_bytes(arraytree.load("clean"))
    assert run("predict", "clean", name, *flags)[1].split()[1:] == [row[-1] for row in ROWS]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (CLEAN, "fit absent.csv", "absent.csv does not exist"),
        (CLEAN, "fit t.csv --target price", "no column 'price'"),
        (CLEAN, "fit t.csv --model bush", "'bush'"),
        (CLEAN, "fit t.csv --depth 3", "--depth"),
        (CLEAN, "fit t.csv --max-depth 0", "max_depth"),
        (CLEAN, "fit t.csv --model tree --n-estimators 5", "--n-estimators does not apply"),
        (CLEAN, "fit t.csv --task regression", "'bought' of t.csv should hold numbers, but row 1 has 'no'"),
        (CLEAN, "fit t.csv -o t.csv", "also an input"),
        (CLEAN, "fit t.csv -o nowhere/m", "no folder"),
        (CLEAN, "predict t.csv t.csv", "not an arraytree model"),
        (CLEAN, "predict absent t.csv", "absent: No such file"),
        (CLEAN.replace("4.5", "four"), "fit t.csv", "'size' of t.csv should hold numbers, but row 4 has 'four'"),
        (CLEAN + "1,red,2024-01-01,\n", "fit t.csv", "no value in row 25"),
        (CLEAN + "1,red\n", "fit t.csv", "Expected 4 columns"),
        (CLEAN.replace("colour", "size"), "fit t.csv", "two columns named 'size'"),
        (CLEAN.replace("red", "r\udce9d"), "fit t.csv", "--encoding"),
        ("Sales\n" + CLEAN, "fit t.csv", "--skip-rows 1"),
        ("1.5,2.5,a\n2.5,3.5,b\n", "fit t.csv", "column names"),
        ("70,New York,2091.34,no\n3,Oslo,1.5,yes\n", "fit t.csv", "column names"),
        ("x,y\n1,EU\n2,NA\n", "fit t.csv", "--categorical 'y' if 'NA' is a label"),
        (CLEAN, "fit t.csv --encoding hex", "--encoding 'hex'"),
        (CLEAN, "fit t.csv -o /dev/stdout", "a stream"),
        ("a,b\n", "fit t.csv", "no rows"),
        ("", "fit t.csv", "empty"),
        (column_of([1, 2, 3, *"-" * 9]), "fit t.csv", "'x' of t.csv should hold numbers, but row 4 has '-'"),
        (column_of(["1,234", "12"]), "fit t.csv", "row 1 has '1,234'; it can be read in two ways; pass --decimal ,"),
        ("x;y\n986;a\n1.003;b\n", "fit t.csv", "row 2 has '1.003'; it can be read in two ways"),
        (column_of(["1.5", "2.5", "3,5"]), "fit t.csv", "row 3 has '3,5'"),
        (column_of(["29/10/2024", "30/10/2024", "10/31/2024"]), "fit t.csv", "row 3 has '10/31/2024'"),
        (column_of(["28/02/2024", "31/02/2024"]), "fit t.csv --date-format %d/%m/%Y", "row 2 has '31/02/2024'"),
        ("% Iris\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n1\n", "fit t.csv", "an ARFF file"),
        ('{"x": 1, "y": 2}\n{"x": 2, "y": 3}\n', "fit t.csv", "is JSON"),
        ("sunny,hot,no\nrain,hot,yes\nsunny,mild,no\n", "fit t.csv", "'sunny' recurs below; add a line of column"),
        (column_of(["<1", "<1", "<5", 7]), "fit t.csv", "row 1 has '<1'"),
        (column_of(f"{n}.5 kg" for n in range(30)), "fit t.csv", "row 1 has '0.5 kg'"),
        *[(column_of([date] * 2), "fit t.csv", "should hold dates") for date in OTHER_DATES],
        (column_of(["3/2/2024", "3/2/24"]), "fit t.csv --date-format %d/%m/%Y", "row 2 has '3/2/24'"),
        ("Sales\nx,y\n1,a\n", "fit t.csv", "--skip-rows 1"),
        ("Sales, by region\n" + CLEAN, "fit t.csv", "--skip-rows 1"),
        ("Sales, 2024\nx,y\n1,a\n2,b\n", "fit t.csv", "--skip-rows"),
        ("Exported,today,\n\nx,z,y\nq,r,a\nq,s,b\n", "fit t.csv", "--skip-rows 2"),
        ('x,y\n1,a\n2,"b\n3,a\n4,b\n', "fit t.csv", "a quote opens in row 2"),
        ("x,y\nr,a\nx,y\ng,b\n", "fit t.csv", "row 2 of t.csv repeats the column names"),
        ("x , y\nr , a\nx , y\ng , b\n", "fit t.csv", "row 2 of t.csv repeats the column names"),
        ('\ufeff"x",y\nr,a\n\ufeff"x",y\ng,b\n', "fit t.csv", "row 2 of t.csv repeats the column names"),
        ('x,y\n1,"a"\n2,"b\n3,"a"\n4,"b"\n', "fit t.csv", "a quote opens in row 2"),
        ('x,y\r"p",a\r"q,b\r"p",a\r"q",b\r', "fit t.csv", "a quote opens in row 2"),
        ('x, y\n1, "a"\n2, "b\n3, "a"\n4, "b"\n', "fit t.csv", "a quote opens in row 2"),
        ("x,y\n1,a\n2,b\n3,a\nUTF8,b,c\n", "fit t.csv", "Row #5: Expected 2 columns"),
        ("Sales\nx,y\n1,a\n2,b\n3\n", "fit t.csv --skip-rows 1", "Row #5: Expected 2 columns"),
        ('Sales\nx,y\n1, "a"\n2,b\n3\n', "fit t.csv --skip-rows 1", "Row #5: Expected 2 columns"),
    ],
    ids=itertools.count(),
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, content, arguments, message):
    Path("t.csv").write_text(content, "utf-8", errors="surrogateescape")
    status, _, err = run(*arguments.split(), *([] if "-o" in arguments else ["-o", "out"]))
    assert status != 0
    assert (err.count("\n"), message in err) == (1, True), err
    assert sorted(path.name for path in Path().iterdir()) == ["clean.csv", "t.csv"]
