"""Numba code that runs on the host for every back end, over bin edges and finished nodes."""
