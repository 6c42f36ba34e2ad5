"""The public names, what importing costs, and the choice of device."""

import inspect
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._backend import selection, sizes

from .support.oracle import sample
from .support.processes import ROOT, python

LARGE = sample(np.random.default_rng(0), 300_000, 10)
FUNCTIONS = """average_precision calibration compare compare_learners confusion cost_curve decision_curve risk_curve
edge evaluate fit fit_temperature loss margin
normalize_weights pr_curve predict roc_auc roc_curve scorer validate"""
TYPES = (
    "Calibration Classifier Comparison Confusion CostCurve Evaluator Head Interval Loss Row OperatingPoint PrCurve "
    "Report DecisionCurve RiskCurve RiskPoint RocCurve Validation WorstRow"
)


def test_the_public_names():
    assert set(gl.__all__) == {*FUNCTIONS.split(), *TYPES.split(), "distributed", "stats"}
    assert all(hasattr(gl, name) for name in gl.__all__)
    assert set(gl.__all__) <= set(python("-c", "import gpuloss; print(*dir(gpuloss))").split())
    assert {"kind", "weights", "prior", "ignore", "device"} <= set(inspect.signature(gl.roc_auc).parameters)


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text()
    names = [*gl.__all__, *gl.stats.__all__, *gl.distributed.__all__]
    assert [name for name in names if name not in reference] == []


def test_importing_and_small_calls_load_nothing_heavy():
    code = "import sys, gpuloss; gpuloss.evaluate([0, 1], [0.2, 0.9], kind='probabilities'); print(*sys.modules)"
    assert not set(python("-c", code).split()) & {
        "cupy",
        "llvmlite",
        "scipy",
        "torch",
        "ml_dtypes",
        "sklearn",
        "matplotlib",
        "duckdb",
        "gpuloss.stats",
        "gpuloss._models",
        "numpy.random",
        "zipfile",
    }


def log_loss():
    return gl.loss(*LARGE, "log_loss", kind="logits", device="cpu")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_bits():
    expected = log_loss()
    with ThreadPoolExecutor(3) as pool:
        assert [future.result() for future in [pool.submit(log_loss) for _ in range(6)]] == [expected] * 6
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(log_loss).get(120) == expected


@pytest.fixture
def probe_finds(monkeypatch):
    monkeypatch.setattr(sizes, "CUDA", sizes.Cuda(worth_a_copy=0))
    monkeypatch.delenv("GPULOSS_DEVICE", raising=False)
    selection._warn_once.cache_clear()
    return lambda error: monkeypatch.setattr(selection, "probe", lambda index: error)


def test_without_a_device_auto_is_silent_and_cuda_says_why(probe_finds, monkeypatch):
    probe_finds(selection.NoDeviceError("no NVIDIA driver was found"))
    assert gl.evaluate([0], np.eye(1, 3)).device == "cpu"
    monkeypatch.setenv("GPULOSS_DEVICE", "cuda:1")
    with pytest.raises(RuntimeError, match="'cuda:1' is not available: no NVIDIA driver"):
        gl.evaluate([0], np.eye(1, 3))


def test_a_gpu_without_cupy_warns_once_with_the_fix():
    code = """
import sys, warnings, numpy as np, gpuloss as gl
from gpuloss._backend import selection, sizes
sys.modules["cupy"], selection._count_devices, sizes.CUDA = None, lambda: 1, sizes.Cuda(worth_a_copy=0)
with warnings.catch_warnings(record=True, action="always") as caught:
    print({gl.evaluate([0], np.eye(1, 3)).device for _ in range(2)}, len(caught), caught[0].message)
"""
    printed = python("-c", code, env={"GPULOSS_DEVICE": "auto"})
    assert printed.startswith("{'cpu'} 1 ")
    assert "pip install" in printed
