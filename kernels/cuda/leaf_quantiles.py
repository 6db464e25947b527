"""Launch code for leaf_quantiles.cu."""

import cupy

from ..arrays import to_device
from ..contract import Array, LeafSamples
from .launch import blocks_for, module, upload


def leaf_quantiles(samples: LeafSamples, leaves: Array, masses: Array) -> Array:
    quantiles = cupy.empty((len(leaves), len(masses)))
    sizes = {"weighted": len(samples.cumulative) > 0, "trees": len(samples.roots), "rows": len(samples.targets)}
    arguments = samples._asdict() | sizes, upload(leaves), len(leaves), upload(masses), len(masses), quantiles
    module("leaf_quantiles").launch("fill_quantiles", blocks_for(quantiles.size), *arguments)
    return to_device(quantiles, leaves)
