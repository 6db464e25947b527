// The twin of tweedie.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 power) {
    f64 raw = baseline + margin;
    f64 observed = target * own_exp((1.0 - power) * raw), expected = own_exp((2.0 - power) * raw);
    f64 loss = observed / (power - 1.0) + expected / (2.0 - power);
    return {loss, expected - observed, (power - 1.0) * observed + (2.0 - power) * expected};
}
