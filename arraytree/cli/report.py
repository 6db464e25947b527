"""What `arraytree fit` shows of a fitted model: its pruning, and its most important features."""

import numpy as np

from ..estimators.base import TreeModel
from ..explain.formatting import plain
from .console import make_table, say

TOP_COLUMNS = 10
NEAR_SUBTREES = 3  # shown on each side of the one that cross-validation chose


def show_cross_validation(model: TreeModel) -> None:
    results = model.cv_results_
    table = make_table("alpha", "leaves", "error", "standard error", "")
    chosen = int(np.searchsorted(results["ccp_alpha"], model.ccp_alpha_))
    best = int(results["cv_error"].argmin())
    near = range(len(results["ccp_alpha"]))[max(chosen - NEAR_SUBTREES, 0) : chosen + NEAR_SUBTREES + 1]
    for row in sorted({best, *near}):
        alpha, *errors = (f"{results[name][row]:.4g}" for name in ("ccp_alpha", "cv_error", "cv_error_se"))
        note = {best: "lowest error", chosen: "chosen"}.get(row, "")
        table.add_row(alpha, f"{results['n_leaves'][row]:,}", *errors, note)
    say("\nCross-validation chose the smallest tree within one standard error of the lowest error")
    say(table)


def show_importances(model: TreeModel) -> None:
    importances = model.feature_importances_
    table = make_table("feature", "importance")
    for column in np.argsort(-importances, kind="stable")[:TOP_COLUMNS]:
        table.add_row(plain(model.feature_names_in_[column]), f"{importances[column]:.3f}")
    say("\nMost important features, by their fraction of the total decrease in impurity")
    say(table)
