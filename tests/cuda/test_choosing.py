"""Which device is used, what is said when it cannot be, and how much of it is used."""

import subprocess
import sys
import warnings
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from cuda_emulator import in_place_of_cupy, stand_in
from samples import BOOSTERS, ROOT, model_bytes, numeric, small
from scipy import sparse

from arraytree import DecisionTreeRegressor, RandomForestRegressor, devices, machine, selfcheck
from arraytree.cli.main import main
from arraytree.data import edges, tables
from arraytree.kernels.contract import DeviceError
from arraytree.kernels.cuda.source import FOLDER, Variant, source_of


@pytest.fixture
def everything_is_large(monkeypatch):
    for limit in ("GPU_STEP_CELLS", "GPU_FIT_CELLS", "GPU_PREDICT_ROWS", "GPU_PREDICT_WALKS"):
        monkeypatch.setattr(devices, limit, 0)


def fit_twice_under_auto():
    """The devices that were used, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        used = {DecisionTreeRegressor(max_depth=2).fit(*numeric(20)).device_ for _ in range(2)}
    return used, [str(warning.message) for warning in caught]


@pytest.fixture
def device_files(monkeypatch, tmp_path):
    """A folder in the place of /dev."""

    def look_in_it():
        monkeypatch.setattr(
            import_module("arraytree.kernels.cuda.probe"), "DEVICE_FILES", str(tmp_path / "nvidia[0-9]*")
        )
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        return tmp_path

    return look_in_it


def assert_unusable(reason, capsys, reported=False):
    X, y = numeric(20)
    used, said = fit_twice_under_auto()
    assert (used, [reason in line for line in said]) == ({"cpu"}, [True] * reported)
    with pytest.raises(ValueError, match=reason):
        DecisionTreeRegressor(device="cuda").fit(X, y)
    assert (main(["devices"]), main(["devices", "--check"])) == (0, 1)
    assert reason in capsys.readouterr().out


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("present", [False, True])
def test_no_cupy(capsys, device_files, present):
    with in_place_of_cupy(None):
        (device_files() / ("nvidia0" if present else "null")).touch()
        assert_unusable("CuPy is not installed; install arraytree's extra cuda12 or cuda13", capsys, present)


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(("part", "reason"), [("driver", "no NVIDIA driver"), ("count", "finds no card")])
def test_no_driver_or_card(card, device_files, part, reason, capsys):
    setattr(card, part, 0)
    device_files()
    assert_unusable(reason, capsys)


@pytest.mark.usefixtures("everything_is_large", "card")
def test_no_compiler(monkeypatch, capsys):
    def lacking(*_):
        raise RuntimeError("libnvrtc.so is absent")

    monkeypatch.setattr(stand_in.RawModule, "get_function", lacking)
    assert_unusable("cannot compile", capsys, reported=True)


def test_importing_and_a_small_fit_import_no_cupy():
    code = "import sys, arraytree; arraytree.DecisionTreeRegressor().fit([[0]], [0]); sys.exit('cupy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("model", "shape", "expected"),
    [
        (BOOSTERS[0](n_estimators=5_000), (48_842, 14), "cpu"),  # adult
        (BOOSTERS[0](n_estimators=5), (10**6, 28), "cpu"),
        (BOOSTERS[0](), (10**6, 28), "cuda:0"),
        (BOOSTERS[2](), (10**6, 28), "cpu"),  # best first, it waits at every level
        (BOOSTERS[2](), (10**7, 28), "cuda:0"),
        (RandomForestRegressor(), (48_842, 14), "cpu"),
        (RandomForestRegressor(), (10**6, 28), "cuda:0"),
        (DecisionTreeRegressor(), (10**6, 28), "cpu"),
    ],
    ids=range(8),
)
def test_auto_takes_the_gpu_only_for_long_steps_of_a_long_fit(card, model, shape, expected):
    assert model._backend_for(SimpleNamespace(shape=shape, values=None)).name == expected


@pytest.fixture
def unchecked(card, everything_is_large, monkeypatch, tmp_path):
    """Calling it starts a new process, as far as trust in cards goes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(selfcheck, "ROWS", 90)
    forget = import_module("arraytree.kernels.cuda.trust").verdicts.clear
    forget()
    return forget


def test_auto_checks_a_card_once_and_again_after_a_new_driver(card, unchecked, capsys):
    checked = []
    for card.driver_version in (13_000, 13_000, 13_010):
        unchecked()
        card.events.clear()
        assert fit_twice_under_auto() == ({"cuda:0"}, [])
        checked.append((capsys.readouterr().err.count("checking cuda:0"), "fill_gradients" in card.amounts("launch")))
    assert checked == [(1, True), (0, False), (1, True)]


def test_a_pass_that_cannot_be_written_down_holds_for_the_process(unchecked, monkeypatch, tmp_path, capsys):
    (tmp_path / "arraytree").touch()
    assert (fit_twice_under_auto(), capsys.readouterr().err.count("checking")) == (({"cuda:0"}, []), 1)


def test_auto_leaves_a_card_that_gives_other_bytes(unchecked, plant, tmp_path):
    plant("(f64)mantissa * power_of_two(-149)", "0.0")
    used, [said] = fit_twice_under_auto()
    assert (used, "did not give the CPU's model (forest" in said, list(tmp_path.iterdir())) == ({"cpu"}, True, [])


def test_a_card_that_is_too_full_for_its_check_is_tried_again(card, unchecked):
    card.memory = 1_000
    used, said = fit_twice_under_auto()
    assert (used, "too little free memory" in said[0]) == ({"cpu"}, True)
    card.memory = 1 << 30
    assert fit_twice_under_auto() == ({"cuda:0"}, [])


def fail_at(monkeypatch, kernel, error):
    get_function = stand_in.RawModule.get_function

    def failing(module, name):
        if name == kernel:
            raise error
        return get_function(module, name)

    monkeypatch.setattr(stand_in.RawModule, "get_function", failing)


@pytest.mark.parametrize("in_the_check", [False, True])
@pytest.mark.parametrize("kind", ["CompileException", "NVRTCError", "CUDADriverError", "CUDARuntimeError"])
def test_an_error_in_compiling_or_launching_is_reported_once(card, request, monkeypatch, kind, in_the_check):
    request.getfixturevalue("unchecked" if in_the_check else "everything_is_large")
    fail_at(monkeypatch, "plan_level", getattr(stand_in, kind)("too many resources"))
    used, [said] = fit_twice_under_auto()
    assert (used, "too many resources" in said, "using the CPU" in said) == ({"cpu"}, True, True)
    with pytest.raises(DeviceError, match=r"too many resources.*device='cpu'"):
        DecisionTreeRegressor(device="cuda").fit(*numeric(20))


@pytest.mark.usefixtures("everything_is_large", "card")
@pytest.mark.parametrize(
    "error",
    [
        stand_in.CUDARuntimeError("cudaErrorMemoryAllocation: out of memory"),
        stand_in.CUDADriverError("CUDA_ERROR_OUT_OF_MEMORY: out of memory"),
        MemoryError("std::bad_alloc: out_of_memory: CUDA error at: cuda_memory_resource.hpp"),
    ],
)
def test_any_allocators_lack_of_memory_falls_back_each_time(monkeypatch, error):
    fail_at(monkeypatch, "plan_level", error)
    used, said = fit_twice_under_auto()
    assert (used, ["ran out of memory" in line for line in said]) == ({"cpu"}, [True, True])


def test_a_card_by_its_number(card):
    card.count, (X, y) = 2, numeric(20)
    assert DecisionTreeRegressor(device="cuda:1").fit(X, y).device_ == "cuda:1"
    with stand_in.Device(1):
        second = stand_in.asarray(X)
    model = DecisionTreeRegressor().fit(second, y)
    assert (model.device_, model.predict(second).device.id) == ("cuda:1", 1)
    with pytest.raises(ValueError, match="X is on cuda:1"):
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
def test_devices_check_vouches_for_a_card_by_every_kernel_of_a_fit(card, monkeypatch, capsys):
    monkeypatch.setattr(selfcheck, "ROWS", 300)
    monkeypatch.setattr(selfcheck, "LARGE_ROWS", 400)
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 300)
    assert main(["devices", "--check"]) == 0
    assert capsys.readouterr().out.count("same bytes") == len(selfcheck.CASES)
    kernels = {kernel for path in FOLDER.glob("*.cu") for kernel in source_of(path.stem, Variant()).kernels}
    assert kernels - set(card.amounts("launch")) == set()
