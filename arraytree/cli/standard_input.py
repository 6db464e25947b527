"""`-` as a file name. Reading a table takes more than one pass, and Parquet seeks, so the pipe is copied to a file."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..io.files import files_under

DASH = Path("-")
# Readers go by a file's extension, so the first bytes choose one. Anything else is plain CSV.
_SIGNATURES = {
    b"PAR1\x15": ".parquet",
    b"\x1f\x8b": ".csv.gz",
    b"\x28\xb5\x2f\xfd": ".csv.zst",
    **{b"BZh%d1AY&SY" % level: ".csv.bz2" for level in range(1, 10)},
}


class _Copy(type(Path())):  # type: ignore[misc]
    """A path that messages call standard input."""

    def __fspath__(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return "standard input"


def input_files(path: Path) -> list[Path]:
    """Those that an output must not replace."""
    return [Path("/dev/stdin")] if path == DASH else files_under(path)


@contextmanager
def readable(path: Path) -> Iterator[Path]:
    """The path itself or, for `-`, a temporary copy of standard input."""
    if path != DASH:
        yield path
        return
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError("- reads standard input, but nothing is piped into it; pipe a table in, or name a file")
    head = sys.stdin.buffer.read(max(map(len, _SIGNATURES)))
    suffix = next((suffix for start, suffix in _SIGNATURES.items() if head.startswith(start)), ".csv")
    with tempfile.TemporaryDirectory(prefix="arraytree-") as folder:
        copy = _Copy(folder, f"input{suffix}")
        with open(copy, "wb") as file:
            file.write(head)
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield copy
