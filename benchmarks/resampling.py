"""Bootstrap intervals and DeLong's test."""

import importlib
from functools import partial

import torch

import gpuloss as gl

from . import peers
from .harness import at_least, at_most, check, shape_text


def auc_replicates(b):
    y, scores = b.classes(b.size(10**5, 10**6), 1, lift=1)
    count = b.size(1000, 10_000)
    ours = partial(gl.stats.bootstrap, y, scores, "roc_auc", n_resamples=count, rng=0)
    found, exact = ours(), gl.stats.delong(y, scores)
    check((found.high - found.low) / (exact.high - exact.low), 1, 0.15)
    seconds, others = b.time(ours), {}
    if b.gpu:
        target = at_most("milliseconds", 1e3 * seconds, 100)
    else:
        arrays = y.bool().numpy(), scores.numpy()
        others = b.time_peers(
            {"rapidstats": lambda: importlib.import_module("rapidstats").Bootstrap(count, seed=0).roc_auc(*arrays)}
        )
        target = others and at_least("x rapidstats", others["rapidstats"] / seconds, 30)
    b.record(f"{count:,} AUC replicates of {len(y):,} rows", seconds, target, peers=others, memory=b.memory(ours))


def report_intervals(b):
    y, scores = b.classes(b.size(50_000, 50_000), 1000)
    ours = partial(gl.evaluate, y, scores, kind="logits", confidence_level=0.95, rng=0)
    found, terms = ours().intervals["log_loss"], torch.nn.functional.cross_entropy(scores, y, reduction="none")
    check((found.high - found.low) / float(2 * 1.96 * terms.std() / len(y) ** 0.5), 1, 0.15)

    def replicate():
        rows = torch.randint(len(y), y.shape, device=b.device)
        given = y[rows], scores[rows]
        return [metric(*given) for name, metric in peers.PYTORCH.items() if name != "ece"]

    seconds, loop = b.time(ours), 1000 * b.time(replicate)
    b.record(
        "report with intervals, 50,000x1,000",
        seconds,
        at_least("x the loop", loop / seconds, 100),
        peers={"1,000 x one PyTorch replicate": loop},
        memory=b.memory(ours),
    )


def _beside_plain(b, job, plain, most, enough=0, **more):
    """The same report with and without its intervals. Any ratio will do if they take `enough` seconds or less."""
    ours = partial(plain, confidence_level=0.95, rng=0, **more)
    found = ours()
    for name, value in plain().items():
        check(found[name], value)
        assert name == "ece" or found.intervals[name].low <= found[name] <= found.intervals[name].high
    seconds, without = b.time(ours), b.time(plain)
    b.record(job, seconds, at_most("x the same without", seconds / without, max(most, enough // without)))


def added_intervals(b):
    y, scores = b.classes(b.size(2_000_000, 20_000_000), 1, lift=1)
    binary, by = partial(gl.evaluate, y, scores, kind="logits"), torch.randint(20, y.shape, device=b.device)
    _beside_plain(b, f"binary report with intervals, {len(y):,} rows", binary, 15)
    _beside_plain(b, f"binary report with intervals, {len(y):,} rows in 20 groups", partial(binary, by=by), 15)

    y, scores = b.classes(b.size(2048, 16_384), b.size(50_257, 50_257))
    documents = torch.arange(len(y), device=b.device) // 32
    for title, metrics, most in (("perplexity", "perplexity", 2), ("report", None, 10)):
        plain = partial(gl.evaluate, y, scores, metrics, kind="logits")
        _beside_plain(b, f"{title} with clustered intervals, {shape_text(scores)}", plain, most, clusters=documents)

    y, scores = (a.view(-1, 200) for a in b.classes(b.size(50_000, 500_000) * 200, 1))
    plain = partial(gl.evaluate, y, scores, "f1", kind="logits", multilabel=True)
    _beside_plain(b, f"multilabel F1 with intervals, {shape_text(scores)}", plain, 15, enough=0.5)


def delong(b):
    y, scores = b.classes(b.size(10**7, 10**7), 1, lift=1)
    other, weights = scores + torch.randn_like(scores), torch.rand_like(scores)
    check(gl.stats.delong(y, scores, other).estimate, gl.roc_auc(y, scores) - gl.roc_auc(y, other), 1e-9)
    one = b.time(partial(gl.roc_auc, y, scores, weights=weights))
    for title, models in (("interval", [scores]), ("paired test", [scores, other])):
        seconds = b.time(partial(gl.stats.delong, y, *models))
        b.record(
            f"DeLong {title}, {len(y):,} rows",
            seconds,
            at_most("x one weighted AUC, for each model", seconds / one / len(models), 4),
        )


JOBS = [auc_replicates, report_intervals, added_intervals, delong]
