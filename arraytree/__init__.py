"""Fast, reproducible decision trees, forests and boosting for large tables."""

# These two cannot be imported once the main thread has ended, and another may first use a public name after that.
from concurrent.futures import process as _process  # noqa: F401
from concurrent.futures import thread as _thread  # noqa: F401
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

if _find_spec(f"{__name__}.kernels") is None:
    raise ImportError(
        "arraytree was imported from its source folder, where its kernels are not installed. "
        "Start Python in another folder, or run `pip install -e .` here."
    )

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .documented import *  # noqa: F403 (a stub of `public`, with the docstrings that are assembled at import)
else:

    def __getattr__(name: str) -> object:
        """scikit-learn and numba take seconds to import, so they wait for the first use of a public name."""
        if name == "__all__" or (name.isidentifier() and name[0] != "_" and not _find_spec(f"{__name__}.{name}")):
            public = _import_module(".public", __name__)
            globals().update({own: getattr(public, own) for own in ["__all__", *public.__all__]})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
