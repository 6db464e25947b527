// The twin of squared_error.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 parameter) {
    f64 residual = (target - baseline) - margin;
    return {residual * (residual - 0.5 * residual), -residual, 1.0};
}
