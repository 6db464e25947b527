"""`arraytree score`, `--json` and standard input. Expected scores come from scikit-learn's metrics."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.results import document, refusal, words
from samples import ROOT
from sklearn import metrics
from tasks import TASKS, X

import arraytree

WEIGHTS = np.arange(240) % 5 * (np.arange(240) > 30) / 2  # whole batches have no weight


def expected_scores(model, y, predicted, probabilities, weights):
    given = {"sample_weight": weights}
    if probabilities is not None:
        auc = {"AUC": metrics.roc_auc_score(y, probabilities[:, 1], **given)} if y.nunique() == 2 else {}
        return {"accuracy": metrics.accuracy_score(y, predicted.tolist(), **given)} | auc
    if predicted.ndim == 2:
        scores = {}
        for alpha, own in zip(getattr(model, "default_quantiles", None) or model.alpha, predicted.T, strict=True):
            scores[f"pinball loss at {alpha}"] = metrics.mean_pinball_loss(y, own, alpha=alpha, **given)
            scores[f"coverage at {alpha}"] = np.average(y <= own, weights=weights)
        return scores
    scores = {
        "R2": metrics.r2_score(y, predicted, **given),
        "RMSE": metrics.root_mean_squared_error(y, predicted, **given),
        "MAE": metrics.mean_absolute_error(y, predicted, **given),
    }
    if model.criterion == "poisson":
        scores["Poisson deviance"] = metrics.mean_poisson_deviance(y, predicted, **given)
    if getattr(model, "loss", None) == "tweedie":
        scores["Tweedie deviance"] = metrics.mean_tweedie_deviance(y, predicted, power=1.3, **given)
    return scores


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted batches"])
@pytest.mark.parametrize("name", sorted(TASKS.keys() - {"ranker"}))
def test_every_kind_of_model(run, shrink, name, weights):
    task = TASKS[name]
    model, offset, targets = task.fitted(), task.given("offset"), pd.DataFrame(task.y)
    model.save("model")
    flags = ["--offset", "base"] * bool(offset)
    if weights is None:
        task.table.to_parquet("table.parquet")
    else:
        task.table.assign(w=weights).to_parquet("table.parquet")
        flags += ["--weight", "w"]
        shrink(250)
    found = document(run("score", "model", "table.parquet", "--json", *flags))
    assert (found["rows"], list(found["scores"])) == (240, list(targets))
    predicted, several = model.predict(X, **offset), targets.shape[1] > 1
    probabilities = model.predict_proba(X, **offset) if hasattr(model, "classes_") else None
    for number, (target, y) in enumerate(targets.items()):
        own = (predicted[:, number], probabilities and probabilities[number]) if several else (predicted, probabilities)
        assert found["scores"][target] == pytest.approx(expected_scores(model, y, *own, weights), rel=1e-10)


def test_a_ranker_whose_queries_span_batches(run, shrink):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 3))).add_prefix("x").assign(query=np.arange(300) % 20)
    table["y"] = (3 * table.x0 + rng.random(300)).astype(int)
    table.to_csv("table.csv", index=False)
    words(run("fit", "table.csv", "--qid", "query", "--ndcg-at", 4, "--n-estimators", 30, "-o", "model"))
    table["predicted"] = arraytree.load("model").predict(table.iloc[:, :3])
    shrink(200)
    expected = [metrics.ndcg_score([2**own.y - 1], [own.predicted], k=4) for _, own in table.groupby("query")]
    found = document(run("score", "model", "table.csv", "--json"))
    assert found["scores"] == {"y": {"NDCG@4": pytest.approx(np.mean(expected), abs=2e-3)}}  # they break ties apart


def test_the_quantile_of_a_hist_booster_and_of_the_flag(run):
    y = TASKS["quantiles"].y
    TASKS["quantiles"].table.to_parquet("table.parquet")
    booster = arraytree.HistGradientBoostingRegressor(loss="quantile", quantile=0.2, max_iter=3).fit(X, y)
    forest = TASKS["quantile forest"].fitted()
    for model, predicted in ((booster, booster.predict(X)), (forest, forest.predict(X, quantiles=0.2))):
        model.save("model")
        found = document(run("score", "model", "table.parquet", "--json", *["--quantile", 0.2] * (model is forest)))
        expected = metrics.mean_pinball_loss(y, predicted, alpha=0.2)
        assert found["scores"]["first"]["pinball loss"] == pytest.approx(expected)


def test_the_fit_names_the_target_the_weight_and_the_offset(run):
    TASKS["tweedie with offset"].table.assign(w=WEIGHTS, id=range(240)).to_csv("table.csv", index=False)
    flags = "--target y --task regression --weight w --offset base --ignore id --loss poisson --n-estimators 3 -o model"
    fitted = run("fit", "table.csv", *flags.split(), "--test", "table.csv", "--json")
    assert "Saved the model" in fitted[2]
    assert document(run("score", "model", "table.csv", "--json"))["scores"] == document(fitted)["scores"]
    shown = words(run("score", "model", "table.csv"))
    assert "target 'y' Scores on 240 rows of table.csv, weighted by 'w'" in shown
    assert f"RMSE {document(fitted)['scores']['y']['RMSE']:.6g}" in shown
    pd.read_csv("table.csv").rename(columns={"y": "truth"}).to_csv("renamed.csv", index=False)
    assert "pass --target" in refusal(run("score", "model", "renamed.csv"))
    assert words(run("score", "model", "renamed.csv", "--target", "truth")).endswith(shown.partition("'w'")[2])


def test_the_target_of_a_model_saved_in_python(run):
    arraytree.DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1]}), [False, True]).save("named")
    arraytree.DecisionTreeClassifier().fit([[0], [1]], [False, True]).save("unnamed")

    def score(model, text, *flags):
        Path("t.csv").write_text(text)
        return run("score", model, "t.csv", "--json", *flags)

    perfect = {"y": {"accuracy": 1, "AUC": 1}}
    assert document(score("named", "y,x\nfalse,0\nTRUE,1\n"))["scores"] == perfect
    assert document(score("unnamed", "x,y\n0,0\n1,1\n"))["scores"] == perfect
    guessed = score("named", "id,x,y\n7,0,0\n8,1,1\n")
    assert (document(guessed)["scores"], "so 'y' is scored" in guessed[2]) == (perfect, True)
    assert "among id, y; pass --target" in refusal(score("named", "id,y,x\n7,0,0\n"))
    for model in ("named", "unnamed"):
        assert "too few columns" in refusal(score(model, "x\n0\n"))
        assert "is an input of the model" in refusal(score(model, "x\n0\n", "--target", "x"))
    assert "--qid is for a ranker" in refusal(score("named", "x,y,q\n0,0,1\n", "--qid", "q"))
    assert "weight of 0" in refusal(score("named", "x,y,w\n0,0,0\n", "--weight", "w"))
    assert "--target names 2" in refusal(score("named", "x,y,z\n0,0,0\n", "--target", "y,z"))


def test_unknown_labels_are_counted_over_all_batches(run, shrink):
    arraytree.DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1]}), ["a", "b"]).save("model")
    shrink(10)
    Path("few.csv").write_text("x,y\n" + "0,new\n" * 20 + "0,a\n1,b\n" * 30)
    result = run("score", "model", "few.csv", "--json")
    assert document(result)["scores"]["y"]["accuracy"] == 0.75
    assert result[2].count("The 20 such rows count as errors") == result[2].count("\n") == 1
    Path("most.csv").write_text("x,y\n" + "0,a\n" * 20 + "0,new\n" * 30)
    assert "row 21 of most.csv" in refusal(run("score", "model", "most.csv"))


def test_r2_of_a_target_far_from_zero_and_of_one_row(run, shrink):
    table = pd.DataFrame({"x": np.arange(100.0), "y": 1e9 + np.sin(np.arange(100) / 9)})
    model = arraytree.DecisionTreeRegressor(max_depth=2).fit(table[["x"]], table.y)
    model.save("model")
    table.to_parquet("all.parquet")
    table[:1].to_parquet("one.parquet")
    shrink(20)
    expected = metrics.r2_score(table.y, model.predict(table[["x"]]))
    assert document(run("score", "model", "all.parquet", "--json"))["scores"]["y"]["R2"] == pytest.approx(expected)
    assert document(run("score", "model", "one.parquet", "--json"))["scores"]["y"]["R2"] is None
    assert document(run("fit", "one.parquet", "--model", "tree", "--json")) == {"method": None, "rows": 0, "scores": {}}


def piped(data, *arguments):
    command = [sys.executable, "-c", "import sys; from arraytree.cli.main import main; sys.exit(main())", *arguments]
    os.makedirs("temporary", exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": os.path.abspath("temporary")}
    done = subprocess.run(command, input=data, capture_output=True, env=environment)
    assert not list(Path("temporary").glob("arraytree-*/input*"))
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@pytest.mark.parametrize(
    ("command", "name"), [("predict", "t.csv"), ("predict", "t.parquet"), ("score", "t.csv.gz"), ("score", "t.parquet")]
)
def test_a_pipe_gives_what_the_file_gives(run, command, name):
    table = pd.concat([TASKS["poisson tree"].table] * 10, ignore_index=True)
    table.to_parquet(name) if name.endswith("parquet") else table.to_csv(name, index=False)
    TASKS["poisson tree"].fitted().save("model")
    flags = ["--json"] if command == "score" else ["--keep", "y"]
    found = piped(Path(name).read_bytes(), command, "model", "-", *flags)
    assert found[:2] == (0, run(command, "model", name, *flags)[1])
    assert (json.loads(found[1])["rows"] if command == "score" else found[1].count("\n") - 1) == 2_400


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "standard input is empty"), (gzip.compress(b"x\n1\nfew\n"), "of standard input should hold numbers")],
    ids=["empty", "bad cell"],
)
def test_errors_name_standard_input(run, data, message):
    arraytree.DecisionTreeRegressor().fit(pd.DataFrame({"x": [0, 1]}), [0, 1]).save("model")
    assert message in refusal(piped(data, "predict", "model", "-"))


def test_fit_says_which_commands_read_standard_input(run):
    assert "only predict and score take - for a pipe" in refusal(run("fit", "-"))
