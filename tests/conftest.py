import gc
import signal

import pytest
from hypothesis import HealthCheck, settings
from samples import TINY

from arraytree.kernels.cpu.backend import CpuBackend
from arraytree.kernels.cpu.records import Tuning

pytest_plugins = ["device_fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

TUNINGS = {
    "default": Tuning(),
    "tiny": TINY,
    "few histograms": TINY._replace(histogram_bytes=3_000),
    "no team": TINY._replace(team_nodes=0),
    "no histograms": TINY._replace(histogram_bytes=0, subtree_rows=9, multiway_rows=30),
}


@pytest.fixture(params=TUNINGS)
def tuning(request, monkeypatch):
    """Block sizes so small that small tables reach every path of the CPU kernels."""
    monkeypatch.setattr(CpuBackend, "tuning", TUNINGS[request.param])


@pytest.fixture(autouse=True, scope="session")
def ctrl_c():
    """A shell starts a background job with Ctrl-C ignored, which its children would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(CpuBackend, "tuning", TINY)


def pytest_collection_finish():
    """The garbage collector would walk every imported package, and every test, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)
