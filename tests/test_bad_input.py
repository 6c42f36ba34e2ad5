"""Each error names the argument, the first offending row or value, and the remedy."""

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import sample

Y, S = [0, 1, 2], np.eye(3)


@pytest.mark.parametrize(("k", "order"), [(1, "C"), (4, "C"), (70, "C"), (70, "F"), (9001, "C")])
@pytest.mark.parametrize("label", [-100, -2, 9001, 2**40, -(2**63)])
def test_no_label_is_read_out_of_bounds(backend, k, order, label):
    y, scores = sample(np.random.default_rng(0), 40, k)
    y[[17, 33]] = label
    with pytest.raises(ValueError, match=rf"y has the label {label} at row 17\..*ignore={label}"):
        gl.evaluate(y, np.array(scores, order=order), ["log_loss", "accuracy"], kind="logits")


@pytest.mark.parametrize("label", [0.5, np.nan, np.inf, 1e30])
def test_float_labels_must_be_whole(backend, label):
    with pytest.raises(ValueError, match=r"y has the label .* at row 1"):
        gl.loss([0, label, 2], S, "hinge")


@pytest.mark.parametrize(("k", "order"), [(4, "C"), (71, "C"), (71, "F"), (9001, "C")])
@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
def test_bad_scores_are_found_in_any_column(backend, k, order, metric):
    y, clean = sample(np.random.default_rng(0), 40, k)
    for value, text in [(np.nan, "NaN"), (-np.nan, "NaN"), (np.inf, r"\+inf")]:
        for column in (0, k // 2, k - 1):
            scores = np.array(clean, order=order)
            scores[[21, 39], column] = value
            with pytest.raises(ValueError, match=f"scores has {text}.* at row 21"):
                gl.evaluate(y, scores, metric, kind="logits")
    clean[5] = -np.inf
    with pytest.raises(ValueError, match="only -inf, at row 5"):
        gl.evaluate(y, np.array(clean, order=order), metric, kind="logits")


@pytest.mark.parametrize("k", [2, 4, 71])
def test_probabilities_are_checked(backend, k):
    y, p = sample(np.random.default_rng(0), 40, k, "probabilities")
    with pytest.raises(ValueError, match=r"sum to 0\.(5|49).* at row 0.*Normalise"):
        gl.evaluate(y, p / 2, "log_loss", kind="probabilities")
    p[9] = 0
    p[9, :2] = -0.25, 1.25
    with pytest.raises(ValueError, match=r'the value -0.25.* at row 9.*kind="logits"'):
        gl.evaluate(y, p, "log_loss", kind="probabilities")


def test_a_row_of_a_grid_is_named_by_its_index(backend):
    scores = np.zeros((2, 3, 4, 5))
    scores[1, 2, 3, 0] = scores[1, 0, 3, 4] = np.nan
    with pytest.raises(ValueError, match=r"at row \(1, 3, 0\)"):
        gl.evaluate(np.zeros((2, 4, 5), int), scores, class_axis=1)


@pytest.mark.parametrize("weight", [-1.0, np.inf, np.nan])
def test_bad_weights(backend, weight):
    with pytest.raises(ValueError, match=f"weights has {weight} at row 1"):
        gl.loss(Y, S, "hinge", weights=[1, weight, 1])


@pytest.mark.parametrize(
    ("y", "scores", "options", "message"),
    [
        ([-1, 0, 1], [1, 2, 3], {"kind": "decision"}, "label -1 at row 0, and the label 0 occurs too"),
        (Y, [0, 1, 7], {"kind": "labels", "classes": range(3)}, "scores has the label 7 at row 2"),
        (["a", "x"], [1, 2], {"kind": "logits", "classes": ["a", "b"]}, "the label 'x' at row 1"),
        ([1, 2, 3], S, {}, r"Pass classes=\[1, 2, 3\]"),
        ([7, 7, 7], S, {"ignore": 7}, "no rows to evaluate"),
        (Y, S, {"weights": [0, 0, 0]}, "no rows to evaluate"),
        ([0, 0, 0], S, {"prior": [0, 1, 1]}, "prior is zero for every class that occurs"),
        (Y, np.eye(3, dtype=int) * (2**53 + 1), {}, r"an integer beyond 2\*\*53"),
    ],
)
def test_faults_found_by_the_scan(backend, y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        gl.evaluate(y, scores, "accuracy", **options)


@pytest.mark.parametrize(
    ("y", "scores", "options", "message"),
    [
        ([], np.zeros((0, 3)), {}, "no rows"),
        ([0, 1], S, {}, r"y has the shape \(2,\)"),
        (Y, np.zeros((4, 3)), {}, "pass class_axis=0"),
        (S, S, {}, "ambiguous.*argmax.*multilabel=True.*class_axis=None"),
        (np.zeros((2, 2, 2)), np.zeros((2, 2, 2)), {"multilabel": True}, "need class_axis"),
        (Y, [[1], [1, 2], [3]], {}, "scores is not a regular array"),
        (Y, S * 1j, {}, "real numbers"),
        (["fraud", "legit"], [1, 2], {"kind": "logits"}, r"classes=\['fraud', 'legit'\]"),
        (Y, S, {"classes": ["a", "b"]}, "2 names, but the scores have 3"),
        (Y, S, {"classes": ["a", "a", "b"]}, "'a' more than once"),
        (Y, S, {"kind": "logit"}, "Did you mean 'logits'"),
        (Y, S, {"metrics": "log_loss"}, 'never guesses.*kind="logits" or kind="probabilities"'),
        (Y, S, {"metrics": "brier", "kind": "decision"}, "needs probabilities"),
        ([0, 1], [0.2, 0.7], {}, "never guesses"),
        (Y, S, {"metrics": "acuracy"}, "Did you mean 'accuracy'"),
        (Y, S, {"metrics": "cross_entropy"}, "'log_loss' is.*'crossentropy' is"),
        (Y, S, {"metrics": "top4_accuracy"}, "needs more classes"),
        (Y, S, {"prior": [1, -1, 1]}, r"prior\[1\] is -1"),
        (Y, S, {"prior": [1, 1]}, "each of the 3 classes"),
        (Y, S, {"prior": {0: 1, 1: 1}}, "no value for 2"),
        (Y, S, {"cost": np.full((3, 3), np.inf)}, r"cost\[0, 0\] is inf"),
        (Y, S, {"cost": {"fn": 1, "fp": 2}}, "for two classes"),
        (Y, S, {"threshold": 0.5}, "binary or multilabel"),
        (Y, S, {"weights": [1, 2]}, "weights has the shape"),
        (Y, S, {"by": [1, np.nan, 2]}, "by has a missing value at row 1"),
        (Y, S, {"device": "gpu"}, 'device must be "auto"'),
        (Y, np.ma.masked_equal(S, 1), {}, "masked array"),
    ],
)
def test_faults_found_before_the_scan(y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        gl.evaluate(y, scores, **options)


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match=r"no option 'weight'. Did you mean 'weights'"):
        gl.loss(Y, S, "hinge", weight=[1, 1, 1])


@pytest.mark.parametrize("metric", ["hinge", "accuracy"])
def test_a_binary_nan_is_found(backend, metric):
    with pytest.raises(ValueError, match="NaN at row 70"):
        gl.evaluate(np.ones(99), np.where(np.arange(99) == 70, np.nan, 1), metric, kind="decision")
