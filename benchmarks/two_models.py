"""The report with a reference, and the report from a Head, beside the same numbers from PyTorch."""

import subprocess
import sys
import time
from functools import partial

import torch
from torch.nn import functional

import gpuloss as gl

from .harness import at_least, at_most, check, shape_text

HEAD_MEMORY = """
import sys, torch, gpuloss as gl
rows, k, dtype = int(sys.argv[1]), int(sys.argv[2]), getattr(torch, sys.argv[3])
ours, theirs = [gl.Head(torch.randn((rows, 768), dtype=dtype), torch.randn((k, 768), dtype=dtype)) for _ in range(2)]
y = torch.randint(k, (rows,))
def kilobytes(name):
    return int(open("/proc/self/status").read().split(name)[1].split()[0])
before = kilobytes("VmRSS:")
gl.evaluate(y, ours, reference=theirs, kind="logits")
print(1024 * (kilobytes("VmHWM:") - before))
"""


def _in_torch(y, scores, reference):
    """KL, agreement and both log losses."""
    ours, theirs = scores.float().log_softmax(1), reference.float().log_softmax(1)
    kl = (theirs.exp() * (theirs - ours)).sum(1).mean()
    agreement = (scores.argmax(1) == reference.argmax(1)).float().mean()
    return kl, agreement, functional.nll_loss(ours, y), functional.nll_loss(theirs, y)


def _with_reference(b, n, k, related=True):
    y, reference = b.classes(n, k)
    scores = reference + 0.1 * torch.randn_like(reference) if related else b.classes(n, k)[1]
    ours = partial(gl.evaluate, y, scores, reference=reference, kind="logits")
    report, (kl, agreement, loss, other_loss) = ours(), _in_torch(y, scores, reference)
    expected = {"kl": kl, "agreement": agreement, "log_loss": loss, "log_loss_change": loss - other_loss}
    for name, value in expected.items():
        check(report[name], value, 1e-4)  # it sums in float32

    # A rehearsal leaves out the compiler, which takes longer than all the rest.
    compiled = partial(torch.compile(_in_torch, dynamic=False, disable=b.rehearsal), y, scores, reference)
    seconds = b.time(ours)
    peers = {"torch.compile": b.time(compiled), "eager PyTorch": b.time(partial(_in_torch, y, scores, reference))}
    peers["one matrix"] = b.time(partial(gl.evaluate, y, scores, kind="logits"))
    wide, speedup = k >= 1000, peers["torch.compile"] / seconds
    if b.gpu:
        share = at_least("share of copy bandwidth", 2 * scores.nbytes / seconds / b.bandwidth, 0.8 if wide else 0.5)
        targets = [share, wide and at_least("x torch.compile", speedup, 2)]
    else:
        targets = [
            at_least("x torch.compile", speedup, 3 if wide else 5),
            wide and at_least("x eager PyTorch", peers["eager PyTorch"] / seconds, 20),
            wide and at_most("x the time of one matrix", seconds / peers["one matrix"], 2.5),
        ]
    b.record(f"{'' if related else 'unrelated '}reference {shape_text(scores)}", seconds, *targets, peers=peers)


def wide_reference(b):
    for related in (True, False):
        for k in (1000, 50_257):
            _with_reference(b, b.size(50_000_000 // k, (1 << 29) // k), b.size(k, k), related)


def narrow_reference(b):
    for related in (True, False):
        for k in (3, 10, 100):
            _with_reference(b, b.size(20_000_000 // k, (1 << 28) // k), k, related)


def _from_head(b, n, features, k, dtype):
    hidden = torch.randn((n, features), device=b.device, dtype=dtype)
    matrix = torch.randn((k, features), device=b.device, dtype=dtype).mul_(2 / features**0.5)
    y = torch.randint(k, (n,), device=b.device)
    ours = partial(gl.evaluate, y, gl.Head(hidden, matrix), kind="logits")
    calls = {
        "product": lambda: hidden @ matrix.T,
        "product and cross-entropy": lambda: functional.cross_entropy((hidden @ matrix.T).float(), y),
    }
    check(ours()["log_loss"], calls["product and cross-entropy"](), 1e-4)

    seconds, peers = b.time(ours), {name: b.time(call) for name, call in calls.items()}
    if dtype == torch.bfloat16 and hasattr(functional, "linear_cross_entropy"):
        in_blocks = torch.nn.LinearCrossEntropyOptions()  # without options it is the product and cross-entropy
        fused = partial(functional.linear_cross_entropy, hidden, matrix, y, options=in_blocks)
        peers |= b.time_peers({"linear_cross_entropy": fused})
    targets = [at_most("x the time of the product", seconds / peers["product"], 1.15 if b.gpu else 1.25)]
    if dtype == torch.bfloat16 and not b.gpu:
        goals = {"product and cross-entropy": 2, "linear_cross_entropy": 4}
        targets += [at_least(f"x {name}", peers[name] / seconds, goal) for name, goal in goals.items() if name in peers]
    b.record(f"Head {shape_text(hidden)} to {k:,} classes", seconds, *targets, peers=peers)


def head(b):
    for k in (50_257, 151_936):
        for dtype in (torch.float32, torch.bfloat16):
            _from_head(b, b.size(1024, 16_384), b.size(768, 4096), b.size(k, k), dtype)


def head_memory(b):
    """How far two Heads raise the peak of a new process, in which the scores whole would take gigabytes."""
    for dtype in () if b.gpu else ("float32", "bfloat16"):
        rows, k, start = b.size(4096, 0), b.size(151_936, 0), time.perf_counter()
        grown = int(subprocess.check_output([sys.executable, "-c", HEAD_MEMORY, str(rows), str(k), dtype]))
        job = f"new process with two Heads {rows:,}x768 to {k:,} classes, {dtype}"
        b.record(job, time.perf_counter() - start, at_most("MB beyond the inputs", grown / 1e6, 512))


JOBS = [wide_reference, narrow_reference, head, head_memory]
