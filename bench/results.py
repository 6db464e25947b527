"""results.json: every figure, saved as it comes, with the run that it came from.

`runs` maps an id to a command, its hardware and versions. `workloads` and `figures` map a name to an entry, which
holds all its programs' figures from one run. A later run replaces whole entries, so no ratio spans two runs.
"""

import json
import platform
import re
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import psutil

FOLDER = Path(__file__).parent.parent / "build" / "bench"
PARTS = "workloads", "figures"
PACKAGES = (
    "arraytree numba numpy scikit-learn scikit-learn-intelex xgboost xgboost-cpu lightgbm catboost shap quantile-forest"
)


def load(file):
    try:
        results = json.loads(file.read_text(encoding="utf-8"))
        return {part: dict(results[part]) for part in ("runs", *PARTS)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{file} holds no benchmark results ({error!r}); move it, or choose another") from None


def merge(parts):
    """Of entries with one name, the last is kept."""
    return {key: {name: entry for part in parts for name, entry in part[key].items()} for key in ("runs", *PARTS)}


def save(results, file):
    used = {entry["run"] for part in PARTS for entry in results[part].values()}
    runs = {name: run for name, run in results["runs"].items() if name in used}
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".part")
    draft.write_text(json.dumps(results | {"runs": runs}), encoding="utf-8")
    draft.replace(file)


def _hardware(cores, cards):
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", facts.read_text() if facts.exists() else "")
    processor = named[1] if named else platform.processor() or platform.machine()
    memory = f"{psutil.virtual_memory().total / 1e9:.0f} GB"
    return ", ".join([processor, f"{cores} usable cores", memory, platform.system(), *(cards or ["no GPU"])])


def _versions():
    installed = {(package.name or "").lower(): package for package in metadata.distributions()}
    names = [name for name in installed if name in PACKAGES.split() or name.startswith(("cupy", "cuml"))]
    return {"Python": platform.python_version()} | {name: installed[name].version for name in sorted(names)}


class Journal:
    """Adds one run's figures to what a folder's results.json holds."""

    def __init__(self, folder, command, threads, cores, cards):
        self.file, self.run, self.changed = folder / "results.json", datetime.now(UTC).isoformat(), False
        self.results = merge([load(self.file)] if self.file.exists() else [])
        facts = {"command": command, "threads": threads, "hardware": _hardware(cores, cards), "versions": _versions()}
        self.results["runs"][self.run] = facts

    def entry(self, part, name, **facts):
        """The figures of this run's entry, by program, for the caller to fill in and then `save`."""
        if self.results[part].get(name, {}).get("run") != self.run:
            self.results[part][name] = {"run": self.run, **facts, "programs": {}}
        return self.results[part][name]["programs"]

    def save(self):
        self.changed = True
        save(self.results, self.file)

    def of_this_run(self):
        own = {part: {name: e for name, e in self.results[part].items() if e["run"] == self.run} for part in PARTS}
        return {"runs": self.results["runs"], **own}
