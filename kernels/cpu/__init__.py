"""The numba back end: `backend.py`, then one stage a file."""
