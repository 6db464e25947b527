// What `evaluate_split` works on, and the usual steps of a split rule, as in cpu/splitter.py. A rule is a struct, and
// supplies a step by overloading it for that struct.

struct Splitter {
    const BinnedTable& table;
    const Targets& targets;
    const SplitParams& params;
    const Entries& entries;
    const HistogramPool& pool;
    Scratch scratch;
};

// Each thread has its own copy.
struct NodeState {
    OpenNode node;
    int histogram;  // its own in the pool, or -1
    bool requantised;
    int present;  // its classes, once they are tallied
};

// Where a multiway tree's node writes its branches.
struct Branches {
    i32* rows;
    f64* fractions;  // of the known weight, or 0 if that is next to nothing
};

INLINE i64 least_weight(const SplitParams& params, const OpenNode& node) {
    f64 weight = own_ldexp(params.min_weight_leaf, -node.weight_exponent) * WEIGHT_SLACK;
    return (i64)ceil(lesser(weight, power_of_two(62)));
}

template <class AnyRule> INLINE int columns_to_try(const AnyRule&, const Splitter& splitter, i64 rows) {
    const SplitParams& params = splitter.params;
    bool first_wins_ties = params.seeded_ties || params.max_features == splitter.table.columns;
    return rows == 2 && first_wins_ties && !MONOTONE ? 0 : params.max_features;
}

// A whole warp calls it, to make `best` the better of itself and the column's best split.
template <class AnyRule, class Stats>
INLINE void search_column(const AnyRule& rule, const Splitter& splitter, const Histogram& histogram, const Stats& stats,
                          const OpenNode&, const Column& column, Split& best) {
    best_cut(rule, splitter.table, splitter.params, histogram, splitter.scratch, stats, column, best);
}

// The whole block calls it once every column has been searched. `best` is the warp's own.
template <class AnyRule> INLINE void choose_split(const AnyRule&, const Splitter&, const NodeStats&, Split&) {}

// The winning warp calls it. `with_its_column(use)` calls use(histogram, occupied bins) for the split's column.
template <class AnyRule, class WithColumn>
INLINE void finish_split(const AnyRule&, const Splitter&, const NodeStats&, Split&, const Branches&, WithColumn) {}
