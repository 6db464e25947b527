// The twin of c45.py.
#include "../rules/textbook.cuh"

struct C45 {
    i32 entropy;
    f64 least_weight;
    f64 many_categories;
};

constexpr f64 UNUSABLE = -1e300;  // the gain of a column that cannot be chosen

INLINE f64 information_term(const Scratch& scratch, f64 weight) {
    if (weight < EXACT_LOGS && (f64)(int)weight == weight) return scratch.entropy_terms[(int)weight];
    return weight >= TOLERANCE ? weight * own_log2(weight) : 0.0;
}

// Weight * entropy of a set of rows. `of_class` gives their weight in each class present.
template <class OfClass>
INLINE f64 information(const Scratch& scratch, const NodeStats& stats, f64 unit, i64 weight, OfClass of_class) {
    f64 total = information_term(scratch, (f64)weight * unit);
    ROLLED for (int p = 0; p < stats.present; p++) total -= information_term(scratch, (f64)of_class(p) * unit);
    return total;
}

INLINE f64 gain_per_weight(f64 drop, f64 known, f64 weight) {
    return fabs(known / weight * drop) < TOLERANCE ? 0.0 : drop / weight;
}

template <bool SHARED>
INLINE NodeStats node_stats(const C45& rule, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    for (int column = threadIdx.x; column < splitter.table.columns; column += blockDim.x) {
        splitter.scratch.rule_scratch[COLUMN_WORDS * column + GAIN] = UNUSABLE;
    }
    NodeStats stats = target_stats<SHARED>(splitter, state, worth_splitting);  // it ends with a barrier
    f64 unit = own_ldexp(1.0, state.node.weight_exponent);
    i64 majority = 0;
    ROLLED for (int p = 0; p < stats.present; p++) majority = greater(majority, splitter.scratch.class_weights[p]);
    bool too_light = 2.0 * rule.least_weight - (f64)stats.totals.weight * unit > TOLERANCE;
    worth_splitting &= !too_light && (f64)(stats.totals.weight - majority) * unit >= TOLERANCE;
    return stats;
}

INLINE int columns_to_try(const C45&, const Splitter& splitter, i64) { return splitter.params.max_features; }

// Only note the column's gain, ratio and best cut, if it is usable.
INLINE void search_column(const C45& rule, const Splitter& splitter, const Histogram& histogram, const NodeStats& stats,
                          const OpenNode& node, const Column& searched, Split&) {
    const BinnedTable& table = splitter.table;
    const Scratch& scratch = splitter.scratch;
    int column = searched.number, count = searched.occupied;
    const u16* bins = scratch.occupied;
    int begin = bins[0] == MISSING_BIN;
    i64 unknown = read_bin(histogram, scratch, stats.present, MISSING_BIN).weight;
    i64 units = stats.totals.weight - unknown;
    auto known_of = [&](int p) { return scratch.class_weights[p] - class_weight(histogram, scratch, p, MISSING_BIN); };
    f64 unit = own_ldexp(1.0, node.weight_exponent);
    f64 weight = (f64)stats.totals.weight * unit, known = (f64)units * unit;
    f64 whole = information(scratch, stats, unit, units, known_of), gain = 0.0, sides = 0.0;
    int after = begin;  // the occupied bin before the best cut

    if (table.categorical[column]) {
        f64 parts = 0.0;
        int heavy = 0;
        ROLLED for (int base = begin; base < count; base += WARP) {
            int j = base + lane_number(), bin = bins[lesser(j, count - 1)];
            i64 own = read_bin(histogram, scratch, stats.present, bin).weight;
            auto of_class = [&](int p) { return class_weight(histogram, scratch, p, bin); };
            parts = add_in_order(parts, information(scratch, stats, unit, own, of_class), count - base);
            sides = add_in_order(sides, information_term(scratch, (f64)own * unit), count - base);
            heavy += __popc(__ballot_sync(ALL_LANES, j < count && rule.least_weight - (f64)own * unit < TOLERANCE));
        }
        if (heavy < 2) return;
        gain = gain_per_weight(whole - parts, known, weight);
    } else {
        f64 least = 0.1 * known / (f64)splitter.targets.slots;
        if (least - rule.least_weight < TOLERANCE) least = rule.least_weight;
        else if (least - MOST_LEAST_SIDE > TOLERANCE) least = MOST_LEAST_SIDE;
        i64 carry = 0, offset = table.offsets[column];
        int candidates = 0;
        ROLLED for (int base = begin; base < count - 1; base += WARP) {
            int j = base + lane_number(), bin = j < count - 1 ? bins[j] : -1;
            i64 on_left = carry_on(carry, bin < 0 ? 0 : read_bin(histogram, scratch, stats.present, bin).weight);
            f64 left = (f64)on_left * unit, right = (f64)(units - on_left) * unit;
            f64 left_part = information_term(scratch, left), right_part = information_term(scratch, right);
            f64 own_sides = left_part + right_part;
            ROLLED for (int p = 0; p < stats.present; p++) {
                i64 of_class = left_of_class(histogram, scratch, p, bin, base == begin);
                left_part -= information_term(scratch, (f64)of_class * unit);
                right_part -= information_term(scratch, (f64)(known_of(p) - of_class) * unit);
            }
            bool candidate = bin >= 0 && table.highest[offset + bin] + LEAST_GAP < table.lowest[offset + bins[j + 1]] &&
                             least - lesser(left, right) < TOLERANCE;
            f64 own = gain_per_weight(whole - (left_part + right_part), known, weight);
            candidates += __popc(__ballot_sync(ALL_LANES, candidate));
            // The best gain only rises, so the first lane that beats it is the next that the CPU would take.
            while (u32 votes = __ballot_sync(ALL_LANES, candidate && own - gain > TOLERANCE)) {
                after = base + __ffs(votes) - 1;
                gain = __shfl_sync(ALL_LANES, own, after - base);
                sides = __shfl_sync(ALL_LANES, own_sides, after - base);
            }
        }
        gain -= own_log2((f64)greater(candidates, 1)) / weight;
        if (gain < TOLERANCE) return;
    }
    f64 spread = information_term(scratch, weight) - sides - information_term(scratch, (f64)unknown * unit);
    if (lane_number() == 0) {
        f64* notes = scratch.rule_scratch + COLUMN_WORDS * column;
        notes[GAIN] = gain, notes[RATIO] = fabs(spread) < TOLERANCE ? 0.0 : gain / (spread / weight);
        notes[LOWER_BIN] = bins[after], notes[UPPER_BIN] = bins[after + 1];
    }
}

// The first warp gets the best ratio among the columns of at least average gain.
INLINE void choose_split(const C45& rule, const Splitter& splitter, const NodeStats&, Split& best) {
    const BinnedTable& table = splitter.table;
    __syncthreads();  // every column is noted
    if (warp_number()) return;
    f64 total = 0.0;
    int counted = 0;
    ROLLED for (int column = 0; column < table.columns; column++) {
        f64 gain = splitter.scratch.rule_scratch[COLUMN_WORDS * column + GAIN];
        bool many = table.categorical[column] && (f64)(bin_count(table, column) - 1) >= rule.many_categories;
        if (gain != UNUSABLE && !many) total += gain, counted++;
    }
    ROLLED for (int column = 0; counted && column < table.columns; column++) {
        const f64* notes = splitter.scratch.rule_scratch + COLUMN_WORDS * column;
        bool average = notes[GAIN] >= total / (f64)counted - AVERAGE_SLACK;
        if (average && notes[RATIO] - greater(best.merit, 0.0) > TOLERANCE) {
            best = {notes[RATIO], 0.0, column, column, (int)notes[LOWER_BIN], (int)notes[UPPER_BIN], 0, 0, false};
        }
    }
}

template <class WithColumn>
INLINE void finish_split(const C45&, const Splitter& splitter, const NodeStats& stats, Split& split,
                         const Branches& branches, WithColumn with_its_column) {
    with_its_column([&](const Histogram& histogram, int count) {
        list_branches<true>(splitter, histogram, stats, count, true, split, branches);
    });
}
