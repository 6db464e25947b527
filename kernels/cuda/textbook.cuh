// The splits and stopping rules of a Textbook, in the arithmetic of cpu/textbook.py. A whole warp calls these.

// Add the values of the first `count` lanes to `total` one by one, as the CPU does.
INLINE f64 add_in_order(f64 total, f64 value, int count) {
    ROLLED for (int lane = 0; lane < lesser(count, WARP); lane++) total += __shfl_sync(ALL_LANES, value, lane);
    return total;
}

// A whole block calls this one.
INLINE bool is_pure_enough(const Targets& targets, const SplitRule& rule, const Textbook& textbook,
                           const Entries& entries, const Scratch& scratch, const OpenNode& node, const Terms& terms) {
    if (!CLASSES) return leaf_moments(targets, entries, node).deviation < textbook.min_impurity;
    i64 weight = terms.totals.weight;
    if (rule.entropy) return node_entropy(scratch, terms) / (f64)weight < textbook.min_impurity;
    f64 mixed = 0.0;
    ROLLED for (int p = 0; p < terms.present; p++) {
        mixed += (f64)scratch.class_weights[p] * (f64)(weight - scratch.class_weights[p]);
    }
    return mixed / ((f64)weight * (f64)weight) < textbook.min_impurity;
}

// What one bin adds to the score of a multiway split.
INLINE f64 branch_part(const Histogram& histogram, const Scratch& scratch, bool entropy, const Terms& terms, int bin,
                       const Totals& cell) {
    const Totals& all = terms.totals;
    f64 part = entropy ? entropy_term(scratch, cell.weight) : 0.0;
    ROLLED for (int p = !entropy && terms.present == 2; p < terms.present; p++) {
        i64 low = CLASSES ? class_weight(histogram, scratch, p, bin) : cell.low;
        if (entropy) {
            part -= entropy_term(scratch, low);
        } else {
            f64 rest = target_sum(all.high - cell.high, (CLASSES ? scratch.class_weights[p] : all.low) - low);
            f64 difference = target_sum(cell.high, low) * (f64)(all.weight - cell.weight) - rest * (f64)cell.weight;
            part += difference * difference;
        }
    }
    return entropy ? part : part / (f64)cell.weight;
}

// The score of a branch for each occupied bin.
INLINE f64 multiway_split(const Histogram& histogram, const Scratch& scratch, const SplitRule& rule, const Terms& terms,
                          int count) {
    bool entropy = CLASSES && rule.entropy;
    f64 total = 0.0;
    ROLLED for (int base = 0; base < count; base += WARP) {
        int bin = scratch.occupied[lesser(base + lane_number(), count - 1)];
        Totals cell = read_bin(histogram, scratch, terms.present, bin);
        bool too_small = cell.rows < rule.min_samples_leaf || cell.weight < terms.min_weight;
        if (__ballot_sync(ALL_LANES, too_small)) return NO_SCORE;
        total = add_in_order(total, branch_part(histogram, scratch, entropy, terms, bin, cell), count - base);
    }
    return entropy ? greater(node_entropy(scratch, terms) - total, 0.0) : total / (f64)terms.totals.weight;
}

// The best split of one occupied bin from the others.
INLINE Cut lone_category(const Histogram& histogram, const Scratch& scratch, const SplitRule& rule, const Terms& terms,
                         u64 path, int column, int count) {
    int first = 0, last = count - 1;
    if (count == 2) first = last = scratch.occupied[0] == MISSING_BIN;
    else if (rule.random_cuts) first = last = below(mix(mix(path, RANDOM_CUTS), column), count);
    return score_cuts<true>(histogram, scratch, rule, terms, {false, first, first, last});
}

// The rows and weight on the left of a cut among numbers.
INLINE Totals left_side(const Histogram& histogram, const Scratch& scratch, int present, int count,
                        const Split& split) {
    i64 rows = 0, weight = 0;
    ROLLED for (int j = lane_number(); j < count; j += WARP) {
        int bin = scratch.occupied[j];
        if (bin == MISSING_BIN ? !split.missing_left : bin > split.lower_bin) continue;
        Totals cell = read_bin(histogram, scratch, present, bin);
        rows += cell.rows, weight += cell.weight;
    }
    rows = across_warp(rows, Add());
    return {rows, across_warp(weight, Add()), 0, 0};
}

// Weight times the split information.
INLINE f64 split_information(const Histogram& histogram, const Scratch& scratch, const Terms& terms, int count,
                             bool categorical, const Split& split) {
    f64 sides = 0.0;
    if (categorical) {
        ROLLED for (int base = 0; base < count; base += WARP) {
            int bin = scratch.occupied[lesser(base + lane_number(), count - 1)];
            f64 side = entropy_term(scratch, read_bin(histogram, scratch, terms.present, bin).weight);
            sides = add_in_order(sides, side, count - base);
        }
    } else {
        i64 left = left_side(histogram, scratch, terms.present, count, split).weight;
        sides = entropy_term(scratch, left) + entropy_term(scratch, terms.totals.weight - left);
    }
    return greater(entropy_term(scratch, terms.totals.weight) - sides, 1.0);
}

// As `search_column`, where categories may split in other ways than by subsets. Those are listed later.
INLINE void search_textbook(const BinnedTable& table, const SplitRule& rule, const Textbook& textbook,
                            const Histogram& histogram, const Scratch& scratch, const Terms& terms, u64 path,
                            int precedence, int column, int count, Split& best) {
    bool subsets = !textbook.multiway && !textbook.one_vs_rest, categorical = table.categorical[column];
    Split found = subsets ? best : no_split();
    if (subsets || !categorical) {
        search_column(table, rule, histogram, scratch, terms, path, precedence, column, count, found);
    } else if (textbook.multiway) {
        found.score = multiway_split(histogram, scratch, rule, terms, count);
    } else {
        Cut cut = lone_category(histogram, scratch, rule, terms, path, column, count);
        found.score = cut.score, found.lower_bin = scratch.occupied[cut.at], found.left_rows = cut.left_rows;
    }
    if (!subsets) {
        if (found.score == NO_SCORE) return;
        found.merit = found.score, found.feature = column, found.precedence = precedence;
        if (textbook.gain_ratio) found.merit /= split_information(histogram, scratch, terms, count, categorical, found);
        found.merit = snapped(found.merit);
        if (found.merit < best.merit || (found.merit == best.merit && precedence > best.precedence)) return;
    }
    best = found;
}

// Where a multiway tree's node writes its branches.
struct Branches {
    i32* rows;
    f64* shares;  // of the known weight, or 0 if that is next to nothing
};

// List the categories of the winning split in `scratch.chosen`, and write a multiway tree's branches.
// The split's column has `count` occupied bins.
INLINE void finish_split(const BinnedTable& table, const Textbook& textbook, const Histogram& histogram,
                         const Scratch& scratch, const Terms& terms, int count, Split& split,
                         const Branches& branches) {
    const Totals& all = terms.totals;
    bool missing = scratch.occupied[0] == MISSING_BIN;
    Totals unknown = QUINLAN ? read_bin(histogram, scratch, terms.present, MISSING_BIN) : Totals{0, 0, 0, 0};
    auto write = [&](int branch, i64 rows, i64 weight) {
        f64 share = (f64)weight / (f64)(all.weight - unknown.weight);
        branches.shares[branch] = share > TOLERANCE ? share : 0.0;
        branches.rows[branch] = (i32)(rows + (share > TOLERANCE ? unknown.rows : 0));
    };
    if (!table.categorical[split.feature]) {
        Totals left = left_side(histogram, scratch, terms.present, count, split);
        if (lane_number() == 0) write(0, left.rows, left.weight);
        if (lane_number() == 1) {
            write(1, all.rows - unknown.rows - left.rows, all.weight - unknown.weight - left.weight);
        }
        return;
    }
    if (textbook.one_vs_rest && split.lower_bin != MISSING_BIN) {
        if (lane_number() == 0) scratch.chosen[0] = (u16)(split.lower_bin - 1);
        split.size = 1;
    } else {
        split.size = count - missing, split.missing_left = missing && !QUINLAN;
        ROLLED for (int j = lane_number() + (missing && QUINLAN); j < count; j += WARP) {
            Totals cell = read_bin(histogram, scratch, terms.present, scratch.occupied[j]);
            if (j >= missing) scratch.chosen[j - missing] = scratch.occupied[j] - 1;
            if (textbook.multiway) write(j - (missing && QUINLAN), cell.rows, cell.weight);
        }
    }
    split.lower_bin = split.upper_bin = 0;
}
