"""Each command in a process of its own, as users run it. Other tests share one, in which everything is imported."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from samples import ROOT

import arraytree

PENGUINS = ROOT / "examples/penguins.parquet"


def printed(*arguments):
    done = subprocess.run([sys.executable, "-m", "arraytree", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "penguins.arraytree"
    printed("fit", PENGUINS, "--model", "tree", "--max-depth", 2, "-o", path)
    return path


def test_a_model_that_one_process_saves_is_used_by_others(saved):
    X = pd.read_parquet(PENGUINS)
    y, model = X.pop("target"), arraytree.load(saved)
    assert type(model) is arraytree.DecisionTreeClassifier
    assert printed("predict", saved, PENGUINS).split()[1:] == model.predict(X).tolist()
    scores = json.loads(printed("score", saved, PENGUINS, "--json"))["scores"]["target"]
    assert scores["accuracy"] == pytest.approx(model.score(X, y))
    assert "flipper_length_mm" in printed("show", saved)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.onnx", "model.sql", "model.json"])
def test_an_export_is_that_of_a_process_with_everything_imported(run, tmp_path, saved, name):
    assert run("export", saved, "-o", name)[0] == 0
    expected = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()
    printed("export", saved, "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes() == expected


@pytest.mark.slow
def test_the_commands_that_need_no_model(run):
    assert printed("explain", PENGUINS).split() == run("explain", PENGUINS)[1].split()
    assert "cpu" in printed("devices")
