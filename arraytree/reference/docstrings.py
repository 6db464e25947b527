"""Completing the estimators' docstrings with their parameters, attributes and return values."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from types import FunctionType
from typing import Any

from .attributes import ATTRIBUTES
from .glossary import Entry, look_up
from .methods import ARGUMENTS, RETURNS
from .parameters import PARAMETERS

WIDTH = 100
_EXAMPLES = "\n\nExamples\n"


def public_methods(estimators: Iterable[type]) -> dict[FunctionType, list[str]]:
    """Each public method that arraytree defines, and the names of the classes that have it."""
    methods: dict[FunctionType, list[str]] = {}
    for estimator in estimators:
        members = {name: member for base in reversed(estimator.__mro__) for name, member in vars(base).items()}
        for name, member in members.items():
            if name[0] != "_" and isinstance(member, FunctionType) and member.__module__.startswith("arraytree."):
                methods.setdefault(member, []).append(estimator.__name__)
    return methods


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [parameter for name, parameter in inspect.signature(function).parameters.items() if name != "self"]


def attributes_of(estimator: str) -> list[Entry]:
    names = dict.fromkeys(entry.name for entry in ATTRIBUTES)
    return [entry for name in names if (entry := look_up(ATTRIBUTES, name, [estimator]))]


def literal(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


@cache
def _paragraph(description: str) -> str:
    without_links = re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", description)
    return textwrap.indent(textwrap.fill(without_links, WIDTH - 4, break_on_hyphens=False), "    ")


def _item(entry: Entry, default: Any = inspect.Parameter.empty) -> str:
    suffix = "" if default is inspect.Parameter.empty else f", default={literal(default)}"
    return f"{entry.name} : {entry.type}{suffix}\n{_paragraph(entry.description)}"


def _section(title: str, items: list[str]) -> str:
    return "\n".join([f"\n\n{title}", "-" * len(title), *items]) if items else ""


def _parameters_section(function: Callable[..., Any], entries: list[Entry], estimators: list[str]) -> str:
    found = [(look_up(entries, own.name, estimators), own.default) for own in parameters_of(function)]
    return _section("Parameters", [_item(entry, default) for entry, default in found if entry])


def _insert(documented: Any, sections: str) -> None:
    """The source holds the summary and the examples, and these go between them. `python -OO` leaves no docstring."""
    if documented.__doc__:
        summary, heading, examples = inspect.cleandoc(documented.__doc__).partition(_EXAMPLES)
        documented.__doc__ = f"{summary}{sections}{heading}{examples}\n"


def complete_docstrings(estimators: list[type]) -> None:
    """A name that has no description is left out here, and reported by tests/test_docstrings.py."""
    for estimator in estimators:
        attributes = _section("Attributes", [_item(entry) for entry in attributes_of(estimator.__name__)])
        _insert(estimator, _parameters_section(estimator, PARAMETERS, [estimator.__name__]) + attributes)
    for method, owners in public_methods(estimators).items():
        result = look_up(RETURNS, method.__name__, owners)
        title = "Yields" if method.__name__.startswith("staged_") else "Returns"
        returns = _section(title, [f"{result.type}\n{_paragraph(result.description)}"] if result else [])
        _insert(method, _parameters_section(method, ARGUMENTS, owners) + returns)
