"""On a large sample, compare resamples blocks of rows and steps of a ranking. Its test must lose nothing by that."""

from functools import cache

import numpy as np
import pytest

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
