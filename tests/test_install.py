"""The wheel, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from samples import ROOT

from arraytree.kernels.builds import portable_builds

TRAIN = """
import arraytree
from arraytree.kernels import jit
print(jit.__file__, arraytree.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).predict([[1]])[0])
"""
IRIS = """
import arraytree, sklearn.datasets
X, y = sklearn.datasets.load_iris(return_X_y=True)
model = arraytree.ID3Classifier().fit(X, y)
print(arraytree.to_json(model), model.predict_proba(X).tobytes(), arraytree.shap_values(model, X)[0].tobytes())
"""


def install(wheel, site):
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run(command, check=True)
    return site


@pytest.fixture(scope="module")
def plain_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for name in ("arraytree", "kernels"):
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, folder / "source"]
    subprocess.run(command, check=True)
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def site(plain_wheel):
    return install(plain_wheel, plain_wheel.parent / "site")


def read_only_copy(site, folder):
    """And the settings of a user without a home. Root may write in any folder, but none can be made where a file is."""
    locked, home = shutil.copytree(site, folder / "site", ignore=shutil.ignore_patterns("__pycache__")), folder / "home"
    for blocker in [home, *(path.with_name("__pycache__") for path in locked.rglob("__init__.py"))]:
        blocker.touch(0o444)
    return locked, {"HOME": str(home / "user"), "XDG_CACHE_HOME": str(home / "cache")}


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
    locked, homeless = read_only_copy(site, tmp_path)
    before = set(tmp_path.rglob("*"))
    code = TRAIN + "print(arraytree.devices.list_cards()[1])"
    done = python(locked, code, tmp_path, **homeless)
    assert done.stdout.split()[1:2] == ["yes"], done.stderr
    assert (done.returncode, "cannot be imported" in done.stdout, set(tmp_path.rglob("*"))) == (0, False, before)


@pytest.mark.slow
def test_a_wheel_with_kernels_compiles_nothing_and_gives_the_same_bytes(plain_wheel, tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/add_kernels.py", plain_wheel, tmp_path, "id3"], check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert parse_wheel_filename(wheel.name)[3] <= {tag for tag in sys_tags() if tag.abi.startswith("cp")}
    locked, homeless = read_only_copy(install(wheel, tmp_path / "installed"), tmp_path)
    assert {path.stem for path in (locked / "arraytree/kernels/compiled").iterdir()} == {
        "builds",
        *(build.name for build in portable_builds()),
    }
    shipped = python(locked, IRIS, tmp_path, **homeless)
    native = subprocess.run([sys.executable, "-c", IRIS], capture_output=True, text=True, check=True)
    assert (shipped.stderr, shipped.stdout) == ("", native.stdout)

    then_long = python(locked, f"{IRIS}arraytree.devices.NATIVE_FIT_CELLS = 1{IRIS}", tmp_path, **homeless)
    assert ("this fit is long" in then_long.stderr, then_long.stdout) == (True, native.stdout * 2)

    pick = "from arraytree.kernels.host.bin_edges import np, pick_rows; pick_rows(0, 99, 99, 50, np.empty(99, int))"
    assert python(locked, pick, tmp_path, **homeless).stderr == ""
    if len(portable_builds()) > 1:
        assert "instructions of x86-64-v3" in python(locked, pick, tmp_path, NUMBA_ENABLE_AVX="0", **homeless).stderr
    with (locked / "arraytree/kernels/arithmetic.py").open("a") as source:
        source.write("\n")
    assert "for other sources" in python(locked, pick, tmp_path, **homeless).stderr


@pytest.mark.parametrize("code", ["import arraytree", "from arraytree.cli.main import main; main(['--help'])"])
def test_importing_and_help_wait_for_no_large_package(site, tmp_path, code):
    done = python(site, f"{code}; import sys; print(sorted(sys.modules))", tmp_path)
    assert "'arraytree'" in done.stdout
    assert [name for name in ("numpy", "numba", "sklearn", "pyarrow") if f"'{name}'" in done.stdout] == []


def test_starting_in_the_source_folder_says_what_to_do(site):
    assert "pip install -e ." in python(site, "import arraytree", site.parent / "source").stderr
