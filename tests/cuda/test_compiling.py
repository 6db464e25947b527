"""Every kernel compiles, without spills, by the NVRTC of each extra and with the options that CuPy gives it."""

import ctypes
import functools
import itertools
import re
import sysconfig
from pathlib import Path
from unittest import mock

import pytest
from cuda_emulator import real_cupy, require

from arraytree.kernels.cuda.source import FOLDER, OPTIONS, Variant, source_of
from arraytree.kernels.objectives import OBJECTIVES

pytestmark = pytest.mark.slow
LAYOUTS = [Variant(*kinds) for kinds in itertools.product(["u8", "u16"], ["i32", "f64"], ["u32", "f64"])]
ENDS = [LAYOUTS[0], LAYOUTS[-1]]  # between them, they have each type
BOOSTED = Variant("u8", "f64", "f64", boosted=True, rule="newton")
GROWING = ("apply_splits", "build_histograms", "evaluate_splits", "plan_level", "sample")


class Compiling(Exception):
    pass


@functools.cache
def cupys_options(architecture):
    """CuPy goes the way of a RawModule as far as NVRTC. Only what it would ask a card is answered for it."""
    cupy = real_cupy()
    with (
        mock.patch.multiple(
            cupy.cuda.compiler,
            _get_arch=lambda: str(architecture),
            _get_arch_for_options_for_nvrtc=lambda arch: (f"-arch=sm_{arch}", "cubin"),
            _preprocess=lambda *_: "",
        ),
        mock.patch.object(cupy.cuda.compiler._NVRTCProgram, "compile", side_effect=Compiling) as compiling,
        pytest.raises(Compiling),
    ):
        cupy._core.core.compile_with_cache("// never cached", OPTIONS, prepend_cupy_headers=False)
    return compiling.call_args.args[0]


@functools.cache
def nvrtc(version):
    found = list(Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/lib/libnvrtc.so.{version}"))
    require(found, f"the NVRTC of CUDA {version} is not installed")
    for builtins in found[0].parent.glob(f"libnvrtc-builtins.so.{version}*"):
        ctypes.CDLL(builtins)  # NVRTC opens it by name
    return ctypes.CDLL(found[0])


def compile_log(library, text, options):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert library.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"kernels.cu", 0, None, None) == 0
    status = library.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))
    )
    library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    library.nvrtcGetProgramLog(program, log)
    library.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
    return log.value.decode()


def variants_of(name, every):
    variants = (LAYOUTS if every else ENDS) + [BOOSTED] * (name in GROWING)
    if name == "evaluate_splits":
        variants += [Variant("u16", "i32", "f64", rule="c45"), BOOSTED._replace(monotone=True)]
        variants += [
            own._replace(**change) for own in ENDS * every for change in ({"rule": "textbook"}, {"monotone": True})
        ]
        variants += [ENDS[0]._replace(rule="vector"), *(ENDS[1]._replace(rule=rule) for rule in ("poisson", "median"))]
    if name == "prediction_cache":
        variants += [Variant(objective=objective) for objective in OBJECTIVES]
    return variants


def test_cupy_adds_options_of_its_own():
    assert {*OPTIONS, "-ftz=true", "--device-as-default-execution-space", "-arch=sm_90"} <= set(cupys_options(90))


@pytest.mark.parametrize(("version", "architecture"), [(13, 75), (12, 80), (12, 90), (13, 90), (13, 120)])
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.cu")))
def test_every_kernel_compiles_without_spills(name, version, architecture):
    for variant in variants_of(name, every=(version, architecture) == (13, 90)):
        source = source_of(name, variant)
        assert not re.search(r"\bfloat\b", re.sub("//.*", "", source.text)), "-ftz=true would flush its denormals"
        log = compile_log(nvrtc(version), source.text, [*cupys_options(architecture), "--ptxas-options=-v"])
        spills = dict(re.findall(r"Function properties for (\w+)\n.*?(\d+) bytes spill stores", log))
        assert {kernel: spills[kernel] for kernel in source.kernels} == dict.fromkeys(source.kernels, "0"), (
            variant,
            log,
        )
