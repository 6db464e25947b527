"""`arraytree show`: print or draw a saved tree, or a model's importances."""

import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import typer

from ..estimators.base import TreeModel
from ..estimators.loading import load
from ..explain.graphviz import export_graphviz
from ..explain.plot import importances_picture, picture
from ..explain.text import export_rules, export_text
from ..explain.tree_view import column_names
from ..io.atomic import check_writable, write_atomic
from ..io.parquet_file import PARQUET_SUFFIXES
from . import options
from .writing import write_tables

PRINTED_DEPTH = 10
TABLE_SUFFIXES = (".csv", ".csv.gz", ".csv.bz2", ".csv.zst", *PARQUET_SUFFIXES)


def _chosen_tree(model: TreeModel, index: int | None, path: Path) -> TreeModel:
    trees = model._members()
    if index is None and len(trees) == 1:
        return trees[0]
    if index is None or index >= len(trees):
        if len(trees) <= 1:
            raise ValueError(f"{path} holds one tree, number 0")
        raise ValueError(f"{path} holds {len(trees):,} trees; choose one with --tree, from 0 to {len(trees) - 1}")
    return trees[index]


def _write(content: str | bytes, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(str(content))
    else:
        write_atomic(output, content)


def _show_importances(model: TreeModel, output: Path | None, suffix: str) -> None:
    """Text and tables have every column, the most important first."""
    importances = model.feature_importances_
    names = column_names(model._schema.names, model.n_features_in_)
    if output and suffix != "txt" and not output.name.lower().endswith(TABLE_SUFFIXES):
        _write(importances_picture(importances, names, suffix), output)
        return
    order = np.argsort(-importances, kind="stable")
    if suffix == "txt":
        _write("importance  column\n" + "".join(f"{importances[n]:10.4f}  {names[n]}\n" for n in order), output)
    else:
        names = model._schema.names or names  # as they are, with any line breaks
        write_tables([pa.table({"column": [names[n] for n in order], "importance": importances[order]})], output)


def show(
    model: options.SavedModel,
    tree: Annotated[
        int | None,
        typer.Option(help="The index of a tree in an ensemble, from 0. A booster's are ordered by round.", min=0),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Write to a .txt, .dot or image file (.png, .svg, .pdf). Importances also take .csv or .parquet.",
            show_default="standard output",
        ),
    ] = None,
    rules: Annotated[bool, typer.Option("--rules", help="Print one if-then rule per leaf.")] = False,
    max_depth: Annotated[int | None, typer.Option(help="The maximum depth to show.", min=0)] = None,
    importances: Annotated[
        bool, typer.Option("--importances", help="Show the impurity-based feature importances instead of a tree.")
    ] = False,
) -> None:
    suffix = output.suffix[1:].lower() if output else "txt"
    if output:
        check_writable(output, model)
    if importances:
        if rules or max_depth is not None:
            raise ValueError("--importances shows no tree, so it cannot be combined with --rules or --max-depth")
        loaded = load(model)
        _show_importances(loaded if tree is None else _chosen_tree(loaded, tree, model), output, suffix)
        return
    if rules and (suffix != "txt" or max_depth is not None):
        raise ValueError("--rules lists every leaf as text, so it takes no --max-depth, and writes only to a .txt file")
    chosen = _chosen_tree(load(model), tree, model)
    if rules:
        content: str | bytes = export_rules(chosen)
    elif suffix == "txt":
        depth = PRINTED_DEPTH if max_depth is None else max_depth
        content = export_text(chosen, max_depth=depth, decimals=None, show_weights=True)
    elif suffix in ("dot", "gv"):
        content = export_graphviz(chosen, max_depth=max_depth, filled=True, rounded=True) or ""
    else:
        content = picture(chosen._ensemble(), max_depth, suffix)
    _write(content, output)
