"""Finding the leaves of a small tree for SWEPT_ROWS rows at once, with vectors and no branch that depends on a row.

Each leaf has a label of one byte. From the bottom up, each split gives every row the label that it would get if it
came to that split: a choice between its children's. That beats following each row's own path, unless the tree has
many splits for its depth. A symmetric tree needs only one rule for each level, which gives a bit of the label.
"""

from typing import NamedTuple

import numpy as np

from ..byte_lanes import (
    SET_BYTES,
    SWEPT_ROWS,
    append_bit,
    choose_leaf_or_subtree,
    choose_leaves,
    choose_subtrees,
    find_members,
)
from ..contract import BY_FLAGS, Array, BinnedTrees
from ..intrinsics import keep_scalar
from ..jit import allocating_kernel, inline

LABELS = 256
# A rule is one split. FLAGS is where a category split's set starts, or its flags if it has too many bins for a set.
TEST, COLUMN, FLAGS, LOWEST, SPAN, LEAVES, INTO, INSIDE, OUTSIDE, RULE_WORDS = range(10)
BY_RANGE, BY_SET, BY_LOOKUP = range(3)
SYMMETRIC_LEVEL = 3  # a rule has this for its LEAVES, which otherwise count its children that are leaves
SET_COST, LOOKUP_COST = 3, 24  # in rules that go by a range
SUBTREES = 8  # whose labels wait at once: the larger child goes first, so each holds twice the leaves of the next
LABEL_BYTES = (SUBTREES + 1) * SWEPT_ROWS  # the last place is for a category split's answers
ANSWERS = SUBTREES * SWEPT_ROWS


class Sweeps(NamedTuple):
    rules: Array  # int64 [rules * RULE_WORDS]
    sets: Array  # uint8 [rules * SET_BYTES]
    starts: Array  # int64 [trees + 1]: a tree's rules; none if it is walked
    leaves: Array  # uint32 [trees * LABELS]: the node of each label, and the root for those that are not used


@inline
def sweep_cost(trees: BinnedTrees, offsets: Array, root: int, stop: int) -> int:
    cost = 0
    for here in range(root, stop):
        node = trees.nodes[here]
        if node.span == BY_FLAGS:
            cost += SET_COST if offsets[node.column + 1] - offsets[node.column] <= 8 * SET_BYTES else LOOKUP_COST
        else:
            cost += node.child != here
    return cost


@inline
def write_test(trees: BinnedTrees, offsets: Array, here: int, right_inside: bool, sweeps: Sweeps, rule: int) -> None:
    node, at = trees.nodes[here], rule * RULE_WORDS
    test, flags, lowest, span = BY_RANGE, 0, node.lowest + 0, node.span + 0
    if span == BY_FLAGS:  # its answer is 0 for the left side
        bins = offsets[node.column + 1] - offsets[node.column]
        test, flags, lowest, span = BY_LOOKUP, lowest, 0, 0
        if bins <= 8 * SET_BYTES:
            for b in range(bins):
                sweeps.sets[rule * SET_BYTES + (b >> 3)] |= trees.flags[flags + b] << (b & 7)
            test, flags = BY_SET, rule * SET_BYTES
    if right_inside:
        lowest, span = lowest + span + 1, -2 - span
    for word, value in enumerate((test, node.column + 0, flags, lowest, span)):
        sweeps.rules[at + word] = value


@inline
def same_split(trees: BinnedTrees, offsets: Array, one: int, other: int) -> bool:
    ours, theirs = trees.nodes[one], trees.nodes[other]
    if ours.column != theirs.column or ours.span != theirs.span:
        return False
    if ours.span != BY_FLAGS:
        return ours.lowest == theirs.lowest
    differ = 0
    for b in range(offsets[ours.column + 1] - offsets[ours.column]):
        differ |= trees.flags[ours.lowest + b] ^ trees.flags[theirs.lowest + b]
    return differ == 0


@inline
def find_level_splits(trees: BinnedTrees, offsets: Array, tree: int, splits: Array) -> bool:
    """Note one split of each level. Returns whether the tree is symmetric."""
    start, stop = trees.roots[tree], trees.roots[tree] + 1
    for level in range(trees.depths[tree]):
        end = stop
        for here in range(start, stop):
            if trees.nodes[here].child == here:
                continue
            if end == stop:
                splits[level] = here
            elif not same_split(trees, offsets, splits[level], here):
                return False
            end += 2
        start, stop = stop, end
    return True


@inline
def write_levels(trees: BinnedTrees, offsets: Array, tree: int, splits: Array, sweeps: Sweeps) -> None:
    """The rules of a symmetric tree, whose labels have a bit for each level: 1 for the right side."""
    depth = trees.depths[tree]
    for level in range(depth):
        rule = sweeps.starts[tree] + level
        write_test(trees, offsets, splits[level], False, sweeps, rule)
        at = rule * RULE_WORDS
        sweeps.rules[at + LEAVES], sweeps.rules[at + INTO] = SYMMETRIC_LEVEL if level else 2, 0
        sweeps.rules[at + INSIDE], sweeps.rules[at + OUTSIDE] = 0, 1
    sweeps.starts[tree + 1] += depth
    for label in range(1 << depth):
        here = trees.roots[tree]
        for level in range(depth - 1, -1, -1):
            child = trees.nodes[here].child + 0
            here = here if child == here else child + (label >> level & 1)
        sweeps.leaves[tree * LABELS + label] = here


@allocating_kernel
def write_rules(trees: BinnedTrees, offsets: Array, level_rules: int, sweeps: Sweeps) -> None:
    """Column c has offsets[c + 1] - offsets[c] bins."""
    splits, firsts, places = np.empty((3, 2 * LABELS), np.int64)  # of each subtree: its rules, and its labels' place
    for tree in range(len(trees.roots)):
        root = stop = trees.roots[tree]
        here, sweeps.starts[tree + 1] = root, sweeps.starts[tree]
        for label in range(LABELS):
            sweeps.leaves[tree * LABELS + label] = root
        if 1 << min(trees.depths[tree], 32) <= LABELS and find_level_splits(trees, offsets, tree, splits):
            write_levels(trees, offsets, tree, splits, sweeps)
            continue
        while here <= stop < root + 2 * LABELS:
            here, stop = here + 1, stop + 2 * (trees.nodes[here].child != here)
        if here <= stop or sweep_cost(trees, offsets, root, here) > level_rules * trees.depths[tree]:
            continue
        labels = 0
        for n in range(stop - root, -1, -1):
            child = trees.nodes[root + n].child - root
            splits[n] = 0 if child == n else 1 + splits[child] + splits[child + 1]
        firsts[0], places[0] = sweeps.starts[tree], 0
        sweeps.starts[tree + 1] += splits[0]
        for n in range(stop - root + 1):
            child, rule = trees.nodes[root + n].child - root, firsts[n] + splits[n] - 1
            if child == n:
                continue
            right_inside = splits[child + 1] < splits[child]  # the inside is the smaller, so a lone leaf is there
            inside, outside, at = child + right_inside, child + 1 - right_inside, rule * RULE_WORDS
            firsts[outside], places[outside] = firsts[n], places[n]
            firsts[inside], places[inside] = firsts[n] + splits[outside], places[n] + SWEPT_ROWS
            write_test(trees, offsets, root + n, right_inside, sweeps, rule)
            sweeps.rules[at + LEAVES], sweeps.rules[at + INTO] = 0, places[n]
            for word, side in ((INSIDE, inside), (OUTSIDE, outside)):
                sweeps.rules[at + word] = places[side] if splits[side] else labels
                if splits[side] == 0:
                    sweeps.leaves[tree * LABELS + labels], labels = root + side, labels + 1
                    sweeps.rules[at + LEAVES] += 1


def make_sweeps(trees: BinnedTrees, offsets: Array, level_rules: int) -> Sweeps:
    count = len(trees.roots)
    rules = min(len(trees.nodes) // 2, count * LABELS)
    sweeps = Sweeps(
        rules=np.empty(rules * RULE_WORDS, np.int64),
        sets=np.zeros(rules * SET_BYTES * (len(trees.flags) > 1), np.uint8),
        starts=np.zeros(count + 1, np.int64),
        leaves=np.zeros(count * LABELS, np.uint32),
    )
    write_rules(trees, offsets, level_rules, sweeps)
    return sweeps


@inline
def apply_rule(bins: Array, start: int, rules: Array, at: int, labels: Array) -> None:
    lowest, span, into = rules[at + LOWEST], rules[at + SPAN], rules[at + INTO]
    if rules[at + LEAVES] == SYMMETRIC_LEVEL:
        append_bit(bins, start, lowest, span, labels, into, rules[at + INSIDE], rules[at + OUTSIDE])
    elif rules[at + LEAVES] == 2:
        choose_leaves(bins, start, lowest, span, labels, into, rules[at + INSIDE], rules[at + OUTSIDE])
    elif rules[at + LEAVES] == 1:
        choose_leaf_or_subtree(bins, start, lowest, span, labels, into, rules[at + INSIDE], rules[at + OUTSIDE])
    else:
        choose_subtrees(bins, start, lowest, span, labels, into, rules[at + INSIDE], rules[at + OUTSIDE])


@inline
def sweep(bins: Array, rows: int, first_row: int, sweeps: Sweeps, flags: Array, tree: int, labels: Array) -> None:
    """Leave the labels of SWEPT_ROWS rows of bins [columns * rows] at the start of labels [LABEL_BYTES]."""
    rules = sweeps.rules
    for at in range(sweeps.starts[tree] * RULE_WORDS, sweeps.starts[tree + 1] * RULE_WORDS, RULE_WORDS):
        start, first_flag = rules[at + COLUMN] * rows + first_row, rules[at + FLAGS]
        if rules[at + TEST] == BY_RANGE:
            apply_rule(bins, start, rules, at, labels)
            continue
        if rules[at + TEST] == BY_SET:
            find_members(bins, start, sweeps.sets, first_flag, labels, ANSWERS)
        else:
            for i in range(0, SWEPT_ROWS, 4):
                keep_scalar()
                for k in range(4):
                    labels[ANSWERS + i + k] = flags[first_flag + bins[start + i + k]]
        apply_rule(labels, ANSWERS, rules, at, labels)
