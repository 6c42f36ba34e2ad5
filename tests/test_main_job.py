"""The command and `gl.evaluate` give the CPU's values through the CUDA kernels."""

import json

import numpy as np
import pytest

import gpuloss as gl

from .support import software_device
from .support.oracle import close
from .support.processes import ROOT, on_device, python

pytestmark = pytest.mark.device
DIGITS = ROOT / "docs/examples/digits.npz"


@pytest.fixture
def command_on_device(tmp_path):
    """Run the command in a process of its own; on the software device, also check that it launched the scan."""

    def run(*arguments):
        counts = tmp_path / "counts.json"
        small_card = ["--memory-size", 64 << 20]  # `doctor` times a share of the free memory
        found = python(*on_device("--counts", counts, *small_card), "-m", "gpuloss", *arguments, "--json")
        if software_device.is_installed():
            assert "scan" in json.loads(counts.read_text())["kernels"]
        return json.loads(found)

    return run


def test_the_command_evaluates_on_the_device(command_on_device):
    arguments = "evaluate", DIGITS, "--kind", "logits", "--device"
    on_cpu = json.loads(python("-m", "gpuloss", *arguments, "cpu", "--json"))
    found = command_on_device(*arguments, "cuda")
    assert (found["device"], found["metrics"]) == ("cuda:0", close(on_cpu["metrics"], np.float32))


def test_the_doctor_finds_the_device_and_passes_its_check(command_on_device):
    found = command_on_device("doctor")
    assert (found["device"], found["self_check"]["passed"]) == ("cuda:0", True)


def test_cupy_arrays_are_evaluated_where_they_lie():
    import cupy

    with np.load(DIGITS) as digits:
        y, scores = digits["label"], digits["logits"]
    given = cupy.asarray(y), cupy.asarray(scores)
    with software_device.counting() as counts:
        report = gl.evaluate(*given, kind="logits")
    assert report.device == "cuda:0"
    assert dict(report) == close(dict(gl.evaluate(y, scores, kind="logits", device="cpu")), np.float32)
    assert "scan" in counts.kernels or not software_device.is_installed()
