"""Noticing categories that are written in two ways: within the rows of a fit, or at predict otherwise than at fit."""

import unicodedata
import warnings
from typing import Any

import numpy as np

from ..kernels.contract import Array
from .categories import Tally
from .schema import Schema

LEAST_ROWS = 100  # a shorter call may hold mostly new values by chance


def folded(text: str) -> str:
    """What texts share that differ only in letter case, in spaces or in Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def warn_of_twins(texts: list[str], label: str) -> None:
    firsts: dict[str, str] = {}
    for text in texts:
        if (first := firsts.setdefault(folded(text), text)) != text:
            show = ascii if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", text) else repr
            warnings.warn(
                f"{label} has both {show(first)} and {show(text)}, which differ only in letter case, spaces or Unicode "
                "form, and are kept apart; write them alike if they are one",
                stacklevel=2,
            )
            return


def check_unseen(column: Any, codes: Array, schema: Schema, number: int) -> None:
    """`codes` are the column's, with NaN for a value that is missing or unseen."""
    unknown = np.isnan(codes)
    if np.count_nonzero(unknown) == column.null_count:
        return
    label, long = schema.describe(number), len(column) >= LEAST_ROWS
    if not long and number in schema.warned:
        return
    unseen = Tally.of(column.filter(unknown), label)
    values, filled = unseen.values.to_pylist(), np.count_nonzero(~unknown) + int(unseen.counts.sum())
    if unseen.text:
        if number not in schema.spellings:
            schema.spellings[number] = {folded(known): known for known in schema.categories[number]}
        twins = [schema.spellings[number].get(folded(value)) for value in values]
        near = unseen.counts * np.array([twin is not None for twin in twins], bool)
        if near.any():
            example = f"{values[near.argmax()]!r} where the model knows {twins[near.argmax()]!r}"
            if long and 2 * near.sum() > filled:
                raise ValueError(
                    f"most values of {label} differ from those at fit only in case or spaces: it has {example}; "
                    "write them as at fit"
                )
            if number not in schema.warned:
                schema.warned.add(number)
                warnings.warn(f"{label} has {example}; it counts as missing, so write it as at fit", stacklevel=2)
    if long and 2 * unseen.counts.sum() > filled and number not in schema.capped:
        warnings.warn(
            f"most values of {label} were not seen at fit, such as {values[unseen.counts.argmax()]!r}, "
            "and count as missing",
            stacklevel=2,
        )
