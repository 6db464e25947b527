// What every objective shares, in the arithmetic of cpu/gradients.py.

// The last four arrays are [outputs * count].
struct RowArrays {
    i64 count;
    i64 outputs;
    const f64* targets;
    i64 target_stride;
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
    const f64* parameters;
    const f64* baseline;
    const f64* leaf_values;
    i32 adding;  // `leaf_values` is not empty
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

INLINE bool is_sampled(const Sample& sample, i64 row) { return (i64)(mix(sample.key, row) >> 32) < sample.limit; }

INLINE f64 add_leaf_value(const RowArrays& rows, const GradientUpdate& update, i64 at) {
    f64 margin = rows.margins[at] + (update.adding ? update.leaf_values[rows.leaves[at]] : 0.0);
    if (update.keep && update.adding) rows.margins[at] = margin;
    return margin;
}

INLINE void weigh_gradient(const RowArrays& rows, i64 at, f64 weight, f64 gradient, f64 hessian) {
    rows.gradients[at] = weight * gradient;
    rows.hessians[at] = weight > 0.0 ? greater(weight * hessian, LEAST_HESSIAN) : 0.0;
}
