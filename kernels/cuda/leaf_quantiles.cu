// A quantile forest's predictions. A thread bisects the ranks for one row and one quantile.
#include "records.cuh"
#include "arithmetic.cuh"

struct LeafSamples {
    const f64* targets;
    const i64* roots;
    const i64* starts;
    const i32* ranks;
    const f64* cumulative;
    i32 weighted;  // `cumulative` is not empty
    i32 trees;
    i32 rows;
};

// Of the leaf's rows up to this rank.
INLINE i64 mass_up_to(const LeafSamples& samples, i64 node, int rank) {
    i64 start = samples.starts[node], stop = samples.starts[node + 1];
    i64 count = count_under(samples.ranks + start, (int)(stop - start), rank + 1);
    if (!count) return 0;
    if (!samples.weighted) return (i64)((f64)count / (f64)(stop - start) * (f64)TREE_MASS);
    return (i64)(samples.cumulative[start + count - 1] / samples.cumulative[stop - 1] * (f64)TREE_MASS);
}

// leaves: [rows, trees]. quantiles: [rows, count].
extern "C" __global__ void fill_quantiles(LeafSamples samples, const i64* leaves, i64 rows, const i64* masses, i64 count,
                                          f64* quantiles) {
    i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (item >= rows * count) return;
    leaves += item / count * samples.trees;
    int lowest = 0, highest = samples.rows - 1;
    while (lowest < highest) {
        int middle = (lowest + highest) >> 1;
        i64 found = 0;
        ROLLED for (int tree = 0; tree < samples.trees; tree++) {
            found += mass_up_to(samples, samples.roots[tree] + leaves[tree], middle);
        }
        if (found < masses[item % count]) lowest = middle + 1;
        else highest = middle;
    }
    quantiles[item] = samples.targets[lowest];
}
