"""`arraytree show`: print or draw a saved tree."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..explain.graphviz import export_graphviz
from ..explain.plot import picture
from ..explain.text import export_rules, export_text
from ..export.atomic import check_writable, replacing
from ..export.model_file import load
from . import options

PRINTED_DEPTH = 10


def _chosen_tree(model: Any, number: int | None, path: Path) -> Any:
    trees = model._members()
    if number is None and len(trees) == 1:
        return trees[0]
    if number is None or number >= len(trees):
        held = (
            f"{len(trees):,} trees; choose one with --tree, from 0 to {len(trees) - 1}"
            if trees[1:]
            else "one tree, number 0"
        )
        raise ValueError(f"{path} holds {held}")
    return trees[number]


def show(
    model: options.SavedModel,
    tree: Annotated[
        int | None, typer.Option(help="Which tree of an ensemble, from 0; a booster's go round by round.", min=0)
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .dot or .txt file, or a picture: .png, .svg, .pdf, ...",
            show_default="standard output",
        ),
    ] = None,
    rules: Annotated[bool, typer.Option("--rules", help="One if-then rule a leaf.")] = False,
    max_depth: Annotated[int | None, typer.Option(help="The deepest nodes to show.", min=0)] = None,
) -> None:
    """Print a saved tree, or draw it."""
    kind = output.suffix[1:].lower() if output else "txt"
    if output:
        check_writable(output, model)
    if rules and (kind != "txt" or max_depth is not None):
        raise ValueError("--rules lists every leaf as text, so it goes with no --max-depth, and only a .txt file")
    chosen = _chosen_tree(load(model), tree, model)
    if rules:
        content: str | bytes = export_rules(chosen)
    elif kind == "txt":
        depth = PRINTED_DEPTH if max_depth is None else max_depth
        content = export_text(chosen, max_depth=depth, decimals=None, show_weights=True)
    elif kind in ("dot", "gv"):
        content = export_graphviz(chosen, max_depth=max_depth, filled=True, rounded=True) or ""
    else:
        content = picture(chosen, max_depth, kind)
    if output is None:
        sys.stdout.write(str(content))
        return
    with replacing(output) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
