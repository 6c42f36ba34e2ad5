"""What ``python -m benchmarks.gpu`` does where it cannot measure, and the program that it gives the sanitizer."""

import json
import sys

from benchmarks import gpu

from .support.processes import ROOT, on_device, python, start


def test_it_names_what_is_missing_and_never_measures_the_software_device(software, tmp_path):
    code = "import sys; sys.modules['torchmetrics'] = None; from benchmarks import gpu; gpu.main()"
    process = start(*on_device(), "-c", code, "--out", tmp_path / "out", env={"CUDA_VISIBLE_DEVICES": ""})
    printed, complaint = process.communicate()
    assert "torchmetrics" in printed.partition("Not installed")[2]
    assert (process.returncode, "There is no GPU to measure" in complaint) == (1, True)
    assert not (tmp_path / "out").exists()


def test_a_step_that_fails_or_cannot_start_hides_no_other(monkeypatch, tmp_path, capsys):
    stages = [
        (60, {"absent": [tmp_path / "no-such-program"], "failing": [sys.executable, "-c", "1 / 0"]}),
        (60, {"later": [sys.executable, "-c", "print('fine')"]}),
    ]
    monkeypatch.setattr(gpu, "_stages", lambda *_: stages)
    monkeypatch.setattr(sys, "argv", ["gpu", "--rehearse", "--out", str(tmp_path)])
    assert gpu.main() == 1
    verdicts = [line.partition(",")[0] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert verdicts == ["FAILED: absent", "FAILED: failing", "passed: later"]


def test_the_sanitizer_s_program_uses_no_pool(software, tmp_path):
    python(*on_device("--counts", tmp_path / "counts"), "-m", "benchmarks.sanitized", cwd=ROOT)
    counts = json.loads((tmp_path / "counts").read_text())
    assert (counts["pool_requests"], "scan" in counts["kernels"]) == (0, True)
