"""The packages that people use beside an estimator: Optuna, MLflow, MAPIE and scikit-learn's own tools."""

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from mapie.classification import SplitConformalClassifier
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor, SplitConformalRegressor
from samples import numeric, small
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arraytree import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    bin_table,
)

X, SCORE = numeric(1_500)
FRAME = pd.DataFrame(X, columns=list("abcde"), dtype=float).assign(
    town=np.array(["Aden", "Bonn", "Cork"])[np.arange(1_500) % 3],
    size=pd.Categorical(np.array(["S", "M", None])[np.arange(1_500) // 7 % 3]),
)
FRAME.loc[::11, "d"] = np.nan
Y = SCORE + 2 * (FRAME["town"] == "Bonn").to_numpy()
LABELS = np.where(Y > 1, "yes", "no")
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # MAPIE predicts a row of zeros
TRAIN, CALIBRATE, TEST = slice(500), slice(500, 1_000), slice(1_000, None)


def test_optuna_prunes_a_fit_on_a_binned_table():
    binned = bin_table(GradientBoostingRegressor(), FRAME[TRAIN], Y[TRAIN])

    def objective(trial):
        def report(round_number, model, _):
            trial.report(model.evals_result_["validation_0"]["r2"][-1], round_number)
            if trial.should_prune():
                raise optuna.TrialPruned

        model = small(GradientBoostingRegressor, 10, learning_rate=trial.suggest_float("rate", 1e-3, 1))
        model.fit(binned, binned.y, eval_set=[(FRAME[TEST], Y[TEST])], eval_metric="r2", monitor=report)
        return model.score(FRAME[TEST], Y[TEST])

    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(1, 3))
    for rate in (0.3, 0.001):
        study.enqueue_trial({"rate": rate})
    study.optimize(objective, 2)
    good, bad = study.trials
    assert good.value == pytest.approx(max(good.intermediate_values.values()))
    assert (bad.state, bad.last_step) == (optuna.trial.TrialState.PRUNED, 3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GradientBoostingClassifier, RandomForestClassifier])
@pytest.mark.parametrize("form", ["cloudpickle", "skops"])
def test_mlflow_logs_a_model_and_loads_it(kind, form, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn
    import skops.io

    frame = FRAME.astype({"size": object}).dropna(subset="size")  # a signature has no categorical type
    model = small(kind).fit(FRAME, LABELS)
    model.predict(FRAME.assign(town="Doha")[:3])  # which fills caches
    saving = {"serialization_format": form, "pip_requirements": []}
    if form == "skops":
        saving["skops_trusted_types"] = skops.io.get_untrusted_types(data=skops.io.dumps(model))
        assert not any("cpu" in name for name in saving["skops_trusted_types"])
    with mlflow.start_run() as run:
        mlflow.log_params(model.get_params())
        logged = mlflow.sklearn.log_model(model, name="model", input_example=frame.head(), **saving)
    assert mlflow.get_run(run.info.run_id).data.params["n_estimators"] == "4"
    loaded = mlflow.sklearn.load_model(logged.model_uri)
    np.testing.assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    np.testing.assert_array_equal(mlflow.pyfunc.load_model(logged.model_uri).predict(frame), model.predict(frame))


def covered(intervals):
    return np.mean((intervals[:, 0, 0] <= Y[TEST]) & (Y[TEST] <= intervals[:, 1, 0]))


@pytest.mark.parametrize("kind", [GradientBoostingRegressor, RandomForestRegressor])
@pytest.mark.parametrize("prefit", [False, True])
def test_mapie_gives_intervals_for_a_frame_with_categories(kind, prefit):
    model = small(kind, 20).fit(FRAME[TRAIN], Y[TRAIN]) if prefit else small(kind, 20)
    conformal = SplitConformalRegressor(model, confidence_level=0.9, prefit=prefit)
    if not prefit:
        conformal.fit(FRAME[TRAIN], Y[TRAIN])
    conformal.conformalize(FRAME[CALIBRATE], Y[CALIBRATE])
    assert covered(conformal.predict_interval(FRAME[TEST])[1]) == pytest.approx(0.9, abs=0.05)


def test_mapie_conformalises_by_folds_and_from_quantiles():
    by_folds = CrossConformalRegressor(small(RandomForestRegressor, 10), cv=3, random_state=0)
    by_folds.fit_conformalize(FRAME[:1_000], Y[:1_000])
    models = [small(GradientBoostingRegressor, 20, loss="quantile", alpha=alpha) for alpha in (0.05, 0.95, 0.5)]
    from_quantiles = ConformalizedQuantileRegressor([own.fit(FRAME[TRAIN], Y[TRAIN]) for own in models], prefit=True)
    from_quantiles.conformalize(FRAME[CALIBRATE], Y[CALIBRATE])
    for conformal in (by_folds, from_quantiles):
        assert covered(conformal.predict_interval(FRAME[TEST])[1]) == pytest.approx(0.9, abs=0.05)


def test_mapie_gives_sets_of_classes():
    labels = np.array(["low", "middle", "top"])[np.digitize(Y, [0, 1.5])]
    model = small(GradientBoostingClassifier, 20).fit(FRAME[TRAIN], labels[TRAIN])
    conformal = SplitConformalClassifier(model).conformalize(FRAME[CALIBRATE], labels[CALIBRATE])
    sets = conformal.predict_set(FRAME[TEST])[1][:, :, 0]
    assert sets[labels[TEST, None] == model.classes_].mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_mends_timid_probabilities(method, frozen):
    timid = small(GradientBoostingClassifier, 10, learning_rate=0.01).fit(FRAME[TRAIN], LABELS[TRAIN])
    calibrated = CalibratedClassifierCV(FrozenEstimator(timid) if frozen else timid, method=method, cv=2)
    calibrated.fit(FRAME[CALIBRATE], LABELS[CALIBRATE])
    errors = [np.mean((own.predict_proba(FRAME[TEST])[:, 1] - (Y[TEST] > 1)) ** 2) for own in (calibrated, timid)]
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize("kind", [GradientBoostingRegressor, RandomForestRegressor, GradientBoostingClassifier])
@pytest.mark.parametrize("column", ["c", "town"])
def test_partial_dependence_is_the_mean_prediction(kind, column):
    classifies = kind is GradientBoostingClassifier
    model = small(kind).fit(FRAME, LABELS if classifies else Y)
    found = partial_dependence(model, FRAME, [column], categorical_features=["town", "size"], grid_resolution=4)
    predict = (lambda rows: model.predict_proba(rows)[:, 1]) if classifies else model.predict
    expected = [predict(FRAME.assign(**{column: value})).mean() for value in found["grid_values"][0]]
    np.testing.assert_allclose(found["average"][0], expected)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.usefixtures("routing")
def test_weights_and_offsets_are_routed():
    y, given = np.exp(SCORE / 2) // 1, {"sample_weight": 1 + np.arange(1_500) % 3, "offset": X[:, 4] / 4}
    model = small(GradientBoostingRegressor, loss="poisson").set_predict_request(offset=True)
    model.set_fit_request(sample_weight=True, offset=True).set_score_request(sample_weight=True, offset=True)

    def rows(places):
        return {"X": X[places], "y": y[places]} | {name: values[places] for name, values in given.items()}

    expected = [model.fit(**rows(train)).score(**rows(test)) for train, test in KFold(2).split(X)]
    assert cross_val_score(model, X, y, cv=2, params=given).tolist() == expected
    pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model).fit(X, y, **given)
    np.testing.assert_allclose(pipeline.predict(X, offset=1.0), np.e * pipeline.predict(X, offset=0.0))


@pytest.mark.usefixtures("routing")
def test_queries_are_routed_through_a_search():
    y, qid = np.digitize(SCORE, [0, 1]), np.arange(1_500) // 10
    model = small(GradientBoostingRanker).set_fit_request(qid=True).set_score_request(qid=True)
    search = GridSearchCV(model, {"max_depth": [1, 4]}, cv=GroupKFold(2)).fit(X, y, qid=qid, groups=qid)
    model.set_params(**search.best_params_)
    folds = GroupKFold(2).split(X, y, qid)
    expected = [model.fit(X[a], y[a], qid=qid[a]).score(X[b], y[b], qid=qid[b]) for a, b in folds]
    assert search.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.usefixtures("routing")
def test_a_pipeline_transforms_the_validation_set():
    model = small(GradientBoostingClassifier, early_stopping=False).set_fit_request(X_val=True, y_val=True)
    pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
    pipeline.fit(100 * X[TRAIN], LABELS[TRAIN], X_val=100 * X[TEST], y_val=LABELS[TEST])
    expected = log_loss(LABELS[TEST], pipeline.predict_proba(100 * X[TEST]))
    assert model.evals_result_["validation_0"]["loss"][-1] == pytest.approx(expected)


def test_only_a_single_row_of_zeros_may_stand_for_text():
    model = small(RandomForestRegressor).fit(FRAME, Y)
    assert model.predict(np.zeros((1, 7))) == model.predict(np.array([[0.0] * 5 + [None] * 2]))
    for codes in (np.zeros((2, 7)), np.eye(1, 7)):
        with pytest.raises(ValueError, match="had text as its categories"):
            model.predict(codes)
