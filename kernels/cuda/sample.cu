// Sampling: which rows each tree gets, and the entries of its root. A thread block takes a (tree, block of
// rows) pair, unless it says otherwise.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "gather.cuh"

struct BootstrapSampler {
    i64 rows;
    i64 draws;
    i64 block;
    i64 blocks;
    const f64* probabilities;  // [blocks + 1]: the probability of a draw falling before each block
    const i64* cumulative;  // [rows]: running sums of integer weights, anew in each block
    i32 weighted;
};

// A warp a block of rows. Fills `cumulative` [rows], and totals [blocks].
extern "C" __global__ void sum_weights(const f64* weights, i32 exponent, i64 rows, i64 block, i64* cumulative,
                                       i64* totals) {
    i64 start = blockIdx.x * block, stop = lesser(start + block, rows), total = 0;
    for (i64 row = start + lane_number(); row - lane_number() < stop; row += WARP) {
        i64 sum = carry_on(total, row < stop ? (i64)greater(own_ldexp(weights[row], exponent) + 0.5, 1.0) : 0);
        if (row < stop) cumulative[row] = sum;
    }
    if (lane_number() == 0) totals[blockIdx.x] = total;
}

// counts: [trees, rows], zeros, for how often each row is drawn. drawn: [pairs], the rows drawn at all.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
draw_blocks(BootstrapSampler sampler, const i64* seeds, u32* counts, i64* drawn) {
    i64 tree = blockIdx.x / sampler.blocks, block = blockIdx.x % sampler.blocks, start = block * sampler.block;
    int size = (int)lesser(sampler.block, sampler.rows - start);
    f64 rounding = fraction(mix(seeds[tree], BLOCK_SHARES));
    i64 before = lesser((i64)(sampler.probabilities[block] * (f64)sampler.draws + rounding), sampler.draws);
    i64 after = lesser((i64)(sampler.probabilities[block + 1] * (f64)sampler.draws + rounding), sampler.draws);
    u64 key = mix(seeds[tree], FIRST_BLOCK + block);
    i64 distinct = 0;
    for (i64 draw = threadIdx.x; draw < after - before; draw += blockDim.x) {
        u64 word = mix(key, draw);
        int row = below(word, size);
        if (sampler.weighted) {
            i64 total = sampler.cumulative[start + size - 1];
            i64 point = lesser((i64)(fraction(word) * (f64)total), total - 1);
            row = count_under(sampler.cumulative + start, size, point + 1);
        }
        distinct += atomicAdd(counts + tree * sampler.rows + start + row, 1u) == 0;
    }
    distinct = across_block(distinct, Add());
    if (threadIdx.x == 0) drawn[blockIdx.x] = distinct;
}

// Where this lane's entry goes among its block's, if it has one. `filled` counts them, in shared memory.
INLINE i64 take_place(u32* filled, bool wanted) {
    u32 votes = __ballot_sync(ALL_LANES, wanted);
    u32 first = __shfl_sync(ALL_LANES, lane_number() == 0 ? atomicAdd(filled, (u32)__popc(votes)) : 0, 0);
    return first + lanes_before(votes);
}

// Write each pair's entries from starts[pair] on, and each tree's root with the scales of `scale`.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
fill_blocks(Targets targets, BootstrapSampler sampler, OpenNode scale, const i64* seeds, const u32* counts,
            const i64* starts, Entries entries, OpenNode* roots) {
    i64 tree = blockIdx.x / sampler.blocks, start = blockIdx.x % sampler.blocks * sampler.block;
    i64 stop = lesser(start + sampler.block, sampler.rows);
    u32* filled = (u32*)shared_words;
    if (threadIdx.x == 0) *filled = 0;
    __syncthreads();
    for (i64 row = start + threadIdx.x; row - lane_number() < stop; row += blockDim.x) {
        u64 weight = row < stop;
        if (weight && sampler.draws) {
            weight = counts[tree * sampler.rows + row];
        } else if (weight && targets.weighted) {
            weight = REAL_WEIGHTS ? fixed_weight((f64)targets.weights[row], scale.weight_exponent)
                                  : (u64)targets.weights[row];
        }
        i64 at = starts[blockIdx.x] + take_place(filled, weight > 0);
        if (weight) {
            u64 target = CLASSES ? (u64)targets.values[row]
                                 : fixed_target((f64)targets.values[row], scale.target_low, scale.target_exponent);
            entries.rows[at] = (u32)row, entries.statistics[at] = (target << 32) | weight;
        }
    }
    if (start == 0 && threadIdx.x == 0) {
        scale.start = starts[blockIdx.x], scale.stop = starts[blockIdx.x + sampler.blocks];
        scale.path = mix(seeds[tree], ROOT_PATH);
        roots[tree] = scale;
    }
}

// What changes from round to round lies in device memory.
struct RoundStart {
    const i64* output;     // of the first tree
    const i64* first_row;  // as in Round of contract.py
    const i64* seeds;
    const i32* units;   // [trees, 2]: the exponents of the roots' scales
    const i64* starts;  // [pairs + 1]
};

// The same for some of a round's trees.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
fill_gradients(Targets targets, BootstrapSampler sampler, RoundStart round, Entries entries, OpenNode* roots) {
    const i64* starts = round.starts;
    i64 tree = blockIdx.x / sampler.blocks, start = blockIdx.x % sampler.blocks * sampler.block;
    i64 output = *round.output + tree, first_row = *round.first_row;
    i64 stop = lesser(start + sampler.block, sampler.rows), first = output * sampler.rows;
    OpenNode root = {starts[tree * sampler.blocks], starts[(tree + 1) * sampler.blocks],
                     mix(round.seeds[tree], ROOT_PATH), 0.0, round.units[2 * tree], round.units[2 * tree + 1],
                     -infinity(), infinity(), (i32)output, -1};
    u32* filled = (u32*)shared_words;
    if (threadIdx.x == 0) *filled = 0;
    __syncthreads();
    for (i64 row = start + threadIdx.x; row - lane_number() < stop; row += blockDim.x) {
        f64 hessian = row < stop ? (f64)targets.weights[first + row] : 0.0;
        i64 at = starts[blockIdx.x] + take_place(filled, hessian > 0.0);
        if (hessian > 0.0) {
            entries.rows[at] = (u32)row;
            entries.statistics[at] = rounded(root, (f64)targets.values[first + row], hessian, (u32)(first_row + row));
        }
    }
    if (start == 0 && threadIdx.x == 0) roots[tree] = root;
}

// The two kernels that make a tree's classes weigh the same. A thread block takes `chunk` entries of a tree, which has
// `chunks` such blocks. drawn, most: [trees, slots], zeros, for each class's draws and the most of any one row.
struct ClassDraws {
    i32 slots;
    i32 chunk;
    i32 chunks;
    u64* drawn;
    u64* most;
};

INLINE OpenNode own_run(const OpenNode* roots, const ClassDraws& classes) {
    const OpenNode& root = roots[blockIdx.x / classes.chunks];
    i64 start = root.start + (i64)(blockIdx.x % classes.chunks) * classes.chunk;
    return {start, lesser(start + classes.chunk, root.stop)};
}

extern "C" __global__ void count_classes(Entries entries, const OpenNode* roots, ClassDraws classes, i64 gathered) {
    i64 first = (i64)(blockIdx.x / classes.chunks) * classes.slots;
    OpenNode run = own_run(roots, classes);
    Gathered into = start_gathering(classes.drawn + first, classes.slots - gathered, classes.slots);
    EACH_ENTRY(i, run) {
        u64 statistic = entries.statistics[i];
        gather(into, target_of(statistic), weight_of(statistic));
        raise_to(classes.most + first + target_of(statistic), weight_of(statistic));
    }
    finish_gathering(into);
}

extern "C" __global__ void balance_classes(Entries entries, OpenNode* roots, ClassDraws classes, i64 draws) {
    i64 tree = blockIdx.x / classes.chunks, present = 0;
    const u64 *drawn = classes.drawn + tree * classes.slots, *most = classes.most + tree * classes.slots;
    EACH_ROW(slot, 0, classes.slots) present += drawn[slot] > 0;
    present = across_block(present, Add());
    auto factor = [&](i64 slot) { return (f64)draws / ((f64)present * (f64)drawn[slot]); };
    f64 heaviest = 0.0;
    EACH_ROW(slot, 0, classes.slots) {
        if (drawn[slot]) heaviest = greater(heaviest, factor(slot) * (f64)most[slot]);
    }
    int exponent = exponent_above(across_block(heaviest, Max())) - PRECISION;
    OpenNode run = own_run(roots, classes);
    EACH_ENTRY(i, run) {
        u64 statistic = entries.statistics[i];
        u64 units = (u64)greater(own_ldexp(factor(target_of(statistic)), -exponent), 1.0);
        entries.statistics[i] = (statistic & ~LOW_HALF) | lesser(units * weight_of(statistic), LOW_HALF);
    }
    if (threadIdx.x == 0 && blockIdx.x % classes.chunks == 0) roots[tree].weight_exponent = exponent;
}
