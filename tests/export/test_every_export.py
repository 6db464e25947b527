"""What all exports share, besides their predictions."""

import sys

import pytest
from samples import BOOSTERS, FORESTS, QUINLAN, mixed, small, target_for
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import arraytree

WRITERS = {
    "onnx": lambda model: arraytree.to_onnx(model).SerializeToString(),
    "treelite": lambda model: arraytree.to_treelite(model).serialize_bytes(),
    "sql": lambda model: arraytree.to_sql(model, "data"),
    "json": arraytree.to_json,
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def fitted(kind, **parameters):
    X, score = mixed(60)
    return small(kind, **parameters).fit(X, target_for(kind, score))


@every_writer
@pytest.mark.parametrize("kind", [QUINLAN[0], FORESTS[0], BOOSTERS[0]])
def test_the_same_model_gives_the_same_bytes(write, kind, tmp_path):
    fitted(kind, n_jobs=1).save(tmp_path / "model")
    assert write(arraytree.load(tmp_path / "model")) == write(fitted(kind, n_jobs=2))


@every_writer
def test_nothing_derived_stays_on_the_model(write):
    model = fitted(FORESTS[0])
    before = [set(vars(tree)) for tree in model._trees()]
    write(model)
    assert [set(vars(tree)) for tree in model._trees()] == before


@every_writer
def test_what_is_no_sound_fitted_model_is_refused(write):
    with pytest.raises(NotFittedError):
        write(FORESTS[0]())
    model = fitted(FORESTS[0])
    with pytest.raises(TypeError, match=r"Pipeline is not one of arraytree's estimators; pass its last step"):
        write(make_pipeline(model))
    model.estimators_.append(fitted(QUINLAN[0]))
    with pytest.raises(ValueError, match="a forest cannot hold"):
        write(model)
    model.estimators_.clear()
    with pytest.raises(ValueError, match="no tree left"):
        write(model)


@pytest.mark.parametrize("library", ["onnx", "treelite"])
def test_a_missing_library_names_the_extra_and_stops_no_other_export(library, monkeypatch):
    model = fitted(FORESTS[0])
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"needs {library}: install arraytree's extra `export`"):
        WRITERS[library](model)
    assert all(WRITERS[other](model) for other in WRITERS.keys() - {library})


def test_a_forest_whose_sum_would_overflow_is_refused():
    forest = arraytree.RandomForestRegressor(3).fit([[0]], [1e308])
    with pytest.raises(ValueError, match="overflows here; scale y down"):
        arraytree.to_sql(forest, "t")
