"""A model as one SQL query: its columns, then the sums of its trees, then its predictions."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from ..kernels.objectives.objective import Link
from ..kernels.threads import slices
from ..model.ensemble import HoldsEnsemble
from .binary import BinaryTree
from .export_model import MAX_RAW, MIN_RAW, ExportModel, ensemble_to_export
from .naming import PREDICTION, UniqueNames, column_names
from .sql_cases import column_alias, lookup, tree_case
from .sql_columns import read_column, read_number
from .sql_ctes import MAX_STEPS, POSTGRES_MAX_COLUMNS, SOURCE, CteChain
from .sql_literals import (
    DIALECTS,
    DUCKDB,
    POSTGRES,
    POSTGRES_NAME_BYTES,
    double,
    folded,
    identifier,
    literal,
    truncated,
)

TERMS = 200  # of one sum; each is a level of the 1,000 that both databases allow an expression
LOOKUP_TERMS = 10  # of a sum of lookups: DuckDB reads each term again for every one that follows it
STEP_TREES = 500  # each is a column, of the 2,000 that SQLite allows a step
PLAIN_NODES = 5_000  # up to here SQLite is quick with plain constants, which are easier to read
JIT_NODES = 200  # up to here PostgreSQL compiles a query quickly, so its estimates are left alone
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
    spellings: dict[bytes, list[str]] = {}
    for name in names:
        spellings.setdefault(folded(name, dialect), []).append(name)
    for column in sorted(codes):
        twins = spellings[folded(names[column], dialect)]
        if twins[1:]:
            cause = f"reads only {POSTGRES_NAME_BYTES} bytes" if dialect == POSTGRES else "ignores the case"
            raise ValueError(
                f"the database {cause} of a name, so it takes the columns {twins[0]!r} and {twins[1]!r} for one; "
                "rename one and fit again"
            )
        cell = f"{SOURCE}.{identifier(names[column], dialect)}"
        columns[column_alias(column)] = read_column(cell, exported.schema, column, sorted(codes[column]), dialect)
    return columns


def _tree_terms(tree: BinaryTree, name: str, dialect: str | None, hide_constants: bool) -> tuple[str, list[str]]:
    """The tree's CASE, and the term that it adds to each of its scores once that is the column `name`.

    With several slots the CASE gives an index into the distinct leaves, and each slot looks up its own value.
    """
    if tree.values.shape[1] == 1:
        values = [double(value, dialect) for value in tree.values[:, 0].tolist()]
        return tree_case(tree, values, dialect, hide_constants), [name]
    distinct, numbers = tree.distinct_values()
    terms = [lookup(name, fractions, dialect) for fractions in distinct.T.tolist()]
    return tree_case(tree, list(map(str, numbers.tolist())), dialect, hide_constants), terms


def _trees_per_step(exported: ExportModel, carried: int, dialect: str | None) -> int:
    if dialect == POSTGRES:  # its planner copies all earlier steps for each one, so few large steps are best
        room = POSTGRES_MAX_COLUMNS - carried - exported.scores
        return max(1, min(TERMS * exported.scores // exported.width, room))
    if exported.width == 1:
        return min(TERMS * exported.scores, STEP_TREES)
    return min(max(LOOKUP_TERMS, 4 * exported.count // MAX_STEPS), TERMS)  # a huge forest must save steps


def _add_trees(
    steps: CteChain, exported: ExportModel, kept: list[str], columns: list[str], dialect: str | None
) -> list[str]:
    """Returns the names of the scores. Their terms come in the model's order, so they round as its own do."""
    trees = exported.trees()
    hide_constants = dialect not in (DUCKDB, POSTGRES) and exported.nodes > PLAIN_NODES
    sums: list[str] = []
    for chunk in slices(exported.count, _trees_per_step(exported, len(kept + columns), dialect)):
        cases = {}
        terms = [sums[score : score + 1] for score in range(exported.scores)]
        for number, (score, tree) in enumerate(islice(trees, chunk.stop - chunk.start), chunk.start):
            cases[f"tree{number}"], added = _tree_terms(tree, f"tree{number}", dialect, hide_constants)
            for score_terms, term in zip(terms[score:], added, strict=False):
                score_terms.append(term)
        totals = ["\n+ ".join(score_terms) or double(0.0, dialect) for score_terms in terms]
        carried = kept
        if chunk.stop < exported.count:
            carried = kept + columns
        elif exported.boosted:
            totals = [
                f"{total}\n+ {double(base, dialect)}" for total, base in zip(totals, exported.baseline, strict=True)
            ]
        elif exported.divisor > 1 and dialect != POSTGRES:
            totals = [f"({total}) / {double(exported.divisor)}" for total in totals]
        steps.add(carried + sums, cases)
        sums = steps.add(carried, {f"sum{chunk.stop}_{score}": total for score, total in enumerate(totals)})
    if exported.divisor > 1 and dialect == POSTGRES:
        return steps.add(kept, {f"{name}_mean": _postgres_mean(name, exported.divisor) for name in sums})
    return sums


def _postgres_mean(total: str, count: int) -> str:
    """PostgreSQL raises an error where a quotient rounds to zero."""
    vanishing = double(count // 2 * math.ulp(0.0), POSTGRES)
    return f"CASE WHEN abs({total}) <= {vanishing} THEN 0 ELSE {total} / {double(count, POSTGRES)} END"


def _clipped_exp(score: str, dialect: str | None) -> str:
    """As in the model. PostgreSQL would raise an error where exp overflows or underflows."""
    low, high = double(MIN_RAW, dialect), double(MAX_RAW, dialect)
    return f"exp(CASE WHEN {score} < {low} THEN {low} WHEN {score} > {high} THEN {high} ELSE {score} END)"


def _highest(values: list[str]) -> str:
    """The largest of the values. Each database has a function for this, but their names differ."""
    whens = (
        f" WHEN {' AND '.join(f'{value} >= {other}' for other in values[index + 1 :])} THEN {value}"
        for index, value in enumerate(values[:-1])
    )
    return f"CASE{''.join(whens)} ELSE {values[-1]} END" if values[1:] else values[0]


def _classification_outputs(
    steps: CteChain, exported: ExportModel, kept: list[str], sums: list[str], dialect: str | None
) -> list[str]:
    """For each target: the label, and each class's probability."""
    targets = exported.by_target([double(0.0, dialect), *sums] if exported.link == Link.LOGISTIC else sums)
    bests = [scores for _, _, scores in targets]
    while (count := max(map(len, bests))) > 1:
        found = [
            {
                f"best{count}_{target}_{n}": _highest(own[group])
                for n, group in enumerate(slices(len(own), MAX_COMPARED))
            }
            for target, own in enumerate(bests)
        ]
        steps.add(kept + sums, {name: value for own in found for name, value in own.items()})
        bests = [list(own) for own in found]
    results = []
    for (_, labels, scores), [best] in zip(targets, bests, strict=True):
        cutoff = f"{best} - {double(exported.tie, dialect)}" if exported.tie else best
        pairs = zip(scores, labels, strict=True)
        whens = "".join(f"\n  WHEN {score} >= {cutoff} THEN {literal(label, dialect)}" for score, label in pairs)
        results += [f"CASE{whens} END", *scores]
    if exported.link == Link.IDENTITY:
        return results
    exp = partial(_clipped_exp, dialect=dialect) if dialect == POSTGRES else "exp({})".format
    powers = {f"odds{number}": exp(f"{score} - {best}") for number, score in enumerate(scores)}  # of the one target
    label, *odds = steps.add(kept, {"winner": results[0]} | powers)
    all_odds = " + ".join(f"({' + '.join(odds[group])})" for group in slices(len(odds), TERMS))
    [total] = steps.add([*kept, label, *odds], {"all_odds": all_odds})
    return [label, *(f"{name} / {total}" for name in odds)]


def _sorted(steps: CteChain, kept: list[str], sums: list[str]) -> list[str]:
    """The values in ascending order. Each one's rank is the number that come before it."""

    def rank(own: int) -> str:
        tests = [f"{other} {'<=' if n < own else '<'} {sums[own]}" for n, other in enumerate(sums) if n != own]
        terms = [f"CAST({test} AS INTEGER)" for test in tests] or ["0"]
        return " + ".join(f"({' + '.join(terms[group])})" for group in slices(len(terms), TERMS))

    ranks = steps.add(kept + sums, {f"rank{own}": rank(own) for own in range(len(sums))})
    pairs = list(zip(ranks, sums, strict=True))
    return [f"CASE {n}{''.join(f' WHEN {rank} THEN {value}' for rank, value in pairs)} END" for n in range(len(sums))]


def _read_offsets(exported: ExportModel, offset: Any, dialect: str | None) -> dict[str, str]:
    """One column for all scores, or one for each."""
    names = [] if offset is None else _listed(offset, "offset")
    if exported.offset_factor and len(names) not in (1, exported.scores):
        each = f", or one for each of its {exported.scores} raw predictions" * (exported.scores > 1)
        raise ValueError(f"this model was fitted with an offset; name its column with offset= (--offset){each}")
    if names and not exported.offset_factor:
        raise ValueError("this model was fitted without an offset; leave offset= (--offset) out")
    cells = (f"{SOURCE}.{identifier(name, dialect)}" for name in names)
    return {f"offset{number}": read_number(cell, dialect) for number, cell in enumerate(cells)}


def _output_names(exported: ExportModel) -> list[str]:
    if not exported.labels:
        return [f"{PREDICTION}_{label}" for label in exported.output_labels] or [PREDICTION]
    return [
        name
        for suffix, labels, _ in exported.by_target([None] * exported.scores)
        for name in (PREDICTION + suffix, *(f"probability{suffix}_{label}" for label in labels))
    ]


def _distinct_names(wanted: list[str], dialect: str | None) -> list[str]:
    """Names that the database tells apart. In PostgreSQL, one that is cut to an earlier one ends in its position."""
    wanted = [name.replace("\0", r"\0") for name in wanted]
    if dialect != POSTGRES:
        return list(map(UniqueNames([], partial(folded, dialect=dialect)).new, wanted))
    names: dict[str, None] = {}
    for position, name in enumerate(wanted):
        short, suffix = truncated(name), str(position)
        while short in names:
            suffix = "_" + suffix
            short = truncated(name, POSTGRES_NAME_BYTES - len(suffix)) + suffix
        names[short] = None
    return list(names)


def _check_kept(keep: list[str], outputs: list[str], dialect: str | None) -> None:
    taken = {folded(name, dialect) for name in outputs}
    for name in keep:
        if folded(name, dialect) in taken:
            raise ValueError(f"keeping {name!r} would give the result two columns of that name; leave it out")
        taken.add(folded(name, dialect))


def to_sql(
    model: HoldsEnsemble,
    table: str | Sequence[str],
    *,
    keep: str | Iterable[str] = (),
    offset: str | Iterable[str] | None = None,
    dialect: str | None = None,
    assume_known: bool = False,
) -> str:
    """Export a model as one SQL query that predicts each row of a table.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    table : str or sequence of str
        The name of a table or a view, or its parts, as in `("sales", "orders")`. Its columns are named as the model's
        features, or `x0`, `x1` and so on if those have no names.
    keep : str or iterable of str, default=()
        Columns to copy to the result, such as a key, since SQL promises no order of rows.
    offset : str, iterable of str or None, default=None
        The column that holds the offset, or one for each output, for a booster that was fitted with an offset.
    dialect : {"sqlite", "duckdb", "postgres"} or None, default=None
        The database to write for. `None` gives a query that runs on both SQLite and DuckDB, but cannot read dates,
        times or durations.
    assume_known : bool, default=False
        Whether to export a C4.5 tree, which is otherwise refused. The export then agrees with `predict` only for rows
        without missing values or unseen categories.

    Returns
    -------
    str
        A query whose result has the columns of `keep`, then `prediction`, then `probability_LABEL` for each class.
        Several targets or quantiles each have a `prediction_NAME`.

    Examples
    --------
    >>> import arraytree
    >>> import sqlite3
    >>> model = arraytree.DecisionTreeRegressor().fit([[1], [2], [3], [4]], [0.0, 0.0, 10.0, 10.0])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE items AS SELECT 4 AS x0")
    >>> database.execute(arraytree.to_sql(model, "items")).fetchall()
    [(10.0,)]
    >>> database.close()
    """
    if dialect is not None and dialect not in DIALECTS:
        raise ValueError(
            f"dialect must be 'sqlite', 'duckdb', 'postgres', or None for both SQLite and DuckDB; got {dialect!r}"
        )
    exported = ExportModel(ensemble_to_export(model), assume_known)
    parts, keep = _listed(table, "table"), _listed(keep, "keep")
    outputs = _distinct_names(_output_names(exported), dialect)
    _check_kept(keep, outputs, dialect)

    quoted = partial(identifier, dialect=dialect)
    steps = CteChain(".".join(map(quoted, parts or [""])), parts, dialect)
    copies = {f"kept{number}": f"{SOURCE}.{quoted(name)}" for number, name in enumerate(keep)}
    kept = list(copies)
    columns = _read_columns(exported, dialect)
    offsets = _read_offsets(exported, offset, dialect)
    steps.add([], copies | offsets | columns)
    if dialect == POSTGRES and exported.nodes > JIT_NODES:
        steps.avoid_jit()
    sums = _add_trees(steps, exported, [*kept, *offsets], list(columns), dialect)
    if offsets:
        factor = double(exported.offset_factor, dialect)
        pairs = zip(sums, cycle(offsets), strict=False)
        sums = steps.add(kept, {f"{name}_offset": f"{name} + {own} * {factor}" for name, own in pairs})
    if exported.labels:
        results = _classification_outputs(steps, exported, kept, sums, dialect)
    elif exported.link == Link.SORT:
        results = _sorted(steps, kept, sums)
    else:
        results = [_clipped_exp(score, dialect) if exported.link == Link.EXP else score for score in sums]
    return steps.finish(dict(zip(map(quoted, keep + outputs), kept + results, strict=True)))
