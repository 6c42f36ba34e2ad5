"""What a model says of itself counts: a threshold of its own, and a last layer that gives probabilities."""

import numpy as np
import pytest
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import gpuloss as gl

Y = np.arange(200) % 2
X = (np.random.default_rng(0).normal(size=200) + 2 * Y - 1)[:, None]
NAMES = np.array(["ill", "well"])[Y]


@pytest.mark.parametrize("positive", ["ill", "well"])
@pytest.mark.parametrize("decides_on", ["ill", "well"])
@pytest.mark.parametrize(("method", "kind"), [("predict_proba", None), ("decision_function", "decision")])
def test_a_fixed_threshold(positive, decides_on, method, kind):
    wrapper = FixedThresholdClassifier(
        LogisticRegression(), threshold=0.9, pos_label=decides_on, response_method=method
    )
    model = make_pipeline(StandardScaler(), wrapper).fit(X, NAMES)
    expected, options = recall_score(NAMES, model.predict(X), pos_label=positive), {"positive": positive, "kind": kind}
    classifier = gl.Classifier(model, X, NAMES, **options)
    assert gl.scorer("recall", **options)(model, X, NAMES) == pytest.approx(expected)
    assert classifier.evaluate()["recall"] == pytest.approx(expected)
    assert classifier.predict(X).tolist() == model.predict(X).tolist()
    held_out = cross_val_predict(model, X, NAMES, cv=(folds := StratifiedKFold(4)))
    found = gl.validate(model, X, NAMES, folds, "recall", **options)
    expected = recall_score(NAMES, held_out, pos_label=positive)
    assert [found.pooled["recall"], found.mean["recall"]] == pytest.approx([expected] * 2)


@pytest.mark.parametrize("positive", [0, 1])
def test_scores_that_equal_the_threshold(positive):
    rows, y = np.repeat([0, 1], 4)[:, None], np.array([0, 0, 0, 1, 0, 1, 1, 1])
    model = FixedThresholdClassifier(DecisionTreeClassifier(), threshold=0.25).fit(rows, y)
    assert gl.scorer("recall", positive=positive)(model, rows, y) == positive


def test_a_tuned_threshold():
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1").fit(X, Y)
    assert gl.scorer("recall")(model, X, Y) == pytest.approx(recall_score(Y, model.predict(X)))
    assert gl.scorer("recall", threshold=0.0)(model, X, Y) == 1
    with pytest.raises(ValueError, match="If each split tunes its own threshold"):
        gl.validate(model, X, Y, metrics="recall", n_splits=3, rng=0)
    assert gl.validate(model, X, Y, metrics="roc_auc", n_splits=3, rng=0).mean["roc_auc"] > 0.8


@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_on_other_scores_than_those_read(positive):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=2, response_method="decision_function").fit(X, Y)
    expected = recall_score(Y, model.predict(X), pos_label=positive)
    assert gl.scorer("recall", positive=positive)(model, X, Y) == pytest.approx(expected)
    assert gl.scorer("roc_auc")(model, X, Y) == pytest.approx(roc_auc_score(Y, X))


def low(threshold=0.1):
    return FixedThresholdClassifier(LogisticRegression(), threshold=threshold)


def test_accuracy_by_a_threshold_needs_no_positive_class():
    model = low().fit(X, NAMES)
    expected = np.mean(model.predict(X) == NAMES)
    assert gl.scorer("accuracy")(model, X, NAMES) == pytest.approx(expected)
    assert gl.Classifier(model, X, NAMES).evaluate()["accuracy"] == pytest.approx(expected)
    assert gl.scorer("accuracy")(FrozenEstimator(model), X, NAMES) == pytest.approx(expected)
    with pytest.raises(ValueError, match="which class is positive"):
        gl.scorer("recall")(model, X, NAMES)


@pytest.mark.parametrize("order", [1, -1])
def test_learners_on_one_split_each_keep_their_threshold(order):
    learners = dict([("plain", LogisticRegression()), ("low", low())][::order])
    result = gl.compare_learners(learners, X, NAMES, "holdout", "accuracy", n_repeats=1, rng=0)
    found = {name: own.estimate for name, own in result.values.items()}
    assert found == pytest.approx({name: own.pooled["accuracy"] for name, own in result.validations.items()})
    assert found["low"] < found["plain"]


def test_a_threshold_for_each_label():
    labels = np.c_[Y, X[:, 0] > 0.5].astype(int)
    model = MultiOutputClassifier(low()).fit(X, labels)
    assert gl.scorer("f1")(model, X, labels) == pytest.approx(f1_score(labels, model.predict(X), average="macro"))


def test_a_cost_decides_wherever_it_is_given():
    model, cost = low(0.9).fit(X, Y), [[0, 1], [10, 0]]
    cheapest = (model.predict_proba(X)[:, 1] > 1 / 11).tolist()
    assert gl.Classifier(model, X, Y, cost=cost).predict(X).tolist() == cheapest
    assert gl.Classifier(model, X, Y).predict(X, cost=cost).tolist() == cheapest
    assert gl.Classifier(model, X, Y, cost=cost).predict(X, cost=None).tolist() == model.predict(X).tolist()


def test_several_sigmoids_decide_but_are_no_probabilities():
    classifier = gl.Classifier(nn.Sequential(nn.Sigmoid()), np.eye(3), [0, 1, 1])
    assert classifier.resub_loss() == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match="log_loss needs probabilities"):
        classifier.resub_loss("log_loss")


def test_logits_that_look_like_probabilities_by_chance():
    assert gl.Classifier(nn.Identity(), np.array([[0.4, 0.6], [3, -2]]), [1, 0]).resub_loss() == 0
    assert gl.Classifier(nn.Identity(), 0.2 + X / 100, Y).resub_loss() == pytest.approx(0.5)


class EndsInAFunction(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, rows):
        return self.module(rows)


@pytest.mark.parametrize(("columns", "last"), [(1, nn.Sigmoid()), (2, nn.Softmax(1))], ids=["sigmoid", "softmax"])
def test_a_module_that_gives_probabilities(columns, last):
    linear = nn.Linear(1, columns, bias=False)
    linear.weight.data = torch.tensor([[-1.0], [2.0]])[-columns:]
    expected = gl.Classifier(linear, X, Y).resub_loss("log_loss")
    module = nn.Sequential(linear, last)
    assert gl.Classifier(module, X, Y).resub_loss("log_loss") == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match='pass kind="probabilities"'):
        gl.Classifier(EndsInAFunction(module), X, Y).resub_loss()
    found = gl.Classifier(EndsInAFunction(module), X, Y, kind="probabilities").resub_loss("log_loss")
    assert found == pytest.approx(expected, rel=1e-5)
