"""Pickles that outlive releases: they name no private class or module, but only a record's kind and its fields."""

import copyreg
from collections.abc import Iterable
from typing import Any

_KINDS: dict[str, type] = {}


def unpickle(kind: str, fields: dict[str, Any]) -> object:
    """What a pickle calls to rebuild a part of a model. A field that it lacks takes its default."""
    return _KINDS[kind](**fields)


def pickle_as(kind: str, record: type, fields: Iterable[str]) -> None:
    """Pickle this class by these arguments of its constructor. The kind and the fields' names must never change."""
    names, _KINDS[kind] = tuple(fields), record
    copyreg.pickle(record, lambda own: (unpickle, (kind, {name: getattr(own, name) for name in names})))
