"""Several outputs, offsets and the other jobs give the same bytes on a cluster."""

import dask
import numpy as np
import pytest
from clusters import cut
from samples import numeric, side_by_side, small
from sklearn.base import clone
from tasks import TASKS, X, assert_same_model, outputs

from arraytree import GradientBoostingClassifier

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", TASKS)
def test_columns_that_are_named(client, name):
    task = TASKS[name]
    model = clone(task.model).fit(cut(task.table), **task.names("y", "offset", "qid"))
    assert model.device_.startswith("dask")
    assert_same_model(model, task.fitted(), task)
    offset = task.given("offset")
    [found] = dask.compute(getattr(model, "predict_proba", model.predict)(cut(task.table), **task.names("offset")))
    np.testing.assert_array_equal(side_by_side(found), outputs(model, X, **offset))
    np.testing.assert_array_equal(
        model.predict(cut(task.table), **task.names("offset")).compute(), model.predict(X, **offset)
    )


@pytest.mark.parametrize("name", ["booster of targets", "forest of labels", "tweedie with offset", "ranker"])
def test_arrays_and_collections_with_other_chunks(client, name):
    task, (table, _) = TASKS[name], numeric(len(X))
    given = {role: cut(values, [0.5]) for role, values in task.given("y", "offset", "qid").items()}
    model, reference = clone(task.model).fit(cut(table), **given), clone(task.model).fit(table, **task.given(*given))
    offset = {role: values.to_numpy() for role, values in task.given("offset").items()}
    [found] = dask.compute(getattr(model, "predict_proba", model.predict)(cut(table), **offset))
    np.testing.assert_array_equal(side_by_side(found), outputs(reference, table, **offset))


def test_a_rule_that_reads_rows_cannot_be_sharded(client, by_rows):
    task = TASKS["absolute error forest"]
    with pytest.raises(MemoryError, match="a criterion other than 'absolute_error'"):
        clone(task.model).fit(cut(X), task.y)


def test_several_validation_sets_and_metrics(client):
    table, score = numeric(300)
    y, model = score > 0, small(GradientBoostingClassifier, 3, early_stopping=False)

    def history(place):
        sets = [(place(table[100:]), y[100:]), (table[:50], y[:50]), (place(table[50:]), y[50:])]
        return model.fit(
            place(table), y, eval_set=sets, eval_metric=["roc_auc", "loss", "accuracy", "f1"]
        ).evals_result_

    np.testing.assert_equal(history(cut), history(np.asarray))
