// Partition: moving the entries of split nodes to their children, in the other of two buffers.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "columns.cuh"
#include "level.cuh"
#include "extremes.cuh"

// A warp takes a chunk of up to 32 x 32 entries. It votes on them, reserves room on both sides with one
// atomic, and moves them. Chunks land in any order, which no sum can see. The sides fill from the two ends,
// so a shard, which learns its left rows from the cursors, needs no `outcomes`.
// cursors: zeros, by place in `chunks`. middles: by node, for splits with a direction. `next` gets two children for
// each place, and the large ones' Extremes.
extern "C" __global__ void partition_chunks(BinnedTable table, Targets targets, SplitParams params, Entries entries,
                                            const OpenNode* nodes, Chunks chunks, const Node* records,
                                            const Outcome* outcomes, const u16* categories, const f64* middles,
                                            u64* cursors, Entries moved, Frontier next) {
    i64 own_chunk = (i64)blockIdx.x * warp_count() + warp_number();
    if (own_chunk >= listed_chunks(chunks)) return;
    auto [number, n, start, stop] = find_chunk(chunks, nodes, own_chunk);
    OpenNode node = nodes[n];
    Node split = records[n];
    i64 middle = node.start + outcomes[n].left_rows;
    int size = (int)(stop - start);

    u32 own_votes = 0;  // lane s keeps those of step s
    int lefts = 0;
    for (int step = 0; step * WARP < size; step++) {
        int i = step * WARP + lane_number();
        bool left = false;
        if (i < size) {
            int bin = bin_of(table, entries.rows[start + i], split.feature);
            if (split.size) left = is_listed(categories + split.start, split.size, bin - 1) != (bool)split.missing_left;
            else left = bin == MISSING_BIN ? split.missing_left : bin <= split.lower_bin;
        }
        u32 votes = __ballot_sync(ALL_LANES, left);
        if (lane_number() == step) own_votes = votes;
        lefts += __popc(votes);
    }

    u64 taken = lane_number() == 0 ? atomicAdd(cursors + number, ((u64)(size - lefts) << 32) | lefts) : 0;
    taken = __shfl_sync(ALL_LANES, taken, 0);
    i64 right_end = node.stop - (i64)(taken >> 32);
    i64 left = node.start + (i64)(taken & LOW_HALF), right = right_end - (size - lefts);
    for (int step = 0; step * WARP < size; step++) {
        int i = step * WARP + lane_number();
        u32 votes = __shfl_sync(ALL_LANES, own_votes, step);
        if (i < size) {
            i64 to = (votes >> lane_number()) & 1 ? left + lanes_before(votes) : right + lanes_before(~votes);
            moved.rows[to] = entries.rows[start + i], moved.statistics[to] = entries.statistics[start + i];
        }
        left += __popc(votes), right += __popc(~votes);
    }

    if (may_requantise(targets)) __syncwarp();  // before the moved entries are read
    ROLLED for (int branch = 0; may_requantise(targets) && branch < 2; branch++) {
        OpenNode child = {branch ? middle : node.start, branch ? node.stop : middle};
        i64 end = branch ? right_end : left, first = end - (branch ? size - lefts : lefts);
        if (first == end || !is_large(next, child)) continue;
        note_extremes(targets, params, moved, node.output, first, end, next.extremes[large_place(next, child)]);
    }

    if (start == node.start && lane_number() < 2) {
        int branch = lane_number();
        if (branch) node.start = middle;
        else node.stop = middle;
        node.path = mix(node.path, branch);
        node.interactions = state_after(params, node, split.feature);
        int side = split.upper_bin == MISSING_BIN ? 0 : params.monotonic_cst[split.feature] * (2 * branch - 1);
        if (side > 0) node.low = middles[n];
        if (side < 0) node.high = middles[n];
        next.nodes[2 * number + branch] = node;
    }
}
