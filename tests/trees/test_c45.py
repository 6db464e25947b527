import json

import numpy as np
import pandas as pd
import pytest
from oracle import breadth_first
from oracle_c45 import C45
from samples import mixed, model_bytes, shared_file, textbook

from arraytree import C45Classifier

OPTIONS = {"default": {}, "unpruned": {"prune": False}, "no_raising": {"subtree_raising": False}}
WEKA_TABLES = {
    "datasets": ["contact-lenses", "credit-g", "glass", "iris", "labor", "vote", "weather-nominal", "weather-numeric"],
    "edge_cases": ["least-side-cap", "mdl-with-unknowns", "many-valued", "fractional-errors", "largest-branch-tie"],
}


def assert_is_j48s(model, node, expected):
    tree = model.tree_
    weight = tree.weighted_n_node_samples[node]
    assert weight == pytest.approx(expected["weight"], abs=1e-9)
    children = range(*tree.children[node : node + 2])
    if "class" in expected:
        assert (model.classes_[tree.predictions()[node]], len(children)) == (expected["class"], 0)
        assert weight * (1 - tree.value[node].max()) == pytest.approx(expected["errors"], abs=1e-9)
        return
    assert model.feature_names_in_[tree.feature[node]] == expected["attribute"]
    if "threshold" in expected:
        assert tree.threshold[node] == expected["threshold"]
    else:
        levels = [model.categories_[tree.feature[node]][code] for code in tree.listed_categories(node)]
        assert levels == [branch["level"] for branch in expected["branches"]]
    for child, branch in zip(children, expected["branches"], strict=True):
        assert_is_j48s(model, child, branch["node"])


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(("group", "name"), [(group, name) for group, names in WEKA_TABLES.items() for name in names])
def test_grows_and_prunes_j48s_tree(group, name, options):
    about = json.loads(shared_file("weka/expected.json").read_text())[group][name]
    text = dict.fromkeys([*about["nominal"], about["label"]], str)
    path = shared_file(f"weka/{about['file']}")
    X = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    y, run = X.pop(about["label"]), about["runs"][options]
    model = C45Classifier(**OPTIONS[options]).fit(X, y)
    assert_is_j48s(model, 0, run["tree"])
    assert (model.get_n_leaves(), model.tree_.node_count) == (run["leaves"], run["size"])
    if group == "datasets":
        assert (model.predict(X) == y).sum() == run["train_correct"]


def random_table(rng):
    rows, columns = int(rng.integers(4, 160)), []
    score = rng.normal(0, rng.choice([0.3, 1.5]), rows)
    for _ in range(rng.integers(1, 6)):
        values = rng.integers(0, rng.choice([2, 3, 5, 12, 40]), rows)
        score += rng.normal(size=40)[values] if rng.random() < 0.5 else values / values.max(initial=1)
        values = [f"c{v}" for v in values] if rng.random() < 0.5 else (values * rng.choice([0.1, 3.0, 6e-6])).tolist()
        unknown = rng.random(rows) < rng.choice([0, 0.1, 0.4])
        columns.append([None if gone else value for value, gone in zip(values, unknown, strict=True)])
    y = np.digitize(score, np.quantile(score, rng.random(rng.integers(1, 4)).cumsum() / 3.5))
    return [list(row) for row in zip(*columns, strict=True)], y.tolist()


@pytest.mark.usefixtures("tuning")
def test_grows_and_prunes_the_oracles_tree():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = random_table(rng)
        weights = (rng.integers(1, 9, len(y)) / 2 if seed % 4 == 0 else np.ones(len(y))).tolist()
        options = [*OPTIONS.values(), {"confidence": 0.02}, {"confidence": 0.5, "min_samples_leaf": 1}][seed % 5]
        model, oracle = C45Classifier(n_jobs=1 + seed % 3, **options).fit(X, y, weights), C45(X, y, weights, **options)
        tree, nodes = model.tree_, breadth_first(oracle.root)
        assert tree.feature.tolist() == [node.column if node.children else -2 for node in nodes], seed
        np.testing.assert_array_equal(
            tree.threshold, np.array([n.threshold if n.children else -2 for n in nodes], float)
        )
        counts = tree.value[:, 0] * tree.weighted_n_node_samples[:, None]
        np.testing.assert_allclose(counts, [oracle.counts(node.items) for node in nodes], atol=1e-9)
        others = [[X[rng.integers(len(X))][c] for c in range(len(X[0]))] for _ in range(30)]
        np.testing.assert_allclose(
            model.predict_proba(others), [oracle.probabilities(row) for row in others], atol=1e-12
        )


def test_an_unknown_value_is_shared_at_fit_and_at_predict():
    """The worked example of Quinlan's book: one overcast day loses its outlook."""
    X, y = textbook("play-tennis")
    X.loc[11, "outlook"] = None
    model = C45Classifier(prune=False).fit(X[["outlook", "wind"]], y)
    np.testing.assert_allclose(model.tree_.weighted_n_node_samples[1:4], np.array([3, 5, 5]) * 14 / 13)
    days = pd.DataFrame({"outlook": [None, "foggy", "rain"], "wind": [None, None, "weak"]})
    np.testing.assert_allclose(model.predict_proba(days), [[5 / 14, 9 / 14], [5 / 14, 9 / 14], [0, 1]])
    assert model.decision_path(days).sum(axis=1).A1.tolist() == [model.tree_.node_count] * 2 + [3]
    assert model.tree_.n_node_samples[0] == 14


def test_whole_weights_are_repeated_rows():
    X, score = mixed(200)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    rows = np.arange(200).repeat(weights)
    weighted, repeated = C45Classifier().fit(X, score > 1, weights), C45Classifier().fit(X.iloc[rows], score[rows] > 1)
    np.testing.assert_array_equal(weighted.tree_.threshold, repeated.tree_.threshold)
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_weights_too_heavy_to_count_as_rows():
    X, y = textbook("play-tennis")
    with pytest.raises(ValueError, match="scale them down"):
        C45Classifier().fit(X, y, np.full(14, 1e305))


def test_booleans_are_categories():
    X, y = textbook("play-tennis")
    flags = X.assign(wind=X["wind"] == "weak")
    model = C45Classifier().fit(flags, y)
    assert model.categories_[3] == [False, True]
    assert model_bytes(model) == model_bytes(C45Classifier().fit(X, y))
    assert C45Classifier().fit(flags[["wind"]].to_numpy(), y).categories_ == [[False, True]]
