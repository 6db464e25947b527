"""What stands in for a card: schedules, planted faults, and CuPy's names."""

import importlib
import importlib.util
import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest
from cuda_emulator import card as emulated
from cuda_emulator import emulated_card, real_cupy, stand_in
from cuda_emulator.compiler import KernelFault
from samples import BOOSTERS, assert_same_as_cpu, mixed, numeric, small

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, selfcheck
from arraytree.cli.main import main
from arraytree.data import tables
from arraytree.kernels import contract
from arraytree.kernels.cuda.source import Variant, source_of


def fit_through_every_tier():
    X, score = mixed(300)
    assert_same_as_cpu(DecisionTreeClassifier(max_bins=40, max_depth=5), "cuda", X, np.digitize(score, [0, 2]))


@pytest.mark.parametrize("seed", range(1, 6))
def test_any_order_of_blocks_warps_and_lanes(card, seed):
    card.seed = seed
    fit_through_every_tier()
    kernels = {
        "bin_tile",
        "fill_blocks",
        "build_histograms",
        "plan_level",
        "evaluate_splits",
        "partition_chunks",
    }
    assert kernels <= set(card.amounts("launch"))


@pytest.mark.parametrize(
    ("right", "wrong", "error", "message"),
    [
        ("__syncthreads();  // before the sums are read", "", KernelFault, r"race .*build_histograms\.cu:\d+"),
        ("    __syncwarp();\n    return count;", "return count;", KernelFault, "race"),
        (
            "if (row >= tile.rows) return;\n    sums",
            "if (row > tile.rows) return;\n    sums",
            KernelFault,
            "out of bounds",
        ),
        ("atomicAdd(cursors + number, ((u64)(size - lefts) << 32) | lefts)", "cursors[number]++", KernelFault, "race"),
        ("taken = __shfl_sync(", "if (lane_number()) taken = __shfl_sync(", KernelFault, "part ways"),
        ("word += blockDim.x) planes[word] = 0;", "word += blockDim.x) {}", (AssertionError, KernelFault), None),
        ("return value > node.value ||", "return value < node.value ||", AssertionError, None),
    ],
    ids=[
        "no block barrier",
        "no warp barrier",
        "off by one",
        "not atomic",
        "divergent shuffle",
        "unset memory",
        "wrong side",
    ],
)
def test_a_planted_fault_is_caught(card, plant, right, wrong, error, message):
    plant(right, wrong)
    with pytest.raises(error, match=message):
        fit_through_every_tier()


def test_devices_check_catches_a_card_that_flushes_denormals(card, plant, monkeypatch, capsys):
    plant("(f64)mantissa * power_of_two(-149)", "0.0")
    monkeypatch.setattr(selfcheck, "ROWS", 60)
    monkeypatch.setattr(selfcheck, "CASES", selfcheck.CASES[:1])
    assert main(["devices", "--check"]) == 1
    assert "DIFFERENT" in capsys.readouterr().out


def test_a_pinned_buffer_that_is_refilled_too_early_is_caught(card, monkeypatch):
    monkeypatch.setattr(tables, "TILE_CELLS", 400)
    (X, score), model = numeric(300), DecisionTreeRegressor(max_depth=2, max_bins=9)
    assert_same_as_cpu(model, "cuda", X, score)
    synchronize = stand_in.Stream.synchronize
    monkeypatch.setattr(stand_in.Stream, "synchronize", lambda own: len(own._waiting) > 2 and synchronize(own))
    with pytest.raises((AssertionError, KernelFault)):
        assert_same_as_cpu(model, "cuda", np.tile(X, (4, 1))[:640], np.tile(score, 4)[:640])


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda a: a.__setitem__(0, np.zeros(4)), "on the device"),
        (lambda a: a.__setitem__(0, stand_in.zeros(4, np.float32)), "array of float64"),
        (lambda a: a.__setitem__(0, stand_in.zeros(8)[::2]), "contiguous"),
        (lambda a: a.__setitem__(1, 2**31), "out of bounds for int32"),
        (lambda a: a.pop(), "shorter"),
    ],
)
def test_a_launch_checks_its_arguments(card, change, error):
    arguments = [stand_in.zeros(4), 0, 4, 4, stand_in.zeros(4, np.int64), stand_in.zeros(1, np.int64)]
    change(arguments)
    with pytest.raises((TypeError, ValueError, OverflowError), match=error):
        importlib.import_module("arraytree.kernels.cuda.launch").module("sample").launch("sum_weights", 1, *arguments)


def test_the_kernels_records_are_the_contracts():
    assert source_of("evaluate_splits", Variant()).dtype("Node").descr == contract.NODE.descr
    assert source_of("prediction_cache", Variant()).dtype("BinnedNode").descr == contract.BINNED_NODE.descr
    assert source_of("predict", Variant()).dtype("PackedNode").descr == contract.PACKED_NODE.descr


def parameter_names(function):
    """From a signature or, as Cython leaves it, from the first line of a docstring. None where there is neither."""
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        line = re.match(r"\s*[\w.]+\((.*)\)", function.__doc__ or "")
        return line and [part.split("=")[0].split()[-1].strip("*") for part in line[1].split(",") if part.strip(" *")]


def test_the_stand_in_has_only_cupys_names_and_parameters():
    cupy, checked = real_cupy(), []

    def compare(ours, theirs):
        for name, value in vars(ours).items():
            if name.startswith("_") or name in ("threading", "SimpleNamespace", "annotations"):
                continue
            other = getattr(theirs, name)
            if isinstance(value, SimpleNamespace) or (inspect.isclass(value) and name == value.__name__):
                compare(value, other)
            if callable(value) and name != "ndarray" and not name.endswith(("Error", "Exception")):
                mine = [
                    p.name
                    for p in inspect.signature(value).parameters.values()
                    if p.name not in ("self", "args", "kwargs")
                ]
                if mine:
                    assert mine == [p for p in parameter_names(other) if p in mine], name
            checked.append(name)

    compare(stand_in.MemoryPool, cupy.cuda.MemoryPool)
    elsewhere = {
        "MemoryPool",
        *(name for space in (stand_in.cuda, *vars(stand_in.cuda).values()) for name in dir(space)),
    }
    top_level = {name: value for name, value in vars(stand_in).items() if name not in elsewhere}
    compare(SimpleNamespace(**top_level), cupy)
    assert {"asarray", "get_function", "getDeviceCount", "free_all_blocks", "cumsum", "synchronize", "set"} <= set(
        checked
    )
    assert hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")


def test_cupy_has_every_numpy_function_that_gets_a_device_array():
    cupy, (X, score) = real_cupy(), numeric(50)
    with emulated_card():
        on_gpu = [stand_in.asarray(array) for array in (X, np.round(score), np.abs(score) * (score > -1))]
        DecisionTreeClassifier(class_weight="balanced", categorical_features=[0]).fit(*on_gpu).predict_log_proba(
            on_gpu[0]
        )
        DecisionTreeRegressor().fit(*on_gpu)
        small(BOOSTERS[0], 1, early_stopping=True).fit(*on_gpu).predict_log_proba(on_gpu[0])
    assert {"unique", "bincount", "searchsorted"} <= emulated.functions_used
    assert {name for name in emulated.functions_used if not hasattr(cupy, name)} == set()
