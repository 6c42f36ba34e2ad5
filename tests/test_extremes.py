"""Extreme but valid numbers give the same right value at any size."""

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close, sample


@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize(("gap", "factor"), [(42, 1e20), (100, 1e50), (500, 1e230)])
def test_a_tiny_probability_with_a_huge_cost_decides(backend, k, gap, factor):
    scores, cost = np.full((5, k), -np.inf, np.float32), 1 - np.eye(k)
    scores[:, :3] = -gap, 0, -30
    cost[0] *= factor
    assert gl.predict(scores, kind="logits", cost=cost).tolist() == [0] * 5
    assert gl.loss([1] * 5, scores, "mincost", kind="logits", cost=cost) == 1


def test_tiny_probabilities_decide_between_predictions_that_cost_the_top_class_nothing(backend):
    cost = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 0]])
    assert gl.predict(np.float32([[0, -95, -99], [0, -99, -95]]), kind="logits", cost=cost).tolist() == [1, 0]


@pytest.mark.parametrize("name", ["binodeviance", "logit", "hinge", "quadratic", "log_loss"])
def test_margin_losses_at_the_least_float32(backend, name):
    least = np.finfo(np.float32).min
    expected = {"binodeviance": -2 * float(least), "quadratic": float(least) ** 2}.get(name, -float(least))
    assert gl.loss([1, 0], np.float32([least, -least]), name, kind="logits") == close(expected, np.float32)


@pytest.mark.parametrize("decimals", [2, 3])
@pytest.mark.parametrize("k", [2, 3, 10])
def test_rounded_probabilities_are_accepted_and_sigmoids_are_not(backend, k, decimals):
    y, p = sample(np.random.default_rng(k), 500, k, "probabilities", float)
    rounded = p.round(decimals)
    assert gl.loss(y, rounded, "hinge", kind="probabilities") == close(1 - rounded[np.arange(500), y].mean())
    assert gl.evaluate(y, rounded, kind="probabilities").rows == 500
    with pytest.raises(ValueError, match="sum to"):
        gl.evaluate(y, np.random.default_rng(0).random((500, k)), kind="probabilities")


@pytest.mark.parametrize("k", [1, 4, 90])
def test_an_infinite_log_loss_names_its_row(backend, k):
    y, p = sample(np.random.default_rng(0), 700, k, "probabilities")
    weights = np.ones(700)
    y[[3, 5, 613, 650]], p[[3, 5, 613, 650]], y[3], weights[5] = 1, np.eye(k)[0] if k > 1 else 0, -100, 0
    note = ("log_loss is infinite: row 613 gives its true class the probability 0",)
    options = {"metrics": ["log_loss"], "kind": "probabilities", "ignore": -100}
    for _ in range(2):
        assert gl.evaluate(y, p, weights=weights, **options).notes == note
    first, second = gl.Evaluator(**options), gl.Evaluator(**options)
    for evaluator, rows in zip((first, first, second, second), np.split(np.arange(700), 4), strict=True):
        evaluator.update(y[rows], p[rows], weights[rows])
    assert first.result().notes == ()
    assert first.merge(second).result().notes == note


def test_multilabel_top_k_is_the_share_of_rows_with_a_true_label_among_them(backend):
    rng = np.random.default_rng(0)
    y, scores, weights = rng.random((200, 6)) < 0.2, rng.integers(4, size=(200, 6)) * 1e-42, rng.random(200)
    order, by = np.argsort(-scores, axis=1, kind="stable"), np.arange(200) % 2
    names = ["top1_accuracy", "top3_accuracy"]
    hits = [np.take_along_axis(y, order[:, :k], 1).any(1) for k in (1, 3)]
    report = gl.evaluate(y, scores.astype(np.float32), names, by, multilabel=True, weights=weights)
    assert list(report.values()) == close([np.average(hit, weights=weights) for hit in hits])
    assert list(report.groups[1].values()) == close([np.average(hit, weights=weights * by) for hit in hits])

    wrong = np.roll(np.eye(100), 1, axis=1) - 2
    assert gl.evaluate(np.eye(100), wrong, "top1_accuracy", multilabel=True)["top1_accuracy"] == 0
    assert gl.evaluate([[9, 1, 0]], [[3, 2, 1]], "top1_accuracy", multilabel=True, ignore=9)["top1_accuracy"] == 1
