// Quantising a large node anew, by many blocks. Those that write its entries note its Extremes, `plan_level` chooses
// its new scales, and `build_histograms` rewrites each statistic as it reads it.

INLINE bool may_requantise(const Targets& targets) { return !CLASSES || has_real_weights(targets); }

// The extremes of some entries' integers. A gradient counts by its size.
struct Span {
    i64 least;
    i64 most;
    i64 weight;
};

INLINE Span noted_span(const Extremes& noted) {
    return {(i64)(LOW_HALF - __ldca(&noted.least_target)), (i64)__ldca(&noted.most_target),
            (i64)__ldca(&noted.most_weight)};
}

// The halves of the statistics that have too little precision.
INLINE int shortfall(const Targets& targets, const SplitParams& params, const Span& span) {
    if (BOOSTED) return gradients_are_precise(params, span.most, span.weight) ? 0 : NEW_TARGETS | NEW_WEIGHTS;
    return (!CLASSES && span.most - span.least < LEAST_SPAN ? NEW_TARGETS : 0) |
           (has_real_weights(targets) && span.weight < LEAST_SPAN ? NEW_WEIGHTS : 0);
}

// A whole warp calls it.
INLINE void note_range(RawRange& noted, f64 lowest, f64 highest, f64 heaviest) {
    lowest = across_warp(lowest, Min()), highest = across_warp(highest, Max()), heaviest = across_warp(heaviest, Max());
    if (lane_number()) return;
    raise_to(&noted.lowest, ~unsigned_key(lowest));
    raise_to(&noted.highest, unsigned_key(highest));
    raise_to(&noted.heaviest, unsigned_key(heaviest));
}

// A whole warp calls it for a run of a large node's entries. Most nodes show their precision in their first entries.
// If one lacks it, so does each of its runs: the raw numbers of all its rows are then noted.
INLINE void note_extremes(const Targets& targets, const SplitParams& params, const Entries& entries, i64 output,
                          i64 start, i64 stop, Extremes& noted) {
    Span span = noted_span(noted);
    i64 hessians = 0, i = start + lane_number();
    if (!__ballot_sync(ALL_LANES, shortfall(targets, params, span))) return;
    ROLLED for (i64 end = lesser(start + WARP, stop); i - lane_number() < stop; end = stop) {
        ROLLED for (; i - lane_number() < end; i += WARP) {
            if (i >= end) continue;
            u64 statistic = entries.statistics[i];
            i64 gradient = (i64)statistic >> 32, target = BOOSTED ? greater(gradient, -gradient) : target_of(statistic);
            span = {lesser(span.least, target), greater(span.most, target),
                    greater<i64>(span.weight, weight_of(statistic))};
            hessians += weight_of(statistic);
        }
        span = {across_warp(span.least, Min()), across_warp(span.most, Max()), across_warp(span.weight, Max())};
        if (lane_number() == 0) {
            raise_to(&noted.least_target, LOW_HALF - span.least);
            raise_to(&noted.most_target, span.most), raise_to(&noted.most_weight, span.weight);
        }
        if (!shortfall(targets, params, span)) return;
    }

    f64 lowest = infinity(), highest = -infinity(), heaviest = 0.0;
    ROLLED for (i = start + lane_number(); i < stop; i += WARP) {
        i64 at = output * targets.rows + entries.rows[i];
        f64 value = BOOSTED ? size_of((f64)targets.values[at]) : (f64)targets.values[at];
        lowest = lesser(lowest, value), highest = greater(highest, value);
        if (BOOSTED || has_real_weights(targets)) heaviest = greater(heaviest, (f64)targets.weights[at]);
    }
    note_range(noted.raw, lowest, highest, heaviest);
    hessians = across_warp(hessians, Add());
    if (BOOSTED && lane_number() == 0) atomicAdd(&noted.hessians, (u64)hessians);
}

// Give the node the scales for its shortfall. Returns false, and changes nothing, if it is a leaf instead.
INLINE bool rescale(const SplitParams& params, const Extremes& noted, int halves, OpenNode& node) {
    f64 lowest = number_of(~noted.raw.lowest), highest = number_of(noted.raw.highest);
    f64 heaviest = number_of(noted.raw.heaviest);
    if (BOOSTED) {
        if ((i64)noted.hessians >> 1 < least_weight(params, node) || highest < LEAST_HESSIAN) return false;
        scale_gradients(params, highest, heaviest, node);
        return true;
    }
    if (halves & NEW_TARGETS) {
        if (lowest == highest) return false;
        scale_targets(lowest, highest, node);
    }
    if (halves & NEW_WEIGHTS) scale_weights(heaviest, node);
    return true;
}

// Entry i's statistic on the node's new scales. A half that is written is never read, so the blocks that have other
// columns of the same entries need no order.
INLINE u64 requantised(const Targets& targets, const Entries& entries, const OpenNode& node, int halves, i64 i, u32 row,
                       bool write) {
    u32* own = (u32*)(entries.statistics + i);
    i64 at = node.output * targets.rows + row;
    u64 statistic = BOOSTED ? rounded(node, (f64)targets.values[at], (f64)targets.weights[at], row) : 0;
    if (!BOOSTED) {
        bool new_target = !CLASSES && (halves & NEW_TARGETS), new_weight = REAL_WEIGHTS && (halves & NEW_WEIGHTS);
        u64 target = new_target ? fixed_target((f64)targets.values[at], node.target_low, node.target_exponent) : own[1];
        u64 weight = new_weight ? fixed_weight((f64)targets.weights[at], node.weight_exponent) : own[0];
        statistic = (target << 32) | weight;
    }
    if (write && (halves & NEW_TARGETS)) own[1] = target_of(statistic);
    if (write && (halves & NEW_WEIGHTS)) own[0] = weight_of(statistic);
    return statistic;
}
