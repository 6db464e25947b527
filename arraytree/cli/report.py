"""What `arraytree fit` prints. Names and labels are the user's text, never markup."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn import metrics

from ..explain.wording import plain
from ..kernels.contract import Array
from .problem import Problem

TOP_COLUMNS = 10
NEAR_SUBTREES = 3  # shown on each side of the one that cross-validation chose


def say(*things: Any) -> None:
    Console(markup=False, emoji=False, highlight=False, soft_wrap=isinstance(things[0], str)).print(*things)


def make_table(*headings: str) -> Table:
    table = Table(box=None, header_style="bold", padding=(0, 0, 0, 2))
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="left" if place == 0 or heading in ("kind", "") else "right", overflow="fold")
    return table


def _class_scores(truth: Array, classes: Array, chances: Array, weights: Array | None) -> dict[str, float]:
    right = classes[chances.argmax(axis=1)] == truth
    scores = {"accuracy": float(np.average(right, weights=weights))}
    if len(classes) == 2 and 0 < (positive := truth == classes[1]).sum() < len(truth):
        scores["AUC"] = metrics.roc_auc_score(positive, chances[:, 1], sample_weight=weights)
    return scores


def _number_scores(truth: Array, predicted: Array, weights: Array | None) -> dict[str, float]:
    return {
        "R2": metrics.r2_score(truth, predicted, sample_weight=weights),
        "RMSE": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "MAE": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
    }


def show_scores(title: str, model: Any, trained: Problem, scored: Problem, predicted: Array) -> None:
    """`predicted` is class chances or numbers. The baseline knows only the targets of `trained`."""
    if hasattr(model, "classes_"):
        classes = model.classes_
        prior = np.bincount(np.searchsorted(classes, trained.y), trained.weights, len(classes))
        guesses, baseline = np.broadcast_to(prior, predicted.shape), f"always {classes[prior.argmax()]}"
        ours, trivial = (_class_scores(scored.y, classes, p, scored.weights) for p in (predicted, guesses))
    else:
        guesses, baseline = (
            np.full(len(predicted), np.average(trained.y, weights=trained.weights)),
            "the mean",
        )
        ours, trivial = (_number_scores(scored.y, p, scored.weights) for p in (predicted, guesses))
    table = make_table("score", "model", f"baseline ({baseline})")
    for name, score in ours.items():
        form = ".6g" if name in ("RMSE", "MAE") else ".4f"
        table.add_row(name, format(score, form), format(trivial[name], form))
    say(f"\nScores on {len(scored.y):,} {title}")
    say(table)


def show_cross_validation(model: Any) -> None:
    results, table = model.cv_results_, make_table("alpha", "leaves", "error", "standard error", "")
    chosen, least = int(np.searchsorted(results["ccp_alpha"], model.ccp_alpha_)), int(results["cv_error"].argmin())
    for row in sorted(
        {least, *range(len(results["ccp_alpha"]))[max(chosen - NEAR_SUBTREES, 0) : chosen + NEAR_SUBTREES + 1]}
    ):
        alpha, error, spread = (f"{results[name][row]:.4g}" for name in ("ccp_alpha", "cv_error", "cv_error_se"))
        table.add_row(
            alpha, f"{results['n_leaves'][row]:,}", error, spread, {least: "least error", chosen: "chosen"}.get(row, "")
        )
    say("\nCross-validation chose the smallest tree within a standard error of the least error")
    say(table)


def show_importances(model: Any) -> None:
    importances, table = model.feature_importances_, make_table("column", "importance")
    for column in np.argsort(-importances, kind="stable")[:TOP_COLUMNS]:
        table.add_row(plain(model.feature_names_in_[column]), f"{importances[column]:.3f}")
    say("\nTop columns, by their share of the drop in impurity")
    say(table)
