"""Every public call on inputs that nothing was tuned on: small, large, and ten times as large."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torchmetrics.functional import classification as tm

import gpuloss as gl
from gpuloss._evaluation.plan import Request, plan_for
from gpuloss._evaluation.state import State
from gpuloss._inputs import opened

from . import peers
from .harness import at_least, at_most, check, shape_text
from .ranking import binary_peers


def _skewed(b, scores, k, dtype):
    """Nine rows in ten belong to one class."""
    y, logits = b.classes(max(scores // k, 8), k, dtype)
    return torch.where(torch.rand(len(y), device=b.device) < 0.9, 1, y), logits


def _margin(y, s):
    return s.gather(1, y[:, None])[:, 0] - s.scatter(1, y[:, None], -torch.inf).amax(1)


def _matrix(y, predicted, k):
    return torch.bincount(y * k + predicted, minlength=k * k)


def _by_group(y, s, by):
    return torch.bincount(by, F.cross_entropy(s, y, reduction="none")) / torch.bincount(by)


def _streamed(y, s):
    evaluator = gl.Evaluator("log_loss", kind="logits")
    for batch in zip(y.chunk(8), s.chunk(8), strict=True):
        evaluator.update(*batch)
    return evaluator.result()["log_loss"]


def _calls(b, scores):
    """Each call's name, gpuloss's form, which gives one number, and the peers', of which the first gives the same."""
    y, s = _skewed(b, scores, 37, torch.float64)
    k, by, predicted = 37, torch.arange(len(y), device=b.device) % 50, s.argmax(1)
    yield (
        "brier, float64",
        partial(gl.loss, y, s, "brier", kind="logits"),
        {"PyTorch": partial(peers.PYTORCH["brier"], y, s)},
    )
    yield "edge, float64", partial(gl.edge, y, s), {"PyTorch": lambda: _margin(y, s).mean()}
    s = s.float()
    yield "margin", lambda: gl.margin(y, s)[3], {"PyTorch": lambda: _margin(y, s)[3]}
    yield "predict", lambda: gl.predict(s)[3], {"PyTorch": lambda: s.argmax(1)[3]}
    yield (
        "log loss by row",
        lambda: gl.loss(y, s, "log_loss", "none", kind="logits")[3],
        {"PyTorch": lambda: F.cross_entropy(s, y, reduction="none")[3]},
    )
    yield (
        "log loss of 50 groups",
        lambda: gl.evaluate(y, s, "log_loss", by, kind="logits").groups[3]["log_loss"],
        {"PyTorch": lambda: _by_group(y, s, by)[3]},
    )
    yield (
        "log loss in 8 batches",
        partial(_streamed, y, s),
        {
            "PyTorch": lambda: (
                sum(F.cross_entropy(b, a, reduction="sum") for a, b in zip(y.chunk(8), s.chunk(8), strict=True))
                / len(y)
            )
        },
    )
    yield (
        "confusion",
        lambda: gl.confusion(y, s).matrix[1, 1],
        {
            "PyTorch": lambda: _matrix(y, s.argmax(1), k)[k + 1],
            "torchmetrics": partial(tm.multiclass_confusion_matrix, s, y, k, validate_args=False),
        },
    )
    yield (
        "calibration",
        lambda: gl.calibration(y, s, kind="logits").ece,
        {"PyTorch": partial(peers.PYTORCH["ece"], y, s), "torchmetrics": partial(peers.TORCHMETRICS["ece"], y, s)},
    )
    yield (
        "one-vs-rest AP",
        partial(gl.average_precision, y, s, kind="logits"),
        {"torchmetrics": partial(tm.multiclass_average_precision, s, y, k, validate_args=False)},
    )

    y, predicted = y.repeat(16), predicted.repeat(16)
    yield (
        "confusion of labels",
        lambda: gl.confusion(y, predicted, kind="labels").matrix[1, 1],
        {"PyTorch": lambda: _matrix(y, predicted, k)[k + 1]},
    )
    yield (
        "normalize_weights",
        lambda: gl.normalize_weights(y, prior="uniform")[0],
        {"PyTorch": lambda: (1 / (c := torch.bincount(y)).double() / (c > 0).sum())[y][0]},
    )

    if not b.gpu:  # text stays on the host
        names = np.array([f"class {i}" for i in range(k)])
        truth, called = (names[a[: len(y) // 16].numpy()] for a in (y, predicted))
        yield (
            "accuracy of text labels",
            lambda: gl.evaluate(truth, called, "accuracy", kind="labels", classes=names)["accuracy"],
            {"scikit-learn": lambda: peers.sklearn("accuracy_score")(truth, called)},
        )

    side = max(4, int((scores / 4 / 21) ** 0.5))
    y, s = _skewed(b, 4 * side * side * 21, 21, torch.float16)
    y, s = y.view(4, side, side), s.view(4, side, side, 21).permute(0, 3, 1, 2).contiguous()
    yield (
        "segmentation IoU, float16",
        lambda: gl.evaluate(y, s, "iou", class_axis=1)["iou"],
        {"torchmetrics": partial(tm.multiclass_jaccard_index, s, y, 21, validate_args=False)},
    )

    y, s = (a.view(-1, 80) for a in b.classes(max(scores // 80, 8) * 80, 1))
    yield (
        "multilabel F1",
        lambda: gl.evaluate(y, s, "f1", kind="logits", multilabel=True)["f1"],
        {"torchmetrics": partial(tm.multilabel_f1_score, s, y, 80, validate_args=False)},
    )

    y, s = y[:, :8].contiguous(), s[:, :8].contiguous()
    yield (
        "subset accuracy",
        lambda: gl.evaluate(y, s, "subset_accuracy", kind="logits", multilabel=True)["subset_accuracy"],
        {"torchmetrics": partial(tm.multilabel_exact_match, s, y, 8, validate_args=False)},
    )

    y, s = b.classes(max(scores // 8, 8), 1, torch.float64)
    signs = y.double()
    yield (
        "binary log loss, float64",
        partial(gl.loss, y, s, "log_loss", kind="logits"),
        {"PyTorch": partial(F.binary_cross_entropy_with_logits, s, signs)},
    )
    weights = torch.rand_like(s)
    yield "weighted AUC, float64", partial(gl.roc_auc, y, s, weights=weights), binary_peers(b, "roc_auc", y, s, weights)
    yield (
        "best TPR at 10% FPR",
        lambda: gl.roc_curve(y, s).operating_point(max_fpr=0.1).tpr,
        {"torchmetrics": lambda: tm.binary_sensitivity_at_specificity(s, y, 0.9, validate_args=False)[0]},
    )


def every_call(b):
    large, earlier = b.size(5_000_000, 50_000_000), {}
    for title, scores in (("small", 8000), ("large", large), ("10 x large", 10 * large)):
        for name, ours, others in _calls(b, scores):
            if title == "10 x large" and "one-vs-rest" in name:
                others = {}  # seconds, for nothing new
            if title == "large" and (first := b.time_peers(dict(list(others.items())[:1]))):
                check(float(ours()), others[next(iter(first))](), 2e-3)  # the peers sum in float32 or less
            seconds, times = b.time(ours), b.time_peers(others)
            ratio = times and at_least(
                "x the fastest peer", min(times.values()) / seconds, 1 if title == "small" else 2
            )
            growth = title == "10 x large" and at_most("x the time at a tenth", seconds / earlier[name], 13)
            earlier[name] = seconds
            b.record(f"{name}, {title}", seconds, ratio, growth, peers=times, memory=b.memory(ours))


def _numpy_log_loss(y, s):
    top = s.max(1)
    return (np.log(np.exp(s - top[:, None]).sum(1)) + top - s[np.arange(len(y)), y]).mean()


def fixed_cost(b):
    """Where a small call's time goes, beside the same formula with no checks; and the sizes from there up."""
    if b.gpu:
        return
    y, s = b.classes(216, 37)

    def check_arguments():
        with opened(y, s, {"kind": "logits"}) as found:
            return found

    problem, batch = check_arguments()
    state = State.starting(plan_for(problem, Request(("log_loss",)), True), batch)
    steps = {
        "the arguments": check_arguments,
        "the rows, in NumPy": partial(state.add, batch),
        "the report": partial(state.report, batch),
        "the bare formula in NumPy": partial(_numpy_log_loss, y.numpy(), s.numpy()),
    }
    for name, step in steps.items():
        b.record(f"small log loss: {name}", b.time(step))
    for rows in (216, 500, 2000, 8000, 32_000):
        y, s = b.classes(b.size(rows, rows), 37)
        peer = b.time_peers({"PyTorch": lambda y=y, s=s: F.cross_entropy(s, y).item()})
        b.record(f"log loss {shape_text(s)}", b.time(partial(gl.loss, y, s, "log_loss", kind="logits")), peers=peer)
        b.record(f"update {shape_text(s)}", b.time(partial(gl.Evaluator("log_loss", kind="logits").update, y, s)))


JOBS = [every_call, fixed_cost]
