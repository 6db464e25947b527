"""Launch code for metrics.cu."""

import cupy

from ..arrays import to_device
from ..contract import Array, MetricRows
from .launch import blocks_for, module, upload


def metric_terms(rows: MetricRows, raw: Array) -> Array:
    terms = cupy.empty(raw.shape[1])
    module("metrics").launch(
        "fill_metric_terms", blocks_for(len(terms)), rows._asdict(), upload(raw), *raw.shape, terms
    )
    return to_device(terms, raw)
