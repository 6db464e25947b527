// The twin of gamma.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 parameter) {
    f64 raw = baseline + margin, ratio = target * own_exp(-raw);
    return {raw + ratio, 1.0 - ratio, ratio};
}
