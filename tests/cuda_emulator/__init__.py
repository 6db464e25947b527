"""Runs the real .cu files and the real launch code on the CPU. docs/gpu.md says what that can and cannot show."""

import os
import shutil
import sys
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

import pytest

from . import card, stand_in


def require(present, reason):
    """Skip without a tool, except in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def real_cupy():
    require(find_spec("cupy"), "CuPy is not installed")
    return import_module("cupy")


def _take_modules():
    """Unload CuPy and the code that has bound it."""
    names = [name for name in sys.modules if name == "cupy" or name.startswith("arraytree.kernels.cuda")]
    return {name: sys.modules.pop(name) for name in names if name != "arraytree.kernels.cuda.source"}


@contextmanager
def in_place_of_cupy(module):
    real = _take_modules()
    sys.modules["cupy"] = module
    try:
        yield
    finally:
        _take_modules()
        sys.modules.update(real)


@contextmanager
def emulated_card():
    require(shutil.which("g++"), "the CUDA emulator needs g++")
    card.current = card.Card()
    with in_place_of_cupy(stand_in):
        # As if they had passed their first check. A test of that clears these.
        import_module("arraytree.kernels.cuda.trust").verdicts.update({0: True, 1: True})
        yield card.current
