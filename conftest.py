"""Fixtures for the whole suite. A test that takes `backend` runs once on each."""

import os
from pathlib import Path

import numpy as np
import pytest

from gpuloss._backend import sizes
from gpuloss._evaluation import evaluator, ranked_calls, repeats
from gpuloss._inputs import reading
from tests.support import backends
from tests.support.software_device import cache

pytest_plugins = ["tests.support.devices"]
collect_ignore = ["tests/support"]
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("GPULOSS_CACHE_DIR", str(cache.FOLDER))
os.environ.setdefault("MPLBACKEND", "agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def use(monkeypatch):
    """Send every call to one backend, given by name or as an object."""

    def force(chosen):
        chosen = backends.MAKERS[chosen]() if isinstance(chosen, str) else chosen
        for module in (reading, repeats, evaluator, ranked_calls):
            monkeypatch.setattr(module, "select", lambda *_: chosen)
        monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(ranked_from=0))
        return chosen

    return force


def _on(*names):
    return [pytest.param(name, marks=pytest.mark.device if name in backends.ON_DEVICE else ()) for name in names]


@pytest.fixture(params=_on(*backends.MAKERS))
def backend(request, use):
    return use(request.param)


@pytest.fixture(params=_on("cuda"))
def kernels(request, use):
    """The backend that runs the CUDA sources."""
    return use(request.param)


@pytest.fixture(params=_on("numpy", "loops", "cuda"))
def fast(request, use):
    """The backends that are quick enough for millions of rows."""
    return use(request.param)


@pytest.fixture(scope="session")
def public_data():
    """The folder of ionosphere.csv and asah.csv, which are not part of this repository."""
    if not (folder := os.environ.get("GPULOSS_TEST_DATA")):
        pytest.skip("set GPULOSS_TEST_DATA; see docs/testing.md")
    return Path(folder)
