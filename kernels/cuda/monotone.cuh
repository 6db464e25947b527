// Monotonic constraints, in the arithmetic of cpu/monotone.py.

// In a node's integer units.
struct Bounds {
    f64 low;
    f64 high;
};

INLINE int value_exponent(const OpenNode& node) { return node.target_exponent - (BOOSTED ? node.weight_exponent : 0); }

INLINE Bounds bounds_of(const OpenNode& node) {
    int exponent = value_exponent(node);
    f64 origin = own_ldexp(node.target_low, -exponent);
    return {own_ldexp(node.low, -exponent) - origin, own_ldexp(node.high, -exponent) - origin};
}

INLINE f64 real_value(const OpenNode& node, f64 value) {
    int exponent = value_exponent(node);
    return own_ldexp(own_ldexp(node.target_low, -exponent) + value, exponent);
}

// A side's step within the bounds. Its score goes to `score`.
INLINE f64 clipped_step(const Newton& newton, const Bounds& bounds, f64 gradient, f64 weight, f64& score) {
    weight += newton.l2;
    f64 step = greater(bounds.low, lesser(-shrunk(gradient, newton.l1) / weight, bounds.high));
    score = -(2.0 * (gradient * step + newton.l1 * size_of(step)) + weight * step * step);
    return step;
}

// The values of a cut's two sides. A booster's `score` becomes that of its clipped steps.
INLINE Sides evaluate_cut(const Newton& newton, const Bounds& bounds, f64 weight, const Sides& sums, const Sides& weights,
                       f64& score) {
    if (!BOOSTED) return {sums.left / weights.left, sums.right / weights.right};
    f64 left_score, right_score, whole;
    f64 left = clipped_step(newton, bounds, sums.left, weights.left, left_score);
    f64 right = clipped_step(newton, bounds, sums.right, weights.right, right_score);
    clipped_step(newton, bounds, newton.gradient, weight, whole);
    score = greater(left_score + right_score - whole, 0.0);
    return {left, right};
}

INLINE bool obeys(const Bounds& bounds, const Sides& values, int direction) {
    bool within = bounds.low <= lesser(values.left, values.right) && greater(values.left, values.right) <= bounds.high;
    return direction == 0 || (within && (values.right - values.left) * direction >= 0.0);
}
