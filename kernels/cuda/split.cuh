// Split search. Each warp of a block takes every n-th drawn column: it sums that column's histogram, unless
// the node has a kept one, and scans it. Only the winning split leaves the block.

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
};

INLINE int random_edge(const BinnedTable& table, int column, int first, int last, u64 word) {
    const f64* lowest = table.lowest + table.offsets[column];
    f64 share = fraction(word);
    f64 value = lowest[first] * (1.0 - share) + table.highest[table.offsets[column] + last] * share;
    while (last - first > 1) {
        int middle = (first + last) >> 1;
        (lowest[middle] <= value ? first : last) = middle;
    }
    return first;
}

// Make `best` the better of itself and the column's best cut. The column has `count` occupied bins.
INLINE void search_column(const BinnedTable& table, const SplitRule& rule, const Histogram& histogram,
                          const Scratch& scratch, const Terms& terms, u64 path, int precedence, int column, int count,
                          Split& best) {
    const u16* bins = scratch.occupied;
    bool categorical = table.categorical[column], has_missing = bins[0] == MISSING_BIN;
    int orders = categorical ? (terms.present > 2 ? terms.present : 1) : (has_missing ? 2 : 1);
    if (rule.random_cuts || count == 2) orders = 1;
    u64 seed = mix(mix(path, RANDOM_CUTS), column);
    f64 discount = categorical && rule.discount_subsets ? subset_discount(terms.totals.rows, count) : 1.0;

    ROLLED for (int order = 0; order < orders; order++) {
        Cuts cuts = {categorical, 0, 0, count - 2};
        Keying keying = {rule.random_cuts != 0, seed, (terms.present == 2) + order};
        int edge = MISSING_BIN;
        if (categorical) {
            if (rule.random_cuts) cuts.first = cuts.last = below(seed, count - 1);
            rank_bins(histogram, scratch, terms, keying, count);
        } else {
            if (has_missing) {
                cuts.begin = count == 2 || !rule.random_cuts ? 1 - order : (int)(seed & 1);
                cuts.first = 1, cuts.last = count - 2 + cuts.begin;
            }
            if (rule.random_cuts && count - cuts.first > 1) {
                edge = random_edge(table, column, bins[cuts.first], bins[count - 1], seed);
                cuts.first = cuts.last = count_under(bins, count, edge + 1) - 1;
            }
        }

        Cut cut = score_cuts(histogram, scratch, rule, terms, cuts);
        f64 merit = cut.score * discount;
        if (merit < best.merit || cut.score == NO_SCORE) continue;
        bool lower_cut = column == best.feature && !categorical && bins[cut.at] < best.lower_bin;
        if (merit == best.merit && precedence >= best.precedence && !lower_cut) continue;

        best = {merit, cut.score, precedence, column, 0, 0, 0, cut.left_rows, 2ll * cut.left_rows > terms.totals.rows};
        if (categorical) {
            best.size = choose_categories(histogram, scratch, terms, keying, count, cut.at, best.missing_left);
        } else if (cut.at == count - 1) {
            best.lower_bin = bin_count(table, column) - 1, best.upper_bin = MISSING_BIN, best.missing_left = false;
        } else {
            best.lower_bin = rule.random_cuts ? edge : bins[cut.at];
            best.upper_bin = rule.random_cuts ? edge + 1 : bins[cut.at + 1];
            if (has_missing) best.missing_left = cuts.begin == 0;
        }
    }
}

// Sum one column into the warp's own histogram. Several loads are in flight before the first is used.
template <bool SHARED>
INLINE void accumulate(const BinnedTable& table, const Entries& entries, const OpenNode& node, int column,
                       const Histogram& into) {
    constexpr int AT_ONCE = 4;
    ROLLED for (i64 first = node.start + lane_number(); first < node.stop; first += AT_ONCE * WARP) {
        int bins[AT_ONCE];
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            i64 i = first + step * WARP;
            bins[step] = i < node.stop ? bin_of(table, entries.rows[i], column) : -1;
        }
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            if (bins[step] >= 0) add_entry<SHARED>(into, bins[step], entries.statistics[first + step * WARP]);
        }
    }
    __syncwarp();
}

INLINE void clear_occupied(const Histogram& histogram, const Scratch& scratch, int present, int count) {
    ROLLED for (int j = lane_number(); j < count; j += WARP) {
        ROLLED for (int p = 0; p < present; p++) {
            u64* cell = cell_at(histogram, (int)scratch.present[p], scratch.occupied[j]);
            ROLLED for (int word = 0; word < CELL_WORDS; word++) cell[word] = 0;
        }
    }
    __syncwarp();
}

// The place of the first drawn column from `first` on that varies, or the number of columns.
INLINE int first_varying(const BinnedTable& table, const SplitRule& rule, const Entries& entries, const OpenNode& node,
                         int first) {
    int found = table.columns;
    ROLLED for (; first < table.columns && found == table.columns; first += warp_count()) {
        int k = first + warp_number();
        if (k < table.columns && varies(table, entries, node, drawn_column(table, rule, node.path, k))) found = k;
        found = across_block(found, Min());
    }
    return found;
}

// The best split among this warp's columns. `number` is the node's kept histogram, or -1.
template <bool SHARED>
INLINE Split best_split(const BinnedTable& table, const SplitRule& rule, const Entries& entries, const Scratch& scratch,
                        const Kept& kept, int number, const OpenNode& node, const Terms& terms) {
    Split best = {NO_SCORE, NO_SCORE, 0, LEAF, 0, 0, 0, 0, false};
    int first = 0, tried = rule.max_features;
    if (terms.totals.rows == 2 && (rule.seeded_ties || tried == table.columns)) tried = 0;
    while (first < table.columns) {
        int varied = 0;
        ROLLED for (int k = first + warp_number(); k < tried; k += warp_count()) {
            int column = drawn_column(table, rule, node.path, k);
            Histogram own = {scratch.cells, table.widest};
            if (number < 0) accumulate<SHARED>(table, entries, node, column, own);
            Histogram histogram = number < 0 ? own : kept_column(table, rule, kept, number, k, column);
            int count = list_occupied(histogram, scratch, terms.present, bin_count(table, column));
            if (count > 1) {
                varied = 1;
                int precedence = rule.seeded_ties ? k : column;
                search_column(table, rule, histogram, scratch, terms, node.path, precedence, column, count, best);
            }
            __syncwarp();
            if (number < 0) clear_occupied(own, scratch, terms.present, count);
        }
        if (across_block(varied, Max())) break;
        first = first_varying(table, rule, entries, node, tried);  // as in scikit-learn, draw on
        tried = first + 1, number = -1;
    }
    return best;
}
