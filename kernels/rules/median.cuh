// The twin of median.py. The block sorts its node's rows by each target, and then each lane takes one cut through them.
//
// A row of weight w, after rows of weight c on a side of weight W, adds t * (|2(c + w) - W| - |2c - W|) / 2 to that
// side's error: the part of its weight that lies above the median less the part below, times its target t.
#include "../rules/vector.cuh"

struct Median {
    i32 entropy;
    i32 discount_subsets;
    const f64* targets;
    const i32* ranks;
    i32 outputs;
    i32 exponent;
};

struct MedianStats : NodeStats {
    int shift;
    int scaling;
};

// What a warp notes for each bin: the bin's weight, its position in the order being cut, the score of the cut after the
// bin that is there in that order, and for each target the sum of its weighted ranks.
constexpr int BIN_WEIGHT = 0, BIN_POSITION = 1, CUT_SCORE = 2, RANK_SUMS = 3;

INLINE u64* notes_of(const Median& rule, const Scratch& scratch, int bin) {
    return scratch.by_bin + (i64)bin * (RANK_SUMS + rule.outputs);
}

// A key is a row's rank above its place among the node's entries.
INLINE u64* keys_of(const Median& rule, const Scratch& scratch, const OpenNode& node, int output) {
    return scratch.by_entry + node.start * rule.outputs + output * (node.stop - node.start);
}

INLINE i64 small_weight(const Entries& entries, const MedianStats& stats, i64 i) {
    return greater<i64>(weight_of(entries.statistics[i]) >> stats.shift, 1);
}

// A bitonic network in which every comparison ascends, so that those with a place past the end can be left out.
INLINE void sort_keys(u64* keys, i64 count) {
    __syncthreads();
    ROLLED for (i64 run = 2; run < 2 * count; run *= 2) {
        ROLLED for (i64 distance = run / 2; distance; distance /= 2) {
            ROLLED for (i64 i = threadIdx.x; i < count; i += blockDim.x) {
                i64 other = i ^ (2 * distance == run ? run - 1 : distance);
                if (other < i || other >= count) continue;
                u64 a = keys[i], b = keys[other];
                if (a > b) keys[i] = b, keys[other] = a;
            }
            __syncthreads();
        }
    }
}

template <bool SHARED>
INLINE MedianStats node_stats(const Median& rule, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    MedianStats stats = {target_stats<SHARED>(splitter, state, worth_splitting), 0, 0};
    const OpenNode& node = state.node;
    f64 highest;
    f64 widest = find_ranges(rule.targets, rule.outputs, splitter.entries, node, splitter.scratch.rule_scratch, highest);
    worth_splitting = widest > 0.0;
    if (!worth_splitting) return stats;
    i64 count = node.stop - node.start;
    stats.shift = greater(exponent_above((f64)stats.totals.weight) - WEIGHT_BITS, 0);
    int bits = lesser(ERROR_BITS - exponent_above((f64)((stats.totals.weight >> stats.shift) + count)), TARGET_BITS);
    stats.scaling = lesser(bits - exponent_above(widest), MOST_SCALING);
    ROLLED for (int output = 0; output < rule.outputs; output++) {
        u64* keys = keys_of(rule, splitter.scratch, node, output);
        EACH_ENTRY(i, node) {
            u64 rank = rule.ranks[(i64)splitter.entries.rows[i] * rule.outputs + output];
            keys[i - node.start] = rank << 32 | (u64)(i - node.start);
        }
        sort_keys(keys, count);
    }
    return stats;
}

INLINE f64 split_gain(const Median& rule, const SplitParams& params, const MedianStats& stats, const OpenNode& node,
                      const Split& split) {
    int exponent = rule.exponent + stats.shift - stats.scaling + node.weight_exponent - params.gain_exponent;
    return own_ldexp(split.score / (f64)rule.outputs, exponent);
}

// One column of a node, with all that scoring its cuts reads.
struct MedianColumn : MedianStats {
    const Splitter& splitter;
    const OpenNode& node;
    const Column& column;
};

// Twice what a row of this weight adds to an error, over its target. `balance` is 2c - W.
INLINE i64 pass_row(i64& balance, i64 weight) {
    i64 before = greater(balance, -balance);
    balance += 2 * weight;
    return greater(balance, -balance) - before;
}

// For the cut after position j. The lanes load 32 rows between them, and then each goes through all of those.
INLINE i64 drop_in_error(const Median& rule, const MedianColumn& own, int output, int j, i64 left_weight, i64 weight) {
    const auto& [table, targets, params, entries, pool, scratch] = own.splitter;
    const u64* keys = keys_of(rule, scratch, own.node, output);
    i64 count = own.totals.rows, whole = -weight, left = -left_weight, right = left_weight - weight, twice = 0;
    ROLLED for (i64 first = 0; first < count; first += WARP) {
        i64 i = own.node.start + (i64)(keys[lesser(first + lane_number(), count - 1)] & LOW_HALF), row = entries.rows[i];
        f64 above = rule.targets[row * rule.outputs + output] - scratch.rule_scratch[output];
        i64 target = (i64)(above * own_ldexp(1.0, own.scaling) + 0.5);
        i64 position = notes_of(rule, scratch, bin_of(table, (u32)row, own.column.number))[BIN_POSITION];
        i64 packed = position << 32 | small_weight(entries, own, i);
        ROLLED for (int lane = 0; lane < lesser<i64>(WARP, count - first); lane++) {
            i64 word = __shfl_sync(ALL_LANES, packed, lane), part = word & (i64)LOW_HALF;
            i64 on_left = word >> 32 <= j ? part : 0;
            i64 factor = pass_row(whole, part) - pass_row(left, on_left) - pass_row(right, part - on_left);
            twice += factor * __shfl_sync(ALL_LANES, target, lane);
        }
    }
    return twice / 2;
}

INLINE void prepare_cuts(const Median& rule, const Scratch& scratch, const MedianColumn& own, const Cuts& cuts) {
    int bins = own.column.occupied;
    i64 weight = 0, carry = 0;
    __syncwarp();
    ROLLED for (int j = lane_number(); j < bins; j += WARP) {
        u64* notes = notes_of(rule, scratch, bin_in_order(scratch, cuts, j));
        notes[BIN_POSITION] = j >= cuts.begin ? j : bins, weight += notes[BIN_WEIGHT];
    }
    weight = across_warp(weight, Add());
    __syncwarp();
    ROLLED for (int base = cuts.begin; base <= cuts.last; base += WARP) {
        int j = base + lane_number();
        i64 left = carry_on(carry, j > cuts.last ? 0 : notes_of(rule, scratch, bin_in_order(scratch, cuts, j))[BIN_WEIGHT]);
        f64 score = 0.0;
        ROLLED for (int output = 0; output < rule.outputs && base + WARP > cuts.first; output++) {
            score += (f64)drop_in_error(rule, own, output, lesser(j, cuts.last), left, weight);
        }
        if (j <= cuts.last) notes_of(rule, scratch, j)[CUT_SCORE] = bits_of(score);
    }
    __syncwarp();
}

template <class SumTargets, class ClassSum>
INLINE f64 score_cut(const Median& rule, const Scratch& scratch, const MedianColumn&, f64, int j, i64, const Sides&,
                     SumTargets sum_targets, ClassSum) {
    if (MONOTONE) sum_targets();
    return float_of(notes_of(rule, scratch, j)[CUT_SCORE]);
}

INLINE int category_orders(const Median& rule, const MedianColumn&) { return rule.outputs; }

INLINE i64 category_key(const Median& rule, const Histogram&, const Scratch& scratch, const MedianColumn&, int which,
                        int bin) {
    const u64* notes = notes_of(rule, scratch, bin);
    return bits_of((f64)notes[RANK_SUMS + which] / (f64)notes[BIN_WEIGHT]);
}

INLINE void search_column(const Median& rule, const Splitter& splitter, const Histogram& histogram,
                          const MedianStats& stats, const OpenNode& node, const Column& column, Split& best) {
    const auto& [table, targets, params, entries, pool, scratch] = splitter;
    int ranked = table.categorical[column.number] ? rule.outputs : 0;
    ROLLED for (int j = lane_number(); j < column.occupied; j += WARP) {
        u64* notes = notes_of(rule, scratch, scratch.occupied[j]);
        ROLLED for (int word = 0; word < RANK_SUMS + ranked; word++) notes[word] = 0;
    }
    __syncwarp();
    ROLLED for (i64 i = node.start + lane_number(); i < node.stop; i += WARP) {
        u64 *notes = notes_of(rule, scratch, bin_of(table, entries.rows[i], column.number));
        u64 weight = small_weight(entries, stats, i);
        atomicAdd(notes + BIN_WEIGHT, weight);
        ROLLED for (int output = 0; output < ranked; output++) {
            atomicAdd(notes + RANK_SUMS + output, weight * rule.ranks[(i64)entries.rows[i] * rule.outputs + output]);
        }
    }
    __syncwarp();
    best_cut(rule, table, params, histogram, scratch, MedianColumn{stats, splitter, node, column}, column, best);
}
