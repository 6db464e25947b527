"""What is particular to PostgreSQL. The tests that every runtime must pass run on it too."""

from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from export import postgres
from export.runtimes import as_arrow, assert_predicts_alike
from samples import BOOSTERS, FORESTS, mixed, numeric, small, target_for

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor, to_sql
from arraytree.export import sql_ctes, sql_query


def query_of(model, table="data", **options):
    return to_sql(model, table, dialect="postgres", **options)


def predictions(model, table, types=None, setting=None):
    with closing(postgres.connect(table, types=types)) as connection:
        if setting:
            connection.execute(f"SET {setting}")
        return [row[0] for row in connection.execute(query_of(model))]


@pytest.mark.parametrize("sql_type", ["float8", "real", "numeric", "smallint", "integer", "bigint"])
def test_each_numeric_type_at_every_threshold(sql_type):
    values = [-np.inf, -3e4, -7, -2, -5e-324, 1e-310, 0.1, 0.3, 1 / 3, 2, 4, 9, 3e4, np.inf, np.nan]
    model = DecisionTreeRegressor().fit(pa.table({"x": values}), np.arange(len(values)))
    thresholds = model.tree_.threshold[model.tree_.feature >= 0]
    if "int" in sql_type:
        whole = np.floor(thresholds[np.abs(thresholds) < 3.2e4]).astype(int)
        cells = np.r_[whole - 1, whole, whole + 1].tolist()
    else:
        with np.errstate(over="ignore"):
            near = thresholds.astype(np.float32 if sql_type == "real" else float)
            cells = np.r_[near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)].tolist()
        cells += [np.inf, -np.inf, np.nan]
    written = [str(Decimal(cell)) for cell in cells]  # every digit
    expected = model.predict(pa.table({"x": pa.array([*cells, None], pa.float64())})).tolist()
    assert len(set(expected)) > 5
    assert predictions(model, pa.table({"x": [*written, None]}), {"x": sql_type}) == expected


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("cells", [[False, True, None], [0, 1, None]])
def test_booleans_may_be_stored_as_integers(cells, categorical):
    model = DecisionTreeRegressor(categorical_features=categorical).fit(pa.table({"x": [False, True, None]}), [1, 2, 4])
    assert predictions(model, pa.table({"x": cells})) == [1, 2, 4]


def test_numbers_held_as_text_have_their_missing_values():
    X = pa.table({"x": ["1.5", "2.5", "", "NA"]})
    assert predictions(DecisionTreeRegressor().fit(X, [1, 2, 3, 3]), X) == [1, 2, 3, 3]


@pytest.mark.parametrize("categorical", [None, [0]])
def test_dates_do_not_depend_on_the_date_style(categorical):
    X = pa.table({"x": pd.date_range("2024-01-02", periods=3, tz="UTC")})
    model = DecisionTreeRegressor(categorical_features=categorical).fit(X, [1, 2, 4])
    assert predictions(model, X, setting="datestyle = 'SQL, DMY'") == [1, 2, 4]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rate", [1_000, 1_862, 1e5])
def test_probabilities_that_underflow(classes, rate):
    X = np.arange(float(classes))[:, None]
    model = small(BOOSTERS[0], 1, min_samples_leaf=1).fit(X, range(classes))
    model._model.learning_rates = [rate]
    assert model.predict_proba(X).min() < 1e-100
    assert_predicts_alike("postgres", model, X)


def test_a_mean_that_underflows():
    X = np.arange(6.0)[:, None]
    model = small(FORESTS[1], 12, max_samples=1).fit(X, [0, 0, 0, 0, 5e-324, 5e-324])
    assert_predicts_alike("postgres", model, X)


@pytest.mark.parametrize("setting", ["on", "off"])
def test_any_text_stays_text(setting):
    values = ["\\", "\\'", "a\\'; --", "\\n", "\n", "%", "%s", "%(a)s", "\\%1", "$1", "$$", "é\\"]
    name, table = 'a\\"%s', "100%\\"
    X = pa.table({name: values * 2})
    model = DecisionTreeClassifier().fit(X, values * 2)
    with closing(postgres.connect(X, table)) as connection:
        connection.execute(f"SET standard_conforming_strings = {setting}")
        query = query_of(model, table, keep=name)
        for cursor in (connection.execute(query), connection.execute(f"SELECT * FROM ({query}) q LIMIT %s", [99])):
            assert [row[:2] for row in cursor] == list(zip(values, values, strict=True)) * 2
            labels = [f"probability_{value}" for value in sorted(values)]
            assert [column.name for column in cursor.description] == [name, "prediction", *labels]


def test_no_row_matches_a_category_with_a_nul_and_such_a_label_is_refused():
    model = DecisionTreeRegressor().fit(pa.table({"x": ["", "a", "a\0b", "\0"]}), [1, 2, 40, 80])
    assert_predicts_alike("postgres", model, pa.table({"x": ["", "a", "ab", None]}))
    with pytest.raises(ValueError, match="NUL, which PostgreSQL cannot store"):
        query_of(DecisionTreeClassifier().fit([[0]], np.array(["a\0b"], object)))


def test_long_names_and_names_that_differ_in_case():
    long = "é" * 40
    X = pa.table({long: [0, 0, 1, 1] * 2, "a": [0, 1, 0, 0] * 2, "A": [0, 0, 0, 1] * 2})
    labels = [long + "1", long + "2", "B", "b"] * 2
    with closing(postgres.connect(X)) as connection:
        cursor = connection.execute(query_of(DecisionTreeClassifier().fit(X, labels), keep=long))
        assert [row[1] for row in cursor] == labels
        names = [column.name for column in cursor.description]
    cut = ["probability_" + "é" * 25, "probability_" + "é" * 24 + "_4"]
    assert names == ["é" * 31, "prediction", "probability_B", "probability_b", *cut]
    twins = DecisionTreeRegressor().fit(pa.table({long + "1": [0, 1], long + "2": [0, 0]}), [0, 1])
    with pytest.raises(ValueError, match="reads only 63 bytes"):
        query_of(twins)
    with pytest.raises(ValueError, match="two columns of that name"):
        query_of(DecisionTreeRegressor().fit(X, range(8)), keep=[long + "1", long + "2"])


def test_a_wide_table_gets_smaller_steps_and_a_wider_result_is_refused():
    X, score = numeric(40, 3)
    model = small(FORESTS[1], 150, max_depth=1).fit(X, score)
    keep = [f"id{number}" for number in range(1_590)]
    table = pa.table(as_arrow(X).to_pydict() | {name: pa.nulls(40) for name in keep})
    with closing(postgres.connect(table)) as connection:
        found = [row[-1] for row in connection.execute(query_of(model, keep=keep))]
    np.testing.assert_allclose(found, model.predict(X), rtol=1e-12)
    with pytest.raises(ValueError, match="PostgreSQL allows 1,664"):
        query_of(model, keep=[f"id{number}" for number in range(1_664)])


def test_the_longest_query_fits_the_default_stack(monkeypatch):
    monkeypatch.setattr(sql_query, "TERMS", 1)
    X, score = numeric(10, 3)
    most = (sql_ctes.MAX_STEPS - 11) // 2
    assert_predicts_alike("postgres", small(FORESTS[1], most, max_depth=1).fit(X, score), X)
    with pytest.raises(ValueError, match="too large for one query"):
        query_of(small(FORESTS[1], most + 1, max_depth=1).fit(X, score))


@pytest.mark.parametrize("kind", [BOOSTERS[0], FORESTS[0]])
def test_default_models_run_and_a_large_table_is_not_compiled(kind):
    X, score = mixed(500)
    model = kind(random_state=0).fit(X, target_for(kind, score))
    assert_predicts_alike("postgres", model, X)
    with closing(postgres.connect(as_arrow(X), "few")) as connection:
        connection.execute("CREATE TEMP VIEW data AS SELECT few.* FROM few, generate_series(1, 100000)")
        [[[plan]]] = connection.execute(f"EXPLAIN (FORMAT JSON) {query_of(model)}")
        [[threshold]] = connection.execute("SHOW jit_above_cost")
    assert plan["Plan"]["Total Cost"] < float(threshold)
    assert plan["Plan"]["Plan Rows"] > 100
