"""A model as one SQL query: its columns, then the sums of its trees, then its predictions."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ..kernels.objectives.objective import Link
from ..kernels.threads import slices
from ..model.ensemble import HoldsEnsemble
from .binary import BinaryTree
from .export_model import MAX_RAW, MIN_RAW, ExportModel, ensemble_to_export
from .naming import PREDICTION, UniqueNames, column_names
from .sql_cases import column_alias, lookup, tree_case
from .sql_columns import read_column
from .sql_ctes import MAX_STEPS, SOURCE, CteChain
from .sql_literals import DIALECTS, DUCKDB, double, folded, identifier, literal

TERMS = 200  # of one sum; each is a level of the 1,000 that both databases allow an expression
LOOKUP_TERMS = 10  # of a sum of lookups: DuckDB reads each term again for every one that follows it
STEP_TREES = 500  # each is a column, of the 2,000 that SQLite allows a step
PLAIN_NODES = 5_000  # up to here SQLite is quick with plain constants, which are easier to read
MAX_COMPARED = 8  # scores in one search for the highest, which compares every pair


def _listed(names: str | Iterable[str], argument: str) -> list[str]:
    listed = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a name or a list of names, not {names!r}")
    return list(map(str, listed))


def _read_columns(exported: ExportModel, dialect: str | None) -> dict[str, str]:
    """The columns that a split tests. Each is qualified, or SQLite would take an unknown name for a string."""
    codes: dict[int, set[int]] = {}
    for _, tree in exported.trees():
        owners = np.repeat(tree.feature, np.diff(tree.code_offsets))
        for column in np.unique(tree.feature[~tree.is_leaf]).tolist():
            codes.setdefault(column, set()).update(tree.codes[owners == column].tolist())
    names = column_names(exported.schema)
    columns = {}
    spellings = {folded(name): name for name in names}
    for column in sorted(codes):
        twins = [name for name in names if folded(name) == folded(names[column])] if len(spellings) < len(names) else []
        if twins[1:]:
            raise ValueError(f"SQL takes the columns {twins[0]!r} and {twins[1]!r} for one; rename one and fit again")
        cell = f"{SOURCE}.{identifier(names[column])}"
        columns[column_alias(column)] = read_column(cell, exported.schema, column, sorted(codes[column]), dialect)
    return columns


def _tree_terms(tree: BinaryTree, name: str, hide_constants: bool) -> tuple[str, list[str]]:
    """The tree's CASE, and the term that it adds to each of its scores once that is the column `name`.

    With several classes the CASE gives an index into the distinct class fractions, and each class looks up its own.
    """
    if tree.values.shape[1] == 1:
        return tree_case(tree, list(map(double, tree.values[:, 0].tolist())), hide_constants), [name]
    distinct, numbers = tree.distinct_values()
    return tree_case(tree, list(map(str, numbers.tolist())), hide_constants), [
        lookup(name, fractions) for fractions in distinct.T.tolist()
    ]


def _trees_per_step(exported: ExportModel) -> int:
    if exported.width == 1:
        return min(TERMS * exported.scores, STEP_TREES)
    return min(max(LOOKUP_TERMS, 4 * exported.count // MAX_STEPS), TERMS)  # a huge forest must save steps


def _add_trees(
    steps: CteChain, exported: ExportModel, kept: list[str], columns: list[str], hide_constants: bool
) -> list[str]:
    """Returns the names of the scores. Their terms come in the model's order, so they round as its own do."""
    trees = exported.trees()
    sums: list[str] = []
    for chunk in slices(exported.count, _trees_per_step(exported)):
        cases = {}
        terms = [sums[score : score + 1] for score in range(exported.scores)]
        for number, (score, tree) in enumerate(islice(trees, chunk.stop - chunk.start), chunk.start):
            cases[f"tree{number}"], added = _tree_terms(tree, f"tree{number}", hide_constants)
            for score_terms, term in zip(terms[score:], added, strict=False):
                score_terms.append(term)
        totals = ["\n+ ".join(score_terms) or "0e0" for score_terms in terms]
        carried = kept
        if chunk.stop < exported.count:
            carried = kept + columns
        elif exported.boosted:
            totals = [f"{total}\n+ {double(base)}" for total, base in zip(totals, exported.baseline, strict=True)]
        elif exported.divisor > 1:
            totals = [f"({total}) / {double(exported.divisor)}" for total in totals]
        steps.add(carried + sums, cases)
        sums = steps.add(carried, {f"sum{chunk.stop}_{score}": total for score, total in enumerate(totals)})
    return sums


def _highest(values: list[str]) -> str:
    """The largest of the values. Each database has a function for this, but their names differ."""
    whens = (
        f" WHEN {' AND '.join(f'{value} >= {other}' for other in values[index + 1 :])} THEN {value}"
        for index, value in enumerate(values[:-1])
    )
    return f"CASE{''.join(whens)} ELSE {values[-1]} END" if values[1:] else values[0]


def _classification_outputs(
    steps: CteChain, exported: ExportModel, kept: list[str], sums: list[str], labels: list[str]
) -> tuple[str, list[str]]:
    """The label, and each class's probability."""
    best = scores = ["0e0", *sums] if exported.link == Link.LOGISTIC else sums
    while len(best) > 1:
        groups = enumerate(slices(len(best), MAX_COMPARED))
        best = steps.add(kept + sums, {f"best{len(best)}_{number}": _highest(best[group]) for number, group in groups})
    cutoff = f"{best[0]} - {double(exported.tie)}" if exported.tie else best[0]
    whens = "".join(f"\n  WHEN {score} >= {cutoff} THEN {label}" for score, label in zip(scores, labels, strict=True))
    if exported.link == Link.IDENTITY:
        return f"CASE{whens} END", scores
    powers = {f"odds{number}": f"exp({score} - {best[0]})" for number, score in enumerate(scores)}
    label, *odds = steps.add(kept, {"winner": f"CASE{whens} END"} | powers)
    all_odds = " + ".join(f"({' + '.join(odds[group])})" for group in slices(len(odds), TERMS))
    [total] = steps.add([*kept, label, *odds], {"all_odds": all_odds})
    return label, [f"{name} / {total}" for name in odds]


def _regression_output(score: str, link: Link) -> str:
    low, high = double(MIN_RAW), double(MAX_RAW)
    clipped = f"CASE WHEN {score} < {low} THEN {low} WHEN {score} > {high} THEN {high} ELSE {score} END"
    return f"exp({clipped})" if link == Link.EXP else score


def to_sql(
    model: HoldsEnsemble,
    table: str | Sequence[str],
    *,
    keep: str | Iterable[str] = (),
    dialect: str | None = None,
    assume_known: bool = False,
) -> str:
    """One query that gives, for each row of `table`: `keep`, `prediction`, and `probability_LABEL` for each class.

    `table` is a name, or its parts, as in `("sales", "orders")`. The query runs on both SQLite and DuckDB. With a
    `dialect` it is for that one, and can read dates. `assume_known` exports C4.5 for rows without unknown values.
    """
    if dialect is not None and dialect not in DIALECTS:
        raise ValueError(f"dialect must be 'sqlite', 'duckdb', or None for both; got {dialect!r}")
    exported = ExportModel(ensemble_to_export(model), assume_known)
    parts, keep = _listed(table, "table"), _listed(keep, "keep")
    names = UniqueNames([], folded)
    outputs = [names.new(PREDICTION)]
    outputs += [names.new(f"probability_{label}".replace("\0", r"\0")) for label in exported.labels or []]
    for name in keep:
        if names.new(name) != name:
            raise ValueError(f"keeping {name!r} would give the result two columns of that name; leave it out")

    steps = CteChain(".".join(map(identifier, parts or [""])), parts, dialect)
    copies = {f"kept{number}": f"{SOURCE}.{identifier(name)}" for number, name in enumerate(keep)}
    kept = list(copies)
    columns = _read_columns(exported, dialect)
    steps.add([], copies | columns)
    sums = _add_trees(steps, exported, kept, list(columns), dialect != DUCKDB and exported.nodes > PLAIN_NODES)
    if exported.labels:
        labels = [literal(label, dialect) for label in exported.labels]
        label, probabilities = _classification_outputs(steps, exported, kept, sums, labels)
        results = [label, *probabilities]
    else:
        results = [_regression_output(sums[0], exported.link)]
    return steps.finish(dict(zip(map(identifier, keep + outputs), kept + results, strict=True)))
