"""How much a run does: the full benchmark, a quick look, or the least that still runs every line."""

from typing import NamedTuple

from programs import CATBOOST, ONE_THREAD

# Each is a file test_<suite>.py.
SUITES = (
    "throughput",
    "stages",
    "cores",
    "frames",
    "process",
    "textbook",
    "shap",
    "accuracy",
    "tasks",
    "large",
    "host",
    "gpu",
)


class Mode(NamedTuple):
    rows: int  # of the main synthetic table; the other tables keep their proportion to it
    seconds: float  # what a program may spend on repeating a fit
    suites: tuple[str, ...] = SUITES
    workloads: tuple[str, ...] = ("*",)
    without: tuple[str, ...] = ()  # programs
    tiny: bool = False  # few trees, cut tables, one try and one process, so its figures mean nothing

    def trees(self, count):
        return min(count, 2) if self.tiny else count

    def tries(self, count):
        return 1 if self.tiny else count

    @property
    def most_real_rows(self):
        return self.rows if self.tiny else None


MODES = {
    "full": Mode(1_000_000, 10),
    "quick": Mode(20_000, 1, ("throughput",), ("tree", "forest", "boost"), without=(ONE_THREAD, CATBOOST)),
    "tiny": Mode(2_000, 0, tiny=True),
}
