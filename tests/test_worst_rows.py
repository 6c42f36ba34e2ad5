"""The rows of highest loss, against a sort of every row's loss."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import log_softmax

import gpuloss as gl
from gpuloss._backend import sizes

N = 500
RNG = np.random.default_rng(0)
Y, SCORES = RNG.integers(0, 4, N), RNG.normal(size=(N, 4))
LOG_LOSS = -log_softmax(SCORES, axis=1)[np.arange(N), Y]
ORDER = np.argsort(-LOG_LOSS).tolist()


def assert_rows(report, rows, losses):
    assert [own.row for own in report.worst] == rows
    np.testing.assert_allclose([own.loss for own in report.worst], losses[rows], rtol=1e-9)
    assert [(own.label, own.prediction) for own in report.worst] == [(Y[i], SCORES[i].argmax()) for i in rows]


def test_one_call_and_a_saved_and_merged_stream(backend, monkeypatch):
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(waiting_batches=3))
    y, weights, options = Y.copy(), np.linspace(1, 50, N), {"kind": "logits", "ignore": -1, "worst": 5}
    y[ORDER[0]], weights[ORDER[2]] = -1, 0
    expected = [ORDER[1], *ORDER[3:7]]
    assert_rows(gl.evaluate(y, SCORES, "accuracy", weights=weights, **options), expected, LOG_LOSS)

    first, second = gl.Evaluator("accuracy", **options), gl.Evaluator("accuracy", **options)
    for start in range(0, N, 50):
        if start == 400:
            second.save(file := io.BytesIO())
            first.merge(gl.Evaluator.load(io.BytesIO(file.getvalue())))
        own = slice(start, start + 50)
        (second if 200 <= start < 400 else first).update(y[own], SCORES[own], weights[own])
    assert_rows(first.result(), expected, LOG_LOSS)
    assert first.result().worst_by == "log_loss"


def test_the_loss_follows_what_the_scores_are():
    report = gl.evaluate(Y, SCORES, worst=3)
    margins = gl.margin(Y, SCORES)
    assert report.worst_by == "negative_margin"
    assert_rows(report, np.argsort(margins)[:3].tolist(), -margins)

    report = gl.evaluate(Y, SCORES, [gl.Loss("easy", lambda xp, row: row.p)], kind="logits", worst=3)
    assert_rows(report, ORDER[:-4:-1], np.exp(-LOG_LOSS))

    wrong = SCORES.argmax(1) != Y
    report = gl.evaluate(Y, SCORES.argmax(1), kind="labels", worst=7)
    assert_rows(report, np.flatnonzero(wrong)[:7].tolist(), wrong * 1.0)  # of equal losses, the first rows

    report = gl.evaluate(None, SCORES, reference=SCORES[::-1], kind="logits", worst=1)
    assert (report.worst_by, report.worst[0].label) == ("kl", None)
    report = gl.evaluate(None, -LOG_LOSS, kind="log_likelihood", worst=1)
    assert report.worst == ((ORDER[0], None, None, None, LOG_LOSS.max(), None),)

    report = gl.evaluate([0, 1], [0.2, 0.3], "roc_auc", worst=3)
    assert not report.worst
    assert report.notes[-1].startswith("no rows are listed")


def test_names_infinite_losses_and_more_rows_than_there_are():
    options = {"kind": "probabilities", "classes": ["ham", "spam"], "threshold": 0.75, "worst": 9}
    report = gl.evaluate(["spam", "ham"], [0.5, 1.0], **options)
    assert report.worst == ((1, None, "ham", "spam", np.inf, None), (0, None, "spam", "ham", np.log(2), None))


def test_multilabel_cells():
    y = pd.DataFrame([[1, 0], [0, 1]], ["a", "b"], ["cat", "dog"])
    scores = pd.DataFrame([[0.9, 0.1], [0.75, 0.5]], ["a", "b"], ["cat", "dog"])
    (found,) = gl.evaluate(y, scores, multilabel=True, kind="probabilities", worst=1).worst
    assert found == (1, "b", 0, 1, pytest.approx(np.log(4)), "cat")


@pytest.mark.parametrize(
    ("labels", "key"),
    [
        (pd.Series(Y, [f"r{i}" for i in range(N)]), "r{}".format),
        (pd.Series(Y, pd.MultiIndex.from_arrays([Y, np.arange(N)])), lambda i: (Y[i], i)),
        (pd.Series(Y, pd.date_range("2020", periods=N)), lambda i: str(pd.Timestamp("2020") + pd.Timedelta(days=i))),
        (pd.DataFrame({"id": np.arange(N) + 7, "y": Y}), lambda i: i + 7),
        (pl.DataFrame({"id": np.arange(N) + 7, "y": Y}), lambda i: i + 7),
    ],
)
def test_keys_survive_a_stream(labels, key):
    evaluator = gl.Evaluator(kind="logits", worst=4)
    for own in (slice(0, 200), slice(200, N)):
        evaluator.update(labels[own], SCORES[own])
    evaluator.save(file := io.BytesIO())
    assert [own.key for own in gl.Evaluator.load(file).result().worst] == [key(i) for i in ORDER[:4]]


def test_with_dask_groupings_and_intervals():
    import dask.array as da

    by, options = {"a": Y, "b": Y % 2}, {"kind": "logits", "worst": 6, "confidence_level": 0.9}
    report = gl.evaluate(pd.Series(Y, np.arange(N) + 7), da.from_array(SCORES, (40, 4)), "accuracy", by, **options)
    assert_rows(report, ORDER[:6], LOG_LOSS)
    assert report.worst[0].key == ORDER[0] + 7


def test_refusals():
    for count in (-1, 2.5, True):
        with pytest.raises(ValueError, match="worst must be a whole number"):
            gl.evaluate(Y, SCORES, worst=count)
    other = gl.Evaluator(worst=1)
    other.update(Y, SCORES)
    with pytest.raises(ValueError, match="differ in worst"):
        gl.Evaluator(worst=2).merge(other)
