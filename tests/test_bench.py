"""The benchmark's own rules. `make bench-tiny` runs its suites."""

import importlib
import json
import os
import sys
from xml.etree import ElementTree

import joblib
import numpy as np
import pandas as pd
import pytest
from samples import ROOT

AWKWARD = "$x^$ | <b>*a* & [b](c)\n"


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of bench/, and forgets them all afterwards, since their names are common ones."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    yield importlib.import_module
    for file in (ROOT / "bench").glob("*.py"):
        if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
            del sys.modules[file.stem]


def tries(bench, costs, budget=10):
    times = {name: [cost] for name, cost in costs.items()}
    while names := bench("contest").next_turns(times, budget):
        for name in names:
            times[name].append(costs[name])
    return [len(own) for own in times.values()]


@pytest.mark.parametrize(
    ("costs", "expected"),
    [((6, 9, 70), [2, 2, 1]), ((40, 41, 100), [2, 2, 1]), ((1, 4, 1.9), [5, 2, 5]), ((0.01, 0.01, 6), [25, 25, 1])],
)
def test_tries_follow_the_cost_and_not_the_name(bench, costs, expected):
    for names in (["arraytree", "XGBoost", "LightGBM"], ["XGBoost", "LightGBM", "arraytree"]):
        assert tries(bench, dict(zip(names, costs, strict=True))) == expected


def test_every_suite_can_be_chosen(bench):
    assert {file.stem.removeprefix("test_") for file in (ROOT / "bench").glob("test_*.py")} <= {*bench("modes").SUITES}


def saved_run(bench, folder, name, seconds, title="work"):
    journal = bench("results").Journal(folder, "a command", 2, 2, [])
    rows = journal.entry("workloads", name, title=title, headline=True, rows=1_000, test_rows=100)
    rows |= {program: {"fit_seconds": own, "warm_up_seconds": 1} for program, own in seconds.items()}
    rows["oneDAL"] = {"warm_up_seconds": 1}
    journal.save()
    return journal


def test_a_loss_is_marked_and_another_kind_of_tree_is_not_the_best_peer(bench, tmp_path):
    seconds = {"arraytree": [3, 2], "XGBoost": [8], "LightGBM": [1], "CatBoost, symmetric": [0.5]}
    shown = bench("report").markdown(saved_run(bench, tmp_path, "boost", seconds).results)
    assert "| work | 2 s | LightGBM **0.50x** | XGBoost 4.0x; CatBoost, symmetric † **0.25x** |" in shown
    assert "- oneDAL: the run was interrupted" in shown


def test_a_later_run_replaces_whole_workloads_and_keeps_the_rest(bench, tmp_path):
    saved_run(bench, tmp_path / "a", "tree", {"arraytree": [1], "XGBoost": [2]})
    saved_run(bench, tmp_path / "a", "boost", {"arraytree": [3]})
    saved_run(bench, tmp_path / "b", "tree", {"arraytree": [4]})
    bench("report").main([str(tmp_path / name / "results.json") for name in "ab"] + ["--out", str(tmp_path)])
    merged = json.loads((tmp_path / "results.json").read_text())
    assert len(merged["runs"]) == 2
    assert merged["workloads"]["boost"]["programs"]["arraytree"]["fit_seconds"] == [3]
    assert "XGBoost" not in merged["workloads"]["tree"]["programs"]


def test_a_users_words_stay_text(bench, tmp_path):
    bench("report").write(saved_run(bench, tmp_path, "own", {"arraytree": [1]}, AWKWARD).results, tmp_path)
    assert r"| \$x^\$ \| \<b\>\*a\* \& \[b\](c)  |" in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert AWKWARD.strip() in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("target", "task", "classes"),
    [("word", None, 3), ("digit", None, 4), ("digit", "regression", 0), ("amount", None, 0)],
)
def test_a_users_target_decides_the_task(bench, tmp_path, target, task, classes):
    columns = {"word": [*"abc", None] * 20, "digit": [1, 3, 5, 7] * 20, "amount": np.arange(80) / 4}
    pd.DataFrame(columns).to_csv(tmp_path / "own.csv", index=False)
    split, found, _ = bench("workloads").File(tmp_path / "own.csv", target, task).load(0, None)
    assert (found, len(split.y)) == (classes, 45 if target == "word" else 60)


@pytest.mark.parametrize(
    ("name", "target", "words"),
    [
        ("absent.csv", "id", "there is no file"),
        ("own.csv", "nothing", "has no column 'nothing'; pass --target one of 'id', 'same'"),
        ("own.csv", "id", "30 classes in 30 training rows"),
        ("own.csv", "same", "1 classes"),
    ],
)
def test_a_table_that_cannot_be_timed_says_why(bench, tmp_path, name, target, words):
    pd.DataFrame({"id": [f"n{row}" for row in range(40)], "same": 1}).to_csv(tmp_path / "own.csv", index=False)
    with pytest.raises(ValueError, match=words):
        bench("workloads").File(tmp_path / name, target).load(0, None)


def test_a_fresh_process_reports_figures_errors_and_its_own_death(bench, tmp_path):
    """The tiny benchmark shares one process, so it does not show this."""
    processes, model = bench("processes"), bench("programs").Model("tree", depth=4)
    joblib.dump(bench("tables").synthetic(500, 2, 200), tmp_path / "table")
    with processes.Host(bench("entrant").Entrant("scikit-learn", model, 2, 1, tmp_path / "table")) as host:
        host.call("warm_up")
        with pytest.raises(processes.Broken, match="AttributeError"):
            host.call("scores")
        host.call("fit")
        assert host.call("scores").keys() == {"AUC", "accuracy"}
        assert host.process.pid != os.getpid()
        host.process.kill()
        with pytest.raises(processes.Broken, match="its process ended"):
            host.call("fit")


def test_the_gpu_check_reports_as_it_goes_and_stops_a_step_at_its_deadline(bench, tmp_path):
    gpu_check, report = bench("gpu_check"), tmp_path / "report.txt"
    scripts = {
        "hangs": "import time; print('started'); time.sleep(600)",
        "reads": f"print('started' in open({str(report)!r}).read())",
        "fails": "raise SystemExit(3)",
    }
    steps = [gpu_check.Step(name, name, 1 if name == "hangs" else 30) for name in scripts]

    def status(steps):
        return gpu_check.check(steps, lambda step: [sys.executable, "-uc", scripts[step.name]], 122, report)

    assert status(steps) == 1
    lines = [line for line in report.read_text().splitlines() if line and not line.startswith("#")]
    assert lines[:4] == ["started", "stopped at its deadline", "True", "FAILED with status 3"]
    assert lines[4].startswith("Failed or unfinished: fails.")


@pytest.mark.slow
def test_each_step_of_the_gpu_check_runs_on_the_emulator(bench, card, monkeypatch, capsys):
    steps = bench("gpu_steps")
    forest, booster = steps.FOREST._replace(trees=2, depth=2), steps.BOOSTER._replace(trees=2, depth=2)
    few = {"TREE": steps.TREE._replace(depth=2), "FOREST": forest, "BOOSTER": booster, "SHORT_FITS": (forest, booster)}
    for name, value in few.items():
        monkeypatch.setattr(steps, name, value)
    monkeypatch.setattr("arraytree.selfcheck.ROWS", 90)
    assert all(hasattr(steps, step.name) for step in bench("gpu_check").STEPS)
    assert not any([steps.check_case(0), *(step(300) for step in (steps.large_fits, steps.peers, steps.kernel_shares))])
    assert not any([steps.sweep(100), steps.cpu_scaling(300)])
    shown = capsys.readouterr().out
    assert shown.count("same bytes") == 4
    for part in (
        "cuML, GPU: left out",
        "1.00x ours",
        "%  build_histograms",
        "time for a round",
        "chunk_rows",
        "1 threads",
    ):
        assert part in shown
