"""scikit-learn's class for each of ours."""

import sklearn.ensemble
import sklearn.tree
from samples import TREES


def peer_of(kind):
    return getattr(sklearn.tree if kind in TREES else sklearn.ensemble, kind.__name__)
