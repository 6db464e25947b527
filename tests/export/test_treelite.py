"""What is particular to Treelite, and the encoding that it takes."""

import numpy as np
import pandas as pd
import polars as pl
import treelite
from samples import BOOSTERS, FORESTS, mixed, numeric, small, target_for
from scipy import sparse

from arraytree import DecisionTreeRegressor, encode, to_treelite


def test_encode_gives_codes_microseconds_and_nan_in_the_models_order():
    days = pd.to_datetime(["1970-01-02", "1970-01-03"])
    model = DecisionTreeRegressor().fit(pd.DataFrame({"kind": ["b", "a"], "on": [True, False], "day": days}), [0, 1])
    X = pd.DataFrame({"day": [*days, None], "other": 0, "on": [False, True, True], "kind": ["b", None, "new"]})
    for table in (X, pl.from_pandas(X)):
        np.testing.assert_array_equal(encode(model, table), [[1, 0, 864e8], [np.nan, 1, 1728e8], [np.nan, 1, np.nan]])


def test_encode_copies_a_matrix_into_float64():
    X, score = numeric(20)
    model = DecisionTreeRegressor().fit(X, score)
    for table in (X, X.astype(float), np.asfortranarray(X), sparse.csc_matrix(X)):
        encoded = encode(model, table)
        assert (encoded.dtype, encoded.flags.c_contiguous, encoded.flags.owndata) == (np.float64, True, True)
        assert encoded.tolist() == X.tolist()


def test_leaves_keep_their_numbers_and_nodes_their_weights():
    X, score = mixed(100)
    model = small(FORESTS[0]).fit(X, target_for(FORESTS[0], score))
    exported = to_treelite(model)
    np.testing.assert_array_equal(treelite.gtil.predict_leaf(exported, encode(model, X)), model.apply(X))
    for number, estimator in enumerate(model.estimators_):
        weights = exported.get_tree_accessor(number).get_field("sum_hess")
        np.testing.assert_array_equal(weights, estimator.tree_.weighted_n_node_samples)


def test_a_boosters_margins_are_the_models_to_the_bit():
    X, score = mixed(100)
    model = small(BOOSTERS[0]).fit(X, target_for(BOOSTERS[0], score))
    margins = treelite.gtil.predict(to_treelite(model), encode(model, X), pred_margin=True)
    np.testing.assert_array_equal(margins[:, 0], model.decision_function(X))


def test_it_carries_its_columns_categories_and_classes():
    X, score = mixed(50)
    model = small(FORESTS[0]).fit(X, np.where(score > 1, "high", "low"))
    attributes = to_treelite(model).attributes
    assert attributes["classes"] == ["high", "low"]
    assert [(c["name"], c["categories"]) for c in attributes["columns"]] == list(zip(X, model.categories_, strict=True))


def test_a_wide_split_is_no_long_chain():
    codes = np.arange(400) % 200
    model = DecisionTreeRegressor(categorical_split="multiway", categorical_features=[0]).fit(codes[:, None], codes)
    assert model.get_n_leaves() == 200
    assert to_treelite(model).get_tree_depth()[0] <= 20
