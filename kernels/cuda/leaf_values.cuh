// Leaf values, in the arithmetic of cpu/leaf_values.py. A whole block calls these.

INLINE f64 joined(i64 high, i64 low) { return (f64)high * power_of_two(-31) + (f64)low * power_of_two(-62); }

template <class Term> INLINE f64 sum_over(const OpenNode& node, Term term) {
    i64 high = 0, low = 0;
    EACH_ENTRY(i, node) {
        FixedSum part = halves(term(i));
        high += part.high, low += part.low;
    }
    high = across_block(high, Add());
    return joined(high, across_block(low, Add()));
}

INLINE f64 scaled_weight(const Targets& targets, const Entries& entries, i64 i, int exponent) {
    return greater(own_ldexp(entry_weight(targets, entries, i), -exponent), power_of_two(-62));
}

// Write a (class, weight) pair for each class that `tally` found.
template <bool SHARED>
INLINE void write_classes(const Targets& targets, const Entries& entries, const Scratch& scratch, const OpenNode& node,
                          int present, f64* values) {
    int exponent = node.weight_exponent;
    if (has_real_weights(targets)) {
        exponent = exponent_above(heaviest_row(targets, entries, node));
        EACH_ENTRY(i, node) {
            FixedSum part = halves(scaled_weight(targets, entries, i, exponent));
            u64* sums = scratch.class_sums + 2 * target_of(entries.statistics[i]);
            add_word<SHARED>(sums, part.high), add_word<SHARED>(sums + 1, part.low);
        }
        __syncthreads();
    }
    ROLLED for (int p = threadIdx.x; p < present; p += blockDim.x) {
        u64* sums = scratch.class_sums + 2 * scratch.present[p];
        f64 weight = has_real_weights(targets) ? joined(sums[0], sums[1]) : (f64)scratch.class_weights[p];
        values[2 * p] = (f64)scratch.present[p], values[2 * p + 1] = own_ldexp(weight, exponent);
        sums[0] = sums[1] = 0;
    }
}

struct Moments {
    f64 weight;
    f64 mean;
    f64 deviation;
};

INLINE Moments leaf_moments(const Targets& targets, const Entries& entries, const OpenNode& node) {
    f64 weight = heaviest_row(targets, entries, node), lowest, highest;
    target_range(targets, entries, node, lowest, highest);
    f64 mean = lowest, deviation = 0.0;
    if (node.stop - node.start > 1) {
        int weight_exponent = exponent_above(weight);
        auto weight_at = [&](i64 i) { return scaled_weight(targets, entries, i, weight_exponent); };
        f64 total = sum_over(node, weight_at);
        weight = own_ldexp(total, weight_exponent);
        if (highest > lowest) {
            int exponent = exponent_above(highest - lowest);
            f64 origin = own_ldexp(lowest, -exponent);
            auto above = [&](i64 i) { return own_ldexp((f64)targets.values[entries.rows[i]], -exponent) - origin; };
            f64 middle = sum_over(node, [&](i64 i) { return weight_at(i) * above(i); }) / total;
            auto square = [&](i64 i) { return weight_at(i) * ((above(i) - middle) * (above(i) - middle)); };
            f64 squares = sum_over(node, square);
            mean = greater(lowest, lesser(own_ldexp(origin + middle, exponent), highest));
            deviation = own_ldexp(sqrt(squares / total), exponent);
        }
    }
    return {weight, mean, deviation};
}

// The stage. `present` is the classes that `tally` has found in this node, or 0 if it has not run. Returns the size.
template <bool SHARED>
INLINE int leaf_value(const Targets& targets, const Entries& entries, const Scratch& scratch, const OpenNode& node,
                      int present, f64* values) {
    if (CLASSES) {
        if (!present) present = tally<SHARED>(targets, entries, scratch, node, Histogram{}, 0).present;
        write_classes<SHARED>(targets, entries, scratch, node, present, values);
        return present;
    }
    Moments leaf = leaf_moments(targets, entries, node);
    if (threadIdx.x == 0) values[0] = leaf.weight, values[1] = leaf.mean, values[2] = leaf.deviation;
    return 1;
}
