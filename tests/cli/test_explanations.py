"""`predict --proba`, `predict --shap` and `show --importances`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.results import refusal
from numpy.testing import assert_allclose
from samples import BOOSTERS, FORESTS, QUINLAN, mixed, numeric, small, target_for

from arraytree import shap_values

LABELS = np.array(["=no", "maybe", "yes"])


def saved(kind, classes=3, **renamed):
    """Writes the model `m` and the table `rows.csv`."""
    X, score = mixed(80)
    X, y = (
        X[["a", "c", "kind"]].astype({"a": float, "c": float}).rename(columns=renamed),
        target_for(kind, score, classes),
    )
    model = small(kind).fit(X, LABELS[y] if "Classifier" in kind.__name__ else y)
    model.save("m")
    X.assign(id=range(80), proba_yes=0, base=0).to_csv("rows.csv", index=False)
    return model, X


def table_of(result):
    assert result[0] == 0, result[2]
    return pd.read_csv(io.StringIO(result[1]))


@pytest.mark.parametrize("kind", [FORESTS[0], QUINLAN[1]])
def test_each_class_gets_its_probability_and_values_that_add_up_to_it(run, kind):
    model, X = saved(kind)
    table = table_of(run("predict", "m", "rows.csv", "--keep", "id", "--proba", "--shap"))
    assert list(table)[:5] == ["id", "prediction", "proba_=no", "proba_maybe", "proba_yes"]
    assert table.prediction.tolist() == [label.replace("=", "'=") for label in model.predict(X)]
    assert_allclose(table.filter(like="proba_"), model.predict_proba(X), rtol=0, atol=1e-15)
    for number, label in enumerate(LABELS):
        contributions = table[[f"shap_{label}_{name}" for name in X]]
        assert_allclose(contributions, shap_values(model, X)[0][:, :, number], rtol=0, atol=1e-15)
        assert_allclose(table[f"base_{label}"] + contributions.sum(axis=1), table[f"proba_{label}"], atol=1e-12)


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0]])
def test_of_two_classes_the_second_is_explained(run, kind):
    model, X = saved(kind, 2)
    assert run("predict", "m", "rows.csv", "--shap", "-o", "out.parquet")[0] == 0
    table = pd.read_parquet("out.parquet")
    assert list(table) == ["prediction", "base_maybe", "shap_maybe_a", "shap_maybe_c", "shap_maybe_kind"]
    expected = model.decision_function(X) if kind in BOOSTERS else model.predict_proba(X)[:, 1]
    assert_allclose(table.iloc[:, 1:].sum(axis=1), expected, atol=1e-12)


def test_a_regression_without_names_takes_the_files_and_has_no_probabilities(run):
    X, y = numeric(50, 3)
    small(BOOSTERS[1], min_samples_leaf=2).fit(X, y).save("m")
    pd.DataFrame(X.astype(float), columns=["x", "y", "z"]).to_csv("rows.csv", index=False)
    table = table_of(run("predict", "m", "rows.csv", "--shap"))
    assert list(table) == ["prediction", "base", "shap_x", "shap_y", "shap_z"]
    assert_allclose(table.iloc[:, 1:].sum(axis=1), table.prediction, atol=1e-12)
    assert "is a regressor" in refusal(run("predict", "m", "rows.csv", "--proba"))
    assert run("show", "m", "--importances")[1].count("x[") == 3


def test_names_that_would_clash_are_refused(run):
    saved(FORESTS[0])
    assert list(table_of(run("predict", "m", "rows.csv", "--keep", "proba_yes"))) == ["proba_yes", "prediction"]
    assert "--keep proba_yes would clash" in refusal(run("predict", "m", "rows.csv", "--keep", "proba_yes", "--proba"))
    saved(FORESTS[1])
    assert "--keep base would clash" in refusal(run("predict", "m", "rows.csv", "--keep", "base", "--shap"))
    X = pd.DataFrame({"b_c": [1, 2, 3], "c": [1, 2, 3]})
    small(FORESTS[0]).fit(X, ["a", "a_b", "z"]).save("m")
    X.to_csv("rows.csv", index=False)
    assert "would be named 'shap_a_b_c'" in refusal(run("predict", "m", "rows.csv", "--shap"))


@pytest.mark.parametrize("kind", [FORESTS[1], BOOSTERS[0], QUINLAN[0]])
def test_importances_are_printed_from_the_largest_down(run, kind):
    model, X = saved(kind)
    for flags, shown in (([], model), (["--tree", 0], model._members()[0])):
        expected = pd.Series(shown.feature_importances_, X.columns).sort_values(ascending=False, kind="stable")
        heading, *lines = map(str.split, run("show", "m", "--importances", *flags)[1].splitlines())
        assert heading == ["importance", "column"]
        assert lines == [[f"{importance:.4f}", name] for name, importance in expected.items()]


def test_importances_go_to_text_tables_and_pictures(run):
    model, X = saved(FORESTS[1], c="=c")
    for name in ("i.txt", "i.csv.gz", "i.parquet", "i.svg"):
        assert run("show", "m", "--importances", "-o", name) == (0, "", "")
    assert Path("i.txt").read_text() == run("show", "m", "--importances")[1]
    assert dict(pd.read_parquet("i.parquet").values) == dict(zip(X, model.feature_importances_, strict=True))
    assert set(pd.read_csv("i.csv.gz").column) == {"a", "'=c", "kind"}
    assert "<!-- kind -->" in Path("i.svg").read_text()
    assert "use .txt, .csv, .parquet or" in refusal(run("show", "m", "--importances", "-o", "i.dot"))
    assert "with --rules or --max-depth" in refusal(run("show", "m", "--importances", "--rules"))
    assert not Path("i.dot").exists()
