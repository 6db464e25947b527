import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export.old_columns import old_columns
from samples import BOOSTERS, FORESTS, ROOT, TREES, mixed, model_bytes, small, target_for

import arraytree
from arraytree.model import model_file

PINNED = Path(__file__).parent / "version-1"


@pytest.mark.parametrize(
    "model",
    [
        arraytree.ID3Classifier("gain_ratio"),
        arraytree.C45Classifier(prune=False),
        arraytree.C45Classifier(ccp_alpha="cv", cv=3),
        arraytree.DecisionTreeRegressor(categorical_split="multiway", ccp_alpha="cv", ccp_risk="error"),
        arraytree.DecisionTreeClassifier(categorical_split="one_vs_rest"),
    ],
)
def test_a_textbook_tree_comes_back_whole(model, tmp_path):
    X, score = mixed(400)
    model.fit(X, target_for(type(model), score)).save(tmp_path / "m")
    loaded, others = arraytree.load(tmp_path / "m"), mixed(100, seed=1, categories=15)[0]
    assert (type(loaded), loaded.get_params(), model_bytes(loaded)) == (
        type(model),
        model.get_params(),
        model_bytes(model),
    )
    assert loaded.predict(others).tobytes() == model.predict(others).tobytes()
    assert arraytree.export_rules(loaded) == arraytree.export_rules(model)
    for name in ("cv_results_", "ccp_alpha_"):
        np.testing.assert_equal(getattr(loaded, name, None), getattr(model, name, None))


@pytest.mark.parametrize("kind", TREES + FORESTS + BOOSTERS)
def test_a_model_comes_back_whole(kind, tmp_path):
    X, score = mixed(400, categories=300)
    X["when"] = pd.date_range("2020-01-01", periods=400)
    model = small(kind, max_leaf_nodes=40, categorical_features=["few"])
    model.fit(X, target_for(kind, score), np.linspace(0.1, 3, 400)).save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    assert (type(loaded), loaded.get_params()) == (kind, model.get_params())
    assert model_bytes(loaded) == model_bytes(model)
    assert loaded.predict(X[list(X)[::-1]]).tobytes() == model.predict(X).tobytes()


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", "é"]),
        np.array([False, True]),
        np.array([b"\xff", b"b"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
)
def test_labels_and_class_weights_keep_their_types(labels, tmp_path):
    weights = dict.fromkeys(labels.tolist(), 2.0)
    arraytree.DecisionTreeClassifier(class_weight=weights).fit([[0], [1]], labels).save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    predicted = loaded.predict([[0], [1]])
    assert (predicted.dtype, predicted.tolist(), loaded.class_weight) == (
        labels.dtype,
        labels.tolist(),
        weights,
    )


def test_a_loaded_forest_has_its_scores_and_grows_on(tmp_path):
    X, y = mixed(200)
    model = small(arraytree.RandomForestRegressor, 30, oob_score=True, warm_start=True).fit(X, y)
    model.save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    assert (loaded.oob_score_, loaded.oob_prediction_.tolist()) == (
        model.oob_score_,
        model.oob_prediction_.tolist(),
    )
    assert model_bytes(loaded.set_params(n_estimators=32).fit(X, y)) == model_bytes(
        model.set_params(n_estimators=32).fit(X, y)
    )


@pytest.mark.parametrize("kind", BOOSTERS)
def test_a_loaded_booster_has_its_scores_and_grows_on(kind, tmp_path):
    X, score = mixed(300)
    model, y = small(kind, 3, early_stopping=True, warm_start=True), target_for(kind, score)
    model.set_params(**{"subsample": 0.8} if kind in BOOSTERS[:2] else {}).fit(X, y).save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    public = [{name: value for name, value in vars(m).items() if name.endswith("_")} for m in (loaded, model)]
    np.testing.assert_equal(*(attributes | {"estimators_": None} for attributes in public))
    more = {"n_estimators" if kind in BOOSTERS[:2] else "max_iter": 5}
    assert model_bytes(loaded.set_params(**more).fit(X, y)) == model_bytes(model.set_params(**more).fit(X, y))


@pytest.mark.parametrize("name", ["species", "mass", "c45", "id3", "boosted-species", "boosted-mass"])
def test_files_of_format_version_1_still_predict_the_same(name, tmp_path):
    model, penguins = (
        arraytree.load(PINNED / f"{name}.arraytree"),
        pd.read_parquet(ROOT / "examples/penguins.parquet"),
    )
    assert model.predict(penguins[::8]).tolist() == json.loads((PINNED / "predictions.json").read_text())[name]
    model.save(tmp_path / "m")
    assert model_bytes(arraytree.load(tmp_path / "m")) == model_bytes(model)


def test_a_file_of_version_1_keeps_its_columns_kinds_and_skips_new_checks():
    model, (X, _) = arraytree.load(PINNED / "columns.arraytree"), old_columns()
    expected = json.loads((PINNED / "predictions.json").read_text())["columns"]
    assert model._schema.kinds == ["category"] * 4 + ["date", "number"]
    naive, float_edges = (
        X.when.dt.tz_convert(None),
        X.band.cat.rename_categories(X.band.cat.categories.astype("interval[float64, left]")),
    )
    for own in (X, X.assign(when=naive, band=float_edges)):
        assert model.predict(own[::4]).tolist() == expected


def test_column_formats_and_the_name_of_the_scoring_are_saved(tmp_path):
    model = arraytree.GradientBoostingRegressor(n_estimators=2).fit([[0, 1], [1, 2]], [0, 1])
    model._schema.formats[1] = {"decimal": ","}
    model._model.metric = "r2"
    model.save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    assert loaded._schema.formats == {1: {"decimal": ","}}
    assert loaded._model.metric == "r2"
    assert arraytree.load(PINNED / "boosted-mass.arraytree")._model.metric is None


def test_a_failed_save_leaves_the_old_file_alone(tmp_path, monkeypatch):
    arraytree.DecisionTreeClassifier().fit([[0], [1]], [0, 1]).save(path := tmp_path / "m")
    before, model = path.read_bytes(), arraytree.load(path)

    def fill_the_disk(_tensors, partial, _metadata):
        partial.write_bytes(b"half")
        raise OSError("no space left")

    monkeypatch.setattr(model_file, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        model.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_categories_past_the_headers_limit_are_refused_at_save(tmp_path):
    model = arraytree.DecisionTreeClassifier().fit(pd.DataFrame({"text": ["a" * 10**8, "b"]}), [0, 1])
    with pytest.raises(ValueError, match="holds 100 MB of them; shorten"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_users_subclass_is_saved_as_the_class_that_it_extends(tmp_path):
    class Stump(arraytree.ExtraTreeRegressor):
        pass

    X, y = mixed(100)
    model = Stump(max_depth=1, random_state=0).fit(X, y)
    model.save(tmp_path / "m")
    loaded = arraytree.load(tmp_path / "m")
    assert type(loaded) is arraytree.ExtraTreeRegressor
    assert loaded.predict(X).tobytes() == model.predict(X).tobytes()
