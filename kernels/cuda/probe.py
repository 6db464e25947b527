"""Whether CUDA can be used here and, if not, what is missing. Importing this imports no CuPy."""

import atexit
import functools
import glob
import os
import shutil
import tempfile
from importlib import import_module
from typing import NamedTuple

from ..threads import interruptibly

DEVICE_FILES = "/dev/nvidia[0-9]*"
_EXTRA = "install arraytree's extra cuda12 or cuda13, whichever matches the CUDA version that nvidia-smi shows"


class Card(NamedTuple):
    description: str
    problem: str | None


def _give_cupy_a_cache() -> None:
    """CuPy makes its cache folder in the home as it is imported, and fails where it cannot."""
    home = os.path.expanduser("~")
    if "CUPY_CACHE_DIR" not in os.environ and not any(os.access(f"{home}/{own}", os.W_OK) for own in ("", ".cupy")):
        os.environ["CUPY_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="arraytree-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


@functools.cache
def count_cards() -> tuple[int, str | None]:
    """How many cards there are, and why if none."""
    try:
        _give_cupy_a_cache()
        cupy = interruptibly(lambda _: import_module("cupy"))  # Ctrl-C must not leave it half imported
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return 0, f"CuPy {'is not installed' if absent else f'cannot be imported ({str(error).strip()})'}; {_EXTRA}"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if "Initialization" in str(error):
            return 0, f"CUDA cannot start, as after a fork from a process that used it ({error}); use 'spawn'"
        if "NoDevice" not in str(error):
            return 0, f"there is no NVIDIA driver, or it is too old for this CuPy ({error}); install a current driver"
        count = 0
    return count, None if count else "the NVIDIA driver finds no card; check nvidia-smi and CUDA_VISIBLE_DEVICES"


@functools.cache
def examine(index: int) -> Card:
    """A card is usable once it has compiled and loaded a kernel."""
    count, problem = count_cards()
    if index >= count:
        return Card("", problem or f"there is no card {index}; the cards are cuda:0 to cuda:{count - 1}")
    import cupy

    from .launch import module

    description = ""
    try:
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        description = f"{properties['name'].decode()}, {properties['totalGlobalMem'] / 2**30:.0f} GiB"
        with cupy.cuda.Device(index):
            module("predict").compiled.get_function("predict_tile")
    except Exception as error:  # NVRTC's, the driver's and the library loader's errors have no common base
        return Card(description, f"it cannot compile or load a kernel ({str(error).strip()}); {_EXTRA}")
    return Card(description, None)


if hasattr(os, "register_at_fork"):  # a child cannot use the card that its parent started
    os.register_at_fork(after_in_child=count_cards.cache_clear)
    os.register_at_fork(after_in_child=examine.cache_clear)


def has_a_card() -> bool:
    """Whether one is there, usable or not, and the user has not hidden it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return count_cards()[0] > 0 or (bool(glob.glob(DEVICE_FILES)) and not hidden)


def current_index() -> int:
    """CuPy's current device."""
    if not count_cards()[0]:
        return 0
    import cupy

    return int(cupy.cuda.runtime.getDevice())
