// The columns that a node tries, in its seeded order. A whole warp calls each function that takes a node.

INLINE int bin_count(const BinnedTable& table, int column) {
    return (int)(table.offsets[column + 1] - table.offsets[column]);
}

INLINE int bin_of(const BinnedTable& table, u32 row, int column) {
    return __ldg(table.by_row + row * table.row_stride + column);
}

INLINE bool is_masked(const BinnedTable& table, const SplitParams& params, const OpenNode& node, int column) {
    return BOOSTED && params.feature_mask[node.output * table.columns + column];
}

// The state of the node's children if it splits this column, or -1 if interaction constraints forbid that.
INLINE int state_after(const SplitParams& params, const OpenNode& node, int column) {
    const auto& [starts, columns, following] = params.interactions;
    if (!BOOSTED || !starts) return 0;
    i64 start = starts[node.interactions], stop = starts[node.interactions + 1];
    i64 at = start + count_under(columns + start, (int)(stop - start), column);
    return at < stop && columns[at] == column ? following[at] : -1;
}

INLINE bool is_forbidden(const BinnedTable& table, const SplitParams& params, const OpenNode& node, int column) {
    return is_masked(table, params, node, column) || state_after(params, node, column) < 0;
}

// The column that `draw_columns` of the CPU puts at place k, with no array to shuffle. Step k took the
// column then at some place; go back through the earlier steps, 32 at a time, for any that moved it there.
INLINE int drawn_column(const BinnedTable& table, const SplitParams& params, u64 path, int k) {
    if (!params.seeded_ties && params.max_features == table.columns) return k;
    u64 key = mix(path, COLUMN_DRAWS);
    int place = k + below(mix(key, k), table.columns - k);
    while (k > 0) {
        int step = k - 1 - lane_number();
        u32 moved = __ballot_sync(ALL_LANES, step >= 0 && step + below(mix(key, step), table.columns - step) == place);
        k -= moved ? __ffs(moved) : WARP;
        if (moved) place = k;
    }
    return place;
}

INLINE bool varies(const BinnedTable& table, const Entries& entries, const OpenNode& node, int column) {
    int first = bin_of(table, entries.rows[node.start], column);
    ROLLED for (i64 i = node.start + lane_number(); i - lane_number() < node.stop; i += WARP) {
        if (__ballot_sync(ALL_LANES, i < node.stop && bin_of(table, entries.rows[i], column) != first)) return true;
    }
    return false;
}
