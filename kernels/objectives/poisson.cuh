// The twin of poisson.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 parameter) {
    f64 raw = baseline + margin, mean = own_exp(raw);
    return {mean - target * raw, mean - target, mean};
}
