"""The entry point, which registers the commands and prints each error or warning as one line."""

import io
import os
import sys
import warnings
from collections.abc import Container
from contextlib import suppress
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from .. import __version__

INTERRUPTED = 130  # typer's status after Ctrl-C
# Each is a function in the file of its name.
COMMANDS = {
    "fit": "Train a model on every row of FILE, and report its scores on held-out rows.",
    "predict": "Predict each row of FILE. Features are matched by name, and other columns are ignored.",
    "score": "Evaluate a saved model on the labelled rows of FILE.",
    "show": "Print or draw a saved tree, or the model's feature importances.",
    "explain": "Show how much a split on each feature of FILE would reduce the impurity of the target.",
    "export": "Write a saved model as ONNX, Treelite, SQL or JSON, as the output file's extension says.",
    "devices": "List the CPU and the GPUs, and say why any GPU cannot be used.",
    "warmup": "Compile kernels now, so that later fits do not wait for them.",
}


def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Decision trees, forests and boosting for large tables."""
    if context.invoked_subcommand is None:
        print(f"arraytree {__version__}" if version else context.get_help())


def make_command(wanted: Container[str]) -> Any:
    """A command takes seconds to import, so one that is not wanted has only its line in the help."""
    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback(invoke_without_command=True)(_start)
    for name, summary in COMMANDS.items():
        function = resolve_name(f"{__package__}.{name}:{name}") if name in wanted else lambda: None
        app.command(name, help=summary)(function)
    return typer.main.get_command(app)


def _report(label: str, message: object) -> None:
    print(f"arraytree: {label}: {' '.join(str(message).split())}", file=sys.stderr)


def _run(arguments: list[str] | None) -> int:
    command = make_command(sys.argv if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            return command.main(arguments, "arraytree", standalone_mode=False) or 0
    except Exception as error:
        if hasattr(error, "format_message"):  # typer exports no base class for errors of usage
            _report("error", f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?"))
            return 2
        from ..kernels.contract import DeviceError

        if not isinstance(error, ValueError | TypeError | OSError | MemoryError | ImportError | DeviceError):
            raise
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        _report("error", message)
        return 1


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. Without `arguments` it reads sys.argv, and Ctrl-C ends the process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may have characters that the terminal lacks
    status = _run(arguments)
    if status == INTERRUPTED and arguments is None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):  # Ctrl-C has also ended the reader of a pipe
                stream.flush()
        os._exit(status)  # Python would wait for a thread that is still compiling a kernel
    return status
