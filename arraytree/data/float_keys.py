"""Matching categories that are floats, where 0.1 as a float32 and 0.1 as a float64 are the same category."""

from typing import Any

import numpy as np

from ..kernels.contract import Array


def float_keys(categories: list[Any]) -> tuple[Array, Array]:
    """The float64 values that mean some category, and the code of each. The categories themselves come first."""
    own = np.array(categories, np.float64)
    codes = np.flatnonzero((own != np.floor(own)) & (np.abs(own) < 2**24))
    narrow = own[codes].astype(np.float32)
    widened, written = narrow.astype(np.float64), narrow.astype(str).astype(np.float64)
    others = np.where(own[codes] == written, widened, written)
    usable = ((own[codes] == written) | (own[codes] == widened)) & ~np.isin(others, own)
    return np.r_[own, others[usable]], np.r_[np.arange(len(own)), codes[usable]]
