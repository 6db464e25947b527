"""The peak of this process's resident memory, where Linux tells it."""

import contextlib
import ctypes
import gc
import re
from pathlib import Path


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak():
    """Bytes, since the process started or `start_peak` was last called."""
    return _status("VmHWM")


def start_peak():
    """Forgets the peak so far. Returns the bytes resident now, or None where there is no telling."""
    gc.collect(1)
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # what malloc keeps would be used again, and not counted
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _status("VmRSS")
