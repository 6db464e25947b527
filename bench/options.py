"""The command line, and the plan of a run that follows from it."""

import argparse
import fnmatch
from pathlib import Path
from typing import NamedTuple

import results
from modes import MODES, SUITES, Mode
from programs import ONE_THREAD, gpu_modes
from workloads import WORKLOADS, File, Workload, own_workloads

from arraytree.devices import list_cards
from arraytree.machine import thread_count

LEAST_ROWS = 1_000


class Plan(NamedTuple):
    mode: Mode  # with the user's rows, seconds and suites
    threads: int
    workloads: list[Workload]
    cards: list[str]  # the usable GPUs
    folder: Path


def _at_least(least, kind=int):
    def number(words):
        if not (amount := kind(words.replace(",", ""))) >= least:
            raise argparse.ArgumentTypeError(f"must be at least {least:,}")
        return amount

    return number


def _names(words):
    return tuple(name.strip() for name in words.split(","))


def declare(parser):
    add = parser.getgroup("arraytree", "arraytree's benchmark").addoption
    add("--mode", choices=MODES, default="full", help="quick ends in three minutes; tiny only shows that all runs")
    add("--rows", type=_at_least(LEAST_ROWS), help="of the main synthetic table; the others keep their proportion")
    add("--threads", type=_at_least(1), default=thread_count(None), help="for every program")
    add("--seconds", type=_at_least(0, float), help="that a program may spend on repeating a fit; 0 gives one try")
    add("--suites", type=_names, help=f"with commas, of {', '.join(SUITES)}")
    names = ", ".join(workload.name for workload in WORKLOADS)
    add("--workloads", type=_names, help=f"with commas and * as a wildcard, of {names}")
    add("--slow-peers", action="store_true", help="also run the peers that are left out for their time")
    add("--no-gpu", action="store_true", help="leave out every GPU mode")
    add("--table", type=Path, help="time a forest and a booster on this Parquet or CSV file instead")
    add("--target", help="the column of --table to predict")
    add("--task", choices=("classification", "regression"), help="for --table; by default, as the target suggests")
    add("--out", type=Path, help="the folder of the results, which are added to those already in it")


def _chosen(workloads, patterns):
    names = [workload.name for workload in workloads]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise ValueError(f"there is no workload {pattern!r}; choose from {', '.join(names)}")
    return [workload for workload in workloads if any(fnmatch.fnmatch(workload.name, own) for own in patterns)]


def plan(options):
    """Raises ValueError for options that cannot be met, before anything is timed."""
    mode, workloads, threads = MODES[options.mode], WORKLOADS, options.threads
    if (options.table is None) != (options.target is None) or (options.task and not options.table):
        raise ValueError("to time your own table, pass both --table FILE and --target COLUMN")
    if unknown := set(options.suites or ()) - set(SUITES):
        raise ValueError(f"there is no suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    if thread_count(threads) != threads:
        raise ValueError(f"arraytree uses at most {thread_count(threads)} threads here; pass fewer --threads")
    if options.table or options.workloads:
        mode = mode._replace(suites=("throughput",), workloads=("*",))
    given = {field: getattr(options, field) for field in ("rows", "seconds", "suites", "workloads")}
    mode = mode._replace(**{field: value for field, value in given.items() if value is not None})
    if options.table:
        table = File(options.table.expanduser(), options.target, options.task)
        table.load(mode.rows, mode.most_real_rows)
        workloads = own_workloads(table)
    cards = [] if options.no_gpu else [card.description for card in list_cards()[0].values() if not card.problem]

    without = mode.without + ((ONE_THREAD,) if threads == 1 else ())

    def as_run(workload):
        names = tuple(name for name in workload.programs if name not in without)
        return workload._replace(
            model=workload.model._replace(trees=mode.trees(workload.model.trees)),
            programs=names + (gpu_modes(names) if cards else ()),
            too_slow=() if options.slow_peers else workload.too_slow,
        )

    # A glance, or a user's table, does not replace the figures of a full run.
    folder = results.FOLDER / ("own" if options.table else "" if options.mode == "full" else options.mode)
    return Plan(mode, threads, list(map(as_run, _chosen(workloads, mode.workloads))), cards, options.out or folder)
