import numpy as np
import pytest
from samples import BOOSTERS, FORESTS, TINY, TREES, mixed, model_bytes, numeric, small, target_for

from arraytree import RandomForestClassifier
from arraytree.data import tables
from arraytree.kernels.cpu.backend import CpuBackend
from arraytree.kernels.cpu.records import Tuning
from arraytree.kernels.cpu.workspace import CpuWorkspace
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
    monkeypatch.setattr(PoolRun, "add", lambda crew, part: (handed.append(part), add(crew, part)))
    monkeypatch.setattr(CpuBackend, "tuning", Tuning(subtract_rows=3, level_cells=40))
    monkeypatch.setattr(CpuWorkspace, "_aside_rows", lambda *_: len(y))
    assert model_bytes(small(kind, 2, n_jobs=6, **settings).fit(X, y)) == expected
    assert [part for part in handed if part.histogram is not None or "categorical_split" in settings]
