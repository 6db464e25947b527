// Histograms of large nodes: many blocks a node, and the larger child by subtraction.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "columns.cuh"
#include "histogram.cuh"
#include "newton.cuh"

// A block adds one piece to the histograms of `group` columns: in shared memory, and from there to kept
// histogram n for the n-th node. Where a column is too wide for shared memory, it adds to that directly.
template <bool SHARED>
INLINE void build(const BinnedTable& table, int slots, const SplitRule& rule, const Entries& entries,
                  const OpenNode* nodes, const Chunks& pieces, int group, const HistogramPool& kept) {
    int groups = (rule.max_features + group - 1) / group;
    int piece = blockIdx.x / groups, first = blockIdx.x % groups * group;
    int count = lesser(group, rule.max_features - first);
    int number = count_under(pieces.firsts, pieces.count, piece + 1) - 1;
    OpenNode run = nodes[pieces.nodes[number]];
    run.start += (i64)(piece - pieces.firsts[number]) * pieces.rows;
    run.stop = lesser(run.start + pieces.rows, run.stop);

    u64* columns = shared_words;
    for (int c = warp_number(); c < count; c += warp_count()) {
        int column = rule.max_features == table.columns ? first + c : drawn_column(table, rule, run.path, first + c);
        if (lane_number() == 0) columns[c] = is_unused(table, rule, run, column) ? -1 : column;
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
            Histogram into = SHARED ? Histogram{cells + c * column_words, table.widest, count_shift(rule)}
                                    : kept_column(table, rule, kept, number, first + c, column);
            add_entry<SHARED>(into, bin_of(table, row, column), statistic);
        }
    }
    if (BOOSTED && first == 0) {
        GradientSums sums = own_gradients(entries, run);
        u64* totals = kept.cells + (number + 1) * kept.size - TOTAL_WORDS;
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
        Histogram into = kept_column(table, rule, kept, number, first + c, (int)columns[c]);
        atomicAdd(cell_at(into, cell / table.widest, cell % table.widest) + word % CELL_WORDS, cells[word]);
    }
}

extern "C" __global__ void build_histograms(BinnedTable table, i32 slots, SplitRule rule, Entries entries,
                                            const OpenNode* nodes, Chunks pieces, i32 group, HistogramPool kept) {
    build<true>(table, slots, rule, entries, nodes, pieces, group, kept);
}

extern "C" __global__ void build_wide_histograms(BinnedTable table, i32 slots, SplitRule rule, Entries entries,
                                                 const OpenNode* nodes, Chunks pieces, i32 group, HistogramPool kept) {
    build<false>(table, slots, rule, entries, nodes, pieces, group, kept);
}

// A thread a word. families: [count, 3] of a larger child's histogram, its sibling's, and their parent's.
extern "C" __global__ void subtract_histograms(HistogramPool kept, const u64* parents, const i32* families, i64 count) {
    i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count * kept.size) return;
    const i32* family = families + at / kept.size * 3;
    u64* cells = kept.cells + at % kept.size;
    cells[family[0] * kept.size] = parents[family[2] * kept.size + at % kept.size] - cells[family[1] * kept.size];
}
