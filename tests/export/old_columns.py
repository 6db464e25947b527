"""The table of version-1/columns.arraytree, each of whose columns a new fit reads otherwise."""

import decimal

import numpy as np
import pandas as pd


def old_columns():
    row = np.arange(120)
    X = pd.DataFrame(
        {
            "key": [f"k{n}" for n in row],
            "amount": [f"{n % 7}.5" for n in row],
            "band": pd.cut(row % 9, [-1, 2, 5, 9], right=False),
            "price": [decimal.Decimal(f"0.{35 + 22 * (n % 2)}") for n in row],
            "when": pd.date_range("2024-01-01", periods=120, freq="h", tz="Asia/Tokyo"),
            "nothing": None,
        }
    )
    return X, row % 7 + row % 9 + 5 * (row % 2) + row / 20
