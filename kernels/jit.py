"""How we compile with numba, and a disk cache that cannot go stale."""

import contextlib
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and checks no index."""
    # numba names a cache file after the function and watches that function's file alone. With all our
    # sources in the name, a change to a callee or a constant elsewhere is a miss too.
    function.__qualname__ += f"_{_FINGERPRINT}"
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
        compiled.enable_caching()
    return compiled


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    return register_jitable(forceinline=True, error_model="numpy", no_cfunc_wrapper=True)(function)


class _CompileNotice(event.Listener):
    """Says once in a process why it waits. A cached kernel raises no compile event."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__qualname__.endswith(_FINGERPRINT):
            self.said = True
            print(
                "arraytree: compiling kernels for this machine (about 30 s); later runs reuse them",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, ended: Any) -> None:
        """Required by the interface; the wait's end needs no line."""


event.register("numba:compile", _CompileNotice())
