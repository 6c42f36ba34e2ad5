"""The test of two groups of one report."""

import numpy as np
import pytest

import gpuloss as gl
from gpuloss.stats import group_difference

RNG = np.random.default_rng(0)
Y, SITE = RNG.integers(2, size=400), np.repeat(["north", "south"], 200)
SCORES = RNG.normal(size=400) + np.where(SITE == "north", 2, 0.2) * (2 * Y - 1)
OPTIONS = {"kind": "logits", "confidence_level": 0.95, "n_resamples": 100, "rng": 0}


def test_two_shares_get_newcombes_interval_as_in_statsmodels():
    right = np.r_[np.arange(200) < 150, np.arange(100) < 60]
    by = np.repeat([0, 1], [200, 100])
    result = group_difference(gl.evaluate(np.ones(300), right, "accuracy", by, **OPTIONS | {"kind": "labels"}), 0, 1)
    assert (result.estimate, result.low, result.high) == pytest.approx((0.15, 0.0388789443, 0.2623366141), abs=1e-9)
    assert result.significant


@pytest.mark.parametrize("metric", ["f1", "roc_auc", "log_loss", gl.Loss("miss", lambda xp, row: 1 - row.p)])
def test_any_metric_names_the_better_group(metric):
    report = gl.evaluate(Y, SCORES, metric, SITE, **OPTIONS)
    result, turned = (group_difference(report, *pair, str(metric)) for pair in (("north", "south"), ("south", "north")))
    assert "north is better" in result.verdict and "north is better" in turned.verdict
    assert (result.low, result.high, result.pvalue) == pytest.approx((-turned.high, -turned.low, turned.pvalue))


def test_groups_that_share_a_cluster_are_refused(backend):
    def tested(clusters):
        evaluator = gl.Evaluator("accuracy", groups=["north", "south"], **OPTIONS)
        for rows in (slice(0, 150), slice(150, 400)):
            evaluator.update(Y[rows], SCORES[rows], by=SITE[rows], clusters=clusters[rows])
        return group_difference(evaluator.result(), "north", "south")

    assert tested(np.arange(400) // 4).significant
    with pytest.raises(ValueError, match="1 of the clusters have rows in both"):
        tested(np.arange(400) // 3)


def test_what_has_no_interval_is_refused():
    with pytest.raises(ValueError, match="confidence_level="):
        group_difference(gl.evaluate(Y, SCORES, by=SITE, kind="logits"), "north", "south")
    report = gl.evaluate(Y, SCORES, "ece", SITE, **OPTIONS)
    with pytest.raises(ValueError, match="biased upwards"):
        group_difference(report, "north", "south", "ece")
    with pytest.raises(ValueError, match="no group 'east'"):
        group_difference(report, "east", "south", "ece")
