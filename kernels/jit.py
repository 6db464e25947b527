"""The decorators that make kernels."""

import contextlib
import gc
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from numba import config, njit

from .compiler import COMPILER_LOCK, KernelCompiler, register_function, register_methods
from .kernel_cache import load_or_compile
from .threads import interruptibly

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_KERNELS: dict[str, Any] = {}  # our own, by name
_PORTABLE_STAGES: list[tuple[Any, Any]] = []  # each with its dispatcher. Other threads may run them, so they are kept

native_stages = False  # whether stages must be compiled for this very processor

if hasattr(os, "register_at_fork"):  # a child would wait for ever on the lock of a thread that it does not have
    os.register_at_fork(
        before=COMPILER_LOCK.acquire, after_in_parent=COMPILER_LOCK.release, after_in_child=COMPILER_LOCK.release
    )


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """People set NUMBA_DISABLE_JIT to debug their own code. Our kernels use intrinsics, and run only when compiled.

    The compiler makes millions of objects, and frees few, so the garbage collector would walk them in vain.
    """
    with COMPILER_LOCK:
        disabled, collecting = config.DISABLE_JIT, gc.isenabled()
        config.DISABLE_JIT = 0
        gc.disable()
        try:
            yield
        finally:
            config.DISABLE_JIT = disabled
            if collecting:
                gc.enable()


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL, checks no index and makes no array."""
    with _compiling():
        dispatcher = njit(function, pipeline_class=KernelCompiler, **(_OPTIONS | options))
    name = f"{function.__module__}.{function.__qualname__}"
    cached = name.startswith(f"{__package__}.")  # the cache would not notice a change in other sources
    compile_anew, is_stage = dispatcher.compile, "no_cpython_wrapper" in options

    def obtain(signature: Any) -> Any:
        arguments = tuple(getattr(signature, "args", signature))

        def compile_it() -> Any:
            compile_anew(signature)
            return dispatcher.overloads[arguments]

        with _compiling():
            if arguments in dispatcher.overloads or not cached:
                return compile_it().entry_point
            compiled, portable = load_or_compile(
                name.removeprefix(f"{__package__}."), arguments, compile_it, not (is_stage and native_stages)
            )
            if is_stage and portable:
                _PORTABLE_STAGES.append((dispatcher, compiled))
            if arguments not in dispatcher.overloads:
                dispatcher.add_overload(compiled)
            return compiled.entry_point

    def off_the_main_thread(signature: Any) -> Any:
        """LLVM hears no Ctrl-C for seconds, and swallows one that arrives during its calls back to Python."""
        if threading.current_thread() is not threading.main_thread() or COMPILER_LOCK.is_locked():
            return obtain(signature)
        return interruptibly(lambda _: obtain(signature))

    dispatcher.compile = off_the_main_thread
    if cached:
        assert name not in _KERNELS
        _KERNELS[name] = dispatcher
    return dispatcher


def use_native_stages() -> None:
    """For a fit so long that it repays compiling. Stages hold its inner loops."""
    global native_stages
    with COMPILER_LOCK:
        for dispatcher, compiled in () if native_stages else _PORTABLE_STAGES:
            del dispatcher.overloads[compiled.signature.args]
        native_stages = True


def kernels_in_use() -> set[tuple[str, Any]]:
    """The name and signature of each kernel that this process has compiled or loaded."""
    return {(name, signature) for name, own in _KERNELS.items() for signature in own.nopython_signatures}


def compile_kernel(name: str, signature: Any) -> None:
    """One of `kernels_in_use` in another process. It is not run, so it may be for a processor that is not here."""
    _KERNELS[name].compile(signature)


def allocating_kernel(function: Function) -> Function:
    """A kernel that makes arrays or lists. It counts references, and so takes longer to compile."""
    return kernel(function, _nrt=True)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    register_function(function, forceinline=True)
    return function


def subroutine(function: Function) -> Function:
    """The same for a long one with several callers, which may share one copy of it."""
    register_function(function, forceinline=False)
    return function


def with_inline_methods(base: type[Record]) -> type[Record]:
    """Let kernels call these methods on a record of any subclass. The record's class decides, as they are compiled."""
    register_methods(base)
    return base
