// The best cut of one column. A whole warp calls these.

struct Split {
    f64 merit;
    f64 score;
    int precedence;  // among equal merits, the lowest wins
    int feature;
    int lower_bin;
    int upper_bin;
    int size;
    int left_rows;
    bool missing_left;
    f64 middle;
};

// A column of a node that is being searched.
struct Column {
    u64 path;  // the node's
    int number;
    int precedence;
    int occupied;  // bins
};

INLINE Split no_split() { return {NO_SCORE, NO_SCORE, 0, LEAF, 0, 0, 0, 0, false}; }

INLINE int random_edge(const BinnedTable& table, int column, int first, int last, u64 word) {
    const f64* lowest = table.lowest + table.offsets[column];
    f64 position = fraction(word);
    f64 value = lowest[first] * (1.0 - position) + table.highest[table.offsets[column] + last] * position;
    while (last - first > 1) {
        int middle = (first + last) >> 1;
        (lowest[middle] <= value ? first : last) = middle;
    }
    return first;
}

// Make `best` the better of itself and the column's best cut.
template <class AnyRule, class Stats>
INLINE void best_cut(const AnyRule& rule, const BinnedTable& table, const SplitParams& params,
                     const Histogram& histogram, const Scratch& scratch, const Stats& stats, const Column& own,
                     Split& best) {
    auto [path, column, precedence, count] = own;
    const u16* bins = scratch.occupied;
    bool categorical = table.categorical[column], has_missing = bins[0] == MISSING_BIN;
    int orders = categorical ? category_orders(rule, stats) : (has_missing ? 2 : 1);
    if (params.random_cuts || count == 2) orders = 1;
    u64 seed = mix(mix(path, RANDOM_CUTS), column);

    ROLLED for (int order = 0; order < orders; order++) {
        Cuts cuts = {categorical, 0, 0, count - 2, MONOTONE ? params.monotonic_cst[column] : 0, count - 1};
        Keying keying = {params.random_cuts != 0, seed, order};
        int edge = MISSING_BIN;
        if (categorical) {
            if (params.random_cuts) cuts.first = cuts.last = below(seed, count - 1);
            rank_bins(rule, histogram, scratch, stats, keying, count);
        } else {
            if (has_missing) {
                cuts.begin = count == 2 || !params.random_cuts ? 1 - order : (int)(seed & 1);
                cuts.first = 1, cuts.last = count - 2 + cuts.begin;
            }
            if (params.random_cuts && count - cuts.first > 1) {
                edge = random_edge(table, column, bins[cuts.first], bins[count - 1], seed);
                cuts.first = cuts.last = count_under(bins, count, edge + 1) - 1;
            }
        }

        bool noisy = adds_noise(rule, stats);
        if (noisy) {
            cuts.seed = mix(mix(path, SCORE_NOISE), 2 * column + cuts.begin);
            cuts.penalty = categorical ? -subset_merit(rule, stats, count, 0.0) : 0.0;
        }
        Cut cut = score_cuts<false>(rule, histogram, scratch, params, stats, cuts);
        f64 merit = categorical && !noisy ? subset_merit(rule, stats, count, cut.score) : cut.score;
        if (merit < best.merit || cut.score == NO_SCORE) continue;
        bool lower_cut = column == best.feature && !categorical && bins[cut.at] < best.lower_bin;
        if (merit == best.merit && precedence >= best.precedence && !lower_cut) continue;

        best = {merit, noisy ? cut.gain : cut.score, precedence, column, 0, 0, 0, cut.left_rows, cut.larger_left};
        best.middle = cut.middle;
        if (categorical) {
            best.size = choose_categories(rule, histogram, scratch, stats, keying, count, cut.at, best.missing_left);
        } else if (cut.at == count - 1) {
            best.lower_bin = bin_count(table, column) - 1, best.upper_bin = MISSING_BIN, best.missing_left = false;
        } else {
            best.lower_bin = params.random_cuts ? edge : bins[cut.at];
            best.upper_bin = params.random_cuts ? edge + 1 : bins[cut.at + 1];
            if (has_missing) best.missing_left = cuts.begin == 0;
        }
    }
}
