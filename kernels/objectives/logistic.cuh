// The twin of logistic.py.

INLINE RowTerms row_terms(f64 target, f64 baseline, f64 margin, f64 parameter) {
    f64 raw = baseline + margin, wrong = target > 0.0 ? -raw : raw;
    f64 odds = own_exp(-size_of(raw)), likely = 1.0 / (1.0 + odds), error = wrong > 0.0 ? likely : odds * likely;
    return {own_log2(1.0 + odds) * LOG_2 + greater(wrong, 0.0), target > 0.0 ? -error : error, odds * likely * likely};
}
