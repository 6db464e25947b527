"""Importing the libraries of the extra `export`."""

from importlib import import_module
from typing import Any


def import_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(f"this export needs {name}: install arraytree's extra `export`") from error
