// Planning a level on the device: which nodes are quantised anew, which get histograms and how, and their tiers.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "level.cuh"
#include "extremes.cuh"

// For nodes that `partition_chunks` did not make. They lie in the order of their entries, with no gap.
// A warp takes `chunk` entries.
extern "C" __global__ void find_extremes(Targets targets, SplitParams params, Entries entries, Frontier frontier,
                                         i64 chunk) {
    i64 start = ((i64)blockIdx.x * warp_count() + warp_number()) * chunk, stop = start + chunk;
    int n = 0;
    for (int end = frontier.size; end - n > 1;) {
        int middle = n + (end - n) / 2;
        (frontier.nodes[middle].start <= start ? n : end) = middle;
    }
    ROLLED for (; n < frontier.size && frontier.nodes[n].start < stop; n++) {
        const OpenNode& node = frontier.nodes[n];
        i64 first = greater(start, node.start), last = lesser(stop, node.stop);
        if (first >= last || !is_large(frontier, node)) continue;
        Extremes& noted = frontier.extremes[large_place(frontier, node)];
        note_extremes(targets, params, entries, node.output, first, last, noted);
    }
}

// A node's status, and its new scales if it needs any. It clears the node's Extremes for the next level.
INLINE NodePlan check_node(const Targets& targets, const SplitParams& params, const Frontier& frontier,
                           OpenNode& node) {
    NodePlan plan = {-1, -1, 0, 0, SMALL};
    if (!is_large(frontier, node)) return plan;
    bool may_split = frontier.depth < params.max_depth && node.stop - node.start >= params.min_samples_split;
    if (may_requantise(targets)) {
        Extremes& noted = frontier.extremes[large_place(frontier, node)];
        int halves = may_split ? shortfall(targets, params, noted_span(noted)) : 0;
        if (halves) may_split = rescale(params, noted, halves, node);
        if (may_split) plan.requantise = (u16)halves;
        noted = {};
    }
    plan.status = may_split ? LARGE : UNSPLITTABLE;
    return plan;
}

INLINE void add_to_tier(const Frontier& frontier, const LevelPlan& plan, int n) {
    bool by_warp = frontier.nodes[n].stop - frontier.nodes[n].start <= plan.warp_rows;
    int place = (int)atomicAdd(plan.tier_sizes + by_warp, 1ull);
    plan.tiers[by_warp ? frontier.size - 1 - place : place] = n;
}

INLINE int new_histogram(const LevelPlan& plan, OpenNode& node) {
    return node.histogram = (int)atomicAdd(plan.histogram_count, 1ull);
}

// Returns the histogram, which must be cleared.
INLINE int sum_entries(const Frontier& frontier, const LevelPlan& plan, int n) {
    append(plan.summed, n, frontier.nodes[n]);
    return new_histogram(plan, frontier.nodes[n]);
}

// Nodes n and n + 1 are siblings wherever histograms are subtracted. `cleared` gets the histograms that are summed.
INLINE void plan_pair(const Targets& targets, const SplitParams& params, const Frontier& frontier,
                      const LevelPlan& plan, const LevelLeaves& leaves, int n, int count, int* cleared) {
    OpenNode* nodes = frontier.nodes;
    int parent = nodes[n].histogram;
    ROLLED for (int own = n; own < n + count; own++) {
        plan.nodes[own] = check_node(targets, params, frontier, nodes[own]);
        nodes[own].histogram = -1;
        add_to_tier(frontier, plan, own);
        if (leaves.summed_first && is_large(frontier, nodes[own])) append(leaves.large, own, nodes[own]);
    }
    if (plan.parent_cells && parent >= 0) {
        int larger = n + (nodes[n + 1].stop - nodes[n + 1].start > nodes[n].stop - nodes[n].start);
        if (plan.nodes[larger].status == LARGE && !plan.nodes[n].requantise && !plan.nodes[n + 1].requantise) {
            plan.nodes[larger].parent = parent;
            plan.nodes[larger].sibling = cleared[0] = sum_entries(frontier, plan, larger ^ 1);
            new_histogram(plan, nodes[larger]);
            return;
        }
    }
#pragma unroll
    for (int own = 0; own < 2; own++) {
        if (own < count && plan.nodes[n + own].status == LARGE) cleared[own] = sum_entries(frontier, plan, n + own);
    }
}

// As in scikit-learn, a node whose drawn columns are all constant draws on.
INLINE int draw_on(const SplitParams& params, const Frontier& frontier, const LevelPlan& plan, int n) {
    if (plan.nodes[n].status != DEFERRED) return -1;
    plan.nodes[n].status = LARGE, plan.nodes[n].first_drawn += params.max_features;
    add_to_tier(frontier, plan, n);
    return sum_entries(frontier, plan, n);
}

// A block is one warp, and a lane takes two nodes. Neighbouring pairs go to different warps, which share the clearing.
// With `again`, only the deferred nodes are planned.
extern "C" __global__ void plan_level(Targets targets, SplitParams params, Frontier frontier, LevelPlan plan,
                                      LevelLeaves leaves, HistogramPool pool, i32 again) {
    i64 size = frontier.parent_splits ? 2 * (i64)(*frontier.parent_splits >> 32) : frontier.size;
    i64 n = 2 * ((i64)lane_number() * gridDim.x + blockIdx.x), count = lesser<i64>(size - n, 2);
    int cleared[2] = {-1, -1};
    if (!again && count > 0) plan_pair(targets, params, frontier, plan, leaves, (int)n, (int)count, cleared);
#pragma unroll
    for (int own = 0; own < 2; own++) {
        if (again && own < count) cleared[own] = draw_on(params, frontier, plan, (int)n + own);
        for (u32 waiting = __ballot_sync(ALL_LANES, cleared[own] >= 0); waiting; waiting &= waiting - 1) {
            u64* cells = pool.cells + __shfl_sync(ALL_LANES, cleared[own], __ffs(waiting) - 1) * pool.size;
            for (i64 word = lane_number(); word < pool.size; word += WARP) cells[word] = 0;
        }
    }
}
