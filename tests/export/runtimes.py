"""Each export run by its real runtime, and the rows on which it could differ from the model."""

import json
import math
import sqlite3
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import treelite
from export import postgres

import arraytree


def session_of(exported):
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString())


def by_onnx(model, X, **options):
    outputs = session_of(arraytree.to_onnx(model, **options)).run(None, arraytree.onnx_inputs(model, X))
    return (*outputs, None)[:2]


def by_treelite(model, X, **options):
    """Treelite gives no labels, and for a booster of two classes only the probability of the second."""
    saved = treelite.Model.deserialize_bytes(arraytree.to_treelite(model, **options).serialize_bytes())
    outputs = treelite.gtil.predict(saved, arraytree.encode(model, X), nthread=1)[:, 0]
    if not hasattr(model, "classes_"):
        return outputs[:, 0], None
    return None, np.c_[1 - outputs, outputs] if outputs.shape[1] < len(model.classes_) else outputs


def read_json(document, row, offset=0.0):
    """What docs/deploy.md tells a reader to do. Returns the class index or None, and the outputs."""
    scores = np.zeros(len(document["baseline"]))
    for tree in document["trees"]:
        node = 0
        while tree["value"][node] is None:
            x, cut = row[tree["feature"][node]], tree["threshold"][node]
            if math.isnan(x):
                left = tree["missing_left"][node]
            elif cut is None:
                left = x in tree["codes"][node]
            else:
                left = x <= (float(cut["float"]) if isinstance(cut, dict) else cut)
            node = tree["left" if left else "right"][node]
        scores[tree["score"] : tree["score"] + len(tree["value"][node])] += tree["value"][node]
    scores, link = scores / document["divisor"] + document["baseline"], document["link"]
    scores = scores + document.get("offset", 0) * offset
    if link == "sort":
        return None, np.sort(scores)
    scores = np.r_[0, scores] if link == "logistic" else scores
    outputs = scores if link == "identity" else np.exp(scores) / (1 if link == "exp" else np.exp(scores).sum())
    return np.argmax(scores >= scores.max() - document["tie"]), outputs


def by_json(model, X, **options):
    document = json.loads(arraytree.to_json(model, **options), parse_constant=lambda name: 1 / 0)
    numbers, outputs = zip(*(read_json(document, row) for row in arraytree.encode(model, X).tolist()), strict=True)
    if document["classes"] is None:
        return np.ravel(outputs), None
    return [document["classes"][number] for number in numbers], np.array(outputs)


def as_arrow(X):
    """With NaN kept as NaN in every other row, and NULL in the rest."""
    if isinstance(X, pa.Table):
        return X
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    odd = np.arange(len(frame)) % 2 == 1
    return pa.table(
        {
            name: pa.array(cells.to_numpy(), mask=cells.isna().to_numpy() & odd) if cells.dtype == float else cells
            for name, cells in frame.items()
        }
    )


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _sqlite_cells(column):
    if pa.types.is_duration(column.type):
        column = column.cast(pa.duration("us")).cast(pa.int64())
    cells = column.to_pylist()
    return [cell.isoformat() if hasattr(cell, "isoformat") else cell for cell in cells]


def connect(database, X, name="data"):
    """A database in memory that holds X."""
    table = as_arrow(X)
    if database == "postgres":
        connection = postgres.connect(table, name)
    elif database == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
        connection.register("arrow_table", table)
        connection.execute(f"CREATE TABLE {quoted(name)} AS SELECT * FROM arrow_table")
    else:
        connection = sqlite3.connect(":memory:")
        connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(map(quoted, table.column_names))})")
        rows = zip(*map(_sqlite_cells, table.columns), strict=True)
        connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * table.num_columns)})", rows)
    return closing(connection)


def dialect_for(database, own_dialect=False):
    return database if own_dialect or database == "postgres" else None


def by_sql(database, model, X, own_dialect=False, **options):
    query = arraytree.to_sql(model, "data", dialect=dialect_for(database, own_dialect), **options)
    with connect(database, X) as connection:
        predictions, *probabilities = zip(*connection.execute(query).fetchall(), strict=True)
    return predictions, np.transpose(probabilities) if probabilities else None


SHARED_DIALECT = ["sqlite", "duckdb"]
DATABASES = [*SHARED_DIALECT, "postgres"]
RUNTIMES = {"onnx": by_onnx, "treelite": by_treelite, "json": by_json}
RUNTIMES |= {database: partial(by_sql, database) for database in DATABASES}


def assert_predicts_alike(runtime, model, X, **options):
    predictions, probabilities = RUNTIMES[runtime](model, X, **options)
    if not hasattr(model, "classes_"):
        np.testing.assert_allclose(predictions, model.predict(X), rtol=1e-12, atol=1e-13, equal_nan=False)
        return
    if hasattr(model, "decision_function"):  # each runtime has its own exp, and Treelite's softmax is in float32
        single = runtime == "treelite" and len(model.classes_) > 2
        np.testing.assert_allclose(probabilities, model.predict_proba(X), rtol=0, atol=1e-6 if single else 1e-13)
    else:
        np.testing.assert_array_equal(probabilities, model.predict_proba(X))
    if runtime != "treelite":
        assert list(predictions) == model.predict(X).tolist()


def _tried_values(model, tree, node, unknown):
    known, cut = model.categories_[tree.feature[node]], tree.threshold[node]
    if known is None:
        return [cut, np.nextafter(cut, -np.inf), np.nextafter(cut, np.inf), -np.inf, np.inf] + [None] * unknown
    unseen = ["never seen"] if isinstance(known[0], str) else [] if isinstance(known[0], bool) else [-77]
    return known + [None, *unseen] * unknown


def probes(model, X, unknown=True):
    """For each split, a row of the frame that reaches it, with each value that could take a wrong turn there.

    Those are the values at, just under and just over its threshold, or every category and, with `unknown`, a missing
    value and an unseen category.
    """
    rows, found = X.astype(object).where(X.notna(), None).to_numpy().tolist(), []
    for member in model._members():
        tree, paths = member.tree_, member.decision_path(X).tocsc()
        for node in np.flatnonzero(tree.feature >= 0):
            column, reaching = tree.feature[node], paths.indices[paths.indptr[node] : paths.indptr[node + 1]]
            for row in (rows[number] for number in reaching[:1]):
                found += [[*row[:column], x, *row[column + 1 :]] for x in _tried_values(model, tree, node, unknown)]
    columns = {}
    for name, known, cells in zip(X, model.categories_, zip(*rows, *found, strict=True), strict=True):
        columns[name] = pd.Series(cells, dtype=float if known is None and X[name].dtype.kind in "fiub" else object)
    return pd.DataFrame(columns)
