// Laying out a round's trees for the walk on bins, as `tidy_records` and `lay_out_bins` of host/binned.py do.
#include "records.cuh"
#include "arithmetic.cuh"
#include "columns.cuh"

// The last bin on the left, once a cut is moved to the edge between bins that is nearest its midpoint.
INLINE int last_left_bin(const BinnedTable& table, const Node& split) {
    if (split.upper_bin == MISSING_BIN) return split.lower_bin;
    const f64* lowest = table.lowest + table.offsets[split.feature];
    f64 below = table.highest[table.offsets[split.feature] + split.lower_bin], above = lowest[split.upper_bin];
    f64 middle = below / 2 + above / 2;
    if (!(below <= middle && middle < above)) middle = below;
    int first = split.lower_bin + 1;
    for (int end = split.upper_bin; first < end;) {
        int bin = first + (end - first) / 2;
        if (lowest[bin] <= middle) first = bin + 1;
        else end = bin;
    }
    return first - 1;
}

INLINE BinnedNode binned_split(const BinnedTable& table, const Node& split, const u16* categories, u32 child, u8* flags,
                               u64* flag_count) {
    u32 column = split.feature, missing_left = split.missing_left;
    if (!split.size) return {column, 1 - missing_left, last_left_bin(table, split) - 1 + missing_left, child};
    int bins = bin_count(table, column);
    u32 first = (u32)atomicAdd(flag_count, (u64)bins);
    for (int bin = 0; bin < bins; bin++) flags[first + bin] = (u8)(1 - missing_left);
    for (int j = 0; j < split.size; j++) flags[first + 1 + categories[split.start + j]] = (u8)missing_left;
    return {column, first, (u32)BY_FLAGS, child};
}

// How many of the block's threads before this one vote yes, and how many in all. The whole block calls it.
INLINE int votes_before(bool vote, int& total) {
    u32 votes = __ballot_sync(ALL_LANES, vote);
    int* counts = (int*)shared_words;
    if (lane_number() == 0) counts[warp_number()] = __popc(votes);
    __syncthreads();
    int before = lanes_before(votes);
    total = 0;
    for (int warp = 0; warp < warp_count(); warp++) {
        before += warp < warp_number() ? counts[warp] : 0;
        total += counts[warp];
    }
    return before;
}

// A block takes a tree breadth first. Tree t's root is record t. order: [nodes], for each one's record.
extern "C" __global__ void lay_out_trees(BinnedTable table, const Node* records, const u16* categories,
                                         const u32* tree_splits, i32* order, u64* flag_count, BinnedTrees trees) {
    int tree = blockIdx.x, root = 0;
    for (int other = threadIdx.x; other < tree; other += blockDim.x) root += 2 * tree_splits[other] + 1;
    root = across_block(root, Add());
    if (threadIdx.x == 0) {
        order[root] = tree, trees.roots[tree + 1] = root + 2 * tree_splits[tree] + 1;
        if (tree == 0) trees.roots[0] = 0;
    }
    for (int done = root, end = root + 1, splits; done < end; end += 2 * splits) {
        __syncthreads();  // `order` is written as far as `end`
        int at = done + threadIdx.x;
        Node record = at < end ? records[order[at]] : Node{};
        int child = end + 2 * votes_before(record.child != 0, splits);
        if (record.child) {
            order[child] = record.child, order[child + 1] = record.child + 1;
            trees.nodes[at] = binned_split(table, record, categories, child, trees.flags, flag_count);
        } else if (at < end) {
            trees.nodes[at] = {0, 0, MAX_BINS, (u32)at};
        }
        done = lesser(done + (int)blockDim.x, end);
    }
}
