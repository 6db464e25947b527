"""The scripts in examples/."""

import runpy

import matplotlib.pyplot as plt
import pytest
from samples import ROOT

EXPECTED = {
    "churn_id3": (["gain 0.678, gain ratio 0.433", "if activity = low then yes", "low activity: yes"], 0),
    "pruned_regression": (["unpruned: 400 leaves", "pruned by cross-validation"], 1),
    "iris": (["2: training accuracy 0.960", "3: training accuracy 0.973", "4: training accuracy 0.993"], 3),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(script, tmp_path, capsys):
    runpy.run_path(script)
    (parts, pictures), out = EXPECTED[script.stem], capsys.readouterr().out
    assert [part for part in parts if part not in out] == []
    assert len(list(tmp_path.glob("*.png"))) == pictures
