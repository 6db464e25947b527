"""`estimators_`: the trees of a forest or a booster as estimators, made when they are first asked for."""

import copy
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..model.ensemble import Ensemble
from .base import TreeModel
from .tree import SingleTree


class HasMembers(TreeModel):
    _member_template: SingleTree  # with the parameters of the fit

    def _make_template(self) -> SingleTree:
        raise NotImplementedError

    def _arranged(self, members: list[SingleTree]) -> Any:
        """As `estimators_` holds them."""
        return members

    def _check_members(self) -> None:
        raise NotImplementedError

    def _set_model(self, model: Ensemble, device: str) -> Self:
        self.__dict__.pop("estimators_", None)
        super()._set_model(model, device)
        self._member_template = self._make_template()
        return self

    def _set_grown_model(self, model: Ensemble, device: str, previous: Ensemble | None) -> None:
        """As in scikit-learn, the trees that a warm start keeps stay the same objects, with their own parameters."""
        earlier = copy.copy(self)
        self._set_model(model, device)
        if previous and (
            "estimators_" in vars(earlier) or repr(earlier._member_template) != repr(self._member_template)
        ):
            kept = min(len(earlier.estimators_), len(self.estimators_))
            self.estimators_[:kept] = earlier.estimators_[:kept]

    @cached_property
    def estimators_(self) -> Any:
        self._require_fitted()
        kind, parameters = type(self._member_template), self._member_template.get_params()
        members = [
            kind(**parameters | {"random_state": seed})._set_model(
                self._model.member(number, kind.__name__), self.device_
            )
            for number, seed in enumerate(self._model.seeds)
        ]
        return self._arranged(members)

    def _members(self) -> list[TreeModel]:
        members = self.estimators_
        return members.ravel().tolist() if isinstance(members, np.ndarray) else list(members)

    def _edited(self) -> Ensemble:
        if "estimators_" not in self.__dict__:
            return self._model
        members = self._members()
        # A tree that the user added may have no seed.
        seeds = [int(member.random_state) if isinstance(member.random_state, Integral) else 0 for member in members]
        return self._model.with_trees([member.tree_ for member in members], seeds, self._check_members)

    def _rename_columns(self, names: list[str] | None) -> None:
        super()._rename_columns(names)
        for member in self._members() if "estimators_" in self.__dict__ else ():
            member._model = replace(member._model, schema=self._schema)
