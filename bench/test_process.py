"""What only a new process shows: peak memory, compile time and start-up."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tables
from programs import OURS, SKLEARN

PEAK = """
import pathlib, re, sys, numpy, arraytree
def resident(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
X, y = numpy.load("X.npy"), numpy.load("y.npy")
kind = getattr(arraytree, sys.argv[1])
kind(2, max_depth=2, device="cpu").fit(X[:110_000, :4], y[:110_000])
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = resident("VmRSS")
model = kind(20, max_depth=int(sys.argv[2]) or None, n_jobs=2, device="cpu").fit(X, y)
print(resident("VmHWM") - before - sum(tree.tree_.nbytes for tree in model))
"""
IRIS = """
from sklearn.datasets import load_iris
from {} import RandomForestClassifier
X, y = load_iris(return_X_y=True)
RandomForestClassifier().fit(X, y).predict(X)
"""


def python(code, *arguments, cwd, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, check=True, capture_output=True).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("classes", "depth"), [(2, 16), (2, 0), (0, 0)])
def test_memory_beyond_input_and_model(record, classes, depth, rows, tmp_path):
    split, kind = tables.synthetic(rows, classes), "RandomForestClassifier" if classes else "RandomForestRegressor"
    np.save(tmp_path / "X.npy", split.X)
    np.save(tmp_path / "y.npy", split.y)
    work = f"memory, {kind}, depth {depth or 'full'}"
    python(PEAK, kind, "1", cwd=tmp_path)  # so that the compiler's memory is not counted
    record(work, OURS, int(python(PEAK, kind, str(depth), cwd=tmp_path)) / 1e6, "MB")
    record(work, "the float32 input", split.X.nbytes / 1e6, "MB")


def test_first_process(timed, tmp_path):
    def run():
        python(IRIS.format("arraytree"), cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path))

    timed("first process: import, compile, fit iris, predict", OURS, run, rounds=1)


@pytest.mark.parametrize(("program", "module"), [(OURS, "arraytree"), (SKLEARN, "sklearn.ensemble")])
def test_later_process(timed, program, module, tmp_path):
    python(IRIS.format(module), cwd=tmp_path)
    timed(
        "later process: import, fit iris, predict", program, lambda: python(IRIS.format(module), cwd=tmp_path), rounds=5
    )
