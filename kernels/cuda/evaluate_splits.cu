// The kernel that evaluates a level's nodes. It also subtracts histograms and gives the small leaves their values,
// which spares two launches. A block takes a node at a time. The host launches it once for each tier: one warp a block
// for the smallest nodes, several for the others.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "columns.cuh"
#include "histogram.cuh"
#include "level.cuh"
#include "monotone.cuh"
#include "scratch.cuh"
#include "scan.cuh"
#include "categories.cuh"
#include "cuts.cuh"
#include "moments.cuh"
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

// The first four are by node.
struct LevelSplits {
    Node* records;
    Outcome* outcomes;
    f64* gains;
    f64* middles;  // with monotonic constraints: the bound between a split's children
    u16* categories;
    u64* category_count;
    Branches branches;  // in a multiway tree, at the places of `categories`; else null
    // Unless this is 0, every split is taken: it is listed for the partition, and its children are numbered from here.
    i32 first_child;
    Chunks taken;
    u64* cursors;      // the partition's, by place in that list
    u32* tree_splits;  // [outputs], or null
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

// Returns the number of its first child.
INLINE int take_split(const LevelSplits& found, int n, const OpenNode& node) {
    int number = append(found.taken, n, node);
    found.cursors[number] = 0;
    if (BOOSTED && found.tree_splits) atomicAdd(found.tree_splits + node.output, 1u);
    return found.first_child + 2 * number;
}

// The stage. If node n of the level has a split, write it and return true.
template <bool SHARED>
INLINE bool evaluate_split(const Rule& rule, const Splitter& splitter, const LevelSplits& found, int n,
                           NodeState& state) {
    const BinnedTable& table = splitter.table;
    const SplitParams& params = splitter.params;
    const OpenNode& node = state.node;
    bool worth_splitting;
    auto stats = node_stats<SHARED>(rule, splitter, state, worth_splitting);
    if (!worth_splitting) return false;
    stats.min_weight = least_weight(params, node);
    if (MONOTONE) stats.bounds = bounds_of(node, value_exponent(rule, node));

    Split split = best_split<SHARED>(rule, splitter, state, stats);
    f64 gain = split_gain(rule, params, stats, node, split);
    bool wins = has_best_split(split) && gain >= params.min_gain;
    if (wins) {
        u32 start = 0;
        if (found.branches.rows) {  // they are written before their number is known
            int bins = table.categorical[split.feature] ? bin_count(table, split.feature) : 2;
            start = reserve_for_warp(found.category_count, (int)lesser<i64>(stats.totals.rows, bins));
        }
        Branches branches = {found.branches.rows + start, found.branches.fractions + start};
        finish_split(rule, splitter, stats, split, branches, [&](auto use) {
            int k = pooled_place(table, params, state, split.feature);
            with_column<SHARED>(splitter, k < 0 ? -1 : node.histogram, node, stats.present, k, split.feature, use);
        });
        if (!found.branches.rows && split.size) start = reserve_for_warp(found.category_count, split.size);
        for (int j = lane_number(); j < split.size; j += WARP) found.categories[start + j] = splitter.scratch.chosen[j];
        if (lane_number() == 0) {
            found.records[n] = {found.first_child ? take_split(found, n, node) : 0,
                                split.feature, (i32)stats.totals.rows, start, (u16)split.size,
                                (u16)split.lower_bin, (u16)split.upper_bin, split.missing_left};
            found.gains[n] = gain, found.outcomes[n].left_rows = split.left_rows;
            if (MONOTONE) found.middles[n] = real_value(node, value_exponent(rule, node), split.middle);
        }
    }
    return across_block((int)wins, Max());
}

// The larger of two children is their parent less its sibling.
INLINE void subtract_histogram(const HistogramPool& pool, const u64* parents, const NodePlan& plan, int histogram) {
    const u64 *parent = parents + plan.parent * pool.size, *sibling = pool.cells + plan.sibling * pool.size;
    u64* own = pool.cells + histogram * pool.size;
    constexpr int AT_ONCE = 8;  // the compiler would not move a load above a store
    ROLLED for (i64 first = threadIdx.x; first < pool.size; first += AT_ONCE * blockDim.x) {
        u64 words[AT_ONCE];
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            i64 at = first + step * blockDim.x;
            words[step] = at < pool.size ? parent[at] - sibling[at] : 0;
        }
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            if (i64 at = first + step * blockDim.x; at < pool.size) own[at] = words[step];
        }
    }
    __syncthreads();
}

template <bool SHARED>
INLINE void evaluate_node(const Rule& rule, const Splitter& splitter, const Frontier& frontier, const LevelPlan& plan,
                          const LevelSplits& found, const LevelLeaves& leaves, int n) {
    const NodePlan& own = plan.nodes[n];
    NodeState state = {frontier.nodes[n], own.status != SMALL, own.requantise != 0, false, own.first_drawn, 0, nullptr,
                       frontier.depth == 0};
    const OpenNode& node = state.node;
    if (state.large && leaves.summed_first) state.sums = leaves.sums + large_place(frontier, node);
    if (own.parent >= 0) subtract_histogram(splitter.pool, plan.parent_cells, own, node.histogram);

    bool may_split = own.status != UNSPLITTABLE && frontier.depth < splitter.params.max_depth &&
                     node.stop - node.start >= splitter.params.min_samples_split;
    bool splits = may_split && evaluate_split<SHARED>(rule, splitter, found, n, state);
    bool needs_values = !BOOSTED && !state.deferred && (!splits || leaves.every_node);
    u32 leaf_start = 0;
    int leaf_size = 1;
    if (needs_values && !state.large) {
        leaf_value<SHARED>(splitter.targets, splitter.entries, splitter.scratch, node, state.present, leaves,
                           leaf_start, leaf_size);
    }

    __syncthreads();  // the scratch is free for the next node, and every thread has read this one
    if (threadIdx.x) return;
    if (!splits) found.records[n] = {0, LEAF, (i32)(node.stop - node.start), leaf_start, (u16)leaf_size, 0, 0, 0};
    found.outcomes[n].leaf_start = leaf_start, found.outcomes[n].leaf_size = leaf_size;
    if (needs_values && state.large && !leaves.summed_first) append(leaves.large, n, node);
    if (state.deferred) plan.nodes[n].status = DEFERRED, atomicAdd(plan.deferred_count, 1ull);
    if (BOOSTED && state.is_root) frontier.nodes[n].noise = node.noise;
    if (state.requantised) {
        OpenNode& stored = frontier.nodes[n];
        stored.target_low = node.target_low;
        stored.target_exponent = node.target_exponent, stored.weight_exponent = node.weight_exponent;
    }
}

// `by_warp` says which tier this is.
template <bool SHARED>
INLINE void evaluate_tier(const BinnedTable& table, const Targets& targets, const SplitParams& params, const Rule& rule,
                          const Entries& entries, const ScratchLayout& layout, const HistogramPool& pool,
                          const Frontier& frontier, const LevelPlan& plan, const LevelSplits& found,
                          const LevelLeaves& leaves, int by_warp) {
    if (blockIdx.x >= plan.tier_sizes[by_warp]) return;
    Splitter splitter = {table, targets, params, entries, pool, make_scratch<SHARED>(layout, targets.slots)};
    for (int place = blockIdx.x; place < (int)plan.tier_sizes[by_warp]; place += gridDim.x) {
        int n = plan.tiers[by_warp ? frontier.size - 1 - place : place];
        evaluate_node<SHARED>(rule, splitter, frontier, plan, found, leaves, n);
    }
}

extern "C" __global__ void __launch_bounds__(EVALUATE_THREADS, RESIDENT_BLOCKS)
evaluate_splits(BinnedTable table, Targets targets, SplitParams params, Rule rule, Entries entries,
                ScratchLayout layout, HistogramPool pool, Frontier frontier, LevelPlan plan, LevelSplits found,
                LevelLeaves leaves, i32 by_warp) {
    evaluate_tier<true>(table, targets, params, rule, entries, layout, pool, frontier, plan, found, leaves, by_warp);
}

// For histograms too wide for shared memory: many classes, or two-byte bins.
extern "C" __global__ void __launch_bounds__(EVALUATE_THREADS, RESIDENT_BLOCKS)
evaluate_wide_splits(BinnedTable table, Targets targets, SplitParams params, Rule rule, Entries entries,
                     ScratchLayout layout, HistogramPool pool, Frontier frontier, LevelPlan plan, LevelSplits found,
                     LevelLeaves leaves, i32 by_warp) {
    evaluate_tier<false>(table, targets, params, rule, entries, layout, pool, frontier, plan, found, leaves, by_warp);
}
