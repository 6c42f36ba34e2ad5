"""Draw the manual's figures into a folder."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import gpuloss as gl

folder = Path(sys.argv[1])
saved = np.load(Path(__file__).with_name("digits.npz"))
views = ["confusion", "calibration", "pr_curve"]
report = gl.evaluate(saved["label"], saved["logits"], views, kind="logits", positive=8)
figure, axes = pyplot.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
for view, ax in zip(views, axes, strict=True):
    getattr(report, view).plot(ax)
figure.savefig(folder / "digits.png", dpi=80)

m = np.linspace(-2, 3, 1001)
figure, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
for name in ("binodeviance", "exponential", "hinge", "logit", "quadratic", "classiferror"):
    ax.plot(m, gl.loss(np.ones(len(m)), m, name, "none", kind="decision"), label=name)
ax.set(xlabel="m = y f", ylabel="Loss", xlim=(-2, 3), ylim=(-0.05, 4))
ax.legend(frameon=False, loc="upper center")
figure.savefig(folder / "losses.png", dpi=90)
