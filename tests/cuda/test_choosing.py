"""Which device is used, what is said when it cannot be, and how much of it is used."""

import subprocess
import sys

import numpy as np
import pytest
from cuda_emulator import in_place_of_cupy, stand_in
from samples import ROOT, model_bytes, numeric, small
from scipy import sparse

from arraytree import DecisionTreeRegressor, RandomForestRegressor, machine, selfcheck
from arraytree.cli.main import main
from arraytree.data import tables
from arraytree.estimators import base
from arraytree.model import predict


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(base, "GPU_FIT_CELLS", 0)
    monkeypatch.setattr(predict, "GPU_PREDICT_WALKS", 0)


def assert_unusable(reason, capsys):
    X, y = numeric(20)
    assert DecisionTreeRegressor().fit(X, y).device_ == "cpu"
    with pytest.raises(ValueError, match=reason):
        DecisionTreeRegressor(device="cuda").fit(X, y)
    assert (main(["devices"]), main(["devices", "--check"])) == (0, 1)
    assert reason in capsys.readouterr().out


@pytest.mark.usefixtures("everything_is_large")
def test_no_cupy(capsys):
    with in_place_of_cupy(None):
        assert_unusable("CuPy is not installed; install arraytree's extra cuda12 or cuda13", capsys)


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(("part", "reason"), [("driver", "no NVIDIA driver"), ("count", "finds no card")])
def test_no_driver_or_card(card, part, reason, capsys):
    setattr(card, part, 0)
    assert_unusable(reason, capsys)


@pytest.mark.usefixtures("everything_is_large", "card")
def test_no_compiler(monkeypatch, capsys):
    def lacking(*_):
        raise RuntimeError("libnvrtc.so is absent")

    monkeypatch.setattr(stand_in.RawModule, "get_function", lacking)
    assert_unusable("cannot compile", capsys)


def test_importing_and_a_small_fit_import_no_cupy():
    code = "import sys, arraytree; arraytree.DecisionTreeRegressor().fit([[0]], [0]); sys.exit('cupy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_auto_takes_the_gpu_only_for_large_work(card, monkeypatch):
    X, y = numeric(40)
    monkeypatch.setattr(base, "GPU_FIT_CELLS", 40 * 5 * 2)
    assert [small(RandomForestRegressor, trees).fit(X, y).device_ for trees in (1, 2)] == ["cpu", "cuda:0"]


def test_a_card_by_its_number(card):
    card.count, (X, y) = 2, numeric(20)
    assert DecisionTreeRegressor(device="cuda:1").fit(X, y).device_ == "cuda:1"
    with stand_in.Device(1):
        second = stand_in.asarray(X)
    model = DecisionTreeRegressor().fit(second, y)
    assert (model.device_, model.predict(second).device.id) == ("cuda:1", 1)
    with pytest.raises(ValueError, match="X lies on cuda:1"):
        DecisionTreeRegressor(device="cuda:0").fit(second, y)
    with pytest.raises(ValueError, match="no card 2"):
        DecisionTreeRegressor(device="cuda:2").fit(X, y)


def test_a_host_table_goes_up_in_chunks_and_memory_is_given_back(card, monkeypatch):
    monkeypatch.setattr(tables, "TILE_CELLS", 4_000)
    X, y = numeric(3_000, 60)
    card.memory = X.astype(np.float64).nbytes // 2
    DecisionTreeRegressor(device="cuda", max_depth=1, max_bins=9).fit(X.astype(np.float64), y)
    assert (card.peak > X.size, card.used, card.reserved) == (True, 0, 0)


def test_batches_are_sized_from_free_memory(card):
    X, y = numeric(500)
    batches, models = [], []
    for card.memory in (1 << 30, 200_000):
        card.events.clear()
        models.append(model_bytes(small(RandomForestRegressor, 8, device="cuda", max_depth=3, max_bins=9).fit(X, y)))
        batches.append(card.amounts("launch").count("fill_blocks"))
    assert (batches[0], batches[1] > 1, models[0]) == (1, True, models[1])


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(
    ("memory", "message"),
    [(10_000, "500 x 5 cells need .* GB on the GPU, which has .* GB free"), (50_000, "ran out of memory")],
)
def test_what_cannot_fit_is_an_error_with_the_sizes_and_under_auto_a_warning(card, memory, message):
    card.memory, (X, y) = memory, numeric(500)
    with pytest.raises(MemoryError, match=message):
        DecisionTreeRegressor(device="cuda", max_bins=255).fit(X, y)
    assert card.reserved == 0
    with pytest.warns(UserWarning, match=f"{message}.*using the CPU"):
        model = DecisionTreeRegressor(max_bins=255).fit(X, y)
    card.memory = 100
    with pytest.warns(UserWarning, match="the model's trees need.*using the CPU"):
        assert (model.device_, len(model.predict(X))) == ("cpu", 500)


@pytest.mark.usefixtures("everything_is_large")
def test_a_sparse_table_whose_dense_bins_cannot_fit_is_refused_and_under_auto_goes_to_the_cpu(card):
    card.memory, X, y = 10**6, sparse.eye_array(2_000, format="csr"), np.arange(2_000)
    with pytest.raises(MemoryError, match="2,000 x 2,000 cells need"):
        DecisionTreeRegressor(device="cuda", max_depth=2).fit(X, y)
    with pytest.warns(UserWarning, match="using the CPU"):
        model = DecisionTreeRegressor(max_depth=2).fit(X, y)
    card.events.clear()
    assert (model.device_, len(model.predict(X)), card.amounts("launch")) == ("cpu", 2_000, [])


def test_a_forest_that_cannot_fit_stops_after_its_first_trees(device, monkeypatch):
    monkeypatch.setattr(machine, "SMALL_BYTES", 0)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: type("Memory", (), {"available": 10**6}))
    monkeypatch.setattr("arraytree.train.tree_batches.NODE_BYTES", 10**12)  # a batch of one tree
    with pytest.raises(MemoryError, match=r"first 1, the other 99,999 trees need.*max_depth.*min_samples_leaf"):
        RandomForestRegressor(100_000, device=device).fit(*numeric(40))


def test_the_command_line_trains_and_predicts_on_a_gpu(gpu, tmp_path, capsys):
    penguins, outputs = str(ROOT / "examples/penguins.parquet"), []
    for device in ("cuda", "cpu"):
        main(["fit", penguins, "--n-estimators", "2", "--device", device, "-o", str(tmp_path / device)])
        assert f"Device: {device}" in capsys.readouterr().out
        main(["predict", str(tmp_path / device), penguins, "--device", device])
        outputs.append(((tmp_path / device).read_bytes(), capsys.readouterr().out))
    assert outputs[0] == outputs[1]


@pytest.mark.slow
def test_devices_check_vouches_for_a_card(gpu, monkeypatch, capsys):
    monkeypatch.setattr(selfcheck, "ROWS", 90)
    assert main(["devices", "--check"]) == 0
    assert capsys.readouterr().out.count("same bytes") >= len(selfcheck.CASES)
