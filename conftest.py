"""Fixtures for the whole suite. A test that takes `backend` runs once on each."""

import os
from pathlib import Path

import pytest

from gpuloss._backend import selection
from gpuloss._inputs import reading
from gpuloss._ranking import ranked
from tests.support import backends
from tests.support.emulated import Emulated

collect_ignore = ["tests/support/ranks.py"]  # a script
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parent / ".kernel_cache"))
os.environ.setdefault("MPLBACKEND", "agg")


def pytest_addoption(parser):
    parser.addoption("--compile-all", action="store_true", help="compile each emulated variant with NVRTC too")
    parser.addoption("--no-skips", action="store_true", help="fail any skipped test that needs no CUDA device")


def pytest_configure(config):
    Emulated.compiles_for_gpu = config.getoption("--compile-all")


def pytest_runtest_setup(item):
    if item.get_closest_marker("device") and not backends.has_gpu():
        if isinstance(error := selection.probe(0), selection.BrokenCupyError):
            pytest.fail(str(error))
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("alone") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs the whole card: run pytest -m alone, without -n")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and not item.get_closest_marker("device"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped and collector.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def use(monkeypatch):
    """Send every call to one backend, given by name or as an object."""

    def force(chosen):
        chosen = backends.MAKERS[chosen]() if isinstance(chosen, str) else chosen
        monkeypatch.setattr(reading, "select", lambda *_: chosen)
        monkeypatch.setattr(ranked, "ON_DEVICE_FROM", 0)
        return chosen

    return force


def _on(*names):
    return [pytest.param(name, marks=[pytest.mark.device] * (name in backends.ON_DEVICE)) for name in names]


@pytest.fixture(params=_on(*backends.MAKERS))
def backend(request, use):
    return use(request.param)


@pytest.fixture(params=_on("emulated", "cuda"))
def kernels(request, use):
    """The backends that run the CUDA sources."""
    return use(request.param)


@pytest.fixture(params=_on("numpy", "loops", "cuda"))
def fast(request, use):
    """The backends that are quick enough for millions of rows."""
    return use(request.param)


@pytest.fixture(scope="session")
def public_data():
    """The folder of ionosphere.csv and asah.csv, which are not part of this repository."""
    if not (folder := os.environ.get("GPULOSS_TEST_DATA")):
        pytest.skip("set GPULOSS_TEST_DATA; see docs/architecture.md")
    return Path(folder)
