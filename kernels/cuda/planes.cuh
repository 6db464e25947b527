// A block's histograms in shared memory, as planes of 32-bit words laid out [slot][bin][lane]. Where each lane of a
// warp has its own place in a bin, no two share a bank, and an atomic takes one pass. histograms.py sizes them.

// A chunk's rows, whole weights, hessians and gradients each add up within 32 bits. Other sums take two planes.
constexpr int WEIGHT_PLANE = 1, HIGH_PLANE = 3;
constexpr int LOW_PLANE = REAL_WEIGHTS ? 5 : 2;
constexpr int PLANES = CLASSES ? 2 + REAL_WEIGHTS : BOOSTED ? 3 : LOW_PLANE + 2;

INLINE void add_to_two_planes(u32* word, int plane_words, u64 value) {
    u32 low = (u32)value, high = (u32)(value >> 32);
    high += atomicAdd(word, low) + low < low;
    if (high) atomicAdd(word + plane_words, high);
}

// `word` is the cell's place in the first plane.
INLINE void add_to_planes(u32* word, int plane_words, u64 statistic) {
    Totals entry = totals_of(statistic);
    atomicAdd(word, 1u);
    if (REAL_WEIGHTS) add_to_two_planes(word + WEIGHT_PLANE * plane_words, plane_words, entry.weight);
    else atomicAdd(word + WEIGHT_PLANE * plane_words, (u32)entry.weight);
    if (REAL_WEIGHTS && !CLASSES) add_to_two_planes(word + HIGH_PLANE * plane_words, plane_words, entry.high);
    if (BOOSTED) atomicAdd(word + LOW_PLANE * plane_words, (u32)entry.low);
    else if (!CLASSES) add_to_two_planes(word + LOW_PLANE * plane_words, plane_words, entry.low);
}

// Add a cell to `sum`, and clear it.
INLINE void take_from_planes(u32* word, int plane_words, Totals& sum) {
    if (*word == 0) return;
    auto take = [&](int plane) {
        u64 value = word[plane * plane_words];
        word[plane * plane_words] = 0;
        return value;
    };
    auto take_two = [&](int plane) { return (i64)(take(plane) | take(plane + 1) << 32); };
    sum.rows += take(0);
    sum.weight += REAL_WEIGHTS ? take_two(WEIGHT_PLANE) : (i64)take(WEIGHT_PLANE);
    if (REAL_WEIGHTS && !CLASSES) sum.high += take_two(HIGH_PLANE);
    if (!CLASSES) sum.low += BOOSTED ? (i64)(i32)take(LOW_PLANE) : take_two(LOW_PLANE);
}
