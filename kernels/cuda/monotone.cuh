// Monotonic constraints, in the arithmetic of cpu/monotone.py.

// In a node's integer units.
struct Bounds {
    f64 low;
    f64 high;
};

struct Sides {
    f64 left;
    f64 right;
};

INLINE Bounds bounds_of(const OpenNode& node, int exponent) {
    f64 origin = own_ldexp(node.target_low, -exponent);
    return {own_ldexp(node.low, -exponent) - origin, own_ldexp(node.high, -exponent) - origin};
}

INLINE f64 real_value(const OpenNode& node, int exponent, f64 value) {
    return own_ldexp(own_ldexp(node.target_low, -exponent) + value, exponent);
}

INLINE bool obeys(const Bounds& bounds, const Sides& values, int direction) {
    bool within = bounds.low <= lesser(values.left, values.right) && greater(values.left, values.right) <= bounds.high;
    return direction == 0 || (within && (values.right - values.left) * direction >= 0.0);
}
