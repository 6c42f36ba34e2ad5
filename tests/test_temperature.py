"""The temperature, as an option and as a fit."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import gpuloss as gl

from .support import oracle
from .support.oracle import close, sample


def test_the_reference_values(backend):
    digits = np.load(Path(__file__).parents[1] / "docs/examples/digits.npz")
    y, logits = digits["label"], digits["logits"]
    temperature = gl.fit_temperature(y, logits)
    assert temperature == pytest.approx(0.75391186, abs=1e-6)
    assert gl.loss(y, logits, "log_loss", kind="logits", temperature=temperature) == pytest.approx(0.13327648, abs=1e-7)


@pytest.mark.parametrize(("k", "order"), [(1, "C"), (2, "C"), (7, "C"), (133, "C"), (133, "F")])
def test_the_option_is_a_division(backend, k, order):
    y, logits = sample(np.random.default_rng(k), 300, k)
    names, logits = ["accuracy", "log_loss", "brier", "ece", "entropy", "edge", "hinge"], np.array(logits, order=order)
    found = gl.evaluate(y, logits, names, kind="logits", temperature=1.7)
    assert dict(found) == close(
        dict(gl.evaluate(y, logits.astype(float) / 1.7, names, kind="logits", device="cpu")), np.float32
    )


@pytest.mark.parametrize("k", [1, 4])
def test_ranking_costs_and_a_prior_shift_see_the_divided_logits(fast, k):
    rng = np.random.default_rng(0)
    y, logits = sample(rng, 300, k)
    costs = {"metrics": ["mincost", "roc_auc"], "cost": rng.random((max(k, 2),) * 2) * (1 - np.eye(max(k, 2)))}
    shift = {"metrics": "log_loss", "prior": "uniform", "score_prior": 1.0 + np.arange(max(k, 2))}
    for options in (costs, shift, {"metrics": "average_precision"}):
        expected = gl.evaluate(y, logits.astype(float) / 3, kind="logits", **options)
        assert dict(gl.evaluate(y, logits, kind="logits", temperature=3, **options)) == close(
            dict(expected), np.float32
        )


@pytest.mark.parametrize(("k", "scale"), [(1, 1), (2, 1e-3), (9, 500), (133, 1)])
def test_the_fit_finds_the_least_loss_with_weights_and_a_prior(fast, k, scale):
    rng = np.random.default_rng(k)
    y, logits = sample(rng, 400, k)
    logits, weights, prior = logits * scale, rng.random(400), rng.random(max(k, 2))
    share = oracle.row_weights(y, max(k, 2), weights, prior)

    def loss(log_temperature):
        log_p = oracle.columns(logits.astype(float) / scale / np.exp(log_temperature), "logits")[1]
        return -share @ log_p[np.arange(400), y]

    best = scale * np.exp(optimize.minimize_scalar(loss, (-1, 1), tol=1e-12).x)
    assert gl.fit_temperature(y, logits, weights=weights, prior=prior) == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize(
    ("y", "logits", "message"),
    [
        ([0, 1, 2], np.eye(3), "separable"),
        ([0, 1], [-1.0, 2.0], "separable"),
        ([1, 2, 0], np.eye(3), "no better than chance"),
        ([0, 0], [[-np.inf, 0, 1], [0, 1, 2]], "masked"),
    ],
)
def test_no_finite_optimum(y, logits, message):
    with pytest.raises(ValueError, match=message):
        gl.fit_temperature(y, logits)


@pytest.mark.parametrize(
    ("kind", "temperature"), [("logits", 0), ("logits", np.nan), ("logits", [1, 2]), ("decision", 2)]
)
def test_a_bad_temperature(kind, temperature):
    with pytest.raises(ValueError, match="temperature"):
        gl.evaluate([0, 1], [0.1, 0.2], kind=kind, temperature=temperature)
