"""Which columns `arraytree fit` used besides the features. The model file keeps their names for `arraytree score`."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open

from ..estimators.base import TreeModel
from ..model.model_file import ModelFileError, write_model
from .labelled_data import ColumnRoles

ARRAY = "column_roles"  # JSON in UTF-8. `load` ignores it


class SavedRoles(NamedTuple):
    targets: list[str]
    weights: list[str]  # one name or none
    offsets: list[str]
    queries: list[str]  # one name or none
    formats: dict[str, dict[str, str]]  # how the training file wrote these columns, if it was CSV


def save_with_roles(estimator: TreeModel, roles: ColumnRoles, path: Path) -> None:
    names = roles.targets, [roles.weight] if roles.weight else [], roles.offsets, [roles.qid] if roles.qid else []
    formats = {name: roles.formats[name] for own in names for name in own if name in roles.formats}
    text = json.dumps(SavedRoles(*names, formats)._asdict(), sort_keys=True)
    saved = estimator._saved_model()
    write_model(path, saved._replace(arrays=saved.arrays | {ARRAY: np.frombuffer(text.encode(), np.uint8)}))


def read_roles(path: Path) -> SavedRoles:
    """Of a file that `load` has accepted. A model that was saved in Python names no column."""
    with safe_open(path, framework="np") as file:
        if ARRAY not in file.keys():  # noqa: SIM118 (not a dict)
            return SavedRoles([], [], [], [], {})
        text = file.get_tensor(ARRAY).tobytes()
    try:
        roles = SavedRoles(**json.loads(text))
        texts = [name for own in roles[:-1] for name in own]
        texts += [value for own in roles.formats.values() for value in own.values()]
        if all(isinstance(value, str) for value in texts):
            return roles
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise ModelFileError(f"{path} is damaged: its array {ARRAY!r} is malformed")
