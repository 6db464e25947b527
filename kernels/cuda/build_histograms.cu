// Histograms of large nodes. The blocks share the entries of all such nodes evenly, whatever the nodes' sizes.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "gradient_statistics.cuh"
#include "columns.cuh"
#include "histogram.cuh"
#include "level.cuh"
#include "extremes.cuh"
#include "planes.cuh"

// How the work is cut, by histograms.py.
struct HistogramGrid {
    i32 columns;  // that a block sums
    i32 lanes;    // the places in a bin of its planes: a power of two, from `columns` to WARP
    i32 rows;     // the most that a block sums
    i32 wave;     // so many blocks for each group of columns keep the card busy
};

// A warp adds `together` entries in a step, each to all the block's columns. This lane has one of those pairs.
struct LaneWork {
    int place;  // in a bin
    int c;      // among the block's columns
    int entry;  // among those of a step; WARP for a lane that is left over
    int together;
};

INLINE LaneWork lane_work(const HistogramGrid& grid) {
    int place = lane_number() % grid.lanes, copies = grid.lanes / grid.columns;
    int entry = place < copies * grid.columns ? lane_number() / grid.lanes * copies + place / grid.columns : WARP;
    return {place, place % grid.columns, entry, WARP / grid.lanes * copies};
}

// The lanes hold `size` entries. Call add(bin, statistic) for this lane's share. Several loads are in flight at once.
template <class AddEntry>
INLINE void spread_entries(const BinnedTable& table, const LaneWork& work, int column, int size, u32 row, u64 statistic,
                           AddEntry add) {
    constexpr int AT_ONCE = 8;
    ROLLED for (int first = 0; first < size; first += AT_ONCE * work.together) {
        int bins[AT_ONCE];
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            int j = first + step * work.together;
            if (j >= size) break;
            u32 own = __shfl_sync(ALL_LANES, row, j + work.entry);
            bins[step] = column >= 0 && j + work.entry < size ? bin_of(table, own, column) : -1;
        }
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            int j = first + step * work.together;
            if (j >= size) break;
            u64 own = __shfl_sync(ALL_LANES, statistic, j + work.entry);
            if (bins[step] >= 0) add(bins[step], own);
        }
    }
}

// Write the numbers of the `count` columns that the node draws from place `first` on; -1 for any that it cannot split.
INLINE void list_columns(const BinnedTable& table, const SplitParams& params, const OpenNode& node, int first,
                         int count, i32* columns) {
    ROLLED for (int c = warp_number(); c < WARP; c += warp_count()) {
        int k = first + c, column = -1;
        if (c < count && k < table.columns) {
            column = params.max_features == table.columns ? k : drawn_column(table, params, node.path, k);
            if (is_masked(table, params, node, column)) column = -1;
        }
        if (lane_number() == 0) columns[c] = column;
    }
}

INLINE void add_to_totals(const HistogramPool& pool, int histogram, const GradientSums& sums) {
    u64* totals = pool.cells + (histogram + 1) * pool.size - TOTAL_WORDS;
    i64 words[] = {sums.hessians, sums.gradients, sums.squares};
#pragma unroll
    for (int word = 0; word < 3; word++) {
        i64 sum = across_warp(words[word], Add());
        if (lane_number() == 0 && sum) atomicAdd(totals + word, (u64)sum);
    }
}

// A block adds its share of the entries to a group of columns: in shared memory, and from there to the pool, a node at
// a time. Where one column is too wide for shared memory, it adds to the pool directly.
template <bool SHARED>
INLINE void build(const BinnedTable& table, const Targets& targets, const SplitParams& params, const Entries& entries,
                  const OpenNode* nodes, const NodePlan* plans, const Chunks& summed, const HistogramGrid& grid,
                  const HistogramPool& pool) {
    int groups = (params.max_features + grid.columns - 1) / grid.columns, first = blockIdx.x % groups * grid.columns;
    i64 total = listed_chunks(summed), wave_rows = (i64)grid.rows * grid.wave;
    i64 blocks = (total + wave_rows - 1) / wave_rows * grid.wave, block = blockIdx.x / groups;
    if (block >= blocks) return;
    u32 done = (u32)(block * total / blocks), end = (u32)((block + 1) * total / blocks);
    if (done == end) return;

    i32* columns = (i32*)shared_words;
    u32* planes = (u32*)shared_words + WARP;
    int plane_words = SHARED ? targets.slots * table.widest * grid.lanes : 0;
    for (int word = threadIdx.x; word < PLANES * plane_words; word += blockDim.x) planes[word] = 0;
    LaneWork work = lane_work(grid);

    ROLLED for (int number = count_under(summed.firsts, listed_nodes(summed), done + 1) - 1; done < end; number++) {
        const OpenNode& node = nodes[summed.nodes[number]];
        const NodePlan& plan = plans[summed.nodes[number]];
        i64 start = node.start + (done - summed.firsts[number]);
        int size = (int)lesser<i64>(node.stop - start, end - done), halves = plan.first_drawn ? 0 : plan.requantise;
        done += size;
        list_columns(table, params, node, plan.first_drawn + first, lesser(grid.columns, params.max_features - first),
                     columns);
        __syncthreads();

        int column = columns[work.c];
        auto add = [&](int bin, u64 statistic) {
            if (SHARED) {
                int word = (slot_of(statistic) * table.widest + bin) * grid.lanes + work.place;
                add_to_planes(planes + word, plane_words, statistic);
            } else {
                Histogram into = pooled_column(table, params, pool, node.histogram, first + work.c, column);
                add_entry<false>(into, bin, statistic);
            }
        };
        GradientSums sums = {0, 0, 0};
        ROLLED for (int base = warp_number() * WARP; base < size; base += blockDim.x) {
            u32 row = 0;
            u64 statistic = 0;
            if (base + lane_number() < size) {
                i64 i = start + base + lane_number();
                row = entries.rows[i];
                statistic = halves ? requantised(targets, entries, node, halves, i, row, first == 0)
                                   : entries.statistics[i];
                if (BOOSTED) add_gradient(sums, statistic);
            }
            spread_entries(table, work, column, lesser(WARP, size - base), row, statistic, add);
        }
        if (BOOSTED && first == 0) add_to_totals(pool, node.histogram, sums);
        __syncthreads();  // before the sums are read

        int cells = SHARED ? targets.slots * table.widest * grid.columns : 0;
        ROLLED for (int at = threadIdx.x; at < cells; at += blockDim.x) {
            int c = at % grid.columns, cell = at / grid.columns;
            Totals sum = {0, 0, 0, 0};
            ROLLED for (int place = c; place < grid.lanes; place += grid.columns) {
                take_from_planes(planes + cell * grid.lanes + place, plane_words, sum);
            }
            if (sum.rows == 0) continue;
            Histogram into = pooled_column(table, params, pool, node.histogram, first + c, columns[c]);
            add_to_cell<false>(into, cell / table.widest, cell % table.widest, sum);
        }
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
build_histograms(BinnedTable table, Targets targets, SplitParams params, Entries entries, const OpenNode* nodes,
                 const NodePlan* plans, Chunks summed, HistogramGrid grid, HistogramPool pool) {
    build<true>(table, targets, params, entries, nodes, plans, summed, grid, pool);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
build_wide_histograms(BinnedTable table, Targets targets, SplitParams params, Entries entries, const OpenNode* nodes,
                      const NodePlan* plans, Chunks summed, HistogramGrid grid, HistogramPool pool) {
    build<false>(table, targets, params, entries, nodes, plans, summed, grid, pool);
}
