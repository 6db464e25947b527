// A booster's losses, in the arithmetic of cpu/gradients.py.

// The last four arrays are [outputs * count].
struct RowArrays {
    i64 count;
    i64 outputs;
    const f64* targets;
    const f64* weights;
    i32 weighted;
    f64* margins;
    u32* leaves;
    f64* gradients;
    f64* hessians;
};

struct Sample {
    i64 key;
    i64 limit;
};

struct GradientUpdate {
    i32 loss;
    f64 parameter;
    const f64* baseline;
    const f64* steps;
    i32 stepping;  // `steps` is not empty
    i32 keep;
    Sample sample;
    Sample scored;
    i32 loss_exponent;
};

struct RowTerms {
    f64 loss;
    f64 gradient;
    f64 hessian;
};

INLINE RowTerms huber(f64 residual, f64 limit) {
    f64 near = greater(-limit, lesser(residual, limit));
    return {near * (residual - 0.5 * near), -near, 1.0};
}

INLINE RowTerms quantile(f64 residual, f64 share) {
    f64 slope = residual > 0.0 ? share : residual < 0.0 ? share - 1.0 : 0.0;
    return {slope * residual, -slope, 1.0};
}

INLINE RowTerms poisson(f64 target, f64 link) {
    f64 mean = own_exp(link);
    return {mean - target * link, mean - target, mean};
}

// `gamma` of cpu/gradients.py; the C library has taken that name.
INLINE RowTerms own_gamma(f64 target, f64 link) {
    f64 ratio = target * own_exp(-link);
    return {link + ratio, 1.0 - ratio, ratio};
}

INLINE RowTerms logistic(f64 target, f64 link) {
    f64 wrong = target > 0.0 ? -link : link, odds = own_exp(-size_of(link)), likely = 1.0 / (1.0 + odds);
    f64 error = wrong > 0.0 ? likely : odds * likely;
    return {own_log2(1.0 + odds) * LOG_2 + greater(wrong, 0.0), target > 0.0 ? -error : error, odds * likely * likely};
}

INLINE bool is_sampled(const Sample& sample, i64 row) { return (i64)(mix(sample.key, row) >> 32) < sample.limit; }

INLINE f64 step_margin(const RowArrays& rows, const GradientUpdate& move, i64 at) {
    f64 margin = rows.margins[at] + (move.stepping ? move.steps[rows.leaves[at]] : 0.0);
    if (move.keep && move.stepping) rows.margins[at] = margin;
    return margin;
}

INLINE void weigh_gradient(const RowArrays& rows, i64 at, f64 weight, f64 gradient, f64 hessian) {
    rows.gradients[at] = weight * gradient;
    rows.hessians[at] = weight > 0.0 ? greater(weight * hessian, LEAST_HESSIAN) : 0.0;
}

// Each of these two moves a row, writes its gradients with this weight, and returns its loss.
INLINE f64 single_loss(const RowArrays& rows, const GradientUpdate& move, i64 row, f64 weight) {
    f64 margin = step_margin(rows, move, row), target = rows.targets[row];
    f64 link = move.baseline[0] + margin, residual = (target - move.baseline[0]) - margin;
    RowTerms terms = move.loss == LOGISTIC   ? logistic(target, link)
                     : move.loss == POISSON  ? poisson(target, link)
                     : move.loss == GAMMA    ? own_gamma(target, link)
                     : move.loss == QUANTILE ? quantile(residual, move.parameter)
                                             : huber(residual, move.loss == HUBER ? move.parameter : infinity());
    weigh_gradient(rows, row, weight, terms.gradient, terms.hessian);
    return terms.loss;
}

INLINE f64 softmax_loss(const RowArrays& rows, const GradientUpdate& move, i64 row, f64 weight) {
    f64 highest = -infinity(), total = 0.0, own = 0.0, target = rows.targets[row];
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        rows.gradients[at] = move.baseline[output] + step_margin(rows, move, at);
        highest = greater(highest, rows.gradients[at]);
    }
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        f64 behind = highest - rows.gradients[at];
        total += rows.gradients[at] = own_exp(-behind);
        if (target == (f64)output) own = behind;
    }
    f64 share = 1.0 / total;
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        f64 chance = rows.gradients[at] * share;
        weigh_gradient(rows, at, weight, chance - (target == (f64)output ? 1.0 : 0.0), chance * (1.0 - chance));
    }
    return own_log2(total) * LOG_2 + own;
}
