"""The steps of gpu_check.py. Each takes the large table's rows, prints as it goes, and returns whether it failed."""

import functools
import hashlib
import multiprocessing
import subprocess
import sys
import time
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from unittest import mock

import tables
from gpu_timing import host_seconds
from programs import CATBOOST, ONEDAL, OURS, OURS_GPU, PROGRAMS, SYMMETRIC, XGBOOST, Model, Unavailable, gpu_modes
from sklearn.metrics import roc_auc_score

from arraytree import selfcheck
from arraytree.devices import list_cards
from arraytree.machine import thread_count

TREE, FOREST, BOOSTER = Model("tree", 1, 10), Model("forest", 100, 16), Model("booster", 500, 10)
SHORT_FITS = FOREST._replace(trees=12), BOOSTER._replace(trees=30)
WARM_UP_ROWS = 110_000  # enough to compile what a large table needs
SWEEP = {
    "block_rows": (256, 4_096, 16_384),
    "chunk_rows": (4_096, 32_768),
    "row_threads": (256, 512),
    "histogram_bytes": (49 << 10, 99 << 10),
    "warp_rows": (32, 128),
    "partition_rows": (256,),
    "one_tier_nodes": (0,),
}


@functools.lru_cache(1)
def table(rows):
    return tables.synthetic(rows, 2, min(rows, 200_000))


def title(model):
    unit = {"tree": "tree", "forest": "trees", "booster": "rounds"}[model.kind]
    return f"{model.trees} {unit} of depth {model.depth}"


def timed_fit(program, model, split, threads=None):
    """The fitted estimator, and its seconds from a table in host memory, with binning."""
    estimator = PROGRAMS[program].make(model, 2, threads or thread_count(None))
    started = time.perf_counter()
    estimator.fit(split.X, split.y)
    seconds = time.perf_counter() - started
    PROGRAMS[program].require_no_fallback(estimator)
    return estimator, seconds


def warm_up(program, model, split):
    few = split._replace(X=split.X[:WARM_UP_ROWS], y=split.y[:WARM_UP_ROWS])
    timed_fit(program, model._replace(trees=min(model.trees, 2)), few)


def digest(estimator, split):
    """Of the trees and their predictions."""
    arrays = [array for tree in estimator._trees() for array in tree.arrays]
    arrays.append(estimator.predict_proba(split.X_test))
    return [hashlib.sha256(array.tobytes()).digest() for array in arrays]


def check_case(number):
    case = selfcheck.CASES[number]
    try:
        verdict = "same bytes" if selfcheck.gives_the_cpus_bytes(case, "cuda") else "DIFFERENT"
    except Exception as error:
        verdict = f"FAILED ({error!r})"
    print(f"{verdict:12}{case.name}", flush=True)
    return verdict != "same bytes"


def small_fits(_):
    """The cases of `arraytree devices --check`. Most of their time is compiling, so each has a process."""
    print(*(card.description for card in list_cards()[0].values()), f"{thread_count(None)} cores", sep="; ")
    with multiprocessing.get_context("spawn").Pool(thread_count(None), maxtasksperchild=1) as pool:
        return any(pool.map(check_case, range(len(selfcheck.CASES)), 1))


def large_fits(rows):
    """The card's times come first, since the CPU takes most of this step. Its times include any compiling."""
    split, digests, failed = table(rows), {}, False
    for model in (TREE, FOREST, BOOSTER):
        warm_up(OURS_GPU, model, split)
        estimator, seconds = timed_fit(OURS_GPU, model, split)
        digests[model] = digest(estimator, split)
        print(f"{title(model)}, {rows:,} x 28: {seconds:.2f} s on the GPU")
    for model, on_gpu in digests.items():
        estimator, seconds = timed_fit(OURS, model, split)
        same = digest(estimator, split) == on_gpu
        failed |= not same
        print(f"{'same bytes' if same else 'DIFFERENT':12}{title(model)}: {seconds:.1f} s on the CPU")
    return failed


def peers(rows):
    rivals = {BOOSTER: gpu_modes((XGBOOST, CATBOOST, SYMMETRIC)), FOREST: gpu_modes((ONEDAL,))}
    for size in (rows // 10, rows):
        split = table(size)
        for model, programs in rivals.items():
            ours = None
            for program in (OURS_GPU, *programs):
                start = f"{title(model)}, {size:,} x 28, {program}:"
                try:
                    if not find_spec(PROGRAMS[program].module):
                        raise Unavailable("it is not installed")
                    warm_up(program, model, split)
                    estimator, seconds = timed_fit(program, model, split)
                except Exception as error:
                    if program == OURS_GPU:
                        raise
                    print(start, "left out;", " ".join(str(error).split())[:200])
                    continue
                ours, score = ours or seconds, roc_auc_score(split.y_test, estimator.predict_proba(split.X_test)[:, 1])
                print(start, f"{seconds:.2f} s, {seconds / ours:.2f}x ours, AUC {score:.4f}")
    return False


def seconds_by_kernel(model, split):
    """The host waits around each launch, which adds some microseconds to it."""
    launch, seconds = import_module("arraytree.kernels.cuda.launch").Launch, Counter()
    queue, stream = launch.__call__, import_module("cupy").cuda.get_current_stream

    def timed(self):
        stream().synchronize()
        started = time.perf_counter()
        queue(self)
        stream().synchronize()
        seconds[self.kernel] += time.perf_counter() - started

    with mock.patch.object(launch, "__call__", timed):
        whole = timed_fit(OURS_GPU, model, split)[1]
    seconds["the host, transfers and CuPy's own kernels"] = whole - seconds.total()
    return seconds


def kernel_shares(rows):
    split = table(rows)
    for model in SHORT_FITS:
        warm_up(OURS_GPU, model, split)
        seconds = seconds_by_kernel(model, split)
        print(f"{title(model)}: {seconds.total():.3f} s")
        for kernel, own in seconds.most_common():
            print(f"  {own:8.4f} s {own / seconds.total():6.1%}  {kernel}")
    round_seconds = host_seconds(lambda: timed_fit(OURS_GPU, SHORT_FITS[1], split))
    print(f"the host's time for a round: {1e3 * round_seconds:.2f} ms")
    return False


def sweep(rows):
    """One size at a time. None may change a model."""
    backend, split = import_module("arraytree.kernels.cuda.backend").CudaBackend, table(rows)
    for model in SHORT_FITS:
        warm_up(OURS_GPU, model, split)
    usual, failed = None, False
    for change in [{}, *({name: size} for name, sizes in SWEEP.items() for size in sizes)]:
        with mock.patch.object(backend, "tuning", backend.tuning._replace(**change)):
            fits = [timed_fit(OURS_GPU, model, split) for model in SHORT_FITS]
        digests = [digest(estimator, split) for estimator, _ in fits]
        usual = usual or digests
        failed |= digests != usual
        times = (f"{title(model)} {seconds:.3f} s" for model, (_, seconds) in zip(SHORT_FITS, fits, strict=True))
        print(f"{change or 'as released'}:", ", ".join(times), "" if digests == usual else "DIFFERENT")
    return failed


def cpu_scaling(rows):
    split, cores = table(rows // 10), thread_count(None)
    counts = sorted({cores, *(1 << power for power in range(cores.bit_length()))})
    for model in (BOOSTER._replace(trees=30, depth=8), FOREST._replace(trees=32), TREE):
        warm_up(OURS, model, split)
        one = None
        for threads in counts:
            seconds = timed_fit(OURS, model, split, threads)[1]
            one = one or seconds
            print(f"{title(model)}, {len(split.y):,} x 28, {threads} threads: {seconds:.3f} s, {one / seconds:.2f}x")
    return False


def card_tests(_):
    """As many as the time allows."""
    workers = ["-n", str(min(thread_count(None), 8))] if find_spec("xdist") else []
    return subprocess.call([sys.executable, "-m", "pytest", "tests/cuda", "tests/hard", "-qx", "-m", "card", *workers])


if __name__ == "__main__":
    sys.exit(int(globals()[sys.argv[1]](int(sys.argv[2]))))
