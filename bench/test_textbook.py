"""C4.5 beside Weka's J48, and the pruning path of a large tree. Nothing here asserts a time."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import sklearn.tree
import tables
from programs import OURS, SKLEARN

from arraytree import C45Classifier, DecisionTreeRegressor

WEKA = Path("/usr/share/java/weka.jar")  # of Debian's package `weka`


def real(name, mode):
    if not tables.real_path(name).exists():
        pytest.skip(f"{name} has its own terms of use and is not part of the project")
    X, y = tables.read(tables.real_path(name), most_rows=mode.most_real_rows)
    return tables.three_to_one(X, y.to_numpy())


@pytest.fixture
def leaves(rows):
    """A full regression tree has about one for each row."""
    return rows // 10


def write_arff(split, folder):
    """The two parts, with categories as their codes. Returns the files."""
    import pandas as pd

    table = pd.concat(
        [split.X.assign(target=split.y.astype(str)), split.X_test.assign(target=split.y_test.astype(str))]
    )
    header = ["@relation table"]
    for name in table:
        kind = "numeric"
        if not pd.api.types.is_numeric_dtype(table[name]):
            codes, values = pd.factorize(table[name], sort=True)
            table[name] = pd.Series(codes, table.index, "Int64").where(codes >= 0)
            kind = "{" + ",".join(map(str, range(len(values)))) + "}"
        header.append(f"@attribute {name} {kind}")
    files = folder / "train.arff", folder / "test.arff"
    for file, part in zip(files, (table[: len(split.y)], table[len(split.y) :]), strict=True):
        file.write_text("\n".join([*header, "@data", part.to_csv(index=False, header=False, na_rep="?")]))
    return files


@pytest.mark.parametrize("name", ["adult", "flights"])
def test_c45(timed, name, mode, threads):
    split, model = real(name, mode), C45Classifier(n_jobs=threads, device="cpu")
    model.fit(split.X, split.y)
    timed(f"C4.5, {name}", OURS, lambda: model.fit(split.X, split.y), lambda m: m.score(split.X_test, split.y_test), 5)


@pytest.mark.parametrize("name", ["adult", "flights"])
def test_j48(record, name, mode, tmp_path):
    if not WEKA.exists() or not shutil.which("java"):
        pytest.skip("needs Debian's package weka")
    train, test = write_arff(real(name, mode), tmp_path)
    command = ["java", "-Xmx8g", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", train, "-T", test, "-o"]
    runs = mode.tries(3) if name == "adult" else 1  # flights takes over a minute
    reports = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(runs)]
    seconds = min(float(re.search(r"build model: ([\d.]+)", report)[1]) for report in reports)
    accuracy = float(re.findall(r"Correctly Classified Instances +\d+ +([\d.]+)", reports[0])[-1]) / 100
    record(f"C4.5, {name}", "J48", seconds, "s", accuracy)


@pytest.mark.parametrize("program", [OURS, SKLEARN])
def test_pruning_path_with_its_fit(timed, program, leaves, threads):
    split = tables.synthetic(leaves, 0)
    model = (
        DecisionTreeRegressor(n_jobs=threads, device="cpu") if program == OURS else sklearn.tree.DecisionTreeRegressor()
    )
    model.cost_complexity_pruning_path(split.X[:100], split.y[:100])
    timed(
        f"fit and pruning path, {leaves:,} leaves",
        program,
        lambda: model.cost_complexity_pruning_path(split.X, split.y),
    )


def test_pruning_path_alone(timed, leaves, threads):
    split = tables.synthetic(leaves, 0)
    model = DecisionTreeRegressor(n_jobs=threads, device="cpu").fit(split.X, split.y)
    assert model.get_n_leaves() >= 0.999 * leaves
    model.pruned(1.0).cost_complexity_pruning_path()
    timed(f"pruning path, {leaves:,} leaves", OURS, model.cost_complexity_pruning_path, rounds=1)
