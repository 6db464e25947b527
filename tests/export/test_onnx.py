"""What is particular to ONNX: the graph's inputs and outputs, and its size."""

import numpy as np
import pandas as pd
import pytest
from export.runtimes import assert_predicts_alike, session_of
from onnx.reference import ReferenceEvaluator
from samples import BOOSTERS, FORESTS, mixed, numeric, small, target_for

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, onnx_inputs, to_onnx
from arraytree.export import onnx_graph


def signature(values):
    return [(value.name, value.type.removeprefix("tensor"), value.shape[1:]) for value in values]


def test_it_takes_the_original_columns_and_gives_labels_and_probabilities():
    X, score = mixed(80)
    model = small(FORESTS[0], categorical_features=["few"]).fit(X, np.where(score > 1, "high", "low"))
    session = session_of(to_onnx(model))
    assert signature(session.get_inputs()) == [(name, "(string)" if name == "kind" else "(double)", []) for name in X]
    assert signature(session.get_outputs()) == [("label", "(string)", []), ("probabilities", "(double)", [2])]
    X["few"] = X.few.where(X.few > 0, -0.0)
    inputs = {name: X[name].to_numpy(float) for name in X if name != "kind"} | {
        "kind": X.kind.fillna("").to_numpy(object)
    }
    labels, probabilities = session.run(None, inputs)
    assert (labels.tolist(), probabilities.tolist()) == (model.predict(X).tolist(), model.predict_proba(X).tolist())


def test_a_model_of_a_matrix_takes_a_matrix_of_any_length():
    X, score = numeric(50)
    model = small(FORESTS[1]).fit(X, score)
    session = session_of(to_onnx(model))
    assert signature(session.get_inputs() + session.get_outputs()) == [
        ("X", "(double)", [5]),
        ("prediction", "(double)", []),
    ]
    for rows in (0, 1, 50):
        np.testing.assert_allclose(session.run(None, {"X": X[:rows].astype(float)})[0], model.predict(X)[:rows], 1e-14)


def test_names_that_clash_or_are_empty():
    X = pd.DataFrame({"": [0, 1, 0, 1], "x0": [0, 0, 1, 1], "label": 0, "sums": 0, "Concat_6": 0, "x0\0": 0})
    model = small(FORESTS[0], bootstrap=False).fit(X, [0, 1, 1, 0])
    session = session_of(to_onnx(model))
    assert [value.name for value in session.get_inputs()] == ["x0_", *X.columns[1:]]
    assert [value.name for value in session.get_outputs()] == ["label_", "probabilities"]
    assert_predicts_alike("onnx", model, X)


def test_unnamed_columns_with_text_are_numbered():
    X = np.array([["a", 0], ["b", 0], ["b", 1]], object)
    model = DecisionTreeRegressor().fit(X, [1, 2, 4])
    assert list(onnx_inputs(model, X)) == ["x0", "x1"]
    assert_predicts_alike("onnx", model, X)


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0]])
def test_the_standards_own_evaluator_agrees(kind):
    X, score = mixed(40)
    model = small(kind, 2, min_samples_leaf=3).fit(X, target_for(kind, score))
    labels, probabilities = ReferenceEvaluator(to_onnx(model)).run(None, onnx_inputs(model, X))
    assert labels.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-14)


def test_a_tree_is_written_once_however_many_classes_it_has():
    X, score = numeric(300)
    model = DecisionTreeClassifier().fit(X, target_for(DecisionTreeClassifier, score, 20))
    [node] = [node for node in to_onnx(model).graph.node if node.op_type == "TreeEnsemble"]
    [targets] = [attribute.ints for attribute in node.attribute if attribute.name == "leaf_targetids"]
    assert len(targets) == model.get_n_leaves()


def test_a_model_over_the_size_limit_is_refused(monkeypatch):
    model = small(FORESTS[1]).fit(*numeric(400))
    size = to_onnx(model).ByteSize()
    monkeypatch.setattr(onnx_graph, "MAX_BYTES", int(1.1 * size))
    to_onnx(model)
    monkeypatch.setattr(onnx_graph, "MAX_BYTES", int(0.97 * size))
    with pytest.raises(ValueError, match="limit of 2 GiB; export it to Treelite"):
        to_onnx(model)


def test_a_tree_too_deep_for_onnxruntime_is_refused():
    X, y = np.arange(10_002.0)[:, None], np.arange(10_002) % 2
    with pytest.raises(ValueError, match=r"depth 10,001.*Treelite"):
        to_onnx(DecisionTreeClassifier(max_bins=None).fit(X, y))


def test_the_graph_itself_reads_marked_numbers_and_float32_categories():
    X = pd.DataFrame({"v": [1, 2, 8, np.nan] * 2, "rate": pd.Categorical([0.1] * 4 + [0.2] * 4)})
    model = DecisionTreeRegressor().fit(X, np.arange(8.0))
    model._schema.missing_marks.append("-999")
    inputs = {"v": X.v.fillna(-999).to_numpy(), "rate": X.rate.to_numpy(np.float32).astype(float)}
    assert session_of(to_onnx(model)).run(None, inputs)[0].tolist() == list(range(8))
