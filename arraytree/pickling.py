"""Pickles that outlive releases: they name no private class or module, but only a record's kind and its fields."""

import copyreg
from collections.abc import Iterable
from typing import Any

_KINDS: dict[str, type] = {}


def unpickle(kind: str, fields: dict[str, Any]) -> object:
    """Rebuild a part of a pickled model. `pickle` calls it, so that a pickle names no private class.

    Parameters
    ----------
    kind : str
        The permanent name of the kind of part.
    fields : dict
        Its fields by name. A field that is absent takes its default.

    Returns
    -------
    object
        The part.

    Examples
    --------
    >>> import arraytree
    >>> import pickle
    >>> model = arraytree.DecisionTreeRegressor().fit([[1], [2], [3], [4]], [0.0, 0.0, 10.0, 10.0])
    >>> pickle.loads(pickle.dumps(model)).predict([[4]])
    array([10.])
    """
    return _KINDS[kind](**fields)


def pickle_as(kind: str, record: type, fields: Iterable[str]) -> None:
    """Pickle this class by these arguments of its constructor. The kind and the fields' names must never change."""
    names, _KINDS[kind] = tuple(fields), record

    def state(own: object) -> dict[str, Any]:
        return {name: getattr(own, name) for name in names}

    copyreg.pickle(record, lambda own: (unpickle, (kind, state(own))))
    # skops, which MLflow saves with, ignores copyreg, and would store the caches in the record's __dict__.
    record.__getstate__ = state  # type: ignore[method-assign, assignment]
