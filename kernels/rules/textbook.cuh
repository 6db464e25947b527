// The twin of textbook.py.
#include "../rules/impurity.cuh"

struct Textbook {
    i32 entropy;
    i32 discount_subsets;
    i32 one_vs_rest;
    i32 multiway;
    i32 gain_ratio;
    f64 min_merit;
    f64 min_impurity;
};

// Add the values of the first `count` lanes to `total` one by one, as the CPU does.
INLINE f64 add_in_order(f64 total, f64 value, int count) {
    ROLLED for (int lane = 0; lane < lesser(count, WARP); lane++) total += __shfl_sync(ALL_LANES, value, lane);
    return total;
}

// A whole block calls this one, and a whole warp the others.
INLINE f64 node_impurity(const Textbook& rule, const Splitter& splitter, const NodeState& state,
                         const NodeStats& stats) {
    if (!CLASSES) {
        if (state.sums) return summed_moments(splitter.targets, splitter.entries, state.node, *state.sums).deviation;
        return leaf_moments(splitter.targets, splitter.entries, state.node).deviation;
    }
    const i64 weight = stats.totals.weight, *weights = splitter.scratch.class_weights;
    if (rule.entropy) return node_entropy(splitter.scratch, stats) / (f64)weight;
    f64 mixed = 0.0;
    ROLLED for (int p = 0; p < stats.present; p++) mixed += (f64)weights[p] * (f64)(weight - weights[p]);
    return mixed / ((f64)weight * (f64)weight);
}

// What one bin adds to the score of a multiway split.
INLINE f64 branch_part(const Histogram& histogram, const Scratch& scratch, bool entropy, const NodeStats& stats,
                       int bin, const Totals& cell) {
    const Totals& all = stats.totals;
    f64 part = entropy ? entropy_term(scratch, cell.weight) : 0.0;
    ROLLED for (int p = !entropy && stats.present == 2; p < stats.present; p++) {
        i64 low = CLASSES ? class_weight(histogram, scratch, p, bin) : cell.low;
        if (entropy) {
            part -= entropy_term(scratch, low);
        } else {
            f64 rest = target_sum(all.high - cell.high, (CLASSES ? scratch.class_weights[p] : all.low) - low);
            f64 difference = target_sum(cell.high, low) * (f64)(all.weight - cell.weight) - rest * (f64)cell.weight;
            part += difference * difference;
        }
    }
    return entropy ? part : part / (f64)cell.weight;
}

// The score of a branch for each occupied bin.
INLINE f64 multiway_split(const Textbook& rule, const Histogram& histogram, const Scratch& scratch,
                          const SplitParams& params, const NodeStats& stats, int count) {
    bool entropy = CLASSES && rule.entropy;
    f64 total = 0.0;
    ROLLED for (int base = 0; base < count; base += WARP) {
        int bin = scratch.occupied[lesser(base + lane_number(), count - 1)];
        Totals cell = read_bin(histogram, scratch, stats.present, bin);
        bool too_small = cell.rows < params.min_samples_leaf || cell.weight < stats.min_weight;
        if (__ballot_sync(ALL_LANES, too_small)) return NO_SCORE;
        total = add_in_order(total, branch_part(histogram, scratch, entropy, stats, bin, cell), count - base);
    }
    return entropy ? greater(node_entropy(scratch, stats) - total, 0.0) : total / (f64)stats.totals.weight;
}

// The best split of one occupied bin from the others.
INLINE Cut lone_category(const Textbook& rule, const Histogram& histogram, const Scratch& scratch,
                         const SplitParams& params, const NodeStats& stats, u64 path, int column, int count) {
    int first = 0, last = count - 1;
    if (count == 2) first = last = scratch.occupied[0] == MISSING_BIN;
    else if (params.random_cuts) first = last = below(mix(mix(path, RANDOM_CUTS), column), count);
    return score_cuts<true>(rule, histogram, scratch, params, stats, {false, first, first, last});
}

// The rows and weight on the left of a cut of a numeric column.
INLINE Totals left_side(const Histogram& histogram, const Scratch& scratch, int present, int count,
                        const Split& split) {
    i64 rows = 0, weight = 0;
    ROLLED for (int j = lane_number(); j < count; j += WARP) {
        int bin = scratch.occupied[j];
        if (bin == MISSING_BIN ? !split.missing_left : bin > split.lower_bin) continue;
        Totals cell = read_bin(histogram, scratch, present, bin);
        rows += cell.rows, weight += cell.weight;
    }
    rows = across_warp(rows, Add());
    return {rows, across_warp(weight, Add()), 0, 0};
}

// Weight times the split information.
INLINE f64 split_information(const Histogram& histogram, const Scratch& scratch, const NodeStats& stats, int count,
                             bool categorical, const Split& split) {
    f64 sides = 0.0;
    if (categorical) {
        ROLLED for (int base = 0; base < count; base += WARP) {
            int bin = scratch.occupied[lesser(base + lane_number(), count - 1)];
            f64 side = entropy_term(scratch, read_bin(histogram, scratch, stats.present, bin).weight);
            sides = add_in_order(sides, side, count - base);
        }
    } else {
        i64 left = left_side(histogram, scratch, stats.present, count, split).weight;
        sides = entropy_term(scratch, left) + entropy_term(scratch, stats.totals.weight - left);
    }
    return greater(entropy_term(scratch, stats.totals.weight) - sides, 1.0);
}

// Write a multiway split's branches, and list its categories in `scratch.chosen`. Its column has `count` occupied bins.
// With FRACTIONAL, the rows that lack a value go to every branch, and have none of their own.
template <bool FRACTIONAL>
INLINE void list_branches(const Splitter& splitter, const Histogram& histogram, const NodeStats& stats, int count,
                          bool multiway, Split& split, const Branches& branches) {
    const Scratch& scratch = splitter.scratch;
    const Totals& all = stats.totals;
    bool missing = scratch.occupied[0] == MISSING_BIN;
    Totals unknown = FRACTIONAL ? read_bin(histogram, scratch, stats.present, MISSING_BIN) : Totals{0, 0, 0, 0};
    auto write = [&](int branch, i64 rows, i64 weight) {
        f64 fraction = (f64)weight / (f64)(all.weight - unknown.weight);
        branches.fractions[branch] = fraction > LEAST_FRACTION ? fraction : 0.0;
        branches.rows[branch] = (i32)(rows + (fraction > LEAST_FRACTION ? unknown.rows : 0));
    };
    if (!splitter.table.categorical[split.feature]) {
        Totals left = left_side(histogram, scratch, stats.present, count, split);
        if (lane_number() == 0) write(0, left.rows, left.weight);
        if (lane_number() == 1) {
            write(1, all.rows - unknown.rows - left.rows, all.weight - unknown.weight - left.weight);
        }
        return;
    }
    split.size = count - missing, split.missing_left = missing && !FRACTIONAL, split.lower_bin = split.upper_bin = 0;
    ROLLED for (int j = lane_number() + (missing && FRACTIONAL); j < count; j += WARP) {
        Totals cell = read_bin(histogram, scratch, stats.present, scratch.occupied[j]);
        if (j >= missing) scratch.chosen[j - missing] = scratch.occupied[j] - 1;
        if (multiway) write(j - (missing && FRACTIONAL), cell.rows, cell.weight);
    }
}

template <bool SHARED>
INLINE NodeStats node_stats(const Textbook& rule, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    NodeStats stats = target_stats<SHARED>(splitter, state, worth_splitting);
    if (worth_splitting && rule.min_impurity > 0.0) {
        worth_splitting = !(node_impurity(rule, splitter, state, stats) < rule.min_impurity);
    }
    return stats;
}

// The categories of a split that is not by a subset are listed later.
INLINE void search_column(const Textbook& rule, const Splitter& splitter, const Histogram& histogram,
                          const NodeStats& stats, const OpenNode&, const Column& own, Split& best) {
    const Scratch& scratch = splitter.scratch;
    auto [path, column, precedence, count] = own;
    bool subsets = !rule.multiway && !rule.one_vs_rest, categorical = splitter.table.categorical[column];
    Split found = subsets ? best : no_split();
    if (subsets || !categorical) {
        best_cut(rule, splitter.table, splitter.params, histogram, scratch, stats, own, found);
    } else if (rule.multiway) {
        found.score = multiway_split(rule, histogram, scratch, splitter.params, stats, count);
    } else {
        Cut cut = lone_category(rule, histogram, scratch, splitter.params, stats, path, column, count);
        found.score = cut.score, found.lower_bin = scratch.occupied[cut.at], found.left_rows = cut.left_rows;
    }
    if (!subsets) {
        if (found.score == NO_SCORE) return;
        found.merit = found.score, found.feature = column, found.precedence = precedence;
        if (rule.gain_ratio) found.merit /= split_information(histogram, scratch, stats, count, categorical, found);
        found.merit = snapped(found.merit);
        if (found.merit < best.merit || (found.merit == best.merit && precedence > best.precedence)) return;
    }
    best = found;
}

INLINE void choose_split(const Textbook& rule, const Splitter&, const NodeStats& stats, Split& best) {
    if (best.merit < rule.min_merit * (rule.gain_ratio ? 1.0 : (f64)stats.totals.weight)) best = no_split();
}

template <class WithColumn>
INLINE void finish_split(const Textbook& rule, const Splitter& splitter, const NodeStats& stats, Split& split,
                         const Branches& branches, WithColumn with_its_column) {
    bool lone = rule.one_vs_rest && splitter.table.categorical[split.feature];
    if (lone && split.lower_bin != MISSING_BIN) {
        __syncwarp();  // the last list may still be read
        if (lane_number() == 0) splitter.scratch.chosen[0] = (u16)(split.lower_bin - 1);
        split.size = 1, split.lower_bin = split.upper_bin = 0;
        __syncwarp();
    } else if (lone || rule.multiway) {
        with_its_column([&](const Histogram& histogram, int count) {
            list_branches<false>(splitter, histogram, stats, count, rule.multiway, split, branches);
        });
    }
}
