"""Drawing with matplotlib, which only this module imports."""

from typing import Any

import numpy as np

try:
    from matplotlib import font_manager, rcParams
    from matplotlib.artist import Artist
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from matplotlib.textpath import text_to_path
except ImportError as error:
    raise ImportError("plotting needs matplotlib: install arraytree's extra `plot`") from error

from .box_layout import GAP, BoxLayout, Size, place_boxes
from .boxes import PALETTE, Drawing

FONT_POINTS = 9
MIN_POINTS = 2  # a tree that would need smaller text to fit its axes loses levels instead
LINE_HEIGHT, PADDING, LABEL_PADDING = 1.25, 0.5, 0.15  # in units of the font's size
MAX_INCHES = 200
MAX_BRANCHES = 12
MAX_LEAVES, MAX_LEAVES_WITH_DEPTH = 24, 256  # without and with a max_depth
INK = "#444444"
# The usual fonts of Linux, macOS and Windows for the scripts that matplotlib's own lacks.
FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS", "PingFang SC", "Hiragino Sans GB"),
    *("Microsoft YaHei", "SimHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)


def text_settings() -> dict[str, Any]:
    """Settings that show text literally. matplotlib takes each letter from the first of the fonts that has it."""
    installed = font_manager.get_font_names()
    families = [*rcParams["font.family"], *(name for name in FALLBACK_FONTS if name in installed)]
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def _sizes(texts: list[list[str]], padding: float, settings: dict[str, Any]) -> list[Size]:
    font = font_manager.FontProperties(family=settings["fontfamily"], size=100)

    def size(lines: list[str]) -> Size:
        widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] / 100 for line in lines]
        return (max(widths) + 2 * padding, len(lines) * LINE_HEIGHT + 2 * padding) if lines else (0, 0)

    return list(map(size, texts))


class _TextFitter(Artist):
    """Drawn first, it fits the text to the axes' size at that time, so that no later layout makes boxes overlap."""

    zorder = -1

    def __init__(self, ax: Any, layout: BoxLayout, max_points: float) -> None:
        super().__init__()
        self.ax, self.layout, self.max_points = ax, layout, max_points
        self.texts: list[Any] = []  # each annotation, with the size that it may take
        self.set_in_layout(False)

    def points(self) -> float:
        available = self.ax.get_window_extent().size * 72 / self.ax.figure.dpi
        return min(available[0] / self.layout.width, available[1] / self.layout.height, self.max_points)

    def draw(self, renderer: Any) -> None:
        """Small letters snap to whole pixels, and may then overflow their box. If any does, all text shrinks."""
        points = self.points()
        unit = renderer.points_to_pixels(points)
        while True:
            for text, _ in self.texts:
                text.set_fontsize(points)
            if points <= 1 or all(
                (text.get_window_extent(renderer).size <= unit * available).all() for text, available in self.texts
            ):
                return
            points *= 0.95


def draw_tree(
    drawing: Drawing, max_depth: int | None, rounded: bool, ax: Any, points: float | None, resize: bool
) -> list[Any]:
    """With `resize`, the axes fill their figure, which takes the tree's size. Returns the boxes' annotations."""
    while True:
        boxes = drawing.boxes(max_depth, MAX_BRANCHES, MAX_LEAVES if max_depth is None else MAX_LEAVES_WITH_DEPTH)
        settings = text_settings()
        sizes = _sizes([box.lines for box in boxes], PADDING, settings)
        label_sizes = _sizes([box.branch for box in boxes], LABEL_PADDING, settings)
        layout = place_boxes(boxes, sizes, label_sizes)
        if resize:
            scale = min((points or FONT_POINTS) / 72, MAX_INCHES / max(layout.width, layout.height))
            ax.figure.set_layout_engine("none")
            ax.figure.set_size_inches(layout.width * scale, layout.height * scale)
            ax.set_position((0, 0, 1, 1))
        fitter = _TextFitter(ax, layout, points or 2 * FONT_POINTS)
        max_depth = max(box.depth for box in boxes if box.node is not None) - 1
        if fitter.points() >= min(MIN_POINTS, fitter.max_points) or max_depth < 0:
            break

    ax.clear()
    ax.set(xlim=(0, layout.width), ylim=(layout.height, 0))
    ax.set_axis_off()
    ax.add_artist(fitter)
    settings |= {"ha": "center", "fontsize": fitter.points(), "color": "black", "annotation_clip": False}
    middles = {id(box): middle for box, middle in zip(boxes, layout.middles, strict=True)}
    annotations, stems = [], []
    for box, size, label_size in zip(boxes, sizes, label_sizes, strict=True):
        x, top, bar = middles[id(box)], layout.tops[box.depth], layout.bars[box.depth]
        frame = {
            "boxstyle": f"round,pad={PADDING},rounding_size=0.45" if rounded else f"square,pad={PADDING}",
            "facecolor": box.colour,
            "edgecolor": INK,
            "linewidth": 0.7,
            "linestyle": "--" if box.node is None else "-",
        }
        annotations.append(ax.annotate("\n".join(box.lines), (x, top + PADDING), va="top", bbox=frame, **settings))
        fitter.texts.append((annotations[-1], np.array(size) - 2 * PADDING + 0.8 * GAP))
        if box.branch:
            behind = {"boxstyle": f"square,pad={LABEL_PADDING}", "facecolor": "white", "edgecolor": "none"}
            label = ax.annotate("\n".join(box.branch), (x, (bar + top) / 2), va="center", bbox=behind, **settings)
            fitter.texts.append((label, np.array(label_size) - 2 * LABEL_PADDING + 0.8 * GAP))
        for child in box.children:
            to, fork = middles[id(child)], layout.bars[child.depth]
            stems.append([(x, top + PADDING), (x, fork), (to, fork), (to, layout.tops[child.depth] + PADDING)])
    ax.add_collection(LineCollection(stems, colors=INK, linewidths=0.7), autolim=False)
    return annotations


def draw_bars(names: list[str], values: Any, ax: Any, resize: bool) -> None:
    """Horizontal bars, with the first at the top."""
    if resize:
        ax.figure.set_layout_engine("constrained")
        ax.figure.set_size_inches(5 + 0.08 * max(map(len, names)), 0.8 + 0.28 * len(names))
    bars = ax.barh(range(len(names)), values, color=[channel / 255 for channel in PALETTE[5]], height=0.7)
    ax.bar_label(bars, fmt="%.3f", padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), names, **text_settings())
    ax.set(xlabel="fraction of the total impurity decrease")
    ax.set(ylim=(len(names) - 0.4, -0.6), xlim=(0, 1.12 * max(values) or 1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(axis="y", length=0)


def choose_axes(ax: Any) -> tuple[Any, bool]:
    """The axes given, else the current ones, else those of a new figure; and whether the figure is new."""
    if ax is not None:
        return ax, False
    from matplotlib import pyplot

    new = not pyplot.get_fignums()
    return pyplot.gca(), new


def new_panels(count: int, inches: tuple[float, float]) -> Any:
    """A row of axes in a new figure, each of this width and height."""
    from matplotlib import pyplot

    return pyplot.subplots(1, count, figsize=(count * inches[0], inches[1]), squeeze=False, layout="constrained")[1][0]


def detached_axes() -> Any:
    """The axes of a figure that pyplot does not know, and no window shows."""
    return Figure().add_subplot()
