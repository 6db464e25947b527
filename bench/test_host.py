"""The host's time for a boosting round on a GPU. It hardly depends on the rows, so the emulator can stand in."""

from contextlib import nullcontext

import tables
from cuda_emulator import emulated_card
from gpu_timing import host_seconds
from programs import OURS

from arraytree import GradientBoostingClassifier


def test_a_round(record, plan, mode, rows, threads):
    emulated = not plan.cards
    split = tables.synthetic(max(rows // 64, 200) if emulated else rows, 2, 0)
    model = GradientBoostingClassifier(
        n_estimators=mode.trees(8 if emulated else 100), max_depth=10, min_samples_leaf=1, min_child_weight=0
    ).set_params(device="cuda", n_jobs=threads, random_state=0)
    with emulated_card() if emulated else nullcontext():
        seconds = host_seconds(lambda: model.fit(split.X, split.y), emulated)
    how = ", by emulation and without CuPy's launches" if emulated else ""
    record(f"GPU: the host's time for a round of depth 10{how}", OURS, 1e3 * seconds, "ms")
