"""Following the advice of an error about a table, a curve or a report gives the right value."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as sk

import gpuloss as gl

Y = np.array([0, 1, 2, 1])
P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
COST = np.array([[0, 1, 2], [8, 0, 3], [4, 5, 0]])


def cost_of(cost, y=Y, scores=P, **options):
    return gl.loss(y, scores, "classifcost", cost=cost, kind="probabilities", **options)


def test_a_cost_frame_goes_by_its_names_in_any_order():
    numbered, named = pd.DataFrame(COST), pd.DataFrame(COST, list("abc"), list("abc"))
    assert cost_of(COST) == 2
    assert cost_of(numbered.loc[[2, 0, 1], [1, 2, 0]]) == 2
    assert cost_of(numbered.loc[[2, 0, 1], [1, 2, 0]].rename(columns=str)) == 2
    assert cost_of(named[list("cba")], names=list("abc")) == 2
    for unclear in (named[list("cba")], named.loc[list("cba")]):
        with pytest.raises(ValueError, match="put both in the order of the classes, or pass names="):
            cost_of(unclear)
    assert cost_of(named.loc[list("bca"), list("cba")], np.array(list("abc"))[Y], classes=list("abc")) == 2
    assert cost_of({1: {1: 0, -1: 6}, -1: {-1: 0, 1: 1}}, [1, -1], [0.1, 0.1]) == 3


def test_a_cost_frame_without_row_names_must_be_in_order():
    frame = pl.DataFrame(COST, schema=["0", "1", "2"], orient="row")
    with pytest.raises(ValueError, match=r"in the order \['0', '1', '2'\]"):
        cost_of(frame.reverse().select("2", "1", "0"))
    assert cost_of(frame) == 2


def test_false_negatives_among_three_classes_need_a_matrix():
    with pytest.raises(ValueError, match=r"pass a 3x3 cost\[true, predicted\]"):
        cost_of({"fn": 8, "fp": 1})
    assert cost_of(COST) == COST[Y, P.argmax(axis=1)].mean()


def test_from_three_classes_to_the_recall_of_one_at_a_threshold():
    options = {"kind": "probabilities"}
    with pytest.raises(ValueError, match="call confusion with positive= and threshold="):
        gl.evaluate(Y, P, "recall", threshold=0.25, **options)
    with pytest.raises(ValueError, match="pass positive= to confusion"):
        gl.confusion(Y, P, **options).recall("binary")
    with pytest.raises(ValueError, match="needs threshold="):
        gl.confusion(Y, P, positive=1, **options)
    found = gl.confusion(Y, P, positive=1, threshold=0.25, **options)
    assert found.matrix.tolist() == sk.confusion_matrix(Y == 1, P[:, 1] >= 0.25).tolist()
    assert (found.classes, found.recall("binary")) == (("not 1", 1), 1)


def test_a_curve_of_three_classes_needs_one_named():
    with pytest.raises(ValueError, match="name it with positive="):
        gl.roc_curve(Y, P, kind="probabilities")
    assert gl.roc_curve(Y, P, kind="probabilities", positive=1).auc == sk.roc_auc_score(Y == 1, P[:, 1])


def test_what_a_report_lacks_can_be_asked_for():
    report = gl.evaluate(Y, P, "accuracy")
    with pytest.raises(KeyError, match="ask for it with metrics="):
        report["mcc"]
    with pytest.raises(AttributeError, match="add 'confusion' to metrics="):
        _ = report.confusion
    report = gl.evaluate(Y, P, ["mcc", "confusion"])
    with pytest.raises(KeyError, match=r"read it as report\.confusion"):
        report["confusion"]
    assert report["mcc"] == report.confusion.mcc == pytest.approx(sk.matthews_corrcoef(Y, P.argmax(axis=1)))


def test_hard_labels_are_not_advised_to_pose_as_probabilities():
    with pytest.raises(ValueError, match="get such scores from the model"):
        gl.evaluate(Y, P.argmax(axis=1), "log_loss", kind="labels")
    assert gl.evaluate(Y, P, "log_loss", kind="probabilities")["log_loss"] == pytest.approx(sk.log_loss(Y, P))


def test_scikit_learns_multiclass_hinge_comes_from_the_margin():
    y, scores = [0], [[2.0, 3.0, 0.0]]
    assert gl.loss(y, scores, "hinge") == 0
    assert np.maximum(0, 1 - gl.margin(y, scores)).mean() == sk.hinge_loss(y, scores, labels=[0, 1, 2]) == 2
