// The kernel that evaluates a level's nodes. It also gives the leaves their values, which spares a launch and a wait.
// A block takes a node at a time. The host launches it once for each tier: one warp a block for small nodes, several
// for the others.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "columns.cuh"
#include "histogram.cuh"
#include "monotone.cuh"
#include "scratch.cuh"
#include "scan.cuh"
#include "categories.cuh"
#include "cuts.cuh"
#include "leaf_values.cuh"
#include "splitter.cuh"
#include "../rules/RULE.cuh"
typedef RULE_TYPE Rule;
#include "search.cuh"

// Two blocks to a multiprocessor leave a thread 168 registers. Plain CART needs no more, before sm_100.
#if __CUDA_ARCH__ >= 1000 || !PLAIN_CART
#define RESIDENT_BLOCKS 1
#else
#define RESIDENT_BLOCKS 2
#endif

// One level. All but `tier` and the last four are by node.
struct Level {
    OpenNode* nodes;
    const i32* tier;  // the nodes of this launch
    i32 tier_size;
    i32 depth;
    i32 every_leaf;         // write leaf values for splits too: the grower may yet refuse them
    const i32* histograms;  // in the pool, or -1
    const u32* value_starts;
    const u32* category_starts;
    Node* records;
    Outcome* outcomes;
    f64* gains;
    f64* values;
    u16* categories;
    f64* middles;       // with monotonic constraints: the bound between a split's children
    Branches branches;  // in a multiway tree, at the places of `categories`
};

// Whether this warp has the block's best split.
INLINE bool has_best_split(const Split& split) {
    bool best = split.feature != LEAF;
    if (warp_count() > 1) {
        best &= split.merit == across_block(split.merit, Max());
        best &= split.precedence == across_block(best ? split.precedence : 0x7FFFFFFF, Min());
    }
    return best;
}

// The stage. If node n of the level has a split, write it and return true.
template <bool SHARED>
INLINE bool evaluate_split(const Rule& rule, const Splitter& splitter, const Level& level, int n, NodeState& state) {
    const SplitParams& params = splitter.params;
    const OpenNode& node = state.node;
    if (level.depth >= params.max_depth || node.stop - node.start < params.min_samples_split) return false;
    bool worth_splitting;
    auto stats = node_stats<SHARED>(rule, splitter, state, worth_splitting);
    if (!worth_splitting) return false;
    stats.min_weight = least_weight(params, node);
    if (MONOTONE) stats.bounds = bounds_of(node, value_exponent(rule, node));

    Split split = best_split<SHARED>(rule, splitter, state.histogram, node, stats);
    f64 gain = split_gain(rule, params, stats, node, split);
    bool wins = has_best_split(split) && gain >= params.min_gain;
    if (wins) {
        u32 start = level.category_starts[n];
        Branches branches = {level.branches.rows + start, level.branches.fractions + start};
        finish_split(rule, splitter, stats, split, branches, [&](auto use) {
            int k = state.histogram < 0 ? -1 : drawn_place(splitter.table, params, node.path, split.feature);
            with_column<SHARED>(splitter, k < 0 ? -1 : state.histogram, node, stats.present, k, split.feature, use);
        });
        for (int j = lane_number(); j < split.size; j += WARP) level.categories[start + j] = splitter.scratch.chosen[j];
        if (lane_number() == 0) {
            level.records[n] = {0, split.feature, (i32)stats.totals.rows, start, (u16)split.size,
                                (u16)split.lower_bin, (u16)split.upper_bin, split.missing_left};
            level.gains[n] = gain, level.outcomes[n].left_rows = split.left_rows;
            if (MONOTONE) level.middles[n] = real_value(node, value_exponent(rule, node), split.middle);
        }
    }
    return across_block((int)wins, Max());
}

template <bool SHARED> INLINE void evaluate_tier(const Rule& rule, const Splitter& splitter, const Level& level) {
    for (int place = blockIdx.x; place < level.tier_size; place += gridDim.x) {
        int n = level.tier[place], leaf_size = 1;
        NodeState state = {level.nodes[n], level.histograms[n], false, 0};
        const OpenNode& node = state.node;
        bool splits = evaluate_split<SHARED>(rule, splitter, level, n, state);
        if (!BOOSTED && (!splits || level.every_leaf)) {
            leaf_size = leaf_value<SHARED>(splitter.targets, splitter.entries, splitter.scratch, node, state.present,
                                           level.values + level.value_starts[n]);
        }

        __syncthreads();  // the scratch is free for the next node, and every thread has read this one
        if (threadIdx.x == 0) {
            i32 rows = (i32)(node.stop - node.start);
            if (!splits) level.records[n] = {0, LEAF, rows, level.value_starts[n], (u16)leaf_size, 0, 0, 0};
            level.outcomes[n].leaf_size = (u16)leaf_size, level.outcomes[n].requantised = state.requantised;
            if (state.requantised) {
                OpenNode& own = level.nodes[n];
                own.target_low = node.target_low;
                own.target_exponent = node.target_exponent, own.weight_exponent = node.weight_exponent;
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(EVALUATE_THREADS, RESIDENT_BLOCKS)
evaluate_splits(BinnedTable table, Targets targets, SplitParams params, Rule rule, Entries entries,
                ScratchLayout layout, HistogramPool pool, Level level) {
    Scratch scratch = make_scratch<true>(layout, targets.slots);
    evaluate_tier<true>(rule, {table, targets, params, entries, pool, scratch}, level);
}

// For histograms too wide for shared memory: many classes, or two-byte bins.
extern "C" __global__ void __launch_bounds__(EVALUATE_THREADS, RESIDENT_BLOCKS)
evaluate_wide_splits(BinnedTable table, Targets targets, SplitParams params, Rule rule, Entries entries,
                     ScratchLayout layout, HistogramPool pool, Level level) {
    Scratch scratch = make_scratch<false>(layout, targets.slots);
    evaluate_tier<false>(rule, {table, targets, params, entries, pool, scratch}, level);
}
