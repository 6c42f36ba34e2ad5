"""Every public call on inputs that nothing was tuned on: small, large, and ten times as large.

Each generator gives a call's name, gpuloss's form of it, and the peers', of which the first gives the same number.
Small calls are held against metric libraries only, for a bare formula in PyTorch checks nothing.
"""

import importlib
from collections import defaultdict
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torchmetrics import classification
from torchmetrics.functional import classification as tm

import gpuloss as gl

from . import peers
from .harness import at_least, at_most, check
from .peers import sklearn, torcheval
from .ranking import binary_peers

K = 37
METRIC_LIBRARIES = ("torchmetrics", "torcheval", "scikit-learn")
UNCHECKED = {"validate_args": False}


def _skewed(b, scores, k, dtype=torch.float32):
    """Nine rows in ten belong to one class."""
    y, logits = b.classes(max(scores // k, 8), k, dtype)
    return torch.where(torch.rand(len(y), device=b.device) < 0.9, 1, y), logits


def _metric(y, scores, name, **options):
    return lambda: gl.evaluate(y, scores, name, **options)[name]


def _margin(y, s):
    return s.gather(1, y[:, None])[:, 0] - s.scatter(1, y[:, None], -torch.inf).amax(1)


def _matrix(y, predicted):
    return torch.bincount(y * K + predicted, minlength=K * K).view(K, K)


def _losses(b, scores):
    y, s = _skewed(b, scores, K, torch.float64)
    others = {"PyTorch": partial(peers.PYTORCH["brier"], y, s)}
    if not b.gpu:
        others["scikit-learn"] = lambda s=s: sklearn("brier_score_loss")(y, s.softmax(1).numpy(), labels=range(K))
    yield "brier, float64", partial(gl.loss, y, s, "brier", kind="logits"), others
    yield "edge, float64", partial(gl.edge, y, s), {"PyTorch": lambda: _margin(y, s).mean()}
    s, by = s.float(), torch.arange(len(y), device=b.device) % 50
    by_row = partial(F.cross_entropy, s, y, reduction="none")
    yield "margin", lambda: gl.margin(y, s)[3], {"PyTorch": lambda: _margin(y, s)[3]}
    yield "predict", lambda: gl.predict(s)[3], {"PyTorch": lambda: s.argmax(1)[3]}
    others = {"PyTorch": lambda: F.cross_entropy(s, y).exp()}
    if len(y) < 10_000:  # it allocates N x N
        others["torcheval"] = lambda: torcheval("perplexity")(s[None], y[None])
    yield "perplexity", _metric(y, s, "perplexity", kind="logits"), others
    others = {"PyTorch": lambda: by_row()[3]}
    yield "log loss by row", lambda: gl.loss(y, s, "log_loss", "none", kind="logits")[3], others
    others = {"PyTorch": lambda: (torch.bincount(by, by_row()) / torch.bincount(by))[3]}
    yield (
        "log loss of 50 groups",
        lambda: gl.evaluate(y, s, "log_loss", by, kind="logits").groups[3]["log_loss"],
        others,
    )


def _fed(metric, *arrays):
    for batch in zip(*[array.chunk(8) for array in arrays], strict=True):
        metric.update(*batch)
    return metric


def _classes(b, scores):
    y, s = _skewed(b, scores, K)
    for name in ("accuracy", "top5_accuracy", "f1"):
        libraries = {"PyTorch": peers.PYTORCH, "torchmetrics": peers.TORCHMETRICS, "torcheval": peers.TORCHEVAL}
        yield name, _metric(y, s, name), {library: partial(own[name], y, s) for library, own in libraries.items()}
    streams = {
        "torchmetrics": lambda: classification.MulticlassAccuracy(K, average="micro", **UNCHECKED),
        "torcheval": lambda: importlib.import_module("torcheval.metrics").MulticlassAccuracy(),
    }
    others = {name: lambda new=new: _fed(new().to(b.device), s, y).compute() for name, new in streams.items()}
    yield "accuracy in 8 batches", lambda: _fed(gl.Evaluator("accuracy"), y, s).result()["accuracy"], others
    others = {
        "PyTorch": lambda: _matrix(y, s.argmax(1))[1, 1],
        "torchmetrics": partial(tm.multiclass_confusion_matrix, s, y, K, **UNCHECKED),
        "torcheval": lambda: torcheval("multiclass_confusion_matrix")(s, y, K),
    }
    yield "confusion", lambda: gl.confusion(y, s).matrix[1, 1], others
    others = {"PyTorch": partial(peers.PYTORCH["ece"], y, s), "torchmetrics": partial(peers.TORCHMETRICS["ece"], y, s)}
    yield "calibration", lambda: gl.calibration(y, s, kind="logits").ece, others
    others = {"torchmetrics": partial(tm.multiclass_average_precision, s, y, K, **UNCHECKED)}
    yield "one-vs-rest AP", partial(gl.average_precision, y, s, kind="logits"), others if scores < 10**7 else {}

    side = max(4, int((scores / 4 / 21) ** 0.5))
    masks, maps = _skewed(b, 4 * side * side * 21, 21, torch.float16)
    masks, maps = masks.view(4, side, side), maps.view(4, side, side, 21).permute(0, 3, 1, 2).contiguous()
    others = {"torchmetrics": partial(tm.multiclass_jaccard_index, maps, masks, 21, **UNCHECKED)}
    yield "segmentation IoU, float16", _metric(masks, maps, "iou", class_axis=1), others


def _hard_labels(b, scores):
    y, s = _skewed(b, scores, K)
    if not b.gpu:  # text stays on the host
        names = np.array([f"class {i}" for i in range(K)])
        truth, called = names[y.numpy()], names[s.argmax(1).numpy()]
        others = {"scikit-learn": lambda: sklearn("accuracy_score")(truth, called)}
        yield "accuracy of text labels", _metric(truth, called, "accuracy", kind="labels", classes=names), others
    y, predicted = y.repeat(16), s.argmax(1).repeat(16)
    others = {
        "PyTorch": lambda: _matrix(y, predicted)[1, 1],
        "torchmetrics": partial(tm.multiclass_confusion_matrix, predicted, y, K, **UNCHECKED),
    }
    yield "confusion of labels", lambda: gl.confusion(y, predicted, kind="labels").matrix[1, 1], others
    others = {"PyTorch": lambda: (1 / (c := torch.bincount(y)).double() / (c > 0).sum())[y][0]}
    if not b.gpu:
        others["scikit-learn"] = lambda: importlib.import_module("sklearn.utils").compute_sample_weight("balanced", y)
    yield "normalize_weights", lambda: gl.normalize_weights(y, prior="uniform")[0], others


def _multilabel(b, scores):
    y, s = (a.view(-1, 80) for a in b.classes(max(scores // 80, 8) * 80, 1))
    others = {"torchmetrics": partial(tm.multilabel_f1_score, s, y, 80, **UNCHECKED)}
    yield "multilabel F1", _metric(y, s, "f1", kind="logits", multilabel=True), others
    y, s = (a.view(-1, 8) for a in (y, s))
    others = {
        "torchmetrics": partial(tm.multilabel_exact_match, s, y, 8, **UNCHECKED),
        "torcheval": lambda: torcheval("multilabel_accuracy")(s, y, threshold=0),
    }
    yield "subset accuracy", _metric(y, s, "subset_accuracy", kind="logits", multilabel=True), others


def _binary(b, scores):
    y, s = b.classes(max(scores // 8, 8), 1, torch.float64)
    targets, weights = y.double(), torch.rand_like(s)
    others = {
        "torchmetrics": partial(tm.binary_f1_score, s, y, **UNCHECKED),
        "torcheval": lambda: torcheval("binary_f1_score")(s, y, threshold=0),
    }
    yield "binary F1, float64", _metric(y, s, "f1", kind="logits"), others
    others = {
        "PyTorch": partial(F.binary_cross_entropy_with_logits, s, targets),
        "torcheval": lambda: torcheval("binary_normalized_entropy")(s, targets, from_logits=True),
    }
    yield "binary log loss, float64", partial(gl.loss, y, s, "log_loss", kind="logits"), others
    yield "weighted AUC, float64", partial(gl.roc_auc, y, s, weights=weights), binary_peers(b, "roc_auc", y, s, weights)
    others = {"torchmetrics": lambda: tm.binary_sensitivity_at_specificity(s, y, 0.9, **UNCHECKED)[0]}
    yield "best TPR at 10% FPR", lambda: gl.roc_curve(y, s).operating_point(max_fpr=0.1).tpr, others


def calls(b, scores):
    for family in (_losses, _classes, _hard_labels, _multilabel, _binary):
        yield from family(b, scores)


def every_call(b):
    large = b.size(5_000_000, 50_000_000)
    seconds, theirs, targets = defaultdict(dict), defaultdict(dict), defaultdict(list)
    for size, scores in (("small", 8000), ("large", large), ("10 x large", 10 * large)):
        for name, ours, others in calls(b, scores):
            if size == "small":
                others = {peer: call for peer, call in others.items() if peer in METRIC_LIBRARIES}
            elif size == "large" and (first := b.time_peers(dict(list(others.items())[:1]), 0)):
                check(float(ours()), others[next(iter(first))](), 2e-3)  # the peers sum in float32 or less
            own, times = b.time(ours, seconds=0.2), b.time_peers(others, 0.2)
            seconds[name][size], theirs[name][size] = own, times
            if times:
                targets[name].append(at_least(size, min(times.values()) / own, 1 if size == "small" else 2))
    for name, own in seconds.items():
        growth = at_most("growth", own["10 x large"] / own["large"], 13)
        b.record(name, own["large"], *targets[name], growth, by_size=own, peers_by_size=theirs[name])


JOBS = [every_call]
