"""Boosters and monotonic constraints give the CPU's bytes."""

import numpy as np
import pytest
from samples import (
    BOOSTERS,
    FORESTS,
    LOSSES,
    TREES,
    assert_same_as_cpu,
    boosting_problem,
    mixed,
    model_bytes,
    numeric,
    small,
    target_for,
)


def assert_same_booster(model, device, X, y, weights=None):
    ours, reference = assert_same_as_cpu(model, device, X, y, weights)
    for scores in ("train_score_", "validation_score_", "oob_scores_"):
        np.testing.assert_array_equal(getattr(ours, scores, None), getattr(reference, scores, None))
    return ours, reference


@pytest.mark.filterwarnings("ignore:.*together weigh less")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_with_random_settings(device, loss, seed):
    rng, (X, score) = np.random.default_rng([seed, LOSSES.index(loss)]), mixed(230, seed)
    kind, name, y = boosting_problem(loss, score)
    choices = {
        "max_depth": [1, 4, None],
        "max_leaf_nodes": [None, None, 7],
        "min_samples_leaf": [1, 6],
        "min_child_weight": [0, 1e-3, 2],
        "l1_regularization": [0, 0.3],
        "l2_regularization": [0, 1],
        "min_impurity_decrease": [0, 0, 0.002],
        "subsample": [1, 0.6],
        "max_features": [None, None, 2],
        "colsample_bytree": [1, 0.5],
        "early_stopping": [False, True],
        "monotonic_cst": [None, None if loss == "many classes" else {"a": 1, "b": -1}],
        "random_strength": [0, 2],
        "path_smooth": [0, 9],
        "grow_policy": ["depthwise", "mixed"],
    }
    settings = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    weights = [None, rng.integers(0, 4, 230), 10 ** rng.uniform(-3, 9, 230)][seed % 3]
    assert_same_booster(small(kind, 2, loss=name, learning_rate=0.5, max_bins=40, **settings), device, X, y, weights)


@pytest.mark.parametrize(("rows", "columns", "bins"), [(1, 1, 9), (33, 2, 9), (600, 3, 500), (70, 70, 9)])
def test_shapes(device, rows, columns, bins):
    X, score = numeric(rows, max(columns, 3))
    assert_same_booster(small(BOOSTERS[3], 2, max_bins=bins, min_samples_leaf=2), device, X[:, :columns], score)


def test_several_blocks_of_rows_and_sums_that_shared_memory_cannot_hold(gpu):
    gpu.tune(shared_bytes=200)
    X, score = numeric(33_000, 3)
    model = small(BOOSTERS[1], 1, loss="absolute_error", max_depth=2, max_bins=4, subsample=0.1)
    assert_same_booster(model, "cuda", X, score)


@pytest.mark.slow
@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize("weighted", [False, True])
def test_monotonic_trees_and_forests(device, kind, weighted):
    X, score = mixed(260)
    criterion = {"criterion": "entropy"} if weighted and "Classifier" in kind.__name__ else {}
    model = small(kind, 2, max_bins=60, monotonic_cst={"a": -1, "b": 1, "c": 1}, **criterion)
    assert_same_as_cpu(model, device, X, target_for(kind, score, 2), np.exp(3 * X.d) if weighted else None)


@pytest.mark.parametrize("loss", ["poisson", "huber", "two classes", "many classes"])
def test_arrays_on_the_device_with_a_warm_start_and_validation(gpu, loss):
    X, score = numeric(150, 3)
    kind, name, y = boosting_problem(loss, score)
    found = []
    for place in (np.asarray, gpu.cupy.asarray):
        model = small(kind, 1, loss=name, max_depth=2, max_bins=20, warm_start=True, scoring=None)
        for rounds in (1, 2):
            given = {"X_val": place(X[:50]), "y_val": place(y[:50])}
            model.set_params(n_estimators=rounds).fit(place(X), place(y), place(np.abs(score)), **given)
        method = "predict_proba" if name == "log_loss" else "predict"
        results = [
            getattr(model, method)(place(X)),
            *getattr(model, f"staged_{method}")(place(X)),
            model.predict(place(X)),
        ]
        assert {type(result) for result in results} == {type(place(X))}
        results = [result if place is np.asarray else result.get() for result in results]
        found.append((model_bytes(model), model.validation_score_.tolist(), [result.tobytes() for result in results]))
    assert model.device_.startswith("cuda")
    assert found[0] == found[1]
