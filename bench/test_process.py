"""What only a new process shows: memory beyond the model, growth with the rows, compile time and start-up."""

import os
import subprocess
import sys
import time

import joblib
import pytest
import tables
from entrant import Entrant
from processes import Host
from programs import OURS, SKLEARN, Model
from workloads import describe

IRIS = """
from sklearn.datasets import load_iris
from {} import RandomForestClassifier
X, y = load_iris(return_X_y=True)
RandomForestClassifier().fit(X, y).predict(X)
"""
FIT_AND_PREDICT = """
import numpy as np, sklearn.base, arraytree
X = np.random.default_rng(0).standard_normal(({rows}, 10), np.float32)
model, y = arraytree.{model}(), X[:, 0] * X[:, 1] + X[:, 2]
model.fit(X, y > 0 if sklearn.base.is_classifier(model) else y).predict(X)
"""


def fit_iris(module, folder):
    subprocess.run([sys.executable, "-c", IRIS.format(module)], cwd=folder, check=True)


@pytest.fixture
def first_fit(mode, threads, tmp_path):
    """The seconds of a new process's first fit after its warm-up, its MB beyond input and model, and the input's."""
    file = tmp_path / "table"

    def first_fit(model, split, classes):
        joblib.dump(split, file)
        model = model._replace(trees=mode.trees(model.trees))
        with Host(Entrant(OURS, model, classes, threads, file), mode.tiny) as host:
            host.call("warm_up")
            seconds, peak = host.call("fit")
            if peak is None:
                pytest.skip("this system does not tell a process's peak memory")
            arrays = [split.X.data, split.X.indices, split.X.indptr] if hasattr(split.X, "indptr") else [split.X]
            return seconds, (peak - host.call("tree_bytes")) / 1e6, sum(array.nbytes for array in arrays) / 1e6

    yield first_fit
    file.unlink(missing_ok=True)


@pytest.mark.parametrize(("classes", "depth"), [(2, 16), (2, None), (0, None)])
def test_memory_beyond_input_and_model(record, first_fit, classes, depth, rows):
    model = Model("forest", 20, depth)
    _, megabytes, given = first_fit(model, tables.synthetic(rows, classes, 0), classes)
    work = f"memory beyond the model, {describe(model)}" + ("" if classes else ", regression")
    record(work, OURS, megabytes, "MB")
    record(work, "the float32 input", given, "MB")


@pytest.mark.parametrize("model", [Model("tree"), Model("forest", 20, 16), Model("booster", 30, 8)], ids=describe)
def test_ten_times_the_rows(record, first_fit, model, rows):
    for program, count in ((OURS, rows), ("ten times the rows", 10 * rows)):
        seconds, megabytes, _ = first_fit(model, tables.synthetic(count, 2, 0), 2)
        record(f"scaling, {describe(model)}, time", program, seconds, "s")
        record(f"scaling, {describe(model)}, memory beyond the model", program, megabytes, "MB")


@pytest.mark.parametrize(("model", "ones"), [(Model("booster", 10, 6), True), (Model("forest", 4, 16), False)])
def test_a_square_sparse_table(record, first_fit, model, ones, rows):
    seconds, megabytes, given = first_fit(model, tables.word_counts(rows, rows, 30, ones=ones), 2)
    work = f"{rows:,} x {rows:,} with 30 {'ones' if ones else 'real values'} a row, {describe(model)}"
    record(f"{work}, time", OURS, seconds, "s")
    record(f"{work}, memory beyond the model", OURS, megabytes, "MB")
    record(f"{work}, memory beyond the model", "the input", given, "MB")


def seconds_of(*arguments, **environment):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


@pytest.mark.parametrize(
    "models",
    [
        ("RandomForestClassifier", "RandomForestRegressor", "GradientBoostingClassifier"),
        ("GradientBoostingClassifier", "GradientBoostingRegressor", "RandomForestClassifier"),
    ],
)
def test_the_wait_for_the_compiler(record, mode, models, tmp_path):
    """A process's time, less that of the same one run again. The first model finds an empty cache."""
    cache = {} if mode.tiny else {"NUMBA_CACHE_DIR": str(tmp_path)}  # compiling cannot be scaled down
    for number, model in enumerate(models[: 1 if mode.tiny else None]):
        code = FIT_AND_PREDICT.format(model=model, rows=100 if mode.tiny else 30_000)
        first, again = (seconds_of("-c", code, **cache) for _ in range(2))
        after = f"after a {models[number - 1]}" if number else "with an empty cache"
        record(f"wait for the compiler: {model}, {after}", OURS, max(first - again, 1e-3), "s")


@pytest.mark.parametrize(
    ("work", "program", "arguments"),
    [
        ("a process that imports the package", OURS, ["-c", "import arraytree"]),
        ("a process that imports the package", SKLEARN, ["-c", "import sklearn"]),
        ("a process that imports a forest", OURS, ["-c", "from arraytree import RandomForestClassifier"]),
        ("a process that imports a forest", SKLEARN, ["-c", "from sklearn.ensemble import RandomForestClassifier"]),
        ("arraytree --help", OURS, ["-m", "arraytree", "--help"]),
    ],
)
def test_starting(timed, work, program, arguments):
    timed(work, program, lambda: seconds_of(*arguments), rounds=5)


@pytest.mark.parametrize(("program", "module"), [(OURS, "arraytree"), (SKLEARN, "sklearn.ensemble")])
def test_later_process(timed, program, module, mode, tmp_path):
    if not mode.tiny:
        fit_iris(module, tmp_path)
    timed("later process: import, fit iris, predict", program, lambda: fit_iris(module, tmp_path), rounds=5)
