"""Matching categories that are floats, where 0.1 as a float32 and 0.1 as a float64 are the same category."""

from typing import Any

import numpy as np

from ..kernels.contract import Array


def float_keys(categories: list[Any]) -> tuple[Array, Array]:
    """The float64 values that mean some category, and the code of each. The categories themselves come first."""
    values = np.array(categories, np.float64)
    codes = np.flatnonzero((values != np.floor(values)) & (np.abs(values) < 2**24))
    narrow = values[codes].astype(np.float32)
    widened, written = narrow.astype(np.float64), narrow.astype(str).astype(np.float64)
    others = np.where(values[codes] == written, widened, written)
    usable = ((values[codes] == written) | (values[codes] == widened)) & ~np.isin(others, values)
    return np.r_[values, others[usable]], np.r_[np.arange(len(values)), codes[usable]]
