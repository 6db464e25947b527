// Prediction by a Router, a thread a row, as in cpu/route.py.
#include "records.cuh"
#include "arithmetic.cuh"
#include "tile.cuh"

struct Router {
    const i32* feature;
    const f64* threshold;
    const i32* children;
    const i32* parents;
    const i32* codes;
    const i32* missing;
    const f64* fractions;
    const i64* value_starts;
    const i64* value_stops;
    const i32* value_slots;
    const f64* values;
    i32 slots;
    i32 fractional;
};

struct RoutePosition {
    int node;      // NO_BRANCH once the row has reached every node at which it ends
    f64 fraction;  // of the row
    int forks;  // the splits above that shared it
};

INLINE int child_for(const Router& router, int node, f64 value) {
    int first = router.children[node], count = router.children[node + 1] - first;
    f64 threshold = router.threshold[node];
    if (value != value) return router.missing[node];
    if (threshold == threshold) return first + (value > threshold);
    int child = first + count_under(router.codes + first, count - 1, value);
    return router.codes[child] == value ? child : NO_BRANCH;
}

// The first child from this one on that has a fraction.
INLINE int next_filled(const Router& router, int parent, int child) {
    for (; child < router.children[parent + 1]; child++) {
        if (router.fractions[child] > 0.0) return child;
    }
    return NO_BRANCH;
}

// Down to the first end.
INLINE RoutePosition descend(const Router& router, const Tile& tile, i64 row, RoutePosition place, bool fractional) {
    while (router.feature[place.node] != LEAF) {
        f64 value = read(tile, row, router.feature[place.node]);
        if (fractional && value != value) {
            int child = next_filled(router, place.node, router.children[place.node]);
            place = {child, place.fraction * router.fractions[child], place.forks + 1};
            continue;
        }
        int child = child_for(router, place.node, value);
        if (child == NO_BRANCH) break;
        place.node = child;
    }
    return place;
}

// From such a node to the next branch that has a fraction of the row.
INLINE RoutePosition climb(const Router& router, const Tile& tile, i64 row, RoutePosition place) {
    while (place.forks) {
        int parent = router.parents[place.node];
        f64 value = read(tile, row, router.feature[parent]);
        if (value != value) {
            place.fraction /= router.fractions[place.node];
            int sibling = next_filled(router, parent, place.node + 1);
            if (sibling != NO_BRANCH) return {sibling, place.fraction * router.fractions[sibling], place.forks};
            place.forks--;
        }
        place.node = parent;
    }
    return {NO_BRANCH, 0.0, 0};
}

// Add the values of the nodes at which each row ends to sums [rows, slots], zeros.
extern "C" __global__ void predict_tile(Tile tile, Router router, f64* sums) {
    i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= tile.rows) return;
    for (RoutePosition place = {0, 1.0, 0}; place.node != NO_BRANCH; place = climb(router, tile, row, place)) {
        place = descend(router, tile, row, place, router.fractional);
        for (i64 at = router.value_starts[place.node]; at < router.value_stops[place.node]; at++) {
            sums[row * router.slots + router.value_slots[at]] += place.fraction * router.values[at];
        }
    }
}

// leaves: [rows].
extern "C" __global__ void apply_tile(Tile tile, Router router, i64* leaves) {
    i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (row < tile.rows) leaves[row] = descend(router, tile, row, {0, 1.0, 0}, false).node;
}
