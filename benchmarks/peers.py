"""The default report's metrics, as each peer computes them, with its checks off."""

import importlib

import torch
import torch.nn.functional as F  # noqa: N812
from torchmetrics.functional import classification as tm


def _counts(y, predicted, k):
    """Right, true and predicted, by class."""
    if k <= 1024:
        matrix = torch.bincount(y * k + predicted, minlength=k * k).view(k, k)
        return matrix.diagonal().double(), matrix.sum(1), matrix.sum(0)
    right, true, called = (torch.bincount(keys, minlength=k) for keys in (y[y == predicted], y, predicted))
    return right.double(), true, called


def _macro(whole):
    def metric(y, scores):
        right, true, called = _counts(y, scores.argmax(1), scores.shape[1])
        return (right / whole(true, called)).nan_to_num().sum() / (true + called > 0).sum()

    return metric


def _balanced(y, scores):
    right, true, _ = _counts(y, scores.argmax(1), scores.shape[1])
    return (right / true).nanmean()


def _brier(y, scores):
    p = scores.softmax(1)
    return (torch.linalg.vector_norm(p, dim=1).square() - 2 * p.gather(1, y[:, None])[:, 0] + 1).mean()


def _ece(y, scores):
    confidence, predicted = scores.softmax(1).max(1)
    confidence = confidence.to(torch.promote_types(confidence.dtype, torch.float32))
    gap = (predicted == y).to(confidence.dtype) - confidence
    return torch.bincount((confidence * 15).long().clamp_(max=14), gap).abs().sum() / len(y)


PYTORCH = {
    "accuracy": lambda y, s: (s.argmax(1) == y).sum() / len(y),
    "top5_accuracy": lambda y, s: (s.topk(5, sorted=False).indices == y[:, None]).sum() / len(y),
    "balanced_accuracy": _balanced,
    "precision": _macro(lambda true, called: called),
    "recall": _macro(lambda true, called: true),
    "f1": _macro(lambda true, called: (true + called).double() / 2),
    "log_loss": lambda y, s: F.cross_entropy(s, y),
    "brier": _brier,
    "ece": _ece,
}


def _torchmetrics(name, **options):
    return lambda y, s: getattr(tm, f"multiclass_{name}")(s, y, s.shape[1], validate_args=False, **options)


TORCHMETRICS = {
    "accuracy": _torchmetrics("accuracy", average="micro"),
    "top5_accuracy": _torchmetrics("accuracy", average="micro", top_k=5),
    "balanced_accuracy": _torchmetrics("accuracy"),
    "precision": _torchmetrics("precision"),
    "recall": _torchmetrics("recall"),
    "f1": _torchmetrics("f1_score"),
    "ece": _torchmetrics("calibration_error"),
}


def torcheval(name):
    return getattr(importlib.import_module("torcheval.metrics.functional"), name)


def _torcheval(name, **options):
    return lambda y, s: torcheval(f"multiclass_{name}")(s, y, num_classes=s.shape[1], **options)


TORCHEVAL = {
    "accuracy": _torcheval("accuracy"),
    "top5_accuracy": _torcheval("accuracy", k=5),
    "balanced_accuracy": _torcheval("accuracy", average="macro"),
    "precision": _torcheval("precision", average="macro"),
    "recall": _torcheval("accuracy", average="macro"),  # its recall fails when a class is absent
    "f1": _torcheval("f1_score", average="macro"),
}


def sklearn(name):
    return getattr(importlib.import_module("sklearn.metrics"), name)


def _sklearn(name, **options):
    return lambda y, s: sklearn(name)(y.numpy(), s.float().numpy().argmax(1), **options)


SKLEARN = {
    "accuracy": _sklearn("accuracy_score"),
    "balanced_accuracy": _sklearn("recall_score", average="macro", zero_division=0),
    "precision": _sklearn("precision_score", average="macro", zero_division=0),
    "recall": _sklearn("recall_score", average="macro", zero_division=0),
    "f1": _sklearn("f1_score", average="macro"),
}


def sklearn_temperature(y, logits):
    """The calibrator behind ``CalibratedClassifierCV(method="temperature")``, without a model around it."""
    return 1 / importlib.import_module("sklearn.calibration")._TemperatureScaling().fit(logits.numpy(), y.numpy()).beta_


def fused_report(y, scores):
    """The same metrics written for ``torch.compile``, sharing all that they can."""
    s, k = scores.float(), scores.shape[1]
    top, predicted = s.max(1)
    truth = s.gather(1, y[:, None])
    mass = (s - top[:, None]).exp()
    total, squares, rank = mass.sum(1), mass.square().sum(1), (s > truth).sum(1)
    hit = (predicted == y).float()
    right, true, called = (
        torch.zeros(k, device=y.device).scatter_add_(0, keys, values)
        for keys, values in ((y, hit), (y, torch.ones_like(hit)), (predicted, torch.ones_like(hit)))
    )
    loss = top - truth[:, 0] + total.log()
    bins = torch.zeros(15, device=y.device).scatter_add_(0, (15 / total).long().clamp(max=14), hit - 1 / total)
    rates = [(right / whole).nanmean() for whole in (true, called, (true + called) / 2)]
    brier = (squares / total**2 - 2 * (-loss).exp() + 1).mean()
    return torch.stack([hit.mean(), (rank < 5).float().mean(), *rates, loss.mean(), brier, bins.abs().sum() / len(y)])
