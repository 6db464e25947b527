"""What this process may use of its machine: cores and memory."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil

SMALL_BYTES = 1 << 28  # no machine is asked whether it has this much
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of Linux's control groups, by its controllers' name: a group's limit, its use, and its file cache.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
}


@functools.cache
def _cores_within(_affinity: int) -> int:
    """Reading a container's limits takes longer than predicting a row, so it is done once for each affinity."""
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """None and -1 are every core that the process may use, -2 all but one, and so on."""
    cores = _cores_within(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), max(16, 4 * cores))  # each thread takes memory, and more gain nothing
    # joblib sets this variable to a worker's share of the cores.
    cores = min(cores, int(os.environ.get("NUMBA_NUM_THREADS") or cores))
    return max(1, cores + 1 + int(n_jobs or -1))


def _container_free_bytes() -> Iterator[int]:
    """What each control group around this process may still take. psutil sees only the host."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers not in _MEMORY_FILES:
            continue
        limit, used, cache = _MEMORY_FILES[controllers]
        own = Path(path.lstrip("/"))
        for group in (GROUPS / controllers / part for part in (own, *own.parents)):
            if os.access(group / "memory.stat", os.R_OK) and os.access(group / limit, os.R_OK):
                statistics = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                if (most := (group / limit).read_text().strip()).isdigit():
                    yield int(most) - int((group / used).read_text()) + int(statistics.get(cache, 0))


def _process_free_bytes() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave."""
    if hasattr(process := psutil.Process(), "rlimit"):
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - taken, 0)


def require_memory(size: int, what: str, advice: str) -> None:
    """Refuse at once what would end in swapping or in the process being killed."""
    if size <= SMALL_BYTES:
        return
    if size > (free := min([psutil.virtual_memory().available, *_container_free_bytes(), *_process_free_bytes()])):
        raise MemoryError(f"{what} need {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free; {advice}")
