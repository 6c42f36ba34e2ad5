"""Docstrings, signatures, and the suggestions for names from other libraries."""

import inspect
import re

import pytest

import gpuloss as gl
from gpuloss._evaluation.plan import BINNED, RANKED, VIEWS
from gpuloss._metrics import NAMES


def test_the_help_of_evaluate_lists_every_metric():
    words = set(re.findall(r"\w+", gl.evaluate.__doc__))
    assert {*NAMES, *RANKED, *BINNED, *VIEWS} - words == set()


CALLS = [getattr(module, name) for module in (gl, gl.stats) for name in module.__all__]
CALLS = [call for call in CALLS if inspect.isfunction(call)] + [gl.Classifier, gl.Evaluator.__init__, gl.Loss]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_a_docstring_explains_each_parameter(call):
    entries = re.findall(r"^ *\**([\w, ]+?)(?: : .*)?$", call.__doc__, re.MULTILINE)
    explained = {name for entry in entries for name in entry.split(", ")}
    assert inspect.signature(call).parameters.keys() - explained <= {"self"}


def test_a_call_refuses_the_shared_options_that_it_lacks():
    assert "cost" not in inspect.signature(gl.roc_auc).parameters
    with pytest.raises(TypeError, match=r"roc_auc\(\) has no option 'cost'\.$"):
        gl.roc_auc([0, 1], [0, 1], cost=[[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("sensitivity", "recall"),
        ("TPR", "recall"),
        ("ppv", "precision"),
        ("auroc", "roc_auc"),
        ("AUC", "roc_auc"),
        ("roc_auc_score", "roc_auc"),
        ("auprc", "average_precision"),
        ("dice", "f1"),
        ("F1-score", "f1"),
        ("jaccard", "iou"),
        ("matthews_corrcoef", "mcc"),
        ("cohen_kappa_score", "kappa"),
        ("neg_log_loss", "log_loss"),
        ("neg_brier_score", "brier"),
        ("confusion_matrix", "confusion"),
        ("percision", "precision"),
    ],
)
def test_another_librarys_name_for_a_metric_leads_to_ours(theirs, ours):
    with pytest.raises(ValueError, match=f"Did you mean '{ours}'"):
        gl.evaluate([0, 1], [0.2, 0.9], theirs, kind="probabilities")


@pytest.mark.parametrize("name", ["fpr", "mse", "r2", "informedness"])
def test_a_metric_that_is_not_here_gets_no_suggestion(name):
    with pytest.raises(ValueError, match=rf"'{name}'\. The choices"):
        gl.evaluate([0, 1], [0.2, 0.9], name, kind="probabilities")


def test_other_names_for_kinds_and_options():
    with pytest.raises(ValueError, match="Did you mean 'logits'"):
        gl.evaluate([0], [[-0.1, -2.4, -5.0]], kind="log_probabilities")
    for theirs, ours in {"pos_label": "positive", "sample_weight": "weights", "ignore_index": "ignore"}.items():
        with pytest.raises(TypeError, match=f"Did you mean '{ours}'"):
            gl.evaluate([0, 1], [0.2, 0.9], **{theirs: 0})
