"""How we compile with numba, and a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from .threads import interruptibly

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

if hasattr(os, "register_at_fork"):  # a child would wait for ever on the lock of a thread that it does not have
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _off_the_main_thread(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """LLVM hears no Ctrl-C for seconds, and swallows one that arrives during its calls back to Python."""
    if threading.current_thread() is not threading.main_thread() or global_compiler_lock.is_locked():
        return compile_for(signature)
    return interruptibly(lambda _: compile_for(signature))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and checks no index."""
    # numba names a cache file after the function and watches that function's file alone. With all our
    # sources in the name, a change to a callee or a constant elsewhere is a miss too.
    function.__qualname__ += f"_{FINGERPRINT}"
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
        compiled.enable_caching()
    compiled.compile = functools.partial(_off_the_main_thread, compiled.compile)
    return compiled


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    return register_jitable(forceinline=True, error_model="numpy", no_cfunc_wrapper=True)(function)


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
