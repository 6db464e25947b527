// The twin of softmax.py.
#define UPDATES_ROWS

INLINE f64 update_row(const RowArrays& rows, const GradientUpdate& update, i64 row, f64 weight) {
    f64 highest = -infinity(), total = 0.0, own = 0.0, target = rows.targets[row];
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        rows.gradients[at] = update.baseline[output] + add_leaf_value(rows, update, at);
        highest = greater(highest, rows.gradients[at]);
    }
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        f64 behind = highest - rows.gradients[at];
        total += rows.gradients[at] = own_exp(-behind);
        if (target == (f64)output) own = behind;
    }
    f64 inverse = 1.0 / total;
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        f64 proba = rows.gradients[at] * inverse;
        weigh_gradient(rows, at, weight, proba - (target == (f64)output ? 1.0 : 0.0), proba * (1.0 - proba));
    }
    return own_log2(total) * LOG_2 + own;
}
