// A node's best split. Each warp of a block takes every n-th drawn column: it sums that column's histogram,
// unless the node has a kept one, and scans it. Only the winning split leaves the block.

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
        int column = k < table.columns ? drawn_column(table, rule, node.path, k) : -1;
        if (column >= 0 && !is_unused(table, rule, node, column) && varies(table, entries, node, column)) found = k;
        found = across_block(found, Min());
    }
    return found;
}

// Call `use` with the k-th drawn column's histogram and the number of its occupied bins.
// `number` is the node's kept histogram, or -1.
template <bool SHARED, class Use>
INLINE void with_column(const BinnedTable& table, const SplitRule& rule, const Entries& entries, const Scratch& scratch,
                        const HistogramPool& kept, int number, const OpenNode& node, int present, int k, int column, Use use) {
    Histogram own = {scratch.cells, table.widest, count_shift(rule)};
    if (number < 0) accumulate<SHARED>(table, entries, node, column, own);
    Histogram histogram = number < 0 ? own : kept_column(table, rule, kept, number, k, column);
    int count = list_occupied(histogram, scratch, present, bin_count(table, column));
    use(histogram, count);
    __syncwarp();
    if (number < 0) clear_occupied(own, scratch, present, count);
}

// The best split among this warp's columns; for C4.5, the node's, in the first warp.
template <bool SHARED>
INLINE Split best_split(const BinnedTable& table, int slots, const SplitRule& rule, const Textbook& textbook,
                        const Entries& entries, const Scratch& scratch, const HistogramPool& kept, int number,
                        const OpenNode& node, const Terms& terms) {
    Split best = no_split();
    int first = 0, tried = rule.max_features;
    if (QUINLAN && !start_evaluating(textbook, scratch, terms, node)) return best;
    if (!QUINLAN && !MONOTONE && terms.totals.rows == 2 && (rule.seeded_ties || tried == table.columns)) tried = 0;
    while (first < table.columns) {
        int varied = 0;
        ROLLED for (int k = first + warp_number(); k < tried; k += warp_count()) {
            int column = drawn_column(table, rule, node.path, k), precedence = rule.seeded_ties ? k : column;
            if (is_unused(table, rule, node, column)) continue;
            auto search = [&](const Histogram& histogram, int count) {
                varied |= count > 1;
                if (QUINLAN) {
                    Verdict verdict = {UNUSABLE, 0.0, 0, 0};
                    if (count > 1) {
                        verdict = evaluate_column(table, slots, textbook, histogram, scratch, terms, node, column, count);
                    }
                    if (lane_number() == 0) scratch.verdicts[column] = verdict;
                } else if (count > 1 && TEXTBOOK) {
                    search_textbook(table, rule, textbook, histogram, scratch, terms, node.path, precedence, column,
                                    count, best);
                } else if (count > 1) {
                    search_column(table, rule, histogram, scratch, terms, node.path, precedence, column, count, best);
                }
            };
            with_column<SHARED>(table, rule, entries, scratch, kept, number, node, terms.present, k, column, search);
        }
        if (across_block(varied, Max())) break;
        first = first_varying(table, rule, entries, node, tried);  // as in scikit-learn, draw on
        tried = first + 1, number = -1;
    }
    if (QUINLAN) {
        __syncthreads();  // every verdict is in
        if (warp_number() == 0) best = choose_column(table, textbook, scratch);
    }
    if (TEXTBOOK && best.merit < textbook.min_merit * (textbook.gain_ratio ? 1.0 : (f64)terms.totals.weight)) {
        return no_split();
    }
    return best;
}

// The place at which a column was drawn, or -1 if it is not among the first `max_features`.
INLINE int drawn_place(const BinnedTable& table, const SplitRule& rule, u64 path, int column) {
    if (rule.max_features == table.columns) return column;
    ROLLED for (int k = 0; k < rule.max_features; k++) {
        if (drawn_column(table, rule, path, k) == column) return k;
    }
    return -1;
}
