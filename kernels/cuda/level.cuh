// What the kernels of a level hand to each other in device memory, so that the host need not know the level.
// Every counter starts as 0.

INLINE int listed_nodes(const Chunks& chunks) { return (int)(*chunks.totals >> 32); }
INLINE i64 listed_chunks(const Chunks& chunks) { return (i64)(*chunks.totals & LOW_HALF); }

// Append node n, and return its number in the list. One atomic takes both places, so `firsts` ascend.
INLINE int append(const Chunks& chunks, int n, const OpenNode& node) {
    u64 before = atomicAdd(chunks.totals, (1ull << 32) | (u64)((node.stop - node.start - 1) / chunks.rows + 1));
    chunks.nodes[before >> 32] = n, chunks.firsts[before >> 32] = (u32)before;
    return (int)(before >> 32);
}

struct Chunk {
    int number;  // of its node in the list
    int n;       // and in the frontier
    i64 start;
    i64 stop;
};

INLINE Chunk find_chunk(const Chunks& chunks, const OpenNode* nodes, i64 chunk) {
    int number = count_under(chunks.firsts, listed_nodes(chunks), chunk + 1) - 1, n = chunks.nodes[number];
    i64 start = nodes[n].start + (chunk - chunks.firsts[number]) * chunks.rows;
    return {number, n, start, lesser(start + chunks.rows, nodes[n].stop)};
}

// Of some rows' raw numbers, as `unsigned_key`s. All three are maxima.
struct RawRange {
    u64 lowest;  // inverted
    u64 highest;
    u64 heaviest;
};

// What decides whether a large node is quantised anew. See extremes.cuh.
struct Extremes {
    u64 least_target;  // LOW_HALF less it
    u64 most_target;
    u64 most_weight;
    RawRange raw;
    u64 hessians;  // their sum
};

struct Frontier {
    OpenNode* nodes;
    i32 size;  // only a bound, where there are `parent_splits`
    i32 depth;
    const u64* parent_splits;  // the totals of the Chunks that were split to give this level, or null
    i64 large_rows;            // a node with more is large: many blocks share every pass over its entries
    Extremes* extremes;        // by `large_place`
};

INLINE bool is_large(const Frontier& frontier, const OpenNode& node) {
    return node.stop - node.start > frontier.large_rows;
}

// No two large nodes of a level have the same.
INLINE i64 large_place(const Frontier& frontier, const OpenNode& node) { return node.start / frontier.large_rows; }

constexpr int NEW_TARGETS = 1, NEW_WEIGHTS = 2;
// A small node's block checks its precision itself. A deferred node's drawn columns were all constant.
constexpr int SMALL = 0, LARGE = 1, UNSPLITTABLE = 2, DEFERRED = 3;

struct NodePlan {
    i32 parent;  // its histogram is this one of the last level's, less `sibling` of this level's; or -1
    i32 sibling;
    i32 first_drawn;  // its histogram has the columns that it draws from this place on
    u16 requantise;   // the halves of its statistics that `build_histograms` writes anew
    u16 status;
};

struct LevelPlan {
    NodePlan* nodes;
    Chunks summed;  // the nodes whose histograms come from their entries, with a chunk for each entry
    u64* histogram_count;
    const u64* parent_cells;  // the last level's pool, or null if histograms are not subtracted
    i64 warp_rows;            // one warp evaluates a node of up to so many
    i32* tiers;               // [size]: the other nodes from the front, and those from the back
    u64* tier_sizes;          // [2]
    u64* deferred_count;
};

// A large node's fixed-point sums, each as two words.
struct MomentSums {
    RawRange range;
    u64 weight_high;
    u64 weight_low;
    u64 target_high;
    u64 target_low;
    u64 square_high;
    u64 square_low;
};

struct LevelLeaves {
    f64* values;
    u64* value_count;
    i32 every_node;    // splits get leaf values too, since the level loop may yet refuse them
    i32 summed_first;  // the split rule needs each node's deviation, so all large nodes are summed beforehand
    Chunks large;      // the nodes that leaf_values.cu sums
    MomentSums* sums;  // by `large_place`
    u64* class_sums;   // [2 * slots] for each such place
};

INLINE i64 least_weight(const SplitParams& params, const OpenNode& node) {
    f64 weight = own_ldexp(params.min_weight_leaf, -node.weight_exponent) * WEIGHT_SLACK;
    return (i64)ceil(lesser(weight, power_of_two(62)));
}
