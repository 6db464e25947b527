"""A booster's `init` estimator, whose raw predictions it starts from."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ..data.binned import BinnedData
from ..kernels.arrays import as_cupy, to_host
from ..kernels.contract import Array
from ..kernels.objectives.objective import Link
from ..model.predict import invert_link
from .sources import as_stream, is_dask


def fit_init(init: Any, method: str, X: Any, y: Any, sample_weight: Any) -> Any:
    """A fitted copy. `method` is how it will be asked to predict."""
    name = type(init).__name__
    if is_dask(X) or as_stream(X) or isinstance(X, BinnedData):
        raise ValueError("an estimator for init needs X in memory; pass its raw predictions as offset instead")
    if not hasattr(init, method):
        raise ValueError(f"init must have the method {method}, which a {name} lacks")
    init = clone(init, safe=False)
    if sample_weight is None:
        init.fit(X, y)
    elif has_fit_parameter(init, "sample_weight"):
        init.fit(X, y, sample_weight=sample_weight)
    else:
        raise ValueError(
            f"init is a {name}, whose fit takes no sample_weight; pass its raw predictions as offset instead"
        )
    return init


def init_offsets(init: Any, link: Link, X: Any) -> Array:
    """Its raw predictions, on the host."""
    predicted = np.asarray(to_host(as_cupy(init.predict_proba(X) if link.classifies else init.predict(X))), np.float64)
    if not np.isfinite(predicted).all():
        raise ValueError(f"the {type(init).__name__} of init predicts NaN or infinity")
    return invert_link(link, predicted)
