"""`arraytree warmup`: compile kernels now, for an image or after an install from source."""

import time
from typing import Annotated

import typer

from ..kernels.kernel_cache import writable_folder
from ..machine import thread_count
from ..warmup import KINDS, warm_up
from .console import say


def warmup(
    kinds: Annotated[
        list[str] | None, typer.Argument(metavar="[KIND]...", help=f"{', '.join(KINDS)}.", show_default="all")
    ] = None,
    portable: Annotated[
        bool, typer.Option("--portable", help="For other processors too, as in an image that runs elsewhere.")
    ] = False,
    n_jobs: Annotated[int | None, typer.Option(help="The number of processes.", show_default="every core")] = None,
) -> None:
    if unknown := [kind for kind in kinds or () if kind not in KINDS]:
        raise ValueError(f"there is no kind {unknown[0]!r}; choose from {', '.join(KINDS)}")
    if (folder := writable_folder()) is None:
        raise PermissionError("no folder for kernels can be written; set NUMBA_CACHE_DIR to one")
    started = time.perf_counter()
    say(f"Compiling kernels into {folder}. Each kind is listed when it is done, after up to a few minutes.")
    for done in warm_up(list(dict.fromkeys(kinds or KINDS)), portable, thread_count(n_jobs)):
        say(f"  {time.perf_counter() - started:4.0f} s  {done}")
