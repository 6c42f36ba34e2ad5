"""The `names` option."""

import numpy as np
import pytest

import gpuloss as gl

Y = np.array([0, 1, 2, 2, 1])
SCORES = np.array([[3.0, 1, 0], [0, 2, 1], [0, 2, 1], [0, 1, 2], [1, 3, 0]])
PETS = ("cat", "dog", "fish")


@pytest.mark.parametrize("names", [list(PETS), {2: "fish", 0: "cat", 1: "dog"}, {"2": "fish", "0": "cat", "1": "dog"}])
def test_names_change_what_is_shown_and_no_value(names):
    report = gl.evaluate(Y, SCORES, kind="logits", names=names)
    assert dict(report) == dict(gl.evaluate(Y, SCORES, kind="logits"))
    assert report.classes == gl.confusion(Y, SCORES, names=names).classes == PETS
    for positive in ("fish", 2):
        curve = gl.roc_curve(Y, SCORES, kind="decision", positive=positive, names=names)
        assert (curve.positive, curve.auc) == ("fish", gl.roc_curve(Y, SCORES, kind="decision", positive=2).auc)


def test_names_follow_the_labels_and_not_the_columns():
    found = gl.confusion([7, 3, 3], [7, 7, 3], kind="labels", classes=[7, 3], names={3: "cat", 7: "dog"})
    assert (found.classes, found.matrix.tolist()) == (("dog", "cat"), [[1, 0], [1, 1]])
    assert gl.evaluate([-1, 1], [-2.0, 1.0], "recall", kind="logits", names={1: "yes", -1: "no"}).positive == "yes"


def test_a_name_that_two_classes_share_gets_their_labels():
    assert gl.confusion(Y, SCORES, names=["crane", "dog", "crane"]).classes == ("crane (0)", "dog", "crane (2)")


def test_a_comparison_names_its_positive_class():
    result = gl.compare(Y % 2, {"a": Y % 2, "b": Y // 2}, "recall", kind="labels", names=["no", "yes"], positive="no")
    assert "recall: of class 'no'" in str(result)
    assert result.values["b"].estimate == pytest.approx(1 / 3)


def test_a_stream_saves_its_names(tmp_path):
    evaluator = gl.Evaluator("recall", kind="labels", classes=range(3), names=dict(enumerate(PETS)))
    evaluator.update([0, 1], [0, 1])
    evaluator.save(tmp_path / "state")
    loaded = gl.Evaluator.load(tmp_path / "state")
    loaded.update([2, 2], [2, 0])
    assert loaded.result().classes == PETS
    assert loaded.result().per_class["recall"].tolist() == [1, 1, 0.5]
    other = gl.Evaluator("recall", kind="labels", classes=range(3), names=PETS[::-1])
    other.update([0], [0])
    with pytest.raises(ValueError, match="differ in names"):
        loaded.merge(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": PETS[:2]}, "names has 2 entries"),
        ({"names": dict(enumerate(PETS, 1))}, "names has the label 3"),
        ({"names": {"cat": 0, "dog": 1, "fish": 2}}, "as id2label does"),
        ({"names": "abc"}, "must list a name"),
        ({"names": PETS, "classes": dict(enumerate("abc"))}, "have names already"),
    ],
)
def test_names_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gl.evaluate(Y, SCORES, kind="logits", **options)
