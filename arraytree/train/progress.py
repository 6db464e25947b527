"""What `verbose=1` shows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(shown: bool, title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function of the steps that were made, and perhaps a new title."""
    if not shown:
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps, title=None: bar.update(task, advance=steps, description=title)


def report_choices(parameters: dict[str, object]) -> None:
    print("Boosted with " + ", ".join(f"{name}={value!r}" for name, value in parameters.items()), file=sys.stderr)
