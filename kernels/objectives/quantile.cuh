// The twin of quantile.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 alpha) {
    f64 residual = (target - baseline) - margin;
    f64 slope = residual > 0.0 ? alpha : residual < 0.0 ? alpha - 1.0 : 0.0;
    return {slope * residual, -slope, 1.0};
}
