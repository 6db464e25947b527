import re

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from samples import TREES, mixed, numeric, small, target_for, textbook
from sklearn.exceptions import NotFittedError

from arraytree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    export_rules,
    export_text,
)


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1},
        {"max_depth": 0, "spacing": 1},
        {"decimals": 4, "show_weights": True, "feature_names": [*"abcde"]},
    ],
)
def test_the_outline_is_sklearns(kind, options):
    X, score = numeric(500)
    y = target_for(kind, score)
    ours, theirs = (k(min_samples_leaf=40).fit(X, y) for k in (kind, getattr(sklearn.tree, kind.__name__)))
    assert export_text(ours, **options) == sklearn.tree.export_text(theirs, **options)


def test_the_outline_lists_a_tables_rows_by_their_index():
    X, y = textbook("loan")
    X.index += 1
    assert export_text(ID3Classifier().fit(X, y), X=X).splitlines() == [
        "rows: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]",
        "|--- 有自己的房子 = 否  rows: [1, 2, 3, 5, 6, 7, 13, 14, 15]",
        "|   |--- 有工作 = 否  rows: [1, 2, 5, 6, 7, 15]",
        "|   |   |--- class: 否",
        "|   |--- 有工作 = 是  rows: [3, 13, 14]",
        "|   |   |--- class: 是",
        "|--- 有自己的房子 = 是  rows: [4, 8, 9, 10, 11, 12]",
        "|   |--- class: 是",
    ]


def test_rules_have_support_and_confidence():
    assert export_rules(ID3Classifier().fit(*textbook("churn"))).splitlines() == [
        "if activity = high then no (support 6, 40.0%; confidence 100.0%)",
        "if activity = low then yes (support 4, 26.7%; confidence 100.0%)",
        "if activity = medium and gender = female then no (support 3, 20.0%; confidence 100.0%)",
        "if activity = medium and gender = male then no (support 2, 13.3%; confidence 50.0%)",
    ]


def test_rules_merge_the_conditions_on_a_column():
    model = DecisionTreeRegressor(max_leaf_nodes=3).fit(*textbook("steps"))
    assert re.findall(r"if (.*) then (\S+)", export_rules(model, decimals=2)) == [
        ("x <= 3.5", "5.72"),
        ("3.5 < x <= 6.5", "6.75"),
        ("x > 6.5", "8.91"),
    ]
    assert (
        export_rules(DecisionTreeRegressor().fit([[0], [0]], [1, 3]))
        == "if anything then 2 (support 2, 100.0%; deviation 1)\n"
    )


def meets(X, condition):
    """Reads a rule's condition as a person would."""
    condition = condition.strip("()")
    name = re.search(r"\b[a-z]+\b", condition)[0]
    column, gone = X[name], X[name].isna()
    if condition.endswith(" or missing"):
        return gone | meets(X, condition.removesuffix(" or missing"))
    if " is " in condition:
        return gone != ("not" in condition)
    if found := re.search(r" (?:=|in) \{?([^}]*)", condition):
        return ~gone & column.astype(str).isin(found[1].split(", "))
    return X.eval(condition)


@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest", "multiway"])
def test_each_training_row_meets_the_rule_of_its_leaf_and_no_other(categorical_split):
    X, score = mixed(300)
    X[[*"abcd"]] = X[[*"abcd"]].astype(float).round(2)
    X.loc[X["b"].isna() & (X["a"] > 0), "kind"] = None
    model = DecisionTreeRegressor(categorical_split=categorical_split, min_samples_leaf=2).fit(
        X, score + 3 * X["b"].isna()
    )
    rules = re.findall(r"if (.*) then (\S+) \(support (\d+)", export_rules(model))
    met = np.array([np.all([meets(X, part) for part in rule.split(" and ")], axis=0) for rule, _, _ in rules])
    assert (met.sum(axis=0) == 1).all()
    assert met.sum(axis=1).tolist() == [int(support) for _, _, support in rules]
    np.testing.assert_allclose([float(rules[rule][1]) for rule in met.argmax(axis=0)], model.predict(X), rtol=1e-6)


def test_dates_booleans_and_awkward_categories_read_as_what_they_are():
    def first_branch(column):
        model = DecisionTreeClassifier().fit(pd.DataFrame({"x": column}), [0, 1])
        return export_text(model).splitlines()[0].removeprefix("|--- ")

    assert first_branch(pd.to_datetime(["2024-03-01", "2024-03-03"])) == "x <= 2024-03-02"
    assert first_branch(pd.to_timedelta(["1min", "2min"])) == "x <= 90 s"
    assert first_branch([False, True]) == "x = False"
    assert first_branch([1, None]) == "x is not missing"
    assert first_branch(["missing", "z"]) == 'x = "missing"'
    assert first_branch(["a\nb\x1b[2J", "z"]) == r"x = a\nb\x1b[2J"


def test_an_empty_leaf_has_no_confidence():
    X = pd.DataFrame({"a": [*"p" * 7 + "q" * 9], "b": [*"uuvvvvv" + "uuvvvvvvw"]})
    rules = export_rules(C45Classifier(prune=False).fit(X, [*"nnyyyyy" + "n" * 9]))
    assert "if a = p and b = w then y (support 0, 0.0%)\n" in rules


def test_a_deep_tree_needs_no_recursion():
    model = DecisionTreeClassifier().fit(np.arange(1_200.0)[:, None], np.arange(1_200) % 2)
    assert model.get_depth() > 1_000
    assert export_text(model, max_depth=None).count("class") == export_rules(model).count("then") == 1_200


def test_mistakes_are_named():
    X, y = textbook("play-tennis")
    forest = small(RandomForestClassifier).fit(X, y)
    assert "class: yes" in export_text(forest.estimators_[0])
    with pytest.raises(TypeError, match=r"estimators_\[0\]"):
        export_text(forest)
    with pytest.raises(NotFittedError):
        export_rules(ID3Classifier())
    with pytest.raises(ValueError, match="class_names must contain 2"):
        export_text(forest.estimators_[0], class_names=["one"])
