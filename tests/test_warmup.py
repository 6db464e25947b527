"""What `arraytree warmup` compiles, and so what the wheel carries, serves other programs' common jobs."""

import subprocess
import sys

import pytest
from samples import ROOT

from arraytree.cli.main import main
from arraytree.kernels import kernel_cache

COMMON_JOBS = """
import warnings, numpy as np, pandas as pd, arraytree
from arraytree import warmup
from arraytree.kernels.jit import kernels_in_use

warnings.simplefilter("ignore")
for kind in ("forest", "boosting", "tree", "id3"):
    for number in range(len(warmup.KINDS[kind])):
        ready = warmup.do_job(kind, number)

rng = np.random.default_rng(1)
numbers, flights = rng.standard_normal((5_000, 9)), pd.read_parquet("examples/flights.parquet")[:20_000]
for X in (numbers[:150], numbers.astype(np.float32), np.asfortranarray(numbers), flights):
    y = rng.random(len(X))
    for family in ("DecisionTree", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"):
        for task, target in (("Classifier", y < 0.3), ("Classifier", (y * 5).astype(int)), ("Regressor", y)):
            model = getattr(arraytree, family + task)()
            model.set_params(**{size: 12 for size in ("n_estimators", "max_iter") if size in model.get_params()})
            for weights in (None, rng.random(len(X)), rng.integers(0, 4, len(X))):
                model.fit(X, target, weights).predict(X)
            arraytree.shap_values(model, X[:2])
            if family == "RandomForest":
                arraytree.oob_permutation_importance(model.fit(X, target), X, target)
            if "Boosting" in family:
                metric = "r2" if task == "Regressor" else "neg_log_loss"
                model.fit(X, target, eval_set=[(X, target)], eval_metric=["loss", metric])
            if len(np.unique(target)) != 5:
                model.set_params(monotonic_cst=[1] + [0] * (X.shape[1] - 1)).fit(X, target)
    arraytree.split_scores(X, y < 0.3)
loans = pd.read_csv("examples/loan.csv")
for weights in (None, rng.random(len(loans))):
    arraytree.ID3Classifier().fit(loans.iloc[:, :-1], loans.iloc[:, -1], weights).predict(loans.iloc[:, :-1])
print(sorted(name for name, _ in kernels_in_use() - ready))
"""


@pytest.mark.slow
def test_common_jobs_need_no_other_kernel():
    done = subprocess.run([sys.executable, "-c", COMMON_JOBS], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


GROWING_JOBS = """
import os, sys, time
from arraytree import warmup

def grow():
    sys.__dict__.setdefault("kept", []).append(b"x" * 310_000_000)
    time.sleep(1.1)  # the pool measures a process once a second
    return os.getpid(), os.environ["NUMBA_CPU_NAME"]

processes, families = zip(*(result for _, result in warmup._in_processes(grow, [()] * 5, 1, "generic")))
print(len(set(processes)) > 1, families.count("generic"))
"""


@pytest.mark.slow
def test_a_process_that_has_grown_is_replaced_silently():
    done = subprocess.run([sys.executable, "-c", GROWING_JOBS], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("True 5", "")


def test_an_unknown_kind_is_refused(capsys):
    assert main(["warmup", "forest", "froest"]) == 1
    assert "no kind 'froest'; choose from forest, boosting" in capsys.readouterr().err


def test_it_says_when_it_could_keep_nothing(monkeypatch, tmp_path, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr(kernel_cache, "cache_folders", lambda: [tmp_path / "file" / "cache"])
    assert main(["warmup"]) == 1
    assert "set NUMBA_CACHE_DIR" in capsys.readouterr().err
