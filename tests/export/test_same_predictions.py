"""Every export of every estimator predicts what the model predicts."""

import functools
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from export.runtimes import DATABASES, RUNTIMES, assert_predicts_alike, probes
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BOOSTERS, FORESTS, LOSSES, QUINLAN, TREES, boosting_problem, mixed, numeric, small, target_for

from arraytree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor

ALL = TREES + QUINLAN + FORESTS + BOOSTERS
CODES = ["whole", "real", "switch"]
every_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


def rich(rows, seed=0):
    """Categories of every type, infinities, a column that matters only by its gaps, and one that is all gaps."""
    X, score = mixed(rows, seed, categories=20)
    rng = np.random.default_rng(seed)
    X = X.drop(columns=["c", "d"]).assign(
        whole=rng.integers(-2, 3, rows) * 1_001,
        real=rng.choice([0.1, 0.0, -2.5, np.inf, np.nan], rows),
        switch=rng.random(rows) < 0.5,
        wild=rng.choice([-np.inf, -1e308, 5e-324, 1e-300, 1e308, np.inf, np.nan], rows),
        gaps=np.where(rng.random(rows) < 0.3, np.nan, 1.0),
        empty=np.nan,
    )
    signs = [X.whole == 1_001, X.real == 0.1, X.switch, X.flag, X.wild < -1e308, X.wild > 1e-310, X.gaps.isna()]
    return X, score + 1.5 * np.sum(signs, axis=0)


def check(runtime, model, X):
    """On the rows near the model's splits. C4.5 gets only rows that it would not divide."""
    if isinstance(model, C45Classifier):
        rows = probes(model, X, unknown=False)
        leaves_reached = model.decision_path(rows)[:, model.tree_.leaves()].sum(axis=1)
        assert_predicts_alike(
            runtime, model, rows[np.ravel(leaves_reached) == 1].reset_index(drop=True), assume_known=True
        )
    else:
        assert_predicts_alike(runtime, model, probes(model, X))


@functools.cache
def fitted(kind, **parameters):
    X, score = rich(120)
    parameters |= {"min_samples_leaf": 1 if kind in QUINLAN else 3, "categorical_features": CODES}
    return small(kind, 3, **parameters).fit(X, target_for(kind, score)), X


@every_runtime
@pytest.mark.parametrize("kind", ALL)
def test_every_estimator(runtime, kind):
    check(runtime, *fitted(kind, **({"max_leaf_nodes": 6} if kind in BOOSTERS else {})))


@every_runtime
@pytest.mark.parametrize("kind", BOOSTERS[:2])
def test_mixed_trees_with_empty_leaves(runtime, kind):
    X, score = mixed(120)
    model = small(kind, 2, grow_policy="mixed", path_smooth=9, random_strength=2).fit(X, target_for(kind, score))
    assert min(tree.n_node_samples.min() for tree in model._trees()) == 0
    check(runtime, model, X)


@every_runtime
@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("split", ["one_vs_rest", "multiway"])
def test_other_splits_on_categories(runtime, kind, split):
    X, score = rich(150, 1)
    check(runtime, kind(categorical_split=split, categorical_features=CODES).fit(X, target_for(kind, score)), X)


@every_runtime
@pytest.mark.parametrize("kind", [FORESTS[0], FORESTS[3], BOOSTERS[0]])
def test_a_tree_taken_from_an_ensemble(runtime, kind):
    model, X = fitted(kind)
    check(runtime, np.ravel(model.estimators_)[1], X)


@every_runtime
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(runtime, loss):
    X, score = numeric(80)
    kind, name, y = boosting_problem(loss, score)
    assert_predicts_alike(runtime, small(kind, 2, loss=name).fit(X, y), X)


@pytest.mark.parametrize("runtime", ["onnx", *DATABASES])
def test_a_huge_margin_is_clipped_as_in_the_model(runtime):
    X = np.array([[0.0], [1.0]])
    model = small(BOOSTERS[1], 1, loss="poisson", min_samples_leaf=1).fit(X, [1, 9])
    model._model.learning_rates = [1e4]
    np.testing.assert_allclose(RUNTIMES[runtime](model, X)[0], model.predict(X), rtol=1e-12)
    assert np.log(model.predict(X)).round().tolist() == [-600, 300]


@every_runtime
def test_a_booster_that_changed_its_rate_gained_categories_and_lost_rounds(runtime):
    X, score = mixed(100)
    y = target_for(BOOSTERS[0], score)
    model = small(BOOSTERS[0], 2, warm_start=True, max_leaf_nodes=4).fit(X.assign(kind=X.kind.replace("k1", "k2")), y)
    model.set_params(n_estimators=5, learning_rate=0.7).fit(X, y)
    model.estimators_ = model.estimators_[:4]
    check(runtime, model, X)


@every_runtime
@pytest.mark.parametrize("kind", [*TREES, C45Classifier, *FORESTS[:2], *BOOSTERS[:2]])
def test_no_split_and_one_class(runtime, kind):
    X, score = mixed(30)
    assert_predicts_alike(runtime, small(kind, 2).fit(X, np.full(30, 7)), X)
    assert_predicts_alike(runtime, small(kind, 2).fit(X.iloc[[0] * 30], target_for(kind, score)), X)


@every_runtime
def test_trees_with_and_without_splits_in_one_forest(runtime):
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 0, 0, 1]
    for kind in FORESTS[:2]:
        model = small(kind, 12).fit(X, y)
        assert {tree.get_n_leaves() for tree in model.estimators_} == {1, 2}
        assert_predicts_alike(runtime, model, X)


@every_runtime
def test_ties_between_classes_go_as_in_the_model(runtime):
    """Thirds and sevenths add up to ties that another order of the trees would break."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (400, 4)).astype(float)
    model = small(FORESTS[0], 90, max_samples=4, min_samples_leaf=2).fit(X, rng.integers(0, 3, 400))
    assert_predicts_alike(runtime, model, X)
    tied = small(TREES[0]).fit([[0], [0], [1], [1], [1], [1]], list("cbabba"))
    assert_predicts_alike(runtime, tied, np.array([[0.0], [1.0]]))
    even = small(BOOSTERS[0]).fit([[0], [0]], ["no", "yes"])
    assert_predicts_alike(runtime, even, np.zeros((1, 1)))


@every_runtime
def test_c45_takes_probabilities_within_its_margin_as_tied(runtime):
    model = C45Classifier().fit([[0], [0]], ["a", "b"], [1, 1 + 1e-9])
    assert model.predict([[0]]) != model.classes_[model.predict_proba([[0]]).argmax()]
    assert_predicts_alike(runtime, model, np.zeros((1, 1)))


@every_runtime
def test_c45_is_refused_unless_rows_are_known_and_then_others_take_the_heaviest_branch(runtime):
    model, X = fitted(C45Classifier)
    with pytest.raises(ValueError, match=r"C4\.5 divides a row.*assume_known=True"):
        RUNTIMES[runtime](model, X)
    rows = probes(model, X)
    _, probabilities = RUNTIMES[runtime](model, rows, assume_known=True)
    np.testing.assert_array_equal(probabilities, model.tree_.value[model.apply(rows), 0])


@every_runtime
def test_subtrees_that_differ_only_in_where_missing_values_go(runtime):
    rows = [(kind, x, float(x > 0)) for kind in "abcdef" for x in (0, 1)]
    rows += [(kind, np.nan, float(kind in "bdf")) for kind in "abcdef"]
    table = pd.DataFrame(rows, columns=["kind", "x", "y"])
    table["y"] += 10 * table.kind.map(dict(zip("abcdef", [1, 0, 0, 2, 2, 3], strict=True)))
    X = table[["kind", "x"]]
    check(runtime, DecisionTreeRegressor(categorical_split="multiway").fit(X, table.y), X)


@every_runtime
def test_a_tree_of_1500_levels(runtime):
    X = pd.DataFrame({"x": np.arange(1_501.0)})
    model = DecisionTreeClassifier().fit(X, np.arange(1_501) % 2)
    assert model.get_depth() == 1_500 > sys.getrecursionlimit()
    rows = X[::50] if runtime == "json" else pd.concat([X, X + 0.5], ignore_index=True)
    assert_predicts_alike(runtime, model, rows)


@every_runtime
@pytest.mark.parametrize("split", ["subset", "multiway"])
def test_hundreds_of_categories(runtime, split):
    codes = np.arange(1_200) % 600
    X = pd.DataFrame({"code": [f"c{code}" for code in codes]})
    model = DecisionTreeRegressor(categorical_split=split).fit(X, codes * 7 % 5)
    assert_predicts_alike(runtime, model, pd.DataFrame({"code": [*X.code[:600], None, "new"]}))


@every_runtime
def test_integer_categories_that_floats_would_confuse(runtime):
    codes = [2**53, 2**53 + 1, -(2**63), 2**63 - 1, -1]
    model = DecisionTreeRegressor(categorical_features=[0]).fit(pa.table({"id": codes}), [1, 20, 300, 4_000, 50_000])
    assert_predicts_alike(runtime, model, pa.table({"id": [*codes, 2**53 + 2, 2**63 - 2, None]}))


@every_runtime
def test_a_column_that_was_left_out_and_one_without_categories(runtime):
    X, score = mixed(100)
    X["key"], X["nothing"] = [f"k{n}" for n in range(100)], pd.Series([None] * 100, dtype="string")
    with pytest.warns(UserWarning, match="is left out"):
        model = DecisionTreeRegressor(max_depth=3).fit(X, score)
    assert_predicts_alike(runtime, model, X)


MOMENTS = {
    "timestamp": (pa.timestamp("us"), 1_709_164_799_999_990),
    "before 1970": (pa.timestamp("us"), -86_400_000_010),
    "nanoseconds": (pa.timestamp("ns"), 86_399_999_999_990),
    "with a zone": (pa.timestamp("us", "Asia/Kolkata"), 1_709_164_799_999_990),
    "seconds": (pa.timestamp("s"), 1_709_164_790),
    "date": (pa.date32(), 19_770),
    "time": (pa.time64("us"), 43_199_999_990),
    "duration": (pa.duration("us"), -10),
}


@every_runtime
@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("as_categories", [None, [0]])
def test_dates_times_and_durations_to_the_last_tick(runtime, moment, as_categories):
    kind, first = MOMENTS[moment]
    if (runtime, moment) == ("postgres", "nanoseconds"):
        pytest.skip("PostgreSQL's timestamps have no nanoseconds")

    def table(ticks):
        return pa.table({"when": pa.array(ticks, pa.int32() if moment == "date" else pa.int64()).cast(kind)})

    model = DecisionTreeRegressor(categorical_features=as_categories)
    model.fit(table([*range(first, first + 20, 2), None]), np.arange(11) ** 2)
    options = {"own_dialect": True} if runtime in DATABASES else {}
    assert_predicts_alike(runtime, model, table([*range(first - 1, first + 21), None]), **options)


AWKWARD = [
    "",
    " ",
    "'",
    "''",
    '"',
    "a'); DROP TABLE data; --",
    "\\",
    "a\nb",
    "a\r\nb",
    "A",
    "a",
    "a ",
    "é",
    "😀",
    "007",
]
AWKWARD += ["7", "None", "nan", "NULL", "?", ",0,", "%", "\u00a0"]


@every_runtime
@pytest.mark.filterwarnings("ignore:y has more classes", "ignore:.*looks like an ID")
@pytest.mark.parametrize("more", [[], ["\0", "a\0", "a\0b"]], ids=["plain", "with NUL"])
def test_any_text_stays_text(runtime, more):
    if more and runtime == "postgres":
        pytest.skip("PostgreSQL's text holds no NUL; see test_postgres.py")
    values = AWKWARD + more
    names = ['the "kind"', "it's\na -- name", "select", "label", "step1", "c0", "constant_0"]
    table = pa.table({name: np.roll(np.array(values, object), shift) for shift, name in enumerate(names)})
    model = small(FORESTS[0], 5, bootstrap=False, max_features=1).fit(table, np.array(values, object))
    rows = pa.table({name: [*table[name].to_pylist(), None, "unseen"] for name in names})
    assert_predicts_alike(runtime, model, rows, **({"own_dialect": True} if more and runtime in DATABASES else {}))


@pytest.mark.parametrize("runtime", sorted(RUNTIMES.keys() - {"treelite"}))
@pytest.mark.parametrize(
    ("labels", "as_text"),
    [
        ([False, True], None),
        ([-(2**63), 2**63 - 1], None),
        (np.array([1, 200], np.uint8), None),
        ([-1.0, 3.0], None),
        (np.array([1, 2], object), None),
        (np.array([b"a", b"b"]), ["a", "b"]),
        (np.array([1, 2**64 - 1], np.uint64), ["1", "18446744073709551615"]),
        (np.array(["2020-01-01", "2021-06-30"], "M8[D]"), ["2020-01-01", "2021-06-30"]),
    ],
)
def test_labels_keep_their_values_or_become_text(runtime, labels, as_text):
    X = np.array([[0.0], [1.0]])
    model = DecisionTreeClassifier().fit(X, labels)
    found, expected = np.array(RUNTIMES[runtime](model, X)[0], object).tolist(), as_text or model.predict(X).tolist()
    assert found == expected
    assert type(found[0]) is type(expected[0]) or (runtime, type(expected[0])) == ("sqlite", bool)


@st.composite
def problems(draw):
    rows = draw(st.integers(2, 24))

    def cells(values):
        return draw(
            st.lists(st.sampled_from(draw(st.lists(values, min_size=2, max_size=8))), min_size=rows, max_size=rows)
        )

    numbers = {name: pd.Series(cells(st.floats()), dtype=float) for name in "uv"}
    text = pd.Series(["a", *cells(st.none() | st.text(max_size=3))[1:]], dtype=object)
    kind = draw(st.sampled_from(ALL))
    parameters = (
        {"categorical_split": draw(st.sampled_from(["subset", "one_vs_rest", "multiway"]))} if kind in TREES else {}
    )
    X, y = pd.DataFrame(numbers | {"text": text}), draw(st.lists(st.integers(0, 3), min_size=rows, max_size=rows))
    return small(kind, 2, min_samples_leaf=1, **parameters).fit(X, y), X


@settings(max_examples=30)
@given(problems())
def test_any_small_table(problem):
    model, X = problem
    if isinstance(model, C45Classifier):
        X = X.fillna({"u": 0.0, "v": 0.0, "text": "a"})
    for runtime in RUNTIMES:
        if runtime != "postgres" or not any("\0" in text for text in X.text.dropna()):
            check(runtime, model, X)


@every_runtime
def test_marked_numbers_and_float32_categories(runtime):
    X = pd.DataFrame({"v": [1, 2, 8, np.nan] * 2, "rate": pd.Categorical([0.1] * 4 + [0.2] * 4)})
    model = DecisionTreeRegressor().fit(X, np.arange(8.0))
    model._schema.missing_marks.append("-999")
    written = X.assign(v=X.v.fillna(-999), rate=X.rate.astype(np.float32))
    assert model.predict(written).tolist() == list(range(8))
    assert_predicts_alike(runtime, model, written)


@every_runtime
@pytest.mark.parametrize("kind", [FORESTS[1], BOOSTERS[1]])
def test_constrained_ordered_categories(runtime, kind):
    X, score = mixed(150)
    X["few"] = pd.Categorical.from_codes(X.few - 1, list("zxy"), ordered=True)
    model = small(kind, monotonic_cst={"few": 1}, max_depth=4).fit(X, score + 2 * X.few.cat.codes)
    assert model.feature_importances_[4] > 0.1
    assert_predicts_alike(runtime, model, X)
