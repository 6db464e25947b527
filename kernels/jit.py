"""How we compile with numba, and a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from numba import njit, types
from numba.core import config, event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload_method, register_jitable

from .threads import interruptibly

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record")

_INLINED = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

if hasattr(os, "register_at_fork"):  # a child would wait for ever on the lock of a thread that it does not have
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """People set NUMBA_DISABLE_JIT to debug their own code. Our kernels use intrinsics, and run only when compiled."""
    with global_compiler_lock:
        disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = disabled


def _off_the_main_thread(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """LLVM hears no Ctrl-C for seconds, and swallows one that arrives during its calls back to Python."""
    if threading.current_thread() is not threading.main_thread() or global_compiler_lock.is_locked():
        return compile_for(signature)
    return interruptibly(lambda _: compile_for(signature))


class _OptionalCache(FunctionCache):
    """A folder that is full or forbidden costs a compilation, and never the fit."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            with contextlib.suppress(OSError):  # numba writes its index first, which must not name a stale file
                self.flush()


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL and checks no index."""
    # numba names a cache file after the function and watches that function's file alone. With all our
    # sources in the name, a change to a callee or a constant elsewhere is a miss too.
    function.__qualname__ += f"_{FINGERPRINT}"
    with _jit_enabled():
        compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
        compiled._cache = _OptionalCache(function)
    compiled.compile = functools.partial(_off_the_main_thread, _jit_enabled()(compiled.compile))
    return compiled


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    return register_jitable(**_INLINED)(function)


def with_inline_methods(base: type[Record]) -> type[Record]:
    """Let kernels call these methods on a record of any subclass. The record's class decides, as they are compiled."""

    def register(name: str, method: Callable[..., Any]) -> None:
        @functools.wraps(method)  # numba matches a call to this signature
        def implementation(record: Any, *_: Any) -> Any:
            return getattr(record.instance_class, name) if issubclass(record.instance_class, base) else None

        overload_method(types.BaseNamedTuple, name, jit_options=_INLINED, strict=False)(implementation)

    for name, method in inspect.getmembers(base, inspect.isfunction):
        register(name, method)
    return base


class _CompileNotice(event.Listener):
    """Says once in a process why it waits. A cached kernel raises no compile event."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__qualname__.endswith(FINGERPRINT):
            self.said = True
            print(
                "arraytree: compiling kernels for this machine (up to a minute); later runs reuse them",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, ended: Any) -> None:
        """Required by the interface; the wait's end needs no line."""


event.register("numba:compile", _CompileNotice())
