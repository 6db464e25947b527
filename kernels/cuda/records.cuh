// The records that the kernels take. source.py reads these definitions to lay out and check arguments, and
// defines the constants of contract.py before this file. NVRTC has no <stdint.h>.
//
// A module that grows trees is compiled for one layout of histogram cells (see cpu/histogram.py):
// CLASSES and REAL_WEIGHTS are 0 or 1, and Bin, Target and Weight are the types of those arrays.
// BOOSTED is 1 for Gradients, and MONOTONE for a job with monotonic_cst.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef int i32;
typedef long long i64;
typedef double f64;
typedef BIN_TYPE Bin;
typedef TARGET_TYPE Target;
typedef WEIGHT_TYPE Weight;

// Every kernel's shared memory; its launch gives the size.
extern __shared__ u64 shared_words[];

// A tile of the user's table, with any strides, in bytes.
struct Tile {
    const void* values;
    i64 rows;
    i64 columns;
    i64 row_stride;
    i64 column_stride;
    i32 is_double;
};

// Bins are kept by row alone: a row of up to 32 is one memory sector, and half the memory is saved.
struct BinnedTable {
    Bin* by_row;
    i64 row_stride;
    i32 columns;
    i32 widest;  // the bins of the widest column
    const i64* offsets;
    const u8* categorical;
    const f64* lowest;
    const f64* highest;
};

struct Targets {
    const Target* values;
    const Weight* weights;
    i32 slots;
    i32 weighted;  // `weights` is not empty
    i64 rows;
};

// All null without constraints.
struct Interactions {
    const i64* starts;
    const i32* columns;
    const i32* following;
};

// With what else a job or a round says about splits.
struct SplitParams {
    i32 random_cuts;
    i32 seeded_ties;
    i32 max_features;
    i32 max_depth;
    i64 min_samples_split;
    i64 min_samples_leaf;
    f64 min_weight_leaf;
    f64 min_gain;
    i32 gain_exponent;
    i32 weights_are_rows;
    i32 count_shift;
    i32 hessian_bits;
    const i8* monotonic_cst;
    const u8* feature_mask;
    Interactions interactions;
};

struct Entries {
    u32* rows;
    u64* statistics;  // a class or a fixed-point target in the high half, a weight in the low half
};

struct OpenNode {
    i64 start;
    i64 stop;
    u64 path;
    f64 target_low;
    i32 target_exponent;
    i32 weight_exponent;
    f64 low;  // monotonic constraints keep its value from `low` to `high`
    f64 high;
    i32 output;     // which of a round's trees it is in
    i32 histogram;  // in the level's pool, or -1. Until its level is planned, this is its parent's
    f64 noise;      // in a booster: what a cut that tells nothing gains at its tree's root
    i32 interactions;  // its state in the job's Interactions
};

// Some nodes of a frontier, each cut into chunks of up to `rows` entries. Kernels append to it: see level.cuh.
struct Chunks {
    i32* nodes;
    u32* firsts;  // each node's first chunk
    u64* totals;  // one word: the nodes in its high half, and their chunks in its low half
    i32 rows;
};

// NODE of contract.py.
struct Node {
    i32 child;
    i32 feature;
    i32 rows;
    u32 start;
    u16 size;
    u16 lower_bin;
    u16 upper_bin;
    u16 missing_left;
};

// What is known of an evaluated node, beside its record.
struct Outcome {
    i32 left_rows;
    u32 leaf_start;  // of its values, which a split has too if the level loop may yet refuse it
    i32 leaf_size;
};

// Histograms in device memory, each `size` words long, with `stride` bins a slot.
struct HistogramPool {
    u64* cells;
    i64 size;
    i64 stride;
};

// BINNED_NODE of contract.py, as one load.
struct alignas(16) BinnedNode {
    u32 column;
    u32 lowest;
    u32 span;
    u32 child;
};

struct BinnedTrees {
    BinnedNode* nodes;
    i64* roots;  // [outputs + 1]
    u8* flags;
};
