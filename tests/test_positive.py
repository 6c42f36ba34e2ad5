"""A report has one positive class. The oracle is the same data, written so that this class is the second."""

import math

import numpy as np
import pytest

import gpuloss as gl

Y = [1, 1, 1, 0, 0]
P = np.array([0.9, 0.8, 0.3, 0.6, 0.1])
COLUMNS = np.stack([1 - P, P], axis=1)
METRICS = [
    *["accuracy", "precision", "recall", "specificity", "f1", "f2", "iou", "mcc", "classifcost", "mincost", "brier"],
    *["roc_auc", "average_precision", "binned_roc_auc", "binned_average_precision", "break_even", "expected_cost"],
]
GOALS = [{"cost": {"fn": 5, "fp": 1}}, {"f_beta": 2}, {"max_fpr": 0.1}, {"min_precision": 0.7}]
SHAPES = [(1, "probabilities"), (1, "logits"), (2, "probabilities"), (2, "logits")]


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-12)


def both_ways(rng, columns, kind, n=200):
    """Labels, scores with many ties, and the scores of the same model with its classes swapped."""
    y = rng.integers(2, size=n)
    p = (np.clip(np.round(rng.normal(12 + 7 * y, 6)), 0, 31) + 0.5) / 32
    second, first = (p, 1 - p) if kind == "probabilities" else (8 * p - 4, 4 - 8 * p)
    if columns == 1:
        return y, second, first
    return y, np.stack([first, second], axis=1), np.stack([second, first], axis=1)


def test_the_positive_class_governs_the_whole_report(backend):
    report = gl.evaluate(Y, COLUMNS, ["precision", "average_precision", "pr_curve"], kind="probabilities", positive=0)
    assert dict(report) == close({"precision": 0.5, "average_precision": 5 / 6})
    assert report.pr_curve.average_precision == close(5 / 6)
    assert gl.evaluate(Y, P, kind="probabilities", positive=0)["precision"] == 0.5
    assert gl.average_precision(Y, P, positive=0) == close(5 / 6)
    assert gl.roc_auc(Y, P, positive=0) == close(gl.roc_auc(Y, P))


@pytest.mark.parametrize(("columns", "kind"), SHAPES)
@pytest.mark.parametrize("prior", [None, {"sick": 0.1, "well": 0.9}], ids=["empirical", "rare"])
def test_naming_the_first_class_is_like_swapping_the_classes(backend, rng, columns, kind, prior):
    y, scores, swapped = both_ways(rng, columns, kind)
    labels, weights, by = np.array(["sick", "well"])[y], rng.random(len(y)), rng.integers(3, size=len(y))
    options = {"kind": kind, "cost": {"fn": 7, "fp": 2}, "prior": prior}
    expected = gl.evaluate(labels, swapped, METRICS, by, classes=["well", "sick"], weights=weights, **options)
    options |= {"classes": ["sick", "well"], "positive": "sick"}
    halves = [gl.Evaluator(METRICS, **options) for _ in range(2)]
    for evaluator, rows in zip(halves, (slice(80), slice(80, None)), strict=True):
        evaluator.update(labels[rows], scores[rows], weights[rows], by[rows])
    for found in (
        gl.evaluate(labels, scores, METRICS, by, weights=weights, **options),
        gl.Evaluator.merge(*halves).result(),
    ):
        assert dict(found) == close(dict(expected))
        assert found.per_class["recall"] == close(expected.per_class["recall"][::-1])
        for group in range(3):
            assert dict(found.groups[group]) == close(dict(expected.groups[group]))


def test_large_groups_follow_the_positive_class(fast, rng):
    y, by = rng.integers(2, size=400_000), rng.integers(4, size=400_000)
    p = ((y + 2 * rng.random(len(y))) / 3).astype(np.float32)
    report = gl.evaluate(y, p, ["roc_auc", "average_precision"], by, kind="probabilities", positive=0)
    for name, group in report.groups.items():
        swapped = 1 - y[by == name], -p[by == name]
        assert list(group.values()) == close([gl.roc_auc(*swapped), gl.average_precision(*swapped)])


def test_predicted_names_have_no_positive_class_until_one_is_named(backend):
    y, predicted = ["sick", "sick", "well"], ["sick", "well", "well"]
    assert "recall" not in gl.evaluate(y, predicted, kind="labels")
    with pytest.raises(ValueError, match="pass positive='sick' or positive='well'"):
        gl.evaluate(y, predicted, "recall", kind="labels")
    assert gl.evaluate(y, predicted, "recall", kind="labels", positive="sick")["recall"] == 0.5
    assert gl.confusion(y, predicted, kind="labels", positive="sick").matrix.tolist() == [[1, 0], [1, 1]]


def test_losses_and_predictions_follow_the_positive_class(backend):
    options = {"kind": "probabilities", "positive": 0}
    assert gl.loss([0, 1], [0.9, 0.9], "classifcost", cost={"fn": 8, "fp": 1}, **options) == 4
    assert gl.predict([0.8, 0.95], cost={"fn": 8, "fp": 1}, **options).tolist() == [0, 1]
    assert gl.predict([0.8, 0.95], threshold=0.8, **options).tolist() == [0, 1]


def test_sixteen_bit_streams_follow_the_positive_class(backend):
    evaluator = gl.Evaluator(["average_precision", "roc_curve"], positive=0)
    evaluator.update(Y, P.astype(np.float16))
    report = evaluator.result()
    assert report["average_precision"] == close(5 / 6)
    assert report.roc_curve.thresholds.tolist() == [-math.inf, *sorted(P.astype(np.float16).tolist())]


@pytest.mark.parametrize("kind", ["probabilities", "logits", None])
def test_thresholds_of_one_score_stay_in_its_units(backend, kind):
    options = {"kind": kind, "classes": ["sick", "well"], "positive": "sick"}
    labels = np.array(["sick", "well"])[Y]
    assert gl.roc_curve(labels, P, **options).thresholds.tolist() == [-math.inf, 0.1, 0.3, 0.6, 0.8, 0.9]
    point = gl.pr_curve(labels, P, **options).operating_point(f_beta=1)
    assert (point.threshold, point.comparison, point.recall) == (0.6, "<=", 1)
    found = gl.confusion(labels, P, threshold=point.threshold, **options)
    assert (found.classes, found.matrix.tolist()) == (("well", "sick"), [[2, 1], [0, 2]])
    assert found.precision("binary") == found.precision()[1] == close(2 / 3)


def test_thresholds_of_two_columns_are_in_the_units_of_the_positive_one(backend):
    options = {"kind": "probabilities", "positive": 0}
    assert gl.pr_curve(Y, COLUMNS, **options).thresholds == close([0.9, 0.7, 0.4, 0.2, 0.1])
    rows = [[0.9, 0.1], [0.7, 0.3], [0.3, 0.7], [0.1, 0.9]]
    for called, (threshold, _) in enumerate(rows, 1):
        assert gl.evaluate([0] * 4, rows, "recall", threshold=threshold, **options)["recall"] == called / 4


@pytest.mark.parametrize("goal", GOALS, ids=str)
@pytest.mark.parametrize(("columns", "kind"), SHAPES)
def test_an_operating_point_of_the_first_class_comes_back_in_a_report(backend, rng, columns, kind, goal):
    y, scores, swapped = both_ways(rng, columns, kind)
    options = {"kind": kind, "positive": 0, "prior": [0.3, 0.7]}
    point = gl.roc_curve(y, scores, **options).operating_point(**goal)
    assert point.value == close(gl.roc_curve(1 - y, swapped, kind=kind, prior=[0.7, 0.3]).operating_point(**goal).value)
    report = gl.evaluate(y, scores, ["recall", "specificity", "precision"], threshold=point.threshold, **options)
    assert list(report.values()) == close([point.tpr, 1 - point.fpr, point.precision])


def test_saturated_probabilities_keep_their_order_and_give_only_rules_that_can_be_followed(backend):
    p = np.array([1e-40, 1e-30, 1e-20, 0.5])
    y, columns, options = [0, 0, 1, 1], np.stack([1 - p, p], axis=1), {"kind": "probabilities", "positive": 0}
    assert gl.roc_auc(y, p, **options) == gl.roc_auc(y, columns, **options) == 1
    point = gl.roc_curve(y, columns, **options).operating_point(f_beta=1)
    found = gl.confusion(y, columns, threshold=point.threshold, **options)
    assert (point.threshold, point.precision) == (1, found.precision("binary"))


def test_infinite_thresholds_of_the_first_class(backend):
    y, scores = [0, 1, 0], [-math.inf, 0, math.inf]
    assert gl.confusion(y, scores, positive=0, threshold=-math.inf).recall("binary") == 0.5
    assert gl.confusion(y, scores, positive=0, threshold=math.inf).recall("binary") == 1


def test_a_cost_matrix_and_a_prior_keep_the_order_of_the_classes_on_a_curve(backend, rng):
    y, scores, _ = both_ways(rng, 1, "logits")
    curve = gl.roc_curve(y, scores, positive=0)
    expected = gl.roc_curve(1 - y, -scores, prior=[0.8, 0.2]).operating_point(cost={"fn": 9, "fp": 1})
    found = curve.operating_point(cost=[[0, 9], [1, 0]], prior=[0.2, 0.8])
    assert (found.threshold, found.value) == close((-expected.threshold, expected.value))


def test_calibration_is_of_the_positive_class(backend):
    found = gl.calibration([0, 1, 1, 1], [0.125, 0.125, 0.25, 1], bins=4, kind="probabilities", positive=0)
    assert found.weight.tolist() == [0.25, 0, 0, 0.75]
    assert (found.confidence[3], found.accuracy[3]) == close((2.5 / 3, 1 / 3))


def test_minus_one_and_false_can_be_positive(backend):
    signed = gl.evaluate(2 * np.array(Y) - 1, P - 0.5, "precision", kind="decision", positive=-1)
    flags = gl.evaluate(np.array(Y, bool), P > 0.5, "precision", kind="labels", positive=False)
    assert (signed["precision"], flags["precision"]) == (0.5, 0.5)


@pytest.mark.parametrize(("negative", "positive"), [(1, 2), (2, 1), (0, 255), (255, 0)])
def test_hard_labels_of_any_two_values_can_have_a_positive_class(backend, negative, positive):
    y, predicted = (np.where(flags, positive, negative) for flags in (Y, [1, 0, 0, 0, 0]))
    report = gl.evaluate(y, predicted, ["precision", "recall", "specificity"], kind="labels", positive=positive)
    assert list(report.values()) == close([1, 1 / 3, 1])
    assert gl.confusion(y, predicted, kind="labels", positive=positive).f_score(average="binary") == close(0.5)


def test_among_many_classes_positive_chooses_the_curves_and_the_areas_of_one_call(backend, rng):
    y, scores = rng.integers(3, size=60), rng.normal(size=(60, 3))
    each = gl.average_precision(y, scores, None, kind="logits")
    assert gl.average_precision(y, scores, kind="logits", positive=2) == close(each[2])
    report = gl.evaluate(y, scores, ["average_precision", "pr_curve"], kind="logits", positive=2)
    assert (report["average_precision"], report.pr_curve.average_precision) == close((each.mean(), each[2]))
    with pytest.raises(ValueError, match="read its value in per_class"):
        gl.evaluate(y, scores, "average_precision", kind="logits", positive=2)
    assert gl.evaluate(y, scores, "average_precision", kind="logits").per_class["average_precision"] == close(each)
    with pytest.raises(ValueError, match="leave out average='micro'"):
        gl.roc_auc(y, scores, "micro", kind="logits", positive=2)


def test_evaluators_with_different_positive_classes_do_not_merge():
    evaluators = [gl.Evaluator("recall", kind="probabilities", positive=positive) for positive in (0, 1)]
    for evaluator in evaluators:
        evaluator.update(Y, P)
    with pytest.raises(ValueError, match="differ in positive"):
        gl.Evaluator.merge(*evaluators)


def test_the_top_two_of_two_classes_hold_every_label(backend):
    assert gl.evaluate(Y, COLUMNS, "top2_accuracy", kind="probabilities")["top2_accuracy"] == 1
    assert gl.evaluate(Y, P, "top2_accuracy", kind="logits", weights=P, prior="uniform")["top2_accuracy"] == 1
    with pytest.raises(ValueError, match="NaN at row 1"):
        gl.evaluate([0, 1], [0, math.nan], "top2_accuracy", kind="logits")
