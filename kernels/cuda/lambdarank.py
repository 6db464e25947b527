"""Launch code for lambdarank.cu."""

import cupy
import numpy as np

from ..arrays import to_device
from ..contract import Array, Queries
from .launch import module, upload
from .source import BLOCK_THREADS, WARP


def lambda_terms(queries: Queries, scores: Array) -> Array:
    rows, count = len(scores), len(queries.loss_scales)
    ranked = {name: cupy.empty(rows) for name in ("scores", "odds", "gains", "pulls")}
    terms, threads = cupy.empty((3, rows)), min(WARP * -(-rows // (count * WARP)), BLOCK_THREADS)
    arguments = queries._asdict(), upload(scores), ranked | {"keys": cupy.empty(rows, np.int64)}, rows, terms
    module("lambdarank").launch("fill_terms", count, *arguments, threads=threads)
    return to_device(terms, scores)
