"""The names that `arraytree` offers."""

from .data.binned import BinnedData
from .estimators.base import TreeModel
from .estimators.binning import bin_table
from .estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .estimators.hist_boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from .estimators.loading import load
from .estimators.permutation_importance import oob_permutation_importance
from .estimators.quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor
from .estimators.quinlan import C45Classifier, ID3Classifier
from .estimators.ranker import GradientBoostingRanker
from .estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from .explain.graphviz import export_graphviz
from .explain.history import plot_history
from .explain.plot import plot_importances, plot_tree
from .explain.scores import split_scores
from .explain.shapley import shap_values
from .explain.shapley_explanation import shap_explanation
from .explain.shapley_interactions import shap_interaction_values
from .explain.text import export_rules, export_text
from .export.encoding import encode
from .export.json_text import to_json
from .export.onnx_columns import onnx_inputs
from .export.onnx_model import to_onnx
from .export.sql_query import to_sql
from .export.treelite_model import to_treelite
from .model.model_file import ModelFileError
from .model.tree import Tree
from .pickling import unpickle
from .reference.docstrings import complete_docstrings

__all__ = [
    "BinnedData",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesQuantileRegressor",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "ID3Classifier",
    "ModelFileError",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "Tree",
    "bin_table",
    "encode",
    "export_graphviz",
    "export_rules",
    "export_text",
    "load",
    "onnx_inputs",
    "oob_permutation_importance",
    "plot_history",
    "plot_importances",
    "plot_tree",
    "shap_explanation",
    "shap_interaction_values",
    "shap_values",
    "split_scores",
    "to_json",
    "to_onnx",
    "to_sql",
    "to_treelite",
    "unpickle",
]

# Pickles name these by their public place, so that the modules behind it can move.
for _name in __all__:
    globals()[_name].__module__ = __package__

ESTIMATORS = [
    own for own in map(globals().__getitem__, __all__) if isinstance(own, type) and issubclass(own, TreeModel)
]
complete_docstrings(ESTIMATORS)
