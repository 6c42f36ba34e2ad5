"""Files that release 0.1.0 wrote, in format 1, open whole and take more batches."""

from pathlib import Path

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close

SAVED = Path(__file__).with_name("saved")


def test_the_first_class_as_positive_keeps_its_decisions_costs_and_bins(backend):
    """It holds the labels 1, 1, 1, 0, 0 and the scores .9, .8, .3, .6, .1, cut at 0.3; a missed 1 cost 5."""
    evaluator = gl.Evaluator.load(SAVED / "format-1-first-positive.npz")
    assert dict(evaluator.result()) == close({"accuracy": 0.8, "recall": 0.5, "classifcost": 0.2, "ece": 0.34})
    assert evaluator.result().pr_curve.average_precision == close(5 / 6)
    evaluator.update([1, 1], [0.3, 0.2])
    report = evaluator.result()
    assert (report["accuracy"], report["classifcost"]) == close((5 / 7, 6 / 7))


def test_groups_keep_their_classes_and_the_totals_fit_the_old_memory_limit(backend, tmp_path):
    evaluator = gl.Evaluator.load(SAVED / "format-1-wide-groups.npz")
    evaluator.update([9], np.zeros((1, 1025)), by=["b"])
    evaluator.save(tmp_path / "again")
    for own in (evaluator, gl.Evaluator.load(tmp_path / "again")):
        assert own.result().groups["b"].per_class["support"][9] == 2

    newer = gl.Evaluator("perplexity", kind="logits")
    newer.update([3], np.zeros((1, 1025)), by=["b"])
    for merged in (newer.merge(evaluator), gl.Evaluator("perplexity", kind="logits").merge(evaluator).merge(newer)):
        assert merged.result().groups["b"]["perplexity"] == pytest.approx(1025, rel=1e-6)
    assert newer.result().per_class["support"][[3, 7, 9]].tolist() == [1, 2, 2]


def test_multilabel_top1_accuracy_is_renamed_to_what_it_counted(backend):
    report = gl.Evaluator.load(SAVED / "format-1-multilabel.npz").result()
    assert dict(report) == close({"accuracy": 5 / 6, "subset_accuracy": 0.5})
