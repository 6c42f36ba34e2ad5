"""The evaluator's update, its memory, and host arrays on their way to the GPU."""

import time
from functools import partial

from torchmetrics import MetricCollection
from torchmetrics import classification as tm

import gpuloss as gl
from gpuloss.torch import Metric

from .harness import at_least, at_most, check, shape_text

BATCHES = 50


def _collection(k, device):
    """The default report, but for log loss and the Brier score, which torchmetrics lacks."""
    options = {"num_classes": k, "validate_args": False}
    metrics = {
        "accuracy": tm.MulticlassAccuracy(average="micro", **options),
        "top5_accuracy": tm.MulticlassAccuracy(average="micro", top_k=5, **options),
        "balanced_accuracy": tm.MulticlassAccuracy(**options),
        "precision": tm.MulticlassPrecision(**options),
        "recall": tm.MulticlassRecall(**options),
        "f1": tm.MulticlassF1Score(**options),
        "ece": tm.MulticlassCalibrationError(**options),
    }
    return MetricCollection(metrics).to(device)


def _feed(update, batches):
    for batch in batches:
        update(*batch)


def update(b):
    batches = [b.classes(256, 1000) for _ in range(2 if b.rehearsal else BATCHES)]
    ours, theirs = gl.Evaluator(kind="logits"), _collection(1000, b.device)
    seconds = b.time(partial(_feed, ours.update, batches)) / len(batches)
    peer = b.time(partial(_feed, lambda y, scores: theirs.update(scores, y), batches)) / len(batches)
    for name, value in theirs.compute().items():
        check(ours.result()[name.replace("balanced_accuracy", "recall")], value, 1e-4)  # it sums in float32
    start = time.perf_counter()
    _feed(ours.update, batches)
    host = b.gpu and at_most("microseconds of host time", 1e6 * (time.perf_counter() - start) / len(batches), 50)
    b.record(
        "update 256x1,000",
        seconds,
        at_least("x torchmetrics", peer / seconds, 10 if b.gpu else 30),
        host,
        peers={"torchmetrics": peer},
    )


def metric_update(b):
    y, scores = b.classes(32, 10)
    plain, wrapped, count = gl.Evaluator(kind="logits"), Metric(kind="logits"), 2 if b.rehearsal else 1000
    bare = b.time(partial(_feed, plain.update, [(y, scores)] * count)) / count
    seconds = b.time(partial(_feed, wrapped.update, [(scores, y)] * count)) / count
    check(wrapped.compute()["log_loss"].item(), plain.result()["log_loss"])
    b.record("torch.Metric update 32x10", seconds, at_most("microseconds over Evaluator", 1e6 * (seconds - bare), 10))


def flat_memory(b):
    batch = b.classes(256, 1000)

    def stream(length):
        evaluator = gl.Evaluator(kind="logits")
        _feed(evaluator.update, [batch] * length)
        return evaluator.result()

    seconds = b.time(partial(stream, 1000))
    short, long = (b.memory(partial(stream, length)) for length in (100, 1000))
    b.record("stream of 1,000 batches", seconds, at_most("x the memory of 100", long / short, 1.05), memory=long)


def host_arrays(b):
    if not b.gpu:
        return
    y, scores = b.classes(b.size(0, 1 << 19), 1000)
    expected, pinned = gl.evaluate(y, scores, kind="logits"), scores.cpu().pin_memory()
    copy = b.time(partial(scores.copy_, pinned, non_blocking=True))
    y, scores = y.cpu().numpy(), scores.cpu().numpy()
    ours = partial(gl.evaluate, y, scores, kind="logits", device="cuda")
    check(ours()["log_loss"], expected["log_loss"])
    seconds = b.time(ours)
    b.record(
        f"host array {shape_text(scores)}",
        seconds,
        at_least("share of the pinned-copy rate", copy / seconds, 0.7),
        peers={"pinned copy": copy},
        memory=b.memory(ours),
    )


def worth_a_copy(b):
    """Host arrays on either device, from which the default for device="auto" is set."""
    for name, k, largest in (("evaluate", 1000, 29), ("evaluate", 10, 27), ("roc_auc", 1, 23)) if b.gpu else ():
        whole = [a.cpu().numpy() for a in b.classes((1 << largest) // k, k)]
        for power in range(largest - 10, largest + 1, 2):
            y, scores = (a[: (1 << power) // k] for a in whole)
            cpu, cuda = (
                b.time(partial(getattr(gl, name), y, scores, kind="logits", device=device))
                for device in ("cpu", "cuda")
            )
            b.record(f"host {name} {shape_text(scores)}, sent", cuda, peers={"on the CPU": cpu})


JOBS = [update, metric_update, flat_memory, host_arrays, worth_a_copy]
