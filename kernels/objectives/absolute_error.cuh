// The twin of absolute_error.py.
#include "../objectives/quantile.cuh"
