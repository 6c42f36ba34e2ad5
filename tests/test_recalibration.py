"""The calibration slope and intercept."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import gpuloss as gl

NAMES = ["calibration_slope", "calibration_intercept"]
RNG = np.random.default_rng(0)
LOGITS, WEIGHTS = RNG.normal(size=400) * 2, RNG.random(400)
Y = (RNG.random(400) < expit(0.6 * LOGITS - 1)).astype(int)


def test_reference_values(backend):
    y, p = [1, 1, 0, 1, 0, 1, 0, 0, 1, 0], [0.95, 0.9, 0.85, 0.7, 0.7, 0.6, 0.55, 0.4, 0.35, 0.2]
    report = gl.evaluate(y, p, NAMES, kind="probabilities")
    assert list(report.values()) == pytest.approx([0.6697843498, -0.6501905334], abs=1e-9)
    certain = gl.evaluate([*y, 0, 1, 9], [*p, 0, 1, 0], NAMES, kind="probabilities", ignore=9, positive=0)
    assert list(certain.values()) == pytest.approx([0.6697843498, 0.6501905334], abs=1e-9)


def test_a_saved_stream_of_groups_under_a_prior_agrees_with_scikit_learn(backend, tmp_path):
    evaluator, by = gl.Evaluator(NAMES, kind="logits", prior=[0.9, 0.1], groups=2), np.arange(400) % 2
    evaluator.update(Y[:100], LOGITS[:100], WEIGHTS[:100], by[:100])
    evaluator.save(tmp_path / "state")
    evaluator = gl.Evaluator.load(tmp_path / "state")
    evaluator.update(Y[100:], LOGITS[100:], WEIGHTS[100:], by[100:])
    slope, intercept = evaluator.result().groups[1].values()
    y, x = Y[1::2], LOGITS[1::2]
    weights = gl.normalize_weights(y, weights=WEIGHTS[1::2], prior=[0.9, 0.1])
    fitted = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x[:, None], y, weights)
    assert slope == pytest.approx(fitted.coef_[0, 0])
    assert weights @ (y - expit(intercept + x)) == pytest.approx(0, abs=1e-12)


def test_intervals_have_the_sandwich_errors_of_statsmodels(fast):
    report = gl.evaluate(Y, LOGITS, NAMES, kind="logits", confidence_level=0.95, n_resamples=2000, rng=0)
    errors = [(found.high - found.low) / 2 / 1.96 for found in report.intervals.values()]
    assert errors == pytest.approx([0.08323, 0.15458], rel=0.06)


def test_saturated_logits_are_fitted():
    report = gl.evaluate(Y, 1e4 * LOGITS, NAMES, kind="logits")
    assert 1e4 * report[NAMES[0]] == pytest.approx(gl.evaluate(Y, LOGITS, NAMES, kind="logits")[NAMES[0]])
    assert expit(report[NAMES[1]] + 1e4 * LOGITS).sum() == pytest.approx(Y.sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("y", "p", "why"),
    [
        ([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.9], "do not overlap"),
        ([0, 1, 0, 1], [0.1, 0.0, 0.5, 0.4], "the probability 0"),
        ([1, 1], [0.1, 0.9], "both classes"),
    ],
)
def test_a_slope_that_does_not_exist_is_explained(y, p, why):
    report = gl.evaluate(y, p, NAMES[0], kind="probabilities", confidence_level=0.95)
    assert np.isnan(report[NAMES[0]]) and why in report.notes[0]


def test_neither_a_higher_nor_a_lower_slope_is_called_better():
    result = gl.compare(Y, {"a": LOGITS, "b": LOGITS / 3}, NAMES[0], kind="logits", rng=0)
    assert result.pairs["a", "b"].significant and "better" not in repr(result)
    with pytest.raises(ValueError, match="cannot rank models"):
        gl.scorer(NAMES[0])
    with pytest.raises(ValueError, match="is for two classes"):
        gl.evaluate([0, 1, 2], np.eye(3), NAMES, kind="probabilities")


@pytest.mark.parametrize("prior", [None, "uniform"])
def test_all_groups_at_once_equal_each_alone(backend, rng, prior):
    """Among them are groups of one class, separated ones, and one with a certain mistake."""
    names, by = ["calibration_slope", "calibration_intercept"], np.repeat(np.arange(40), np.arange(2, 42))
    logits = 3 * rng.normal(size=by.size)
    y, weights = rng.random(by.size) < 1 / (1 + np.exp(-logits)), rng.random(by.size)
    logits[-1], y[-1] = -np.inf, True
    groups = gl.evaluate(y, logits, names, by, kind="logits", weights=weights, prior=prior).groups
    for group, found in groups.items():
        own = by == group
        alone = gl.evaluate(y[own], logits[own], names, kind="logits", weights=weights[own], prior=prior)
        assert dict(found) == pytest.approx(dict(alone), rel=1e-6, nan_ok=True)
        assert found.notes == alone.notes
    assert len({note.partition(":")[2] for found in groups.values() for note in found.notes}) == 3
