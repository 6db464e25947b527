// A booster's row statistics, in the arithmetic of cpu/gradient_statistics.py. A whole block calls each function
// that takes entries.

struct GradientSums {
    i64 hessians;
    i64 gradients;
    i64 squares;
};

INLINE void add_gradient(GradientSums& sums, u64 statistic) {
    i64 gradient = (i64)statistic >> 32;
    sums.hessians += weight_of(statistic);
    sums.gradients += gradient, sums.squares += gradient * gradient;
}

// This thread's share of the node's sums.
INLINE GradientSums own_gradients(const Entries& entries, const OpenNode& node) {
    GradientSums sums = {0, 0, 0};
    EACH_ENTRY(i, node) add_gradient(sums, entries.statistics[i]);
    return sums;
}

INLINE u64 rounded(const OpenNode& node, f64 gradient, f64 hessian, u32 row) {
    u64 word = mix(node.path, row);
    i64 high = (i64)(gradient * own_ldexp(1.0, 32 - node.target_exponent)) + (i64)(word >> 32);
    i64 low = (i64)(hessian * own_ldexp(1.0, 32 - node.weight_exponent)) + (i64)(word & LOW_HALF);
    high = greater<i64>(-MOST_GRADIENT, lesser<i64>(high >> 32, MOST_GRADIENT));
    return ((u64)high << 32) | (u64)greater(low >> 32, 1ll);
}

// From the largest of each.
INLINE bool gradients_are_precise(const SplitParams& params, i64 gradient, i64 hessian) {
    return gradient >= 1 << (GRADIENT_BITS >> 1) && hessian >= 1 << (params.hessian_bits >> 1);
}

INLINE void scale_gradients(const SplitParams& params, f64 gradient, f64 hessian, OpenNode& node) {
    node.target_exponent = exponent_above(gradient) - GRADIENT_BITS;
    node.weight_exponent = exponent_above(hessian) - params.hessian_bits;
}

// Most nodes show it at once, so it looks at ever longer chunks.
INLINE bool gradients_have_enough_precision(const SplitParams& params, const Entries& entries, const OpenNode& node) {
    int gradient = 0, hessian = 0;
    OpenNode chunk = node;
    for (i64 length = blockDim.x; chunk.start < node.stop; chunk.start = chunk.stop, length *= 8) {
        chunk.stop = lesser(chunk.start + length, node.stop);
        EACH_ENTRY(i, chunk) {
            int own = (int)target_of(entries.statistics[i]);
            gradient = greater(gradient, greater(own, -own));
            hessian = greater(hessian, (int)weight_of(entries.statistics[i]));
        }
        gradient = across_block(gradient, Max()), hessian = across_block(hessian, Max());
        if (gradients_are_precise(params, gradient, hessian)) return true;
    }
    return false;
}

// Quantise the node anew, unless it has no gradient at all. Returns whether it has.
INLINE bool requantise_gradients(const Targets& targets, const SplitParams& params, const Entries& entries,
                                 OpenNode& node) {
    const Target* gradients = targets.values + node.output * targets.rows;
    const Weight* hessians = targets.weights + node.output * targets.rows;
    f64 gradient = 0.0, hessian = 0.0;
    EACH_ENTRY(i, node) {
        gradient = greater(gradient, size_of((f64)gradients[entries.rows[i]]));
        hessian = greater(hessian, (f64)hessians[entries.rows[i]]);
    }
    gradient = across_block(gradient, Max()), hessian = across_block(hessian, Max());
    if (gradient < LEAST_HESSIAN) return false;
    scale_gradients(params, gradient, hessian, node);
    EACH_ENTRY(i, node) {
        u32 row = entries.rows[i];
        entries.statistics[i] = rounded(node, (f64)gradients[row], (f64)hessians[row], row);
    }
    __syncthreads();
    return true;
}
