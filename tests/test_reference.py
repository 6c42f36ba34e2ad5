"""Published values, and inputs on which other libraries have gone wrong."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.datasets import load_iris

import gpuloss as gl

from .support.oracle import BF16, close


@pytest.fixture(scope="module")
def iris():
    """Gaussian naive Bayes posteriors, with MATLAB's unbiased variances."""
    X, y = load_iris(return_X_y=True)
    densities = [norm.logpdf(X, X[y == c].mean(0), X[y == c].std(0, ddof=1)).sum(1) for c in range(3)]
    return y, softmax(np.stack(densities, 1), axis=1)


MATLAB = {
    "mincost": 0.04,
    "classiferror": 0.04,
    "classifcost": 0.04,
    "binodeviance": 0.149545751140664,
    "exponential": 0.395395632839880,
    "hinge": 0.052784701267562,
    "logit": 0.331045591275855,
    "quadratic": 0.033005648597277,
}


@pytest.mark.parametrize("name", MATLAB)
def test_iris_loss_equals_matlab(backend, iris, name):
    assert gl.loss(*iris, name, kind="probabilities") == close(MATLAB[name])


def test_iris_edge_equals_matlab(backend, iris):
    assert gl.edge(*iris) == close(0.894430597464877)


def test_iris_with_weights_and_a_prior_equals_matlab(backend, iris):
    options = {"weights": np.arange(1, 151), "prior": "uniform", "kind": "probabilities"}
    assert gl.loss(*iris, "mincost", **options) == close(0.037013271417641)
    assert gl.edge(*iris, **options) == close(0.898902916457462)


def test_iris_log_losses_follow_the_formula(backend, iris):
    assert round(gl.loss(*iris, "crossentropy", kind="probabilities"), 10) == 0.0367801050
    assert round(gl.loss(*iris, "log_loss", kind="probabilities"), 10) == 0.1103403150


def test_large_counts_do_not_overflow(backend):
    counts = [300_000, 100_000, 100_000, 300_000]
    y, predicted = (np.repeat(np.array(v, np.int8), counts) for v in ([0, 0, 1, 1], [0, 1, 0, 1]))
    result = gl.confusion(y, predicted, kind="labels")
    assert result.matrix.dtype == np.int64
    assert result.matrix.ravel().tolist() == counts
    assert (result.mcc, result.kappa) == close((0.5, 0.5))


def test_narrow_labels_do_not_wrap(backend):
    matrix = gl.confusion(np.uint8([19]), np.uint8([18]), kind="labels", classes=range(20)).matrix
    assert np.argwhere(matrix).tolist() == [[19, 18]]
    assert matrix.sum() == 1


def test_saturated_logits_keep_their_loss(backend):
    assert gl.loss([1, 0], np.float32([-200, -200]), "log_loss", kind="logits") == 100


def test_rounded_probabilities_are_accepted(backend):
    thirds = np.full((3, 3), 1 / 3).astype(BF16)
    assert gl.loss([0, 1, 2], thirds, "log_loss", kind="probabilities") == close(-np.log(float(thirds[0, 0])), BF16)


def test_absent_classes_leave_the_macro_average(backend):
    assert gl.evaluate([0, 0, 1, 1], [0, 1, 1, 1], kind="labels", classes=range(5))["f1"] == close(11 / 15)


def test_the_ignored_class_leaves_the_macro_average(backend):
    report = gl.evaluate([0, 1, 1, 2, 2], [1, 1, 0, 2, 2], kind="labels", ignore=0)
    assert (report["accuracy"], report["recall"], report.rows) == (0.75, 0.75, 4)


def test_the_lowest_class_wins_ties(backend):
    report = gl.evaluate([0, 1, 2, 3], np.zeros((4, 4)), ["top1_accuracy", "top2_accuracy"])
    assert list(report.values()) == [0.25, 0.5]


def test_classes_keep_their_given_order(backend):
    p = [[0.75, 0.25], [0.5, 0.5], [0.125, 0.875]]
    value = gl.loss(["up", "up", "down"], p, "log_loss", kind="probabilities", classes=["up", "down"])
    assert round(value, 10) == 0.3714535485


def test_the_last_bin_holds_one(backend):
    assert gl.calibration([1, 0], [0.875, 1], bins=4, kind="probabilities").ece == 7 / 16


@pytest.mark.parametrize("prior", ["empirical", "uniform"])
def test_a_million_classes_take_linear_memory(backend, prior):
    gl.evaluate([1], [1], kind="labels")  # imports are not the job's memory
    tracemalloc.start()
    report = gl.evaluate([7, 999_999], [7, 0], kind="labels", classes=range(10**6), prior=prior)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report["accuracy"], report["precision"]) == close((0.5, 1 / 3))
    assert peak < 200 * 10**6
