// A small leaf's values, in the arithmetic of cpu/leaf_values.py. A whole block calls these.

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

// The stage. `present` is the classes that `tally` has found in this node, or 0 if it has not run.
template <bool SHARED>
INLINE void leaf_value(const Targets& targets, const Entries& entries, const Scratch& scratch, const OpenNode& node,
                       int present, const LevelLeaves& leaves, u32& start, int& size) {
    if (CLASSES && !present) present = tally<SHARED>(targets, entries, scratch, node, Histogram{}, 0).present;
    size = CLASSES ? present : 1;
    start = threadIdx.x == 0 ? (u32)atomicAdd(leaves.value_count, (u64)(CLASSES ? 2 * present : 3)) : 0;
    if (CLASSES) {
        start = across_block(start, Max());
        write_classes<SHARED>(targets, entries, scratch, node, present, leaves.values + start);
        return;
    }
    Moments leaf = leaf_moments(targets, entries, node);
    if (threadIdx.x == 0) write_moments(leaf, leaves.values + start);
}
