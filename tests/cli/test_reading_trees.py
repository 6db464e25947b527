from pathlib import Path

import pandas as pd
import pytest
from cli.results import words
from samples import ROOT, mixed, model_bytes, textbook

import arraytree

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(("name", "kind"), [("id3", arraytree.ID3Classifier), ("c45", arraytree.C45Classifier)])
def test_the_space_separated_loan_table_trains_with_no_flag(run, name, kind):
    assert "3 leaves" in words(run("fit", EXAMPLES / "loan.txt", "--model", name, "-o", "m"))
    assert model_bytes(arraytree.load("m")) == model_bytes(kind().fit(*textbook("loan")))
    assert run("show", "m")[1].splitlines()[:3] == [
        "|--- 有自己的房子 = 否",
        "|   |--- 有工作 = 否",
        "|   |   |--- weights: [6, 0] class: 否",
    ]
    assert "if 有自己的房子 = 是 then 是 (support 6" in words(run("show", "m", "--rules"))


@pytest.mark.parametrize(
    ("flags", "said", "expected"),
    [
        (["--prune", "0.02"], "The tree has", lambda X, y: arraytree.DecisionTreeRegressor(ccp_alpha=0.02).fit(X, y)),
        (
            ["--prune", "cv", "--cv", "4"],
            "chosen",
            lambda X, y: arraytree.DecisionTreeRegressor(ccp_alpha="cv", cv=4, random_state=0).fit(X, y),
        ),
        (
            ["--prune-on", "held.parquet"],
            "Pruned on the 100 rows",
            lambda X, y: arraytree.DecisionTreeRegressor().fit(X, y).pruned_on(*mixed(100, 1)),
        ),
    ],
)
def test_pruning_flags(run, flags, said, expected):
    for name, (X, y) in {"train": mixed(300), "held": mixed(100, 1)}.items():
        X.assign(y=y).to_parquet(f"{name}.parquet")
    assert said in words(run("fit", "train.parquet", *flags, "-o", "m"))
    assert model_bytes(arraytree.load("m")) == model_bytes(expected(*mixed(300)))


def test_c45_may_be_left_unpruned(run):
    words(
        run("fit", EXAMPLES / "penguins.parquet", "--model", "c45", "--prune", "none", "--confidence", 0.1, "-o", "m")
    )
    assert (arraytree.load("m").prune, arraytree.load("m").confidence) == (False, 0.1)


@pytest.mark.parametrize(
    ("name", "start"), [("t.dot", b"digraph"), ("t.PNG", b"\x89PNG"), ("t.pdf", b"%PDF"), ("t.txt", b"|---")]
)
def test_show_writes_one_tree_of_a_forest(run, name, start):
    run("fit", EXAMPLES / "play-tennis.csv", "--n-estimators", 3, "-o", "m")
    words(run("show", "m", "--tree", 2, "-o", name))
    assert Path(name).read_bytes().startswith(start)


def test_explain_shows_the_working(run):
    out = words(run("explain", EXAMPLES / "loan.txt"))
    for part in (
        "Entropy: 0.971 bits Gini: 0.480",
        "年龄 0.888 0.083 1.585 0.052 0.427",
        "信贷情况 = 一般 0.320",
        "非常好 0.364",
    ):
        assert part in out
    inside = words(run("explain", EXAMPLES / "loan.csv", "--where", "有自己的房子=否"))
    for part in ("9 rows", "Entropy: 0.918", "Highest information gain: 有工作"):
        assert part in inside
    assert "1.5 15.723 2.5 12.083" in words(run("explain", EXAMPLES / "steps.csv"))
    assert "x <= 3.5" in words(run("explain", EXAMPLES / "steps.csv", "--where", "x<=6.5"))


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["a=b=x=y"], 1),
        (["a=b="], 1),
        (["a=b!=", "n>1"], 2),
        (["n=2.0"], 2),
        (["ok=TRUE"], 3),
        (["day>=2024-01-03"], 2),
    ],
)
def test_where_reads_a_value_as_its_column_is_read(run, conditions, rows):
    table = {"a=b": ["x=y", None, "z", "z"], "n": [1, 2, 2, 3], "ok": [True, True, True, False]}
    pd.DataFrame(table | {"day": pd.date_range("2024-01-01", periods=4), "y": [*"ppqq"]}).to_csv("t.csv", index=False)
    assert f", {rows} rows where" in words(run("explain", "t.csv", *(f"--where={part}" for part in conditions)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "m"], "3 trees; choose one with --tree"),
        (["show", "m", "--tree", 3], "from 0 to 2"),
        (["show", "m", "--tree", 0, "-o", "t.xyz"], ".png"),
        (["fit", EXAMPLES / "steps.csv", "--model", "id3"], "is a classifier"),
        (["fit", EXAMPLES / "loan.csv", "--prune", "much"], "--prune takes cv"),
        (["fit", EXAMPLES / "loan.csv", "--model", "forest", "--prune", "cv"], "single trees"),
        (["fit", EXAMPLES / "loan.csv", "--prune-on", EXAMPLES / "churn.csv"], "年龄"),
        (["explain", EXAMPLES / "churn.csv", "--where", "gender"], "COLUMN=VALUE"),
        (["explain", EXAMPLES / "churn.csv", "--where", "sex=male"], "'sex'"),
        (["explain", EXAMPLES / "churn.csv", "--where", "gender=man"], "no row"),
        (["explain", EXAMPLES / "steps.csv", "--where", "x=few"], "not a valid value for the number column"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message):
    run("fit", EXAMPLES / "play-tennis.csv", "--n-estimators", 3, "-o", "m")
    status, _, err = run(*arguments)
    assert (status, err.count("\n"), message in err) == (1, 1, True), err
    assert [path.name for path in Path().iterdir()] == ["m"]
