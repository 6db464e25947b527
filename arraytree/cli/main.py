"""The entry point, which registers the commands and prints each error or warning as one line."""

import io
import os
import sys
import warnings
from contextlib import suppress
from typing import Annotated

import typer

from .. import __version__
from ..kernels.contract import DeviceError
from .devices import devices
from .explain import explain
from .export import export
from .fit import fit
from .predict import predict
from .show import show

INTERRUPTED = 130  # typer's status after Ctrl-C

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(fit)
app.command()(predict)
app.command()(show)
app.command()(explain)
app.command()(export)
app.command()(devices)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Decision trees, forests and boosting for large tables."""
    if context.invoked_subcommand is None:
        print(f"arraytree {__version__}" if version else context.get_help())


def _report(label: str, message: object) -> None:
    print(f"arraytree: {label}: {' '.join(str(message).split())}", file=sys.stderr)


def _run(arguments: list[str] | None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            return typer.main.get_command(app).main(arguments, "arraytree", standalone_mode=False) or 0
    except (ValueError, TypeError, OSError, MemoryError, ImportError, DeviceError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        _report("error", message)
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer exports no base class for errors of usage
            raise
        _report("error", f"{error.format_message()} See --help.")
        return 2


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
