// Histograms of large nodes: many blocks a node, and the larger child by subtraction.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "columns.cuh"
#include "histogram.cuh"
#include "gradient_statistics.cuh"

// A block adds one chunk to the histograms of `group` columns: in shared memory, and from there to pooled
// histogram n for the n-th node. Where a column is too wide for shared memory, it adds to that directly.
template <bool SHARED>
INLINE void build(const BinnedTable& table, int slots, const SplitParams& params, const Entries& entries,
                  const OpenNode* nodes, const Chunks& chunks, int group, const HistogramPool& pool) {
    int groups = (params.max_features + group - 1) / group;
    int chunk = blockIdx.x / groups, first = blockIdx.x % groups * group;
    int count = lesser(group, params.max_features - first);
    int number = count_under(chunks.firsts, chunks.count, chunk + 1) - 1;
    OpenNode run = nodes[chunks.nodes[number]];
    run.start += (i64)(chunk - chunks.firsts[number]) * chunks.rows;
    run.stop = lesser(run.start + chunks.rows, run.stop);

    u64* columns = shared_words;
    for (int c = warp_number(); c < count; c += warp_count()) {
        int k = first + c, column = params.max_features == table.columns ? k : drawn_column(table, params, run.path, k);
        if (lane_number() == 0) columns[c] = is_masked(table, params, run, column) ? -1 : column;
    }
    u64* cells = shared_words + group;
    int column_words = SHARED ? slots * table.widest * CELL_WORDS : 0;
    for (int word = threadIdx.x; word < count * column_words; word += blockDim.x) cells[word] = 0;
    __syncthreads();

    EACH_ENTRY(i, run) {
        u32 row = entries.rows[i];
        u64 statistic = entries.statistics[i];
        for (int c = 0; c < count; c++) {
            int column = (int)columns[c];
            if (BOOSTED && column < 0) continue;
            Histogram into = SHARED ? Histogram{cells + c * column_words, table.widest, count_shift(params)}
                                    : pooled_column(table, params, pool, number, first + c, column);
            add_entry<SHARED>(into, bin_of(table, row, column), statistic);
        }
    }
    if (BOOSTED && first == 0) {
        GradientSums sums = own_gradients(entries, run);
        u64* totals = pool.cells + (number + 1) * pool.size - TOTAL_WORDS;
        i64 words[] = {sums.hessians, sums.gradients, sums.squares};
#pragma unroll
        for (int word = 0; word < 3; word++) {
            i64 sum = across_warp(words[word], Add());
            if (lane_number() == 0) atomicAdd(totals + word, (u64)sum);
        }
    }
    if (!SHARED) return;
    __syncthreads();  // before the sums are read

    for (int word = threadIdx.x; word < count * column_words; word += blockDim.x) {
        if (cells[word] == 0) continue;
        int c = word / column_words, cell = word % column_words / CELL_WORDS;
        Histogram into = pooled_column(table, params, pool, number, first + c, (int)columns[c]);
        atomicAdd(cell_at(into, cell / table.widest, cell % table.widest) + word % CELL_WORDS, cells[word]);
    }
}

extern "C" __global__ void build_histograms(BinnedTable table, i32 slots, SplitParams params, Entries entries,
                                            const OpenNode* nodes, Chunks chunks, i32 group, HistogramPool pool) {
    build<true>(table, slots, params, entries, nodes, chunks, group, pool);
}

extern "C" __global__ void build_wide_histograms(BinnedTable table, i32 slots, SplitParams params, Entries entries,
                                                 const OpenNode* nodes, Chunks chunks, i32 group, HistogramPool pool) {
    build<false>(table, slots, params, entries, nodes, chunks, group, pool);
}

// A thread a word. families: [count, 3] of a larger child's histogram, its sibling's, and their parent's.
extern "C" __global__ void subtract_histograms(HistogramPool pool, const u64* parents, const i32* families, i64 count) {
    i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count * pool.size) return;
    const i32* family = families + at / pool.size * 3;
    u64* cells = pool.cells + at % pool.size;
    cells[family[0] * pool.size] = parents[family[2] * pool.size + at % pool.size] - cells[family[1] * pool.size];
}
