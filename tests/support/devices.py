"""A pytest plugin that chooses the CUDA device, and says which tests can run on it."""

import importlib.util
import os
import subprocess
import sys

import pytest

from gpuloss._backend import Backend, selection

from . import software_device
from .software_device import compiler

NEEDS_HARDWARE = {
    "speed": "measures speed, so it needs a real card",
    "nccl": "needs NCCL, and so a real card",
    "huge": "is too large for the software device",
}
"""The markers of the only tests that may skip under ``--no-skips``."""

_DEVICE_FIXTURES = {"software", "second_card", "cuda_torch", "cuda_jax"}
_START_DRIVER = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"


def pytest_addoption(parser):
    parser.addoption(
        "--cuda",
        choices=["auto", "real", "software"],
        default="auto",
        help="the device of the device tests; auto takes a real card if there is one",
    )
    parser.addoption("--compile-all", action="store_true", help="fail if a kernel spills registers on sm_80 or sm_90")
    parser.addoption("--no-skips", action="store_true", help="fail any skipped test, but those that need hardware")


def _has_real_card():
    """Another process asks, since this one may have to do without NVIDIA's driver."""
    return subprocess.run([sys.executable, "-S", "-c", _START_DRIVER], capture_output=True).returncode == 0


def pytest_configure(config):
    config.addinivalue_line("markers", "device: needs a CUDA device, real or software")
    config.addinivalue_line("markers", "alone: needs all of a real card, so it skips there beside other workers")
    for name, reason in NEEDS_HARDWARE.items():
        config.addinivalue_line("markers", f"{name}: {reason}")

    choice, obstacle = config.getoption("--cuda"), software_device.obstacle()
    if choice == "software" and obstacle:
        raise pytest.UsageError(obstacle)
    if choice == "software" or (choice == "auto" and not obstacle and not _has_real_card()):
        software_device.install()
        compiler.checks_spills = config.getoption("--compile-all")
    if choice == "real" and not isinstance(found := selection.probe(0), Backend):
        raise pytest.UsageError(f"--cuda real: {found}")


def pytest_report_header():
    return f"CUDA device: {software_device.NAME}" if software_device.is_installed() else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        needs_hardware = any(map(item.get_closest_marker, NEEDS_HARDWARE))
        if needs_hardware or _DEVICE_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.device)
        if config.getoption("--cov", None) and not item.get_closest_marker("device"):
            item.add_marker(pytest.mark.no_cover)  # only the CUDA backend is measured, and tracing slows all code


def pytest_runtest_setup(item):
    if not item.get_closest_marker("device"):
        return
    if software_device.is_installed():
        for name, reason in NEEDS_HARDWARE.items():
            if item.get_closest_marker(name):
                pytest.skip(reason)
        return
    found = selection.probe(0)
    if isinstance(found, selection.BrokenCupyError) and importlib.util.find_spec("cupy"):
        pytest.fail(str(found))
    if not isinstance(found, Backend):
        pytest.skip(f"needs a CUDA device: {software_device.obstacle() or found}")
    if item.get_closest_marker("alone") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs the whole card: run pytest -m alone, without -n")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Work that nothing waited for must be sound too, and must not be left to the next test."""
    try:
        return (yield)
    finally:
        software_device.finish()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and not any(map(item.get_closest_marker, NEEDS_HARDWARE)):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped and collector.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def software():
    """The software device's instruments, such as ``software.counting()``."""
    if not software_device.is_installed():
        pytest.skip("needs the software device: pass --cuda software")
    return software_device


@pytest.fixture
def second_card():
    """The index of a card other than 0."""
    if not isinstance(selection.probe(1), Backend):
        pytest.skip("needs two cards: pass --cuda software")
    return 1


@pytest.fixture
def cuda_torch():
    """The module ``torch``, able to put tensors on the device."""
    torch = pytest.importorskip("torch")
    if software_device.is_installed():
        from .software_device.pytorch import on_software_device

        with on_software_device():
            yield torch
    elif torch.cuda.is_available():
        yield torch
    else:
        pytest.skip("needs PyTorch's CUDA build")


@pytest.fixture
def cuda_jax():
    """The module ``jax``, able to put arrays on ``jax.devices("gpu")``."""
    jax = pytest.importorskip("jax")
    if software_device.is_installed():
        from .software_device.jax_arrays import on_software_device

        with on_software_device():
            yield jax
    elif jax.default_backend() == "gpu":
        yield jax
    else:
        pytest.skip("needs JAX's CUDA build")
