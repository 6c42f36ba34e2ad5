"""An evaluator's state is whole or refused: under threads, interrupts and torch.compile."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close, sample

PACKAGE = str(Path(gl.__file__).parent)


@pytest.mark.parametrize("metrics", [["accuracy", "log_loss"], ["accuracy", "roc_auc"]])
def test_four_threads_share_an_evaluator(backend, metrics):
    y, scores = sample(np.random.default_rng(0), 4000, 1)
    by, evaluator, interval = np.arange(4000) // 300, gl.Evaluator(metrics, kind="logits"), sys.getswitchinterval()

    def add(rows):
        evaluator.update(y[rows], scores[rows], by=by[rows])
        return evaluator.result().rows if rows[0] % 1000 == 0 else 0

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(rows % 100 == 0 for rows in pool.map(add, np.split(np.arange(4000), 40)))
    finally:
        sys.setswitchinterval(interval)
    report = evaluator.result()
    assert (report.rows, dict(report)) == (
        4000,
        close(dict(gl.evaluate(y, scores, metrics, kind="logits")), np.float32),
    )


def interrupted(call, line):
    """Whether Ctrl-C came, before the package's so-manieth line."""
    seen = 0

    def trace(frame, event, _):
        nonlocal seen
        if not frame.f_code.co_filename.startswith(PACKAGE) or "_backend" in frame.f_code.co_filename:
            return None
        seen += event == "line"
        # No signal is handled as a `with` block ends, though that counts as a line.
        if seen >= line and event == "line" and frame.f_lineno > previous.get(frame, 0):
            raise KeyboardInterrupt
        previous[frame] = frame.f_lineno
        return trace

    previous, before = {}, sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("action", ["update", "repeated update", "merge"])
def test_an_interrupt_at_any_line_leaves_all_of_a_batch_or_none(fast, action):
    y, scores = sample(np.random.default_rng(0), 60, 1, dtype=float)
    metrics = ["accuracy"] if action == "repeated update" else ["accuracy", "roc_auc"]
    first = {} if action == "repeated update" else {"by": np.zeros(30, int)}
    second = first and {"by": np.arange(30) % 3, "weights": np.arange(30.0)}
    other = gl.Evaluator(metrics, kind="logits")
    other.update(y[30:], scores[30:], **second)

    def outcome(line):
        evaluator = gl.Evaluator(metrics, kind="logits")
        for _ in range(2):
            evaluator.update(y[:30], scores[:30], **first)
        came = interrupted(
            lambda: evaluator.merge(other) if action == "merge" else evaluator.update(y[30:], scores[30:], **second),
            line,
        )
        try:
            report = evaluator.result()
        except RuntimeError as error:
            assert "call reset()" in str(error)
            return came, "refused"
        return came, [
            [own.rows, *np.round(list(own.values()), 9).tolist()] for own in (report, *report.groups.values())
        ]

    none, whole, line, step = outcome(1)[1], outcome(10**9)[1], 1, 1 if fast.name == "cpu" else 23
    assert none != whole
    while (found := outcome(line := line + step))[0]:
        assert found[1] in (none, whole, "refused"), line
    assert line > 20


def test_a_torn_evaluator_refuses_everything_until_it_is_reset(monkeypatch, tmp_path):
    evaluator = gl.Evaluator(["accuracy", "roc_auc"], kind="logits")
    evaluator.update([0, 1], [-1.0, 1.0])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("gpuloss._scan.kept.Kept.append", lambda *_: 1 / 0)
        evaluator.update([0, 1], [1.0, -1.0])
    uses = [evaluator.result, lambda: evaluator.save(tmp_path / "state"), lambda: evaluator.update([0], [1.0])]
    for use in (*uses, lambda: gl.Evaluator().merge(evaluator)):
        with pytest.raises(RuntimeError, match="only part of them"):
            use()
    evaluator.reset()
    evaluator.update([0, 1], [-1.0, 1.0])
    assert evaluator.result()["roc_auc"] == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("mode", ["inference_mode", "no_grad"])
def test_update_inside_torch_compile_is_one_break(mode):
    torch = pytest.importorskip("torch")
    y, scores = map(torch.tensor, sample(np.random.default_rng(0), 64, 5))
    evaluator, graphs = gl.Evaluator("accuracy", kind="logits"), []
    torch.compiler.reset()

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def step(y, scores):
        evaluator.update(y, scores * 2)
        return scores + 1

    with getattr(torch, mode)():
        for _ in range(3):
            step(y, scores)
    assert len(graphs) == 2
    assert (evaluator.result().rows, evaluator.result()["accuracy"]) == (192, (scores.argmax(1) == y).double().mean())
