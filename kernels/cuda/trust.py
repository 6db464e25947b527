"""Which cards `device="auto"` may use: those that have given the CPU's bytes. Importing this imports no CuPy."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..builds import FINGERPRINT
from ..contract import DeviceMemoryError
from ..kernel_cache import user_cache
from ..warning import warn
from . import probe

DRIVER_FILE = Path("/proc/driver/nvidia/version")  # CUDA's own number is the same for many builds of the driver

verdicts: dict[int, bool] = {}  # by card, in this process
_lock = threading.Lock()


def _forget() -> None:
    global _lock
    _lock = threading.Lock()
    verdicts.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def _pass_file(index: int) -> Path:
    """It exists once this card has passed, with this driver, compiler, CuPy and release of the kernels."""
    import cupy

    properties = cupy.cuda.runtime.getDeviceProperties(index)
    driver = cupy.cuda.runtime.driverGetVersion(), DRIVER_FILE.exists() and DRIVER_FILE.read_bytes()
    kernels = FINGERPRINT, [path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.cu*"))]
    facts = properties["name"], properties["uuid"], driver, cupy.cuda.nvrtc.getVersion(), cupy.__version__, kernels
    return user_cache() / f"passed-{hashlib.sha256(repr(facts).encode()).hexdigest()[:24]}"


def distrust(index: int, problem: str) -> None:
    """Say why, once. This process then leaves the card alone."""
    if verdicts.get(index, True):
        advice = "`arraytree devices --check` tells more, and device='cpu' does not try the GPU"
        warn(f"cuda:{index} is not used: {problem}; using the CPU. {advice}")
    verdicts[index] = False


def _check_once(index: int, check: Callable[[str], str | None]) -> None:
    passed = _pass_file(index)
    try:
        problem = None if os.path.exists(passed) else check(f"cuda:{index}")
    except DeviceMemoryError:  # no verdict: it may have room later
        warn(f"cuda:{index} has too little free memory for its first check; using the CPU")
        return
    except Exception as error:  # a faulty kernel's results can break the host's code in any way
        problem = f"its first check failed ({error})"
    if problem:
        distrust(index, problem)
        return
    verdicts[index] = True
    with suppress(OSError):  # each process then checks again
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()


def is_trusted(index: int, check: Callable[[str], str | None]) -> bool:
    """`check` compares a device with the CPU, and returns what differs."""
    with _lock:
        if problem := probe.examine(index).problem:
            if probe.has_a_card():
                distrust(index, problem)
            return False
        if index not in verdicts:
            _check_once(index, check)
        return verdicts.get(index, False)
