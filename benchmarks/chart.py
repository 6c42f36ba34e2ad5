"""GB/s of the default report against the number of classes, beside the peers and the copy limit."""

from functools import partial
from pathlib import Path

import torch

import gpuloss as gl

from . import peers
from .scan import BF16, F32, matrix, peer_sums

CLASSES = (2, 4, 16, 64, 256, 1024, 4096, 16_384, 65_536, 262_144)


def _rates(b, k, dtype, compiled):
    y, scores = matrix(b, k, dtype)
    names = [name for name in gl.evaluate(y[:8], scores[:8], kind="logits") if name in peers.PYTORCH]
    seconds = b.time(partial(gl.evaluate, y, scores, names, kind="logits"))
    rates = {"gpuloss": (scores.nbytes + y.nbytes) / seconds}
    y, scores = y[: max(8, len(y) // 8)], scores[: max(8, len(y) // 8)]  # the peers are too slow for all of it
    if k > 256:
        y, scores = matrix(b, k, dtype, 1)
    times = peer_sums(b, y, scores, names)
    if compiled:
        times["torch.compile"] = b.time(lambda: compiled(y, scores).tolist())
    rates |= {name: (scores.nbytes + y.nbytes) / time for name, time in times.items() if name != "fastest"}
    b.record(f"chart: K {k:,} {dtype}", seconds, rates=rates)
    return rates


def bandwidth(b):
    from matplotlib.figure import Figure

    figure, classes = Figure((10, 4), layout="constrained"), CLASSES[:4] if b.rehearsal else CLASSES
    for ax, dtype in zip(figure.subplots(1, 2, sharey=True), (F32, BF16), strict=True):
        compiled = b.gpu and torch.compile(peers.fused_report, dynamic=True)
        rates = {k: _rates(b, k, dtype, k > 4 and compiled) for k in classes}
        for name in ("gpuloss", "torch.compile", "PyTorch", "torchmetrics"):
            own = {k: found[name] / 1e9 for k, found in rates.items() if name in found}
            ax.plot(own.keys(), own.values(), "o-", markersize=4, label=name)
        ax.axhline(b.bandwidth / 1e9, color="0.4", linestyle="--", label="copy")
        ax.set(
            xscale="log",
            xlabel="Classes",
            title=f"{str(dtype).removeprefix('torch.')} on {b.machine['device']}",
            ylim=(0, 1.1 * b.bandwidth / 1e9),
        )
    figure.axes[0].set(ylabel="GB/s of scores and labels")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    if b.out:
        figure.savefig(Path(b.out).with_name("bandwidth.png"), dpi=90)


JOBS = [bandwidth]
