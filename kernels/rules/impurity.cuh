// The twin of impurity.py. Its steps are templates, so that the rules that build on it inherit them.

struct Impurity {
    i32 entropy;
    i32 discount_subsets;
};

INLINE f64 entropy_term(const Scratch& scratch, i64 weight) {
    return weight < EXACT_LOGS ? scratch.entropy_terms[weight] : (f64)weight * own_log2((f64)weight);
}

// Weight * entropy, in bits.
INLINE f64 node_entropy(const Scratch& scratch, const NodeStats& stats) {
    f64 whole = entropy_term(scratch, stats.totals.weight);
    ROLLED for (int p = 0; p < stats.present; p++) whole -= entropy_term(scratch, scratch.class_weights[p]);
    return whole;
}

// The node's stats, and whether its targets differ.
template <bool SHARED> INLINE NodeStats target_stats(const Splitter& splitter, NodeState& state, bool& varied) {
    const auto& [table, targets, params, entries, pool, scratch] = splitter;
    OpenNode& node = state.node;
    if (!state.large) {
        state.requantised = has_real_weights(targets) && requantise_weights(targets, entries, node);
        varied = CLASSES || requantise_targets(targets, entries, node, state.requantised);
        if (state.requantised) node.histogram = -1;
        if (!varied) return {};
    }
    int column = node.histogram < 0 ? 0 : drawn_column(table, params, node.path, state.first_drawn);
    Histogram first = pooled_column(table, params, pool, greater(node.histogram, 0), 0, column);
    int bins = node.histogram < 0 ? 0 : bin_count(table, column);
    NodeStats stats = tally<SHARED>(targets, entries, scratch, node, first, bins);
    state.present = stats.present, varied = stats.present > 1 || !CLASSES;
    return stats;
}

template <bool SHARED, class AnyRule>
INLINE NodeStats node_stats(const AnyRule&, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    return target_stats<SHARED>(splitter, state, worth_splitting);
}

template <class AnyRule>
INLINE f64 split_gain(const AnyRule& rule, const SplitParams& params, const NodeStats& stats, const OpenNode& node,
                      const Split& split) {
    f64 drop = rule.entropy ? split.score : (stats.present == 2 ? 2.0 : 1.0) * split.score / (f64)stats.totals.weight;
    return own_ldexp(drop, 2 * node.target_exponent + node.weight_exponent - params.gain_exponent);
}

template <class AnyRule> INLINE f64 unsplit_score(const AnyRule& rule, const Scratch& scratch, const NodeStats& stats) {
    return CLASSES && rule.entropy ? node_entropy(scratch, stats) : 0.0;
}

// Of each lane's cut, which is after the bin of this number and has `weight` on its left. sum_targets() gives both
// sides' targets, and class_sum(p) the weight of a class on the left. Every lane calls each at most once.
template <class AnyRule, class SumTargets, class ClassSum>
INLINE f64 score_cut(const AnyRule& rule, const Scratch& scratch, const NodeStats& stats, f64 whole, int, i64 weight,
                     const Sides& weights, SumTargets sum_targets, ClassSum class_sum) {
    if (CLASSES && rule.entropy) {
        if (MONOTONE) sum_targets();
        f64 parts = entropy_term(scratch, weight) + entropy_term(scratch, stats.totals.weight - weight);
        ROLLED for (int p = stats.present - 1; p >= 0; p--) {
            i64 left = class_sum(p);
            parts -= entropy_term(scratch, left) + entropy_term(scratch, scratch.class_weights[p] - left);
        }
        return whole > parts ? whole - parts : 0.0;
    }
    if (CLASSES && stats.present > 2) {
        f64 squares = 0.0;
        ROLLED for (int p = 0; p < stats.present; p++) {
            i64 left = class_sum(p);
            f64 difference = (f64)left * weights.right - (f64)(scratch.class_weights[p] - left) * weights.left;
            squares = squares + difference * difference;
        }
        return squares / (weights.left * weights.right);
    }
    Sides sums = sum_targets();
    f64 difference = sums.left * weights.right - sums.right * weights.left;
    return difference * difference / (weights.left * weights.right);
}

template <class AnyRule>
INLINE i64 category_key(const AnyRule&, const Histogram& histogram, const Scratch& scratch, const NodeStats& stats,
                        int which, int bin) {
    Totals cell = read_bin(histogram, scratch, stats.present, bin);
    int p = (stats.present == 2) + which;
    f64 part = CLASSES ? (f64)class_weight(histogram, scratch, p, bin) : target_sum(cell.high, cell.low);
    return bits_of(part / (f64)cell.weight);
}

template <class AnyRule> INLINE f64 subset_merit(const AnyRule& rule, const NodeStats& stats, i64 count, f64 score) {
    i64 rows = stats.totals.rows, extra_rows = (count - 2) * lesser<i64>(SUBSET_ROWS * (count - 2), MOST_SUBSET_ROWS);
    return rule.discount_subsets ? score * ((f64)rows / (f64)(rows + extra_rows)) : score;
}

template <class AnyRule>
INLINE int value_exponent(const AnyRule&, const OpenNode& node) { return node.target_exponent; }

template <class AnyRule>
INLINE Sides side_values(const AnyRule&, const NodeStats&, const Sides& sums, const Sides& weights, f64&) {
    return {sums.left / weights.left, sums.right / weights.right};
}
