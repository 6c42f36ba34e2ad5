"""What a model says of itself counts: a threshold of its own, and a last layer that gives probabilities."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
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
    with pytest.raises(ValueError, match="if each split tunes its own threshold"):
        gl.validate(model, X, Y, metrics="recall", n_splits=3, rng=0)
    assert gl.validate(model, X, Y, metrics="roc_auc", n_splits=3, rng=0).mean["roc_auc"] > 0.8


def test_a_threshold_on_other_scores_than_those_read():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=2, response_method="decision_function").fit(X, Y)
    with pytest.raises(ValueError, match="Choose the kind= that it decides on"):
        gl.scorer("recall")(model, X, Y)
    assert gl.scorer("roc_auc")(model, X, Y) == pytest.approx(roc_auc_score(Y, X))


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
