// Targets and weights as integers: making an entry's statistic, and quantising a small node anew.
// A whole block calls each function that takes a node, and every thread holds its own copy of the node.

#define EACH_ENTRY(i, node) ROLLED for (i64 i = (node).start + threadIdx.x; i < (node).stop; i += blockDim.x)

// Sums over a node or a part of it. Its weighted targets add up to high * 2^32 + low.
struct Totals {
    i64 rows;
    i64 weight;
    i64 high;
    i64 low;
};

INLINE u32 weight_of(u64 statistic) { return (u32)statistic; }
INLINE u32 target_of(u64 statistic) { return (u32)(statistic >> 32); }

INLINE u64 fixed_target(f64 value, f64 low, int exponent) {
    return lesser((u64)(own_ldexp(value, -exponent) - own_ldexp(low, -exponent) + 0.5), LOW_HALF);
}

INLINE u64 fixed_weight(f64 weight, int exponent) {
    return greater(1ull, lesser((u64)(own_ldexp(weight, -exponent) + 0.5), LOW_HALF));
}

INLINE Totals totals_of(u64 statistic) {
    if (BOOSTED) return {1, weight_of(statistic), 0, (i64)statistic >> 32};
    u64 product = (u64)weight_of(statistic) * target_of(statistic);
    if (REAL_WEIGHTS) return {1, weight_of(statistic), (i64)(product >> 32), (i64)(product & LOW_HALF)};
    return {1, weight_of(statistic), 0, (i64)product};
}

INLINE bool has_real_weights(const Targets& targets) { return REAL_WEIGHTS && targets.weighted; }

INLINE void target_range(const Targets& targets, const Entries& entries, const OpenNode& node, f64& low, f64& high) {
    low = infinity(), high = -infinity();
    EACH_ENTRY(i, node) {
        f64 value = (f64)targets.values[entries.rows[i]];
        low = lesser(low, value), high = greater(high, value);
    }
    low = across_block(low, Min()), high = across_block(high, Max());
}

INLINE f64 entry_weight(const Targets& targets, const Entries& entries, i64 i) {
    return has_real_weights(targets) ? (f64)targets.weights[entries.rows[i]] : (f64)weight_of(entries.statistics[i]);
}

INLINE f64 heaviest_row(const Targets& targets, const Entries& entries, const OpenNode& node) {
    f64 heaviest = 0.0;
    EACH_ENTRY(i, node) heaviest = greater(heaviest, entry_weight(targets, entries, i));
    return across_block(heaviest, Max());
}

// Whether the node's integer targets span LEAST_SPAN, or its weights reach it. Most show that at once,
// so it looks at ever longer chunks.
template <bool TARGETS> INLINE bool has_enough_precision(const Entries& entries, const OpenNode& node) {
    u32 least = TARGETS ? (u32)LOW_HALF : 0, most = 0;
    OpenNode chunk = node;
    for (i64 length = blockDim.x; chunk.start < node.stop; chunk.start = chunk.stop, length *= 8) {
        chunk.stop = lesser(chunk.start + length, node.stop);
        EACH_ENTRY(i, chunk) {
            u32 value = TARGETS ? target_of(entries.statistics[i]) : weight_of(entries.statistics[i]);
            least = lesser(least, value), most = greater(most, value);
        }
        if (TARGETS) least = across_block(least, Min());
        most = across_block(most, Max());
        if (most - least >= LEAST_SPAN) return true;
    }
    return false;
}

INLINE void scale_weights(f64 heaviest, OpenNode& node) { node.weight_exponent = exponent_above(heaviest) - PRECISION; }

INLINE void scale_targets(f64 low, f64 high, OpenNode& node) {
    node.target_low = low, node.target_exponent = exponent_above(high - low) - PRECISION;
}

INLINE bool requantise_weights(const Targets& targets, const Entries& entries, OpenNode& node) {
    if (has_enough_precision<false>(entries, node)) return false;
    scale_weights(heaviest_row(targets, entries, node), node);
    EACH_ENTRY(i, node) {
        u64 weight = fixed_weight((f64)targets.weights[entries.rows[i]], node.weight_exponent);
        entries.statistics[i] = (entries.statistics[i] & ~LOW_HALF) | weight;
    }
    __syncthreads();
    return true;
}

// Returns whether the targets differ at all.
INLINE bool requantise_targets(const Targets& targets, const Entries& entries, OpenNode& node, bool& requantised) {
    if (has_enough_precision<true>(entries, node)) return true;
    f64 low, high;
    target_range(targets, entries, node, low, high);
    if (low == high) return false;
    scale_targets(low, high, node);
    EACH_ENTRY(i, node) {
        u64 target = fixed_target((f64)targets.values[entries.rows[i]], low, node.target_exponent);
        entries.statistics[i] = (target << 32) | weight_of(entries.statistics[i]);
    }
    __syncthreads();
    requantised = true;
    return true;
}
