"""Averages by suffix and over chosen classes, and the metrics of ordered classes and of whole rows."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.naive_bayes import GaussianNB

import gpuloss as gl

RNG = np.random.default_rng(0)
Y, WEIGHTS, SITE = RNG.integers(4, size=200), RNG.random(200), np.arange(200) % 2
LOGITS = RNG.normal(size=(200, 4)) + np.eye(4)[Y]
TRUTH = RNG.random((200, 4)) < [0.1, 0.3, 0.5, 0.2]
CELLS = np.round(RNG.normal(size=(200, 4)) + TRUTH - 0.5, 1)
RATES = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score, "iou": sk.jaccard_score}
AVERAGES = ("macro", "micro", "weighted")


def test_reference_values(backend):
    names = ["kappa", "kappa_linear", "kappa_quadratic"]
    report = gl.evaluate([0, 1, 2, 2, 3, 3], [0, 2, 2, 1, 3, 0], names, kind="labels")
    assert list(report.values()) == pytest.approx([1 / 3, 8 / 23, 14 / 47])
    y, predicted, names = [0, 0, 0, 1, 2, 2], [0, 1, 1, 1, 2, 0], ["f1_macro", "f1_micro", "f1_weighted"]
    assert list(gl.evaluate(y, predicted, names, kind="labels").values()) == pytest.approx([47 / 90, 1 / 2, 91 / 180])
    assert gl.evaluate(y, predicted, names, kind="labels", average_over=[1, 2])["f1_micro"] == pytest.approx(4 / 7)
    report = gl.evaluate([0], [[2.0, 3.0, 0.0]], ["hinge", "multiclass_hinge"], kind="decision")
    assert dict(report) == {"hinge": 0, "multiclass_hinge": 2}


@pytest.mark.parametrize("chosen", [None, [3, 1]])
def test_classes_agree_with_scikit_learn_in_groups_under_a_prior(backend, chosen):
    names = [f"{rate}_{average}" for rate in RATES for average in AVERAGES]
    names += ["f1", "balanced_accuracy", "kappa_linear", "kappa_quadratic", "multiclass_hinge"]
    report = gl.evaluate(Y, LOGITS, names, SITE, weights=WEIGHTS, prior="uniform", average_over=chosen).groups[1]
    y, scores, predicted = Y[1::2], LOGITS[1::2], LOGITS[1::2].argmax(axis=1)
    weights = WEIGHTS[1::2] / np.bincount(y, WEIGHTS[1::2])[y]
    expected = {
        f"{rate}_{average}": score(y, predicted, labels=chosen, average=average, sample_weight=weights)
        for rate, score in RATES.items()
        for average in AVERAGES
    }
    expected |= {"f1": expected["f1_macro"], "balanced_accuracy": expected["recall_macro"]}
    for power in ("linear", "quadratic"):
        expected[f"kappa_{power}"] = sk.cohen_kappa_score(y, predicted, weights=power, sample_weight=weights)
    expected["multiclass_hinge"] = sk.hinge_loss(y, scores, sample_weight=weights)
    assert dict(report) == pytest.approx(expected)


@pytest.mark.parametrize("chosen", [None, [3, 1]])
def test_labels_agree_with_scikit_learn_in_a_saved_stream(backend, chosen, tmp_path):
    averages = AVERAGES if chosen else (*AVERAGES, "samples")
    options = {"labels": chosen, "sample_weight": WEIGHTS, "zero_division": 0}
    expected = {
        f"{rate}_{average}": score(TRUTH, CELLS > 0, average=average, **options)
        for rate, score in RATES.items()
        for average in averages
    }
    expected["f1"] = expected["f1_macro"]
    evaluator = gl.Evaluator(list(expected), kind="logits", multilabel=True, average_over=chosen)
    evaluator.update(TRUTH[:50], CELLS[:50], WEIGHTS[:50])
    evaluator.save(tmp_path / "state")
    evaluator = gl.Evaluator.load(tmp_path / "state")
    evaluator.update(TRUTH[50:], CELLS[50:], WEIGHTS[50:])
    assert dict(evaluator.result()) == pytest.approx(expected)


def test_precision_and_recall_at_k_give_ties_to_the_lowest_index(backend):
    found = np.take_along_axis(TRUTH, np.argsort(-CELLS, axis=1, stable=True)[:, :2], axis=1).sum(axis=1)
    report = gl.evaluate(TRUTH, CELLS, ["precision_at_2", "recall_at_2"], SITE, multilabel=True, weights=WEIGHTS)
    for name, values in zip(report, (found / 2, found / np.maximum(TRUTH.sum(axis=1), 1)), strict=True):
        assert report.groups[0][name] == pytest.approx(np.average(values[::2], weights=WEIGHTS[::2]))


def test_two_classes(backend):
    y, p = TRUTH[:, 1], RNG.random(200)
    names = ["npv", "f1_macro", "kappa_quadratic", "ece", "top_label_ece"]
    report = gl.evaluate(y, p, names, kind="probabilities", positive=0, weights=WEIGHTS)
    three = gl.evaluate(y, np.c_[1 - p, p, 0 * p], "top_label_ece", kind="probabilities", weights=WEIGHTS)
    assert report["top_label_ece"] == pytest.approx(three["top_label_ece"]) != report["ece"]
    assert report["npv"] == pytest.approx(sk.precision_score(y, p > 0.5, sample_weight=WEIGHTS))
    assert report["f1_macro"] == pytest.approx(sk.f1_score(y, p > 0.5, average="macro", sample_weight=WEIGHTS))
    assert report["kappa_quadratic"] == pytest.approx(sk.cohen_kappa_score(y, p > 0.5, sample_weight=WEIGHTS))


def test_a_class_that_never_occurs_has_no_false_alarm_and_enters_no_average():
    report = gl.evaluate([0, 1, 1], [0, 1, 0], ["specificity", "npv"], kind="labels", classes=range(3))
    assert report.per_class["specificity"].tolist() == [0.5, 1, 1] and dict(report) == {
        "specificity": 0.75,
        "npv": 0.75,
    }


@pytest.mark.parametrize("chosen", [None, [2, 6]])
def test_replicates_are_those_of_the_estimate(fast, chosen):
    """In clusters that are all alike, each resample has the sample's own values."""
    y, predicted = np.tile(2 * Y[:40], 3), np.tile(2 * LOGITS[:40].argmax(axis=1), 3)
    options = {"clusters": np.arange(120) // 40, "n_resamples": 4, "rng": 0}
    for name in ["f1_micro", "f1_weighted"] if chosen else ["kappa_linear", "kappa_quadratic"]:
        found = gl.stats.bootstrap(y, predicted, name, kind="labels", average_over=chosen, **options)
        assert found.replicates == pytest.approx(found.estimate)
    truth, cells = np.tile(TRUTH[:40], (3, 1)), np.tile(CELLS[:40], (3, 1))
    for name in ["f1_micro"] if chosen else ["f1_samples", "recall_at_2"]:
        own = {"kind": "logits", "multilabel": True, "average_over": chosen and [1, 3]}
        found = gl.stats.bootstrap(truth, cells, name, **own, **options)
        assert found.replicates == pytest.approx(found.estimate)


def test_intervals_allow_for_mistakes_that_the_sample_lacks():
    names = ["accuracy", "f1_macro", "f1_micro", "precision_weighted", "npv", "kappa_quadratic"]
    report = gl.evaluate(Y, Y, names, kind="labels", confidence_level=0.95, n_resamples=20, average_over=[1, 2])
    assert all(0.9 < found.low < 0.995 and found.high == 1 for found in report.intervals.values())
    assert list(report.intervals) == names and "averages over" in repr(report)
    assert report.to_dict()["averages"]["f1_micro"] == "micro"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("accuracy", {"average_over": [1]}, "no metric here is one"),
        ("f1", {"average_over": [7]}, "average_over names 7"),
        ("f1", {"average_over": []}, "average_over is empty"),
        ("f1_samples", {}, "needs multilabel=True"),
        ("precision_at_2", {"kind": "logits"}, "needs multilabel=True"),
        ("accuracy_macro", {}, "unknown name"),
    ],
)
def test_what_has_no_meaning_is_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        gl.evaluate(Y, LOGITS, name, **options)


def test_sorting_never_orders_named_classes():
    grades = ["none", "low", "mid", "high"]
    y = np.array(grades)[Y]
    for call in (
        lambda **given: gl.evaluate(y, np.array(grades)[LOGITS.argmax(axis=1)], "kappa_linear", kind="labels", **given),
        lambda **given: gl.validate(GaussianNB(), LOGITS, y, metrics="kappa_linear", **given).pooled,
        lambda **given: gl.fit(GaussianNB(), LOGITS, y, **given).evaluate(metrics="kappa_linear"),
    ):
        with pytest.raises(ValueError, match="pass classes="):
            call()
        assert call(classes=grades)["kappa_linear"] > 0.2


@pytest.mark.parametrize("multilabel", [False, True])
def test_areas_agree_with_scikit_learn(backend, multilabel):
    scores = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
    y, truth = (TRUTH, TRUTH) if multilabel else (Y, np.eye(4)[Y])
    areas = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
    for chosen, averages in ((None, AVERAGES), ([1, 3], ("macro", "weighted"))):
        own = (slice(1, None, 2), chosen or slice(None))
        expected = {
            f"{area}_{average}": score(truth[own], scores[own], average=average, sample_weight=WEIGHTS[1::2])
            for area, score in areas.items()
            for average in averages
        }
        options = {"kind": "probabilities", "multilabel": multilabel, "average_over": chosen, "weights": WEIGHTS}
        assert dict(gl.evaluate(y, scores, list(expected), SITE, **options).groups[1]) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "chosen"), [("roc_auc_micro", None), ("average_precision_weighted", [1, 3])])
def test_replicates_of_areas_are_those_of_the_estimate(fast, name, chosen):
    rows = np.arange(120) % 40
    options = {"kind": "logits", "average_over": chosen, "clusters": np.arange(120) // 40, "n_resamples": 4}
    found = gl.stats.bootstrap(Y[rows], LOGITS[rows], name, **options)
    assert found.replicates == pytest.approx(found.estimate)
    interval = gl.evaluate(Y[rows], LOGITS[rows], name, confidence_level=0.95, **options).intervals[name]
    assert interval.low < found.estimate == interval.estimate < interval.high
