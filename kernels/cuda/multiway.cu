// Partition in a multiway tree, into new entries: with fractional rows, children have more than their parent.
#include "records.cuh"
#include "arithmetic.cuh"
#include "columns.cuh"
#include "level.cuh"

constexpr int EVERY_BRANCH = -1, NO_ENTRY = -2;

// The children of a level's splits. Those of the n-th node of the chunks start at number firsts[n].
struct Children {
    OpenNode* nodes;
    const i32* firsts;
    const i64* starts;  // [children + 1]: of their entries
    u64* cursors;       // [children], zeros
    const f64* fractions;  // by branch, from each split's `start`
    i32 fractional;     // a row with a missing value goes to every branch that has a fraction
};

// A warp takes a chunk, 32 entries at a time, and reserves room in each child that they reach with one atomic.
extern "C" __global__ void branch_chunks(BinnedTable table, Entries entries, const OpenNode* nodes, Chunks chunks,
                                         const Node* records, const u16* categories, Children children, Entries moved) {
    i64 own_chunk = (i64)blockIdx.x * warp_count() + warp_number();
    if (own_chunk >= listed_chunks(chunks)) return;
    Chunk chunk = find_chunk(chunks, nodes, own_chunk);
    int number = chunk.number, n = chunk.n;
    OpenNode node = nodes[n];
    Node split = records[n];
    int first = children.firsts[number], branches = children.firsts[number + 1] - first;
    i64 start = chunk.start, stop = chunk.stop;

    for (i64 i = start + lane_number(); i - lane_number() < stop; i += WARP) {
        u32 row = i < stop ? entries.rows[i] : 0;
        u64 statistic = i < stop ? entries.statistics[i] : 0;
        int bin = bin_of(table, row, split.feature), own = bin > split.lower_bin;
        if (split.size) own = split.missing_left + count_under(categories + split.start, split.size, bin - 1);
        if (bin == MISSING_BIN) own = children.fractional ? EVERY_BRANCH : 1 - split.missing_left;
        if (i >= stop) own = NO_ENTRY;

        auto send = [&](int branch, u32 votes, u64 value) {
            u64 taken = lane_number() == 0 ? atomicAdd(children.cursors + first + branch, (u64)__popc(votes)) : 0;
            i64 to = children.starts[first + branch] + (i64)__shfl_sync(ALL_LANES, taken, 0) + lanes_before(votes);
            if ((votes >> lane_number()) & 1) moved.rows[to] = row, moved.statistics[to] = value;
        };
        for (u32 waiting = __ballot_sync(ALL_LANES, own >= 0); waiting;) {
            int branch = __shfl_sync(ALL_LANES, own, __ffs(waiting) - 1);
            u32 votes = __ballot_sync(ALL_LANES, own == branch);
            send(branch, votes, statistic);
            waiting &= ~votes;
        }
        u32 unknown = __ballot_sync(ALL_LANES, own == EVERY_BRANCH);
        for (int branch = 0; unknown && branch < branches; branch++) {
            f64 fraction = children.fractions[split.start + branch];
            u64 weight = greater(1ull, (u64)((f64)(statistic & LOW_HALF) * fraction + 0.5));
            if (fraction > 0.0) send(branch, unknown, (statistic & ~LOW_HALF) | weight);
        }
    }

    for (int branch = lane_number(); start == node.start && branch < branches; branch += WARP) {
        OpenNode child = node;
        child.start = children.starts[first + branch], child.stop = children.starts[first + branch + 1];
        child.path = mix(node.path, branch);
        children.nodes[first + branch] = child;
    }
}
