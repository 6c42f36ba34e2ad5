"""Following an error's advice gives the right value, and advice that would give a wrong one is not offered."""

import re

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
Y = np.array([0, 1, 2, 1])
ONE = np.array([0.1, 0.8, 0.9, 0.3])
MULTI = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]])
OPTION = re.compile(r"""\b(\w+)=(\[.*?\]|range\(.*?\)|float\("nan"\)|"\w+"|'.*?'|-?[\d.]*\d|True|None)""")


def accuracy(y, scores, **options):
    return gl.evaluate(y, scores, "accuracy", **{"kind": "probabilities"} | options)["accuracy"]


def refusal(y, scores, **options):
    with pytest.raises(ValueError, match=r"\w") as caught:
        accuracy(y, scores, **options)
    return str(caught.value)


def advised(message):
    """The options that a message spells out, in its order."""
    return [{name: eval(value)} for name, value in OPTION.findall(message)]


@pytest.mark.parametrize(
    ("y", "scores", "options", "expected"),
    [
        (Y + 1, P, {}, 0.75),
        ([1, 2, 1, 3], P[[0, 1, 0, 2]], {}, 1),
        (Y * 10 + 10, P, {}, 0.75),
        (Y - 1, P, {}, 0.75),
        ([1, 2, 2, 2], ONE, {}, 0.75),
        ([0, 255, 255, 255], ONE, {}, 0.75),
        ([0, 1, -100, 1], P, {}, 2 / 3),
        ([0, 1, 255, 1], P, {}, 2 / 3),
        ([0, 255, -100, 1], P, {"ignore": -100}, 0.5),
        ([0, 1, -1, 1], ONE, {}, 2 / 3),
        ([0, 1, np.nan, 1], ONE, {}, 2 / 3),
        ([0, 1, None, 1], P, {}, 2 / 3),
        ([1, 0, "NA", 1], ONE[[1, 0, 2, 3]], {}, 2 / 3),
        (["a", "b", "", "b"], P, {"classes": list("abc")}, 2 / 3),
        (["ham", "spam", "spam", "spam"], ONE, {}, 0.75),
        (["1", "0", "1", "1"], ONE[[1, 0, 2, 3]], {}, 0.75),
        (Y, P.T, {}, 0.75),
        (np.where(P == 0.2, -100, MULTI), P, {"multilabel": True}, 29 / 36),
        ([[0, 1], [1, 1]], ONE.reshape(2, 1, 2), {}, 0.75),
        (Y, [0, 1, 2, 0], {"classes": range(3)}, 0.75),
    ],
)
def test_the_first_option_offered_gives_the_right_value(backend, y, scores, options, expected):
    message = refusal(y, scores, **options)
    assert accuracy(y, scores, **options | advised(message)[0]) == close(expected)


def test_log_probabilities_are_logits(backend):
    for kind in ("probabilities", "log_probabilities"):
        with pytest.raises(ValueError, match=r"""log-probabilities pass kind="logits"|mean 'logits'"""):
            gl.loss(Y, np.log(P), "log_loss", kind=kind)
    assert gl.loss(Y, np.log(P), "log_loss", kind="logits") == close(-np.log(P[range(4), Y]).mean())


@pytest.mark.parametrize(
    ("y", "scores", "options", "cause"),
    [
        ([0, 0.7, 1, 0.2], ONE, {}, "soft labels"),
        ([0, 0.7, 1, 0.2], ONE, {"classes": [0, 1]}, "soft labels"),
        (P, P, {"multilabel": True}, "soft labels"),
        (ONE, [0, 1, 1, 1], {}, "true labels first"),
        (P, MULTI, {"multilabel": True}, "true labels first"),
        (P, Y, {}, "true labels come first"),
        (ONE, ["a", "b", "b", "b"], {}, "true labels come first"),
        ([0, 28486, 2, 1], P, {}, "shard of a vocabulary"),
        ([70, 28486, 70, 9], np.ones((4, 8)) / 8, {}, "shard of a vocabulary"),
        (Y, ONE, {}, "a column of scores for each class"),
        (Y, P, {"classes": list("abc")}, "mapping from each index"),
        (["a", "B", "c", "b"], P, {"classes": list("abc")}, "Write it as 'b'"),
        (2 * MULTI - 1, P, {"multilabel": True}, "y == 1"),
        (255 * MULTI, P, {"multilabel": True}, "y == 255"),
        ([0, 1, 1, 1], ONE, {"kind": "labels"}, 'kind="probabilities"'),
        ([-1, 1, 1, 1], [0, 1, 1, 0], {"kind": "labels"}, "the same way"),
        (Y, P, {"kind": "labels"}, 'leave kind="labels" out'),
        (Y, P, {"multilabel": True}, "leave multilabel out"),
        (MULTI, np.stack([1 - P.T, P.T], axis=-1), {"multilabel": True}, r"\[:, :, 1\]\.T"),
    ],
)
def test_the_cause_is_named_and_no_label_is_to_be_ignored(backend, y, scores, options, cause):
    message = refusal(y, scores, **options)
    assert re.search(cause, message)
    assert "ignore=" not in message


def test_names_are_offered_in_no_order_of_their_own():
    assert not advised(refusal(["dog", "cat", "bird", "cat"], P))


def test_a_stream_is_not_told_to_ignore_a_class(backend):
    def streamed(y, scores, **options):
        evaluator = gl.Evaluator("accuracy", kind="probabilities", **options)
        evaluator.update(np.array(y), scores)
        return evaluator.result()["accuracy"]

    with pytest.raises(ValueError, match=r"classes=[\[(]-1, 1") as caught:
        streamed([-1, 1, 1, 1], ONE)
    assert not any("ignore" in option for option in advised(str(caught.value)))
    assert streamed([-1, 1, 1, 1], ONE, classes=[-1, 1]) == 0.75
