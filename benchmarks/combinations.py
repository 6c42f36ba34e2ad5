"""Every metric with every option and through every entry point, as a ratio to its plain form."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import gpuloss as gl
from gpuloss._cli.main import main
from gpuloss.torch import Metric

from .harness import at_most, check

SHAPES = {  # rows and scores in a row; nothing was tuned on them
    "binary": (1_000_003, 1),
    "23 classes": (200_003, 23),
    "3,001 classes": (3_001, 3_001),
    "43 labels": (50_021, 43),
}
FOCAL = gl.Loss("focal", lambda xp, row: (1 - row.p) ** 2 * row.log_loss)
COUNTS = "accuracy balanced_accuracy precision recall specificity npv iou f1 f2 f1_weighted mcc kappa"
CASES = [  # the shape, a title, the metrics, and what else they take
    ("binary", "counts", COUNTS),
    ("binary", "losses", "log_loss brier hinge logit exponential quadratic binodeviance edge entropy"),
    ("binary", "costs by row", "classifcost mincost", "cost"),
    ("binary", "AUC, AP", "roc_auc average_precision"),
    ("binary", "from curves", "break_even expected_cost equal_error_rate"),
    ("binary", "curves", "roc_curve pr_curve decision_curve"),
    ("binary", "calibration", "ece calibration quantile_calibration"),
    ("binary", "recalibration", "calibration_slope calibration_intercept"),
    ("23 classes", "counts", f"{COUNTS} top3_accuracy kappa_quadratic confusion"),
    ("23 classes", "temperature", "log_loss brier ece top_label_ece multiclass_hinge", "temperature"),
    ("23 classes", "own Loss", [FOCAL]),
    ("23 classes", "cost matrix", "classifcost mincost", "cost"),
    ("23 classes", "AUC, AP", "roc_auc average_precision"),
    ("23 classes", "risk", "aurc risk_curve"),
    ("23 classes", "reference", "kl reverse_kl agreement flips log_loss_change kl_p99", "reference"),
    ("3,001 classes", "report", None),
    ("3,001 classes", "perplexity", "perplexity top5_accuracy"),
    ("3,001 classes", "Head", "perplexity accuracy", "head"),
    ("43 labels", "counts, losses", "accuracy balanced_accuracy precision recall f1 log_loss brier ece"),
    ("43 labels", "whole rows", "subset_accuracy f1_samples precision_at_5"),
    ("43 labels", "AUC, AP", "roc_auc average_precision"),
]
BATCHES = 4
LEVEL = {"confidence_level": 0.95, "rng": 0}


def arguments_of(b, shape, metrics, extra=None, factor=1):
    """Those of the plain call of `evaluate`."""
    n, k = SHAPES[shape]
    n, k = (211, min(k, 43)) if b.rehearsal else (n * factor, k)
    given = {"metrics": metrics.split() if isinstance(metrics, str) else metrics, "kind": "logits"}
    if shape.endswith("labels"):
        y, scores = (a.view(n, k) for a in b.classes(n * k, 1))
        given["multilabel"] = True
    else:
        y, scores = b.classes(n, k)
    if extra == "cost":
        given["cost"] = {"fn": torch.rand_like(scores) * 9, "fp": 1} if k == 1 else np.abs(np.c_[:k] - np.r_[:k])
    elif extra == "temperature":
        given["temperature"] = 1.3
    elif extra == "reference":
        given["reference"] = scores + 0.1 * torch.randn_like(scores)
    elif extra == "head":
        scores = gl.Head(scores[:, :96].contiguous(), scores[:k, :96].contiguous() / 9)
    return given | {"y": y, "scores": scores}


def _evaluate(given, **more):
    """A report's groups are read into a frame, because they are made on demand."""
    report = gl.evaluate(**given, **more)
    return report.to_frame() if "by" in more else report


def _batches(given):
    """The settings of a stream, and each batch's arrays."""
    settings, n = dict(given), len(given["y"])
    arrays = {name: settings.pop(name) for name in ("y", "scores", "reference") if name in given}
    if isinstance(given.get("cost"), dict):
        arrays["cost"] = settings.pop("cost")

    def part(array, rows):
        if isinstance(array, gl.Head):
            return gl.Head(array.hidden[rows], array.layer)
        return array | {"fn": array["fn"][rows]} if isinstance(array, dict) else array[rows]

    parts = [slice(i * n // BATCHES, (i + 1) * n // BATCHES) for i in range(BATCHES)]
    return settings, [{name: part(array, rows) for name, array in arrays.items()} for rows in parts]


def _through_evaluator(settings, batches):
    evaluator = gl.Evaluator(**settings)
    for batch in batches:
        evaluator.update(**batch)
    return evaluator.result()


def _through_metric(settings, batches):
    metric = Metric(**settings)
    for batch in map(dict, batches):
        metric.update(batch.pop("scores"), batch.pop("y"), **batch)
    return metric.compute()


def _command(given, folder):
    """The same call as a command in this process, on .npy files; or None where those cannot say it."""
    if FOCAL in (given["metrics"] or ()) or isinstance(given["scores"], gl.Head) or isinstance(given.get("cost"), dict):
        return None
    words = {}
    for name, value in given.items():
        if hasattr(value, "shape"):
            np.save(path := Path(folder, f"{name}.npy"), torch.as_tensor(value).cpu().numpy())
            words[name] = str(path)
        elif value is not None:
            words[name] = ",".join(value) if isinstance(value, list) else value
    line = ["evaluate", words.pop("scores"), words.pop("y")]
    line += [f"--{name}" if word is True else f"--{name}={word}" for name, word in words.items()]

    def run():
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(line) == 0

    return run


def variants(b, given, folder):
    """Each form's name, the most that it should take as a multiple of the plain call, and the call."""
    n = len(given["y"])
    few, many = (torch.randint(count, (n,), device=b.device) for count in (7, min(n // 10, 10_007)))
    with_ = partial(partial, _evaluate, given)
    yield "weights", 3, with_(weights=torch.rand(n, device=b.device))
    if "subset_accuracy" not in (given["metrics"] or ()):  # whole rows have no prior
        yield "prior", 3, with_(prior="uniform")
    yield "worst", 3, with_(worst=10)
    yield "7 groups", 5, with_(by=few)
    yield "2 groupings", 10, with_(by={"few": few, "other": many % 5})
    yield "many groups", 30, with_(by=many)
    yield "intervals", 30, with_(**LEVEL)
    yield "clusters", 30, with_(clusters=torch.arange(n, device=b.device) // 30, **LEVEL)
    yield "all", 100, with_(by=few, clusters=many, weights=torch.rand(n, device=b.device), **LEVEL)
    yield "Evaluator", 3, partial(_through_evaluator, *_batches(given))
    yield "Metric", 3, partial(_through_metric, *_batches(given))
    if not b.gpu and (command := _command(given, folder)):
        yield "command", 10, command


def combinations(b):
    for shape, title, *case in CASES:
        given, ratios = arguments_of(b, shape, *case), []
        streamed = _through_evaluator(*_batches(given))
        for name, value in _evaluate(given).items():
            check(streamed[name], value, 1e-5)
        plain = b.time(partial(_evaluate, given), seconds=0.05)
        with tempfile.TemporaryDirectory() as folder:
            for name, most, call in variants(b, given, folder):
                ratios.append(at_most(name, b.time(call, warm=True, seconds=0.05) / plain, most))
        given = arguments_of(b, shape, *case, factor=10)
        ratios.append(at_most("10 x the rows", b.time(partial(_evaluate, given), warm=True, seconds=0.05) / plain, 15))
        b.record(f"{shape}: {title}", plain, *ratios)


JOBS = [combinations]
