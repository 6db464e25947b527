"""Choosing a back end and running on it."""

import re
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from .kernels.arrays import on_device
from .kernels.contract import Backend, Device, DeviceError, DeviceMemoryError, Result
from .kernels.cpu.backend import CpuBackend
from .kernels.jit import use_native_stages
from .kernels.threads import dismiss
from .kernels.warning import warn
from .machine import thread_count

# Under any of these, device="auto" keeps a host table on the CPU. They are estimates, not measured on a card.
GPU_STEP_CELLS = 10_000_000  # rows x columns x trees between two waits: what a CPU does while a card starts a step
GPU_FIT_CELLS = 500_000_000  # the same for a whole fit, which must repay importing CuPy and starting the card
GPU_PREDICT_ROWS = 100_000  # a card gives each row a thread
GPU_PREDICT_WALKS = 200_000_000  # rows x trees
# Of a fit, for each thread: a minute or so. Shipped kernels are up to 7% slower than those for the very processor.
NATIVE_FIT_CELLS = 10_000_000_000

# Says how a device's models differ from the CPU's. It fits estimators, which import this file, so it goes by name.
SHORT_CHECK = "arraytree.selfcheck:first_difference"


def fit_repays_a_gpu(step_cells: int, fit_cells: int) -> bool:
    return step_cells >= GPU_STEP_CELLS and fit_cells >= GPU_FIT_CELLS


def prepare_for_fit(backend: Backend, fit_cells: int) -> None:
    if isinstance(backend, CpuBackend) and fit_cells >= NATIVE_FIT_CELLS * backend.threads:
        use_native_stages()


def predict_repays_a_gpu(rows: int, trees: int) -> bool:
    return rows >= GPU_PREDICT_ROWS and rows * trees >= GPU_PREDICT_WALKS


def cpu_backend(n_jobs: int | None) -> Device:
    return CpuBackend(thread_count(n_jobs))


def choose_backend(device: str, n_jobs: int | None, values: Any, large: bool) -> Device:
    """`values` is X, which may lie on a GPU already. `large` says whether the work would repay using one."""
    if device == "cpu" or (device == "auto" and not large and not on_device(values)):
        return cpu_backend(n_jobs)
    if not isinstance(device, str) or not re.fullmatch(r"auto|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    from .kernels.cuda import probe, trust

    home = values.device.id if on_device(values) else None
    index = int(device[5:]) if ":" in device else probe.current_index() if home is None else home
    if device == "auto" and not trust.is_trusted(index, resolve_name(SHORT_CHECK)):
        return cpu_backend(n_jobs)
    if problem := probe.examine(index).problem:
        raise ValueError(f"device={device!r} cannot be used: {problem}")
    if home not in (None, index):
        raise ValueError(f"X is on cuda:{home}, but device={device!r}; move X, or pass device='cuda'")
    from .kernels.cuda.backend import CudaBackend

    return CudaBackend(index, thread_count(n_jobs))


def list_cards() -> tuple[dict[str, Any], str | None]:
    """Each GPU's name and Card, and why if there is none."""
    from .kernels.cuda import probe

    count, problem = probe.count_cards()
    return {f"cuda:{index}": probe.examine(index) for index in range(count)}, problem


def may_fall_back(backend: Backend, device: str) -> bool:
    """Whether `run_on` may do the work a second time."""
    return device == "auto" and backend.name.startswith("cuda")


def run_on(backend: Backend, device: str, work: Callable[[Backend], Result], release_memory: bool) -> Result:
    """Do the work on the back end or, under "auto", on the CPU if the GPU turns out to lack room or to fail."""
    try:
        try:
            with backend.session(release_memory):
                return work(backend)
        except DeviceMemoryError as error:
            if not may_fall_back(backend, device):
                raise DeviceMemoryError(
                    f"{error}; free some GPU memory, use fewer rows, or pass device='cpu'"
                ) from None
            warn(f"{error}; using the CPU")
        except DeviceError as error:
            if not may_fall_back(backend, device):
                raise DeviceError(f"{error}; pass device='cpu', and report this") from error.__cause__
            from .kernels.cuda import trust

            trust.distrust(int(backend.name[5:]), str(error))
        return work(CpuBackend(backend.threads))
    except MemoryError as error:
        if ";" in str(error):  # one of our own checks, which gives its advice
            raise
        raise MemoryError(f"out of memory ({error}); use fewer rows, features or trees, or more memory") from error
    except KeyboardInterrupt:
        dismiss()
        raise
