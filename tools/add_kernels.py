"""From a plain wheel, make one that carries compiled kernels. Run it with that wheel installed, as `make wheel` does.

python tools/add_kernels.py WHEEL FOLDER [KIND ...]
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from arraytree.kernels.builds import portable_builds
from arraytree.kernels.kernel_cache import MANIFEST, SHIPPED

MOST_BYTES = 15_000_000


def run(module: str, *arguments: object, **settings: str) -> None:
    """-P keeps the checkout's own folders from being imported."""
    subprocess.run([sys.executable, "-P", "-m", module, *map(str, arguments)], env=os.environ | settings, check=True)


def add_kernels(plain: Path, folder: Path, kinds: list[str], work: Path) -> Path:
    run("arraytree", "warmup", "--portable", *kinds, NUMBA_CACHE_DIR=str(work / "cache"))
    run("wheel", "unpack", plain, "--dest", work / "files")
    [files] = (work / "files").iterdir()
    shipped = files / "arraytree" / "kernels" / SHIPPED.name
    shutil.copytree(work / "cache" / "arraytree", shipped, ignore=shutil.ignore_patterns("*.lock"))
    (shipped / MANIFEST).write_text(json.dumps(portable_builds(), indent=1))

    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    tag = f"{python}-{python}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"
    [about] = files.glob("*.dist-info/WHEEL")
    about.write_text(about.read_text().replace("py3-none-any", tag).replace("Purelib: true", "Purelib: false"))
    folder.mkdir(parents=True, exist_ok=True)
    run("wheel", "pack", files, "--dest-dir", folder)
    return folder / f"{files.name}-{tag}.whl"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        wheel = add_kernels(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:], Path(work))
    print(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB, for {portable_builds()[0].numba}")
    if wheel.stat().st_size > MOST_BYTES:
        sys.exit(f"that is over {MOST_BYTES / 1e6:.0f} MB")
