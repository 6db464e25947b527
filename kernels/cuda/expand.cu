// The kernel that settles nodes, each as a split or a leaf. A block takes a node at a time, and the host
// launches it once for each tier: one warp a block for small nodes, several for the others.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "columns.cuh"
#include "histogram.cuh"
#include "newton.cuh"
#include "monotone.cuh"
#include "scratch.cuh"
#include "gain.cuh"
#include "categories.cuh"
#include "split.cuh"
#include "leaf.cuh"
#include "textbook.cuh"
#include "c45.cuh"
#include "node.cuh"

// Two blocks to a multiprocessor leave a thread 168 registers. Plain CART needs no more, before sm_100.
#if __CUDA_ARCH__ >= 1000 || TEXTBOOK || BOOSTED || MONOTONE
#define RESIDENT_BLOCKS 1
#else
#define RESIDENT_BLOCKS 2
#endif

// One level. All but `tier` and the pools are by node.
struct Level {
    OpenNode* nodes;
    const i32* tier;  // the nodes of this launch
    i32 tier_size;
    i32 depth;
    i32 every_leaf;         // write leaf values for splits too: the grower may yet refuse them
    const i32* histograms;  // a kept one, or -1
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

INLINE i64 least_weight(const SplitRule& rule, const OpenNode& node) {
    f64 weight = own_ldexp(rule.min_weight_leaf, -node.weight_exponent) * WEIGHT_SLACK;
    return (i64)ceil(lesser(weight, power_of_two(62)));
}

// Agree on the block's best split, and have its warp `finish` and write it. Returns whether there is one.
template <class Finish>
INLINE bool record_split(const SplitRule& rule, const Scratch& scratch, const Level& level, int n,
                         const OpenNode& node, const Terms& terms, Split& split, Finish finish) {
    int exponent = (BOOSTED ? -1 : 1) * node.weight_exponent + 2 * node.target_exponent - rule.gain_exponent;
    f64 gain = own_ldexp(BOOSTED ? split.merit : gain_of(rule, terms, split.score), exponent);
    if (BOOSTED && split.merit <= terms.newton.least) gain = -1.0;
    bool best = split.feature != LEAF;
    if (warp_count() > 1) {
        best &= split.merit == across_block(split.merit, Max());
        best &= split.precedence == across_block(best ? split.precedence : 0x7FFFFFFF, Min());
    }
    best &= gain >= rule.min_gain;
    if (best) {
        u32 start = level.category_starts[n];
        finish(Branches{level.branches.rows + start, level.branches.shares + start});
        for (int j = lane_number(); j < split.size; j += WARP) level.categories[start + j] = scratch.chosen[j];
        if (lane_number() == 0) {
            level.records[n] = {0, split.feature, (i32)terms.totals.rows, start, (u16)split.size,
                                (u16)split.lower_bin, (u16)split.upper_bin, split.missing_left};
            level.gains[n] = gain, level.outcomes[n].left_rows = split.left_rows;
            if (MONOTONE) level.middles[n] = real_value(node, split.middle);
        }
    }
    return across_block((int)best, Max());
}

INLINE Terms gradient_terms(const SplitRule& rule, const Entries& entries, const HistogramPool& kept, int number,
                            const OpenNode& node) {
    GradientSums sums;
    if (number >= 0) {
        const u64* totals = kept.cells + (number + 1) * kept.size - TOTAL_WORDS;
        sums = {(i64)totals[0], (i64)totals[1], (i64)totals[2]};
    } else {
        sums = own_gradients(entries, node);
        sums = {across_block(sums.hessians, Add()), across_block(sums.gradients, Add()),
                across_block(sums.squares, Add())};
    }
    return {{node.stop - node.start, sums.hessians, 0, sums.gradients}, 1, 0, newton_of(rule, node, sums)};
}

template <bool SHARED>
INLINE void settle(const BinnedTable& table, const Targets& targets, const SplitRule& rule, const Textbook& textbook,
                   const Entries& entries, const Layout& layout, const HistogramPool& kept, const Level& level) {
    Scratch scratch = make_scratch<SHARED>(layout, targets.slots);
    for (int place = blockIdx.x; place < level.tier_size; place += gridDim.x) {
        int n = level.tier[place];
        OpenNode node = level.nodes[n];
        bool may_split = level.depth < rule.max_depth && node.stop - node.start >= rule.min_samples_split;
        bool refined = may_split && has_real_weights(targets) && refine_weights(targets, entries, node);
        if (may_split && !CLASSES && !BOOSTED) may_split = refine_targets(targets, entries, node, refined);

        int number = refined ? -1 : level.histograms[n];
        Terms terms = {{0, 0, 0, 0}, 1, 0};
        if (BOOSTED && may_split) {
            terms = gradient_terms(rule, entries, kept, number, node);
            may_split = terms.totals.weight >> 1 >= least_weight(rule, node);
            if (may_split && !gradients_span_enough(rule, entries, node)) {
                refined = true, number = -1, may_split = refine_gradients(targets, rule, entries, node);
                terms = gradient_terms(rule, entries, kept, number, node);
            }
        } else if (may_split || CLASSES) {
            int column = number < 0 ? 0 : drawn_column(table, rule, node.path, 0);
            Histogram first = kept_column(table, rule, kept, greater(number, 0), 0, column);
            terms = tally<SHARED>(targets, entries, scratch, node, first, number < 0 ? 0 : bin_count(table, column));
        }

        bool splits = false;
        may_split &= terms.present > 1 || !CLASSES;
        if (TEXTBOOK && may_split && textbook.min_impurity > 0.0) {
            may_split = !is_pure_enough(targets, rule, textbook, entries, scratch, node, terms);
        }
        if (may_split) {
            terms.min_weight = least_weight(rule, node);
            if (MONOTONE) terms.bounds = bounds_of(node);
            Split split =
                best_split<SHARED>(table, targets.slots, rule, textbook, entries, scratch, kept, number, node, terms);
            splits = record_split(rule, scratch, level, n, node, terms, split, [&](const Branches& branches) {
                if (!TEXTBOOK) return;
                if (!textbook.multiway && !(textbook.one_vs_rest && table.categorical[split.feature])) return;
                int k = number < 0 ? -1 : drawn_place(table, rule, node.path, split.feature);
                auto finish = [&](const Histogram& histogram, int count) {
                    finish_split(table, textbook, histogram, scratch, terms, count, split, branches);
                };
                with_column<SHARED>(table, rule, entries, scratch, kept, k < 0 ? -1 : number, node, terms.present, k,
                                    split.feature, finish);
            });
        }
        if (!BOOSTED && (!splits || level.every_leaf)) {
            f64* values = level.values + level.value_starts[n];
            if (CLASSES) class_leaf<SHARED>(targets, entries, scratch, node, terms.present, values);
            else number_leaf(targets, entries, node, values);
        }

        __syncthreads();  // the scratch is free for the next node, and every thread has read this one
        if (threadIdx.x == 0) {
            i32 rows = (i32)(node.stop - node.start);
            if (!splits) level.records[n] = {0, LEAF, rows, level.value_starts[n], (u16)terms.present, 0, 0, 0};
            level.outcomes[n].leaf_size = (u16)terms.present, level.outcomes[n].refined = refined;
            if (refined) {
                OpenNode& own = level.nodes[n];
                own.target_low = node.target_low;
                own.target_exponent = node.target_exponent, own.weight_exponent = node.weight_exponent;
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(EXPAND_THREADS, RESIDENT_BLOCKS)
expand_nodes(BinnedTable table, Targets targets, SplitRule rule, Textbook textbook, Entries entries, Layout layout,
             HistogramPool kept, Level level) {
    settle<true>(table, targets, rule, textbook, entries, layout, kept, level);
}

// For histograms too wide for shared memory: many classes, or two-byte bins.
extern "C" __global__ void __launch_bounds__(EXPAND_THREADS, RESIDENT_BLOCKS)
settle_wide_nodes(BinnedTable table, Targets targets, SplitRule rule, Textbook textbook, Entries entries, Layout layout,
                  HistogramPool kept, Level level) {
    settle<false>(table, targets, rule, textbook, entries, layout, kept, level);
}
