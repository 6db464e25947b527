"""Placing a tree's boxes so that none overlap. All lengths are in units of the font's size."""

from typing import NamedTuple

from .boxes import Box

GAP = 0.9  # between neighbours
STEM = 1.0  # the length of a branch's line below its parent, and on each side of its label

Size = tuple[float, float]


class BoxLayout(NamedTuple):
    """Positions, measured from the top left."""

    middles: list[float]  # the horizontal centre of each box
    tops: list[float]  # of each depth's boxes
    bars: list[float]  # for each depth, the height at which the branches that lead to it fork
    width: float
    height: float


def place_boxes(boxes: list[Box], sizes: list[Size], label_sizes: list[Size]) -> BoxLayout:
    """Subtrees are pushed as close as their outlines allow, and a parent is centred over its children."""
    index_of = {id(box): index for index, box in enumerate(boxes)}
    offsets = [0.0] * len(boxes)  # from the parent
    outlines: dict[int, list[Size]] = {}  # of each subtree: its left and right at each depth, from its root
    for index, box in reversed(list(enumerate(boxes))):
        children = [index_of[id(child)] for child in box.children]
        below: list[Size] = []
        for child in children:
            outline = outlines.pop(child)
            shift = max((right + GAP - left for (_, right), (left, _) in zip(below, outline, strict=False)), default=0)
            offsets[child] = shift
            moved = [(left + shift, right + shift) for left, right in outline]
            shared = [(left, right) for (left, _), (_, right) in zip(below, moved, strict=False)]
            below = shared + below[len(shared) :] + moved[len(shared) :]
        middle = offsets[children[-1]] / 2 if children else 0
        half = max(sizes[index][0], label_sizes[index][0]) / 2
        for child in children:
            offsets[child] -= middle
        outlines[index] = [(-half, half)] + [(left - middle, right - middle) for left, right in below]

    offsets[0] = GAP / 2 - min(left for left, _ in outlines[0])
    for index, box in enumerate(boxes):
        for child_box in box.children:
            offsets[index_of[id(child_box)]] += offsets[index]

    tops, bars, bottom = [], [], GAP / 2
    for depth in range(boxes[-1].depth + 1):
        level = [index for index, box in enumerate(boxes) if box.depth == depth]
        bars.append(bottom + STEM)
        tops.append(bars[-1] + STEM + max(label_sizes[index][1] for index in level) if depth else bottom)
        bottom = tops[-1] + max(sizes[index][1] for index in level)
    return BoxLayout(
        offsets, tops, bars, offsets[0] + max(right for _, right in outlines[0]) + GAP / 2, bottom + GAP / 2
    )
