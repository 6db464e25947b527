"""From a model file to the estimator that saved it."""

import os

from ..model.model_file import SavedModel, read_model
from . import forest, gradient_boosting, hist_boosting, quantile_forest, quinlan, ranker, tree
from .allowed import check_parameters
from .base import TreeModel

ESTIMATORS: dict[str, type[TreeModel]] = {
    kind.__name__: kind
    for kind in (
        tree.DecisionTreeClassifier,
        tree.DecisionTreeRegressor,
        tree.ExtraTreeClassifier,
        tree.ExtraTreeRegressor,
        quinlan.ID3Classifier,
        quinlan.C45Classifier,
        forest.RandomForestClassifier,
        forest.RandomForestRegressor,
        forest.ExtraTreesClassifier,
        forest.ExtraTreesRegressor,
        quantile_forest.RandomForestQuantileRegressor,
        quantile_forest.ExtraTreesQuantileRegressor,
        ranker.GradientBoostingRanker,
        gradient_boosting.GradientBoostingClassifier,
        gradient_boosting.GradientBoostingRegressor,
        hist_boosting.HistGradientBoostingClassifier,
        hist_boosting.HistGradientBoostingRegressor,
    )
}


def _restore(saved: SavedModel) -> TreeModel:
    kind, model = ESTIMATORS[saved.estimator], saved.model
    check_parameters(saved.parameters, saved.estimator, kind._allowed)
    check_parameters(model.recipe, saved.estimator)
    expected = kind._kind, kind._classification, issubclass(kind, quantile_forest.QuantileForest)
    if expected != (model.kind, model.classes is not None, model.training_leaves is not None):
        raise ValueError(f"it does not hold the model of a {saved.estimator}")
    estimator = kind(**saved.parameters)._set_model(model, "cpu")
    estimator._restore(saved.arrays)
    return estimator


def load(path: str | os.PathLike[str]) -> TreeModel:
    """Read a model from the file that its `save` method wrote.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted estimator, of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, of a later version, or not a model file.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.save("model.arraytree")
    >>> arraytree.load("model.arraytree").predict([[4]]).tolist()
    ['yes']
    """
    return read_model(path, _restore)
