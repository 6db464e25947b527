"""Writing a file atomically, so that its path never holds a partial file."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str], *inputs: Path | None) -> Path:
    """Refuse a path before any work is spent on it. Returns it with links followed."""
    if re.match("/dev/(std|fd/)|/proc/", os.path.abspath(path)):  # following it would replace what a shell opened
        raise FileExistsError(f"cannot write {path}: it is a stream, not a file")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its folder is not writable")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"cannot write {path}: it is a folder or a device, not a file")
    if target.exists() and any(source and source.exists() and target.samefile(source) for source in inputs):
        raise FileExistsError(f"cannot write {path}: it is also an input; choose another name")
    return target


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` if the block ends without an error."""
    target = check_writable(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".arraytree-") as folder:
        partial = Path(folder, target.name)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)


def write_atomic(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Text is written as UTF-8."""
    with atomic_path(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
