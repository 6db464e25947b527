"""X, y and weights that already lie on the GPU."""

import re

import numpy as np
import pytest
from samples import BOOSTERS, FORESTS, TREES, model_bytes, numeric, small, target_for
from sklearn.model_selection import GridSearchCV, KFold

from arraytree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arraytree.data import edges


class ByDlpack:
    """Another library's array, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.array, self.ndim = array, array.ndim

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class ByInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("kind", TREES + FORESTS[:2])
def test_the_model_is_that_of_host_arrays_and_predictions_stay_on_the_device(gpu, kind):
    X, score = numeric(120)
    X[:, 4] = np.where(X[:, 3] > 1, np.nan, np.round(X[:, 4] * 2) * 1e-42)
    y = target_for(kind, score) * np.float32(1e-41 if "Regressor" in kind.__name__ else 1)
    y, weights = y.astype(np.float32), np.random.default_rng(0).random(120) * (np.arange(120) % 9 > 0)
    wanted = {
        "categorical_features": [4],
        "class_weight": "balanced",
        "oob_score": True,
        "min_weight_fraction_leaf": 0.01,
    }
    settings = {name: value for name, value in wanted.items() if name in kind().get_params()}
    on_gpu = [gpu.cupy.asarray(array) for array in (X, y, weights)]
    ours, reference = small(kind, 2, **settings).fit(*on_gpu), small(kind, 2, **settings).fit(X, y, weights)
    assert (ours.device_, reference.device_) == ("cuda:0", "cpu")
    assert model_bytes(ours) == model_bytes(reference)
    for method in {"predict", "predict_proba", "predict_log_proba", "apply"} & set(dir(ours)):
        found = getattr(ours, method)(on_gpu[0])
        assert isinstance(found, gpu.cupy.ndarray)
        assert found.get().tobytes() == getattr(reference, method)(X).tobytes()
    assert ours.score(*on_gpu) == reference.score(X, y, weights)
    assert getattr(ours, "oob_score_", None) == getattr(reference, "oob_score_", None)


@pytest.mark.parametrize(
    "view",
    [
        lambda cupy, X: cupy.asarray(np.asfortranarray(X)),
        lambda cupy, X: cupy.asarray(np.repeat(X, 2, axis=1)[::-1].copy())[::-1, ::2],
        lambda cupy, X: cupy.asarray(X.astype(np.float64)),
        lambda cupy, X: cupy.asarray(X.astype(np.int16)),
        lambda cupy, X: ByDlpack(cupy.asarray(X)),
        lambda cupy, X: ByInterface(cupy.asarray(X)),
    ],
)
def test_any_layout_and_library(gpu, view, monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 100)  # so that the table is sifted
    X, y = numeric(400, 3)
    X = np.round(X * [1, 9, 900]).astype(np.float32)
    model = DecisionTreeRegressor(max_depth=3, max_bins=20)
    expected = model_bytes(model.fit(X, y)), model.predict(X).tolist()
    assert (model_bytes(model.fit(view(gpu.cupy, X), y)), model.predict(view(gpu.cupy, X)).get().tolist()) == expected


def test_neither_the_table_nor_its_targets_come_to_the_host(card, monkeypatch):
    import cupy

    monkeypatch.setattr(edges, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(edges, "TAIL", 4)
    X, score = numeric(20_000, 3)
    arrays = [cupy.asarray(array) for array in (X, score > 0, np.abs(score))]
    card.events.clear()
    small(RandomForestClassifier, 1, max_depth=2, bootstrap=False).fit(*arrays).predict(arrays[0])
    assert max(card.amounts("wait") + card.amounts("upload")) < 20_000


def test_the_cpu_takes_them_when_asked_and_text_labels_come_back_on_the_host(gpu):
    X, score = numeric(60)
    labels = np.where(score > 0, "up", "down")
    on_cpu = DecisionTreeRegressor(device="cpu").fit(gpu.cupy.asarray(X), gpu.cupy.asarray(score))
    assert (on_cpu.device_, on_cpu.predict(gpu.cupy.asarray(X)).get().tolist()) == ("cpu", score.tolist())
    assert (
        DecisionTreeClassifier().fit(gpu.cupy.asarray(X), labels).predict(gpu.cupy.asarray(X)).tolist()
        == labels.tolist()
    )


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("y_on_gpu", [False, True])
def test_grid_search(gpu, kind, y_on_gpu):
    X, score = numeric(90, 3)
    y = target_for(kind, score, 2)
    # scikit-learn's stratified splitter reads y with numpy, so labels on the GPU need a plain one.
    search = GridSearchCV(small(kind, 2), {"max_depth": [1, 3]}, cv=KFold(2) if y_on_gpu else 2, error_score="raise")
    expected = search.fit(X, y).cv_results_["mean_test_score"].tolist()
    search.fit(gpu.cupy.asarray(X), gpu.cupy.asarray(y) if y_on_gpu else y)
    assert (search.cv_results_["mean_test_score"].tolist(), search.best_estimator_.device_) == (expected, "cuda:0")


def test_a_bad_target_is_named(gpu):
    with pytest.raises(ValueError, match=r"missing value \(NaN\) in row 1"):
        DecisionTreeRegressor().fit(gpu.cupy.zeros((2, 1)), gpu.cupy.asarray(np.array([0, np.nan])))


def test_marks_and_float32_categories_hold_on_the_gpu(gpu):
    import cupy

    X = np.array([[1, 0.1], [np.nan, 0.1], [1, 0.2], [np.nan, 0.2]])
    model = DecisionTreeRegressor(categorical_features=[1]).fit(X, np.arange(4))
    model._schema.missing_marks.append("-999")
    written = cupy.asarray(np.nan_to_num(X, nan=-999).astype(np.float32))
    assert model.predict(written).get().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [RandomForestClassifier, C45Classifier, BOOSTERS[0]])
@pytest.mark.parametrize("classes", [2, 4])
def test_predictions_are_made_on_the_tables_card_with_no_library_logarithm_or_reduction_of_rows(card, kind, classes):
    import cupy

    card.count, (X, score) = 2, numeric(80)
    model = small(kind, 2, max_depth=2).fit(X, target_for(kind, score, classes))
    with cupy.cuda.Device(1):
        second = cupy.asarray(X)
    for name in filter(re.compile("(staged_)?(predict|decision_function)|apply").match, dir(model)):
        found, expected = (getattr(model, name)(table) for table in (second, X))
        for own, other in zip(found, expected, strict=True) if "staged" in name else [(found, expected)]:
            assert (own.device.id, cupy.cuda.Device().id, own.get().tobytes()) == (1, 0, other.tobytes())
    assert not {"log", "max", "argmax"} & set(card.amounts("operation"))
