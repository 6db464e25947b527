"""Explanations do not depend on where the model was fitted, or on where the table lies."""

import numpy as np
import pytest
from samples import BOOSTERS, FORESTS, numeric, small, target_for

from arraytree import oob_permutation_importance, shap_values


def problem(kind):
    X, score = numeric(150)
    X[:, 4] = np.where(X[:, 3] > 1, np.nan, np.round(X[:, 2] * 2))
    return X, target_for(kind, score), np.arange(150) % 5 * 0.3


def explanations(model, X, y, weights):
    found = list(shap_values(model, X))
    if hasattr(model, "bootstrap"):
        found += oob_permutation_importance(model, X, y, weights).values()
    return [np.asarray(array).tobytes() for array in found]


@pytest.mark.parametrize("kind", FORESTS[:2])
def test_the_same_bytes_on_every_device(device, kind):
    rows = problem(kind)
    ours, reference = (
        small(kind, 3, device=name, n_jobs=threads, categorical_features=[4]).fit(*rows)
        for name, threads in ((device, 2), ("cpu", 1))
    )
    assert ours.device_.startswith(device)
    assert explanations(ours, *rows) == explanations(reference, *rows)


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[1]])
def test_arrays_on_the_gpu_are_explained_as_those_on_the_host(gpu, kind):
    rows = problem(kind)
    model = small(kind, 3, categorical_features=[4]).fit(*rows)
    assert explanations(model, *map(gpu.cupy.asarray, rows)) == explanations(model, *rows)
