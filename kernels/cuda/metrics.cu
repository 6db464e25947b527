// Each row's term of an evaluation metric, one row a thread. The twin of cpu/metrics.py.
#include "records.cuh"
#include "arithmetic.cuh"

struct MetricRows {
    const f64* targets;
    const f64* weights;
    f64 scale;
    i32 metric;
    i32 logarithmic;
};

INLINE f64 at_least(f64 x, f64 least) { return least > x ? least : x; }

INLINE f64 regression_term(const MetricRows& rows, f64 target, f64 raw) {
    f64 predicted = rows.logarithmic ? own_exp(raw) : raw;
    if (rows.metric == METRIC_POISSON) {
        return 2.0 * at_least((target > 0.0 ? target * (own_log2(target) * LOG_2 - raw) : 0.0) - target + predicted, 0.0);
    }
    if (rows.metric == METRIC_GAMMA) return 2.0 * at_least(raw - own_log2(target) * LOG_2 + target / predicted - 1.0, 0.0);
    f64 error = size_of(target * rows.scale - predicted * rows.scale);
    if (rows.metric == METRIC_SQUARED) return error * error;
    return rows.metric == METRIC_ABSOLUTE ? error : error / at_least(size_of(target), METRIC_EPSILON);
}

// raw: the row's first output. Each next one is `count` further on.
INLINE f64 classification_term(int metric, int label, const f64* raw, i64 outputs, i64 count) {
    int best = 0;
    f64 probability;
    if (outputs == 1) {
        best = raw[0] > 0.0;
        f64 odds = own_exp(-size_of(raw[0]));
        probability = (best == label ? 1.0 : odds) / (1.0 + odds);
    } else {
        f64 total = 0.0;
        ROLLED for (int output = 1; output < outputs; output++) best = raw[output * count] > raw[best * count] ? output : best;
        ROLLED for (int output = 0; output < outputs; output++) total += own_exp(raw[output * count] - raw[best * count]);
        probability = own_exp(raw[label * count] - raw[best * count]) / total;
    }
    if (metric == METRIC_ACCURACY) return best == label ? 1.0 : 0.0;
    if (metric == METRIC_LOG_LOSS) {
        probability = at_least(probability, METRIC_EPSILON);
        return -LOG_2 * own_log2(probability > 1.0 - METRIC_EPSILON ? 1.0 - METRIC_EPSILON : probability);
    }
    return (1.0 - probability) * (1.0 - probability);
}

// raw: [outputs, count]. terms: [count].
extern "C" __global__ void fill_metric_terms(MetricRows rows, const f64* raw, i64 outputs, i64 count, f64* terms) {
    i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= count) return;
    f64 term = rows.metric < METRIC_ACCURACY
                   ? regression_term(rows, rows.targets[row], raw[row])
                   : classification_term(rows.metric, (int)rows.targets[row], raw + row, outputs, count);
    terms[row] = rows.weights[row] > 0.0 ? rows.weights[row] * term : 0.0;
}
