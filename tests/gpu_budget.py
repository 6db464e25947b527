"""`make gpu-budget`: count what the real launch code and kernels do on an emulated H100, beside the limits.

The table has 1,000,000 / SCALE rows, and every size of CudaTuning that counts rows is divided by SCALE too. So it has
as many chunks and large nodes as the whole table, and a block's rows are multiplied by SCALE again. All else is whole.
"""

import sys
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple
from unittest import mock

import numpy as np
from cuda_emulator import emulated_card
from cuda_emulator.counting import counted_launches
from samples import numeric

from arraytree import (
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

SCALE = 64
ROWS, COLUMNS, MULTIPROCESSORS = 1_000_000 // SCALE, 28, 132


class Count(NamedTuple):
    name: str
    amount: float
    limit: int
    at_least: bool = False

    @property
    def holds(self):
        return self.amount >= self.limit if self.at_least else self.amount <= self.limit


@contextmanager
def scaled_h100(**sizes):
    """Gives the card, and a list of each launch's counts. Packing a launch's arguments is an event of the card."""
    with emulated_card() as card, counted_launches() as launches:
        card.multiprocessors, card.memory = MULTIPROCESSORS, 80 << 30
        backend = import_module("arraytree.kernels.cuda.backend").CudaBackend
        module = import_module("arraytree.kernels.cuda.launch").Module
        scaled = {name: size // SCALE for name, size in backend.tuning._asdict().items() if name.endswith("_rows")}
        backend.tuning, bind = backend.tuning._replace(**scaled | sizes), module.bind

        def noted_bind(self, kernel, *arguments, **options):
            card.events.append(("bind", kernel))
            return bind(self, kernel, *arguments, **options)

        with mock.patch.object(module, "bind", noted_bind):
            yield card, launches


def most_rows_of_a_block(launches):
    return SCALE * max(counts.most_items for launch in launches for _, counts in launch.arrays)


def boosting_round(depth=10, **sizes):
    """The second round, from the start of its roots to the end of the fit. The first binds the launches."""
    X, score = numeric(ROWS, COLUMNS)
    model = GradientBoostingClassifier(n_estimators=2, max_depth=depth, min_samples_leaf=1, min_child_weight=0)
    with scaled_h100(**sizes) as (card, launches):
        model.set_params(device="cuda", random_state=0).fit(
            X, score > 0, monitor=lambda i, *_: i or card.events.clear()
        )
    kinds = [kind for kind, _ in card.events]
    levels = [launch for launch in launches if launch.kernel == "build_histograms"][-depth:]
    reads, summed = (sum(getattr(level.of("rows"), name) for level in levels) for name in ("reads", "items"))
    lane_atomics, warp_atomics, bank_passes = np.sum([level[2:] for level in levels], axis=0)
    return launches, [
        Count(f"waits for the card in a boosting round of depth {depth}", kinds.count("wait"), 2),
        Count("uploads in that round", kinds.count("upload"), 4),
        Count("memsets", kinds.count("memset"), 10),
        Count("kernel launches", kinds.count("launch") + kinds.count("operation"), 45),
        Count("launches whose arguments are checked or packed anew", kinds.count("bind"), 0),
        Count("histogram blocks at each level", min(level.of("rows").blocks for level in levels), 132, at_least=True),
        Count("passes over a large node's entries, for 28 columns", reads / summed, 1),
        Count(
            "bank passes for a warp's update of a cell", bank_passes / warp_atomics * lane_atomics / summed / COLUMNS, 4
        ),
    ]


def long_sums(**sizes):
    """The launches of fits that would leave a large node to one block, if anything did."""
    X, score = numeric(ROWS, 4)
    outlier, weights = np.r_[1e12, score[1:]], np.r_[1e12, np.ones(ROWS - 1) / 3]
    separable = (X[:, 0] > 0) ^ (np.abs(X[:, 0]) < 0.05) & (score > 0)
    fits = [  # a model, its data, and whether it must quantise a large node anew
        (GradientBoostingClassifier(n_estimators=9, max_depth=3, learning_rate=1.0), (X, separable), True),
        (DecisionTreeRegressor(max_depth=2, min_impurity_split=1e-9), (X, outlier, weights), True),
        (
            RandomForestClassifier(2, max_depth=2, max_features=1, class_weight="balanced_subsample"),
            (np.c_[X[:, :1], np.zeros((ROWS, 5))], score > 1),
            False,
        ),
    ]
    found = []
    for model, data, requantises in fits:
        with scaled_h100(row_threads=64, **sizes) as (_, launches):
            model.set_params(device="cuda", max_bins=64, random_state=0).fit(*data)
        rewritten = sum(launch.of("statistics").writes for launch in launches if launch.kernel == "build_histograms")
        if requantises and rewritten < ROWS // 4 and not sizes:
            raise AssertionError(f"{model} no longer quantises a large node anew, so its count would show nothing")
        found += launches
    return found


def bytes_for_each_node(model, X, y):
    """All that comes to the host once the roots are sampled."""
    with scaled_h100(row_threads=64) as (card, _):
        model.set_params(device="cuda", max_depth=9, max_features=2, max_bins=32, random_state=0).fit(X, y)
    events = card.events[card.events.index(("launch", "draw_blocks")) :]
    return sum(size for kind, size in events if kind == "wait") / sum(tree.tree_.node_count for tree in model)


def all_counts():
    launches, counts = boosting_round()
    X, score = numeric(ROWS, 4)
    forests = (RandomForestClassifier(2), X, score > 0), (RandomForestRegressor(2), X, score)
    return [
        *counts,
        Count("rows that one block sums, in any node or leaf", most_rows_of_a_block(launches + long_sums()), 16_384),
        Count("bytes fetched for each node of a forest", max(bytes_for_each_node(*own) for own in forests), 40),
    ]


def report(counts):
    """Returns the exit status."""
    for count in counts:
        limit = f"{'at least' if count.at_least else 'at most'} {count.limit:,}"
        print(f"{count.name:56}{round(count.amount, 1):>8,g}   {limit:16}{'' if count.holds else 'FAILS'}".rstrip())
    holding = sum(count.holds for count in counts)
    print(f"{holding} of {len(counts)} budgets hold")
    return int(holding < len(counts))


if __name__ == "__main__":
    print(f"Counted by emulation, for 1,000,000 x {COLUMNS} at a scale of 1:{SCALE}. No card runs this.")
    sys.exit(report(all_counts()))
