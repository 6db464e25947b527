"""SHAP values by enumerating every set of columns, and our trees as the `shap` package takes them."""

import itertools
import math

import numpy as np
import pandas as pd


def explained(model, X):
    """What the values must add up to."""
    return getattr(model, next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(model, m)))(X)


def branch_taken(tree, node, value):
    """The child for a known column, None to stop at the split, or "all" to be shared; as the manual words it."""
    children, missing_left = range(*tree.children[node : node + 2]), bool(tree.missing_go_to_left[node])
    if math.isnan(value) and tree.fractional:
        return "all"
    if not math.isnan(tree.threshold[node]):
        return children[not missing_left if math.isnan(value) else int(value > tree.threshold[node])]
    listed = tree.listed_categories(node).tolist()
    if not tree.multiway:
        return children[(value in listed) == missing_left]
    if math.isnan(value):
        return children[0] if missing_left else None
    return children[missing_left + listed.index(value)] if value in listed else None


def expectation(tree, row, known, node=0):
    """The tree's prediction from the known columns, averaged over the others by the training weights."""
    column, weights = tree.feature[node], tree.weighted_n_node_samples
    child = None if column < 0 else branch_taken(tree, node, row[column]) if column in known else "all"
    if child is None:
        return tree.value[node].ravel()
    if child != "all":
        return expectation(tree, row, known, child)
    children = range(*tree.children[node : node + 2])
    return sum(weights[c] / weights[node] * expectation(tree, row, known, c) for c in children)


def worth_of_sets(tree, row):
    """The expectation for every set of known columns."""
    sets = [frozenset(s) for size in range(len(row) + 1) for s in itertools.combinations(range(len(row)), size)]
    return {known: expectation(tree, row, known) for known in sets}


def by_definition(tree, row):
    """[columns, slots]: each column's gain on joining a set of the others, averaged over all orders."""
    count, worth = len(row), worth_of_sets(tree, row)
    return np.array(
        [
            sum((worth[s | {c}] - worth[s]) / (count * math.comb(count - 1, len(s))) for s in worth if c not in s)
            for c in range(count)
        ]
    )


def interactions_by_definition(tree, row):
    """[columns, columns, slots]: half the Shapley interaction index, with the rest of each value on the diagonal."""
    count, worth, values = len(row), worth_of_sets(tree, row), by_definition(tree, row)
    matrix = np.zeros((count, *values.shape))
    for i, j in itertools.permutations(range(count), 2):
        for s in (s for s in worth if not s & {i, j}):
            difference = worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s]
            matrix[i, j] += difference / (2 * (count - 1) * math.comb(count - 2, len(s)))
    matrix[range(count), range(count)] = values - matrix.sum(axis=1)
    return matrix


def coded(model, X):
    """A category as its code, and one that the model lacks as missing."""
    columns = [
        X[name] if values is None else X[name].map({value: code for code, value in enumerate(values)})
        for name, values in zip(X, model.categories_, strict=True)
    ]
    return np.column_stack(columns).astype(float)


def awkward_rows(X, count, seed=0):
    """Columns shuffled apart, so that rows meet splits that never saw their like, with more missing and new values."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.choice(X[name].to_numpy(), count) for name in X})
    rows.loc[0, "kind"] = "new"
    return rows.mask((rng.random(rows.shape) < 0.15) & (rows.columns != "flag"))


def tree_explainer(shap, model):
    boosted, trees = hasattr(model, "learning_rate"), model._trees()
    outputs = model.n_trees_per_iteration_ if boosted else 1
    described = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": np.where(tree.missing_go_to_left, tree.children_left, tree.children_right),
            "features": tree.feature,
            "thresholds": tree.threshold.copy(),
            "values": tree.value[:, 0]
            * (model._model.learning_rates[0] * np.eye(outputs)[n % outputs] if boosted else 1 / len(trees)),
            "node_sample_weight": tree.weighted_n_node_samples.copy(),
        }
        for n, tree in enumerate(trees)
    ]
    return shap.TreeExplainer({"trees": described})
