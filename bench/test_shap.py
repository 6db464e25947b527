"""SHAP values and interaction values beside the `shap` package and XGBoost. Nothing asserts a time.

The peers take seconds for what takes us too little to time, so they explain fewer rows. Figures are for 1,000,
after a first call on one row.
"""

import functools
import timeit

import numpy as np
import pytest
import tables
from programs import OURS, PROGRAMS, XGBOOST, Model

import arraytree

SHAP = "shap.TreeExplainer (one thread)"
MOST_ROWS = 100_000  # to fit on: more would add time to the suite, and few nodes to the trees
OUR_ROWS, PEER_ROWS = 2_048, 64
OUR_PAIR_ROWS, PEER_PAIR_ROWS = 512, 4  # for interaction values


@functools.cache
def split_for(rows, classes):
    return tables.synthetic(min(rows, MOST_ROWS), classes, min(rows, OUR_ROWS))


@pytest.fixture
def per_thousand(record, mode):
    def per_thousand(work, program, explain, X):
        explain(X[:1])
        seconds = min(timeit.repeat(lambda: explain(X), number=1, repeat=mode.tries(2)))
        record(f"{work}, 1,000 rows", program, seconds * 1_000 / len(X), "s")

    return per_thousand


@pytest.mark.parametrize(("work", "classes"), [("2 classes", 2), ("regression", 0), ("7 classes", 7)])
def test_forest(per_thousand, work, classes, mode, rows, threads):
    """The package gets the very same trees. It has no threads, so we are timed on one too."""
    shap, split = pytest.importorskip("shap"), split_for(rows, classes)
    model = PROGRAMS[OURS].make(Model("forest", mode.trees(100), 10), classes, threads)
    model.set_params(max_features="sqrt").fit(split.X, split.y)
    work, explain = f"SHAP, 100 trees of depth 10, {work}", functools.partial(arraytree.shap_values, model)
    per_thousand(work, f"{OURS}, {threads} threads", explain, split.X_test)
    model.set_params(n_jobs=1)
    per_thousand(work, OURS, explain, split.X_test)

    explainer = shap.TreeExplainer({"trees": [as_shap_tree(member.tree_, 1 / len(model)) for member in model]})
    few = split.X_test[:PEER_ROWS]
    per_thousand(work, SHAP, functools.partial(explainer.shap_values, check_additivity=False), few)
    np.testing.assert_allclose(explain(few[:8])[0], explainer.shap_values(few[:8]), rtol=0, atol=1e-9)


def test_forest_interactions(per_thousand, mode, rows, threads):
    """The package gets the very same trees, and both run on one thread."""
    shap, split = pytest.importorskip("shap"), split_for(rows, 0)
    model = PROGRAMS[OURS].make(Model("forest", mode.trees(100), 10), 0, threads)
    model.set_params(max_features="sqrt").fit(split.X, split.y).set_params(n_jobs=1)
    work = "SHAP interactions, 100 trees of depth 10, regression"
    explain = functools.partial(arraytree.shap_interaction_values, model)
    per_thousand(work, OURS, explain, split.X_test[:OUR_PAIR_ROWS])

    explainer = shap.TreeExplainer({"trees": [as_shap_tree(member.tree_, 1 / len(model)) for member in model]})
    few = split.X_test[:PEER_PAIR_ROWS]
    per_thousand(work, SHAP, explainer.shap_interaction_values, few)
    np.testing.assert_allclose(explain(few[:1]), explainer.shap_interaction_values(few[:1]), rtol=0, atol=1e-9)


def as_shap_tree(tree, factor):
    left, right = tree.children_left, tree.children_right
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(tree.missing_go_to_left, left, right),
        "features": tree.feature,
        "thresholds": tree.threshold.copy(),
        "values": tree.value[:, 0] * factor,
        "node_sample_weight": tree.weighted_n_node_samples.copy(),
    }


@pytest.mark.parametrize("program", [OURS, XGBOOST])
@pytest.mark.parametrize("depth", [4, 8])
def test_booster(per_thousand, record_least, program, depth, mode, rows, threads):
    """Each explains its own model, of the same settings, on the same threads."""
    split = split_for(rows, 2)
    library = pytest.importorskip(PROGRAMS[program].module)
    model = PROGRAMS[program].make(Model("booster", mode.trees(100), depth), 2, threads).fit(split.X, split.y)

    def explain(X):
        if program == OURS:
            return arraytree.shap_values(model, X)
        return model.get_booster().predict(library.DMatrix(X), pred_contribs=True)

    work, count = f"SHAP, 100 rounds of depth {depth}", OUR_ROWS if program == OURS else PEER_ROWS * threads
    per_thousand(work, program, explain, split.X_test[:count])
    record_least(f"{work}, 1 row", program, lambda: explain(split.X_test[:1]))


@pytest.mark.parametrize("program", [OURS, XGBOOST])
def test_booster_interactions(per_thousand, program, mode, rows, threads):
    """Each explains its own model, of the same settings, on the same threads."""
    split = split_for(rows, 2)
    library = pytest.importorskip(PROGRAMS[program].module)
    model = PROGRAMS[program].make(Model("booster", mode.trees(100), 6), 2, threads).fit(split.X, split.y)

    def explain(X):
        if program == OURS:
            return arraytree.shap_interaction_values(model, X)
        return model.get_booster().predict(library.DMatrix(X), pred_interactions=True)

    count = OUR_PAIR_ROWS if program == OURS else PEER_PAIR_ROWS * threads
    per_thousand("SHAP interactions, 100 rounds of depth 6", program, explain, split.X_test[:count])
