"""A loss that the user gives as a function `(y, raw) -> (gradient, hessian)`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..kernels.arrays import as_cupy, device_of, on_device, to_device
from ..kernels.contract import Array, Backend


class CustomTerms:
    """The function gives no loss, so each row's is integrated from its derivatives, and starts at 0.

    The trapezoid rule with its correction by the hessians is exact for a loss of degree four in one output.
    """

    def __init__(self, function: Callable[..., Any], like: Any, dataset: Dataset, _held_out: Array, _: Backend) -> None:
        """The function gets its arrays where `like` lies."""
        self.function, self.y = function, to_device(dataset.targets, like)
        self.last: tuple[Array, Array, Array, Array] | None = None  # raw predictions, gradients, hessians and losses

    def _checked(self, values: Any, name: str, raw: Array) -> Array:
        """As [outputs, rows]."""
        values = as_cupy(values)
        values = to_device(values if on_device(values) else np.asarray(values), self.y)
        if values.shape != raw.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"the loss function must return a {name} of numbers with the shape of raw, {raw.shape}, but it has "
                f"the shape {values.shape} and the type {values.dtype}"
            )
        values = values.astype(np.float64).reshape(len(raw), -1)
        wrong = ~np.isfinite(values) | ((values < 0) & (name == "hessian"))
        if wrong.any():
            row, output = divmod(int(wrong.argmax()), values.shape[1])
            value, at = float(values[row, output]), float(raw.reshape(values.shape)[row, output])
            problem = "a negative hessian" if np.isfinite(value) else f"a {name} that is NaN or infinite"
            advice = "; clip it at 0" if np.isfinite(value) else ""
            raise ValueError(
                f"the loss function returned {problem} ({value:g}) for row {row}, where raw is {at:g}{advice}"
            )
        return values.T

    def __call__(self, raw: Array) -> Array:
        with device_of(self.y):
            raw = to_device(raw, self.y)
            given = raw[0].copy() if len(raw) == 1 else raw.T.copy()  # copies, which the function may change
            found = self.function(self.y.copy(), given.copy())
            if not isinstance(found, tuple | list) or len(found) != 2:
                raise ValueError(f"the loss function must return (gradient, hessian), not a {type(found).__name__}")
            gradients, hessians = self._checked(found[0], "gradient", given), self._checked(found[1], "hessian", given)
            losses = np.zeros_like(raw[0])
            if self.last:
                step, (_, old_gradients, old_hessians, losses) = raw - self.last[0], self.last
                losses = sum(step * ((old_gradients + gradients) / 2 + step * (old_hessians - hessians) / 12), losses)
            self.last = raw, gradients, hessians, losses
            return np.concatenate([gradients, hessians, losses[None]])
