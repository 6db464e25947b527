"""The kernels that settle nodes, each as a split or a leaf, and may go on through their subtrees."""

import math
from typing import Any, NamedTuple

from ..arithmetic import WEIGHT_SLACK, ldexp
from ..contract import C45, LEAF, Array, BinnedTable, Entries, SplitRule, Targets, Textbook
from ..host.assemble import branch_count
from ..intrinsics import holds_gradients, holds_integers, keep_scalar, pointers
from ..jit import inline, kernel
from ..plan import TOTAL_WORDS
from .branching import Branches, fill_branches, map_categories, open_branches, size_branches
from .gain import Split, Terms, gain_of
from .histogram import HistogramPool, tally_kept
from .histogram_pool import subtract_histogram, sum_node
from .leaf import class_leaf, number_leaf
from .newton import Newton, newton_of, no_newton, refine_gradients, spans_enough, sum_gradients
from .partition import open_child, partition_run
from .records import Pools, Scratch
from .split import best_split
from .statistics import has_real_weights, refine_targets, refine_weights, tally
from .textbook import is_pure_enough

TALLIED_ROWS = 4  # tallying this many rows takes as long as one cell of a histogram
MOST_LEVELS = 8  # below these, many rows have reached their leaves


class NodeTask(NamedTuple):
    """Nodes to settle, and room for the results."""

    stack: Array  # OPEN_NODE; `number` is the index of the node's record
    gains: Array  # float64, for each node at the start
    records: Array  # NODE
    descend: bool  # partition each split and settle its children too, depth first
    most_branches: int
    idle: Array  # int64 [1]: above 0 while a thread has no work
    least_rows: int  # a subtree repays handing over if its rows, times its levels up to MOST_LEVELS, are this many


class Progress(NamedTuple):
    """How much of the stack, the records and the two pools is in use."""

    open: int
    records: int
    categories: int
    values: int
    entries: int  # how many a multiway partition found no room for, or 0
    offers: bool  # the node at the bottom of the stack may go to an idle thread


@inline
def terms_of(rule: SplitRule, node: Any, weight: int, present: int, newton: Newton) -> Terms:
    min_weight = 0
    if rule.min_weight_leaf > 0.0:
        min_weight = math.ceil(min(ldexp(rule.min_weight_leaf, -node.weight_exponent) * WEIGHT_SLACK, 2.0**62))
    return Terms(node.stop - node.start, weight, present, rule.entropy, rule.min_samples_leaf, min_weight, newton)


@inline
def is_open(rule: SplitRule, node: Any) -> bool:
    return node.depth < rule.max_depth and node.stop - node.start >= rule.min_samples_split


@inline
def gradient_terms(rule: SplitRule, entries: Entries, kept: HistogramPool, node: Any) -> Terms:
    if node.histogram >= 0:
        at = (node.histogram + 1) * kept.size - TOTAL_WORDS
        hessian, gradient, squares = kept.cells[at], kept.cells[at + 1], kept.cells[at + 2]
    else:
        hessian, gradient, squares = sum_gradients(entries, node.start, node.stop)
    return terms_of(rule, node, hessian, 1, newton_of(rule, node, hessian, gradient, squares))


@inline
def examine(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    entries: Entries,
    scratch: Scratch,
    kept: HistogramPool,
    node: Any,
) -> tuple[Terms, bool]:
    """The node's terms, and whether a split is worth seeking. One that is quantised anew loses its histogram.

    Where rows are in shards, the checks that need them have been made.
    """
    may_split = is_open(rule, node)
    if holds_gradients(targets):
        if not may_split:
            return terms_of(rule, node, 0, 1, no_newton()), False
        terms = gradient_terms(rule, entries, kept, node)
        if scratch.summed:
            return terms, True
        if terms.weight >> 1 < terms.min_weight:
            return terms, False
        if spans_enough(entries, scratch, node):
            return terms, True
        node.histogram, may_split = -1, refine_gradients(targets, table.rows, entries, scratch, node)
        return gradient_terms(rule, entries, kept, node), may_split

    if scratch.summed:
        weight, present = tally_kept(table, targets, scratch, kept, node.histogram)
        return terms_of(rule, node, weight, present, no_newton()), present > 1 or not holds_integers(targets.values)
    refined = may_split and has_real_weights(targets, scratch) and refine_weights(targets, entries, node)
    if may_split and not holds_integers(targets.values):
        may_split, targets_refined = refine_targets(targets, entries, node)
        refined |= targets_refined
    if refined:
        node.histogram = -1
    weight, present = 0, 1
    if node.histogram >= 0 and node.stop - node.start > TALLIED_ROWS * targets.slots * kept.widest:
        weight, present = tally_kept(table, targets, scratch, kept, node.histogram)
    elif may_split or holds_integers(targets.values):
        weight, present = tally(targets, entries, scratch, node.start, node.stop)
    terms = terms_of(rule, node, weight, present, no_newton())
    return terms, may_split and (present > 1 or not holds_integers(targets.values))


@inline
def real_gain(targets: Targets, rule: SplitRule, node: Any, terms: Terms, split: Split) -> float:
    """In the units of the rule. A booster's is -1 if it is only rounding."""
    exponent = 2 * node.target_exponent - rule.gain_exponent
    if not holds_gradients(targets):
        return ldexp(gain_of(terms, split.score), exponent + node.weight_exponent)
    return ldexp(split.merit, exponent - node.weight_exponent) if split.merit > terms.newton.least else -1.0


@inline
def start_record(record: Any, node: Any) -> None:
    """A leaf, as yet with no values."""
    record.child, record.feature, record.rows = 0, LEAF, node.stop - node.start
    record.start = record.size = record.lower_bin = record.upper_bin = record.missing_left = 0


@inline
def record_split(record: Any, split: Split, scratch: Scratch, categories: Array, at: int) -> None:
    record.feature, record.missing_left = split.feature, split.missing_left
    record.lower_bin, record.upper_bin = split.lower_bin, split.upper_bin
    record.start, record.size = at, split.size
    for j in range(split.size):
        keep_scalar()
        categories[at + j] = scratch.chosen[j]


@inline
def keep_histogram(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    entries: Entries,
    scratch: Scratch,
    kept: HistogramPool,
    node: Any,
) -> None:
    """Sum the node into its `free` histogram if its sibling's is to follow from that, or its children's may."""
    pays = node.stop - node.start > 2 * kept.least_rows and node.depth + 1 < rule.max_depth
    if node.larger_child >= 0 or (pays and node.histogram < 0 and node.free < scratch.last_own and is_open(rule, node)):
        node.histogram, node.free = node.free, node.free + 1
        sum_node(table, targets, rule, entries, scratch, kept, node)
        if node.larger_child >= 0:
            subtract_histogram(kept, node.larger_child, node.histogram)


@inline
def apply_split(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    entries: Entries,
    scratch: Scratch,
    kept: HistogramPool,
    family: tuple[Any, Any, Any],
    categories: Array,
) -> None:
    """Partition a node. family: the node, which becomes its larger child; room for the smaller; and its record.

    The larger child may inherit the histogram, so the smaller must be settled first.
    """
    node, smaller, record = family
    start, stop, parent = node.start, node.stop, node.histogram + 0
    middle = start  # a booster's last level need not be parted: its rows find their leaves later
    if not holds_gradients(targets) or node.depth + 1 < rule.max_depth:
        middle = partition_run(table, entries, scratch, (start, stop, stop - start), record, categories)
    ends, side = (start, middle, stop), int(2 * middle > start + stop)
    open_child(node, smaller, side, ends[side], ends[side + 1], record.child + side)
    open_child(node, node, 1 - side, ends[1 - side], ends[2 - side], record.child + 1 - side)
    if node.stop - node.start > kept.least_rows and node.free < scratch.last_own and is_open(rule, node):
        node.histogram = smaller.larger_child = parent


@inline
def may_offer(rule: SplitRule, task: NodeTask) -> bool:
    """Whether the two lowest nodes of the stack are each worth a thread, and the lowest has its histogram by now."""
    for at in range(2):
        node = task.stack[at]
        if (node.stop - node.start) * min(rule.max_depth - node.depth - 1, MOST_LEVELS) < task.least_rows:
            return False
    return task.stack[1].larger_child < 0


@kernel
def expand_nodes(
    whole_table: BinnedTable,
    whole_targets: Targets,
    rule: SplitRule,
    textbook: Textbook | None,
    c45: C45 | None,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_kept: HistogramPool,
    whole_pools: Pools,
    task: NodeTask,
    progress: Progress,
) -> tuple[int, int, int, int, int, bool]:
    """Work until the stack is empty, an output may overflow, or a node is on offer. Returns the Progress to go on from.

    To descend through multiway splits, the nodes must lie in the order of the stack, in entries of their own.
    All beyond the top node is then free, and its children, which may share rows, are made there.
    """
    table, targets, entries = pointers(whole_table), pointers(whole_targets), pointers(whole_entries)
    scratch, kept, pools = pointers(whole_scratch), pointers(whole_kept), pointers(whole_pools)
    top, records, categories, values, _, _ = progress
    while (
        0 < top <= len(task.stack) - task.most_branches + 1
        and records + task.most_branches <= len(task.records)
        and categories + kept.widest <= len(whole_pools.categories)
        and values + 2 * targets.slots + 1 <= len(whole_pools.values)
    ):
        if task.idle[0] > 0 and top > 1 and records > progress.records and may_offer(rule, task):
            return top, records, categories, values, 0, True
        top -= 1
        node = task.stack[top]
        start, stop, number = node.start, node.stop, node.number
        record, given = task.records[number], number < len(task.gains)
        start_record(record, node)
        if task.descend:
            keep_histogram(table, targets, rule, entries, scratch, kept, node)
        terms, may_split = examine(table, targets, rule, entries, scratch, kept, node)
        if textbook is not None and may_split and textbook.min_impurity > 0.0:
            may_split = not is_pure_enough(targets, textbook, entries, scratch, terms, node, pools.values, values)
        if may_split:
            split = best_split(table, targets, rule, textbook, c45, entries, scratch, kept, node, terms)
            gain = 0.0
            if given or rule.min_gain > 0.0 or holds_gradients(targets):
                gain = real_gain(targets, rule, node, terms, split)
            if split.feature != LEAF and gain >= rule.min_gain:
                record_split(record, split, scratch, pools.categories, categories)
                if given:
                    task.gains[number] = gain
                if textbook is not None and textbook.multiway and task.descend:
                    branches = Branches(c45 is not None, scratch.branch_sizes, scratch.branch_shares, 0)
                    map_categories(scratch, record, pools.categories)
                    total = size_branches(table, entries, scratch, node, record, branches)
                    if stop + total > len(whole_entries.rows):
                        return top + 1, records, categories, values, stop + total, False
                    fill_branches(table, entries, scratch, node, record, branches, entries, stop)
                    for i in range(total):
                        entries.rows[start + i] = entries.rows[stop + i]
                        entries.statistics[start + i] = entries.statistics[stop + i]
                    record.child = records
                    open_branches(node, record, branches, start + total, task.stack, top)
                    top, records = top + branch_count(record), records + branch_count(record)
                elif task.descend:
                    record.child, family = records, (node, task.stack[top + 1], record)
                    apply_split(table, targets, rule, entries, scratch, kept, family, pools.categories)
                    top, records = top + 2, records + 2
                categories += split.size
                continue

        if scratch.summed:
            continue
        if holds_integers(targets.values):
            record.start, record.size = values, terms.present
            class_leaf(targets, entries, scratch, node, terms.present, pools.values, values)
            values += 2 * terms.present
        elif not holds_gradients(targets):
            record.start, record.size = values, 1
            number_leaf(targets, entries, scratch, node, pools.values, values)
            values += 3
    return top, records, categories, values, 0, False


@kernel
def grow_best_first(
    whole_table: BinnedTable,
    whole_targets: Targets,
    rule: SplitRule,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_kept: HistogramPool,
    whole_pools: Pools,
    task: NodeTask,
) -> tuple[int, int]:
    """Grow the booster's tree whose root is stack[0], to a leaf for each of `gains`. There is room for all of it.

    Ties go as in the level loop: to the shallowest node, then the leftmost. Returns the records and categories.
    """
    table, targets, entries = pointers(whole_table), pointers(whole_targets), pointers(whole_entries)
    scratch, kept, pools = pointers(whole_scratch), pointers(whole_kept), pointers(whole_pools)
    stack, gains, leaves, best, categories, free = task.stack, task.gains, 1, 0, 0, task.stack[0].free
    while True:
        for fresh in range(min(leaves, 2)):
            leaf = best if fresh else leaves - 1
            node, gains[leaf] = stack[leaf], -1.0
            start_record(task.records[node.number], node)
            if leaves == len(gains):
                continue
            node.free = free
            keep_histogram(table, targets, rule, entries, scratch, kept, node)
            free = node.free
            terms, may_split = examine(table, targets, rule, entries, scratch, kept, node)
            if may_split:
                split = best_split(table, targets, rule, None, None, entries, scratch, kept, node, terms)
                gain = real_gain(targets, rule, node, terms, split)
                if split.feature != LEAF and gain >= rule.min_gain:
                    record_split(task.records[node.number], split, scratch, pools.categories, categories)
                    gains[leaf], categories = gain, categories + split.size
        for leaf in range(leaves):
            ours, theirs = stack[leaf], stack[best]
            if (-gains[leaf], ours.depth, ours.start) < (-gains[best], theirs.depth, theirs.start):
                best = leaf
        if leaves == len(gains) or gains[best] < 0.0:
            break
        record = task.records[stack[best].number]
        record.child, stack[best].free, family = 2 * leaves - 1, free, (stack[best], stack[leaves], record)
        apply_split(table, targets, rule, entries, scratch, kept, family, pools.categories)
        leaves += 1
    for leaf in range(leaves):
        start_record(task.records[stack[leaf].number], stack[leaf])
    return 2 * leaves - 1, categories
