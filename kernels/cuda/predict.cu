// Prediction: a thread takes a row through every tree, in order, which is the order of its sum.
#include "records.cuh"
#include "arithmetic.cuh"
#include "tile.cuh"

// PACKED_NODE of layouts.py, as one load.
struct alignas(16) PackedNode {
    f64 value;
    u32 link;
    u32 info;
};

struct PackedForest {
    const PackedNode* nodes;
    const i64* roots;
    const u16* categories;
    i32 trees;
    i32 slots;
};

INLINE bool goes_right(const PackedForest& forest, const PackedNode& node, f64 value) {
    bool missing_right = node.info & MISSING_RIGHT;
    if (!(node.info & (CATEGORY_BITS | CATEGORY_LIST))) return value > node.value || (value != value && missing_right);
    const u16* set = forest.categories + (i64)node.value;
    int code = value >= 0.0 && value < MAX_BINS ? (int)value : MAX_BINS;
    bool listed = node.info & CATEGORY_BITS ? code < 16 * BITSET_WORDS && (set[code >> 4] >> (code & 15)) & 1
                                            : is_listed(set + 1, set[0], code);
    return listed != missing_right;
}

// Returns the row's leaf, and leaves it in `node`.
INLINE u32 walk(const PackedForest& forest, const PackedNode* root, const Tile& tile, i64 row, PackedNode& node) {
    u32 at = 0;
    for (node = *root; !(node.info & IS_LEAF); node = root[at]) {
        at = node.link + goes_right(forest, node, read(tile, row, node.info >> INFO_SHIFT));
    }
    return at;
}

// Add leaf values to sums [rows, slots], zeros, but for trees with skip[tree * skip_stride + row].
// With a skip_stride of 0, none is skipped.
extern "C" __global__ void predict_tile(Tile tile, PackedForest forest, const u8* skip, i64 skip_stride, f64* sums) {
    i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= tile.rows) return;
    sums += row * forest.slots;
    f64 first = 0.0, second = 0.0;  // most models need no more, and these stay in registers
    for (int tree = 0; tree < forest.trees; tree++) {
        if (skip_stride && skip[tree * skip_stride + row]) continue;
        const PackedNode* root = forest.nodes + forest.roots[tree];
        PackedNode node;
        for (walk(forest, root, tile, row, node);; node = root[node.link]) {
            u32 slot = node.info >> INFO_SHIFT;
            if (slot == 0) first += node.value;
            else if (slot == 1) second += node.value;
            else sums[slot] += node.value;
            if (node.link == 0) break;
        }
    }
    sums[0] = first;
    if (forest.slots > 1) sums[1] = second;
}

// leaves: [rows, trees].
extern "C" __global__ void apply_tile(Tile tile, PackedForest forest, i64* leaves) {
    i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= tile.rows) return;
    for (int tree = 0; tree < forest.trees; tree++) {
        PackedNode node;
        leaves[row * forest.trees + tree] = walk(forest, forest.nodes + forest.roots[tree], tile, row, node);
    }
}
