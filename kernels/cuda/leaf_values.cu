// The values of large leaves. Many blocks share each pass over a leaf's entries, and the passes are launched in turn.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "level.cuh"
#include "extremes.cuh"
#include "gather.cuh"
#include "moments.cuh"

INLINE void sum_range(const Targets& targets, const Entries& entries, const OpenNode& run, RawRange& range) {
    f64 lowest = infinity(), highest = -infinity(), heaviest = 0.0;
    EACH_ENTRY(i, run) {
        f64 value = (f64)targets.values[entries.rows[i]];
        lowest = lesser(lowest, value), highest = greater(highest, value);
        heaviest = greater(heaviest, entry_weight(targets, entries, i));
    }
    note_range(range, lowest, highest, heaviest);
}

// A whole weight is a class's low word. The last `gathered` words are gathered in shared memory.
INLINE void sum_classes(const Targets& targets, const Entries& entries, const OpenNode& run, const RawRange& range,
                        i64 gathered, u64* sums) {
    Gathered into = start_gathering(sums, 2 * targets.slots - gathered, 2 * targets.slots);
    int exponent = has_real_weights(targets) ? exponent_above(number_of(range.heaviest)) : 0;
    EACH_ENTRY(i, run) {
        u64 statistic = entries.statistics[i];
        FixedSum part = {0, weight_of(statistic)};
        if (has_real_weights(targets)) part = halves(scaled_weight(targets, entries, i, exponent));
        if (part.high) gather(into, 2 * target_of(statistic), part.high);
        gather(into, 2 * target_of(statistic) + 1, part.low);
    }
    finish_gathering(into);
}

// A block takes a chunk. Pass 0 finds the extremes, pass 1 the sums that need only those, and pass 2 the squares.
extern "C" __global__ void sum_leaves(Targets targets, Entries entries, Frontier frontier, LevelLeaves leaves, i32 pass,
                                      i64 gathered) {
    if (blockIdx.x >= listed_chunks(leaves.large)) return;
    Chunk chunk = find_chunk(leaves.large, frontier.nodes, blockIdx.x);
    const OpenNode& node = frontier.nodes[chunk.n];
    OpenNode run = {chunk.start, chunk.stop};
    i64 place = large_place(frontier, node);
    MomentSums& sums = leaves.sums[place];
    if (pass == 0) {
        sum_range(targets, entries, run, sums.range);
    } else if (CLASSES) {
        sum_classes(targets, entries, run, sums.range, gathered, leaves.class_sums + place * 2 * targets.slots);
    } else {
        large_moments(targets, entries, node, sums.range, [&](int which, auto term) {
            int own_pass = which == SQUARES ? 2 : 1;
            if (own_pass < pass) return finished_sum(sums, which);
            if (own_pass == pass) {
                FixedSum part = sum_over(run, term);
                u64* words = &sums.weight_high + 2 * which;
                if (threadIdx.x == 0) atomicAdd(words, (u64)part.high), atomicAdd(words + 1, (u64)part.low);
            }
            return 1.0;  // not known yet, and no term of this pass depends on it
        });
    }
}

// Write a (class, weight) pair for each class that has rows. Returns how many.
INLINE int write_classes(const Targets& targets, const OpenNode& node, const RawRange& range, const u64* sums,
                         const LevelLeaves& leaves, u32& start) {
    auto is_present = [&](int slot) { return slot < targets.slots && (sums[2 * slot] | sums[2 * slot + 1]); };
    int present = 0;
    ROLLED for (int slot = lane_number(); slot < targets.slots; slot += WARP) present += is_present(slot);
    present = across_warp(present, Add());
    start = reserve_for_warp(leaves.value_count, 2 * present);

    int exponent = has_real_weights(targets) ? exponent_above(number_of(range.heaviest)) : node.weight_exponent;
    f64* values = leaves.values + start;
    ROLLED for (int slot = lane_number(); slot - lane_number() < targets.slots; slot += WARP) {
        u32 votes = __ballot_sync(ALL_LANES, is_present(slot));
        if (is_present(slot)) {
            i64 high = sums[2 * slot], low = sums[2 * slot + 1];
            f64* pair = values + 2 * lanes_before(votes);
            pair[0] = (f64)slot;
            pair[1] = own_ldexp(has_real_weights(targets) ? joined(high, low) : (f64)low, exponent);
        }
        values += 2 * __popc(votes);
    }
    return present;
}

// A block is one warp, and takes a node that has been summed.
extern "C" __global__ void finish_leaves(Targets targets, Entries entries, Frontier frontier, LevelLeaves leaves,
                                         Node* records, Outcome* outcomes) {
    int n = leaves.large.nodes[blockIdx.x], size = 1;
    bool is_leaf = records[n].feature == LEAF;
    if (!is_leaf && !leaves.every_node) return;
    const OpenNode& node = frontier.nodes[n];
    i64 place = large_place(frontier, node);
    u32 start = CLASSES ? 0 : reserve_for_warp(leaves.value_count, 3);
    if (CLASSES) {
        const u64* sums = leaves.class_sums + place * 2 * targets.slots;
        size = write_classes(targets, node, leaves.sums[place].range, sums, leaves, start);
    }
    if (lane_number()) return;
    if (!CLASSES) write_moments(summed_moments(targets, entries, node, leaves.sums[place]), leaves.values + start);
    outcomes[n].leaf_start = start, outcomes[n].leaf_size = size;
    if (is_leaf) records[n].start = start, records[n].size = (u16)size;
}
