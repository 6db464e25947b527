"""What compiled code depends on. It is used only in a process for which all of that is the same."""

import functools
import hashlib
import platform
import sysconfig
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numba

from .compiler import host_processor

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"), key=lambda path: path.parts)
FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:24]

_V3 = "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
# LLVM's names for families of processors, the fastest first, with the instructions that each may use.
FAMILIES = {"x86-64-v4": f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl", "x86-64-v3": _V3}
if platform.machine().lower() not in ("x86_64", "amd64"):
    FAMILIES = {"generic": ""}
_SETTINGS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT", "DEBUG_NRT"  # of numba


class Build(NamedTuple):
    sources: str
    numba: str
    python: str
    settings: str
    processor: str
    features: str  # none for a family

    @property
    def name(self) -> str:
        return hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:24]


@functools.cache
def usable_builds() -> list[Build]:
    """The best first: this process's own, which is the one that it compiles."""
    own = Build(
        FINGERPRINT,
        f"numba {numba.__version__} with llvmlite {llvmlite.__version__}",
        f"Python {sysconfig.get_config_var('EXT_SUFFIX').split('.')[1]}",  # its version, ABI and platform
        " ".join(f"{name}={int(getattr(numba.config, name) or 0)}" for name in _SETTINGS),
        *host_processor(),
    )
    offered = {feature[1:] for feature in own.features.split(",") if feature.startswith("+")}
    families = [name for name, needed in FAMILIES.items() if offered.issuperset(needed.split())]
    return [own] + [own._replace(processor=name, features="") for name in families]


def portable_builds() -> list[Build]:
    """One for each family, with the one that runs on most processors last."""
    return [usable_builds()[0]._replace(processor=name, features="") for name in FAMILIES]


def why_unusable(others: list[Build]) -> str | None:
    """Completes "These kernels are ...". None if this process can use one of the builds."""
    own, other = usable_builds()[0], others[-1]
    if set(others) & set(usable_builds()):
        return None
    if other.sources != own.sources:
        return "for other sources"
    if other.numba != own.numba:
        return f"for {other.numba}, not {own.numba}"
    if other.python != own.python:
        return f"for {other.python}, not {own.python}"
    if other.settings != own.settings:
        return "for other NUMBA_ settings"
    return f"for a processor with the instructions of {other.processor}"
