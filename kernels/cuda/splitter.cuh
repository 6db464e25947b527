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
    bool large;  // `plan_level` has seen to its precision, and it has a histogram in the pool
    bool requantised;
    bool deferred;    // it is large, and must draw further columns
    int first_drawn;  // as in its NodePlan
    int present;      // its classes, once they are tallied
    const MomentSums* sums;  // if it was summed beforehand
    bool is_root;
};

// Where a multiway tree's node writes its branches.
struct Branches {
    i32* rows;
    f64* fractions;  // of the known weight, or 0 if that is next to nothing
};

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
