"""The wheel, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from samples import ROOT

TRAIN = """
import arraytree
from arraytree.kernels import jit
print(jit.__file__, arraytree.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).predict([[1]])[0])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for name in ("arraytree", "kernels"):
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, folder / "source"],
        check=True,
    )
    [wheel] = folder.glob("*.whl")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-index",
            "--target",
            folder / "site",
            wheel,
        ],
        check=True,
    )
    return folder / "site"


def python(site, code, cwd, **more):
    # -S skips the hook of the editable install, which would find the checkout.
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    return subprocess.run(
        [sys.executable, "-S", "-c", code],
        cwd=cwd,
        env=environment | {"PYTHONPATH": path} | more,
        text=True,
        capture_output=True,
    )


def test_the_wheel_has_every_file(site):
    for source, installed in (("arraytree", "arraytree"), ("kernels", "arraytree/kernels")):
        files = [p.relative_to(ROOT / source) for p in (ROOT / source).rglob("*.*") if "__pycache__" not in p.parts]
        assert [file for file in files if not (site / installed / file).exists()] == []
    assert list(site.glob("bin/arraytree*"))


@pytest.mark.slow
def test_it_trains_compiles_once_and_never_runs_stale_code(site, tmp_path):
    first, second = python(site, TRAIN, tmp_path), python(site, TRAIN, tmp_path)
    assert first.stdout.split() == second.stdout.split() == [str(site / "arraytree/kernels/jit.py"), "yes"], (
        first.stderr
    )
    assert (first.stderr.count("compiling"), second.stderr) == (1, "")

    pick = "from arraytree.kernels.host.bin_edges import np, pick_rows\n"
    pick += "print(pick_rows(0, 99, 99, 50, np.empty(99, int)))"
    before, callee = python(site, pick, tmp_path).stdout, site / "arraytree/kernels/arithmetic.py"
    callee.write_text(callee.read_text().replace("* limit >> 32", "* 0 + limit"))
    assert (int(before) > 0, int(python(site, pick, tmp_path).stdout)) == (True, 0)


@pytest.mark.slow
def test_it_runs_from_a_read_only_install_with_no_writable_home(site, tmp_path):
    # Root may write in any folder, but nobody can make one where a file is.
    locked, home = (
        shutil.copytree(site, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__")),
        tmp_path / "home",
    )
    for blocker in [home, *(path.with_name("__pycache__") for path in locked.rglob("__init__.py"))]:
        blocker.touch(0o444)
    before = set(tmp_path.rglob("*"))
    code = TRAIN + "print(arraytree.devices.list_cards()[1])"
    done = python(locked, code, tmp_path, HOME=str(home / "user"), XDG_CACHE_HOME=str(home / "cache"))
    assert done.stdout.split()[1:2] == ["yes"], done.stderr
    assert (done.returncode, "cannot be imported" in done.stdout, set(tmp_path.rglob("*"))) == (0, False, before)


def test_starting_in_the_source_folder_says_what_to_do(site):
    assert "pip install -e ." in python(site, "import arraytree", site.parent / "source").stderr
