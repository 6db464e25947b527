// Ordering a node's categories, so that a subset of them is a cut like any other. A whole warp calls these.

// How categories are keyed: by a hash, by their mean target, or by their share of the class present[which].
struct Keying {
    bool hashed;
    u64 seed;
    int which;
};

INLINE i64 key_of(const Histogram& histogram, const Scratch& scratch, const Terms& terms, const Keying& keying, int j) {
    int bin = scratch.occupied[j];
    if (keying.hashed) return ((i64)mix(keying.seed, bin) & ~POSITION) | j;
    Totals cell = read_bin(histogram, scratch, terms.present, bin);
    if (BOOSTED) {
        f64 weight = (f64)terms.totals.weight, prior = PRIOR_ROWS * weight / (f64)terms.totals.rows;
        f64 excess = (f64)cell.low - terms.newton.gradient / weight * (f64)cell.weight;
        return (sort_key(excess / ((f64)cell.weight + prior)) & ~POSITION) | j;
    }
    f64 part = CLASSES ? (f64)class_weight(histogram, scratch, keying.which, bin) : target_sum(cell.high, cell.low);
    return (bits_of(part / (f64)cell.weight) & ~POSITION) | j;
}

INLINE f64 subset_discount(i64 rows, i64 count) {
    return (f64)rows / (f64)(rows + (count - 2) * lesser<i64>(SUBSET_ROWS * (count - 2), MOST_SUBSET_ROWS));
}

INLINE f64 subset_penalty(const Terms& terms, int count) {
    f64 share = lesser(1.0, greater(LEAST_PENALTY, RARE_ROWS * (f64)count / (f64)terms.totals.rows));
    return (f64)(count - 2) * terms.newton.noise * share;
}

// Fill `scratch.keys` and sort them, by a bitonic network.
INLINE void rank_bins(const Histogram& histogram, const Scratch& scratch, const Terms& terms, const Keying& keying,
                      int count) {
    int size = 2;
    while (size < count) size *= 2;
    __syncwarp();  // the last order may still be read
    ROLLED for (int j = lane_number(); j < size; j += WARP) {
        scratch.keys[j] = j < count ? key_of(histogram, scratch, terms, keying, j) : MOST;
    }
    __syncwarp();
    ROLLED for (int run = 2; run <= size; run *= 2) {
        ROLLED for (int distance = run / 2; distance; distance /= 2) {
            ROLLED for (int pair = lane_number(); pair < size / 2; pair += WARP) {
                int j = 2 * pair - (pair & (distance - 1));
                i64 a = scratch.keys[j], b = scratch.keys[j + distance];
                if ((a > b) == ((j & run) == 0)) scratch.keys[j] = b, scratch.keys[j + distance] = a;
            }
            __syncwarp();
        }
    }
}

// List in `scratch.chosen` the codes that go the other way than missing values, for the cut after keys[at].
// `missing_left` comes in as whether the left side is the larger. Returns the list's length.
INLINE int choose_categories(const Histogram& histogram, const Scratch& scratch, const Terms& terms,
                             const Keying& keying, int count, int at, bool& missing_left) {
    i64 pivot = scratch.keys[at];
    if (scratch.occupied[0] == MISSING_BIN) missing_left = key_of(histogram, scratch, terms, keying, 0) <= pivot;
    int size = 0;
    ROLLED for (int j = lane_number(); j - lane_number() < count; j += WARP) {
        bool listed = j < count && (key_of(histogram, scratch, terms, keying, j) <= pivot) != missing_left;
        u32 votes = __ballot_sync(ALL_LANES, listed);
        if (listed) scratch.chosen[size + lanes_before(votes)] = scratch.occupied[j] - 1;
        size += __popc(votes);
    }
    return size;
}
