import functools
import itertools

import numpy as np
import pytest
from oracle import Cart

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

RULES = [
    {},
    {},
    {"max_depth": 3},
    {"min_samples_leaf": 3},
    {"min_samples_split": 7},
    {"min_weight_fraction_leaf": 0.125},
    {"min_impurity_decrease": 0.0171},
    {"max_leaf_nodes": 6},
]


def random_problem(seed, criterion):
    """Few values everywhere, so that ties are the rule."""
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.integers(2, 60)), []
    for _ in range(rng.integers(1, 5)):
        values = rng.integers(0, rng.integers(1, 9), rows).tolist()
        values = [f"c{v}" for v in values] if rng.random() < 0.4 else [v * 0.75 - 2 for v in values]
        missing = rng.random(rows) < rng.choice([0, 0, 0.25])
        columns.append([None if gone else value for value, gone in zip(values, missing, strict=True)])
    y = rng.integers(0, rng.integers(2, 6), rows) * (0.25 if criterion == "squared_error" else 1)
    weights = [np.ones(rows), rng.integers(0, 4, rows), rng.integers(0, 7, rows) / 4][
        seed % (2 if criterion == "entropy" else 3)
    ]
    weights[0] = 1
    return [list(row) for row in zip(*columns, strict=True)], y.tolist(), weights.tolist()


@functools.cache
def solved(seed, criterion, **rule):
    """The oracle is slow, and its tree is the same for every tuning."""
    return Cart(*random_problem(seed, criterion), criterion, **rule)


def assert_same_tree(model, cart):
    tree, nodes = model.tree_, cart.nodes
    assert tree.feature.tolist() == [node.column if node.children else -2 for node in nodes]
    assert tree.n_node_samples.tolist() == [len(node.rows) for node in nodes]
    assert tree.weighted_n_node_samples.tolist() == [cart.weight(node.rows) for node in nodes]
    np.testing.assert_allclose(tree.value[:, 0], [cart.value(node.rows) for node in nodes], atol=1e-14)
    np.testing.assert_allclose(tree.impurity, [cart.impurity(node.rows) for node in nodes], atol=1e-13)
    paths = model.decision_path(cart.X).toarray()
    for number, node in enumerate(nodes):
        assert [r for r in np.flatnonzero(paths[:, number]) if cart.weights[r]] == sorted(node.rows)
        if not node.children:
            continue
        assert tree.missing_go_to_left[number] == node.missing_left
        if node.branch_values:
            listed = [model.categories_[node.column][code] for code in tree.listed_categories(number)]
            assert [None] * node.missing_left + listed == node.branch_values
        elif node.left_categories is None:
            assert tree.threshold[number] == node.threshold
        else:
            listed = {model.categories_[node.column][code] for code in tree.listed_categories(number)}
            assert listed == {cart.X[r][node.column] for r in node.children[node.missing_left].rows}


@pytest.mark.usefixtures("tuning")
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_grows_the_oracles_tree(criterion):
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    for seed in range(72):
        X, y, weights = random_problem(seed, criterion)
        rule = RULES[seed // 3 % len(RULES)]
        model = kind(criterion=criterion, n_jobs=1 + seed % 4, **rule).fit(X, y, weights)
        assert_same_tree(model, solved(seed, criterion, **rule))


@pytest.mark.usefixtures("tuning")
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest", "multiway"])
def test_other_splits_and_stopping_rules(criterion, categorical_split):
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    scale = 0.1 if criterion == "squared_error" else 1
    rules = [{"min_impurity_split": 0.47 * scale}, {"min_loss_decrease": 0.83 * scale}]
    rules += [] if categorical_split == "subset" else RULES
    for seed in range(6 * len(rules)):
        X, y, weights = random_problem(seed, criterion)
        rule = rules[seed // 3 % len(rules)] | {"categorical_split": categorical_split}
        model = kind(criterion=criterion, n_jobs=1 + seed % 4, **rule).fit(X, y, weights)
        assert_same_tree(model, solved(seed, criterion, **rule))


@pytest.mark.usefixtures("tuning")
@pytest.mark.parametrize("criterion", ["gain", "gain_ratio"])
def test_id3_grows_the_oracles_tree(criterion):
    for seed in range(60):
        X, y, weights = random_problem(seed, "entropy")
        rule = [{}, {"min_gain": 0.17}, {"min_samples_leaf": 2}][seed % 3]
        oracle = solved(seed, "entropy", categorical_split="multiway", gain_ratio=criterion != "gain", **rule)
        assert_same_tree(ID3Classifier(criterion, n_jobs=1 + seed % 4, **rule).fit(X, y, weights), oracle)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_two_byte_bins_grow_the_oracles_tree(criterion):
    rng = np.random.default_rng(1)
    X = [[float(value), f"c{value % 7}"] for value in rng.permutation(270)]
    y, weights = rng.integers(0, 3, 270).tolist(), [1] * 270
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    assert_same_tree(kind(max_depth=2).fit(X, y), Cart(X, y, weights, criterion, max_depth=2))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("seed", range(5))
def test_ordering_finds_the_best_of_all_subsets(criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = [[f"c{code}"] for code in rng.integers(0, 7, 60)], rng.integers(0, 2, 60).tolist()
    cart, values = Cart(X, y, [1] * 60, criterion), sorted({row[0] for row in X})
    subsets = [set(chosen) for size in range(1, len(values)) for chosen in itertools.combinations(values, size)]
    sides = [[[r for r in range(60) if (X[r][0] in subset) == left] for left in (True, False)] for subset in subsets]
    least = min(sum(len(side) * cart.impurity(side) for side in pair) for pair in sides)
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    tree = kind(criterion=criterion, max_depth=1).fit(X, y).tree_
    assert tree.impurity[1:] @ tree.n_node_samples[1:] == pytest.approx(least)
