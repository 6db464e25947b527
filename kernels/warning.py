"""Warnings that point at the user's line, however deep in the package they arise."""

import sys
import traceback
import warnings

PACKAGE = __name__.partition(".")[0]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the line that called into the package.

    Python shows a warning once for each line that it points at, so a line of ours would hide it from later fits.
    """
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())]
    outermost = max(level for level, name in enumerate(modules, 1) if name.partition(".")[0] == PACKAGE)
    warnings.warn(message, category, stacklevel=outermost + 1)
