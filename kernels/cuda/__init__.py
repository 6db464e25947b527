"""The CUDA back end: `backend.py` and the launch code, then one stage a .cu or .cuh file, named as in cpu/."""
