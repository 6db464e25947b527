// A node's best split. Each warp of a block takes every n-th drawn column: it sums that column's histogram,
// unless the node has one in the pool, and scans it. Only the winning split leaves the block.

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
INLINE int first_varying(const BinnedTable& table, const SplitParams& params, const Entries& entries,
                         const OpenNode& node, int first) {
    int found = table.columns;
    ROLLED for (; first < table.columns && found == table.columns; first += warp_count()) {
        int k = first + warp_number();
        int column = k < table.columns ? drawn_column(table, params, node.path, k) : -1;
        bool allowed = column >= 0 && !is_forbidden(table, params, node, column);
        if (allowed && varies(table, entries, node, column)) found = k;
        found = across_block(found, Min());
    }
    return found;
}

// Call `use` with the k-th pooled column's histogram and the number of its occupied bins.
// `number` is the node's histogram in the pool, or -1.
template <bool SHARED, class Use>
INLINE void with_column(const Splitter& splitter, int number, const OpenNode& node, int present, int k, int column,
                        Use use) {
    const BinnedTable& table = splitter.table;
    Histogram own = {splitter.scratch.cells, table.widest, count_shift(splitter.params)};
    if (number < 0) accumulate<SHARED>(table, splitter.entries, node, column, own);
    Histogram histogram = number < 0 ? own : pooled_column(table, splitter.params, splitter.pool, number, k, column);
    int count = list_occupied(histogram, splitter.scratch, present, bin_count(table, column));
    use(histogram, count);
    __syncwarp();
    if (number < 0) clear_occupied(own, splitter.scratch, present, count);
}

// The same as `first_varying`, among the columns of a large node's histogram. They end before place `end`.
INLINE int first_varying_in_pool(const Splitter& splitter, const NodeState& state, int present, int end) {
    const BinnedTable& table = splitter.table;
    int found = end;
    ROLLED for (int k = state.first_drawn + warp_number(); k < found; k += warp_count()) {
        int column = drawn_column(table, splitter.params, state.node.path, k);
        if (is_forbidden(table, splitter.params, state.node, column)) continue;
        Histogram histogram =
            pooled_column(table, splitter.params, splitter.pool, state.node.histogram, k - state.first_drawn, column);
        if (list_occupied(histogram, splitter.scratch, present, bin_count(table, column)) > 1) found = k;
    }
    return across_block(found, Min());
}

// The best split among this warp's columns.
template <bool SHARED, class Stats>
INLINE Split best_split(const Rule& rule, const Splitter& splitter, NodeState& state, const Stats& stats) {
    const BinnedTable& table = splitter.table;
    const SplitParams& params = splitter.params;
    const OpenNode& node = state.node;
    Split best = no_split();
    int first = 0, tried = columns_to_try(rule, splitter, stats.totals.rows), number = node.histogram;
    int end = lesser(state.first_drawn + params.max_features, table.columns);
    if (state.first_drawn) {
        first = first_varying_in_pool(splitter, state, stats.present, end);
        tried = lesser(first + 1, end);
    }
    while (first < table.columns) {
        int varied = 0;
        ROLLED for (int k = first + warp_number(); k < tried; k += warp_count()) {
            int column = drawn_column(table, params, node.path, k), precedence = params.seeded_ties ? k : column;
            if (is_forbidden(table, params, node, column)) continue;
            auto search = [&](const Histogram& histogram, int count) {
                if (count < 2) return;
                varied = 1;
                Column own = {node.path, column, precedence, count};
                search_column(rule, splitter, histogram, stats, node, own, best);
            };
            with_column<SHARED>(splitter, number, node, stats.present, k - state.first_drawn, column, search);
        }
        if (across_block(varied, Max())) break;
        if (state.large) {
            state.deferred = end < table.columns;
            break;
        }
        first = first_varying(table, params, splitter.entries, node, tried);  // as in scikit-learn, draw on
        tried = first + 1, number = -1;
    }
    choose_split(rule, splitter, stats, best);
    return best;
}

// A column's place in the node's pooled histogram, or -1 if it is not there.
INLINE int pooled_place(const BinnedTable& table, const SplitParams& params, const NodeState& state, int column) {
    if (state.node.histogram < 0) return -1;
    if (params.max_features == table.columns) return column;
    ROLLED for (int k = 0; k < lesser(params.max_features, table.columns - state.first_drawn); k++) {
        if (drawn_column(table, params, state.node.path, state.first_drawn + k) == column) return k;
    }
    return -1;
}
