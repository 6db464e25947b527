"""Compiled code is used only where it is certain to be right, and a notice says why any other is compiled."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from arraytree.kernels import builds, jit, kernel_cache


class Machine:
    """An install with empty folders, in which each `run` is as a new process's."""

    def __init__(self, folder, monkeypatch, capsys):
        self.shipped, self.cache = folder / "shipped", folder / "cache"
        self.monkeypatch, self.capsys, self.own = monkeypatch, capsys, builds.usable_builds()[0]
        monkeypatch.setattr(kernel_cache, "SHIPPED", self.shipped)
        monkeypatch.setattr(kernel_cache, "cache_folders", lambda: [self.cache])

    def use(self, *usable):
        for module in (builds, kernel_cache):
            self.monkeypatch.setattr(module, "usable_builds", lambda: list(usable))

    def run(self, value=1):
        """What it says. It compiles if and only if it says so."""

        def increment(x):
            return x + 1

        increment.__module__, increment.__qualname__ = builds.__name__, "increment"
        self.monkeypatch.setattr(jit, "_KERNELS", {})
        self.monkeypatch.setattr(kernel_cache, "said", False)
        compiled = jit.kernel(increment)
        assert compiled(value) == value + 1
        notice = self.capsys.readouterr().err
        assert bool(compiled.stats.cache_misses) == ("compiling" in notice)
        return notice

    def ship(self, build):
        self.use(build)
        self.run()
        self.cache.rename(self.shipped)
        (self.shipped / kernel_cache.MANIFEST).write_text(json.dumps([build]))
        self.use(self.own)
        [file] = self.shipped.rglob("*.kernel")
        return file


@pytest.fixture
def machine(tmp_path, monkeypatch, capsys):
    return Machine(tmp_path, monkeypatch, capsys)


def test_a_kernel_is_compiled_once_for_each_type(machine):
    notices = [machine.run(value) for value in (1, 2, 1.5, 2.5, 3)]
    assert [bool(notice) for notice in notices] == [True, False, True, False, False]
    assert "came with" not in notices[0]


def test_a_shipped_kernel_for_this_family_is_used_and_nothing_is_written(machine):
    family = machine.own._replace(processor="x86-64-v3", features="")
    machine.ship(family)
    machine.use(machine.own, family)
    assert (machine.run(), machine.cache.exists()) == ("", False)
    assert "are for more common work" in machine.run(1.5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sources": "0"}, "for other sources"),
        ({"numba": "numba 0.1"}, f"for numba 0.1, not numba {numba.__version__}"),
        ({"python": "Python 2"}, "for Python 2, not Python "),
        ({"settings": "BOUNDSCHECK=1"}, "for other NUMBA_ settings"),
        ({"processor": "x86-64-v9", "features": ""}, "for a processor with the instructions of x86-64-v9"),
    ],
)
def test_a_shipped_kernel_of_another_build_is_not_used(machine, change, reason):
    machine.ship(machine.own._replace(**change))
    assert reason in machine.run()
    assert machine.run() == ""


def flip_a_bit(content):
    return content[:999] + bytes([content[999] ^ 1]) + content[1000:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:-1], lambda _: b""])
def test_a_damaged_file_is_compiled_again(machine, damage):
    file = machine.ship(machine.own)
    file.write_bytes(damage(file.read_bytes()))
    assert "are damaged" in machine.run()
    [file] = machine.cache.rglob("*.kernel")
    file.write_bytes(damage(file.read_bytes()))
    assert [bool(machine.run()) for _ in range(2)] == [True, False]


def test_a_file_from_another_build_is_not_run_in_this_ones_place(machine):
    file = machine.ship(machine.own._replace(sources="0"))
    file.parent.rename(machine.shipped / machine.own.name)
    assert "compiling" in machine.run()


def test_a_damaged_manifest_fails_no_kernel(machine):
    machine.ship(machine.own)
    (machine.shipped / kernel_cache.MANIFEST).write_text("[[")
    assert machine.run() == ""
    assert "are damaged" in machine.run(1.5)


@pytest.mark.parametrize("step", ["mkdir", "read_bytes", "write_bytes"])
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EACCES, errno.EROFS])
def test_a_cache_that_is_full_or_forbidden_fails_no_kernel(machine, monkeypatch, step, number):
    def refuse(*_, **__):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, step, refuse)
    assert [bool(machine.run()) for _ in range(2)] == [True, True]


def test_a_cache_that_another_user_filled_is_read(machine, monkeypatch):
    machine.run()
    monkeypatch.setattr(kernel_cache, "writable_folder", lambda: None)
    assert machine.run() == ""


def start(code, **settings):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | settings, text=True, **pipes)


@pytest.mark.skipif("x86-64-v3" not in builds.FAMILIES, reason="the families of x86")
@pytest.mark.parametrize(
    ("lacking", "families"), [("", "x86-64-v4 x86-64-v3"), ("avx512vl", "x86-64-v3"), ("avx2", ""), ("fma", "")]
)
def test_a_family_is_used_only_with_every_one_of_its_instructions(monkeypatch, lacking, families):
    features = ",".join("+-"[name == lacking] + name for name in builds.FAMILIES["x86-64-v4"].split())
    monkeypatch.setattr(builds, "host_processor", lambda: ("some", features))
    assert [build.processor for build in builds.usable_builds.__wrapped__()] == ["some", *families.split()]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (builds, "FINGERPRINT", "0"),
        (numba, "__version__", "0.1"),
        (builds.llvmlite, "__version__", "0.1"),
        (numba.config, "BOUNDSCHECK", 1 - bool(numba.config.BOUNDSCHECK)),
        (builds.sysconfig, "get_config_var", lambda _: ".cpython-27-x86_64-linux-gnu.so"),
    ],
)
def test_no_build_is_shared_across_a_change_of(monkeypatch, owner, name, value):
    before = {build.name for build in builds.usable_builds()}
    monkeypatch.setattr(owner, name, value)
    assert before.isdisjoint(build.name for build in builds.usable_builds.__wrapped__())


def test_processes_that_need_a_kernel_at_once_compile_it_once(tmp_path):
    code = """
import numpy as np
from arraytree.kernels.host.walk import find_depths
input(" ")
find_depths(np.array([1, 3, 3, 3], np.int32), np.zeros(3, np.int64))
print(len(find_depths.stats.cache_misses))
"""
    workers = [start(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    assert [worker.stdout.read(1) for worker in workers] == [" "] * 3
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert sorted(int(worker.communicate()[0]) for worker in workers) == [0, 0, 1]
