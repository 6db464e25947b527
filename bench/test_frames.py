"""Predicting from a wide pandas frame, beside the same values as an array, and beside the peers."""

import pandas as pd
import pytest
from programs import LIGHTGBM, OURS, PROGRAMS, XGBOOST, Model
from tables import synthetic

COLUMNS, FITTED_ROWS = 2_000, 1_000


@pytest.fixture(scope="module")
def frame(rows):
    X, y = synthetic(max(rows // 50, FITTED_ROWS), 2, 0, columns=COLUMNS)[:2]
    return pd.DataFrame(X).add_prefix("x"), y


def fitted(program, X, y, mode, threads):
    pytest.importorskip(PROGRAMS[program].module)
    return PROGRAMS[program].make(Model("booster", mode.trees(20), 6), 2, threads).fit(X[:FITTED_ROWS], y[:FITTED_ROWS])


def test_many_rows(record_least, frame, mode, threads):
    X, y = frame
    by_columns = pd.concat([column.copy() for _, column in X.items()], axis=1)  # each has memory of its own
    forms = {OURS: X.to_numpy().copy(), "from a frame": X, "from a frame of separate columns": by_columns}
    for name, form in forms.items():
        model = fitted(OURS, form, y, mode, threads)
        model.predict(form)
        record_least(f"predict {len(X):,} x {COLUMNS:,}", name, lambda model=model, form=form: model.predict(form))


@pytest.mark.parametrize("program", [OURS, XGBOOST, LIGHTGBM])
def test_one_row(record_least, program, frame, mode, threads):
    model, row = fitted(program, *frame, mode, threads), frame[0][:1]
    model.predict(row)
    record_least(f"predict one row of a frame of {COLUMNS:,} columns", program, lambda: model.predict(row))
