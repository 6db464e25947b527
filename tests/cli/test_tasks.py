"""Several outputs, offsets and the other jobs on the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from cli.results import refusal, words
from samples import model_bytes
from tasks import TASKS, X

import arraytree

TARGETS = "--target first --target second --target third"
BOOSTER = "--n-estimators 3 --max-depth 3 --max-bins 30"
FLAGS = {
    "tree of targets": (f"{TARGETS} --task regression --model tree --max-depth 4", "score of second"),
    "forest of labels": (f"{TARGETS} --n-estimators 3 --max-depth 4", "2 and 2 and 3 classes"),
    "poisson tree": ("--task regression --model tree --criterion poisson --max-depth 4", "Poisson deviance"),
    "tweedie with offset": (
        f"--target y --task regression --offset base --loss tweedie --tweedie-power 1.3 {BOOSTER}",
        "Tweedie deviance",
    ),
    "exponential with offset": (f"--target y --offset base --loss exponential {BOOSTER}", "the offset and a constant"),
    "quantiles": (
        f"--model boosting --loss quantile --alpha 0.45 --alpha 0.5 --alpha 0.55 --learning-rate 1 {BOOSTER}",
        "coverage at 0.55",
    ),
    "interactions": (
        f"--model boosting --task regression --grow-policy mixed {BOOSTER} "
        "--interaction-cst a,b --interaction-cst c,kind",
        "RMSE",
    ),
    "quantile forest": ("--task regression --quantile 0.1 --quantile 0.9 --n-estimators 4", "pinball loss at 0.9"),
}


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("scored_on", [[], ["--test", "table.parquet"]])
@pytest.mark.parametrize("name", FLAGS)
def test_the_flags_give_the_model_and_its_predictions(run, name, scored_on):
    task, (flags, shown) = TASKS[name], FLAGS[name]
    task.table.to_parquet("table.parquet")
    assert shown in words(run("fit", "table.parquet", *flags.split(), *scored_on, "-o", "model"))
    expected = task.fitted()
    assert model_bytes(arraytree.load("model")) == model_bytes(expected)
    more = ["--offset", "base"] * ("offset" in name) + ["--proba"] * hasattr(expected, "classes_")
    more += ["--shap"] * (name != "quantile forest")
    assert run("predict", "model", "table.parquet", *more, "-o", "out.parquet")[0] == 0
    found = pd.read_parquet("out.parquet").filter(like="prediction").to_numpy().squeeze()
    np.testing.assert_array_equal(found, expected.predict(X, **task.given("offset")))


def test_a_ranker_from_csv_files(run):
    task = TASKS["ranker"]
    table = task.table.assign(query=["NA", *"bcdefghi"] * 26 + list("abcdef"))
    table.to_csv("table.csv", index=False)
    shown = words(
        run(
            "fit",
            "table.csv",
            "--target",
            "y",
            "--qid",
            "query",
            "--ndcg-at",
            3,
            "--validation",
            "table.csv",
            "-o",
            "model",
        )
    )
    assert all(text in shown for text in ("Task: ranking", "NDCG@3", "whole queries", "1 - NDCG"))
    scores = pd.read_csv(io.StringIO(run("predict", "model", "table.csv")[1])).prediction
    assert scores.corr(task.y) > 0.7


def test_what_is_refused(run):
    TASKS["tweedie with offset"].table.to_parquet("table.parquet")
    TASKS["tweedie with offset"].fitted().save("model")
    assert "name its column with --offset" in refusal(run("predict", "model", "table.parquet"))
    assert "--offset" in refusal(run("export", "model", "-o", "query.sql"))
    assert run("export", "model", "-o", "query.sql", "--offset", "base")[0] == 0
    assert "--offset is for --model boosting" in refusal(
        run("fit", "table.parquet", "--offset", "a", "--model", "tree")
    )
    assert "both the offset and the target" in refusal(run("fit", "table.parquet", "--offset", "base"))
    assert "--qid COLUMN go together" in refusal(run("fit", "table.parquet", "--model", "ranker"))
    assert "pass --task" in refusal(run("fit", "table.parquet", "--target", "a", "--target", "flag"))
