"""The scan shifts scores to another prior as float64 would, ties included."""

import numpy as np
import pytest
from scipy import special

import gpuloss as gl

from .support.oracle import close, sample

NAMES = ["accuracy", "top2_accuracy", "log_loss", "brier", "entropy", "edge"]
RANK = gl.Loss("rank", lambda xp, row: row.rank)


def shifted(scores, ratio, kind):
    """By Bayes' rule, in float64."""
    if kind == "logits":
        return scores.astype(float) + np.log(ratio)
    mass = scores.astype(float) * ratio
    return mass / mass.sum(axis=1, keepdims=True)


def priors(rng, k):
    """The options, and their ratio. Many classes share a ratio, so their ties stay."""
    trained = rng.choice([1.0, 2, 3], k)
    trained /= trained.sum()
    return {"prior": "uniform", "score_prior": trained}, (1 / k) / trained


def close_calls(rng, k, kind, ratio):
    """Rows whose order float32 cannot tell after the shift, rows with ties, and plain ones."""
    y, logits = sample(rng, 96, k)
    logits[:32] = rng.integers(0, 2, (32, k)) - np.log(ratio)
    logits[32:48] = rng.integers(0, 3, (16, k))
    logits[48:56] += 1e4
    logits[56:64, 0], y[56:64] = -np.inf, 1
    return y, logits if kind == "logits" else special.softmax(logits, axis=1)


@pytest.mark.parametrize("kind", ["logits", "probabilities"])
@pytest.mark.parametrize(("k", "order"), [(5, "C"), (131, "C"), (131, "F")])
def test_each_row_is_that_of_scores_shifted_in_float64(backend, rng, k, order, kind):
    options, ratio = priors(rng, k)
    y, scores = close_calls(rng, k, kind, ratio)
    scores, names, rows = np.array(scores, order=order), [*NAMES, RANK], np.arange(len(y))
    found = gl.evaluate(y, scores, names, rows, kind=kind, **options)
    expected = gl.evaluate(y, shifted(scores, ratio, kind), names, rows, kind=kind, prior="uniform")
    for row in rows:
        assert dict(found.groups[row]) == pytest.approx(dict(expected.groups[row]), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("kind", ["logits", "probabilities"])
@pytest.mark.parametrize("k", [6, 40])
def test_with_costs_a_reference_and_ranking(backend, rng, k, kind):
    options, ratio = priors(rng, k)
    scores = sample(rng, 8, k, kind)[1][rng.integers(8, size=200)]  # equal rows must tie
    y, names = np.arange(200) % k, ["mincost", "kl", "reverse_kl", "soft_log_loss", "roc_auc"]
    shared = {"kind": kind, "cost": rng.random((k, k)), "reference": sample(rng, 200, k, kind)[1]}
    if kind == "logits":
        expected, options["temperature"] = shifted(scores.astype(float) / 3, ratio, kind), 3
    else:
        expected = shifted(scores, ratio, kind)
    found = gl.evaluate(y, scores, names, **shared, **options)
    assert dict(found) == close(dict(gl.evaluate(y, expected, names, prior="uniform", **shared)))


@pytest.mark.parametrize("k", [1, 2, 5])
def test_probabilities_are_checked_as_they_were_given(backend, rng, k):
    y, scores = sample(rng, 40, k, "probabilities")
    options = {"kind": "probabilities"} | priors(rng, max(k, 2))[0]
    scores[7] = 1.03125 if k == 1 else (1 + 2**-7) * np.eye(k)[0]
    with pytest.raises(ValueError, match=r"1\.0\d+, which is no probability, at row 7"):
        gl.loss(y, scores, "brier", **options)
    if k > 1:
        scores[7] = 0.7
        with pytest.raises(ValueError, match=r"sum to .*, not 1, at row 7"):
            gl.loss(y, scores, "brier", **options)


def test_lanes_past_the_end_of_a_short_row_read_no_shift(backend, rng):
    y, scores = sample(rng, 40, 17, "probabilities")
    scores, (options, ratio) = scores.astype(np.float16), priors(rng, 17)
    found = gl.evaluate(y, scores, "accuracy", kind="probabilities", **options)
    expected = gl.evaluate(y, shifted(scores, ratio, "probabilities"), "accuracy", prior="uniform")
    assert dict(found) == close(dict(expected))
