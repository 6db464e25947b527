// A booster's rows: updating their gradients, finding their leaves, and counting the digits of their residuals.
#include "records.cuh"
#include "arithmetic.cuh"
#include "statistics.cuh"
#include "columns.cuh"
#include "gather.cuh"
#include "gradients.cuh"
#include "../objectives/OBJECTIVE.cuh"

#ifndef UPDATES_ROWS
// Add the row's leaf values to its margins, write its gradients with this weight, and return its loss.
INLINE f64 update_row(const RowArrays& rows, const GradientUpdate& update, i64 row, f64 weight) {
    f64 loss = 0.0;
    ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
        f64 target = rows.targets[output * rows.target_stride + row], margin = add_leaf_value(rows, update, at);
        RowTerms terms = row_terms(target, update.baseline[output], margin, update.parameters[output]);
        weigh_gradient(rows, at, weight, terms.gradient, terms.hessian);
        loss += terms.loss;
    }
    return loss;
}
#endif

// The parts of GradientStats, all zeros at the start. The largest values are held as their bits.
struct PartialStats {
    i64* largest;  // [2 * outputs + 1]: the loss comes last
    u64* sums;     // [8]
    u64* sampled;
};

// Every thread of the block calls these two.
INLINE void add_from_block(u64* sum, i64 value) {
    value = across_block(value, Add());
    if (threadIdx.x == 0) atomicAdd(sum, (u64)value);
}

INLINE void raise_from_block(i64* largest, i64 value) {
    value = across_block(value, Max());
    if (threadIdx.x == 0) atomicMax(largest, value);
}

// A thread block takes up to `chunk` rows of one block of the sample.
extern "C" __global__ void update_gradients(RowArrays rows, const GradientUpdate* given, i64 block, i64 chunk,
                                            PartialStats found) {
    const GradientUpdate update = *given;
    i64 chunks = (block + chunk - 1) / chunk, number = blockIdx.x / chunks;
    i64 start = number * block + blockIdx.x % chunks * chunk;
    i64 stop = lesser(start + chunk, lesser((number + 1) * block, rows.count));
    i64 sums[8] = {}, largest_loss = 0, sampled = 0;
    f64 factor = own_ldexp(1.0, -update.loss_exponent);
    EACH_ROW(row, start, stop) {
        f64 weight = rows.weighted ? rows.weights[row] : 1.0, taken = is_sampled(update.sample, row) ? weight : 0.0;
        f64 loss = weight * update_row(rows, update, row, taken);
        largest_loss = greater(largest_loss, bits_of(size_of(loss))), sampled += taken > 0.0;
        FixedSum losses = halves(greater(-1.0, lesser(loss * factor, 1.0))), weights = halves(weight);
        if (is_sampled(update.scored, row)) {
            sums[0] += losses.high, sums[1] += losses.low, sums[2] += weights.high, sums[3] += weights.low;
        } else {
            sums[4] += losses.high, sums[5] += losses.low, sums[6] += weights.high, sums[7] += weights.low;
        }
    }
#pragma unroll
    for (int word = 0; word < 8; word++) add_from_block(found.sums + word, sums[word]);
    add_from_block(found.sampled + number, sampled);
    raise_from_block(found.largest + 2 * rows.outputs, largest_loss);
    ROLLED for (i64 output = 0; output < rows.outputs; output++) {
        i64 gradient = 0, hessian = 0;
        EACH_ROW(row, start, stop) {
            gradient = greater(gradient, bits_of(size_of(rows.gradients[output * rows.count + row])));
            hessian = greater(hessian, bits_of(rows.hessians[output * rows.count + row]));
        }
        raise_from_block(found.largest + 2 * output, gradient);
        raise_from_block(found.largest + 2 * output + 1, hessian);
    }
}

// A block takes `chunk` rows. largest: [2], zeros.
extern "C" __global__ void project_gradients(RowArrays rows, const f64* direction, i64 chunk, f64* gradients,
                                             f64* hessians, i64* largest) {
    i64 largest_gradient = 0, largest_hessian = 0;
    EACH_ROW(row, blockIdx.x * chunk, lesser((blockIdx.x + 1) * chunk, rows.count)) {
        f64 gradient = 0.0, hessian = 0.0;
        ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
            gradient += direction[output] * rows.gradients[at];
            hessian += direction[output] * direction[output] * rows.hessians[at];
        }
        gradients[row] = gradient, hessians[row] = hessian;
        largest_gradient = greater(largest_gradient, bits_of(size_of(gradient)));
        largest_hessian = greater(largest_hessian, bits_of(hessian));
    }
    raise_from_block(largest, largest_gradient);
    raise_from_block(largest + 1, largest_hessian);
}

// A block takes `chunk` rows through one tree. Its last nodes, where most leaves are, get the `gathered` words of
// shared memory. sums: [nodes * LEAF_WORDS], zeros. Without `summing`, there are no exponents and no sums.
extern "C" __global__ void find_leaves(const Bin* bins, i64 row_stride, RowArrays rows, BinnedTrees trees,
                                       const i32* exponents, i32 summing, i64 chunk, i64 gathered, u64* sums) {
    i64 output = blockIdx.x % rows.outputs, start = blockIdx.x / rows.outputs * chunk, root = trees.roots[output];
    i64 end = trees.roots[output + 1] * LEAF_WORDS;
    Gathered into = start_gathering(sums, greater(end - gathered, root * LEAF_WORDS), end);
    f64 gradient_factor = summing ? own_ldexp(1.0, -exponents[2 * output]) : 0.0;
    f64 hessian_factor = summing ? own_ldexp(1.0, -exponents[2 * output + 1]) : 0.0;
    EACH_ROW(row, start, lesser(start + chunk, rows.count)) {
        u32 here = (u32)root;
        for (BinnedNode node = trees.nodes[here]; node.child != here; node = trees.nodes[here]) {
            u32 bin = __ldg(bins + row * row_stride + node.column);
            u32 right = node.span == BY_FLAGS ? trees.flags[node.lowest + bin] : bin - node.lowest > node.span;
            here = node.child + right;
        }
        i64 at = output * rows.count + row, word = (i64)here * LEAF_WORDS;
        rows.leaves[at] = here;
        if (!summing || rows.hessians[at] == 0.0) continue;
        FixedSum gradient = halves(rows.gradients[at] * gradient_factor);
        FixedSum hessian = halves(rows.hessians[at] * hessian_factor);
        gather(into, word, 1);
        gather(into, word + 1, gradient.high), gather(into, word + 2, gradient.low);
        gather(into, word + 3, hessian.high), gather(into, word + 4, hessian.low);
    }
    finish_gathering(into);
}

struct RadixStep {
    const f64* baseline;
    i32 absolute;
    i32 by_leaf;
    const i64* prefixes;
    i32 shift;
    i32 bits;
    i32 weight_exponent;
};

// A block takes `chunk` rows. counts: [size], zeros, of which the last `gathered` are gathered in shared memory.
extern "C" __global__ void count_digits(RowArrays rows, RadixStep digits, i64 chunk, i64 gathered, i64 size,
                                        u64* counts) {
    Gathered into = start_gathering(counts, size - gathered, size);
    EACH_ROW(row, blockIdx.x * chunk, lesser((blockIdx.x + 1) * chunk, rows.count)) {
        ROLLED for (i64 output = 0, at = row; output < rows.outputs; output++, at += rows.count) {
            f64 residual = (rows.targets[output * rows.target_stride + row] - digits.baseline[output]) - rows.margins[at];
            u64 key = unsigned_key(digits.absolute ? size_of(residual) : residual);
            i64 group = digits.by_leaf ? rows.leaves[at] : output;
            if ((key ^ (u64)digits.prefixes[group]) >> digits.shift >> digits.bits || rows.hessians[at] == 0.0) continue;
            i64 digit = (i64)(key >> digits.shift) & ((1 << digits.bits) - 1);
            gather(into, (group << digits.bits) + digit, (i64)fixed_weight(rows.hessians[at], digits.weight_exponent));
        }
    }
    finish_gathering(into);
}
