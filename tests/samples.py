"""Seeded tables for the tests, and a model's bytes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone

import arraytree
from arraytree.kernels.cpu.records import Tuning

ROOT = Path(__file__).parent.parent
TREES = [arraytree.DecisionTreeClassifier, arraytree.DecisionTreeRegressor]
QUINLAN = [arraytree.ID3Classifier, arraytree.C45Classifier]
FORESTS = [
    arraytree.RandomForestClassifier,
    arraytree.RandomForestRegressor,
    arraytree.ExtraTreesClassifier,
    arraytree.ExtraTreesRegressor,
]
BOOSTERS = [
    arraytree.GradientBoostingClassifier,
    arraytree.GradientBoostingRegressor,
    arraytree.HistGradientBoostingClassifier,
    arraytree.HistGradientBoostingRegressor,
]
EVERY = TREES + QUINLAN + FORESTS + BOOSTERS
REGRESSORS = [kind for kind in EVERY if "Regressor" in kind.__name__]
CLASSIFIERS = [kind for kind in EVERY if kind not in REGRESSORS]
IDENTITY_LOSSES = ["squared_error", "absolute_error", "huber", "quantile"]
LOSSES = [*IDENTITY_LOSSES, "poisson", "gamma", "two classes", "many classes", "tweedie", "exponential"]
TINY = Tuning(
    multiway_rows=9,
    subtract_rows=3,
    task_rows=2,
    chunk_rows=5,
    team_rows=2,
    pass_rows=16,
    beyond_cores=True,
    flagged_rows=4,
    group_bins=64,
    line_bytes=6,
    rank_sort=2,
    output_items=1,
    thread_bytes=20_000,
    predict_rows=7,
    ranked_rows=3,
    level_rules=3,
    narrow_rows=1,
    subtree_rows=40,
    level_cells=30,
)


def shared_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} has its own terms of use and is not part of the project")
    return path


def textbook(name):
    """X and y of a table in examples/."""
    table = pd.read_csv(ROOT / "examples" / f"{name}.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


def numeric(rows, columns=5, seed=0):
    """float32 columns and a noisy score."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.standard_normal(rows)


def mixed(rows, seed=0, categories=12):
    """A frame with missing values, few-valued numbers and categories, and a noisy score."""
    rng = np.random.default_rng(seed)
    X, score = numeric(rows, 4, seed)
    codes = rng.integers(0, categories, rows)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        few=rng.integers(0, 4, rows),
        kind=np.where(rng.random(rows) < 0.1, None, np.char.add("k", codes.astype(str))),
        flag=rng.random(rows) < 0.3,
    )
    frame.loc[rng.random(rows) < 0.15, "b"] = np.nan
    return frame, score + codes % 3


def drifting(rows, seed=0):
    """Rows in time order: the columns, and the noise of the target, change little from one to the next."""
    steps = np.random.default_rng(seed).standard_normal((rows + 500, 5))
    walks = lfilter([0.14], [1, -0.99], steps, axis=0)[500:]
    return walks[:, :4], walks[:, 0] + walks[:, 4]


def target_for(kind, score, classes=3):
    """The score itself for a regressor, and its quantile for a classifier."""
    if "Classifier" not in kind.__name__:
        return score
    return np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def boosting_problem(loss, score):
    """For one of LOSSES: the estimator, its `loss`, and a target."""
    if "classes" in loss or loss == "exponential":
        name = loss if loss == "exponential" else "log_loss"
        return BOOSTERS[0], name, target_for(BOOSTERS[0], score, 3 if loss == "many classes" else 2)
    amounts = np.exp(score / 2)
    targets = {"poisson": np.floor(amounts), "gamma": amounts, "tweedie": amounts * (score > 0)}
    return BOOSTERS[1], loss, targets.get(loss, score)


def several_targets(X, score, classes=False):
    """Three targets on different scales, for the table of `mixed`; or labels, of which one target's are text."""
    targets = pd.DataFrame({"first": score, "second": 100 * (X.c - X.d), "third": X.few + np.sin(9 * score)})
    if classes:
        return targets.assign(first=score > 1, second=np.where(targets.second > 0, "up", "down"), third=X.few % 3)
    return targets.astype(float)


def small(kind, trees=4, **parameters):
    counts = {name: trees for name in ("n_estimators", "max_iter") if name in kind().get_params()}
    return kind(**{"random_state": 0} | counts | parameters)


def unbounded(kind, trees=3, **parameters):
    """A model that may give each row a leaf, sees every row, and takes whole steps."""
    wanted = {"min_samples_leaf": 1, "bootstrap": False, "prune": False, "learning_rate": 1.0, "l2_regularization": 0.0}
    wanted["early_stopping"] = False
    return small(kind, trees, **{name: wanted[name] for name in wanted.keys() & kind().get_params()} | parameters)


def splits(model):
    return [
        (tree.feature.tolist(), tree.threshold.tobytes(), tree.arrays.categories.tolist()) for tree in model._trees()
    ]


def fitted(model, device, X, y, weights=None, **more):
    """The model from the device, once it is shown to be the CPU's."""
    return assert_same_as_cpu(model, device, X, y, weights, **more)[0]


def assert_same_as_cpu(model, device, X, y, weights=None, **more):
    """Fit on the device with two threads and on the CPU with one, and compare models and predictions."""
    ours, reference = (
        clone(model).set_params(device=name, n_jobs=threads).fit(X, y, weights, **more)
        for name, threads in ((device, 2), ("cpu", 1))
    )
    assert ours.device_.startswith(device)
    assert model_bytes(ours) == model_bytes(reference)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    offset = {name: more[name] for name in more.keys() & {"offset"}}
    found, expected = (getattr(own, method)(X, **offset) for own in (ours, reference))
    assert side_by_side(found).tobytes() == side_by_side(expected).tobytes()
    assert ours.apply(X).tobytes() == reference.apply(X).tobytes()
    return ours, reference


def side_by_side(predicted):
    """The probabilities of several targets come as a list."""
    return np.hstack(predicted) if isinstance(predicted, list) else predicted


def model_bytes(model):
    trees = model._trees()
    return [(name, array.dtype, array.tobytes()) for tree in trees for name, array in tree.arrays._asdict().items()]


def exact_weights(rows):
    """Real weights that add up without rounding, which would make scikit-learn split some pure nodes."""
    return np.random.default_rng(0).integers(2**19, 2**21, rows) / 2**20
