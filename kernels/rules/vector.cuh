// The twin of vector.py. The block's scratch has the lows, then the totals. A warp's has two sets of slots for each bin:
// the bin's sums, and those of the left side of the cut after the bin that is there in the order being cut.
#include "../rules/poisson.cuh"

struct Vector {
    i32 entropy;
    i32 discount_subsets;
    const f64* targets;
    i32 outputs;
    i32 slots;
    i32 exponent;
    i32 classes;
    i32 poisson;
};

struct VectorStats : NodeStats {
    int scaling;
};

// Write each target's lowest value in the node to `lows`. Returns the widest range, and the highest value of all.
INLINE f64 find_ranges(const f64* targets, int outputs, const Entries& entries, const OpenNode& node, f64* lows,
                       f64& highest) {
    f64 widest = 0.0;
    highest = 0.0;
    ROLLED for (int output = 0; output < outputs; output++) {
        f64 low = infinity(), high = -infinity();
        EACH_ENTRY(i, node) {
            f64 value = targets[(i64)entries.rows[i] * outputs + output];
            low = lesser(low, value), high = greater(high, value);
        }
        low = across_block(low, Min()), high = across_block(high, Max());
        widest = greater(widest, high - low), highest = greater(highest, high);
        if (threadIdx.x == 0) lows[output] = low;
    }
    __syncthreads();
    return widest;
}

INLINE u64* totals_in(const Vector& rule, const Scratch& scratch) { return (u64*)scratch.rule_scratch + rule.outputs; }

INLINE u64* slots_of(const Vector& rule, const Scratch& scratch, int bin, int set) {
    return scratch.by_bin + (2ll * bin + set) * rule.slots;
}

// Neighbouring lanes start at different targets, so that their atomics do not meet.
INLINE void add_terms(const Vector& rule, const Splitter& splitter, const VectorStats& stats, i64 i, u64* sums) {
    const f64* own = rule.targets + (i64)splitter.entries.rows[i] * rule.outputs;
    f64 weight = (f64)weight_of(splitter.entries.statistics[i]), factor = own_ldexp(1.0, stats.scaling);
    ROLLED for (int turn = 0; turn < rule.outputs; turn++) {
        int output = (turn + lane_number()) % rule.outputs;
        f64 value = rule.classes ? 1.0 : own[output] - (rule.poisson ? 0.0 : splitter.scratch.rule_scratch[output]);
        atomicAdd(sums + (rule.classes ? (int)own[output] : output), (u64)ceil(weight * (value * factor)));
    }
}

template <bool SHARED>
INLINE VectorStats node_stats(const Vector& rule, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    VectorStats stats = {target_stats<SHARED>(splitter, state, worth_splitting), 0};
    u64* totals = totals_in(rule, splitter.scratch);
    ROLLED for (int slot = threadIdx.x; slot < rule.slots; slot += blockDim.x) totals[slot] = 0;
    f64 highest;
    f64 widest = find_ranges(rule.targets, rule.outputs, splitter.entries, state.node, splitter.scratch.rule_scratch, highest);
    worth_splitting = widest > 0.0;
    if (!worth_splitting) return stats;
    int room = SUM_BITS - exponent_above((f64)stats.totals.weight);
    stats.scaling = rule.classes ? lesser(room, 0) : lesser(room - exponent_above(rule.poisson ? highest : widest), MOST_SCALING);
    EACH_ENTRY(i, state.node) add_terms(rule, splitter, stats, i, totals);
    __syncthreads();
    return stats;
}

INLINE f64 split_gain(const Vector& rule, const SplitParams& params, const VectorStats& stats, const OpenNode& node,
                      const Split& split) {
    bool squares = !rule.entropy && !rule.poisson;
    f64 drop = squares ? split.score / (f64)stats.totals.weight : split.score * (rule.poisson ? LOG_2 : 1.0);
    int exponent = (1 + squares) * (rule.exponent - stats.scaling) + node.weight_exponent - params.gain_exponent;
    return own_ldexp(drop / (f64)rule.outputs, exponent);
}

INLINE void prepare_cuts(const Vector& rule, const Scratch& scratch, const VectorStats&, const Cuts& cuts) {
    __syncwarp();
    ROLLED for (int slot = lane_number(); slot < rule.slots; slot += WARP) {
        u64 left = 0;
        ROLLED for (int j = cuts.begin; j <= cuts.last; j++) {
            left += slots_of(rule, scratch, bin_in_order(scratch, cuts, j), 0)[slot];
            slots_of(rule, scratch, j, 1)[slot] = left;
        }
    }
    __syncwarp();
}

INLINE f64 entropy_of(const Vector& rule, const Scratch& scratch, const VectorStats& stats, f64 weight) {
    return (f64)rule.outputs * entropy_term(scratch, (i64)(weight * own_ldexp(1.0, stats.scaling)));
}

INLINE f64 unsplit_score(const Vector& rule, const Scratch& scratch, const VectorStats& stats) {
    if (!rule.entropy) return 0.0;
    f64 whole = entropy_of(rule, scratch, stats, (f64)stats.totals.weight);
    ROLLED for (int slot = 0; slot < rule.slots; slot++) whole -= entropy_term(scratch, totals_in(rule, scratch)[slot]);
    return whole;
}

template <class SumTargets, class ClassSum>
INLINE f64 score_cut(const Vector& rule, const Scratch& scratch, const VectorStats& stats, f64 whole, int j, i64,
                     const Sides& weights, SumTargets, ClassSum) {
    const u64 *lefts = slots_of(rule, scratch, j, 1), *totals = totals_in(rule, scratch);
    f64 score = 0.0;
    if (rule.entropy) score = entropy_of(rule, scratch, stats, weights.left) + entropy_of(rule, scratch, stats, weights.right);
    ROLLED for (int slot = 0; slot < rule.slots; slot++) {
        i64 left = lefts[slot], right = totals[slot] - lefts[slot];
        if (rule.entropy) {
            score -= entropy_term(scratch, left) + entropy_term(scratch, right);
        } else if (rule.poisson) {
            if (!left || !right) return NO_SCORE;
            score += poisson_gain({(f64)left, (f64)right}, weights);
        } else {
            f64 difference = (f64)left * weights.right - (f64)right * weights.left;
            score += difference * difference;
        }
    }
    if (rule.entropy) return greater(whole - score, 0.0);
    return rule.poisson ? score : score / (weights.left * weights.right);
}

INLINE int category_orders(const Vector& rule, const VectorStats&) { return rule.slots; }

INLINE i64 category_key(const Vector& rule, const Histogram& histogram, const Scratch& scratch, const VectorStats& stats,
                        int which, int bin) {
    f64 weight = (f64)read_bin(histogram, scratch, stats.present, bin).weight;
    return bits_of((f64)slots_of(rule, scratch, bin, 0)[which] / weight);
}

INLINE void search_column(const Vector& rule, const Splitter& splitter, const Histogram& histogram,
                          const VectorStats& stats, const OpenNode& node, const Column& column, Split& best) {
    const Scratch& scratch = splitter.scratch;
    ROLLED for (int j = lane_number(); j < column.occupied; j += WARP) {
        ROLLED for (int slot = 0; slot < rule.slots; slot++) slots_of(rule, scratch, scratch.occupied[j], 0)[slot] = 0;
    }
    __syncwarp();
    ROLLED for (i64 i = node.start + lane_number(); i < node.stop; i += WARP) {
        int bin = bin_of(splitter.table, splitter.entries.rows[i], column.number);
        add_terms(rule, splitter, stats, i, slots_of(rule, scratch, bin, 0));
    }
    __syncwarp();
    best_cut(rule, splitter.table, splitter.params, histogram, scratch, stats, column, best);
}
