// Histogram cells, laid out as in cpu/histogram.py.

constexpr int CELL_WORDS = (CLASSES ? 1 : 2) * (REAL_WEIGHTS ? 2 : 1);

// One column's histogram, wherever it lies.
struct Histogram {
    u64* cells;
    i64 stride;  // bins from one slot to the next
    int shift;   // where a word that the rows share with a weight has them
};

INLINE int count_shift(const SplitParams& params) { return BOOSTED ? params.count_shift : 32; }

INLINE u64* cell_at(const Histogram& histogram, int slot, int bin) {
    return histogram.cells + (slot * histogram.stride + bin) * CELL_WORDS;
}

template <bool SHARED> INLINE void add_to_cell(const Histogram& histogram, int slot, int bin, const Totals& part) {
    u64* cell = cell_at(histogram, slot, bin);
    if (REAL_WEIGHTS) {
        add_word<SHARED>(cell, part.rows);
        add_word<SHARED>(cell + 1, part.weight);
        if (!CLASSES) add_word<SHARED>(cell + 2, part.high);
    } else {
        add_word<SHARED>(cell, ((u64)part.rows << histogram.shift) | part.weight);
    }
    if (!CLASSES) add_word<SHARED>(cell + CELL_WORDS - 1, part.low);
}

INLINE int slot_of(u64 statistic) { return CLASSES ? target_of(statistic) : 0; }

template <bool SHARED> INLINE void add_entry(const Histogram& histogram, int bin, u64 statistic) {
    add_to_cell<SHARED>(histogram, slot_of(statistic), bin, totals_of(statistic));
}

INLINE Totals read_cell(const Histogram& histogram, int slot, int bin) {
    const u64* cell = cell_at(histogram, slot, bin);
    i64 low = CLASSES ? 0 : (i64)cell[CELL_WORDS - 1];
    if (REAL_WEIGHTS) return {(i64)cell[0], (i64)cell[1], CLASSES ? 0 : (i64)cell[2], low};
    return {(i64)(cell[0] >> histogram.shift), (i64)(cell[0] & ((1ull << histogram.shift) - 1)), 0, low};
}

// The k-th column of pooled histogram `number`. With all columns, parent and child agree on its place.
INLINE Histogram pooled_column(const BinnedTable& table, const SplitParams& params, const HistogramPool& pool,
                               int number, int k, int column) {
    i64 place = params.max_features == table.columns ? table.offsets[column] : (i64)k * table.widest;
    return {pool.cells + number * pool.size + place * CELL_WORDS, pool.stride, count_shift(params)};
}
