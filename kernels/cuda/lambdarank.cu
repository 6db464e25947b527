// LambdaMART's gradients, in the arithmetic of cpu/lambdarank.py. A block takes a query, and a thread a row of it, so
// each pair is worked out twice.
#include "records.cuh"
#include "arithmetic.cuh"

constexpr i64 POSITION = 0xFFFF;

struct Queries {
    const i64* starts;
    const i64* rows;
    const f64* gains;
    const f64* loss_scales;
    const f64* discounts;
    i64 ndcg_at;
    i64 truncation;
};

// [rows] each. A query has the same places as in Queries, for its rows by rank.
struct RankedRows {
    i64* keys;
    f64* scores;
    f64* odds;
    f64* gains;
    f64* pulls;
};

#define EACH_RANK(rank, count) ROLLED for (int rank = threadIdx.x; rank < (count); rank += blockDim.x)

INLINE i64 key_at(const i64* rows, const f64* scores, int j) { return (sort_key(0.0 - scores[rows[j]]) & ~POSITION) | j; }

INLINE f64 ndcg_of(const Queries& queries, const RankedRows& own, int count) {
    f64 dcg = 0.0;
    ROLLED for (int first = 0, stop = 0; first < lesser<i64>(count, queries.ndcg_at); first = stop) {
        f64 gains = 0.0, discounts = 0.0;
        ROLLED for (; stop < count && own.keys[stop] <= (own.keys[first] | POSITION); stop++) {
            gains += own.gains[stop], discounts += stop < queries.ndcg_at ? queries.discounts[stop] : 0.0;
        }
        dcg += gains * discounts / (f64)(stop - first);
    }
    ROLLED for (int rank = 0; rank < count; rank++) {
        if (own.gains[rank] > 0.0) return dcg;
    }
    return 1.0;
}

// terms: [3, size].
extern "C" __global__ void fill_terms(Queries queries, const f64* scores, RankedRows every, i64 size, f64* terms) {
    i64 start = queries.starts[blockIdx.x];
    int count = (int)(queries.starts[blockIdx.x + 1] - start);
    const i64* rows = queries.rows + start;
    RankedRows own = {every.keys + start, every.scores + start, every.odds + start, every.gains + start, every.pulls + start};
    EACH_RANK(j, count) {
        i64 key = key_at(rows, scores, j);
        int rank = 0;
        for (int other = 0; other < count; other++) rank += key_at(rows, scores, other) < key;
        own.keys[rank] = key, own.scores[rank] = scores[rows[j]], own.gains[rank] = queries.gains[start + j];
    }
    __syncthreads();
    EACH_RANK(rank, count) own.odds[rank] = own_exp(own.scores[rank] - own.scores[0]);
    __syncthreads();
    bool spread = own.scores[0] != own.scores[count - 1];
    EACH_RANK(rank, count) {
        f64 gradients = 0.0, hessians = 0.0, pulls = 0.0;
        ROLLED for (int other = 0; other < (rank < queries.truncation ? count : queries.truncation); other++) {
            if (other == rank) continue;
            int high = lesser(rank, other), low = greater(rank, other);
            f64 lead = own.gains[high] - own.gains[low];
            f64 distance = spread ? LEAST_DISTANCE + size_of(own.scores[high] - own.scores[low]) : 1.0;
            f64 wrong = own.odds[lead > 0.0 ? low : high] / ((own.odds[high] + own.odds[low]) * distance);
            f64 gradient = lead * (queries.discounts[high] - queries.discounts[low]) * wrong;
            gradients += rank == low ? gradient : -gradient;
            hessians += size_of(gradient) * greater(1.0 - wrong * distance, 0.0);
            if (rank == low) pulls += size_of(gradient);
        }
        i64 row = rows[own.keys[rank] & POSITION];
        terms[row] = gradients, terms[size + row] = hessians, own.pulls[rank] = pulls;
    }
    __syncthreads();
    f64 total = 0.0, loss = queries.loss_scales[blockIdx.x] * (1.0 - ndcg_of(queries, own, count));
    ROLLED for (int rank = 0; rank < count; rank++) total += 2.0 * own.pulls[rank];
    f64 factor = total > 0.0 ? own_log2(1.0 + total) / total : 0.0;
    EACH_RANK(rank, count) {
        i64 row = rows[own.keys[rank] & POSITION];
        terms[row] *= factor, terms[size + row] *= factor, terms[2 * size + row] = loss;
    }
}
