"""What only a new process shows: peak memory, compile time and start-up."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tables
from programs import OURS, SKLEARN

PEAK = """
import json, pathlib, re, sys, time, numpy, arraytree
def resident(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
X, y = numpy.load("X.npy"), numpy.load("y.npy")
model = getattr(arraytree, sys.argv[1])(n_jobs=2, device="cpu", **json.loads(sys.argv[2]))
type(model)(**model.get_params() | {"max_depth": 2}).fit(X[:110_000, :4], y[:110_000])
pathlib.Path("/proc/self/clear_refs").write_text("5")
before, started = resident("VmRSS"), time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - started, resident("VmHWM") - before - sum(tree.nbytes for tree in model._trees()))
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


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


def seconds_and_megabytes(kind, parameters, split, folder):
    """Of a fit in a new process, beyond its input and its model. The first of two runs may compile."""
    np.save(folder / "X.npy", split.X)
    np.save(folder / "y.npy", split.y)
    runs = [python(PEAK, kind, json.dumps(parameters), cwd=folder).split() for _ in range(2)]
    return min(float(seconds) for seconds, _ in runs), int(runs[1][1]) / 1e6


@needs_proc
@pytest.mark.parametrize(("classes", "depth"), [(2, 16), (2, None), (0, None)])
def test_memory_beyond_input_and_model(record, classes, depth, rows, tmp_path):
    split, kind = tables.synthetic(rows, classes), "RandomForestClassifier" if classes else "RandomForestRegressor"
    work = f"memory, {kind}, depth {depth or 'full'}"
    record(work, OURS, seconds_and_megabytes(kind, {"n_estimators": 20, "max_depth": depth}, split, tmp_path)[1], "MB")
    record(work, "the float32 input", split.X.nbytes / 1e6, "MB")


@needs_proc
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("DecisionTreeClassifier", {}),
        ("RandomForestClassifier", {"n_estimators": 20, "max_depth": 16}),
        ("GradientBoostingClassifier", {"n_estimators": 30, "max_depth": 8}),
    ],
)
def test_ten_times_the_rows(record, kind, parameters, rows, tmp_path):
    for program, count in ((OURS, rows), ("ten times the rows", 10 * rows)):
        seconds, megabytes = seconds_and_megabytes(kind, parameters, tables.synthetic(count, 2), tmp_path)
        record(f"scaling, {kind}, time", program, seconds, "s")
        record(f"scaling, {kind}, memory", program, megabytes, "MB")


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
