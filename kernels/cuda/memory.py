"""How much device memory there is to plan with, and giving it back."""

import cupy

from ..contract import DeviceMemoryError


def free_bytes() -> int:
    """What the driver has left, and what CuPy's pool holds unused, within any limit set on the pool."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def require(size: int, what: str) -> None:
    if size > (free := free_bytes()):
        raise DeviceMemoryError(f"{what} need {size / 1e9:,.3g} GB on the GPU, which has {free / 1e9:,.3g} GB free")


def release_memory() -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.get_default_pinned_memory_pool().free_all_blocks()  # uploads pass through it
