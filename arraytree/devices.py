"""Choosing a back end, and what this machine has to offer it."""

import functools
import os

import joblib
import psutil

from .kernels.contract import Backend
from .kernels.cpu.backend import CpuBackend


@functools.cache
def _cores() -> int:
    """Within CPU affinity and container limits. Reading those takes longer than predicting a row."""
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """None and -1 are every core that the process may use, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    # joblib sets this variable to a worker's share of the cores.
    cores = min(_cores(), int(os.environ.get("NUMBA_NUM_THREADS") or _cores()))
    return max(1, cores + 1 + int(n_jobs or -1))


def choose_backend(device: str, n_jobs: int | None) -> Backend:
    if device in ("auto", "cpu"):
        return CpuBackend(thread_count(n_jobs))
    if isinstance(device, str) and device.startswith("cuda"):
        raise ValueError(f"device={device!r} is not available: this version has no CUDA back end; use 'cpu'")
    raise ValueError(f"device must be 'auto' or 'cpu', not {device!r}")


def require_memory(size: int, what: str, advice: str) -> None:
    """Refuse at once what would end in swapping or in the process being killed."""
    if size > 1 << 28 and size > (available := psutil.virtual_memory().available):
        raise MemoryError(f"{what} need {size / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is free; {advice}")
