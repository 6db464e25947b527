"""How the work reaches the card: waits, queued rounds, large nodes, and what overlaps."""

import re
import threading
from importlib import import_module
from itertools import pairwise

import gpu_budget
import numpy as np
import pytest
from cuda_emulator.counting import counted_launches
from device_fixtures import SMALL_TIERS
from samples import BOOSTERS, assert_same_as_cpu, mixed, model_bytes, numeric, small, target_for
from sklearn.base import clone

from arraytree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arraytree.data import tables
from arraytree.train import tree_batches


def rounds_of(card):
    """Each whole round's events, after the first's."""
    starts = [at for at, event in enumerate(card.events) if event == ("launch", "fill_gradients")]
    return [card.events[start:stop] for start, stop in pairwise(starts[1:])]


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5, "max_features": 2, "categorical_features": [2]}])
def test_a_round_takes_two_waits_and_moves_nothing_that_has_a_number_for_each_row(card, classes, settings):
    X, score = numeric(4_000, 3)
    X[:, 2] = X[:, 2] > 0
    model = small(BOOSTERS[0], 3, device="cuda", max_depth=2, max_bins=8, **settings)
    model.fit(X, target_for(BOOSTERS[0], score, classes))
    [events] = rounds_of(card)
    assert max(size for kind, size in events if kind != "launch") < len(X)
    assert re.fullmatch("lml+wumlwu", "".join(kind[0] for kind, _ in events))


@pytest.mark.parametrize("loss", ["log_loss", "huber"])
@pytest.mark.parametrize("way", ["queued", "by counters", "in batches", "level loop"])
def test_every_way_of_growing_a_round_gives_the_cpus_bytes(card, monkeypatch, loss, way):
    backend = import_module("arraytree.kernels.cuda.backend").CudaBackend
    if way == "by counters":
        monkeypatch.setattr(backend, "tuning", backend.tuning._replace(queued_bytes=0))
    if way == "in batches":
        monkeypatch.setattr(backend, "batch_bytes", lambda _: 2 * 300 * tree_batches.ENTRY_BYTES)
    if way == "level loop":
        monkeypatch.setattr("arraytree.kernels.cuda.grower.CudaGrower.grow", lambda *_: None)
    (X, score), kind = mixed(300), BOOSTERS[loss == "huber"]
    model = small(kind, 3, loss=loss, max_depth=4, max_bins=30, subsample=0.7, early_stopping=True)
    assert_same_as_cpu(model, "cuda", X, target_for(kind, score, 3))
    assert ("lay_out_trees" in card.amounts("launch")) == (way == "queued" or (way, loss) == ("in batches", "huber"))


def test_a_queued_round_in_which_a_large_node_draws_on_is_grown_again(card):
    X, score = numeric(200, 3)
    model = small(BOOSTERS[1], 3, max_depth=3, max_features=1, max_bins=20)
    assert_same_as_cpu(model, "cuda", np.c_[X, np.zeros((200, 9))], score)
    assert card.amounts("launch").count("lay_out_trees") == 1


def test_trees_that_outgrow_the_room_for_their_leaf_values(card, monkeypatch):
    monkeypatch.setattr("arraytree.kernels.cuda.prediction_cache.USUAL_NODES", 2)
    X, score = mixed(200)
    assert_same_as_cpu(small(BOOSTERS[1], 4, max_leaf_nodes=9, max_bins=20, early_stopping=True), "cuda", X, score)


def outlying(values):
    return np.r_[1e13, values[1:]]


@pytest.mark.filterwarnings("ignore:.*together weigh less")
@pytest.mark.parametrize("columns", [4, 40])
@pytest.mark.parametrize(
    ("model", "target", "weighted"),
    [
        (DecisionTreeRegressor(), outlying, False),
        (DecisionTreeRegressor(min_impurity_split=0.9), outlying, True),
        (DecisionTreeRegressor(max_leaf_nodes=6), np.asarray, True),
        (DecisionTreeClassifier(), np.sign, True),
        (ID3Classifier("gain_ratio"), np.sign, True),
        (small(RandomForestRegressor, 4, max_features=0.9), outlying, False),
        (small(BOOSTERS[1], 2, min_samples_leaf=1), outlying, False),
        (small(BOOSTERS[0], 2, min_samples_leaf=1, min_child_weight=1e-3), np.sign, True),
    ],
    ids=range(8),
)
def test_many_blocks_quantise_a_large_node_anew(card, model, target, weighted, columns):
    X, score = numeric(260, columns)
    X[0] = 9
    weights = outlying(np.abs(score) + 0.5) if weighted else None
    score[0], score[1] = (-1, 1) if weighted else score[:2]
    if weighted:
        X[1], weights[1] = -9, 1e13
    with counted_launches() as launches:
        assert_same_as_cpu(clone(model).set_params(max_depth=4, max_bins=None), "cuda", X, target(score), weights)
    assert any(launch.of("statistics").writes for launch in launches if launch.kernel == "build_histograms")
    sums = [launch for launch in launches if launch.kernel in ("sum_leaves", "build_histograms")]
    assert max(launch.of("statistics").most_items for launch in sums) <= SMALL_TIERS["chunk_rows"]


@pytest.mark.parametrize("lanes", [0, 1, 2, 8, 32])
@pytest.mark.parametrize("columns", [3, 11, 37])
def test_any_number_of_lanes_in_shared_memory(gpu, lanes, columns):
    gpu.tune(block_rows=40, row_threads=96, histogram_bytes=128 + lanes * 7 * 4 * 13)
    X, score = numeric(300, columns)
    assert_same_as_cpu(DecisionTreeRegressor(max_depth=3, max_bins=12), "cuda", X, score, np.abs(score))


def test_with_little_memory_only_the_largest_nodes_have_histograms(card):
    X, score = numeric(2_000, 6)
    model, sizes = DecisionTreeRegressor(max_depth=7, max_bins=255), []
    for card.memory in (1 << 30, 1_000_000):
        card.peak = 0
        assert_same_as_cpu(model, "cuda", X, score)
        sizes.append(card.peak)
    assert sizes[0] > card.memory > sizes[1]


def test_the_host_finishes_a_batch_of_trees_while_the_card_grows_the_next(card, monkeypatch):
    X, score = numeric(100)
    model = small(RandomForestClassifier, 6, max_depth=3, n_jobs=2)
    expected = model_bytes(clone(model).set_params(device="cpu").fit(X, score > 0))
    meeting, calls = threading.Barrier(2, timeout=30), {"_grow_batch": 0, "_finish_trees": 0}

    def meet(name, turns):
        function = getattr(tree_batches, name)

        def met(*arguments):
            calls[name] += 1
            if calls[name] in turns:
                meeting.wait()
            return function(*arguments)

        monkeypatch.setattr(tree_batches, name, met)

    meet("_grow_batch", (2, 3))
    meet("_finish_trees", (1, 2))
    monkeypatch.setattr(tree_batches, "OVERLAPPED_ROWS", 200)
    assert model_bytes(model.set_params(device="cuda").fit(X, score > 0)) == expected
    assert calls == {"_grow_batch": 3, "_finish_trees": 3}


@pytest.mark.parametrize("order", "CF")
def test_a_tile_goes_up_before_the_last_one_is_binned(card, monkeypatch, order):
    monkeypatch.setattr(tables, "TILE_CELLS", 500)
    X, score = numeric(400)
    with counted_launches() as launches:
        set_array, binned = import_module("cupy").ndarray.set, []

        def noted(array, *arguments):
            binned.append(len(launches))
            set_array(array, *arguments)

        monkeypatch.setattr("cupy.ndarray.set", noted)
        assert_same_as_cpu(DecisionTreeRegressor(max_depth=2, max_bins=9), "cuda", np.asarray(X, order=order), score)
    assert binned == [0, 0, 1, 2]


def test_the_budgets_can_fail(monkeypatch, capsys):
    """With the sizes that would waste a card."""
    monkeypatch.setattr(gpu_budget, "ROWS", 700)
    monkeypatch.setattr(gpu_budget, "MULTIPROCESSORS", 2)
    sizes = {"queued_bytes": 0, "histogram_bytes": 48 << 10, "chunk_rows": 700, "row_threads": 64}
    launches, counts = gpu_budget.boosting_round(3, **sizes)
    failing = [count.name.split()[0] for count in counts if not count.holds]
    assert failing == ["waits", "launches", "histogram", "passes", "bank"]
    assert gpu_budget.most_rows_of_a_block(launches) > 16_384
    assert gpu_budget.report(counts) == 1
    assert capsys.readouterr().out.endswith("3 of 8 budgets hold\n")
