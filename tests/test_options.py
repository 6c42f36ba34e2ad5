"""Groups, multilabel input, thresholds, prior shift, callables and the other options."""

import json
import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import gpuloss as gl

from .support import oracle
from .support.oracle import close, sample


@pytest.mark.parametrize("prior", [None, [1, 2, 3, 4, 5, 6]])
def test_groups_equal_separate_calls(backend, rng, prior):
    y, scores = sample(rng, 500, 6, dtype=float)
    sites = rng.choice(["north", "south", "east"], 500)
    report = gl.evaluate(y, scores, by=sites, kind="logits", prior=prior)
    assert list(report.groups) == ["east", "north", "south"]
    for site, part in [*report.groups.items(), (None, report)]:
        rows = sites == site if site else slice(None)
        expected = oracle.metrics(y[rows], scores[rows], "logits", prior=prior)
        assert dict(part) == close({name: expected[name] for name in part})
        assert part.per_class["recall"] == close(sk.recall_score(y[rows], scores[rows].argmax(1), average=None))


def test_weights_and_groups_broadcast_from_the_leading_axes(backend, rng):
    y, scores = sample(rng, 120, 4, dtype=float)
    weights, by = rng.random(6), np.array([10, 10, -3, 7, 7, 7])
    report = gl.evaluate(y.reshape(6, 20), scores.reshape(6, 20, 4), "log_loss", by, weights=weights, kind="logits")
    expected = oracle.metrics(y[60:], scores[60:], "logits", weights.repeat(20)[60:])
    assert report.groups[7]["log_loss"] == close(expected["log_loss"])


@pytest.mark.parametrize("average", [None, "macro", "micro", "weighted"])
def test_confusion_agrees_with_scikit_learn(backend, rng, average):
    y, predicted, weights = rng.integers(5, size=300), rng.integers(4, size=300), rng.random(300)
    result = gl.confusion(y, predicted, kind="labels", weights=weights)
    options = {"sample_weight": weights, "average": average, "zero_division": np.nan if average is None else 0}
    assert result.matrix == close(sk.confusion_matrix(y, predicted, sample_weight=weights))
    assert result.precision(average) == close(sk.precision_score(y, predicted, **options))
    assert result.recall(average) == close(sk.recall_score(y, predicted, **options))
    assert result.f_score(0.5, average) == close(sk.fbeta_score(y, predicted, beta=0.5, **options))
    assert result.iou(average) == close(sk.jaccard_score(y, predicted, sample_weight=weights, average=average))
    assert result.error == close(1 - result.accuracy)


def test_multilabel_is_the_mean_of_binary_problems(backend, rng):
    y, scores = (a.reshape(100, 7) for a in sample(rng, 700, 1, dtype=float))
    weights = rng.random(100)
    names = ["accuracy", "f1", "precision", "log_loss", "brier", "ece", "hinge", "mcc"]
    report = gl.evaluate(y, scores, [*names, "subset_accuracy"], kind="logits", multilabel=True, weights=weights)
    each = [oracle.metrics(y[:, j], scores[:, j], "logits", weights) for j in range(7)]
    for name in names:
        assert report[name] == close(np.mean([label[name] for label in each]))
        assert report.per_class[name] == close([label[name] for label in each])
    assert report["subset_accuracy"] == close(sk.accuracy_score(y, scores > 0, sample_weight=weights))


def test_multilabel_images_with_thresholds_and_ignored_cells(backend, rng):
    y, scores = (a.reshape(4, 3, 5, 6) for a in sample(rng, 360, 1))
    y[rng.random(y.shape) < 0.2] = 255
    cuts = np.array([-0.5, 0, 0.7])
    result = gl.confusion(y, scores, multilabel=True, class_axis=1, threshold=cuts, ignore=255)
    for j in range(3):
        kept = y[:, j] != 255
        assert result.matrix[j].tolist() == sk.confusion_matrix(y[:, j][kept], scores[:, j][kept] >= cuts[j]).tolist()


def test_the_default_cut_is_strict_and_a_given_one_is_not(backend):
    assert gl.predict([0.0, -0.0, 1e-300], kind="logits").tolist() == [0, 0, 1]
    assert gl.predict([0.5], kind="probabilities").tolist() == [0]
    assert gl.predict([0.5], threshold=0.5).tolist() == [1]
    assert gl.predict(np.float32([0.7]), threshold=0.7).tolist() == [0]  # float32(0.7) is below 0.7


@pytest.mark.parametrize("kind", ["logits", "probabilities"])
@pytest.mark.parametrize("k", [1, 4])
def test_score_prior_applies_bayes_rule(backend, rng, kind, k):
    y, scores = sample(rng, 200, k, kind, float)
    trained, wanted = rng.random((2, max(k, 2)))
    moved = softmax(oracle.columns(scores, kind)[1] + np.log(wanted / trained), axis=1)
    report = gl.evaluate(y, scores, ["log_loss", "accuracy"], kind=kind, prior=wanted, score_prior=trained)
    expected = oracle.metrics(y, moved, "probabilities", prior=wanted)
    assert dict(report) == close({name: expected[name] for name in report})


def test_a_callable_gets_matlabs_four_arguments(backend, rng):
    y, scores = sample(rng, 50, 3, dtype=float)
    y[:5] = -100
    options = {"weights": rng.random(50), "prior": "uniform", "ignore": -100}

    def hinge(C, S, W, cost):
        assert (C.dtype, cost.tolist()) == (bool, (1 - np.eye(3)).tolist())
        return W @ np.maximum(0, 1 - S[C])

    assert gl.loss(y, scores, hinge, **options) == close(gl.loss(y, scores, "hinge", **options))


def test_ignored_rows_are_not_read(backend):
    scores = np.array([[0, 1, 2], [np.nan] * 3, [np.inf] * 3])
    terms = gl.loss([2, np.nan, 9], scores, "hinge", "none", ignore=[np.nan, 9])
    assert terms.tolist() == [0, 0, 0]
    assert gl.evaluate([2, np.nan, 9], scores, kind="logits", ignore=[np.nan, 9]).rows == 1


def test_an_impossible_row_is_infinite_unless_it_has_no_weight(backend):
    y, p = [0, 1, 2], [[0, 1, 0], [0, 1, 0], [0, 0, 1.0]]
    assert gl.loss(y, p, "log_loss", kind="probabilities") == np.inf
    assert gl.loss(y, p, "log_loss", kind="probabilities", weights=[0, 1, 1]) == 0
    assert gl.loss(y, p, "log_loss", kind="probabilities", prior=[0, 1, 1]) == 0


def test_one_binary_score_may_be_infinite(backend):
    report = gl.evaluate([1, 0], [np.inf, -np.inf], ["log_loss", "brier", "accuracy", "ece"], kind="logits")
    assert list(report.values()) == [0, 0, 1, 0]


def test_exponential_loss_is_computed_in_float64(backend):
    assert gl.loss([1], np.float32([-100]), "exponential", kind="decision") == close(np.exp(100.0))
    for f in (np.linspace(-349, 349, 99), np.linspace(-700, 700, 99)):
        assert gl.loss(np.ones(99), f, "exponential", "none", kind="decision") == pytest.approx(np.exp(-f), 1e-12, 0)


def test_signed_labels_and_binary_margins(backend):
    assert gl.margin([-1, 1], [0.5, 2], kind="decision").tolist() == [-1, 4]
    assert gl.margin([0, 1], [0.25, 0.25], kind="probabilities").tolist() == [0.5, -0.5]


def test_predict_minimises_expected_cost(backend, rng):
    _, scores = sample(rng, 200, 4, dtype=float)
    cost = rng.random((4, 4))
    names = np.array(list("wxyz"))
    found = gl.predict(scores, kind="logits", cost=cost, classes=names)
    assert found.tolist() == names[(softmax(scores, axis=1) @ cost).argmin(1)].tolist()


def test_cost_changes_neither_accuracy_nor_confusion(backend):
    y, p, cost = [1, 0, 1], [0.2, 0.1, 0.9], {"fn": 500, "fp": 5}
    report = gl.evaluate(y, p, ["accuracy", "classifcost", "mincost", "confusion"], kind="probabilities", cost=cost)
    assert list(report.values()) == close([2 / 3, 500 / 3, 5 / 3])
    assert report.confusion.matrix.tolist() == [[1, 0], [1, 1]]


def test_weights_are_normalised_within_classes(backend):
    found = gl.normalize_weights(
        list("aabb"), classes=["a", "b", "c"], weights=[1, 3, 0, 2], prior={"a": 1, "b": 3, "c": 4}
    )
    assert found == close([1 / 16, 3 / 16, 0, 3 / 4])


def test_calibration_bins(backend):
    result = gl.calibration([0, 1, 1, 1], [0.125, 0.25, 0.375, 1], bins=4, kind="probabilities")
    assert result.confidence == close([0.125, 0.3125, np.nan, 1])
    assert result.accuracy == close([0, 1, np.nan, 1])
    assert (result.weight.tolist(), result.mce) == ([0.25, 0.5, 0, 0.25], 0.6875)


def test_perplexity_is_the_exponential_of_log_loss(backend, rng):
    report = gl.evaluate(*sample(rng, 50, 9, dtype=float), ["perplexity", "log_loss"], kind="logits")
    assert report["perplexity"] == close(np.exp(report["log_loss"]))


def test_undefined_values_are_nan_with_a_note(backend):
    report = gl.evaluate([0, 1], [-1, -1], ["precision", "mcc"], kind="decision")
    assert np.isnan(list(report.values())).all()
    assert report.notes[0] == "precision is undefined: no prediction is positive"
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["metrics"] == {"precision": None, "mcc": None}


def test_the_default_report_follows_the_kind(rng):
    y, scores = sample(rng, 50, 6)
    counted = ["accuracy", "top5_accuracy", "balanced_accuracy", "precision", "recall", "f1"]
    assert list(gl.evaluate(y, scores, kind="decision")) == counted
    with_cost = gl.evaluate(y, scores, kind="logits", cost=np.ones((6, 6)))
    assert list(with_cost) == [*counted, "log_loss", "brier", "ece", "classifcost", "mincost"]


def test_a_report_is_read_only_and_pickles(backend, rng):
    report = gl.evaluate(*sample(rng, 50, 3), by=np.arange(50) % 2, kind="logits")
    with pytest.raises(TypeError):
        report["accuracy"] = 1
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


def test_names_cannot_drive_a_terminal():
    printed = str(gl.confusion(["\x1b[2J", "b"], ["b", "b"], kind="labels", classes=["\x1b[2J", "b"]))
    assert "\x1b" not in printed
    assert r"\x1b[2J" in printed
