"""What stands in for a card: schedules, planted faults, counts of launches and waits, NVRTC, and CuPy's names."""

import importlib
import importlib.util
import inspect
import itertools
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from cuda_emulator import card as emulated
from cuda_emulator import emulated_card, require, stand_in
from cuda_emulator.compiler import KernelFault
from samples import BOOSTERS, assert_same_as_cpu, mixed, numeric, small

from arraytree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, selfcheck
from arraytree.cli.main import main
from arraytree.kernels import contract
from arraytree.kernels.cuda.source import FOLDER, OPTIONS, Variant, source_of
from arraytree.kernels.objectives import OBJECTIVES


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
        "subtract_histograms",
        "evaluate_splits",
        "partition_chunks",
    }
    assert kernels <= set(card.amounts("launch"))


def plant(monkeypatch, right, wrong):
    source = sys.modules["arraytree.kernels.cuda.source"]
    read = source._with_includes
    assert sum(path.read_text().count(right) for path in FOLDER.glob("*.cu*")) == 1
    monkeypatch.setattr(source, "_with_includes", lambda *names: read(*names).replace(right, wrong))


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
        ("word += blockDim.x) cells[word] = 0;", "word += blockDim.x) {}", (AssertionError, KernelFault), None),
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
def test_a_planted_fault_is_caught(card, monkeypatch, right, wrong, error, message):
    plant(monkeypatch, right, wrong)
    with pytest.raises(error, match=message):
        fit_through_every_tier()


def test_devices_check_catches_a_card_that_flushes_denormals(card, monkeypatch, capsys):
    plant(monkeypatch, "(f64)mantissa * power_of_two(-149)", "0.0")
    monkeypatch.setattr(selfcheck, "ROWS", 60)
    monkeypatch.setattr(selfcheck, "CASES", selfcheck.CASES[:1])
    assert main(["devices", "--check"]) == 1
    assert "DIFFERENT" in capsys.readouterr().out


@pytest.mark.parametrize("settings", [{}, {"max_features": None}, {"max_leaf_nodes": 20}])
@pytest.mark.parametrize("trees", [1, 12])
def test_a_level_takes_five_launches_and_one_wait_at_most(card, trees, settings):
    X, score = numeric(200)
    forest = small(RandomForestClassifier, trees, device="cuda", max_depth=6, max_bins=30, **settings).fit(X, score > 0)
    events = [event for event in card.events if event[0] != "upload"]
    events = events[events.index(("launch", "fill_blocks")) + 1 :]
    levels = "".join(kind[0] if name != "partition_chunks" else "p" for kind, name in events)
    assert re.fullmatch("(l{1,4}wp?)+", levels)
    assert max(tree.get_depth() for tree in forest) < levels.count("w") <= 7


def test_so_does_a_level_of_c45(card):
    X, score = mixed(300)
    C45Classifier(device="cuda", max_depth=4, max_bins=30).fit(X, score > 1)
    events = [event for event in card.events if event[0] != "upload"]
    events = events[events.index(("launch", "fill_blocks")) + 1 :]
    levels = "".join(kind[0] if name != "branch_chunks" else "p" for kind, name in events)
    # Then the bins come to the host for pruning, and the rows are counted in the finished tree.
    assert re.fullmatch("(l{1,4}wp){4}l{1,2}w" + "w(lw)+", levels)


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


def real_cupy():
    require(importlib.util.find_spec("cupy"), "CuPy is not installed")
    return importlib.import_module("cupy")


LAYOUTS = [Variant(*kinds) for kinds in itertools.product(["u8", "u16"], ["i32", "f64"], ["u32", "f64"])]
BOOSTED = Variant("u8", "f64", "f64", boosted=True, rule="newton")


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.cu")))
def test_nvrtc_compiles_every_kernel_without_spills(name, architecture):
    nvrtc = real_cupy().cuda.nvrtc
    # Every layout for one architecture; for the others, one with each type.
    variants = LAYOUTS if architecture == 90 else [LAYOUTS[0], LAYOUTS[-1]]
    if name == "evaluate_splits":
        rules = [v._replace(rule="textbook") for v in (LAYOUTS[0], LAYOUTS[-1])] + [
            Variant("u16", "i32", "f64", rule="c45")
        ]
        variants = variants + rules + [v._replace(monotone=True) for v in (LAYOUTS[0], LAYOUTS[-1])]
        variants += [BOOSTED._replace(monotone=True)]
    if name == "prediction_cache":
        variants = variants + [Variant(objective=objective) for objective in OBJECTIVES]
    if name in ("evaluate_splits", "build_histograms", "sample"):
        variants = [*variants, BOOSTED]
    for variant in variants:
        source = source_of(name, variant)
        assert not re.search(r"\bfloat\b", re.sub("//.*", "", source.text)), "-ftz=true would flush its denormals"
        program = nvrtc.createProgram(source.text, f"{name}.cu", [], [])
        try:
            nvrtc.compileProgram(program, [*OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"])
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        log = nvrtc.getProgramLog(program)
        nvrtc.destroyProgram(program)
        spills = dict(re.findall(r"Function properties for (\w+)\n.*?(\d+) bytes spill stores", log))
        assert {kernel: spills[kernel] for kernel in source.kernels} == dict.fromkeys(source.kernels, "0"), log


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
            if callable(value) and name not in ("ndarray", "CUDARuntimeError", "OutOfMemoryError"):
                mine = [
                    p.name
                    for p in inspect.signature(value).parameters.values()
                    if p.name not in ("self", "args", "kwargs")
                ]
                if mine:
                    assert mine == [p for p in parameter_names(other) if p in mine], name
            checked.append(name)

    for name in ("Device", "Stream", "MemoryPool", "CUDARuntimeError"):
        compare(getattr(stand_in, name), getattr(cupy.cuda.runtime if "Error" in name else cupy.cuda, name))
    top_level = {
        name: value
        for name, value in vars(stand_in).items()
        if name not in ("Device", "Stream", "MemoryPool", "CUDARuntimeError")
    }
    compare(SimpleNamespace(**top_level), cupy)
    assert {"asarray", "get_function", "getDeviceCount", "free_all_blocks", "cumsum"} <= set(checked)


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
