"""Areas by group, where one sort serves all the groups."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import gpuloss as gl


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
def test_areas_by_group_against_scikit_learn(use, dtype, weighted):
    use("loops")
    rng, n = np.random.default_rng(0), 10_000
    y, by = rng.choice([-1, 0, 1, 1], n), rng.integers(0, 12, n)
    scores = (rng.normal(size=n) + y).round(2).astype(dtype)  # with ties within groups and between them, and -0.0
    weights = rng.integers(0, 4, n) * 10.0 ** (9 * by) if weighted else np.ones(n)
    y[by == 11] = 1
    options = {"weights": weights if weighted else None, "ignore": -1}
    report = gl.evaluate(y, scores, ["roc_auc", "average_precision"], by, **options)
    for group in range(11):
        own = (by == group) & (y >= 0)
        for name, oracle in {"roc_auc": roc_auc_score, "average_precision": average_precision_score}.items():
            expected = oracle(y[own], scores[own], sample_weight=weights[own])
            assert report.groups[group][name] == pytest.approx(expected, rel=1e-12)
    assert np.isnan(report.groups[11]["roc_auc"])


@pytest.mark.parametrize("options", [{}, {"average_over": [0, 2]}, {"average_over": [0, 2], "multilabel": True}])
def test_the_frame_has_the_values_of_each_report(options):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, (60, 3)) if "multilabel" in options else rng.integers(0, 3, 60)
    by = {"a": rng.integers(0, 12, 60), "b": rng.integers(0, 2, 60)}
    report = gl.evaluate(y, rng.normal(size=(60, 3)), "roc_auc", by, kind="logits", **options)
    found = report.to_frame()["value"][1:]
    assert not report._groups.made
    np.testing.assert_allclose(found, [group["roc_auc"] for group in report.groups.values()])
