"""The scripts in examples/, and the code of the tutorial."""

import doctest
import re
import runpy
import shlex

import matplotlib.pyplot as plt
import pytest
from samples import ROOT

from arraytree.cli.main import main

EXPECTED = {
    "churn_id3": (["gain 0.678, gain ratio 0.433", "if activity = low then yes", "low activity: yes"], 0),
    "pruned_regression": (["unpruned: 400 leaves", "pruned by cross-validation"], 1),
    "iris": (["2: training accuracy 0.960", "3: training accuracy 0.973", "4: training accuracy 0.993"], 3),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    yield
    plt.close("all")


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(script, tmp_path, capsys):
    runpy.run_path(script)
    (parts, pictures), out = EXPECTED[script.stem], capsys.readouterr().out
    assert [part for part in parts if part not in out] == []
    assert len(list(tmp_path.glob("*.png"))) == pictures


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_tutorial_says_what_happens():
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    session = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, "tutorial", None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(session)
    assert (results.failed, results.attempted > 10) == (0, True)
    commands = re.findall(r"^arraytree (.*)", text, re.MULTILINE)
    assert {main(shlex.split(command)) for command in commands} == {0}
