"""A workload's figures set against ours, and written as words, for the table and the chart alike."""

from programs import OURS, OURS_GPU, PROGRAMS

OTHER_KIND = "† grows another kind of tree, with one split for a whole level"


def finished(entry):
    return {name: row for name, row in entry["programs"].items() if "fit_seconds" in row and "failed" not in row}


def least(row, field):
    figure = row.get(field)
    return min(figure) if isinstance(figure, list) else figure


def over_ours(entry, name, field):
    """A program's cost over ours, so under 1 is a loss. A peer on a GPU is set against us on a GPU."""
    program, rows = PROGRAMS[name], finished(entry)
    ours = least(rows.get(OURS_GPU if program.gpu and not program.ours else OURS, {}), field)
    theirs = least(rows.get(name, {}), field)
    return theirs / ours if ours and theirs is not None else None


def beats_us(entry, name, field):
    ratio = over_ours(entry, name, field)
    return not PROGRAMS[name].ours and ratio is not None and ratio < 1


def label(name):
    return name if PROGRAMS[name].same_kind else f"{name} †"


def printable(text):
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def number(amount):
    """Three digits, and never an exponent."""
    if abs(amount) >= 100:
        return f"{amount:,.0f}"
    return f"{float(f'{amount:.3g}'):.9f}".rstrip("0").rstrip(".")


def rate(rows, seconds):
    amount = rows / seconds
    return f"{number(amount / 1e6)} M" if amount >= 999_500 else f"{number(amount / 1e3)} k"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 9.95 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"
