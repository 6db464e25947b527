"""The programs of a workload take turns, so that a change in the machine's speed falls on all of them."""

import contextlib

from processes import Broken, Host
from programs import PROGRAMS, Unavailable

CLOSE = 2  # a program within this factor of the fastest gets as many tries as that one
LEAST_TRIES, USUAL_TRIES, MOST_TRIES = 2, 5, 25
SHORT = 0.1  # calls that together take less than this share of the budget go on past the usual tries


def next_turns(times, budget):
    """The programs that go again, given each one's seconds so far. The rule does not know which is ours.

    The fastest of those that grow our kind of tree sets the number of rounds, and its close rivals run in every
    one. A slower program runs while another try fits in its budget.
    """
    if not times or not budget:
        return []
    leader = min([own for name, own in times.items() if PROGRAMS[name].same_kind] or times.values(), key=min)
    rounds = max(map(len, times.values()))
    wanted = MOST_TRIES if sum(leader) < SHORT * budget else USUAL_TRIES if sum(leader) < budget else LEAST_TRIES
    if rounds >= wanted:
        return []
    return [name for name, own in times.items() if min(own) <= CLOSE * min(leader) or sum(own) + min(own) <= budget]


def compete(entrants, rows, mode, serving, save):
    """Fills in `rows`, a dict of figures for each entrant's name, and calls `save` after each measurement.

    A program that cannot run gets "skipped", and one that breaks "failed", with the reason. The others go on.
    """
    with contextlib.ExitStack() as stack:
        hosts = {name: stack.enter_context(Host(entrant, mode.tiny)) for name, entrant in entrants.items()}

        def measure(method, keep, names=None):
            for name in names or list(hosts):
                try:
                    keep(rows[name], hosts[name].call(method))
                except (Unavailable, Broken) as error:
                    rows[name]["failed" if isinstance(error, Broken) else "skipped"] = str(error)
                    hosts.pop(name).close()
                save()

        def in_turns(method, keep, field, budget):
            measure(method, keep)
            while names := next_turns({name: rows[name][field] for name in hosts}, budget):
                measure(method, keep, names)

        measure("warm_up", _keep("warm_up_seconds"))
        measure("tune", _keep("tuned"))
        in_turns("fit", _keep_fit, "fit_seconds", mode.seconds)
        measure("scores", _keep("scores"))  # which also warms predict up
        in_turns("predict", _keep_predict, "predict_seconds", mode.seconds / 5)
        if serving:
            measure("file_bytes", _keep("file_bytes"))
            measure("predict_one_row", _keep("one_row_seconds"))


def _keep(field):
    return lambda row, figure: row.update({field: figure})


def _keep_fit(row, figures):
    seconds, peak = figures
    row.setdefault("fit_seconds", []).append(seconds)
    row.setdefault("peak_bytes", peak)  # a later fit would use what the program's allocator kept from the first


def _keep_predict(row, seconds):
    row.setdefault("predict_seconds", []).append(seconds)
