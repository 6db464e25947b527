"""A booster's tree is shown with its rows, and with what each leaf adds to the booster's raw prediction."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import BOOSTERS, boosting_problem, numeric, small

import arraytree
from arraytree import export_graphviz, export_rules, export_text, plot_tree

NUMBER = r"(-?[\d.]+(?:e[+-]\d+)?)"


def plotted(tree):
    boxes = plot_tree(tree, precision=None, ax=Figure().subplots())
    return "|".join(box.get_text().replace("\n", " ") for box in boxes)


# Each way to show a tree, and the pattern of a leaf's rows and value there.
VIEWS = {
    "rules": (export_rules, rf"add (?P<value>{NUMBER}) to .*support (?P<rows>\d+),"),
    "text": (lambda tree: export_text(tree, decimals=None), rf"\[(?P<value>{NUMBER})\].*\((?P<rows>\d+) rows"),
    "dot": (
        lambda tree: export_graphviz(tree, precision=None).replace("\\n", " "),
        rf"samples = (?P<rows>\d+) value = (?P<value>{NUMBER})",
    ),
    "plot": (plotted, rf"samples = (?P<rows>\d+) value = (?P<value>{NUMBER})"),
}


def raw_predictions(model, X, loss):
    """[rounds, rows], of the last output."""
    if hasattr(model, "classes_"):
        return np.array([stage.reshape(len(X), -1)[:, -1] for stage in model.staged_decision_function(X)])
    stages = np.array(list(model.staged_predict(X)))
    return np.log(stages) if loss in ("poisson", "gamma") else stages


@pytest.mark.parametrize(
    ("loss", "meaning"),
    [
        ("squared_error", "to the prediction"),
        ("quantile", "to the prediction"),
        ("poisson", "to the logarithm of the prediction"),
        ("two classes", "to the log odds of 1"),
        ("exponential", "to half the log odds of 1"),
        ("many classes", "to the logit of 2"),
    ],
)
def test_leaves_show_their_rows_and_what_they_add_also_after_loading(tmp_path, loss, meaning):
    X, score = numeric(300)
    kind, name, y = boosting_problem(loss, score)
    weights = np.random.default_rng(0).uniform(1, 5, len(X))
    model = small(kind, 1, loss=name, max_depth=2, learning_rate=0.3, warm_start=True).fit(X, y, weights)
    model.set_params(n_estimators=2, learning_rate=0.07).fit(X, y, weights)
    model.set_params(learning_rate=0.9).save(tmp_path / "model")
    first, second = raw_predictions(model, X, loss)
    _, examples, counts = np.unique(model.estimators_[1, -1].apply(X), return_index=True, return_counts=True)
    expected = sorted(zip((second - first)[examples], counts, strict=True))
    for booster in (model, arraytree.load(tmp_path / "model")):
        for show, pattern in VIEWS.values():
            shown = show(booster.estimators_[1, -1])
            leaves = sorted((float(leaf["value"]), int(leaf["rows"])) for leaf in re.finditer(pattern, shown))
            np.testing.assert_allclose(leaves, expected, rtol=1e-6)
            assert (shown.count(meaning), "squared_error" in shown) == (len(expected), False)


def test_small_values_keep_their_digits_and_the_tree_keeps_its_own():
    X, y = [[0]] * 10 + [[1]] * 10, [0] * 10 + [8] * 10
    tree = small(BOOSTERS[1], 1, learning_rate=0.001, l2_regularization=0).fit(X, y).estimators_[0, 0]
    assert "value: [0.004] added to the prediction (10 rows)" in export_text(tree)
    assert tree.predict([[1]]).tolist() == [4]
    assert export_text(tree.fit(X, y)).endswith("value: [8.00]\n"), "a new fit is a tree of its own"


def test_class_names_name_the_log_odds():
    X, score = numeric(100)
    tree = small(BOOSTERS[2], 1).fit(X, score > 0).estimators_[0, 0]
    assert "to the log odds of sick" in export_rules(tree, class_names=["well", "sick"])
