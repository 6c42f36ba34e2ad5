"""`compare` on two million rows: each model's value with its interval, and the paired test."""

from functools import partial

import torch
import torch.nn.functional as F  # noqa: N812
from scipy import stats

import gpuloss as gl

from .harness import at_least, at_most, check, shape_text


def _models(b, k):
    y, first = b.classes(b.size(2_000_000, 20_000_000), k, lift=1)
    return y, {"first": first, "second": first + 0.3 * torch.randn_like(first)}


def _t_test(loss, models, targets):
    return stats.ttest_rel(*[loss(scores, targets, reduction="none").cpu().numpy() for scores in models.values()])


def compare_log_loss(b):
    for k in (1, 10):
        y, models = _models(b, k)
        loss, targets = (F.binary_cross_entropy_with_logits, y.float()) if k == 1 else (F.cross_entropy, y)
        ours = partial(gl.compare, y, models, "log_loss", kind="logits", rng=0)
        theirs = partial(_t_test, loss, models, targets)
        check(ours().pairs["first", "second"].statistic / theirs().statistic, 1, 0.1)
        seconds, peer = b.time(ours), b.time(theirs)
        name = "PyTorch with SciPy's t test"
        job = f"compare on log loss {shape_text(models['first'])}"
        b.record(job, seconds, at_least(f"x {name}", peer / seconds, 2), peers={name: peer})


def compare_others(b):
    y, models = _models(b, 1)
    for metric in ("average_precision", "roc_auc", "accuracy", "f1"):
        ours = partial(gl.compare, y, models, metric, kind="logits", rng=0)
        plain = [partial(gl.evaluate, y, scores, metric, kind="logits") for scores in models.values()]
        check(ours().pairs["first", "second"].estimate, plain[0]()[metric] - plain[1]()[metric])
        seconds = b.time(ours)
        ratio = at_most("x the metric of one model", seconds / b.time(plain[0]), 15)
        b.record(f"compare on {len(y):,} rows, {metric}", seconds, ratio)


JOBS = [compare_log_loss, compare_others]
