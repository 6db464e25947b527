// Scoring the cuts of one column, 32 at a time, in the arithmetic of cpu/gain.py. A whole warp calls these.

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
};

struct Cut {
    f64 score;
    int at;
    int left_rows;
    f64 middle;  // of the two sides' values, for monotonic constraints
    bool larger_left;
};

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

INLINE f64 entropy_term(const Scratch& scratch, i64 weight) {
    return weight < EXACT_LOGS ? scratch.entropy_terms[weight] : (f64)weight * own_log2((f64)weight);
}

// Class p's weight left of each lane's cut. `bin` is -1 in a lane past the last cut.
INLINE i64 left_of_class(const Histogram& histogram, const Scratch& scratch, int p, int bin, bool starting) {
    i64 weight = bin < 0 ? 0 : class_weight(histogram, scratch, p, bin);
    i64 left = running_sum(weight + (lane_number() == 0 && !starting ? scratch.left_weights[p] : 0));
    i64 total = __shfl_sync(ALL_LANES, left, WARP - 1);
    if (lane_number() == 0) scratch.left_weights[p] = total;
    return left;
}

// Weight * entropy, in bits.
INLINE f64 node_entropy(const Scratch& scratch, const Terms& terms) {
    f64 whole = entropy_term(scratch, terms.totals.weight);
    ROLLED for (int p = 0; p < terms.present; p++) whole -= entropy_term(scratch, scratch.class_weights[p]);
    return whole;
}

// The first best cut; its score is NO_SCORE if none is allowed. With ALONE, each bin is a left side by itself.
template <bool ALONE>
INLINE Cut score_cuts(const Histogram& histogram, const Scratch& scratch, const SplitRule& rule, const Terms& terms,
                      const Cuts& cuts) {
    const Totals& all = terms.totals;
    bool entropy = CLASSES && rule.entropy;
    f64 whole = entropy ? node_entropy(scratch, terms) : 0.0;
    auto left_sum = [](i64& carry, i64 value) { return ALONE ? value : carry_on(carry, value); };
    auto class_sum = [&](int p, int bin, bool starting) {
        if (!ALONE) return left_of_class(histogram, scratch, p, bin, starting);
        return bin < 0 ? 0 : class_weight(histogram, scratch, p, bin);
    };

    Totals carry = {0, 0, 0, 0};
    Cut best = {NO_SCORE, 0, 0};
    ROLLED for (int base = cuts.begin; base <= cuts.last; base += WARP) {
        int j = base + lane_number();
        int bin = j > cuts.last ? -1 : scratch.occupied[cuts.ranked ? scratch.keys[j] & POSITION : j];
        Totals cell = bin < 0 ? Totals{0, 0, 0, 0} : read_bin(histogram, scratch, terms.present, bin);
        // Whole weights share one sum with the rows, as they share a word of a cell.
        i64 weight = left_sum(carry.weight, REAL_WEIGHTS ? cell.weight : (cell.rows << histogram.shift) | cell.weight);
        i64 rows = REAL_WEIGHTS ? left_sum(carry.rows, cell.rows) : weight >> histogram.shift;
        if (!REAL_WEIGHTS) weight &= (1ll << histogram.shift) - 1;
        Sides weights = {(f64)weight, (f64)(all.weight - weight)}, sums = {0.0, 0.0};
        f64 score = 0.0;
        auto sum_targets = [&] {
            i64 high = !CLASSES && REAL_WEIGHTS ? left_sum(carry.high, cell.high) : 0;
            i64 low = left_sum(carry.low, cell.low);
            sums = {target_sum(high, low), target_sum(all.high - high, all.low - low)};
        };

        if (BOOSTED) {
            sum_targets();
            score = score_newton(terms.newton, sums, weights);
        } else if (entropy) {
            if (MONOTONE) sum_targets();
            f64 parts = entropy_term(scratch, weight) + entropy_term(scratch, all.weight - weight);
            ROLLED for (int p = terms.present - 1; p >= 0; p--) {
                i64 left = class_sum(p, bin, base == cuts.begin);
                parts -= entropy_term(scratch, left) + entropy_term(scratch, scratch.class_weights[p] - left);
            }
            score = whole > parts ? whole - parts : 0.0;
        } else if (CLASSES && terms.present > 2) {
            ROLLED for (int p = 0; p < terms.present; p++) {
                i64 left = class_sum(p, bin, base == cuts.begin);
                f64 difference = (f64)left * weights.right - (f64)(scratch.class_weights[p] - left) * weights.left;
                score = score + difference * difference;
            }
            score = score / (weights.left * weights.right);
        } else {
            sum_targets();
            f64 difference = sums.left * weights.right - sums.right * weights.left;
            score = difference * difference / (weights.left * weights.right);
        }

        bool allowed = lesser(rows, all.rows - rows) >= rule.min_samples_leaf &&
                       lesser(weight, all.weight - weight) >= terms.min_weight;
        Sides values = {0.0, 0.0};
        if (MONOTONE) {
            values = evaluate_cut(terms.newton, terms.bounds, (f64)all.weight, sums, weights, score);
            allowed &= obeys(terms.bounds, values, j < cuts.ordered ? cuts.direction : 0);
        }
        if (allowed && j >= cuts.first && j <= cuts.last && score > best.score) {
            bool larger_left = rule.weights_are_rows ? 2 * weight > all.weight : 2 * rows > all.rows;
            best = {score, j, (int)rows, (values.left + values.right) * 0.5, larger_left};
        }
    }
    f64 score = across_warp(best.score, Max());
    i64 packed = ((i64)best.at << 32) | ((i64)best.left_rows << 1) | (i64)best.larger_left;
    i64 first = across_warp(best.score == score ? packed : MOST, Min());
    f64 middle = MONOTONE ? __shfl_sync(ALL_LANES, best.middle, ((int)(first >> 32) - cuts.begin) & (WARP - 1)) : 0.0;
    return {score, (int)(first >> 32), (int)((first & LOW_HALF) >> 1), middle, (first & 1) != 0};
}

INLINE f64 gain_of(const SplitRule& rule, const Terms& terms, f64 score) {
    return rule.entropy ? score : (terms.present == 2 ? 2.0 : 1.0) * score / (f64)terms.totals.weight;
}
