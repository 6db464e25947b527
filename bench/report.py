"""Writes report.md and the chart from saved results: python bench/report.py [results.json ...] [--out FOLDER]."""

import argparse
import re
from importlib.util import find_spec
from pathlib import Path

import results as saved
from modes import SUITES
from programs import ONE_THREAD, OURS, OURS_GPU, PROGRAMS
from standings import OTHER_KIND, beats_us, finished, label, least, number, over_ours, printable, rate, times
from workloads import WORKLOADS

METHOD = f"""\
A ratio is a program's time or size over ours on the same device, so **bold** marks a loss. A time is the least of a
program's tries, which it takes in turn with the others, each in a process of its own. A fit includes binning. Scores
are on held-out rows. Memory is the host's peak during the first fit, beyond the input and with the model. The warm-up
imports the program, compiles or loads its code, and fits a corner of the table; no other time includes it.

{OTHER_KIND}, and so is never counted as the fastest peer."""


def text(words):
    """Markdown that shows the words as they are."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(words))


def table(header, rows, words=(0,)):
    """The columns in `words` are flush left. There is no table without rows."""
    rule = ["---" if place in words else "---:" for place in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)) if rows else ""


def ratio(entry, name, field):
    if (amount := over_ours(entry, name, field)) is None:
        return ""
    return f"**{times(amount)}**" if beats_us(entry, name, field) else times(amount)


def score(row):
    return "".join(f" ({amount:.4f})" for amount in list(row.get("scores", {}).values())[:1])


def races(workloads, field):
    """For each workload and device: its title, entry and our figures, then the peers from the fastest down."""
    for entry in workloads:
        rows = {name: row for name, row in finished(entry).items() if row.get(field) is not None}
        for ours in (name for name in (OURS, OURS_GPU) if name in rows):
            peers = [name for name in rows if not PROGRAMS[name].ours and PROGRAMS[name].gpu == (ours == OURS_GPU)]
            peers.sort(key=lambda name: (not PROGRAMS[name].same_kind, least(rows[name], field)))
            yield text(entry["title"]) + (", GPU" if ours == OURS_GPU else ""), entry, rows[ours], peers


def summary(workloads, field, show_ours, show_more=lambda _: ""):
    rows = []
    for title, entry, ours, peers in races(workloads, field):
        cells = [f"{label(name)} {ratio(entry, name, field)}{show_more(entry['programs'][name])}" for name in peers]
        first = cells.pop(0) if peers and PROGRAMS[peers[0]].same_kind else ""
        rows.append([title, show_ours(entry, least(ours, field)) + show_more(ours), first, "; ".join(cells)])
    return table(["work", OURS, "best peer", "other peers"], rows, (0, 2, 3))


def thread_table(workloads, runs):
    rows = []
    for entry in workloads:
        if over_ours(entry, ONE_THREAD, "fit_seconds"):
            seconds = [f"{number(min(entry['programs'][name]['fit_seconds']))} s" for name in (ONE_THREAD, OURS)]
            ratios = [ratio(entry, ONE_THREAD, field) for field in ("fit_seconds", "predict_seconds")]
            rows.append([text(entry["title"]), str(runs[entry["run"]]["threads"]), *seconds, *ratios])
    return table(["work", "threads", "fit on one", "fit on all", "fit speed-up", "predict speed-up"], rows)


def details(name, entry):
    done = finished(entry)
    metrics = list(dict.fromkeys(metric for row in done.values() for metric in row.get("scores", ())))
    header = ["program", "fit, s", "tries", "slowest, s", "fit rows/s", "ratio", "predict rows/s", "ratio"]
    rows, notes = [], []
    for program, row in done.items():
        fits, predict, peak = row["fit_seconds"], least(row, "predict_seconds"), row.get("peak_bytes")
        cells = [label(program), number(min(fits)), str(len(fits)), number(max(fits))]
        cells += [rate(entry["rows"], min(fits)), ratio(entry, program, "fit_seconds")]
        cells += [rate(entry["test_rows"], predict) if predict else "", ratio(entry, program, "predict_seconds")]
        cells += [f"{row['scores'][metric]:.4f}" if "scores" in row else "" for metric in metrics]
        memory = "" if peak is None else number(peak / 1e6)
        cells += [f"**{memory}**" if beats_us(entry, program, "peak_bytes") else memory, number(row["warm_up_seconds"])]
        rows.append(cells)
    for program, row in entry["programs"].items():
        if program not in done:
            why = "failed: " + row["failed"].partition("\n")[0] if "failed" in row else row.get("skipped")
            notes.append(f"- {label(program)}: {text(why or 'the run was interrupted')}")
    heading = f"### {text(entry['title'])}\n\n`--workloads {name}`; {entry['test_rows']:,} held-out rows."
    return "\n\n".join(
        filter(None, [heading, table([*header, *metrics, "peak MB", "warm-up, s"], rows), "\n".join(notes)])
    )


def figure_table(figures, suite):
    rows = []
    for work, entry in figures.items():
        ours = entry["programs"].get(OURS, {})
        for program, row in entry["programs"].items() if entry["suite"] == suite else ():
            comparable = program != OURS and ours.get("amount") and ours["unit"] == row["unit"]
            cells = [text(work), text(program), f"{number(row['amount'])} {text(row['unit'])}".strip()]
            cells.append(times(row["amount"] / ours["amount"]) if comparable else "")
            rows.append([*cells, "" if row["score"] is None else f"{row['score']:.4f}"])
    return table(["work", "program", "figure", "over arraytree's", "score"], rows, (0, 1))


def run_list(results):
    lines = []
    for name, run in results["runs"].items():
        made = [work for work, entry in results["workloads"].items() if entry["run"] == name]
        made += dict.fromkeys(entry["suite"] for entry in results["figures"].values() if entry["run"] == name)
        versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
        facts = f"{name[:10]}: {run['command']}", f"{run['threads']} threads on {run['hardware']}", versions
        if made:
            lines.append("- " + "\n  - ".join(map(text, [*facts, "gave " + ", ".join(made)])))
    return "\n".join(lines)


def in_order(results):
    """As the list has them, whatever order the runs came in."""
    entries = results["workloads"]
    return {own.name: entries[own.name] for own in WORKLOADS if own.name in entries} | entries


def markdown(results):
    named = in_order(results)
    workloads, figures = named.values(), results["figures"]
    suites = dict.fromkeys([*SUITES, *(entry["suite"] for entry in figures.values())])
    sections = {
        "How to read this": METHOD if named else "",
        "Fit, with AUC or R2": summary(workloads, "fit_seconds", lambda _, least: f"{number(least)} s", score),
        "Predict": summary(workloads, "predict_seconds", lambda own, least: f"{rate(own['test_rows'], least)} rows/s"),
        "Peak memory": summary(workloads, "peak_bytes", lambda _, size: f"{number(size / 1e6)} MB"),
        "Predict one row": summary(workloads, "one_row_seconds", lambda _, least: f"{number(least * 1e6)} µs"),
        "Model file, or a peer's pickle": summary(workloads, "file_bytes", lambda _, size: f"{number(size / 1e6)} MB"),
        "Threads": thread_table(workloads, results["runs"]),
        **{f"Suite: {suite}": figure_table(figures, suite) for suite in suites},
        "Each workload": "\n\n".join(details(name, entry) for name, entry in named.items()),
        "Runs": run_list(results),
    }
    return "# Benchmark results\n" + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items() if body)


def write(results, folder):
    """Returns a line that says what it wrote."""
    (folder / "report.md").write_text(markdown(results), encoding="utf-8")
    drawn = [entry for entry in in_order(results).values() if finished(entry)]
    if not drawn or find_spec("matplotlib") is None:
        return f"wrote results.json and report.md in {folder}" + ("; a chart needs matplotlib" if drawn else "")
    import chart

    chart.draw([entry for entry in drawn if entry["headline"]] or drawn, results["runs"], folder)
    return f"wrote results.json, report.md, chart.svg and chart.png in {folder}"


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Write the table and the chart again from saved results.")
    default = [saved.FOLDER / "results.json"]
    parser.add_argument("files", nargs="*", type=Path, default=default, help="to merge; the last with a workload wins")
    parser.add_argument("--out", type=Path, help="the folder to write in; by default, the first file's")
    options = parser.parse_args(arguments)
    try:
        results = saved.merge([saved.load(file) for file in options.files])
    except ValueError as error:
        parser.error(str(error))
    folder = options.out or options.files[0].parent
    saved.save(results, folder / "results.json")
    print(write(results, folder))


if __name__ == "__main__":
    main()
