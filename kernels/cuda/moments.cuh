// A leaf's weight, mean and deviation, in the arithmetic of cpu/leaf_values.py.

INLINE f64 joined(i64 high, i64 low) { return (f64)high * power_of_two(-31) + (f64)low * power_of_two(-62); }

// The whole block calls it.
template <class Term> INLINE FixedSum sum_over(const OpenNode& node, Term term) {
    i64 high = 0, low = 0;
    EACH_ENTRY(i, node) {
        FixedSum part = halves(term(i));
        high += part.high, low += part.low;
    }
    high = across_block(high, Add());
    return {high, across_block(low, Add())};
}

INLINE f64 scaled_weight(const Targets& targets, const Entries& entries, i64 i, int exponent) {
    return greater(own_ldexp(entry_weight(targets, entries, i), -exponent), power_of_two(-62));
}

struct Moments {
    f64 weight;
    f64 mean;
    f64 deviation;
};

constexpr int WEIGHTS = 0, TARGETS = 1, SQUARES = 2;

// Of a node with these extremes. sum(which, term) gives the sum of term(i) over its entries. The terms of SQUARES
// depend on the other two sums.
template <class Sum>
INLINE Moments moments_of(const Targets& targets, const Entries& entries, i64 rows, f64 lowest, f64 highest, f64 weight,
                          Sum sum) {
    f64 mean = lowest, deviation = 0.0;
    if (rows > 1) {
        int weight_exponent = exponent_above(weight);
        auto weight_at = [&](i64 i) { return scaled_weight(targets, entries, i, weight_exponent); };
        f64 total = sum(WEIGHTS, weight_at);
        weight = own_ldexp(total, weight_exponent);
        if (highest > lowest) {
            int exponent = exponent_above(highest - lowest);
            f64 origin = own_ldexp(lowest, -exponent);
            auto above = [&](i64 i) { return own_ldexp((f64)targets.values[entries.rows[i]], -exponent) - origin; };
            f64 middle = sum(TARGETS, [&](i64 i) { return weight_at(i) * above(i); }) / total;
            auto square = [&](i64 i) { return weight_at(i) * ((above(i) - middle) * (above(i) - middle)); };
            f64 squares = sum(SQUARES, square);
            mean = greater(lowest, lesser(own_ldexp(origin + middle, exponent), highest));
            deviation = own_ldexp(sqrt(squares / total), exponent);
        }
    }
    return {weight, mean, deviation};
}

// Of a small node. The whole block calls it.
INLINE Moments leaf_moments(const Targets& targets, const Entries& entries, const OpenNode& node) {
    f64 heaviest = heaviest_row(targets, entries, node), lowest, highest;
    target_range(targets, entries, node, lowest, highest);
    return moments_of(targets, entries, node.stop - node.start, lowest, highest, heaviest, [&](int, auto term) {
        FixedSum sum = sum_over(node, term);
        return joined(sum.high, sum.low);
    });
}

INLINE f64 finished_sum(const MomentSums& sums, int which) {
    const u64* words = &sums.weight_high + 2 * which;
    return joined(words[0], words[1]);
}

template <class Sum>
INLINE Moments large_moments(const Targets& targets, const Entries& entries, const OpenNode& node,
                             const RawRange& range, Sum sum) {
    return moments_of(targets, entries, node.stop - node.start, number_of(~range.lowest), number_of(range.highest),
                      number_of(range.heaviest), sum);
}

// Of a large node that leaf_values.cu has summed.
INLINE Moments summed_moments(const Targets& targets, const Entries& entries, const OpenNode& node,
                              const MomentSums& sums) {
    auto sum = [&](int which, auto) { return finished_sum(sums, which); };
    return large_moments(targets, entries, node, sums.range, sum);
}

INLINE void write_moments(const Moments& leaf, f64* values) {
    values[0] = leaf.weight, values[1] = leaf.mean, values[2] = leaf.deviation;
}
