"""AUC, average precision and the curves."""

import importlib
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch
from torchmetrics.functional import classification as tm

import gpuloss as gl

from .harness import at_least, at_most, check, shape_text
from .peers import sklearn, torcheval

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
NAMES = {  # in torcheval, torchmetrics and scikit-learn
    "roc_auc": ("auroc", "auroc", "roc_auc_score"),
    "average_precision": ("auprc", "average_precision", "average_precision_score"),
    "roc_curve": (None, "roc", "roc_curve"),
    "pr_curve": ("precision_recall_curve", "precision_recall_curve", "precision_recall_curve"),
}


def _scors(name, y, scores, weights=None):
    return getattr(importlib.import_module("scors"), name)(y, scores, weights=weights)


def _rapidstats(name, y, scores, weights=None):
    return getattr(importlib.import_module("rapidstats").metrics, name)(y, scores, sample_weight=weights)


def _polars_ds(frame, by=None):
    auc = importlib.import_module("polars_ds").query_roc_auc("y", "score").alias("auc")
    return frame.select(auc) if by is None else frame.group_by(by).agg(auc)


def binary_peers(b, name, y, scores, weights=None):
    """The host libraries get their arrays ready made, in at least float32."""
    short, long, plain = NAMES[name]
    peers = {}
    if short and (weights is None or name == "roc_auc"):
        options = {} if weights is None else {"weight": weights}
        peers["torcheval"] = lambda: torcheval(f"binary_{short}")(scores, y, **options)
    if weights is None:
        peers["torchmetrics"] = partial(getattr(tm, f"binary_{long}"), scores, y, validate_args=False)
    if not b.gpu:
        arrays = (
            y.bool().numpy(),
            scores.to(torch.promote_types(scores.dtype, F32)).numpy(),
            None if weights is None else weights.numpy(),
        )
        peers["scikit-learn"] = lambda: sklearn(plain)(*arrays[:2], sample_weight=arrays[2])
        if not name.endswith("curve"):
            peers |= {"scors": partial(_scors, name, *arrays), "rapidstats": partial(_rapidstats, name, *arrays)}
        if name == "roc_auc" and weights is None:
            peers["polars-ds"] = partial(_polars_ds, pl.DataFrame({"y": arrays[0].astype("u4"), "score": arrays[1]}))
    return peers


def by_sorting(y, scores, weights=None):
    """The AUC and the average precision in float64."""
    scores, order = scores.double().sort(descending=True)
    y, weights = y[order], 1 if weights is None else weights[order].double()
    last = torch.cat([scores[1:] != scores[:-1], torch.ones(1, dtype=bool, device=y.device)])
    tp, fp = (torch.nn.functional.pad((side.double() * weights).cumsum(0)[last], (1, 0)) for side in (y, 1 - y))
    precision = (tp.diff() * (tp / (tp + fp))[1:]).sum() / tp[-1]
    return {"roc_auc": torch.trapezoid(tp, fp) / tp[-1] / fp[-1], "average_precision": precision}


def _versus(b, job, ours, peers, goal, *targets, memory=None):
    seconds, others = b.time(ours), b.time_peers(peers)
    ratio = others and at_least("x the fastest peer", min(others.values()) / seconds, goal)
    b.record(job, seconds, ratio, *targets, peers=others, memory=memory or b.memory(ours))


def _curve(name, y, scores):
    curve = getattr(gl, name)(y, scores)
    return [
        getattr(curve, field) for field in (("fpr", "tpr") if name == "roc_curve" else ("precision", "recall"))
    ], curve.thresholds


def binary(b):
    y, scores = b.classes(b.size(10**7, 10**8), 1, lift=1)
    cases = [("", scores, None, (6, 3)), (", weights", scores, torch.rand_like(scores), (3, 2))]
    for title, given, weights, goals in [*cases, *[("", scores.to(dtype), None, (20, 10)) for dtype in (BF16, F16)]]:
        for name, expected in by_sorting(y, given, weights).items():
            ours = partial(getattr(gl, name), y, given, weights=weights)
            check(ours(), expected, 1e-9)
            memory = b.memory(ours)
            bound = at_most("bytes a row", memory / len(y), 24 if weights is None else 48)
            peers = binary_peers(b, name, y, given, weights)
            _versus(b, f"{name} {shape_text(given)}{title}", ours, peers, goals[b.gpu], bound, memory=memory)
    for name in ("roc_curve", "pr_curve"):
        _versus(
            b,
            f"{name} {shape_text(scores)}",
            partial(_curve, name, y, scores),
            binary_peers(b, name, y, scores),
            2 if b.gpu else 3,
        )


def awkward(b):
    y, scores = b.classes(b.size(10**7, 10**8), 1, lift=1)
    usual, rare = b.time(partial(gl.roc_auc, y, scores)), torch.zeros_like(y)
    rare[:: 10**6] = 1
    cases = {
        "sorted": (y, scores.sort().values),
        "constant": (y, scores * 0),
        "tied": (y, scores.round()),
        "1 in a million": (rare, scores),
    }
    for name, given in cases.items():
        check(gl.roc_auc(*given), by_sorting(*given)["roc_auc"], 1e-9)
        seconds = b.time(partial(gl.roc_auc, *given))
        b.record(f"roc_auc, {name}", seconds, at_most("x the usual time", seconds / usual, 2))


def by_group(b):
    y, scores = b.classes(b.size(5 * 10**6, 5 * 10**7), 1, lift=1)
    alone = b.time(partial(gl.roc_auc, y, scores))
    for count in (100, 100_000):
        by = torch.randint(max(2, min(count, len(y) // 50)), y.shape, device=b.device)

        def ours(by=by):
            return gl.evaluate(y, scores, "roc_auc", by).to_frame()

        check(ours().set_index("group").value[1], by_sorting(y[by == 1], scores[by == 1])["roc_auc"], 1e-9)
        job, peers = f"roc_auc {shape_text(scores)} by {count:,} groups, into a frame", {}
        if count == 100 and not b.gpu:
            frame = pl.DataFrame({"y": y.numpy().astype("u4"), "score": scores.numpy(), "group": by.numpy()})
            peers["polars-ds"] = partial(_polars_ds, frame, "group")
        _versus(b, job, ours, peers, 5, at_most("x the ungrouped call", b.time(ours) / alone, 10))


def _by_column(function, name, hot, scores):
    """A binary-only library on each column, with the transposition that it needs."""
    return np.mean([function(name, *column) for column in zip(hot(), scores().T.contiguous().numpy(), strict=True)])


def _one_vs_rest(b, n, k, goal, lift=2.0):
    y, scores = b.classes(n, k, lift=lift)
    y[:k] = torch.arange(k)[: len(y)]
    ours = partial(gl.roc_auc, y, scores, kind="logits")
    last = scores[:, -1].double() - torch.cat([part.double().logsumexp(1) for part in scores.split(1 << 16)])
    if len(y) >= k:
        check(float(ours(average=None)[-1]), by_sorting((y == k - 1).long(), last)["roc_auc"], 1e-9)
    peers = {"torchmetrics": partial(tm.multiclass_auroc, scores, y, k, validate_args=False)}
    if scores.numel() < 1 << 29:  # beyond that it takes more memory than a GPU has
        peers["torcheval"] = lambda: torcheval("multiclass_auroc")(scores.softmax(1), y, num_classes=k)
    if not b.gpu and len(y) >= k:
        given = (lambda: (y.numpy() == c for c in range(k))), partial(scores.softmax, 1)
        peers |= {
            "scors": partial(_by_column, _scors, "roc_auc", *given),
            "rapidstats": partial(_by_column, _rapidstats, "roc_auc", *given),
        }
    _versus(b, f"one-vs-rest AUC {shape_text(scores)}{', at chance' * (lift == 0)}", ours, peers, goal)


def one_vs_rest(b):
    rows = b.size(50_000, 1_280_000)
    _one_vs_rest(b, rows, 1000, 30 if b.gpu else 10)
    _one_vs_rest(b, rows, 1000, 30 if b.gpu else 5, lift=0)
    _one_vs_rest(b, b.size(10**6, 10**6), 10, 3 if b.gpu else 4)


def beside_macro_auc(b):
    rows = b.size(50_000, 1_280_000)
    y, scores = b.classes(rows, min(1000, rows // 30))
    ours, last = partial(gl.evaluate, y, scores, kind="logits"), int(y[-1])
    of_auc = b.time(partial(ours, "roc_auc"))
    for name, curve in (("break_even", gl.pr_curve), ("expected_cost", gl.cost_curve)):
        check(
            float(ours(name).per_class[name][last]), getattr(curve(y, scores, kind="logits", positive=last), name), 1e-9
        )
        seconds = b.time(partial(ours, name))
        b.record(f"macro {name} {shape_text(scores)}", seconds, at_most("x macro AUC", seconds / of_auc, 2))
    binned = ours("binned_roc_auc")
    check(binned["binned_roc_auc"], ours("roc_auc")["roc_auc"], binned.error_bounds["binned_roc_auc"] + 1e-12)
    seconds = b.time(partial(ours, "binned_roc_auc"))
    b.record(f"binned_roc_auc {shape_text(scores)}", seconds, at_most("x the exact AUC", seconds / of_auc, 1))


def multilabel(b):
    for share in (0.02, 0.3):
        y = (torch.rand(b.size(10**5, 10**5), 500, device=b.device) < share).long()
        y[0], y[1] = 0, 1
        scores = torch.randn(y.shape, device=b.device) + y
        ours = partial(gl.average_precision, y, scores, multilabel=True)
        check(float(ours(average=None)[7]), by_sorting(y[:, 7], scores[:, 7])["average_precision"], 1e-9)
        peers = {
            "torcheval": lambda y=y, s=scores: torcheval("multilabel_auprc")(s, y),
            "torchmetrics": partial(tm.multilabel_average_precision, scores, y, 500, validate_args=False),
        }
        if not b.gpu:
            peers["scors"] = partial(
                _by_column, _scors, "average_precision", lambda y=y: y.bool().T.contiguous().numpy(), lambda s=scores: s
            )
        _versus(b, f"multilabel AP {shape_text(scores)}, {share:.0%} positive", ours, peers, 3 if b.gpu else 4)


def _dcurves(y, p, thresholds):
    """Install it yourself: it would hold the tests to pandas 2."""
    found = importlib.import_module("dcurves").dca(pd.DataFrame({"y": y, "p": p}), "y", ["p"], thresholds=thresholds)
    return found.net_benefit[found.model == "p"].to_numpy()


def _risk_by_sklearn(y, p):
    """The risk curve is the precision-recall curve of the mistakes, ranked by confidence."""
    return sklearn("precision_recall_curve")((p > 0.5) != y, np.maximum(p, 1 - p.astype(np.float64)))[0][-2::-1]


def _risk(y, p):
    curve = gl.risk_curve(y, p, kind="probabilities")
    return curve.risk, curve.coverage, curve.thresholds


def decisions(b):
    y, logits = b.classes(b.size(10**7, 10**8), 1, lift=1)
    p, thresholds = logits.sigmoid(), [i / 100 for i in range(1, 100)]
    host, few = (y.cpu().numpy(), p.cpu().numpy()), slice(100_000)
    jobs = {  # each gives its values first
        "partial AUC": (
            lambda y, p: [torch.tensor([gl.roc_auc(y, p, max_fpr=0.1)], dtype=torch.float64)],
            "scikit-learn",
            lambda y, p: [sklearn("roc_auc_score")(y, p, max_fpr=0.1)],
        ),
        "risk_curve": (_risk, "scikit-learn", _risk_by_sklearn),
        "decision_curve": (
            lambda y, p: [gl.decision_curve(y, p, thresholds, kind="probabilities").net_benefit],
            "dcurves",
            lambda y, p: _dcurves(y, p.astype(np.float64), thresholds),
        ),
    }
    of_roc = b.time(partial(_curve, "roc_curve", y, p))
    for name, (ours, title, peer) in jobs.items():
        with suppress(ImportError):
            check(np.abs(ours(y[few], p[few])[0].cpu().numpy() - peer(*[own[few] for own in host])).max(), 0, 1e-9)
        bound = at_most("x roc_curve", b.time(partial(ours, y, p)) / of_roc, 2)
        peers = {} if b.gpu else {title: partial(peer, *host)}
        _versus(b, f"{name} {shape_text(p)}", partial(ours, y, p), peers, 10, bound)


def one_vs_one(b):
    rows = b.size(50_000, 1_280_000)
    k = min(100, rows // 30)
    y, logits = b.classes(rows, k)
    y[:k], p = torch.arange(k), logits.softmax(1)
    ours, peers = partial(gl.roc_auc, y, p, "ovo", kind="probabilities"), {}
    if not b.gpu:
        peers["scikit-learn"] = partial(sklearn("roc_auc_score"), y.numpy(), p.numpy(), multi_class="ovo")
        check(ours(), peers["scikit-learn"](), 1e-9)
    _versus(b, f"one-vs-one AUC {shape_text(p)}", ours, peers, 30)


def few_rows(b):
    y, scores = b.classes(1000, 1)
    peer = "torchmetrics" if b.gpu else "torcheval"
    for name, expected in by_sorting(y, scores).items():
        check(getattr(gl, name)(y, scores), expected, 1e-12)
        _versus(
            b, f"{name} 1,000", partial(getattr(gl, name), y, scores), {peer: binary_peers(b, name, y, scores)[peer]}, 1
        )


JOBS = [binary, awkward, by_group, one_vs_rest, beside_macro_auc, multilabel, decisions, one_vs_one, few_rows]
