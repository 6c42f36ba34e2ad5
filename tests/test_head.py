"""A Head gives what its whole scores would, in blocks."""

import tracemalloc

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._inputs import head

METRICS = ["accuracy", "log_loss", "f1", "top2_accuracy", "ece", "roc_auc"]
LOGITS = {"kind": "logits", "ignore": -100}


@pytest.fixture
def small_blocks(monkeypatch):
    """Three spans of 5 x 50 rows, and two blocks in each whole one."""
    monkeypatch.setattr(head, "MOST_ROWS", 64)
    monkeypatch.setattr(head, "LISTED_ROWS", 100)


def tokens(seed=0, k=7):
    """Labels with padding, hidden states that are a shifted view, and a matrix."""
    rng = np.random.default_rng(seed)
    y = np.random.default_rng(0).integers(k, size=(5, 50))
    y[0, :9] = y[2, 30:] = -100
    return y, rng.normal(size=(5, 51, 4))[:, :-1], rng.normal(size=(k, 4))


def assert_same(found, expected, tolerance=1e-9):
    assert (found.rows, found.notes, list(found.groups)) == (expected.rows, expected.notes, list(expected.groups))
    assert dict(found) == pytest.approx(dict(expected), rel=tolerance, nan_ok=True)
    for name, interval in expected.intervals.items():
        own = found.intervals[name]
        assert (own.low, own.high) == pytest.approx((interval.low, interval.high), rel=1e-6, nan_ok=True)
    for name, group in expected.groups.items():
        assert_same(found.groups[name], group, tolerance)


def test_a_matrix_gives_the_report_of_the_whole_scores(backend, small_blocks):
    y, hidden, matrix = tokens()
    options = LOGITS | {"weights": np.linspace(1, 2, 250).reshape(5, 50), "by": ["b", "a", "b", "c", "a"]}
    expected = gl.evaluate(y, hidden @ matrix.T, METRICS, **options)
    assert_same(gl.evaluate(y, gl.Head(hidden, matrix), METRICS, **options), expected)


@pytest.mark.parametrize("clusters", [None, list("vwxyz")])
def test_intervals(small_blocks, clusters):
    y, hidden, matrix = tokens()
    options = LOGITS | {"confidence_level": 0.9, "n_resamples": 100, "rng": 0, "clusters": clusters}
    assert_same(gl.evaluate(y, gl.Head(hidden, matrix), **options), gl.evaluate(y, hidden @ matrix.T, **options))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_module_sees_only_the_rows_that_count_and_keeps_no_gradient(small_blocks, dtype):
    torch = pytest.importorskip("torch")
    y, hidden, matrix = (torch.tensor(array) for array in tokens())
    hidden, matrix = (array.to(getattr(torch, dtype)).requires_grad_() for array in (hidden, matrix))
    seen = []

    def capped(rows):
        seen.append(3 * torch.tanh(rows @ matrix.T))
        return seen[-1]

    report = gl.evaluate(y, gl.Head(hidden, capped), **LOGITS)
    assert [len(block) for block in seen] == [64, 27, 64, 16, 50]
    assert not any(block.requires_grad for block in seen)
    assert_same(report, gl.evaluate(y[y >= 0], torch.cat(seen), **LOGITS), 1e-6)
    assert_same(gl.evaluate(y, gl.Head(hidden, matrix), **LOGITS), gl.evaluate(y, hidden @ matrix.T, **LOGITS), 1e-6)


def test_two_heads_or_a_head_beside_a_matrix(fast, small_blocks):
    (y, hidden, matrix), (_, base_hidden, base_matrix) = tokens(), tokens(1)
    heads = gl.Head(hidden, matrix), gl.Head(base_hidden, lambda rows: rows @ base_matrix.T)
    whole, names = (hidden @ matrix.T, base_hidden @ base_matrix.T), ["kl", "kl_p90", "flips", "log_loss_change"]
    expected = gl.evaluate(y, whole[0], names, reference=whole[1], **LOGITS)
    for scores, reference in (heads, (heads[0], whole[1]), (whole[0], heads[1])):
        assert_same(gl.evaluate(y, scores, names, reference=reference, **LOGITS), expected)
    assert gl.loss(None, heads[0], "kl", "sum", reference=heads[0], kind="logits") == 0
    base_hidden[3, 40] = np.nan
    with pytest.raises(ValueError, match=r"reference has NaN in batch 0, row \(3, 40\)"):
        gl.Evaluator(names, **LOGITS).update(y, heads[0], reference=heads[1])
    with pytest.raises(ValueError, match="reference has the shape"):
        gl.evaluate(y, heads[0], reference=whole[1][:, 1:], **LOGITS)


def test_named_binary_and_multilabel_rows(small_blocks):
    y, hidden, matrix = tokens(k=3)
    names = np.array(["ant", "bee", "cat", "pad"])[np.where(y < 0, 3, y)]
    cells = np.where(y[..., None] < 0, -100, y[..., None] == np.arange(3))
    cells[1, 2, 0] = -100
    for labels, layer, options in [
        (names, lambda rows: rows @ matrix.T, {"classes": ["ant", "bee", "cat"], "ignore": "pad"}),
        (cells[..., 1], lambda rows: rows @ matrix[1], {"class_axis": None}),
        (cells, lambda rows: rows @ matrix.T, {"multilabel": True, "class_axis": -1}),
    ]:
        found, expected = (
            gl.evaluate(labels, scores, ["f1", "log_loss", "roc_auc"], **LOGITS | options)
            for scores in (gl.Head(hidden, layer), layer(hidden))
        )
        assert_same(found, expected)


def test_costs_for_each_row(small_blocks):
    y, hidden, matrix = tokens(k=2)
    lazy, amounts = gl.Head(hidden, matrix), np.arange(250.0).reshape(5, 50)
    options = LOGITS | {"cost": {"fn": amounts, "fp": 5}}
    for reduction in ("none", "mean"):
        expected = gl.loss(y, hidden @ matrix.T, "classifcost", reduction, **options)
        assert gl.loss(y, lazy, "classifcost", reduction, **options) == pytest.approx(expected)
    amounts[3, 40] = -1
    with pytest.raises(ValueError, match=r"cost\['fn'\] is -1.0 in batch 0, row \(3, 40\)"):
        gl.Evaluator("classifcost", **LOGITS).update(y, lazy, cost=options["cost"])


def test_values_for_each_row(small_blocks):
    y, hidden, matrix = tokens()
    scores, lazy = hidden @ matrix.T, gl.Head(hidden, matrix)
    for reduction in ("none", "mean", "sum"):
        expected = gl.loss(y, scores, "log_loss", reduction, **LOGITS)
        assert gl.loss(y, lazy, "log_loss", reduction, **LOGITS) == pytest.approx(expected)
    assert gl.margin(y, lazy, **LOGITS) == pytest.approx(gl.margin(y, scores, **LOGITS))
    assert (gl.predict(lazy) == scores.argmax(-1)).all()
    with pytest.raises(ValueError, match="score_prior needs the prior"):
        gl.margin(y, lazy, score_prior="uniform", **LOGITS)
    hidden[3, 40] = np.nan
    with pytest.raises(ValueError, match=r"scores has NaN at row \(3, 40\)"):
        gl.loss(y, lazy, "log_loss", "none", **LOGITS)


def test_a_bad_row_is_named_and_the_evaluator_stays_as_it_was(fast, small_blocks):
    y, hidden, matrix = tokens()
    evaluator = gl.Evaluator(METRICS, **LOGITS)
    hidden[0, 3] = np.nan  # in an ignored row
    evaluator.update(y, gl.Head(hidden, matrix), by=list("aabba"))
    before, broken = evaluator.result(), hidden.copy()
    broken[3, 40] = np.nan
    with pytest.raises(ValueError, match=r"scores has NaN in batch 1, row \(3, 40\)"):
        evaluator.update(y, gl.Head(broken, matrix), by=list("cdcdc"))
    widths = iter([7, 7, 6])
    with pytest.raises(ValueError, match=r"layer of scores gave .* \(64, 6\) from row \(2, 0\) on, but 7 columns"):
        evaluator.update(y, gl.Head(hidden, lambda rows: rows @ matrix[: next(widths)].T), by=list("cdcdc"))
    assert_same(evaluator.result(), before)
    evaluator.update(np.full_like(y, -100), gl.Head(hidden, matrix), by=list("aabba"))
    evaluator.update(y, hidden @ matrix.T, by=list("aabba"))
    assert (evaluator.result().rows, repr(evaluator)[:19]) == (2 * before.rows, "Evaluator(3 batches")


def test_the_row_of_an_infinite_loss_counts_ignored_rows(small_blocks):
    y, hidden, matrix = tokens()
    scores = hidden @ matrix.T
    scores[3, 40, y[3, 40]] = -np.inf
    assert "row 190 " in gl.evaluate(y, gl.Head(scores, lambda rows: rows), "log_loss", **LOGITS).notes[0]


def test_what_a_head_refuses():
    y, hidden, matrix = tokens()
    lazy = gl.Head(hidden, matrix)
    for message, call in {
        "pass layer.T": lambda: gl.Head(hidden, matrix.T),
        "hidden must be an array": lambda: gl.Head((hidden, hidden), matrix),
        r"y has the shape \(5, 49\), but the Head": lambda: gl.evaluate(y[:, 1:], lazy),
        "on the last axis": lambda: gl.evaluate(y, lazy, class_axis=1),
        "layer of scores gave tuple": lambda: gl.evaluate(y, gl.Head(hidden, lambda rows: (rows,))),
        r"label -100 at row \(0, 0\)": lambda: gl.evaluate(y, lazy),
        "reference has 6 columns, but scores has 7": lambda: gl.evaluate(
            y, lazy, reference=gl.Head(hidden, matrix[1:])
        ),
        "no rows": lambda: gl.evaluate(np.full_like(y, -100), lazy, **LOGITS),
        "among the metrics of evaluate": lambda: gl.roc_auc(y, lazy, **LOGITS),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("rows", "k"), [(1 << 23, 5), (2048, 10_000)])
def test_neither_the_scores_nor_a_number_for_each_row_is_ever_held(rows, k):
    y, lazy = np.zeros(rows, np.int8), gl.Head(np.broadcast_to(np.float32(1), (rows, 2)), np.ones((k, 2), np.float32))
    gl.loss(y[:300], gl.Head(lazy.hidden[:300], lazy.layer), "log_loss", **LOGITS)  # which loads the compiler
    tracemalloc.start()
    found, peak = gl.loss(y, lazy, "log_loss", **LOGITS), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, peak < 28e6) == (pytest.approx(np.log(k)), True)


@pytest.mark.device
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_on_a_device_more_blocks_take_no_more_waits(request, software, monkeypatch, library):
    y, hidden, matrix = tokens()
    expected = gl.evaluate(y, hidden @ matrix.T, **LOGITS)
    if library == "cupy":
        arrays = [pytest.importorskip("cupy").asarray(array) for array in (y, hidden, matrix)]
    else:
        arrays = [request.getfixturevalue("cuda_torch").tensor(array).cuda() for array in (y, hidden, matrix)]
    waits = []
    for rows in (256, 256, 16):
        monkeypatch.setattr(head, "MOST_ROWS", rows)
        with software.counting() as counts:
            report = gl.evaluate(arrays[0], gl.Head(*arrays[1:]), **LOGITS)
        waits.append(counts.waits)
        assert_same(report, expected)
    assert (report.device, waits[2]) == ("cuda:0", waits[1])
