"""A loss that the user gives as a function."""

import numpy as np
import pytest
from samples import BOOSTERS, boosting_problem, fitted, model_bytes, numeric, small
from scipy.special import expit, softmax

import arraytree

X, SCORE = numeric(400)


def squared(y, raw):
    return raw - y, np.ones_like(raw)


def many_classes(y, raw):
    probabilities = softmax(raw, axis=1)
    return probabilities - np.eye(3)[y], probabilities * (1 - probabilities)


TWINS = {
    "squared_error": squared,
    "poisson": lambda y, raw: (np.exp(raw) - y, np.exp(raw)),
    "two classes": lambda y, raw: (expit(raw) - y, expit(raw) * expit(-raw)),
    "many classes": many_classes,
}


def raw_predictions(model):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("loss", TWINS)
def test_it_gives_the_model_and_the_drops_in_loss_of_its_twin(loss):
    kind, name, y = boosting_problem(loss, SCORE)
    y = 1_000 * y if loss == "poisson" else y
    custom, twin = (small(kind, 5, loss=own).fit(X, y, np.arange(400) % 4) for own in (TWINS[loss], name))
    expected = np.log(twin.predict(X)) if loss == "poisson" else raw_predictions(twin)
    np.testing.assert_allclose(raw_predictions(custom), expected, atol=1e-6)
    factor = 2 if loss in ("squared_error", "two classes") else 1
    np.testing.assert_allclose(np.diff(custom.train_score_) * factor, np.diff(twin.train_score_), rtol=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "two classes"])
def test_it_chooses_the_rounds_of_its_twin(loss):
    kind, name, y = boosting_problem(loss, SCORE)
    custom, twin = (small(kind, "auto", loss=own, max_depth=3).fit(X, y) for own in (TWINS[loss], name))
    assert custom.chosen_params_ == twin.chosen_params_


def test_it_gets_every_row_though_some_are_held_out(device):
    def with_own_weights(y, raw):
        assert type(y) is type(raw) is np.ndarray
        return (raw - y) * np.abs(X[:, 0]), np.abs(X[:, 0])

    model = small(BOOSTERS[1], 3, loss=with_own_weights, early_stopping=True, max_depth=2, max_bins=20, subsample=0.7)
    assert fitted(model, device, X, SCORE).validation_score_[-1] < 0


def test_it_gets_arrays_where_y_lies(gpu):
    kinds = set()

    def noting(y, raw):
        kinds.update(map(type, (y, raw)))
        return squared(y, raw)

    model = small(BOOSTERS[1], 2, loss=noting, max_depth=2, max_bins=20)
    found = model_bytes(model.fit(gpu.cupy.asarray(X), gpu.cupy.asarray(SCORE)))
    assert kinds == {gpu.cupy.ndarray}
    assert found == model_bytes(model.set_params(device="cpu").fit(X, SCORE))


def test_the_file_predicts_and_holds_no_code(tmp_path):
    model = small(BOOSTERS[2], loss=TWINS["two classes"]).fit(X, SCORE > 0)
    model.save(tmp_path / "model")
    loaded = arraytree.load(tmp_path / "model")
    assert loaded.loss == "custom"
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="holds no code"):
        loaded.fit(X, SCORE > 0)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, raw: (np.where(np.arange(400) == 7, np.nan, raw), y * 0 + 1), "gradient that is NaN .* row 7"),
        (lambda y, raw: (raw - y, np.full(400, np.inf)), "hessian that is NaN or infinite"),
        (lambda y, raw: (raw - y, y), "a negative hessian"),
        (lambda y, raw: (raw - y, 0 * y), "hessian of 0 for every row"),
        (lambda y, raw: (raw[1:], y), r"shape of raw, \(400,\), but it has the shape \(399,\)"),
        (lambda y, raw: raw - y, r"must return \(gradient, hessian\)"),
    ],
)
def test_a_wrong_result_gets_a_clear_error(loss, message):
    with pytest.raises(ValueError, match=message):
        small(BOOSTERS[1], loss=loss).fit(X, SCORE)
