"""Whole fits give the CPU's bytes."""

import numpy as np
import pandas as pd
import pytest
from samples import FORESTS, QUINLAN, TREES, assert_same_as_cpu, mixed, model_bytes, numeric, small, target_for
from scipy import sparse
from sklearn.base import clone

import arraytree
from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore:y has more classes", "ignore:.*never out of bag")
WEIGHTS = {
    "none": lambda rng, rows: None,
    "whole": lambda rng, rows: rng.integers(0, 4, rows),
    "real": lambda rng, rows: 10 ** rng.uniform(-12, 3, rows),
}


@pytest.mark.parametrize("kind", TREES + QUINLAN + FORESTS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_every_estimator(device, kind, weights):
    X, score = mixed(260)
    score[5] = 1e12  # so that nodes are quantised anew
    model = small(kind, 2, max_bins=60)
    assert_same_as_cpu(model, device, X, target_for(kind, score), WEIGHTS[weights](np.random.default_rng(0), 260))


@pytest.mark.filterwarnings("ignore:C4.5 counts weights")
@pytest.mark.parametrize("seed", range(100))
def test_random_settings_on_tables_full_of_ties(device, seed):
    rng, textbook = np.random.default_rng(seed), seed >= 40
    kind, rows = (TREES * 2 + QUINLAN if textbook else TREES + FORESTS)[seed % 6], int(rng.integers(20, 200))
    X = rng.integers(0, rng.integers(1, 40, 6), (rows, 6)).astype(float)
    X[rng.random(X.shape) < rng.choice([0, 0.2], 6)] = np.nan
    choices = {
        "max_features": [1, 3, None],
        "min_samples_leaf": [1, 1, 4],
        "min_samples_split": [2, 9],
        "min_weight_fraction_leaf": [0, 0, 0.05],
        "min_impurity_decrease": [0, 0, 0.004],
        "max_leaf_nodes": [None, None, 12],
        "max_depth": [None, 4],
        "splitter": ["best", "random"],
        "class_weight": [None, "balanced"],
        "categorical_features": [None, [0, 3]],
    } | ({"criterion": ["gini", "entropy"]} if seed % 2 == 0 else {})
    if textbook:
        choices |= {
            "categorical_features": [[0, 3], [1, 2, 3, 5]],
            "categorical_split": ["subset", "one_vs_rest", "multiway", "multiway"],
            "min_impurity_split": [None, 0.4],
            "min_gain": [0, 0.1],
            "prune": [False, True],
        } | ({"criterion": ["gain", "gain_ratio"]} if kind in QUINLAN else {})
    settings = {
        name: values[rng.integers(len(values))] for name, values in choices.items() if name in kind().get_params()
    }
    y, weights = rng.integers(0, rng.integers(2, 6), rows), WEIGHTS[rng.choice(list(WEIGHTS))](rng, rows)
    assert_same_as_cpu(small(kind, 2, **settings), device, X, y, weights)


@pytest.mark.parametrize("rows", [1, 2, 31, 32, 33, 63, 64, 65, 255, 256, 257, 1023, 1024, 1025, 4096, 4097, 16_385])
@pytest.mark.parametrize("kind", TREES)
def test_sizes_around_a_warp_a_block_and_each_tier(gpu, kind, rows):
    gpu.tune()
    X, score = numeric(rows, 3)
    assert_same_as_cpu(kind(max_depth=3, max_bins=255), "cuda", X, target_for(kind, score, 2))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_200_classes(device, criterion):
    X, _ = numeric(420, 3)
    model = DecisionTreeClassifier(criterion=criterion, max_depth=3, max_bins=40)
    assert_same_as_cpu(model, device, X, np.arange(420) % 200)


@pytest.mark.parametrize("max_features", ["sqrt", None])
def test_2000_columns(device, max_features):
    X, score = numeric(70, 2_000)
    model = small(RandomForestClassifier, 1, max_features=max_features, bootstrap=False, max_depth=2)
    assert_same_as_cpu(model, device, X, score > 0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", TREES + QUINLAN)
@pytest.mark.parametrize("weights", ["none", "real"])
def test_two_byte_bins_and_hundreds_of_categories(device, kind, weights):
    X, score = mixed(900, categories=400)
    model = kind(max_depth=3)
    assert_same_as_cpu(model, device, X, target_for(kind, score), WEIGHTS[weights](np.random.default_rng(0), 900))


@pytest.mark.parametrize("kind", TREES + QUINLAN + FORESTS[:2])
def test_histograms_in_device_memory_alone(gpu, kind):
    gpu.tune(warp_rows=20, block_rows=60, shared_bytes=100, histogram_bytes=100, row_threads=64)
    X, score = mixed(200)
    assert_same_as_cpu(small(kind, 2, max_bins=30), "cuda", X, target_for(kind, score))


@pytest.mark.parametrize(
    "settings",
    [{"class_weight": "balanced_subsample"}, {"max_samples": 0.3}, {"max_samples": 500}, {"ccp_alpha": 0.01}],
)
def test_sampling_and_out_of_bag_scores(device, settings):
    X, score = mixed(150)
    model = small(RandomForestClassifier, 3, oob_score=True, **settings)
    ours, reference = assert_same_as_cpu(model, device, X, np.digitize(score, [1, 2]))
    assert ours.oob_decision_function_.tobytes() == reference.oob_decision_function_.tobytes()


@pytest.mark.parametrize("kind", [*TREES, arraytree.C45Classifier])
def test_cross_validation_chooses_the_same_tree(device, kind):
    X, score = mixed(90)
    ours, reference = assert_same_as_cpu(kind(ccp_alpha="cv", cv=3), device, X, target_for(kind, score, 2))
    for name, column in ours.cv_results_.items():
        assert column.tobytes() == reference.cv_results_[name].tobytes()


@pytest.mark.parametrize("kind", QUINLAN)
def test_multiway_trees_of_arrays_on_the_gpu(gpu, kind):
    X, score = numeric(120)
    X[:, 0], X[::7] = np.round(X[:, 0] * 2), np.nan
    y, weights, model = score > 0, np.arange(120) % 3 * 0.7, kind(categorical_features=[0], ccp_alpha="cv", cv=2)
    reference = clone(model).set_params(device="cpu").fit(X, y, weights)
    model.fit(*map(gpu.cupy.asarray, (X, y, weights)))
    assert model_bytes(model) == model_bytes(reference)
    X[:9, 0] = 99
    on_gpu = gpu.cupy.asarray(X)
    assert model.predict(on_gpu).get().tolist() == reference.predict(X).tolist()
    assert (model.decision_path(on_gpu) != reference.decision_path(X)).nnz == 0
    assert model_bytes(model.pruned_on(on_gpu, gpu.cupy.asarray(y))) == model_bytes(reference.pruned_on(X, y))


def test_drawing_on_past_constant_columns(device):
    X, y = np.zeros((150, 90)), np.arange(150) % 7
    X[:, 77], X[:, 5] = np.arange(150) % 5, np.arange(150) % 3
    assert_same_as_cpu(small(RandomForestRegressor, 2, max_features=2), device, sparse.csr_array(X), y)


@pytest.mark.parametrize("scale", [1.0, 2.0**-1060, 2.0**1020])
def test_denormals_and_infinities(device, scale):
    x = np.array([-np.inf, -1e-45, -0.0, 0, 1e-45, 3e-45, 1e-38, 3e38, np.inf, np.nan], np.float32)
    assert_same_as_cpu(DecisionTreeRegressor(), device, x[:, None], np.arange(-5, 5) * scale)


def test_a_model_from_either_device_predicts_on_the_other(gpu, tmp_path):
    X, score = mixed(100)
    files = {}
    for device, other in (("cuda", "cpu"), ("cpu", "cuda")):
        model = small(RandomForestRegressor, 2, device=device).fit(X, score)
        model.save(tmp_path / device)
        files[device] = (tmp_path / device).read_bytes()
        loaded = arraytree.load(tmp_path / device).set_params(device=other)
        assert loaded.predict(pd.concat([X, X.assign(kind="new")]))[:100].tobytes() == model.predict(X).tobytes()
    assert files["cuda"] == files["cpu"]
