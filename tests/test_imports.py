"""Imports run one way. They are read from the source, so those inside functions count too."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Each may import only those before it. "__init__" is the package's own file.
LAYERS = [
    "kernels",
    "pickling",
    "machine",
    "devices",
    "data",
    "io",
    "model",
    "train",
    "cluster",
    "export",
    "explain",
    "estimators",
    "selfcheck",
    "reference",
    "public",
    "warmup",
    "__init__",
    "cli",
    "__main__",
]
COMPILERS = {"numba", "llvmlite", "cupy", "cupyx"}


def read_sources():
    """By module name, in which a package's own file ends in `.__init__`."""
    return {
        ".".join((package, *path.relative_to(ROOT / folder).with_suffix("").parts)): path.read_text("utf-8")
        for folder, package in (("arraytree", "arraytree"), ("kernels", "arraytree.kernels"))
        for path in (ROOT / folder).rglob("*.py")
    }


def imports(sources):
    """Each (module, what it imports), for annotations too."""
    for module, text in sources.items():
        for node in ast.walk(ast.parse(text)):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.Import):
                    names = [alias.name]
                else:
                    origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                    names = [f"{origin}.{alias.name}", origin]
                ours = (own for name in names for own in (name, f"{name}.__init__") if own in sources)
                yield module, next(ours, names[-1])


def layer(module):
    return module.split(".")[1]


def against_the_order(sources):
    return [
        (module, imported)
        for module, imported in imports(sources)
        if imported in sources and LAYERS.index(layer(imported)) > LAYERS.index(layer(module))
    ]


def a_cycle(sources):
    graph = TopologicalSorter()
    for module, imported in imports(sources):
        graph.add(module, imported)
    try:
        graph.prepare()
    except CycleError as error:
        return error.args[1]
    return []


def compilers_outside_kernels(sources):
    return [
        (module, imported)
        for module, imported in imports(sources)
        if imported.split(".")[0] in COMPILERS and layer(module) != "kernels"
    ]


def test_every_module_is_in_a_layer():
    assert {layer(module) for module in read_sources()} == set(LAYERS)


@pytest.mark.parametrize("faults", [against_the_order, a_cycle, compilers_outside_kernels])
def test_the_source_has_no_import(faults):
    assert faults(read_sources()) == []


@pytest.mark.parametrize(
    ("faults", "module", "text"),
    [
        (against_the_order, "train.grow", "def late():\n    from ..estimators import base"),
        (against_the_order, "train.grow", "if TYPE_CHECKING:\n    from ..estimators.base import TreeModel"),
        (against_the_order, "kernels.cpu.split", "from ...train.tree import Tree"),
        (against_the_order, "kernels.cpu.split", "import arraytree"),
        (a_cycle, "train.grow", "def late():\n    from . import tree"),
        (a_cycle, "train.grow", "if TYPE_CHECKING:\n    from .tree import Tree"),
        (compilers_outside_kernels, "train.grow", "from numba.core import event"),
        (compilers_outside_kernels, "train.grow", "def late():\n    import cupy as cp"),
    ],
)
def test_a_wrong_import_is_found(faults, module, text):
    sound = {"__init__": "", "estimators.base": "", "train.grow": "", "train.tree": "from .grow import grow_trees"}
    before, after = ({f"arraytree.{name}": own for name, own in s.items()} for s in (sound, sound | {module: text}))
    assert not faults(before)
    assert faults(after)
