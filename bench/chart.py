"""The chart: for each workload, bars of fit speed, predict speed and peak memory, with the score beside them."""

import warnings

import matplotlib
from matplotlib.figure import Figure
from programs import ONE_THREAD, PROGRAMS
from standings import OTHER_KIND, beats_us, finished, label, least, number, over_ours, printable, rate, times

OUR_COLOUR, PEER_COLOUR, LOSS_COLOUR, NOTE_COLOUR = "#1f6fb5", "#b9bfc6", "#e08a1e", "#57606a"
WIDTH, LINE = 9.5, 0.2  # inches; everything is placed in shares of the width, and in lines from the top
NAMES_END, SCORES_END, LONGEST_BAR, LONGEST_TITLE = 0.19, 0.99, 0.125, 100
PANELS = {  # field -> its left edge, its heading, and the entry's rows that it is a rate of
    "fit_seconds": (0.2, "fit, rows/s", "rows"),
    "predict_seconds": (0.445, "predict, rows/s", "test_rows"),
    "peak_bytes": (0.69, "peak memory, MB", None),
}
# Text stays text: it is neither outlined nor read as a formula. The salt makes the same results give the same file.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "chart",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}


def _bars(axes, entry, rows, field, top):
    left, _, counted = PANELS[field]
    costs = {name: least(row, field) for name, row in rows.items()}
    lengths = {name: 1 / cost if counted else cost for name, cost in costs.items() if cost is not None}
    for line, name in enumerate(rows):
        if name not in lengths:
            continue
        ours, ratio = PROGRAMS[name].ours, over_ours(entry, name, field)
        colour = OUR_COLOUR if ours else LOSS_COLOUR if beats_us(entry, name, field) else PEER_COLOUR
        length = LONGEST_BAR * lengths[name] / (max(lengths.values()) or 1)
        words = rate(entry[counted], costs[name]) if counted else number(costs[name] / 1e6)
        axes.barh(top + line, length, 0.72, left, color=colour, linewidth=0)
        words += "" if ours or not ratio else f" ({times(ratio)})"
        axes.text(left + length + 0.005, top + line, words, va="center")


def _block(axes, entry, rows, top):
    title = printable(entry["title"])
    title = title if len(title) <= LONGEST_TITLE else title[: LONGEST_TITLE - 1] + "…"
    metric = next((metric for row in rows.values() for metric in row.get("scores", ())), "")
    axes.plot([0.01, SCORES_END], [top - 0.8] * 2, color=PEER_COLOUR, linewidth=0.5)
    axes.text(0.01, top, title, weight="bold", va="center")
    axes.text(SCORES_END, top, metric, color=NOTE_COLOUR, ha="right", va="center")
    for line, (name, row) in enumerate(rows.items(), 1):
        colour = OUR_COLOUR if PROGRAMS[name].ours else "black"
        axes.text(NAMES_END, top + line, label(name), color=colour, ha="right", va="center")
        if "scores" in row:
            axes.text(SCORES_END, top + line, f"{row['scores'][metric]:.4f}", ha="right", va="center")
    for field in PANELS:
        _bars(axes, entry, rows, field, top + 1)


def _ranked(entry):
    """Ours, then the peers from the fastest fit down."""
    rows = [(name, row) for name, row in finished(entry).items() if name != ONE_THREAD]
    return dict(sorted(rows, key=lambda pair: (not PROGRAMS[pair[0]].ours, min(pair[1]["fit_seconds"]))))


def draw(entries, runs, folder):
    blocks = [(entry, _ranked(entry)) for entry in entries]
    notes = ["In brackets: a peer's time or memory over ours. Orange: the peer does better. Fits include binning."]
    if any(not PROGRAMS[name].same_kind for _, rows in blocks for name in rows):
        notes.append(f"{OTHER_KIND}.")
    notes += dict.fromkeys("{threads} threads on {hardware}.".format(**runs[entry["run"]]) for entry in entries)
    lines = 2 + sum(len(rows) + 2 for _, rows in blocks) + len(notes)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # whatever shows the SVG has fonts of its own
        figure = Figure((WIDTH, LINE * (lines + 1)), facecolor="white")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(lines, -1))
        axes.set_axis_off()
        for left, heading, counted in PANELS.values():
            axes.text(left, 0, heading, weight="bold", va="center")
            axes.text(left, 0.8, f"{'longer' if counted else 'shorter'} is better", color=NOTE_COLOUR, va="center")
        axes.text(SCORES_END, 0, "score", weight="bold", ha="right", va="center")
        axes.text(SCORES_END, 0.8, "held out", color=NOTE_COLOUR, ha="right", va="center")
        top = 2.6
        for entry, rows in blocks:
            _block(axes, entry, rows, top)
            top += len(rows) + 2
        for line, note in enumerate(notes):
            axes.text(0.01, top + line - 0.4, printable(note), color=NOTE_COLOUR, size=7.5, va="center")
        figure.savefig(folder / "chart.svg", metadata={"Date": None, "Creator": None})
        figure.savefig(folder / "chart.png", dpi=110)
