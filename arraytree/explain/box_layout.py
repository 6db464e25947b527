"""Placing a tree's boxes so that none overlap. All lengths are in units of the font's size."""

from typing import NamedTuple

from .boxes import Box

GAP = 0.9  # between neighbours
STEM = 1.0  # of a branch: below its parent, and on each side of its label

Size = tuple[float, float]


class Placed(NamedTuple):
    """Measured from the top left. All is by box, or by depth."""

    middles: list[float]
    tops: list[float]  # of each depth's boxes
    bars: list[float]  # where the branches that lead to each depth part
    width: float
    height: float


def place(boxes: list[Box], sizes: list[Size], label_sizes: list[Size]) -> Placed:
    """Subtrees are pushed as close as their outlines allow, and a parent is centred over its children."""
    number = {id(box): place for place, box in enumerate(boxes)}
    offsets = [0.0] * len(boxes)  # from the parent
    outlines: dict[int, list[Size]] = {}  # of each subtree: its left and right at each depth, from its root
    for own, box in reversed(list(enumerate(boxes))):
        children, below = [number[id(child)] for child in box.children], list[Size]()
        for child in children:
            outline = outlines.pop(child)
            shift = max((right + GAP - left for (_, right), (left, _) in zip(below, outline, strict=False)), default=0)
            moved, offsets[child] = [(left + shift, right + shift) for left, right in outline], shift
            shared = [(left, right) for (left, _), (_, right) in zip(below, moved, strict=False)]
            below = shared + below[len(shared) :] + moved[len(shared) :]
        middle, half = offsets[children[-1]] / 2 if children else 0, max(sizes[own][0], label_sizes[own][0]) / 2
        for child in children:
            offsets[child] -= middle
        outlines[own] = [(-half, half)] + [(left - middle, right - middle) for left, right in below]

    offsets[0] = GAP / 2 - min(left for left, _ in outlines[0])
    for own, box in enumerate(boxes):
        for child_box in box.children:
            offsets[number[id(child_box)]] += offsets[own]

    tops, bars, bottom = [], [], GAP / 2
    for depth in range(boxes[-1].depth + 1):
        level = [own for own, box in enumerate(boxes) if box.depth == depth]
        bars.append(bottom + STEM)
        tops.append(bars[-1] + STEM + max(label_sizes[own][1] for own in level) if depth else bottom)
        bottom = tops[-1] + max(sizes[own][1] for own in level)
    return Placed(offsets, tops, bars, offsets[0] + max(right for _, right in outlines[0]) + GAP / 2, bottom + GAP / 2)
