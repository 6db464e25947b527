import inspect
import io
import itertools
import json
import shutil
import subprocess
import sys
import warnings
import xml.etree.ElementTree as ET

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from cuda_emulator import require
from samples import mixed, small, textbook

import arraytree
from arraytree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    export_graphviz,
    plot_importances,
    plot_tree,
)

AWKWARD = ['say "no" \\', "<b>&amp;</b>", "$x^$ {a|b} [c]]>", "\\N \\l it's", "two\nlines"]
SHOWN = [name.replace("\n", "\\n") for name in AWKWARD]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn_by_dot(source):
    """The lines of text of each node and edge, as the real program draws them."""
    require(shutil.which("dot"), "Graphviz is not installed")
    done = subprocess.run(["dot", "-Tjson"], input=source.encode(), capture_output=True, check=True)
    assert not done.stderr
    graph = json.loads(done.stdout)
    parts = [part for part in graph["objects"] + graph.get("edges", []) if "_ldraw_" in part]
    return [[step["text"].strip() for step in part["_ldraw_"] if "text" in step] for part in parts]


def awkward_model():
    return ID3Classifier().fit(pd.DataFrame({AWKWARD[0] + AWKWARD[2]: AWKWARD}), AWKWARD)


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_takes_sklearns_arguments(name):
    theirs, ours = (inspect.signature(getattr(module, name)).parameters for module in (sklearn.tree, arraytree))
    assert [(p.name, p.default, p.kind) for p in theirs.values()] == [
        (p.name, p.default, p.kind) for p in ours.values() if p.name in theirs
    ]


def test_a_node_shows_its_question_impurity_samples_counts_and_class(tmp_path):
    model = DecisionTreeClassifier().fit(*textbook("six-points"))
    root = drawn_by_dot(export_graphviz(model, class_names=["red", "blue"]))[0]
    question = f"x{model.tree_.feature[0] + 1} <= {model.tree_.threshold[0]}"
    assert root == [question, "gini = 0.444", "samples = 6", "value = [2, 4]", "class = blue"]
    export_graphviz(model, tmp_path / "tree.dot")
    export_graphviz(model, file := io.StringIO())
    assert (tmp_path / "tree.dot").read_text() == file.getvalue() == export_graphviz(model)


@pytest.mark.parametrize("model", [C45Classifier(prune=False), DecisionTreeRegressor(max_depth=4)])
def test_dot_accepts_every_option(model):
    X, score = mixed(200)
    model.fit(X, np.round(score))
    flags = ["filled", "leaves_parallel", "node_ids", "proportion", "rotate", "rounded", "special_characters"]
    for options in [*({flag: True} for flag in flags), {"label": "none", "impurity": False, "fontname": 'a "b"'}]:
        assert len(drawn_by_dot(export_graphviz(model, **options))) == 2 * model.tree_.node_count - 1
    assert drawn_by_dot(export_graphviz(model, max_depth=0))[1] == ["(...)", f"{model.get_n_leaves()} leaves"]


@pytest.mark.parametrize("special_characters", [False, True])
def test_names_stay_text_in_dot(special_characters):
    drawn = drawn_by_dot(export_graphviz(awkward_model(), special_characters=special_characters))
    lines = set(itertools.chain(*drawn))
    assert {SHOWN[0] + SHOWN[2], *SHOWN, *(f"class = {name}" for name in SHOWN)} <= lines


def texts_in_svg(figure):
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file := io.BytesIO(), format="svg")
    return {text.text for text in ET.fromstring(file.getvalue()).iterfind(".//{*}text")}


def test_names_stay_text_in_pictures():
    plot_tree(awkward_model())
    assert {SHOWN[0] + SHOWN[2], *SHOWN} <= texts_in_svg(plt.gcf())
    plt.close()
    assert SHOWN[0] + SHOWN[2] in texts_in_svg(plot_importances(awkward_model()).figure)


def assert_apart_and_inside(ax):
    ax.figure.canvas.draw()
    frames = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert [pair for pair in itertools.combinations(frames, 2) if pair[0].overlaps(pair[1])] == []
    assert all(ax.bbox.contains(*corner) for frame in frames for corner in frame.corners())


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), DecisionTreeRegressor(max_leaf_nodes=14), ID3Classifier(), C45Classifier(prune=False)],
)
@pytest.mark.parametrize("figsize", [None, (4, 3), (25, 3)])
def test_boxes_never_overlap(model, figsize):
    X, score = mixed(500, categories=30)
    model.fit(X.rename(columns={"c": "a very long name for a column, as some have"}), np.round(score))
    ax = figsize and plt.subplots(figsize=figsize)[1]
    plot_tree(model, ax=ax, filled=True, fontsize=14)
    assert_apart_and_inside(plt.gca())
    if not figsize:
        plt.gcf().set_size_inches(plt.gcf().get_size_inches() / 2)
        assert_apart_and_inside(plt.gca())


@pytest.mark.parametrize("categorical_split", ["subset", "multiway"])
def test_the_marks_of_a_large_tree_count_every_leaf_left_out(categorical_split):
    X, score = mixed(3_000, categories=40)
    model = DecisionTreeRegressor(categorical_split=categorical_split).fit(X, score)
    texts = [box.get_text() for box in plot_tree(model)]
    marked = [int(text.split()[1].replace(",", "")) for text in texts if text.startswith("(...)")]
    assert len(texts) < 100
    assert sum(marked) + sum(text.startswith("squared_error") for text in texts) == model.get_n_leaves()


def test_branches_carry_their_categories():
    X, y = textbook("play-tennis")
    plot_tree(DecisionTreeClassifier(max_depth=1).fit(X, y))
    assert {"overcast", "rain, sunny"} <= texts_in_svg(plt.gcf())


def test_chinese_labels_find_their_font():
    require(
        shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"]), "no Chinese font is installed"
    )
    model = ID3Classifier().fit(*textbook("loan"))
    with warnings.catch_warnings(action="error", category=UserWarning):  # matplotlib warns of each glyph that it lacks
        plot_tree(model)
        assert_apart_and_inside(plt.gca())
        plot_importances(model, ax=plt.subplots()[1]).figure.canvas.draw()


def test_importances_are_sorted_bars():
    X, score = mixed(200)
    model = small(arraytree.RandomForestRegressor).fit(X, score)
    ax, expected = plot_importances(model, max_features=4), pd.Series(model.feature_importances_, list(X)).nlargest(4)
    assert [label.get_text() for label in ax.get_yticklabels()] == expected.index.tolist()
    assert [bar.get_width() for bar in ax.patches] == expected.tolist()


def test_a_fitted_tree_draws_itself_in_a_notebook(monkeypatch):
    model = ID3Classifier()
    assert "image/svg+xml" not in model._repr_mimebundle_()
    bundle = model.fit(*textbook("play-tennis"))._repr_mimebundle_(include=None, exclude=None)
    assert ET.fromstring(bundle["image/svg+xml"]).tag.endswith("svg")
    assert (bundle["text/html"][:4], plt.get_fignums()) == ("<img", [])

    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "arraytree.explain.canvas")
    monkeypatch.delattr("arraytree.explain.canvas")
    assert "image/svg+xml" not in model._repr_mimebundle_()
    with pytest.raises(ImportError, match="extra `plot`"):
        plot_tree(model)
