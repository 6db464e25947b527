"""Several outputs, offsets and the other jobs are whole: in files, SHAP values, drawings and every export."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
import treelite
from export.runtimes import DATABASES, connect, dialect_for, read_json, session_of
from sklearn.base import clone
from tasks import TASKS, X, assert_same_model, outputs

import arraytree
from arraytree.io import stream

SUMS = [name for name in TASKS if name != "quantile forest"]


@pytest.mark.parametrize("name", TASKS)
def test_files_and_pickles(name, tmp_path):
    model = TASKS[name].fitted()
    model.save(tmp_path / "model")
    loaded = arraytree.load(tmp_path / "model")
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert_same_model(copy, model, TASKS[name])
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("name", TASKS)
def test_streams(name, monkeypatch):
    monkeypatch.setattr(stream, "BATCH_CELLS", 500)
    task = TASKS[name]
    files = ds.dataset(pa.Table.from_pandas(task.table).to_batches(50))
    model = clone(task.model).fit(files, **task.names("y", "offset", "qid"))
    assert_same_model(model, task.fitted(), task)
    for offset in (task.names("offset"), task.given("offset")):
        np.testing.assert_array_equal(outputs(model, files, **offset), outputs(model, X, **task.given("offset")))
    assert model.score(files, **task.names("y", "offset", "qid")) == model.score(X, **task.given("y", "offset", "qid"))


@pytest.mark.parametrize("name", SUMS)
def test_shap_values_add_up_and_trees_can_be_read(name):
    model = TASKS[name].fitted()
    values, base = arraytree.shap_values(model, X)
    total, zero = base + values.sum(axis=1), dict.fromkeys(TASKS[name].given("offset"), 0)
    expected = model.decision_function(X, **zero) if "exponential" in name else outputs(model, X, **zero)
    found = np.sort(total) if name == "quantiles" else np.exp(total) if "tweedie" in name else total
    np.testing.assert_allclose(found, expected, atol=1e-10)
    tree = model._members()[0]
    assert arraytree.export_rules(tree).count("\n") == tree.get_n_leaves()
    assert arraytree.export_graphviz(tree, filled=True).count("->") == tree.tree_.node_count - 1
    assert arraytree.export_text(tree).count("|--- ") == tree.tree_.node_count - 1 + tree.get_n_leaves()


def assert_outputs(model, task, labels, numbers):
    """Of a runtime, by column."""
    offset = task.given("offset")
    np.testing.assert_allclose(np.column_stack(numbers).squeeze(), outputs(model, X, **offset), rtol=1e-12, atol=1e-12)
    if hasattr(model, "classes_"):
        assert [*zip(*labels, strict=True)] == [*map(tuple, model.predict(X, **offset).reshape(len(X), -1))]


@pytest.mark.parametrize("name", SUMS)
def test_onnx(name):
    model = TASKS[name].fitted()
    found = session_of(arraytree.to_onnx(model)).run(
        None, arraytree.onnx_inputs(model, X, **TASKS[name].given("offset"))
    )
    assert_outputs(model, TASKS[name], found[::2], found[1::2] or found)


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("name", SUMS)
def test_sql(name, database):
    model, task = TASKS[name].fitted(), TASKS[name]
    with connect(database, task.table) as connection:
        cursor = connection.execute(
            arraytree.to_sql(model, "data", dialect=dialect_for(database), **task.names("offset"))
        )
        columns = dict(zip((own[0] for own in cursor.description), zip(*cursor.fetchall(), strict=True), strict=True))
    labels, numbers = ([columns[own] for own in columns if own.startswith(start)] for start in ("pred", "prob"))
    assert_outputs(model, task, labels, numbers or labels)
    assert next(iter(columns)) == {"quantiles": "prediction_0.45"}.get(name, "prediction" + "_first" * (" of " in name))


@pytest.mark.parametrize("name", SUMS)
def test_json(name):
    model, task = TASKS[name].fitted(), TASKS[name]
    document, offsets = json.loads(arraytree.to_json(model)), np.zeros(len(X)) if task.offset is None else task.offset
    found = [read_json(document, *pair)[1] for pair in zip(arraytree.encode(model, X).tolist(), offsets, strict=True)]
    np.testing.assert_allclose(np.squeeze(found), outputs(model, X, **task.given("offset")), rtol=1e-12, atol=1e-12)
    assert document["version"] == 1 + any(word in name for word in (" of ", "offset", "quantiles"))


@pytest.mark.parametrize("name", SUMS)
def test_treelite(name):
    model = TASKS[name].fitted()
    if "offset" in name or name == "quantiles":
        with pytest.raises(ValueError, match=r"Treelite cannot (add an offset|sort several quantiles)"):
            arraytree.to_treelite(model)
        return
    found = treelite.gtil.predict(arraytree.to_treelite(model), arraytree.encode(model, X), nthread=1)
    expected = outputs(model, X)[:, 1] if name == "exponential" else outputs(model, X)
    if name == "forest of labels":
        found = np.hstack([found[:, target, :count] for target, count in enumerate(model.n_classes_)])
    np.testing.assert_allclose(found.squeeze(), expected, rtol=1e-12, atol=1e-12)


def test_an_export_needs_the_offset():
    model = TASKS["tweedie with offset"].fitted()
    for call in (lambda: arraytree.to_sql(model, "data"), lambda: arraytree.onnx_inputs(model, X)):
        with pytest.raises(ValueError, match="offset="):
            call()
