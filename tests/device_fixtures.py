"""Each test that takes `device` runs on the CPU with tiny blocks, on the emulator, and on a card if there is one."""

import importlib
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
from cuda_emulator import emulated_card
from samples import TINY

from arraytree.devices import list_cards
from arraytree.kernels.cpu.backend import CpuBackend
from arraytree.kernels.cuda import source

# So small that a table of a few hundred rows reaches every tier, and a block takes several nodes.

SMALL_TIERS = {
    "warp_rows": 20,
    "one_tier_nodes": 2,
    "block_rows": 30,
    "chunk_rows": 70,
    "partition_rows": 40,
    "row_threads": 64,
    "most_blocks": 5,
    "predict_cells": 700,
}
REAL = pytest.param("real", marks=pytest.mark.card)


def tune(monkeypatch, **sizes):
    backend = importlib.import_module("arraytree.kernels.cuda.backend").CudaBackend
    monkeypatch.setattr(backend, "tuning", type(backend.tuning)(**sizes))


@contextmanager
def small_gpu(kind, monkeypatch):
    if kind == "real" and not list_cards()[0]:
        pytest.skip("there is no GPU; `arraytree devices` says why")
    with emulated_card() if kind == "emulated" else nullcontext() as card:
        tune(monkeypatch, **SMALL_TIERS)
        yield card


@pytest.fixture
def card(monkeypatch):
    """The emulated card's state."""
    with small_gpu("emulated", monkeypatch) as card:
        yield card


@pytest.fixture(params=["emulated", REAL])
def gpu(request, monkeypatch):
    """CuPy or its stand-in, and `tune` to change the tiers."""
    with small_gpu(request.param, monkeypatch):
        yield SimpleNamespace(cupy=importlib.import_module("cupy"), tune=lambda **sizes: tune(monkeypatch, **sizes))


@pytest.fixture(params=["cpu", "emulated", REAL])
def device(request, monkeypatch):
    """A value for `device`, to use with two threads. The reference is the CPU on one, with its usual blocks."""
    if request.param == "cpu":
        usual = CpuBackend.tuning
        monkeypatch.setattr(CpuBackend, "tuning", property(lambda backend: TINY if backend.threads > 1 else usual))
        yield "cpu"
    else:
        with small_gpu(request.param, monkeypatch):
            yield "cuda"


@pytest.fixture
def plant(monkeypatch):
    """Replaces some of the CUDA text, until the test ends."""
    read = source._with_includes

    def plant(right, wrong):
        assert sum(path.read_text().count(right) for path in source.FOLDER.glob("*.cu*")) == 1
        monkeypatch.setattr(source, "_with_includes", lambda *names: read(*names).replace(right, wrong))
        source.source_of.cache_clear()

    yield plant
    source.source_of.cache_clear()
