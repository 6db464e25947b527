// Scoring the cuts of one column, 32 at a time, in the arithmetic of cpu/scan.py. A whole warp calls these.

constexpr f64 NO_SCORE = -1.0;
constexpr i64 POSITION = 0xFFFF;  // the part of a sort key that is a place in `occupied`

// The cuts after bins `first` to `last`, of the occupied ones in their order or `ranked` by their keys.
// The left side starts at bin `begin`.
struct Cuts {
    bool ranked;
    int begin;
    int first;
    int last;
    int direction;  // the column's monotonic constraint, which holds for the cuts before bin `ordered`
    int ordered;
    u64 seed;     // of the rule's noise
    f64 penalty;  // of a subset of categories, which comes off a score before the noise is added
};

struct Cut {
    f64 score;
    int at;
    int left_rows;
    f64 middle;  // of the two sides' values, for monotonic constraints
    bool larger_left;
    f64 gain;  // if the rule adds noise, so that `score` is the cut's merit: what it gains without
};

template <class AnyRule> INLINE bool adds_noise(const AnyRule&, const NodeStats&) { return false; }
template <class AnyRule> INLINE f64 noisy_merit(const AnyRule&, const NodeStats&, f64 gain, u64, int) { return gain; }
// For a rule that keeps sums of its own. It is called before each order of a column is scored.
template <class AnyRule> INLINE void prepare_cuts(const AnyRule&, const Scratch&, const NodeStats&, const Cuts&) {}

INLINE int bin_in_order(const Scratch& scratch, const Cuts& cuts, int j) {
    return scratch.occupied[cuts.ranked ? scratch.keys[j] & POSITION : j];
}

INLINE f64 target_sum(i64 high, i64 low) {
    return !CLASSES && REAL_WEIGHTS ? (f64)high * 4294967296.0 + (f64)low : (f64)low;
}

INLINE i64 class_weight(const Histogram& histogram, const Scratch& scratch, int p, int bin) {
    return read_cell(histogram, (int)scratch.present[p], bin).weight;
}

// One bin over all classes. The last of them counts as a target of 1.
INLINE Totals read_bin(const Histogram& histogram, const Scratch& scratch, int present, int bin) {
    if (!CLASSES) return read_cell(histogram, 0, bin);
    Totals sum = {0, 0, 0, 0};
    ROLLED for (int p = 0; p < present; p++) {
        Totals cell = read_cell(histogram, (int)scratch.present[p], bin);
        sum.rows += cell.rows, sum.weight += cell.weight, sum.low = cell.weight;
    }
    return sum;
}

// Fill `scratch.occupied`. Returns how many bins that is.
INLINE int list_occupied(const Histogram& histogram, const Scratch& scratch, int present, int bins) {
    int count = 0;
    ROLLED for (int bin = lane_number(); bin - lane_number() < bins; bin += WARP) {
        bool occupied = bin < bins && read_bin(histogram, scratch, present, bin).rows > 0;
        u32 votes = __ballot_sync(ALL_LANES, occupied);
        if (occupied) scratch.occupied[count + lanes_before(votes)] = (u16)bin;
        count += __popc(votes);
    }
    __syncwarp();
    return count;
}

// Class p's weight left of each lane's cut. `bin` is -1 in a lane past the last cut.
INLINE i64 left_of_class(const Histogram& histogram, const Scratch& scratch, int p, int bin, bool starting) {
    i64 weight = bin < 0 ? 0 : class_weight(histogram, scratch, p, bin);
    i64 left = running_sum(weight + (lane_number() == 0 && !starting ? scratch.left_weights[p] : 0));
    i64 total = __shfl_sync(ALL_LANES, left, WARP - 1);
    if (lane_number() == 0) scratch.left_weights[p] = total;
    return left;
}

// The first best cut; its score is NO_SCORE if none is allowed. With ALONE, each bin is a left side by itself.
template <bool ALONE, class AnyRule, class Stats>
INLINE Cut score_cuts(const AnyRule& rule, const Histogram& histogram, const Scratch& scratch,
                      const SplitParams& params, const Stats& stats, const Cuts& cuts) {
    const Totals& all = stats.totals;
    prepare_cuts(rule, scratch, stats, cuts);
    f64 whole = unsplit_score(rule, scratch, stats);
    auto left_sum = [](i64& carry, i64 value) { return ALONE ? value : carry_on(carry, value); };

    Totals carry = {0, 0, 0, 0};
    Cut best = {NO_SCORE, 0, 0};
    ROLLED for (int base = cuts.begin; base <= cuts.last; base += WARP) {
        int j = base + lane_number();
        int bin = j > cuts.last ? -1 : bin_in_order(scratch, cuts, j);
        Totals cell = bin < 0 ? Totals{0, 0, 0, 0} : read_bin(histogram, scratch, stats.present, bin);
        // Whole weights share one sum with the rows, as they share a word of a cell.
        i64 weight = left_sum(carry.weight, REAL_WEIGHTS ? cell.weight : (cell.rows << histogram.shift) | cell.weight);
        i64 rows = REAL_WEIGHTS ? left_sum(carry.rows, cell.rows) : weight >> histogram.shift;
        if (!REAL_WEIGHTS) weight &= (1ll << histogram.shift) - 1;
        Sides weights = {(f64)weight, (f64)(all.weight - weight)}, sums = {0.0, 0.0};
        auto sum_targets = [&] {
            i64 high = !CLASSES && REAL_WEIGHTS ? left_sum(carry.high, cell.high) : 0;
            i64 low = left_sum(carry.low, cell.low);
            sums = {target_sum(high, low), target_sum(all.high - high, all.low - low)};
            return sums;
        };
        auto class_sum = [&](int p) {
            if (!ALONE) return left_of_class(histogram, scratch, p, bin, base == cuts.begin);
            return bin < 0 ? 0 : class_weight(histogram, scratch, p, bin);
        };
        f64 score = score_cut(rule, scratch, stats, whole, lesser(j, cuts.last), weight, weights, sum_targets, class_sum);

        bool allowed = lesser(rows, all.rows - rows) >= params.min_samples_leaf &&
                       lesser(weight, all.weight - weight) >= stats.min_weight;
        Sides values = {0.0, 0.0};
        if (MONOTONE) {
            values = side_values(rule, stats, sums, weights, score);
            allowed &= obeys(stats.bounds, values, j < cuts.ordered ? cuts.direction : 0);
        }
        f64 gain = score - cuts.penalty;
        if (adds_noise(rule, stats)) score = noisy_merit(rule, stats, gain, cuts.seed, j);
        if (allowed && j >= cuts.first && j <= cuts.last && score > best.score) {
            bool larger_left = params.weights_are_rows ? 2 * weight > all.weight : 2 * rows > all.rows;
            best = {score, j, (int)rows, (values.left + values.right) * 0.5, larger_left, gain};
        }
    }
    f64 score = across_warp(best.score, Max());
    i64 packed = ((i64)best.at << 32) | ((i64)best.left_rows << 1) | (i64)best.larger_left;
    i64 first = across_warp(best.score == score ? packed : MOST, Min());
    int winner = ((int)(first >> 32) - cuts.begin) & (WARP - 1);
    f64 middle = MONOTONE ? __shfl_sync(ALL_LANES, best.middle, winner) : 0.0;
    f64 gain = adds_noise(rule, stats) ? __shfl_sync(ALL_LANES, best.gain, winner) : 0.0;
    return {score, (int)(first >> 32), (int)((first & LOW_HALF) >> 1), middle, (first & 1) != 0, gain};
}
