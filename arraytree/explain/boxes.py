"""What a drawing of a tree holds, whatever draws it: boxes, their text and colours, and the labels of branches."""

import colorsys
import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..model.ensemble import Ensemble
from .reading import Path, Reading, check_count
from .wording import MISSING, UNNAMED, Condition, counted, number

LINE_LETTERS = 28  # a list is broken into lines of about this length
MOST_LISTED = 8  # categories on a branch
MOST_CLASSES = 30  # counts in a box
# Okabe and Ito's colours, which the colour-blind can tell apart.
PALETTE = [(230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (213, 94, 0), (0, 114, 178), (240, 228, 66)]
STRONGEST = 0.62  # of a colour against white, so that black text stays legible


class Style(NamedTuple):
    """scikit-learn's arguments of these names."""

    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    at_most: str  # the sign


@dataclass
class Box:
    node: int | None  # None for the mark of a part that was cut
    lines: list[str]
    branch: list[str]  # the label of the branch that leads here
    depth: int
    colour: str = "#ffffff"
    children: list["Box"] = field(default_factory=list)


def _wrapped(items: list[str], start: str = "", end: str = "") -> list[str]:
    lines = [start + items[0]]
    for item in items[1:]:
        lines[-1:] = [f"{lines[-1]}, {item}"] if len(lines[-1] + item) < LINE_LETTERS else [f"{lines[-1]},", item]
    return [*lines[:-1], lines[-1] + end]


class Drawing:
    def __init__(
        self, model: Ensemble, feature_names: Any, class_names: Any, precision: int | None, style: Style
    ) -> None:
        if style.label not in ("all", "root", "none"):
            raise ValueError(f"label must be 'all', 'root' or 'none', not {style.label!r}")
        check_count(precision, "precision")
        self.reading, self.style = Reading(model, feature_names, class_names, precision, UNNAMED), style
        self.tree, self.words, self.shows_class = self.reading.tree, self.reading.words, class_names is not False

    def _question(self, condition: Condition) -> str:
        """Of a split, from the condition of its first branch."""
        name = self.words.names[condition.column]
        if condition.high is None or self.words.values(condition) is not None:
            return name
        if condition.high == np.inf:
            return f"{name} is not {MISSING}"
        return f"{name} {self.style.at_most} {self.words.threshold(condition.column, condition.high)}"

    def _answer(self, condition: Condition) -> list[str]:
        if (values := self.words.values(condition)) is None:
            also_missing = condition.missing and not condition.takes_no_value
            return ["no" if condition.high is None else "yes"] + [f"or {MISSING}"] * also_missing
        if len(values) > MOST_LISTED:
            values[MOST_LISTED - 1 :] = [f"{len(values) - MOST_LISTED + 1:,} more"]
        return _wrapped(values) + [f"or {MISSING}"] * condition.missing if values else [MISSING]

    def _figures(self, node: int) -> list[str]:
        tree, style, reading = self.tree, self.style, self.reading

        def named(name: str) -> str:
            return f"{name} = " if style.label == "all" or (style.label == "root" and node == 0) else ""

        size = reading.size(node)
        samples = named("samples") + (f"{size / reading.size(0):.1%}" if style.proportion else number(size, 2))
        if reading.adds_to:
            if reading.children(node):  # only leaves add anything
                return [samples]
            meaning = textwrap.wrap(f"added to {reading.adds_to}", LINE_LETTERS) if style.label != "none" else []
            return [samples, named("value") + reading.outcome(node), *meaning]
        lines = [named(tree.criterion) + self.words.number(tree.impurity[node])] * bool(style.impurity) + [samples]
        if not reading.classes:
            return [*lines, named("value") + reading.outcome(node)]
        values = tree.value[node, 0] if style.proportion else reading.class_weights(node)
        counts = [self.words.number(value) for value in values[:MOST_CLASSES]] + ["..."] * (len(values) > MOST_CLASSES)
        return (
            lines
            + _wrapped(counts, named("value") + "[", "]")
            + [named("class") + reading.outcome(node)] * self.shows_class
        )

    @cached_property
    def _value_range(self) -> tuple[float, float]:
        """Halved, so that their difference is finite."""
        return self.reading.predictions.min() / 2, self.reading.predictions.max() / 2

    def _colour(self, node: int) -> str:
        """That of the node's class, the stronger the further it leads; or stronger for a higher mean."""
        predicted, colour = self.reading.predictions[node], np.array(PALETTE[0])
        if classes := len(self.reading.classes):
            second, first = np.sort(np.r_[0, self.tree.value[node, 0]])[-2:]
            strength = (first - second) / (1 - second) * (self.tree.weighted_n_node_samples[node] > 0)
            wheel = 255 * np.array(colorsys.hsv_to_rgb(predicted / classes, 0.8, 0.9))
            colour = np.array(PALETTE[predicted]) if classes <= len(PALETTE) else wheel
        else:
            low, high = self._value_range
            strength = (predicted / 2 - low) / ((high - low) or 1)
        return "#" + bytes(np.round(255 + (colour - 255) * STRONGEST * strength).astype(np.uint8)).hex()

    def _mark(self, parent: Box, nodes: list[int], branch: list[str]) -> Box:
        leaves = int(self.reading.leaves_below[nodes].sum())
        return Box(None, ["(...)", counted(leaves, "leaf", "leaves")], branch, parent.depth + 1)

    def boxes(self, max_depth: int | None, most_branches: int | None = None, most_ends: int | None = None) -> list[Box]:
        """Breadth first. A split keeps its `most_branches` heaviest, and a level that would give the drawing more than
        `most_ends` ends is left out. A mark stands for each part cut."""
        check_count(max_depth, "max_depth")
        level: list[tuple[Box, int, Path]] = [(Box(0, [], [], 0), 0, {})]
        boxes, ends = [level[0][0]], 1
        while level:
            counts = [len(self.reading.children(node)) for _, node, _ in level]
            ends += sum(min(count, most_branches or count) - 1 for count in counts if count)
            last = level[0][0].depth == max_depth or ends > (most_ends or ends)
            level, above = [], level
            for box, node, path in above:
                branches = list(self.reading.branches(node, path)) if self.reading.children(node) else []
                number_line = [f"{'node ' * (self.style.label != 'none')}#{node}"] * bool(self.style.node_ids)
                box.lines = number_line + [self._question(first) for _, first, _ in branches[:1]] + self._figures(node)
                box.colour = self._colour(node) if self.style.filled else box.colour
                hidden = [child for child, _, _ in branches] if last else []
                if not last and len(branches) > (most_branches or len(branches)):
                    heavy = sorted(self.reading.children(node), key=lambda c: -self.tree.weighted_n_node_samples[c])
                    hidden = heavy[(most_branches or 0) - 1 :]
                left_out = set(hidden)
                for child, condition, own in branches:
                    if child not in left_out:
                        box.children.append(Box(child, [], self._answer(condition), box.depth + 1))
                        level.append((box.children[-1], child, own))
                if hidden:
                    box.children.append(self._mark(box, hidden, [] if last else [f"{len(hidden):,} more"]))
                boxes += box.children
        return boxes
