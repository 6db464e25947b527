"""A fit on a cluster gives the bytes of one in memory."""

import copy
from datetime import date
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import cut, sorted_problem
from samples import (
    BOOSTERS,
    EVERY,
    FORESTS,
    LOSSES,
    TREES,
    boosting_problem,
    drifting,
    mixed,
    model_bytes,
    numeric,
    small,
    target_for,
)

from arraytree import C45Classifier
from arraytree.cluster import grower

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*never out of bag", "ignore:.*together weigh less")]


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("kind", EVERY)
def test_every_estimator(same, use_workers, kind, workers):
    use_workers(workers)
    same(small(kind, 3, max_depth=5, max_bins=40), *sorted_problem(kind))


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("kind", FORESTS)
def test_forests_by_rows(same, use_workers, by_rows, kind, workers):
    use_workers(workers)
    same(small(kind, 3, bootstrap=True, oob_score=True), *sorted_problem(kind))


WEIGHTS = {
    "whole": lambda rng, X: rng.integers(0, 4, len(X)),
    "real": lambda rng, X: rng.random(len(X)),
    "far apart": lambda rng, X: np.where(X.a > 0, 1e12, rng.random(len(X))),
}


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("kind", [*TREES, *FORESTS[:2], *BOOSTERS[:2]])
def test_weights(same, by_rows, kind, weights):
    X, y = sorted_problem(kind)
    same(small(kind, 2, max_bins=40), X, y, weights(np.random.default_rng(0), X))


OPTIONS = [
    small(TREES[0], criterion="entropy", max_leaf_nodes=9, class_weight="balanced"),
    small(TREES[1], max_leaf_nodes=14, min_samples_leaf=7, splitter="random"),
    small(TREES[1], monotonic_cst={"c": 1, "a": -1}, min_impurity_decrease=0.002),
    small(TREES[0], max_features=1, min_samples_split=9, min_weight_fraction_leaf=0.01, ccp_alpha=0.003),
    small(TREES[1], ccp_alpha="cv", cv=2, max_depth=3),
    small(FORESTS[0], class_weight="balanced_subsample", max_samples=150, max_features=1),
    small(FORESTS[1], max_leaf_nodes=6, max_features=2, categorical_features=["few"]),
    small(BOOSTERS[0], subsample=0.02, colsample_bytree=0.5, max_features=1, min_samples_leaf=1),
    small(BOOSTERS[1], monotonic_cst={"c": 1}, max_leaf_nodes=7, l1_regularization=0.5, min_child_weight=9),
    small(BOOSTERS[0], 12, learning_rate=1, l2_regularization=0, min_samples_leaf=1, min_child_weight=0),
    small(BOOSTERS[2], 5, early_stopping=True, scoring="accuracy", validation_fraction=2),
    small(BOOSTERS[1], "auto", learning_rate=1, max_depth=2),
    small(BOOSTERS[0], grow_policy="mixed", random_strength=2, path_smooth=9, subsample=0.7, max_features=3),
    small(BOOSTERS[1], grow_policy="symmetric", max_depth=8, colsample_bytree=0.8, monotonic_cst={"c": 1}),
]


@pytest.mark.parametrize("model", OPTIONS, ids=range(len(OPTIONS)))
def test_options_by_rows(same, by_rows, model):
    same(model.set_params(max_bins=40), *sorted_problem(type(model)))


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(same, loss):
    X, score = mixed(300)
    kind, name, y = boosting_problem(loss, score)
    same(small(kind, 2, loss=name, subsample=0.7, max_depth=3), X, y)


@pytest.mark.parametrize("kind", [TREES[1], BOOSTERS[1]])
def test_nodes_that_are_requantised(same, kind):
    X, y = numeric(300)
    y[[5, 200]] = 1e15, -1e7
    same(small(kind, 2, max_depth=7, min_samples_leaf=1, max_bins=200), X, y)


@pytest.mark.parametrize("kind", [TREES[0], FORESTS[1], BOOSTERS[0]])
def test_levels_that_take_several_requests(same, by_rows, monkeypatch, kind):
    monkeypatch.setattr(grower, "REPLY_BYTES", 300)
    same(small(kind, 2, max_depth=4, max_bins=40), *sorted_problem(kind))


@pytest.mark.parametrize("kind", [TREES[1], FORESTS[0], BOOSTERS[0]])
def test_a_table_past_a_sample_and_a_bootstraps_block(same, by_rows, kind):
    X, score = numeric(130_000)
    X[::999, 3], X[:, 4] = np.nan, np.where(X[:, 4] > 3.5, X[:, 4], 0)
    weights = np.random.default_rng(0).integers(0, 9, len(X)) / 2 if kind in FORESTS else None
    same(small(kind, 2, max_depth=6), X, target_for(kind, score), weights)


@pytest.mark.parametrize("kind", [TREES[0], FORESTS[1], BOOSTERS[0]])
def test_fewer_rows_than_workers(same, by_rows, kind):
    same(small(kind, 2, min_samples_leaf=1, max_bins=9), np.array([[0.0, 1], [1, 1]]), np.array([0, 1]))


@pytest.mark.parametrize(
    "model",
    [TREES[0](categorical_split="multiway"), TREES[1](min_impurity_split=0.3), C45Classifier(ccp_alpha="cv", cv=2)],
)
def test_textbook_trees_grow_on_one_worker(same, model):
    same(model.set_params(max_bins=40), *sorted_problem(type(model)))


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_a_warm_start_with_validation_rows_from_either_side(client, loss):
    (X, y), (held, y_held), models = mixed(300), mixed(100, 1), []
    for rows, given in ((X, held), (cut(X), held), (cut(X), cut(held))):
        model = small(BOOSTERS[1], 2, loss=loss, warm_start=True).fit(X, y).set_params(n_estimators=4)
        models.append(
            (model_bytes(model.fit(rows, y, X_val=given, y_val=y_held)), model.validation_score_[2:].tolist())
        )
    assert models[1:] == models[:1] * 2
    assert client.direct_to_workers is None, "the user's client is left as it was"


def test_columns_by_name_and_the_users_own_partitions_stay(client):
    X, y = sorted_problem(TREES[0])
    frame = client.persist(dd.from_pandas(X.assign(label=y.astype(str), w=2).reset_index(drop=True), npartitions=4))
    model = small(TREES[0], max_bins=40).fit(frame, "label", "w")
    assert model_bytes(model) == model_bytes(small(TREES[0], max_bins=40).fit(X, y, np.full(400, 2)))
    assert (list(model.feature_names_in_), model.score(frame, "label"), len(frame.compute())) == (list(X), 1, 400)
    client.cancel(frame)


@pytest.mark.parametrize("kind", [FORESTS[0], TREES[1], BOOSTERS[0]])
def test_predictions_are_lazy(client, kind):
    (X, score), (numbers, _) = mixed(100), numeric(100)
    y = target_for(kind, score)
    for table in (X.set_axis(range(500, 600)), numbers):
        model = small(kind).fit(table, y.astype(str) if kind is FORESTS[0] else y)
        for method in {"predict", "predict_proba", "decision_function", "apply"} & set(dir(model)):
            lazy, expected = getattr(model, method)(cut(table)), getattr(model, method)(table)
            found = lazy.compute()
            assert np.asarray(found).ravel().tolist() == expected.ravel().tolist()
            assert lazy.shape == expected.shape if table is numbers else found.index.equals(table.index)
    model.predict(cut(numbers).map_blocks(lambda _: 1 / 0, meta=numbers[:0]))  # nothing is computed yet


@pytest.mark.parametrize("kind", [FORESTS[0], C45Classifier, BOOSTERS[1]])
def test_lazy_predictions_are_the_same_on_every_device(device, kind):
    for table, score in (mixed(60), numeric(60)):
        reference = small(kind, 2, max_depth=3, device="cpu", n_jobs=1).fit(table, target_for(kind, score))
        model = copy.copy(reference).set_params(device=device, n_jobs=2)
        for method in sorted({"predict", "predict_proba", "apply"} & set(dir(model))):
            found = getattr(model, method)(cut(table)).compute(scheduler="synchronous")  # where the emulated card is
            assert np.asarray(found).tobytes() == getattr(reference, method)(table).tobytes()


def test_mistakes_are_named(client):
    X, y = sorted_problem(TREES[0])
    other_type = dd.from_delayed(
        [dask.delayed(pd.DataFrame({"x": v})) for v in ([1], ["a"])], {"x": int}, verify_meta=False
    )
    for table, target, message in (
        (cut(X), cut(y[1:]), "X has 400 rows, but y has 399"),
        (cut(X[:0]), y[:0], "0 sample"),
        (cut(X), "price", "y names the column 'price'"),
        (cut(X), cut(pd.Series(y, X.index)).map_partitions(lambda partition: partition[::-1]), "different orders"),
        (other_type, [0, 1], "'x' is a .* in one batch of X"),
    ):
        with pytest.raises(ValueError, match=message):
            TREES[0]().fit(table, target)


def test_lazy_text_labels_can_be_written_to_parquet(tmp_path):
    X, labels = pd.DataFrame({"x": range(6)}), list("aaabbb")
    with dask.config.set(scheduler="synchronous"):
        C45Classifier().fit(X, labels).predict(dd.from_pandas(X, 2)).to_frame().to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["predict"].tolist() == labels


def test_columns_of_objects_mean_what_they_do_in_memory(client):
    rng = np.random.default_rng(0)
    days, cents, flags = rng.integers(1, 29, 200), rng.integers(0, 9, 200), rng.choice([True, False, None], 200)
    X = pd.DataFrame(
        {"day": [date(2024, 2, day) for day in days], "price": map(Decimal, cents.tolist()), "flag": flags}
    )
    y = days + cents + (flags == True)  # noqa: E712 (among objects)
    frame, expected = dd.from_pandas(X.assign(y=y), 3), TREES[1]().fit(X, y)
    for table, target in (
        (frame.query("y > 0").astype({"y": float}), "y"),
        (frame.drop(columns="y"), frame.y.fillna(0)),
        (cut(X), y),
    ):
        assert model_bytes(TREES[1]().fit(table, target)) == model_bytes(expected)
    assert expected.predict(frame).compute().tolist() == expected.predict(X).tolist()
    as_text = TREES[1]().fit(frame[frame.flag == "True"], "y")
    assert as_text.tree_.n_node_samples[0] == np.count_nonzero(flags)


def test_runs_copies_and_identifiers_go_by_the_whole_table(same):
    X, y = drifting(300)
    X = pd.DataFrame(X).add_prefix("x").assign(key=[f"k{n}" for n in range(300)], text=lambda X: X.x0.map(repr))
    X, y = pd.concat([X] * 2, ignore_index=True), np.tile(y, 2)
    for model in (small(BOOSTERS[1], 9, n_iter_no_change=2, max_depth=2), small(TREES[1], ccp_alpha="cv", cv=2)):
        with pytest.warns(UserWarning, match="'key' looks like an ID"):
            assert same(model, X, y).categories_ == [None] * 6


def test_an_ordered_categorical_keeps_its_order(same):
    X, y = mixed(200)
    X["few"] = pd.Categorical.from_codes(X.few, list("zxwyv"), ordered=True)
    assert same(small(BOOSTERS[1], monotonic_cst={"few": 1}), X, y + X.few.cat.codes.to_numpy()).categories_[4] == list(
        "zxwyv"
    )
