"""The kernel that settles nodes, each as a split or a leaf, and may go on through their subtrees."""

import math
from typing import Any, NamedTuple

from ..arithmetic import WEIGHT_SLACK, ldexp
from ..contract import C45, LEAF, Array, BinnedTable, SplitRule, Targets, Textbook
from ..host.assemble import branch_count
from ..intrinsics import holds_integers, keep_scalar, pointers
from ..jit import inline, kernel
from .branching import Branches, fill_branches, map_categories, open_branches, size_branches
from .gain import Terms, gain_of
from .histogram import Kept
from .leaf import class_leaf, number_leaf
from .partition import open_child, partition_run
from .records import Entries, Pools, Scratch
from .split import best_split
from .statistics import has_real_weights, refine_targets, refine_weights, tally
from .textbook import is_pure_enough


class Task(NamedTuple):
    """Nodes to settle, and room for the results."""

    stack: Array  # OPEN_NODE; `number` is the index of the node's record
    histograms: Array  # int64, for each node at the start: its kept histogram, or -1
    gains: Array  # float64, for each node at the start
    records: Array  # NODE
    descend: bool  # partition each split and settle its children too, depth first
    most_branches: int


class Progress(NamedTuple):
    """How much of the stack, the records and the two pools is in use."""

    open: int
    records: int
    categories: int
    values: int
    entries: int  # how many a multiway partition found no room for, or 0


@inline
def terms_of(rule: SplitRule, node: Any, weight: int, present: int) -> Terms:
    min_weight = 0
    if rule.min_weight_leaf > 0.0:
        min_weight = math.ceil(min(ldexp(rule.min_weight_leaf, -node.weight_exponent) * WEIGHT_SLACK, 2.0**62))
    return Terms(node.stop - node.start, weight, present, rule.entropy, rule.min_samples_leaf, min_weight)


@kernel
def settle_nodes(
    whole_table: BinnedTable,
    whole_targets: Targets,
    rule: SplitRule,
    textbook: Textbook | None,
    c45: C45 | None,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_kept: Kept,
    whole_pools: Pools,
    task: Task,
    progress: Progress,
) -> tuple[int, int, int, int, int]:
    """Work until the stack is empty or an output may overflow. Returns the Progress to go on from.

    To descend through multiway splits, the nodes must lie in the order of the stack, in entries of their own.
    All beyond the top node is then free, and its children, which may share rows, are made there.
    """
    table, targets, entries = pointers(whole_table), pointers(whole_targets), pointers(whole_entries)
    scratch, kept, pools = pointers(whole_scratch), pointers(whole_kept), pointers(whole_pools)
    top, records, categories, values, _ = progress
    while (
        0 < top <= len(task.stack) - task.most_branches + 1
        and records + task.most_branches <= len(task.records)
        and categories + kept.widest <= len(whole_pools.categories)
        and values + 2 * targets.slots + 1 <= len(whole_pools.values)
    ):
        top -= 1
        node = task.stack[top]
        start, stop, number = node.start, node.stop, node.number
        record, given = task.records[number], number < len(task.gains)
        record.child, record.feature, record.rows = 0, LEAF, stop - start
        record.lower_bin = record.upper_bin = record.missing_left = 0

        may_split = node.depth < rule.max_depth and stop - start >= rule.min_samples_split
        refined = may_split and has_real_weights(targets, scratch) and refine_weights(targets, entries, node)
        if may_split and not holds_integers(targets.values):
            may_split, targets_refined = refine_targets(targets, entries, node)
            refined |= targets_refined
        weight, present = 0, 1
        if may_split or holds_integers(targets.values):
            weight, present = tally(targets, entries, scratch, start, stop)

        may_split = may_split and (present > 1 or not holds_integers(targets.values))
        if textbook is not None and may_split and textbook.min_impurity > 0.0:
            terms = terms_of(rule, node, weight, present)
            may_split = not is_pure_enough(targets, textbook, entries, scratch, terms, node, pools.values, values)
        if may_split:
            terms = terms_of(rule, node, weight, present)
            histogram = task.histograms[number] if given and not refined else -1
            split = best_split(table, targets, rule, textbook, c45, entries, scratch, kept, histogram, node, terms)
            gain = 0.0
            if given or rule.min_gain > 0.0:
                exponent = node.weight_exponent + 2 * node.target_exponent - rule.gain_exponent
                gain = ldexp(gain_of(terms, split.score), exponent)
            if split.feature != LEAF and gain >= rule.min_gain:
                record.feature, record.missing_left = split.feature, split.missing_left
                record.lower_bin, record.upper_bin = split.lower_bin, split.upper_bin
                record.start, record.size = categories, split.size
                for j in range(split.size):
                    keep_scalar()
                    pools.categories[categories + j] = scratch.chosen[j]
                if given:
                    task.gains[number] = gain
                if textbook is not None and textbook.multiway and task.descend:
                    branches = Branches(c45 is not None, scratch.branch_sizes, scratch.branch_shares, 0)
                    map_categories(scratch, record, pools.categories)
                    total = size_branches(table, entries, scratch, node, record, branches)
                    if stop + total > len(whole_entries.rows):
                        return top + 1, records, categories, values, stop + total
                    fill_branches(table, entries, scratch, node, record, branches, entries, stop)
                    for i in range(total):
                        entries.rows[start + i] = entries.rows[stop + i]
                        entries.statistics[start + i] = entries.statistics[stop + i]
                    record.child = records
                    open_branches(node, record, branches, start + total, task.stack, top)
                    top, records = top + branch_count(record), records + branch_count(record)
                elif task.descend:
                    run = start, stop, stop - start
                    middle = partition_run(table, entries, scratch, run, record, pools.categories)
                    open_child(node, task.stack[top + 1], 0, start, middle, records)
                    open_child(node, node, 1, middle, stop, records + 1)
                    record.child = records
                    top, records = top + 2, records + 2
                categories += split.size
                continue

        record.start, record.size = values, present
        if holds_integers(targets.values):
            class_leaf(targets, entries, scratch, node, present, pools.values, values)
            values += 2 * present
        else:
            number_leaf(targets, entries, scratch, node, pools.values, values)
            values += 3
    return top, records, categories, values, 0
