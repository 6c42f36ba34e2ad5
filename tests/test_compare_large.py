"""On a large sample, compare resamples blocks of rows and steps of a ranking. Its test must lose nothing by that."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import gpuloss as gl

ROWS = 17_000
RNG = np.random.default_rng(0)
Y = RNG.random(ROWS) < 0.3
SCORES = RNG.normal(size=ROWS) + 1.5 * (Y - 0.5)
NOISY = SCORES + 0.005 * RNG.normal(size=ROWS)
ROUNDED = np.round(SCORES * 16) / 16
WEIGHTED = {"weights": RNG.exponential(size=ROWS), "prior": [0.9, 0.1]}
COMMON = {"kind": "logits", "rng": 0, "n_resamples": 400}
CASES = {
    "log_loss": (NOISY, WEIGHTED),
    "average_precision": (ROUNDED, WEIGHTED),
    "roc_auc": (NOISY, {"clusters": np.arange(ROWS) // 2}),
    "aurc": (ROUNDED, {}),
    "equal_error_rate": (NOISY, {}),
}


def require_the_whole_bootstraps_error(metric):
    other, options = CASES[metric]
    found = gl.compare(Y, {"a": SCORES, "b": other}, metric, **COMMON, **options).pairs["a", "b"]
    assert (found.high - found.low) / (2 * found.critical) == pytest.approx(whole_bootstrap(metric), rel=0.15)


@cache
def whole_bootstrap(metric):
    other, options = CASES[metric]
    a, b = (gl.stats.bootstrap(Y, own, metric, "percentile", **COMMON, **options) for own in (SCORES, other))
    return np.std(a.replicates - b.replicates)


@pytest.mark.parametrize("metric", CASES)
def test_close_models(metric):
    require_the_whole_bootstraps_error(metric)


def test_close_models_on_each_backend(backend):
    require_the_whole_bootstraps_error("average_precision")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_plain_mean_is_the_paired_t_test(backend, dtype):
    models = {"a": SCORES.astype(dtype), "b": NOISY.astype(dtype)}
    y = np.where(np.arange(ROWS) % 7, Y, -100)
    found = gl.compare(y, models, "log_loss", kind="logits", ignore=-100).pairs["a", "b"]
    losses = [np.logaddexp(0, own.astype(float) * (1 - 2 * Y))[y >= 0] for own in models.values()]
    expected = stats.ttest_rel(*losses)
    assert (found.statistic, found.pvalue, found.df) == pytest.approx((*expected, expected.df), rel=1e-4)


def test_a_plain_mean_has_the_interval_of_many_replicates():
    """The exponential loss is so skewed that a symmetric interval would fail."""
    y, scores = Y[:5000], 2 * SCORES[:5000]
    found = gl.compare(y, {"a": scores, "b": scores}, "exponential", kind="decision")
    drawn = gl.stats.bootstrap(y, scores, "exponential", kind="decision", n_resamples=40_000, rng=0)
    own, width = found.values["a"], drawn.high - drawn.low
    assert drawn.high - drawn.estimate > 0.55 * width
    assert (own.low, own.high) == pytest.approx((drawn.low, drawn.high), abs=0.025 * width)
    assert found.pairs["a", "b"].pvalue == 1


def test_plain_means_of_streams_that_are_padded_differently(backend):
    evaluators = {name: gl.Evaluator("brier", kind="logits", ignore=-1, confidence_level=0.9) for name in "ab"}
    evaluators["a"].update(Y.astype(int), SCORES)
    evaluators["b"].update(np.insert(Y.astype(int), 9, -1), np.insert(NOISY, 9, 0))
    expected = gl.compare(Y, {"a": SCORES, "b": NOISY}, "brier", kind="logits").pairs["a", "b"]
    assert gl.compare(evaluators, metric="brier").pairs["a", "b"].statistic == pytest.approx(expected.statistic)
