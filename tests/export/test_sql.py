"""What is particular to SQL: the databases' limits, their types, and their names."""

import re
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from export.runtimes import DATABASES, SHARED_DIALECT, assert_predicts_alike, connect, probes
from samples import BOOSTERS, FORESTS, mixed, numeric, small, target_for

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, to_sql
from arraytree.export import sql_cases, sql_ctes, sql_query
from arraytree.export.sql_literals import double

both = pytest.mark.parametrize("database", SHARED_DIALECT)
every_database = pytest.mark.parametrize("database", DATABASES)


def stump(name="x", values=(0.0, 1.0), **parameters):
    return DecisionTreeRegressor(**parameters).fit(pd.DataFrame({name: values}), 10.0 * np.arange(1, len(values) + 1))


@every_database
def test_a_default_forest(database):
    X, score = mixed(110)
    model = FORESTS[0](random_state=0).fit(X, target_for(FORESTS[0], score))
    assert sum(tree.tree_.node_count for tree in model.estimators_) > sql_query.PLAIN_NODES
    assert_predicts_alike(database, model, mixed(300, 1)[0])


@every_database
@pytest.mark.parametrize("kind", BOOSTERS[:2])
@pytest.mark.slow
def test_more_trees_than_one_sum_or_one_select_can_hold(database, kind):
    X, score = numeric(40)
    rounds = 700 if kind is BOOSTERS[0] else 1_100
    model = small(kind, rounds, max_leaf_nodes=2, min_samples_leaf=1, learning_rate=0.01)
    assert_predicts_alike(database, model.fit(X, target_for(kind, score)), X)


@every_database
@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0]])
def test_many_classes_and_mixed_leaves_in_small_steps(database, kind, monkeypatch):
    for name, value in {"TERMS": 2, "STEP_TREES": 7, "MAX_COMPARED": 2, "PLAIN_NODES": 0}.items():
        monkeypatch.setattr(sql_query, name, value)
    monkeypatch.setattr(sql_cases, "PLAIN_LOOKUP", 3)
    X, score = mixed(200)
    model = small(kind, 3, min_samples_leaf=12).fit(X, target_for(kind, score, 11))
    assert_predicts_alike(database, model, probes(model, X))


def full_tree(levels):
    X = (np.arange(2**levels)[:, None] >> np.arange(levels) & 1).astype(float)
    model = DecisionTreeRegressor().fit(X, np.arange(2.0**levels))
    assert (model.get_depth(), model.get_n_leaves()) == (levels, 2**levels)
    return model, X


def test_a_full_tree_deeper_than_sqlites_parser():
    model, X = full_tree(15)
    query = f"SELECT * FROM (SELECT * FROM ({to_sql(model, 'data')}))"
    with connect("sqlite", X[::7]) as connection:
        assert np.ravel(connection.execute(query).fetchall()).tolist() == model.predict(X[::7]).tolist()


@every_database
@pytest.mark.parametrize("nesting", [1, 2])
def test_subtrees_that_join_their_parents_case(database, nesting, monkeypatch):
    monkeypatch.setattr(sql_cases, "MAX_NESTING", nesting)
    X, score = mixed(150)
    model = DecisionTreeRegressor().fit(X, score)
    assert re.search(r" AND \(?c\d", to_sql(model, "data"))
    assert_predicts_alike(database, model, probes(model, X))


@both
def test_numbers_are_read_back_to_the_bit(database):
    rng = np.random.default_rng(0)
    values = [868.047663, 0.2635315478341341, 5e-324, -np.finfo(float).max, np.inf, -np.inf, 0.0, 2.0**53, 1e22]
    values += (rng.standard_normal(1_500) * 10.0 ** rng.integers(-322, 307, 1_500)).tolist()
    with connect(database, np.zeros((1, 1))) as connection:
        found = connection.execute(f"SELECT {', '.join(map(double, values))}").fetchone()
    assert list(found) == values
    assert {type(value) for value in found} == {float}


@every_database
def test_narrow_columns_are_compared_as_doubles(database):
    low = np.float32(0.1)
    X = pa.table({"x": pa.array([low, np.nextafter(low, 1), np.nextafter(np.nextafter(low, 1), 1)], pa.float32())})
    assert_predicts_alike(database, DecisionTreeRegressor().fit(X, [1, 2, 4]), X)
    X = pa.table({"x": [2**53, 2**53 + 1, 2**53 + 2, 2**53 + 3, 2**53 + 4]})
    assert_predicts_alike(database, DecisionTreeRegressor().fit(X, [1, 1, 2, 4, 4]), X)


def test_duckdbs_own_types():
    X = pd.DataFrame({"price": [0.1, 0.1, 0.3, 0.3], "size": ["s", "m"] * 2})
    model = DecisionTreeRegressor().fit(X, [1, 2, 4, 8])
    with connect("duckdb", X, "plain") as connection:
        connection.execute("CREATE TABLE data (price DECIMAL(4, 2), size ENUM('m', 's'))")
        connection.execute("INSERT INTO data SELECT * FROM plain")
        assert connection.execute(to_sql(model, "data")).fetchall() == [(1,), (2,), (4,), (8,)]


@both
def test_a_columns_collation_does_not_merge_categories(database):
    model = stump(values=["a", "A", "b"])
    with connect(database, np.zeros((1, 1)), "other") as connection:
        connection.execute("CREATE TABLE data (x TEXT COLLATE NOCASE)")
        connection.execute("INSERT INTO data VALUES ('a'), ('A'), ('b')")
        assert connection.execute(to_sql(model, "data")).fetchall() == [(10,), (20,), (30,)]


def test_sqlite_reads_numbers_from_text_and_takes_other_text_as_missing():
    model = stump(values=[0.0, 10.0, np.nan])
    with connect("sqlite", pa.table({"x": ["0", "9.5", "1e1", "", "NA", "3 apples"]})) as connection:
        assert np.ravel(connection.execute(to_sql(model, "data")).fetchall()).tolist() == [10, 20, 20, 30, 30, 30]


def test_sqlite_reads_dates_in_each_iso_form():
    model = stump(values=pd.to_datetime(["2024-05-01 09:59:59.9998", "2024-05-01 10:00:00.0000"]))
    before = ["2024-05-01", "2024-05-01 09:59:59.99985", "2024-05-01T11:59+02:00", "2024-05-01T09:59:59.9999Z"]
    after = ["2024-05-02", "2024-05-01 10:00", "2024-05-01T04:59:59.99995-05:00"]
    before += ["2024-05-01 10:59:59+01", "2024-05-01T10:59:59.5+0100", "2024-05-01 15:29+0530"]
    after += ["2024-05-01 09:00-01", "2024-05-01T11:00:00.25+01", "2024-05-01 08:30:00-0130"]
    with connect("sqlite", pa.table({"x": before + after})) as connection:
        assert connection.execute(to_sql(model, "data", dialect="sqlite")).fetchall() == [(10,)] * 7 + [(20,)] * 6


@both
def test_an_absent_column_is_an_error_and_an_untested_one_is_not_needed(database):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": [0, 1], "constant": [5, 5]}), [10, 20])
    with connect(database, pa.table({"x": [1]})) as connection:
        assert connection.execute(to_sql(model, "data")).fetchall() == [(20,)]
        for query in (to_sql(stump("y"), "data"), to_sql(model, "data", keep="y")):
            with pytest.raises((sqlite3.OperationalError, duckdb.BinderException), match="column"):
                connection.execute(query)


@both
@pytest.mark.parametrize("table", ['the "data"; --', "Step1", "source", "a.b"])
def test_kept_columns_and_the_names_of_the_result(database, table):
    X = pa.table({"kept0": [7, 8, 9], "source": [0.0, 1.0, 2.0], 'the "id"': ["p", "q", None]})
    model = DecisionTreeClassifier().fit(pa.table({"source": [0, 0, 1, 1, 2, 2]}), ["a", "a", "A", "A", 'b"', 'b"'])
    query = to_sql(model, ("main", table), keep=['the "id"', "source", "kept0"])
    with connect(database, X, table) as connection:
        connection.execute(f"CREATE VIEW scored AS {to_sql(model, table)}")
        assert connection.execute("SELECT prediction FROM scored").fetchall() == [("a",), ("A",), ('b"',)]
        result = connection.execute(query)
        names = [column[0] for column in result.description]
        assert result.fetchall() == [("p", 0, 7, "a", 0, 1, 0), ("q", 1, 8, "A", 1, 0, 0), (None, 2, 9, 'b"', 0, 0, 1)]
    assert names == ['the "id"', "source", "kept0", "prediction", "probability_A", "probability_a_", 'probability_b"']


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0]])
def test_each_split_is_written_once_and_sqlite_computes_it_once(kind):
    X, score = mixed(100)
    model = small(kind).fit(X[["kind"]], target_for(kind, score))
    splits, query = sum(tree.node_count // 2 for tree in model._trees()), to_sql(model, "data")
    with connect("sqlite", X) as connection:
        calls = [row for row in connection.execute(f"EXPLAIN {query}") if row[5] == "instr(2)"]
    assert query.count("instr(") == len(calls) == splits > 0


def test_categories_with_a_nul_need_no_dialect():
    model = stump(values=pd.Series(["", "a", "a\0b"], dtype=object))
    for database in SHARED_DIALECT:
        assert_predicts_alike(database, model, pa.table({"x": ["", "a", "a\0b", "a\0", None]}))


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"])


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (lambda: stump(values=DAYS), {}, "column 'x' holds dates.*dialect="),
        (lambda: stump(values=DAYS, categorical_features=[0]), {}, "column 'x' may be dates.*dialect="),
        (lambda: DecisionTreeClassifier().fit([[0]], np.array(["a\0b"], object)), {}, "holds a NUL.*dialect="),
        (stump, {"dialect": "oracle"}, "dialect must be 'sqlite', 'duckdb', 'postgres', or None"),
        (lambda: stump("a\0b"), {}, "cannot be a name in SQL"),
        (lambda: stump(""), {}, "cannot be a name in SQL"),
        (stump, {"table": ()}, "cannot be a name in SQL"),
        (stump, {"table": None}, "table must be a name or a list of names"),
        (stump, {"keep": [0]}, "keep must be a name or a list of names"),
        (stump, {"keep": "Prediction"}, "two columns of that name"),
        (stump, {"keep": ["id", "ID"]}, "two columns of that name"),
        (lambda: DecisionTreeRegressor().fit(pa.table({"a": [0, 1], "A": [0, 0]}), [0, 1]), {}, "'a' and 'A' for one"),
    ],
)
def test_what_sql_cannot_say_is_refused(model, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        to_sql(model(), **{"table": "data"} | arguments)


def test_more_columns_than_sqlite_allows_are_refused_but_for_duckdb():
    X = pa.table({"x": [0.0, 1.0]} | {f"id{number}": [1, 2] for number in range(2_000)})
    with pytest.raises(ValueError, match=r"2,001 columns.*dialect='duckdb'"):
        to_sql(stump(), "data", keep=X.column_names[1:])
    with connect("duckdb", X) as connection:
        rows = connection.execute(to_sql(stump(), "data", keep=X.column_names[1:], dialect="duckdb")).fetchall()
    assert [row[-1] for row in rows] == [10, 20]


def test_the_longest_query_runs_and_a_longer_one_is_refused(monkeypatch):
    monkeypatch.setattr(sql_query, "STEP_TREES", 1)
    X, score = numeric(10, 3)
    most = (sql_ctes.MAX_STEPS - 1) // 2
    for database in SHARED_DIALECT:
        assert_predicts_alike(database, small(FORESTS[1], most, max_depth=1).fit(X, score), X)
    with pytest.raises(ValueError, match="too large for one query"):
        to_sql(small(FORESTS[1], most + 1, max_depth=1).fit(X, score), "data")


@both
def test_numbers_held_as_text_have_their_marks(database):
    X = pa.table({"x": ["1.5", "2.5", "", "NA"]})
    with connect(database, X) as connection:
        query = to_sql(DecisionTreeRegressor().fit(X, [1, 2, 3, 3]), "data")
        assert connection.execute(query).fetchall() == [(1,), (2,), (3,), (3,)]
