"""Held-out rows have no copy and no neighbour among the training rows, and sorted tables lose nothing by that."""

import numpy as np
import pandas as pd
import pytest
from samples import BOOSTERS, TREES, drifting, fitted, numeric, shared_file
from sklearn.metrics import log_loss, mean_pinball_loss, r2_score

import arraytree
from arraytree.kernels import contract

Classifier, Regressor = BOOSTERS[:2]


def groups_of(X, y, kind=Regressor):
    found = []
    model = kind(n_estimators=1)
    model._report_groups = found.append
    model.fit(X, y)
    return found[0]


def noisy_classes(rows, seed=0):
    X, score = numeric(rows, seed=seed)
    return X, score + 1.3 * np.random.default_rng(seed + 100).standard_normal(rows) > 0


def stores(count, days, seed=0):
    """Sorted by store and then by day, with an effect for each store and a season that all share."""
    rng = np.random.default_rng(seed)
    store, day = np.divmod(np.arange(count * days), days)
    X = pd.DataFrame({"store": store, "day": day, "price": rng.standard_normal(count * days)})
    truth = 2 * rng.standard_normal(count)[store] + np.sin(day / 6) + X.price.to_numpy() / 2
    return X, truth, truth + 0.5 * rng.standard_normal(len(X))


def test_quantiles_of_a_time_series_cover_its_later_rows():
    X = pd.read_parquet(shared_file("tasks/electricity.parquet"))
    y = X.pop("target").to_numpy()
    ends, later = {}, y[42_500:]
    for alpha in (0.05, 0.95):
        model = Regressor(loss="quantile", alpha=alpha, random_state=0).fit(X[:35_000], y[:35_000])
        ends[alpha], constant = model.predict(X[42_500:]), np.full(len(later), np.quantile(y[:35_000], alpha))
        assert mean_pinball_loss(later, ends[alpha], alpha=alpha) < mean_pinball_loss(later, constant, alpha=alpha) / 2
    assert 0.85 <= np.mean((ends[0.05] <= later) & (later <= ends[0.95])) <= 0.98


@pytest.mark.parametrize("kind", BOOSTERS[:2])
def test_drifting_rows_are_not_learnt_by_heart(kind):
    X, y = drifting(100_000)
    y = y > 0 if kind is Classifier else y
    shuffled = np.random.default_rng(0).permutation(5_000)
    ordered, leaking = (kind(random_state=0).fit(X[rows], y[rows]) for rows in (np.arange(5_000), shuffled))
    assert ordered.n_estimators_ < leaking.n_estimators_ / 4
    assert ordered.score(X[5_000:], y[5_000:]) > leaking.score(X[5_000:], y[5_000:])


def test_one_series_is_held_out_in_five_runs_and_folded_in_runs():
    groups = groups_of(*drifting(2_500))
    assert groups.hold_out(0.2, 0).tolist() == [row for row in range(2_500) if row // 100 % 5 == 4]
    assert groups.folds(10, 0).tolist() == [row // 50 % 10 for row in range(2_500)]
    assert groups.latest(0.2).tolist() == list(range(2_000, 2_500))


def test_interleaved_series_are_held_out_by_time():
    parts = [drifting(600, seed) for seed in range(12)]
    X, y = (np.stack(own, axis=1).reshape(7_200, -1).squeeze() for own in zip(*parts, strict=True))
    assert groups_of(X, y).series.tolist() == [0]


@pytest.mark.parametrize("encode", ["int64", "category", "one-hot"])
def test_every_store_keeps_rows_to_train_on(encode):
    X, truth, y = stores(60, 80)
    store = X.store
    X = pd.get_dummies(X, columns=["store"]) if encode == "one-hot" else X.astype({"store": encode})
    assert store[groups_of(X, y).hold_out(0.2, 0)].value_counts().max() <= 30
    assert r2_score(truth, Regressor(random_state=0).fit(X, y).predict(X)) > 0.97


@pytest.mark.parametrize("key", ["target", "class", "fast", "level", "level and target"])
def test_a_table_that_is_merely_sorted_is_no_time_series(key):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((4_000, 2)), columns=["fast", "other"])
    X["level"] = rng.integers(0, 200, len(X))
    y = 2 * np.sin(20 * X.fast) + X.other + 2 * rng.standard_normal(200)[X.level]
    classes = (y > 0).astype(int) + (y > 2)
    keys = {"target": [y], "class": [classes], "level and target": [y, X.level]}.get(key) or [X[key]]
    rows = np.lexsort(keys)
    kind, y = (Classifier, classes) if key == "class" else (Regressor, y)
    assert groups_of(X.iloc[rows], y.iloc[rows], kind).series is None


@pytest.mark.parametrize("layout", ["adjacent", "appended", "shuffled"])
def test_repeated_rows_choose_about_the_rounds_of_one_copy(layout):
    X, y = noisy_classes(1_500)
    rows = np.arange(1_500).repeat(3) if layout == "adjacent" else np.tile(np.arange(1_500), 3)
    rows = np.random.default_rng(0).permutation(rows) if layout == "shuffled" else rows
    once, thrice = (Classifier(random_state=0).fit(X[own], y[own]) for own in (slice(None), rows))
    X_new, y_new = noisy_classes(5_000, 1)
    assert log_loss(y_new, thrice.predict_proba(X_new)) < log_loss(y_new, once.predict_proba(X_new)) + 0.04
    held = groups_of(X[rows], y[rows], Classifier).hold_out(0.2, 0)
    assert set(np.bincount(rows[held]).tolist()) == {0, 3}


def test_copies_fool_neither_early_stopping_nor_pruning():
    X, y = noisy_classes(1_000)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    assert BOOSTERS[2](early_stopping=True, max_iter=300, random_state=0).fit(X, y).n_iter_ < 40
    assert TREES[0](ccp_alpha="cv").fit(X, y).get_n_leaves() < 30


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("flags", [3, 6])
def test_a_table_of_few_distinct_rows_is_learnt_in_full(flags, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (4_000, flags))
    truth = X.sum(axis=1) % 2 if flags == 3 else rng.integers(0, 2, 2**flags)[X @ 2 ** np.arange(flags)]
    y = truth ^ (rng.random(len(X)) < noise)
    for model in (Classifier(random_state=0), TREES[0](ccp_alpha="cv")):
        assert model.fit(X, y).score(X, truth) == 1


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("classes", [False, True])
def test_a_price_list_is_learnt_in_full(balanced, classes):
    rng = np.random.default_rng(0)
    item = np.arange(4_500) % 300 if balanced else rng.integers(0, 300, 4_500)
    X, y = pd.DataFrame({"item": pd.Categorical(item)}), rng.random(300)[item]
    model, y = (Classifier(random_state=0), y > 0.5) if classes else (TREES[1](ccp_alpha="cv", cv=3), y)
    assert model.fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("repeats", [(3, 3), (1, 4)])
def test_copies_are_found_among_rows_that_are_equal_by_nature(repeats):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (2_000, 10)), rng.integers(0, 2, 2_000)
    rows = np.arange(2_000).repeat(np.take(repeats, y))
    held = np.bincount(rows[groups_of(X[rows], y[rows], Classifier).hold_out(0.2, 0)], minlength=2_000)
    assert 0.15 < np.mean(held > 0) < 0.25
    assert ((held == 0) | (held == np.take(repeats, y))).all()


def test_a_few_rows_that_were_oversampled_stay_together():
    X, y = numeric(1_000)[0], np.arange(1_000) < 12
    rows = np.r_[np.arange(1_000), np.random.default_rng(0).integers(0, 12, 976)]
    assert groups_of(X[rows], y[rows], Classifier).originals == 1_000


@pytest.mark.parametrize("clock", [np.arange(2_000), 2020 + np.arange(2_000) / 365.25])
def test_a_clock_shows_time_order_where_only_the_target_drifts(clock):
    assert groups_of(np.c_[numeric(2_000)[0], clock], drifting(2_000)[1]).series.tolist() == [0]


def test_dates_in_order_are_enough():
    X, y = numeric(2_000)
    days = np.datetime64("2024-01-01") + np.sort(np.random.default_rng(0).integers(0, 40, 2_000))
    assert groups_of(pd.DataFrame({"x": X[:, 2], "day": days}), y).series.tolist() == [0]


def test_a_table_in_the_order_of_its_regions_is_no_time_series():
    X = pd.read_parquet(shared_file("real/california.parquet"))
    y = X.pop("target")
    assert groups_of(X, y).series is None


def test_levels_with_columns_of_their_own_are_not_copies():
    rng = np.random.default_rng(0)
    traits, level = rng.standard_normal((200, 5)), rng.integers(0, 200, 6_000)
    y = rng.random(len(level)) < rng.choice([0.1, 0.9], 200)[level]
    assert groups_of(traits[level], y, Classifier).owners is None


def test_runs_and_copies_are_the_same_on_every_device_and_from_bins(device, monkeypatch):
    monkeypatch.setattr(contract, "CHUNK_BINS", 1_000)
    X, y = (values.repeat(2, axis=0) for values in drifting(400))
    groups = groups_of(X, y)
    assert (groups.originals, groups.series.tolist()) == (400, [0])
    model = Regressor(n_estimators=8, n_iter_no_change=2, max_depth=2, random_state=0)
    expected = fitted(model, device, X, y).validation_score_
    assert model.fit(arraytree.bin_table(model, X), y).validation_score_.tolist() == expected.tolist()
