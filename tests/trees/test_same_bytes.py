import numpy as np
import pytest
from samples import (
    BOOSTERS,
    FORESTS,
    QUINLAN,
    TINY,
    TREES,
    boosting_problem,
    mixed,
    model_bytes,
    numeric,
    small,
    target_for,
)

from arraytree import RandomForestClassifier
from arraytree.data import tables
from arraytree.kernels.cpu.backend import CpuBackend
from arraytree.kernels.cpu.grower import CpuGrower
from arraytree.kernels.cpu.records import Tuning
from arraytree.kernels.threads import PoolRun

SETTINGS = [{}, {"max_features": 3, "min_samples_leaf": 2}, {"max_leaf_nodes": 25, "max_features": None}]


@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", SETTINGS)
def test_threads_and_block_sizes_change_no_byte(kind, weighted, settings, monkeypatch):
    X, score = mixed(700)
    score[5] = 1e12  # so that nodes are quantised anew
    y = target_for(kind, score)
    weights = 10 ** np.random.default_rng(0).uniform(-9, 3, len(y)) if weighted else None
    settings = settings | {"max_bins": 40}
    first = small(kind, n_jobs=1, **settings).fit(X, y, weights)
    expected = first.predict(X).tobytes()
    monkeypatch.setattr(CpuBackend, "tuning", TINY)
    monkeypatch.setattr(tables, "TILE_CELLS", 2_000)
    for threads in (1, 2, 5):
        other = small(kind, n_jobs=threads, **settings).fit(X, y, weights)
        assert model_bytes(other) == model_bytes(first)
        assert other.predict(X).tobytes() == expected


@pytest.mark.parametrize("kind", TREES + FORESTS[:2])
def test_a_large_table_gives_the_same_file_on_1_2_and_5_threads(kind, tmp_path):
    X, score = numeric(150_000, 6)
    files = set()
    for threads in (1, 2, 5):
        small(kind, 3, max_depth=12, n_jobs=threads).fit(X, target_for(kind, score, 2)).save(tmp_path / "model")
        files.add((tmp_path / "model").read_bytes())
    assert len(files) == 1


def test_the_seed_matters_and_so_does_the_tree():
    X, score = numeric(200)
    one, other = (RandomForestClassifier(2, random_state=seed).fit(X, score > 0) for seed in (0, 1))
    assert model_bytes(one) != model_bytes(other)
    assert model_bytes(one[0]) != model_bytes(one[1])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(TREES[0], {}), (TREES[0], {"categorical_split": "multiway"}), (TREES[1], {}), (BOOSTERS[1], {"max_depth": 8})],
)
def test_subtrees_that_change_threads_change_no_byte(kind, settings, monkeypatch):
    """With far more threads than subtrees, some are always idle."""
    X, score = mixed(2_000)
    y, handed, add = target_for(kind, score), [], PoolRun.add
    settings = settings | {"max_bins": 8}
    expected = model_bytes(small(kind, 2, n_jobs=1, **settings).fit(X, y))
    monkeypatch.setattr(PoolRun, "add", lambda run, task: (handed.append(task), add(run, task)))
    monkeypatch.setattr(CpuBackend, "tuning", Tuning(subtract_rows=3, level_cells=40, team_nodes=0))
    monkeypatch.setattr(CpuGrower, "_subtree_rows", lambda *_: len(y))
    assert model_bytes(small(kind, 2, n_jobs=6, **settings).fit(X, y)) == expected
    assert [task for task in handed if task.histogram is not None or "categorical_split" in settings]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (TREES[0], {}),
        (TREES[1], {"monotonic_cst": {"c": 1}}),
        (TREES[0], {"categorical_split": "multiway"}),
        (QUINLAN[1], {}),
        (FORESTS[0], {}),
        (FORESTS[3], {}),
        (BOOSTERS[0], {"max_depth": 5}),
        (BOOSTERS[1], {"max_depth": None, "max_leaf_nodes": 12}),
    ],
)
def test_the_cpus_grow_gives_the_bytes_of_the_level_loop(kind, settings, tuning, monkeypatch):
    X, score = mixed(400)
    model, y, grown, grow = small(kind, 3, n_jobs=1, **settings), target_for(kind, score), [], CpuGrower.grow
    monkeypatch.setattr(CpuGrower, "grow", lambda *arguments: grown.append(nodes := grow(*arguments)) or nodes)
    monkeypatch.setattr(CpuBackend, "tuning", CpuBackend.tuning._replace(subtree_rows=40))
    ours = model_bytes(model.fit(X, y))
    assert grown
    by_levels = "max_leaf_nodes" in settings and not CpuBackend.tuning.team_nodes  # only a team grows best first
    assert {nodes is None for nodes in grown} == {by_levels}
    monkeypatch.setattr(CpuGrower, "grow", lambda *_: None)
    assert model_bytes(model.fit(X, y)) == ours


@pytest.mark.parametrize("loss", ["two classes", "many classes", "huber"])
@pytest.mark.parametrize("leaves", [None, 2, 13])
def test_a_team_of_any_size_gives_the_bytes_of_one_thread(loss, leaves, tuning):
    """Most of its members have no core at any moment, and best first they expand leaves that are never split."""
    X, score = mixed(900)
    kind, loss, y = boosting_problem(loss, score)
    model = small(kind, 3, loss=loss, max_depth=7, max_leaf_nodes=leaves, subsample=0.8, max_bins=16)
    expected = model_bytes(model.set_params(n_jobs=1).fit(X, y))
    for threads in (2, 3, 9):
        assert model_bytes(model.set_params(n_jobs=threads).fit(X, y)) == expected
