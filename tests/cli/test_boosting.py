import numpy as np
import pytest
from samples import ROOT, mixed, model_bytes
from sklearn.metrics import log_loss

import arraytree


@pytest.fixture
def files(run):
    """A training file, and a validation file with its columns in another order."""
    tables = [X.assign(y=np.where(score > 1, "yes", "no")) for X, score in (mixed(400), mixed(200, 1, 15))]
    tables[0].to_parquet("train.parquet")
    tables[1].iloc[:, ::-1].to_parquet("held.parquet")
    return tables


def test_a_validation_file_chooses_the_round_and_shows_in_the_progress_bar(run, files):
    status, output, errors = run(
        "fit", "train.parquet", "--model", "boosting", "--validation", "held.parquet", "-o", "m"
    )
    (X, y), (X_val, y_val) = ((table.drop(columns="y"), table.y) for table in files)
    expected = arraytree.GradientBoostingClassifier(random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    assert (status, model_bytes(arraytree.load("m"))) == (0, model_bytes(expected))
    assert f"Kept {expected.n_estimators_} rounds" in output
    assert "validation log loss" in errors
    assert f"validation log loss of {log_loss(y_val, expected.predict_proba(X_val)):#.5g}" in output
    assert run("predict", "m", "held.parquet")[1].split()[1:] == expected.predict(X_val).tolist()
    assert run("show", "m", "--tree", "1")[1].split()[1] == X.columns[expected.estimators_[1, 0].tree_.feature[0]]
    assert run("show", "m", "--tree", "0", "-o", "tree.png")[0] == 0


def test_the_flags_reach_the_booster(run):
    flags = "--n-estimators 2 --max-depth 1 --learning-rate 1 --min-samples-leaf 1 --l2-regularization 0"
    assert run("fit", ROOT / "examples/steps.csv", "--model", "boosting", *flags.split(), "-o", "m")[0] == 0
    predicted = np.array(run("predict", "m", ROOT / "examples/steps.csv")[1].split()[1:], float)
    np.testing.assert_allclose(np.unique(predicted), [5.723, 6.457, 9.133], atol=6e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model forest --validation held.parquet", "--validation is for --model boosting"),
        ("--model boosting --prune cv", "cannot be pruned"),
        ("--model boosting --n-iter-no-change 3", "needs --validation"),
        ("--model boosting --loss huber", "--loss huber is for regression"),
        ("--model boosting --alpha 0.2", "--alpha goes with"),
        ("--model tree --learning-rate 1", "it is for --model boosting"),
        ("--validation held.parquet -o held.parquet", "held.parquet"),
    ],
)
def test_a_mistake_gets_one_line(run, files, flags, message):
    status, _, errors = run("fit", "train.parquet", *flags.split())
    assert (status != 0, len(errors.strip().splitlines()), message in errors) == (True, 1, True)
