"""What a report says of itself, in text, plain values and HTML."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpuloss as gl

Y = np.array([1, 1, 1, 0, 0])
P = np.array([0.9, 0.8, 0.3, 0.6, 0.1])


def lines(result):
    return [" ".join(line.split()) for line in repr(result).splitlines()]


def test_a_report_says_which_class_is_positive_and_what_is_in_force():
    options = {"kind": "probabilities", "classes": ["sick", "well"], "positive": "sick", "threshold": 0.7}
    options |= {"weights": np.ones(5), "prior": [1, 3], "cost": {"fn": 5, "fp": 1}}
    report = gl.evaluate(np.array(["sick", "well"])[Y], P, ["recall", "classifcost"], **options)
    settings = "threshold: positive if score <= 0.7; weighted rows; prior [0.25, 0.75]; cost fn 5, fp 1"
    assert lines(report)[1:] == [
        f"positive class 'sick'; {settings}",
        "recall 1.0000 of class 'sick'",
        "classifcost 0.2500",
    ]
    assert f"positive class &#x27;sick&#x27;; {settings.replace('<', '&lt;')}" in report.to_html()
    expected = {"positive": "sick", "threshold": 0.7, "comparison": "<=", "weighted": True, "given_prior": [0.25, 0.75]}
    expected |= {"cost": {"fn": 5, "fp": 1}, "averages": {"recall": "positive", "classifcost": "rows"}}
    assert expected.items() <= json.loads(json.dumps(report.to_dict(), allow_nan=False)).items()


@pytest.mark.parametrize(
    ("scores", "options", "rule"),
    [
        (P, {"kind": "probabilities"}, "> 0.5"),
        (P, {"kind": "logits", "positive": 0}, "<= 0"),
        (P, {"threshold": 0.25}, ">= 0.25"),
        (np.stack([1 - P, P], 1), {"kind": "probabilities", "positive": 0, "threshold": 0.25}, ">= 0.25"),
    ],
)
def test_the_printed_threshold_is_in_the_callers_units(scores, options, rule):
    assert lines(gl.evaluate(Y, scores, "accuracy", **options))[1].endswith(f"positive if score {rule}")
    assert lines(gl.confusion(Y, scores, **options))[1].endswith(f"positive if score {rule}")


def test_among_many_classes_a_report_says_what_is_averaged_and_what_is_one_class():
    report = gl.evaluate([0, 1, 2], np.eye(3), ["accuracy", "f1", "roc_auc", "break_even"], kind="logits", positive=2)
    assert lines(report)[1:] == [
        "positive in the curves: 2",
        "accuracy 1.0000",
        "f1 1.0000 macro average",
        "roc_auc 1.0000 macro average",
        "break_even 1.0000 of class 2",
    ]
    multilabel = gl.evaluate(np.eye(2), np.eye(2), ["f1", "subset_accuracy"], kind="probabilities", multilabel=True)
    assert multilabel.to_dict()["averages"] == {"f1": "macro", "subset_accuracy": "rows"}


@pytest.mark.parametrize(("low", "high"), [(1, 2), (0, 255)])
def test_classes_that_never_occur_are_not_shown(backend, low, high):
    y, predicted = np.where(Y, high, low), np.where(P > 0.5, high, low)
    report = gl.evaluate(y, predicted, ["f1", "confusion"], kind="labels")
    assert lines(report)[0].startswith("5 rows, 2 classes")
    assert lines(report)[1] == "f1 0.5833 macro average"
    assert lines(report.confusion)[1:] == [f"true \\ predicted {low} {high}", f"{low} 1 1", f"{high} 1 2"]
    ax = report.confusion.plot(Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == [str(low), str(high)]
    assert report.to_html().split("Classes, worst first")[1].count("<tr>") == 1 + 2


def test_a_printed_confusion_follows_weights_and_a_prior():
    y, predicted = [0, 0, 3, 3, 3], [0, 4, 3, 0, 0]
    found = gl.confusion(y, predicted, kind="labels", weights=[1, 2, 3, 4, 5], prior=[1, 0, 0, 1, 0])
    printed = [[float(cell) for cell in line.split()[1:]] for line in lines(found)[3:]]
    assert printed == pytest.approx(found.matrix[np.ix_([0, 3, 4], [0, 3, 4])])


def test_a_page_on_ten_thousand_classes_builds_no_dense_matrix():
    y = np.arange(20_000) % 10_000
    report = gl.evaluate(y, np.where(y == 17, 6400, y), ["accuracy", "confusion"], kind="labels")
    tracemalloc.start()
    try:
        report.to_html()
        ax = report.confusion.plot(Figure().subplots())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000**2  # less than a byte for each cell
    assert "1. 17 as 6400: 100.0%" in [text.get_text() for text in ax.texts]


def test_names_that_read_alike_are_kept_apart_or_refused():
    by = np.array([1, "1", 1, "1", 1], dtype=object)
    report = gl.evaluate(Y, P, "accuracy", by, kind="probabilities")
    assert (report.groups[1].rows, report.groups["1"].rows) == (3, 2)
    with pytest.raises(ValueError, match="1 and '1' would be one key"):
        report.to_dict()
    assert gl.evaluate(by, P, "accuracy", kind="probabilities", classes=[1, "1"]).to_dict()["classes"] == [1, "1"]


def test_a_group_of_very_many_classes_prints_without_them():
    y, logits, by = [3, 1500, 7], np.zeros((3, 2000)), ["a", "a", "b"]
    report = gl.evaluate(y, logits, "perplexity", by, kind="logits", confidence_level=0.9)
    for group in (report.groups["a"], pickle.loads(pickle.dumps(report)).groups["a"]):
        assert lines(group)[0].startswith("2 rows, 2,000 classes")
        assert (group.to_dict()["metrics"], group.to_dict()["per_class"]) == (pytest.approx({"perplexity": 2000}), {})
        assert "2000.0000" in group.to_html()
        for name in ("per_class", "per_class_intervals", "prior"):
            with pytest.raises(AttributeError, match='add one such as "recall"'):
                getattr(group, name)
    assert "Groups; the worst by perplexity" in report.to_html()
    assert report.per_class["support"][1500] == 1
    advised = gl.evaluate(y, logits, ["perplexity", "recall"], by, kind="logits")
    assert advised.groups["a"].per_class["perplexity"][1500] == pytest.approx(2000)


def test_a_page_sorts_by_a_loss_of_ones_own():
    chance = gl.Loss("<chance>", lambda xp, row: row.p, higher_is_better=True)
    page = gl.evaluate(Y, P, chance, ["good", "good", "poor", "poor", "good"], kind="probabilities").to_html()
    assert "the worst by &lt;chance&gt; is poor" in page


def test_a_large_confusion_prints_its_commonest_mistakes():
    y = np.arange(90) % 30
    found = gl.confusion(y, np.where(y == 7, 9, np.where(np.arange(90) == 2, 5, y)), kind="labels")
    assert lines(found)[1:] == ["the commonest mistakes", "true predicted count", "7 9 3", "2 5 1"]
    truth = np.eye(30)
    found = gl.confusion(truth, np.where(np.arange(30) == 25, 1, truth), kind="labels", multilabel=True)
    assert lines(found)[1:4] == ["the labels with the most mistakes", "label TN FP FN TP", "25 0 29 0 1"]
