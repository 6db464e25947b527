// The twin of precomputed.py.
#define UPDATES_ROWS

INLINE f64 update_row(const RowArrays& rows, const GradientUpdate& update, i64 row, f64 weight) {
    i64 hessians = rows.outputs * rows.count;
    ROLLED for (i64 at = row; at < hessians; at += rows.count) {
        add_leaf_value(rows, update, at);
        weigh_gradient(rows, at, weight, rows.targets[at], rows.targets[hessians + at]);
    }
    return rows.targets[2 * hessians + row];
}
