"""The default report and the losses."""

import os
import tempfile
from functools import partial

import torch
import torch.nn.functional as F  # noqa: N812

import gpuloss as gl

from . import peers
from .harness import at_least, at_most, check, process_seconds, shape_text

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16


def matrix(b, k, dtype=F32, gigabytes=2):
    """200 MB on the CPU."""
    return b.classes(max(8, b.size(200_000_000, gigabytes << 30) // (k * dtype.itemsize)), k, dtype)


def check_report(y, scores):
    """On as many rows as fit in float64. ``topk`` breaks the ties of 16-bit scores in no fixed way."""
    rows = (1 << 22) // scores.shape[1]
    y, scores = y[:rows], scores[:rows]
    for name, value in gl.evaluate(y, scores, kind="logits").items():
        if name != "top5_accuracy" or scores.dtype == F32:
            check(value, peers.PYTORCH[name](y, scores.double()))


def peer_sums(b, y, scores, names):
    """Each library's time for the report, and the sum of the fastest call for each metric."""
    libraries = {"PyTorch": peers.PYTORCH}
    if scores.shape[1] < 20_000:  # it allocates K x K
        libraries["torchmetrics"] = peers.TORCHMETRICS
    if not b.gpu:
        libraries |= {"torcheval": peers.TORCHEVAL, "scikit-learn": peers.SKLEARN}
    times = {
        library: b.time_peers({name: partial(calls[name], y, scores) for name in names if name in calls})
        for library, calls in libraries.items()
    }
    sums = {"fastest": sum(min(t[name] for t in times.values() if name in t) for name in names)}
    # torchmetrics has no log loss or Brier score, and is not charged for them.
    return sums | {name: sum(times[name].values()) for name in ("PyTorch", "torchmetrics") if name in times}


def _report(b, k, dtype=F32, gigabytes=2, with_peers=True, compiled=False):
    y, scores = matrix(b, k, dtype, gigabytes)
    check_report(y, scores)
    call = partial(gl.evaluate, y, scores, kind="logits")
    seconds, memory = b.time(call), b.memory(call)
    share = (scores.nbytes + y.nbytes) / seconds / b.bandwidth
    others = peer_sums(b, y, scores, list(call())) if with_peers else {}
    targets = [at_most("extra MB", memory / 1e6, 64 + 48e-6 * len(y))]
    if compiled and not b.rehearsal:
        fused = torch.compile(peers.fused_report, dynamic=False)
        others["torch.compile"] = b.time(lambda: fused(y, scores).tolist())
    if b.gpu:
        goal = 0.5 if k <= 100 else 0.85 if dtype == F32 else 0.8 if k >= 8192 else 0.6
        targets.append(at_least("share of copy bandwidth", share, goal))
        for name, ratio in (("torchmetrics", 10), ("torch.compile", 2)):
            if name in others:
                targets.append(at_least(f"x {name}", others[name] / seconds, ratio if share < 0.85 else 0))
    else:
        targets.append(at_least("x the peers' sum", others["fastest"] / seconds, 10 if k >= 1000 else 5))
        if "torch.compile" in others:
            targets.append(at_least("x torch.compile", others["torch.compile"] / seconds, 3 if k >= 1000 else 2))
        targets.append(k >= 1000 and at_most("x the time to read", 1 / share, 5))
    b.record(f"report {shape_text(scores)}", seconds, *targets, peers=others, memory=memory, share=share)


def report(b):
    for k in (3, 10, 100, 1000, 50_257):
        _report(b, k, with_peers=not b.gpu or k in (10, 100, 1000), compiled=k == 1000 or not b.gpu)
    if b.gpu:
        for k in (1000, 8192, 50_257):
            _report(b, k, BF16, with_peers=k == 8192, compiled=k == 8192)
        for k, dtype in [(1000, F32), (50_257, F32), (1000, BF16), (8192, BF16), (50_257, BF16)]:
            _report(b, k, dtype, 8, with_peers=False)


def _ratio(b, job, ours, theirs, goal, size, compiled=False):
    """`size` is the bytes that any method must read. With `compiled`, `theirs` also runs under ``torch.compile``."""
    seconds, others = b.time(ours), b.time_peers({"PyTorch": theirs})
    share = size / seconds / b.bandwidth
    target = at_least("x PyTorch", others["PyTorch"] / seconds, 0 if b.gpu and share >= 0.85 else goal)
    targets = [target]
    if compiled and not (b.rehearsal or b.gpu):
        fused = torch.compile(lambda *arguments: theirs.func(*arguments), dynamic=False)
        others["torch.compile"] = b.time(partial(fused, *theirs.args))
        targets.append(at_least("x torch.compile", others["torch.compile"] / seconds, 2))
    b.record(job, seconds, *targets, peers=others, memory=b.memory(ours), share=share)


def log_loss(b):
    for k in (3, 10, 100, 1000, 50_257):
        y, scores = matrix(b, k)
        ours = partial(gl.loss, y, scores, "log_loss", kind="logits")
        check(ours(), F.cross_entropy(scores.double(), y, reduction="none").mean())
        goal = 4 if k >= 1000 and not b.gpu else 2
        _ratio(
            b, f"log loss {shape_text(scores)}", ours, partial(F.cross_entropy, scores, y), goal, scores.nbytes, True
        )


def _cheapest(y, scores, cost):
    return cost[y, (scores.softmax(1) @ cost).argmin(1)].mean()


def mincost(b):
    for k, goal in ((10, 2), (1000, 1)):
        y, scores = matrix(b, k)
        cost = torch.rand(k, k, device=b.device).fill_diagonal_(0)
        ours = partial(gl.loss, y, scores, "mincost", kind="logits", cost=cost.cpu().numpy())
        check(ours(), _cheapest(y, scores, cost), 1e-4)  # near ties may fall either way
        _ratio(b, f"mincost {shape_text(scores)}", ours, partial(_cheapest, y, scores, cost), goal, scores.nbytes)


MARGIN_LOSSES = {
    "hinge": lambda m: (1 - m).clamp_(min=0),
    "logit": lambda m: F.softplus(-m),
    "binodeviance": lambda m: F.softplus(-2 * m),
    "exponential": lambda m: (-m).exp_(),
    "quadratic": lambda m: (1 - m).square_(),
}


def margin_losses(b):
    y, f = b.classes(b.size(10**8, 10**8), 1)
    signs = (2 * y - 1).float()
    for name, formula in MARGIN_LOSSES.items():
        ours = partial(gl.loss, signs, f, name, kind="decision")
        check(ours(), formula(signs * f).mean(dtype=torch.float64))
        _ratio(b, f"{name} {shape_text(f)}", ours, lambda g=formula: g(signs * f).mean().item(), 3, 2 * f.nbytes)


def _variants(y, s):
    """Each other form of the same job: a name, labels, scores and options."""
    n, k = len(y) // 4 * 4, s.shape[1]
    yield "K x N", y, s.T.contiguous(), {"class_axis": 0}
    yield "odd K", y % (k - 1), s[:, 1:].contiguous(), {}
    yield "bfloat16", y, s.to(BF16), {}
    yield "float16", y, s.to(F16), {}
    yield "sliced", y[:n].view(4, -1)[:, 1:], s[:n].view(4, -1, k)[:, :-1], {}
    yield "weights", y, s, {"weights": torch.rand(len(y), device=y.device)}
    yield "prior", y, s, {"prior": "uniform"}
    yield "temperature", y, s, {"temperature": 1.5}
    yield "score_prior", y, s, {"prior": "uniform", "score_prior": 1 + torch.rand(k).numpy()}


def variants(b):
    for k in (10, 1000):
        y, scores = matrix(b, k)
        plain = b.time(partial(gl.evaluate, y, scores, kind="logits"))
        for name, labels, given, options in _variants(y, scores):
            seconds = b.time(partial(gl.evaluate, labels, given, kind="logits", **options))
            most = 1.1 if name == "temperature" else 1.5
            b.record(f"report, K {k}, {name}", seconds, at_most("x the plain case", seconds / plain, most))


def temperature(b):
    y, logits = b.classes(b.size(20_000, 200_000), 1000)
    ours = partial(gl.fit_temperature, y, logits)
    seconds, others = b.time(ours), {}
    if not b.gpu:
        check(ours(), peers.sklearn_temperature(y, logits), 1e-2)  # which stops early, in float32
        others = b.time_peers({"scikit-learn": partial(peers.sklearn_temperature, y, logits)})
    targets = [at_least(f"x {name}", theirs / seconds, 40) for name, theirs in others.items()]
    b.record(f"fit_temperature {shape_text(logits)}", seconds, *targets, peers=others)


def small(b):
    y, scores = b.classes(1000, 10)
    check_report(y, scores)
    call = partial(gl.evaluate, y, scores, kind="logits")
    seconds, others = b.time(call), peer_sums(b, y, scores, list(call()))
    peer = "torchmetrics" if b.gpu else "fastest"
    b.record("report 1,000x10", seconds, at_least(f"x {peer}", others[peer] / seconds, 1), peers=others)


def start_up(b):
    if not b.gpu:
        extra = process_seconds("-c", "import gpuloss") - process_seconds("-c", "import numpy")
        b.record("import, beyond NumPy's", extra, at_most("seconds", extra, 0.1))
    code = (
        "import numpy as np, gpuloss as gl;"
        f"gl.evaluate(np.arange(2000) % 1000, np.ones((2000, 1000), 'f'), kind='logits', device='{b.device}')"
    )
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"GPULOSS_CACHE_DIR": folder, "CUPY_CACHE_DIR": folder}
        cold, warm = (process_seconds("-c", code, repeats=1, env=env) for _ in range(2))
    b.record("first large call", cold, at_most("seconds compiling", cold - warm, 5), cached=warm)


JOBS = [report, log_loss, mincost, margin_losses, variants, temperature, small, start_up]
