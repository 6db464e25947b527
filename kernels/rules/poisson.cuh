// The twin of poisson.py.
#include "../rules/impurity.cuh"

struct Poisson {
    i32 entropy;
    i32 discount_subsets;
};

struct PoissonStats : NodeStats {
    f64 origin;
};

INLINE f64 poisson_gain(const Sides& sums, const Sides& weights) {
    f64 mean = (sums.left + sums.right) / (weights.left + weights.right);
    f64 left = sums.left * own_log2(sums.left / (weights.left * mean));
    return greater(left + sums.right * own_log2(sums.right / (weights.right * mean)), 0.0);
}

template <bool SHARED>
INLINE PoissonStats node_stats(const Poisson&, const Splitter& splitter, NodeState& state, bool& worth_splitting) {
    NodeStats stats = target_stats<SHARED>(splitter, state, worth_splitting);
    return {stats, own_ldexp(state.node.target_low, -state.node.target_exponent)};
}

INLINE f64 split_gain(const Poisson&, const SplitParams& params, const PoissonStats&, const OpenNode& node,
                      const Split& split) {
    return own_ldexp(split.score * LOG_2, node.target_exponent + node.weight_exponent - params.gain_exponent);
}

template <class SumTargets, class ClassSum>
INLINE f64 score_cut(const Poisson&, const Scratch&, const PoissonStats& stats, f64, int, i64, const Sides& weights,
                     SumTargets sum_targets, ClassSum) {
    Sides sums = sum_targets();
    sums = {stats.origin * weights.left + sums.left, stats.origin * weights.right + sums.right};
    return lesser(sums.left, sums.right) > 0.0 ? poisson_gain(sums, weights) : NO_SCORE;
}
