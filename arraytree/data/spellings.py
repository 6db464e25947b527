"""Detecting categories that are spelt in two ways, within the training rows or between fit and predict."""

import unicodedata
from typing import Any

import numpy as np

from ..kernels.contract import Array
from ..kernels.warning import warn
from .categories import CategoryCounts
from .schema import Schema

MIN_ROWS = 100  # in fewer rows, most values may be new by accident


def folded(text: str) -> str:
    """A key that is equal for texts that differ only in letter case, spaces or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def warn_of_near_duplicates(texts: list[str], label: str) -> None:
    firsts: dict[str, str] = {}
    for text in texts:
        if (first := firsts.setdefault(folded(text), text)) != text:
            show = ascii if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", text) else repr
            warn(
                f"{label} has both {show(first)} and {show(text)}, which differ only in letter case, spaces or Unicode "
                "form, and are kept apart; if they are the same category, spell them alike"
            )
            return


def check_unseen(column: Any, codes: Array, schema: Schema, index: int) -> None:
    """Report unseen categories that are frequent or misspelt. `codes` has NaN for missing and unseen values."""
    unknown = np.isnan(codes)
    if np.count_nonzero(unknown) == column.null_count:
        return
    label, enough_rows = schema.describe(index), len(column) >= MIN_ROWS
    if not enough_rows and index in schema.warned:
        return
    unseen = CategoryCounts.of(column.filter(unknown), label)
    values = unseen.values.to_pylist()
    filled = np.count_nonzero(~unknown) + int(unseen.counts.sum())
    if unseen.text:
        if index not in schema.spellings:
            schema.spellings[index] = {folded(known): known for known in schema.categories[index]}
        matches = [schema.spellings[index].get(folded(value)) for value in values]
        near = unseen.counts * np.array([match is not None for match in matches], bool)
        if near.any():
            example = f"{values[near.argmax()]!r} where the model knows {matches[near.argmax()]!r}"
            if enough_rows and 2 * near.sum() > filled:
                raise ValueError(
                    f"most values of {label} differ from those at fit only in case or spaces: it has {example}; "
                    "spell them as in the training data"
                )
            if index not in schema.warned:
                schema.warned.add(index)
                warn(f"{label} has {example}; it counts as missing, so spell it as in the training data")
    if enough_rows and 2 * unseen.counts.sum() > filled and index not in schema.capped:
        warn(
            f"most values of {label} were not seen at fit, such as {values[unseen.counts.argmax()]!r}, "
            "and count as missing"
        )
