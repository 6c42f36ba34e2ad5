"""Every example of the manual runs, and prints what the manual says."""

import doctest
import re
import runpy
import shlex
import shutil
import socket
import sys

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._cli.main import main

from .support.processes import ROOT, python

EXAMPLES = ROOT / "docs/examples"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
foreign_warnings = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "pycon")], ids=lambda page: page.name)
def test_python_sessions(page):
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name)
def test_commands(page, capsys):
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ gpuloss (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
            assert main(shlex.split(command)) == 0
            assert doctest.OutputChecker().check_output(shown or "...", capsys.readouterr().out, doctest.ELLIPSIS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_example_escapes_the_tests(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    source = "".join(path.read_text() for path in (ROOT / "gpuloss" / "_scan").glob("*.py"))
    assert [block for block in blocks(page, "python") if block not in source] == []  # the others are quotations


def example(name, *modules):
    for module in modules:
        pytest.importorskip(module)
    return runpy.run_path(str(EXAMPLES / name))


def test_the_validation_loop():
    report = example("validation_loop.py", "torch")["report"]
    assert (report.rows, report["accuracy"] > 0.8) == (597, True)


@foreign_warnings
def test_perplexity_equals_the_models_own_loss():
    found = example("perplexity.py", "transformers")
    assert found["report"]["perplexity"] == pytest.approx(np.exp(found["own_loss"] / found["report"].rows), rel=1e-5)


@foreign_warnings
def test_a_quantised_model_from_its_hidden_states():
    found = example("quantised_model.py", "transformers")
    report, own_loss = found["report"], found["own_loss"]
    assert report["log_loss"] == pytest.approx(own_loss / report.rows, rel=1e-5)
    assert found["bits"] == pytest.approx(own_loss / np.log(2) / sum(found["sizes"]), rel=1e-5)
    assert found["low"] < found["bits"] < found["high"]
    assert 0 < report.intervals["kl"].low < report["kl"] < report.intervals["kl"].high < 0.1


@foreign_warnings
def test_token_tagging():
    found = example("token_tagging.py", "transformers")
    report = found["report"]
    assert report["log_loss"] == pytest.approx(found["own_losses"]["float32"], rel=1e-5)
    assert (report.rows, report["accuracy"] > 0.9) == (sum(map(len, found["words"])), True)
    assert abs(found["comparison"]["log_loss"].pairs["float32", "bfloat16"].estimate) < 0.01


@foreign_warnings
def test_segmentation():
    found = example("segmentation.py", "transformers", "sklearn")
    report, truth, scores = found["report"], found["truth"], found["scores"]
    own_loss = found["functional"].cross_entropy(scores, truth, ignore_index=255)
    assert report["log_loss"] == pytest.approx(own_loss.item(), rel=1e-5)
    predicted, inside = scores.argmax(1)[truth != 255] == 1, truth[truth != 255] == 1
    assert 0.7 < report["iou"] == pytest.approx(int((predicted & inside).sum()) / int((predicted | inside).sum()))


@foreign_warnings
def test_the_trainer_hook():
    results = example("trainer.py", "transformers", "accelerate")["results"]
    assert results["eval_log_loss"] == pytest.approx(results["eval_loss"], rel=1e-5)


@foreign_warnings
def test_lightning():
    found = example("lightning_module.py", "lightning")
    inputs, labels = found["data"].tensors
    names = ["accuracy", "f1", "log_loss", "roc_auc"]
    assert found["results"] == pytest.approx(
        dict(gl.evaluate(labels, found["model"].network(inputs), names, kind="logits")), rel=1e-5
    )


def test_torchrun_counts_each_row_once():
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    printed = python(
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=3",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        EXAMPLES / "several_ranks.py",
    )
    with np.load(EXAMPLES / "digits.npz") as saved:
        assert (
            str(gl.evaluate(saved["label"], saved["logits"], ["accuracy", "log_loss", "roc_auc"], kind="logits"))
            in printed
        )


def test_the_scripts_that_make_the_data_and_the_figures(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "digits.npz")])
    made = example("make_digits.py")
    assert gl.evaluate(made["y_test"], made["logits"])["accuracy"] > 0.9
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    example("make_figures.py")
    assert {path.name for path in tmp_path.glob("*.png")} == {"digits.png", "losses.png"}


def test_the_gpu_command_rehearses_on_the_cpu(tmp_path):
    for peer in ("torchmetrics", "torcheval", "scors", "rapidstats"):
        pytest.importorskip(peer)
    assert "failed jobs: none" in python("-m", "benchmarks.gpu", "--rehearse", "--out", tmp_path, cwd=ROOT)
    assert (tmp_path / "bandwidth.png").exists()
