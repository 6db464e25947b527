"""What `kernels/compiler.py` asks of numba's private API. If a release of numba fails one of these, mend that file."""

import itertools
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import compiler as numba_compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.errors import NumbaError
from numba.core.lowering import Lower

from arraytree.kernels import compiler
from arraytree.kernels.jit import allocating_kernel, inline, kernel, subroutine


@inline
def double(x):
    return x + x


@subroutine
def quadruple(x):
    return double(double(x))


@inline
def halves(values):
    return values[: len(values) // 2], values[len(values) // 2 :]


def add_up(values):
    total = 0
    for value in values:
        total += double(value) + quadruple(value)
    return total


def test_numba_has_each_pass_that_is_left_out():
    state = SimpleNamespace(func_ir=None, flags=numba_compiler.Flags())
    passes = numba_compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes
    assert compiler.UNUSED_PASSES - {step.name() for step, _ in passes} == set()


@pytest.mark.parametrize(
    ("ours", "numbas"),
    [(compiler._CalleeLibrary, JITCodeLibrary), (compiler._KernelLibrary, JITCodeLibrary), (compiler._Lower, Lower)],
)
def test_numba_has_each_method_that_is_replaced(ours, numbas):
    assert [name for name, value in vars(ours).items() if callable(value) and not hasattr(numbas, name)] == []


def test_only_the_whole_kernel_becomes_machine_code(monkeypatch):
    kernel(lambda: 0)()  # numba compiles its own runtime first
    made, make = [], JITCodeLibrary._finalize_specific
    monkeypatch.setattr(JITCodeLibrary, "_finalize_specific", lambda library: [made.append(library), make(library)])
    assert kernel(add_up)(np.arange(5)) == 60
    [library] = made
    symbols = {f.name for f in library.get_defined_functions() if f.linkage.name not in ("internal", "linkonce_odr")}
    assert symbols == library.entry_points
    [wrapper] = [name for name in symbols if "cpython" in name]
    assert b"optnone" in b" ".join(library.get_function(wrapper).attributes)
    assert "call void @NRT_" not in library.get_llvm_str()


def test_a_kernel_that_is_dumped_and_loaded_gives_the_same():
    compiled, fresh = kernel(add_up), kernel(add_up)
    assert compiled(np.arange(5.0)) == 60.0
    [overload] = compiled.overloads.values()
    fresh.add_overload(compiler.load_kernel(compiler.dump_kernel(overload)))
    fresh.disable_compile()
    assert fresh(np.arange(6.0)) == 90.0


def test_min_and_max_are_pythons():
    extremes = kernel(lambda a, b: (min(a, b), max(a, b)))
    for a, b in itertools.product([-2, 3, -0.0, 0.0, 2.5, math.nan, np.uint8(200)], repeat=2):
        assert np.array(extremes(a, b), float).tobytes() == np.array([min(a, b), max(a, b)], float).tobytes()


def test_a_view_from_an_inlined_function_keeps_its_array_alive():
    second_halves = allocating_kernel(lambda given: (halves(given)[1], halves(np.ones(4))[1]))
    given = np.arange(4.0)
    before = sys.getrefcount(given)
    for _ in range(3):
        assert [half.tolist() for half in second_halves(given)] == [[2, 3], [1, 1]]
    assert sys.getrefcount(given) == before


def test_a_plain_kernel_cannot_make_an_array():
    with pytest.raises(NumbaError, match=r"NRT|array passed"):
        kernel(lambda size: np.empty(size))(3)
