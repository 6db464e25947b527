"""A booster's validation sets, evaluation metrics and training history."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from samples import numeric, small
from sklearn.metrics import f1_score, get_scorer, log_loss, make_scorer, mean_absolute_error, ndcg_score, roc_auc_score

import arraytree
from arraytree import GradientBoostingClassifier, GradientBoostingRanker, GradientBoostingRegressor, plot_history
from arraytree.estimators import evaluation

X, SCORE = numeric(500)
TRAIN, VALID = slice(300), slice(300, None)
WEIGHTS = np.random.default_rng(0).random(500) * (np.arange(500) % 7 > 0)
QID = np.arange(500) // 10
ERRORS = ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
ERRORS += ["neg_mean_absolute_percentage_error"]
BINARY = ["roc_auc", "average_precision", "accuracy", "neg_log_loss", "neg_brier_score"]
CASES = {
    "regression": (GradientBoostingRegressor, {}, 1e6 + SCORE, ERRORS),
    "two targets": (GradientBoostingRegressor, {}, np.c_[SCORE, 100 * X[:, 3]], ERRORS),
    "counts": (GradientBoostingRegressor, {"loss": "poisson"}, np.exp(SCORE) // 1, ["neg_mean_poisson_deviance", "r2"]),
    "amounts": (GradientBoostingRegressor, {"loss": "gamma"}, np.exp(SCORE), ["neg_mean_gamma_deviance"]),
    "binary": (GradientBoostingClassifier, {"class_weight": "balanced"}, (SCORE > 1).astype(int), BINARY),
    "exponential": (GradientBoostingClassifier, {"loss": "exponential"}, SCORE > 0, BINARY),
    "multiclass": (arraytree.HistGradientBoostingClassifier, {}, np.digitize(SCORE, [0, 1]), BINARY[2:4]),
}


def fit(case, weights=None, rounds=3, **parameters):
    kind, own, y, metrics = CASES[case]
    sets = {"eval_set": [(X[TRAIN], y[TRAIN]), (X[VALID], y[VALID])], "sample_weight_eval_set": [None, weights]}
    model = small(kind, rounds, max_depth=2, max_bins=20, early_stopping=False, **own, **parameters)
    return model.fit(X[TRAIN], y[TRAIN], eval_metric=metrics, **sets)


@pytest.mark.parametrize("weights", [None, WEIGHTS[VALID]], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_the_kernels_metrics_are_scikit_learns(case, weights, monkeypatch):
    monkeypatch.setattr(evaluation, "_by_scorer", None)  # so no scorer can have been called
    (*_, y, metrics), results = CASES[case], fit(case, weights).evals_result_
    assert {name: list(own) for name, own in results.items()} == dict.fromkeys(
        ["validation_0", "validation_1"], metrics
    )
    for rounds in (1, 3):
        model = fit(case, rounds=rounds)
        for metric in metrics:
            scorer = get_scorer(metric)
            expected = scorer(model, X[TRAIN], y[TRAIN]), scorer(model, X[VALID], y[VALID], sample_weight=weights)
            assert [own[metric][rounds - 1] for own in results.values()] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_every_device_saves_the_same_history(case, device, tmp_path):
    fit(case, WEIGHTS[VALID], device="cpu", n_jobs=1).save(tmp_path / "one")
    fit(case, WEIGHTS[VALID], device=device, n_jobs=2).save(tmp_path / "other")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_errors_neither_overflow_nor_vanish(unit):
    def history(y):
        model = small(GradientBoostingRegressor).fit(X, y, X_val=X, y_val=y, eval_metric=ERRORS[:3:2])
        return np.array([*model.evals_result_["validation_0"].values()])

    np.testing.assert_allclose(history(SCORE * unit), history(SCORE) * [[1], [unit]], rtol=1e-3)


def test_the_average_precision_of_a_first_class_named_1_is_scikit_learns():
    y = 1 + (SCORE > 1)
    model = small(GradientBoostingClassifier, early_stopping=False)
    model.fit(X, y, X_val=X, y_val=y, eval_metric="average_precision")
    assert model.validation_score_[-1] == pytest.approx(get_scorer("average_precision")(model, X, y))


def test_scorers_and_functions_are_evaluated_too():
    y = np.where(SCORE > 0, "yes", "no")

    def share_of_yes(estimator, X, y):
        return np.mean(estimator.predict(X) == "yes")

    metrics = ["loss", "f1_macro", share_of_yes, roc_auc_score, make_scorer(log_loss, response_method="predict_proba")]
    model = small(GradientBoostingClassifier, early_stopping=False)
    model.fit(X[TRAIN], y[TRAIN], eval_set={"test": (X[VALID], y[VALID])}, eval_metric=metrics)
    rows, probabilities = (model, X[VALID], y[VALID]), model.predict_proba(X[VALID])
    assert {name: values[-1] for name, values in model.evals_result_["test"].items()} == pytest.approx(
        {
            "loss": log_loss(y[VALID], probabilities),
            "f1_macro": get_scorer("f1_macro")(*rows),
            "share_of_yes": share_of_yes(*rows),
            "roc_auc_score": roc_auc_score(y[VALID], probabilities[:, 1]),
            "log_loss": log_loss(y[VALID], probabilities),
        }
    )


def last_scores(model):
    return [values[-1] for values in model.evals_result_["validation_0"].values()]


def test_scikit_learns_metric_functions_get_what_they_take():
    def weighted_mean(y_true, y_pred, sample_weight):
        return np.average(y_pred, weights=sample_weight)

    y, model = SCORE > 0, small(GradientBoostingClassifier)
    model.fit(X, y, X_val=X, y_val=y, sample_weight_val=WEIGHTS, eval_metric=[log_loss, f1_score, weighted_mean])
    given = {log_loss: model.predict_proba(X), f1_score: model.predict(X), weighted_mean: model.predict_proba(X)[:, 1]}
    assert last_scores(model) == pytest.approx([own(y, found, sample_weight=WEIGHTS) for own, found in given.items()])


def test_a_metric_may_change_its_arguments_look_at_trees_and_give_nan():
    def clipping(y_true, y_pred):
        y_true[:] = y_pred[:] = 0
        return np.nan

    metrics = {"nan": clipping, "r2": "r2", "first": lambda model, X, y: model.feature_importances_[0]}
    model = small(GradientBoostingRegressor, early_stopping=False)
    model.fit(X, SCORE, X_val=X, y_val=SCORE, eval_metric=metrics)
    np.testing.assert_allclose(last_scores(model), [np.nan, model.score(X, SCORE), model.feature_importances_[0]])


def test_a_scorer_gets_the_sets_offset_unless_it_passes_its_own():
    table = pa.table({"x": X[:, 2], "y": SCORE, "offset": X[:, 0]})
    rows, files = table.select(["x"]), ds.dataset(table)
    model = small(GradientBoostingRegressor, early_stopping=False)
    metrics = ["neg_max_error", lambda model, X, y: model.predict(X, offset=7.0).mean()]
    for X_val, y_val, offset_val in ((rows, SCORE, X[:, 0]), (files, "y", "offset")):
        model.fit(rows, SCORE, offset=X[:, 0], X_val=X_val, y_val=y_val, offset_val=offset_val, eval_metric=metrics)
        errors = abs(model.predict(rows, offset=X[:, 0]) - SCORE)
        assert last_scores(model) == pytest.approx([-errors.max(), model.predict(rows, offset=7.0).mean()])


def test_a_subclass_with_fewer_parameters_is_monitored():
    class Short(GradientBoostingRegressor):
        def __init__(self, n_estimators=3):
            super().__init__(n_estimators=n_estimators)

    seen = []
    Short().fit(X, SCORE, monitor=lambda _, model, __: seen.append(model.n_estimators_))
    assert seen == [1, 2, 3]


def test_rows_without_weight_do_not_make_a_constant_target_vary():
    model = small(GradientBoostingRegressor, early_stopping=False)
    y = np.where(WEIGHTS > 0, 0.1, -7.3)
    assert last_scores(model.fit(X, SCORE, X_val=X, y_val=y, sample_weight_val=WEIGHTS, eval_metric="r2")) == [0]


def stopped(**arguments):
    model = small(GradientBoostingRegressor, 200, learning_rate=0.5, n_iter_no_change=5)
    return model.fit(X[TRAIN], SCORE[TRAIN], **arguments)


BOTH = [(X[TRAIN], SCORE[TRAIN]), (X[VALID], SCORE[VALID])]


@pytest.mark.parametrize(("first", "best"), [("loss", np.argmin), ("r2", np.argmax), (mean_absolute_error, np.argmin)])
def test_the_last_set_and_the_first_metric_decide_early_stopping(first, best):
    model = stopped(eval_set=BOTH, eval_metric={"first": first, "other": "neg_max_error"})
    deciding = model.evals_result_["validation_1"]["first"]
    assert model.n_estimators_ == best(deciding) + 1 == len(deciding) - 5


def test_x_val_is_short_for_one_set(tmp_path):
    stopped(X_val=X[VALID], y_val=SCORE[VALID]).save(tmp_path / "short")
    stopped(eval_set=BOTH[1:]).save(tmp_path / "long")
    assert (tmp_path / "short").read_bytes() == (tmp_path / "long").read_bytes()
    assert stopped().evals_result_ == {}


def test_the_history_is_saved_pickled_and_continued(tmp_path):
    model = small(GradientBoostingRegressor, 3, early_stopping=False, warm_start=True)
    model.fit(X, SCORE, eval_set=BOTH, eval_metric=ERRORS).save(tmp_path / "model")
    whole = small(GradientBoostingRegressor, 5, early_stopping=False).fit(X, SCORE, eval_set=BOTH, eval_metric=ERRORS)
    for copy in (arraytree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(copy.evals_result_, model.evals_result_)
        copy.set_params(n_estimators=5).fit(X, SCORE, eval_set=BOTH, eval_metric=["r2", "loss"])
        results = copy.evals_result_["validation_1"]
        np.testing.assert_allclose(results["r2"], whole.evals_result_["validation_1"]["r2"])
        assert np.isnan(results["loss"]).tolist() == [True] * 3 + [False] * 2


def test_each_set_has_its_own_offset():
    exposure, y = np.exp(X[:, 4] / 2), np.exp(SCORE) // 1
    model = small(GradientBoostingRegressor, loss="poisson", early_stopping=False)
    offsets = [np.log(exposure), 0.0]
    model.fit(X, y, offset=offsets[0], eval_set=[(X, y)] * 2, offset_eval_set=offsets, eval_metric="r2")
    expected = [model.score(X, y, offset=offset) for offset in offsets]
    assert [own["r2"][-1] for own in model.evals_result_.values()] == pytest.approx(expected)


def test_a_ranker_evaluates_ndcg_at_any_depth(device):
    y = np.digitize(SCORE, [-1, 0, 1])
    model = small(GradientBoostingRanker, 2, max_depth=2, ndcg_at=5, early_stopping=False, device=device)
    model.fit(X, y, qid=QID, eval_set=[(X, y)], qid_eval_set=[QID], eval_metric=["ndcg", "ndcg@2"])
    expected = [ndcg_score(2 ** y.reshape(-1, 10) - 1, model.predict(X).reshape(-1, 10), k=k) for k in (5, 2)]
    assert last_scores(model) == pytest.approx(expected)
    assert model.evals_result_["validation_0"]["ndcg"][-1] == model.score(X, y, qid=QID)
    found = model.evals_result_
    model.set_params(device="cpu", n_jobs=1)
    model.fit(X, y, qid=QID, eval_set=[(X, y)], qid_eval_set=[QID], eval_metric=["ndcg", "ndcg@2"])
    np.testing.assert_equal(found, model.evals_result_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eval_set": BOTH, "X_val": X, "y_val": SCORE}, "either X_val or eval_set, not both"),
        ({"eval_set": BOTH[0]}, r"a list of \(X, y\) pairs"),
        ({"eval_set": BOTH, "sample_weight_eval_set": [None]}, "one item for each of the 2 sets"),
        ({"sample_weight_eval_set": [WEIGHTS]}, "needs eval_set"),
        ({"eval_set": BOTH, "offset": 0.0}, "offset_eval_set"),
        ({"eval_set": [BOTH[0], (X[:, :2], SCORE)]}, "in the validation set 'validation_1'"),
        ({"eval_metric": "r2"}, "eval_metric needs eval_set"),
        ({"eval_set": BOTH, "eval_metric": "rmse"}, "use 'neg_root_mean_squared_error'"),
        ({"X_val": X, "y_val": SCORE, "sample_weight_val": WEIGHTS, "eval_metric": lambda e, X, y: 0}, "must take"),
        ({"eval_set": BOTH, "eval_metric": []}, "is empty"),
        ({"eval_set": BOTH, "eval_metric": [3]}, "but not 3"),
        ({"eval_set": BOTH, "eval_metric": ["r2", "r2"]}, "two metrics named 'r2'"),
        ({"eval_set": BOTH, "eval_metric": lambda y, predicted: 0.0}, "cannot tell whether a higher"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        stopped(**arguments)


def test_the_area_under_the_curve_needs_both_classes():
    with pytest.raises(ValueError, match="roc_auc needs both classes"):
        small(GradientBoostingClassifier).fit(X, SCORE > 0, X_val=X, y_val=SCORE < 99, eval_metric="roc_auc")


def test_the_plot_has_a_panel_for_each_metric_and_a_line_for_each_set():
    model = stopped(eval_set=dict(zip(["_train", "$ valid $"], BOTH, strict=True)), eval_metric=["r2", "loss"])
    panels = plot_history(model)
    assert [panel.get_ylabel() for panel in panels] == ["r2", "loss"]
    labels = [text.get_text() for text in panels[1].get_legend().get_texts()]
    assert labels == ["_train", "$ valid $", f"best round ({model.n_estimators_})"]
    np.testing.assert_equal(panels[1].lines[1].get_ydata(), model.evals_result_["$ valid $"]["loss"])
    held_out = stopped()
    np.testing.assert_equal(plot_history(held_out).lines[1].get_ydata(), held_out.validation_score_)
    with pytest.raises(ValueError, match="no history of 'auc'"):
        plot_history(model, metric="auc")
    with pytest.raises(TypeError, match="boosters"):
        plot_history(small(arraytree.RandomForestRegressor).fit(X, SCORE))
    plt.close("all")
