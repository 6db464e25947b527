// Ordering a node's categories, so that a subset of them is a cut like any other. A whole warp calls these.

// How categories are keyed: by a hash, or by the rule in its order number `which`.
struct Keying {
    bool hashed;
    u64 seed;
    int which;
};

template <class AnyRule> INLINE int category_orders(const AnyRule&, const NodeStats& stats) {
    return stats.present > 2 ? stats.present : 1;
}

template <class AnyRule, class Stats>
INLINE i64 key_of(const AnyRule& rule, const Histogram& histogram, const Scratch& scratch, const Stats& stats,
                  const Keying& keying, int j) {
    int bin = scratch.occupied[j];
    if (keying.hashed) return ((i64)mix(keying.seed, bin) & ~POSITION) | j;
    return (category_key(rule, histogram, scratch, stats, keying.which, bin) & ~POSITION) | j;
}

// Fill `scratch.keys` and sort them, by a bitonic network.
template <class AnyRule, class Stats>
INLINE void rank_bins(const AnyRule& rule, const Histogram& histogram, const Scratch& scratch, const Stats& stats,
                      const Keying& keying, int count) {
    int size = 2;
    while (size < count) size *= 2;
    __syncwarp();  // the last order may still be read
    ROLLED for (int j = lane_number(); j < size; j += WARP) {
        scratch.keys[j] = j < count ? key_of(rule, histogram, scratch, stats, keying, j) : MOST;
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
template <class AnyRule, class Stats>
INLINE int choose_categories(const AnyRule& rule, const Histogram& histogram, const Scratch& scratch,
                             const Stats& stats, const Keying& keying, int count, int at, bool& missing_left) {
    i64 pivot = scratch.keys[at];
    if (scratch.occupied[0] == MISSING_BIN) missing_left = key_of(rule, histogram, scratch, stats, keying, 0) <= pivot;
    int size = 0;
    ROLLED for (int j = lane_number(); j - lane_number() < count; j += WARP) {
        bool listed = j < count && (key_of(rule, histogram, scratch, stats, keying, j) <= pivot) != missing_left;
        u32 votes = __ballot_sync(ALL_LANES, listed);
        if (listed) scratch.chosen[size + lanes_before(votes)] = scratch.occupied[j] - 1;
        size += __popc(votes);
    }
    return size;
}
