"""Pickles name nothing private, so they outlive releases."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from samples import EVERY, FORESTS, mixed, small, target_for

import arraytree

# Written by release 0.2.0, from `pinned_objects`.
PINNED = Path(__file__).with_name("release-0.2.0.pickle")


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.partition(".")[0] == "arraytree":
            assert (module, name in arraytree.__all__) == ("arraytree", True), name
        return super().find_class(module, name)


def reloaded(value):
    return PublicOnly(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("kind", EVERY)
def test_an_estimator_and_its_trees_name_only_public_classes(kind):
    X, score = mixed(120)
    model = small(kind, 2).fit(X, target_for(kind, score))
    expected = model.predict(X)
    assert reloaded(model).predict(X).tolist() == expected.tolist()
    member = model._members()[-1]
    assert arraytree.export_text(reloaded(member)) == arraytree.export_text(member)
    assert reloaded(model).predict(X).tolist() == expected.tolist()


def test_what_a_model_file_leaves_out_is_pickled():
    X, score = mixed(120)
    weights = np.arange(120) % 3
    model = small(FORESTS[1], 30, oob_score=np.dot, random_state=np.random.RandomState(3), n_jobs=1).fit(
        X, score, weights
    )
    del model.estimators_[1]
    same = reloaded(model)
    assert (same.oob_score, same.n_jobs, len(same.estimators_)) == (np.dot, 1, 29)
    assert same.random_state.rand() == model.random_state.rand()
    assert same.estimators_samples_[5].tolist() == model.estimators_samples_[5].tolist()
    assert same.predict(X).tolist() == model.predict(X).tolist()


def pinned_objects():
    X, score = mixed(60)
    models = [small(kind, 2, max_depth=2).fit(X, target_for(kind, score)) for kind in EVERY[::3] + EVERY[-3:-2]]
    members = [model._members()[-1] for model in models[2:]]
    binned = arraytree.bin_table(models[2], X, target_for(type(models[2]), score))
    return models + members, [model.predict(X).tolist() for model in models + members], binned


def test_a_pickle_of_an_earlier_release_opens():
    X, _ = mixed(60)
    with PINNED.open("rb") as file:
        models, predictions, binned = PublicOnly(file).load()
    assert [model.predict(X).tolist() for model in models] == predictions
    assert all(np.isfinite(arraytree.shap_values(model, X)[0]).all() for model in models)
    assert models[2].fit(binned, binned.y).predict(X).tolist() == predictions[2]
