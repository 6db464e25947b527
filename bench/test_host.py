"""The host's time for a boosting round on a GPU. It hardly depends on the rows, so the emulator can stand in."""

from unittest import mock

import tables
from cuda_emulator import compiler, emulated_card, stand_in
from gpu_timing import host_seconds
from programs import OURS

from arraytree import GradientBoostingClassifier


def _run_nothing(*_):
    """In the place of a kernel."""


def emulated_host_seconds(fit):
    """The emulator runs its kernels on the host's core, and through its caches. So the timed fit is a second one, in
    which no kernel runs and each fetch gives what it gave in the first."""
    get, fetched, second = stand_in.ndarray.get, [], []

    def record(array):
        fetched.append(get(array))
        return fetched[-1].copy()

    def replay(_):
        return fetched.pop(0)

    with emulated_card():
        with mock.patch.object(stand_in.ndarray, "get", record):
            first = fit()._trees()
        with (
            mock.patch.object(stand_in.ndarray, "get", replay),
            mock.patch.object(compiler, "run", _run_nothing),
        ):
            seconds = host_seconds(lambda: second.extend(fit()._trees()))
    assert [tree.value.tobytes() for tree in first] == [tree.value.tobytes() for tree in second]
    return seconds


def test_a_round(record, plan, mode, rows, threads):
    emulated = not plan.cards
    split = tables.synthetic(max(rows // 64, 200) if emulated else rows, 2, 0)
    model = GradientBoostingClassifier(
        n_estimators=mode.trees(8 if emulated else 100), max_depth=10, min_samples_leaf=1, min_child_weight=0
    ).set_params(device="cuda", n_jobs=threads, random_state=0)
    seconds = (emulated_host_seconds if emulated else host_seconds)(lambda: model.fit(split.X, split.y))
    how = ", by emulation and without CuPy's own time" if emulated else ""
    record(f"GPU: the host's time for a round of depth 10{how}", OURS, 1e3 * seconds, "ms")
