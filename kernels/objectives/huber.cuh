// The twin of huber.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 limit) {
    f64 residual = (target - baseline) - margin, clipped = greater(-limit, lesser(residual, limit));
    return {clipped * (residual - 0.5 * clipped), -clipped, 1.0};
}
