// The twin of newton.py.

struct Newton {
    f64 l1;
    f64 l2;
    f64 random_strength;
};

struct NewtonStats : NodeStats {
    f64 l1;
    f64 l2;
    f64 gradient;
    f64 parent_score;
    f64 noise;
    f64 rounding_floor;
    f64 least_gain;
    f64 width;
};

INLINE f64 soft_threshold(f64 gradient, f64 l1) { return greater(gradient - l1, 0.0) + lesser(gradient + l1, 0.0); }

INLINE NewtonStats gradient_stats(const Newton& rule, const Splitter& splitter, NodeState& state) {
    OpenNode& node = state.node;
    GradientSums sums;
    if (node.histogram >= 0) {
        const u64* totals = splitter.pool.cells + (node.histogram + 1) * splitter.pool.size - TOTAL_WORDS;
        sums = {(i64)totals[0], (i64)totals[1], (i64)totals[2]};
    } else {
        sums = own_gradients(splitter.entries, node);
        sums = {across_block(sums.hessians, Add()), across_block(sums.gradients, Add()),
                across_block(sums.squares, Add())};
    }
    f64 l1 = lesser(own_ldexp(rule.l1, -node.target_exponent), power_of_two(200));
    f64 l2 = lesser(own_ldexp(rule.l2, -node.weight_exponent), power_of_two(200));
    f64 whole = (f64)sums.gradients, rest = soft_threshold(whole, l1), weight = (f64)sums.hessians + l2;
    f64 rows = (f64)(node.stop - node.start), parent_score = rest * rest / weight, step = whole / weight;
    f64 rounding_floor = parent_score * LEAST_GAIN + ROUNDING_GAIN * (1.0 + step * step) * rows / weight;
    f64 noise = greater((f64)sums.squares - whole * whole / rows, 0.0) / weight;
    int exponent = 2 * node.target_exponent - node.weight_exponent;
    if (state.is_root) node.noise = lesser(own_ldexp(noise, exponent), power_of_two(1000));
    f64 width = rule.random_strength * NOISE_WIDTH * sqrt(lesser(own_ldexp(node.noise, -exponent), power_of_two(200)));
    f64 least_gain = greater(rounding_floor, own_ldexp(splitter.params.min_gain, splitter.params.gain_exponent - exponent));
    return {{{node.stop - node.start, sums.hessians, 0, sums.gradients}, 1}, l1, l2, whole, parent_score,
            noise, rounding_floor, least_gain, width};
}

template <bool SHARED>
INLINE NewtonStats node_stats(const Newton& rule, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    NewtonStats stats = gradient_stats(rule, splitter, state);
    // A node that `plan_level` has quantised anew passed this test on its old scales.
    worth_splitting = state.requantised || stats.totals.weight >> 1 >= least_weight(splitter.params, state.node);
    if (!worth_splitting || state.large) return stats;
    if (gradients_have_enough_precision(splitter.params, splitter.entries, state.node)) return stats;
    state.requantised = true, state.node.histogram = -1;
    worth_splitting = requantise_gradients(splitter.targets, splitter.params, splitter.entries, state.node);
    return gradient_stats(rule, splitter, state);
}

INLINE f64 split_gain(const Newton&, const SplitParams& params, const NewtonStats& stats, const OpenNode& node,
                      const Split& split) {
    int exponent = 2 * node.target_exponent - node.weight_exponent - params.gain_exponent;
    f64 gain = stats.width > 0.0 ? split.score : split.merit;
    return gain > stats.rounding_floor ? own_ldexp(gain, exponent) : -1.0;
}

INLINE bool adds_noise(const Newton&, const NewtonStats& stats) { return stats.width > 0.0; }

INLINE f64 noisy_merit(const Newton&, const NewtonStats& stats, f64 gain, u64 seed, int j) {
    return gain > stats.least_gain ? sqrt(gain) + stats.width * fraction(seed + (u64)j * 0x9E3779B97F4A7C15ull) : NO_SCORE;
}

INLINE f64 unsplit_score(const Newton&, const Scratch&, const NewtonStats& stats) { return stats.parent_score; }

template <class SumTargets, class ClassSum>
INLINE f64 score_cut(const Newton&, const Scratch&, const NewtonStats& stats, f64 whole, int, i64,
                     const Sides& hessians, SumTargets sum_targets, ClassSum) {
    Sides gradients = sum_targets();
    f64 left = soft_threshold(gradients.left, stats.l1), left_weight = hessians.left + stats.l2;
    f64 right = soft_threshold(gradients.right, stats.l1), right_weight = hessians.right + stats.l2;
    f64 both = (left * left * right_weight + right * right * left_weight) / (left_weight * right_weight);
    return greater(both - whole, 0.0);
}

INLINE i64 category_key(const Newton&, const Histogram& histogram, const Scratch&, const NewtonStats& stats, int,
                        int bin) {
    Totals cell = read_cell(histogram, 0, bin);
    f64 weight = (f64)stats.totals.weight, prior = PRIOR_ROWS * weight / (f64)stats.totals.rows;
    f64 excess = (f64)cell.low - stats.gradient / weight * (f64)cell.weight;
    return sort_key(excess / ((f64)cell.weight + prior));
}

INLINE f64 subset_merit(const Newton&, const NewtonStats& stats, int count, f64 score) {
    f64 penalty = lesser(1.0, greater(LEAST_PENALTY, RARE_ROWS * (f64)count / (f64)stats.totals.rows));
    return score - (f64)(count - 2) * stats.noise * penalty;
}

INLINE int value_exponent(const Newton&, const OpenNode& node) { return node.target_exponent - node.weight_exponent; }

// A side's Newton step within the bounds. Its score goes to `score`.
INLINE f64 clipped_step(const NewtonStats& stats, f64 gradient, f64 weight, f64& score) {
    weight += stats.l2;
    f64 step = greater(stats.bounds.low, lesser(-soft_threshold(gradient, stats.l1) / weight, stats.bounds.high));
    score = -(2.0 * (gradient * step + stats.l1 * size_of(step)) + weight * step * step);
    return step;
}

INLINE Sides side_values(const Newton&, const NewtonStats& stats, const Sides& sums, const Sides& weights, f64& score) {
    f64 left_score, right_score, whole;
    f64 left = clipped_step(stats, sums.left, weights.left, left_score);
    f64 right = clipped_step(stats, sums.right, weights.right, right_score);
    clipped_step(stats, stats.gradient, (f64)stats.totals.weight, whole);
    score = greater(left_score + right_score - whole, 0.0);
    return {left, right};
}
