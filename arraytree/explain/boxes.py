"""What a drawing of a tree holds, whatever draws it: boxes, their text and colours, and the labels of branches."""

import colorsys
import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..model.ensemble import Ensemble
from .formatting import MISSING, UNNAMED, Condition, counted, number
from .tree_view import PathConditions, TreeView, check_count

LINE_LETTERS = 28  # a list is broken into lines of about this length
MAX_SHOWN_CATEGORIES = 8  # categories on a branch
MAX_SHOWN_CLASSES = 30  # counts in a box
# Okabe and Ito's colours, which the colour-blind can tell apart.
PALETTE = [(230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (213, 94, 0), (0, 114, 178), (240, 228, 66)]
MAX_COLOUR_STRENGTH = 0.62  # the most colour mixed into white, so that black text stays legible


class DrawingStyle(NamedTuple):
    """scikit-learn's arguments of these names."""

    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    at_most: str  # the sign for "less than or equal"


@dataclass
class Box:
    node: int | None  # None in a placeholder for subtrees that are not shown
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
        self, model: Ensemble, feature_names: Any, class_names: Any, precision: int | None, style: DrawingStyle
    ) -> None:
        if style.label not in ("all", "root", "none"):
            raise ValueError(f"label must be 'all', 'root' or 'none', not {style.label!r}")
        check_count(precision, "precision")
        self.view = TreeView(model, feature_names, class_names, precision, UNNAMED)
        self.tree, self.formatter = self.view.tree, self.view.formatter
        self.style = style
        self.shows_class = class_names is not False

    def _question(self, condition: Condition) -> str:
        """A split's test in words, from the condition of its first branch."""
        name = self.formatter.names[condition.column]
        if condition.high is None or self.formatter.values(condition) is not None:
            return name
        if condition.high == np.inf:
            return f"{name} is not {MISSING}"
        return f"{name} {self.style.at_most} {self.formatter.threshold(condition.column, condition.high)}"

    def _answer(self, condition: Condition) -> list[str]:
        if (values := self.formatter.values(condition)) is None:
            also_missing = condition.missing and not condition.only_missing
            return ["no" if condition.high is None else "yes"] + [f"or {MISSING}"] * also_missing
        if len(values) > MAX_SHOWN_CATEGORIES:
            values[MAX_SHOWN_CATEGORIES - 1 :] = [f"{len(values) - MAX_SHOWN_CATEGORIES + 1:,} more"]
        return _wrapped(values) + [f"or {MISSING}"] * condition.missing if values else [MISSING]

    def _statistics(self, node: int) -> list[str]:
        tree, style, view = self.tree, self.style, self.view

        def named(name: str) -> str:
            return f"{name} = " if style.label == "all" or (style.label == "root" and node == 0) else ""

        size = view.size(node)
        samples = named("samples") + (f"{size / view.size(0):.1%}" if style.proportion else number(size, 2))
        if view.adds_to:
            if view.children(node):  # only leaves add anything
                return [samples]
            meaning = textwrap.wrap(f"added to {view.adds_to}", LINE_LETTERS) if style.label != "none" else []
            return [samples, named("value") + view.outcome(node), *meaning]
        lines = [named(tree.criterion) + self.formatter.number(tree.impurity[node])] * bool(style.impurity) + [samples]
        if tree.n_outputs > 1:
            return lines + _wrapped(
                view.outcome(node).split(", "), named("class" if view.classes else "value") + "[", "]"
            )
        if not view.classes:
            return [*lines, named("value") + view.outcome(node)]
        values = tree.value[node, 0] if style.proportion else view.class_weights(node)
        counts = [self.formatter.number(value) for value in values[:MAX_SHOWN_CLASSES]] + ["..."] * (
            len(values) > MAX_SHOWN_CLASSES
        )
        return (
            lines
            + _wrapped(counts, named("value") + "[", "]")
            + [named("class") + view.outcome(node)] * self.shows_class
        )

    @cached_property
    def _value_range(self) -> tuple[float, float]:
        """Halved, so that their difference is finite."""
        return self.view.predictions.min() / 2, self.view.predictions.max() / 2

    def _colour(self, node: int) -> str:
        """The predicted class's colour, stronger for a larger lead. In regression, stronger for a higher mean."""
        predicted = self.view.predictions[node]
        if self.tree.n_outputs > 1:  # as in scikit-learn, stronger for a purer node
            colour, strength = np.array(PALETTE[0]), 1 - self.tree.impurity[node] / (self.tree.impurity.max() or 1)
        elif classes := len(self.view.classes):
            second, first = np.sort(np.r_[0, self.tree.value[node, 0]])[-2:]
            strength = (first - second) / (1 - second) * (self.tree.weighted_n_node_samples[node] > 0)
            wheel = 255 * np.array(colorsys.hsv_to_rgb(predicted / classes, 0.8, 0.9))
            colour = np.array(PALETTE[predicted]) if classes <= len(PALETTE) else wheel
        else:
            colour = np.array(PALETTE[0])
            low, high = self._value_range
            strength = (predicted / 2 - low) / ((high - low) or 1)
        return "#" + bytes(np.round(255 + (colour - 255) * MAX_COLOUR_STRENGTH * strength).astype(np.uint8)).hex()

    def _placeholder(self, parent: Box, nodes: list[int], branch: list[str]) -> Box:
        leaves = int(self.view.leaves_below[nodes].sum())
        return Box(None, ["(...)", counted(leaves, "leaf", "leaves")], branch, parent.depth + 1)

    def boxes(self, max_depth: int | None, max_branches: int | None = None, max_leaves: int | None = None) -> list[Box]:
        """The boxes, breadth first, with a placeholder for whatever is left out.

        A split shows its `max_branches` heaviest branches. A level that would exceed `max_leaves` is left out.
        """
        check_count(max_depth, "max_depth")
        level: list[tuple[Box, int, PathConditions]] = [(Box(0, [], [], 0), 0, {})]
        boxes = [level[0][0]]
        leaves = 1
        while level:
            counts = [len(self.view.children(node)) for _, node, _ in level]
            leaves += sum(min(count, max_branches or count) - 1 for count in counts if count)
            last = level[0][0].depth == max_depth or leaves > (max_leaves or leaves)
            level, above = [], level
            for box, node, path in above:
                branches = list(self.view.branches(node, path)) if self.view.children(node) else []
                number_line = [f"{'node ' * (self.style.label != 'none')}#{node}"] * bool(self.style.node_ids)
                box.lines = (
                    number_line + [self._question(first) for _, first, _ in branches[:1]] + self._statistics(node)
                )
                box.colour = self._colour(node) if self.style.filled else box.colour
                hidden = [child for child, _, _ in branches] if last else []
                if not last and len(branches) > (max_branches or len(branches)):
                    heavy = sorted(self.view.children(node), key=lambda c: -self.tree.weighted_n_node_samples[c])
                    hidden = heavy[(max_branches or 0) - 1 :]
                left_out = set(hidden)
                for child, condition, child_path in branches:
                    if child not in left_out:
                        box.children.append(Box(child, [], self._answer(condition), box.depth + 1))
                        level.append((box.children[-1], child, child_path))
                if hidden:
                    box.children.append(self._placeholder(box, hidden, [] if last else [f"{len(hidden):,} more"]))
                boxes += box.children
        return boxes
