// The two passes over a table's values: finding the rare ones, and turning all into bins. A thread a cell.
#include "records.cuh"
#include "arithmetic.cuh"
#include "tile.cuh"

// Column c owns cuts[offsets[c]:offsets[c + 1]].
struct Edges {
    const f64* cuts;
    const i64* offsets;
};

// Append to column c of found [rows, columns] its values outside bounds[c] or, if it has known values, not
// among them. counts: [columns], zeros.
extern "C" __global__ void find_rare_values(Tile tile, const f64* bounds, Edges known, f64* found, u32* counts) {
    i64 cell = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= tile.rows * tile.columns) return;
    i64 column = cell % tile.columns;
    f64 value = read(tile, cell / tile.columns, column);
    bool rare = value < bounds[2 * column] || value > bounds[2 * column + 1];
    const f64* values = known.cuts + known.offsets[column];
    int count = (int)(known.offsets[column + 1] - known.offsets[column]);
    if (count && !rare && value == value) {
        int at = count_under(values, count, value);
        rare = at == count || values[at] != value;
    }
    if (rare) found[atomicAdd(counts + column, 1u) * tile.columns + column] = value;
}

// An integer that orders as the value does, for atomicMin. Applied to that integer's bits, it undoes itself.
INLINE i64 ordered(f64 value) {
    i64 bits = bits_of(value + 0.0);
    return bits < 0 ? bits ^ MOST : bits;
}

// Write the tile's bins, and widen each bin's range. lowest, highest: by bin, as `ordered` integers.
extern "C" __global__ void bin_tile(Tile tile, i64 first_row, i64 first_column, Edges edges, Bin* by_row,
                                    i64 row_stride, i64* lowest, i64* highest) {
    i64 cell = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= tile.rows * tile.columns) return;
    i64 row = cell / tile.columns, column = first_column + cell % tile.columns;
    f64 value = read(tile, row, column - first_column);
    i64 first = edges.offsets[column], key = value == value ? ordered(value) : 0;
    int number = MISSING_BIN;
    if (value == value) number = 1 + count_under(edges.cuts + first, (int)(edges.offsets[column + 1] - first), value);
    i64 at = first + 2 * column + number;  // a column has two more bins than cuts
    // A stale range only costs an atomic that changes nothing.
    if (key < __ldca(lowest + at)) atomicMin(lowest + at, key);
    if (key > __ldca(highest + at)) atomicMax(highest + at, key);
    by_row[(first_row + row) * row_stride + column] = (Bin)number;
}
