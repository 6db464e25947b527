"""Fast, reproducible decision trees and forests for large tables."""

from importlib.util import find_spec as _find_spec

if _find_spec(f"{__name__}.kernels") is None:
    raise ImportError(
        "arraytree was imported from its source folder, where its kernels are not installed. "
        "Start Python in another folder, or run `pip install -e .` here."
    )

from .estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from .export.model_file import ModelFileError, load
from .trees.tree import Tree

__version__ = "0.1.0"

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ModelFileError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Tree",
    "load",
]
