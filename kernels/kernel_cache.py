"""Compiled kernels on disk: those that came in the wheel, and those that were compiled on this machine.

A folder holds one Build, and a file one kernel for one list of argument types. The file starts with a hash of its name,
its folder's and its code, so one that is damaged or misplaced is never run.
"""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba

from .builds import Build, usable_builds, why_unusable
from .compiler import dump_kernel, load_kernel

SHIPPED = Path(__file__).parent / "compiled"
MANIFEST = "builds.json"  # lists the shipped Builds, the one that runs on most processors last
HASH_BYTES = 32
MOST_WAIT = 120  # seconds, for a process that is compiling the same kernel: it may have been suspended

said = False  # why this process waits


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "arraytree")


def cache_folders() -> list[Path]:
    """All are read, and the first that can be is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "arraytree")]
    return [Path(__file__).parent / "__pycache__", user_cache()]


def writable_folder() -> Path | None:
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def _hash(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()


def _paths(folders: list[Path], builds: list[Build], name: str) -> list[Path]:
    return [folder / build.name / name for build in builds for folder in folders]


def _load(name: str, builds: list[Build]) -> Any:
    for path in _paths([*cache_folders(), SHIPPED], builds, name):
        with suppress(OSError):
            content = path.read_bytes()
            if content[:HASH_BYTES] == _hash(path, content[HASH_BYTES:]):
                return load_kernel(content[HASH_BYTES:])
    return None


def _why_not_shipped(name: str, builds: list[Build]) -> str:
    try:
        reason = why_unusable([Build(*fields) for fields in json.loads((SHIPPED / MANIFEST).read_bytes())])
    except (OSError, ValueError, TypeError):
        return "damaged"
    if reason is None and any(map(os.path.exists, _paths([SHIPPED], builds, name))):
        return "damaged"
    return reason or ("for more common work" if builds == usable_builds() else "a little slower, and this fit is long")


def _say_why(name: str, builds: list[Build]) -> None:
    global said
    if not said:
        said = True
        notice = "arraytree: compiling kernels for this machine (about 20 s); later runs reuse them"
        if os.path.isdir(SHIPPED):
            notice += f". Those that came with arraytree are {_why_not_shipped(name, builds)}"
        print(notice, file=sys.stderr, flush=True)


def _claim(name: str, claimed: ExitStack) -> Path | None:
    """Where to write the kernel, once no other process is compiling it."""
    from filelock import FileLock  # it is slow to import

    if (folder := writable_folder()) is None:
        return None
    path = folder / usable_builds()[0].name / name
    with suppress(OSError, NotImplementedError):  # as when the wait is too long, or the file system has no locks
        path.parent.mkdir(exist_ok=True)
        claimed.enter_context(FileLock(path.with_suffix(".lock"), MOST_WAIT))
    return path


def load_or_compile(
    kernel: str, arguments: tuple[Any, ...], compile_it: Callable[[], Any], may_be_portable: bool
) -> tuple[Any, bool]:
    """And whether it is for a family of processors. A full or forbidden folder costs a compilation, never the fit."""
    name = f"{kernel}-{hashlib.sha256(str(arguments).encode()).hexdigest()[:24]}.kernel"
    own, *portable = builds = usable_builds()[: None if may_be_portable else 1]
    if compiled := _load(name, [own]):
        return compiled, False
    if compiled := _load(name, portable):
        return compiled, True
    _say_why(name, builds)
    with ExitStack() as claimed:
        path = _claim(name, claimed)
        if compiled := _load(name, [own]):
            return compiled, False
        compiled = compile_it()
        if path:
            code = dump_kernel(compiled)
            with suppress(OSError):  # a reader that meets half a file finds its hash wrong, and waits for the lock
                path.write_bytes(_hash(path, code) + code)
        return compiled, False
