// The twin of exponential.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 parameter) {
    f64 sign = target > 0.0 ? -1.0 : 1.0, loss = own_exp(sign * (baseline + margin));
    return {loss, sign * loss, loss};
}
