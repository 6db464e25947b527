"""Fitting and predicting on a Dask cluster. Only these files import Dask."""
