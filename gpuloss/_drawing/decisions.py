"""The risk curve, the decision curve, quantile calibration, and bands. Importing this module imports matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .plots import GUIDE, Style, axes, curve, finish, pooled_bins

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOGARITHMIC_BELOW = 0.05
"""If most bins have a confidence below this, a reliability diagram needs logarithmic axes."""


def shade(ax: Axes, x: Any, low: Any, high: Any) -> Axes:
    """A band in the colour of the line that was drawn last."""
    order = np.argsort(x)
    ax.fill_between(
        x[order], low[order], high[order], color=ax.lines[-1].get_color(), alpha=0.2, linewidth=0, gid="band"
    )
    return ax


def _top(ax: Axes, drawn_before: bool, highest: float) -> float:
    """The height that shows this curve and those already on the axes."""
    return max(highest, ax.get_ylim()[1] / 1.02 if drawn_before else 0)


def risk(ax: Axes | None, coverage: Any, values: Any, area: float, label: str | None, style: Style) -> Axes:
    ax = axes(ax)
    highest = np.max(values[coverage >= 0.02], initial=0)  # one early mistake would flatten the rest
    top = _top(ax, bool(ax.lines), min(1.5 * highest, 1) or 1)
    steps = np.append(0, coverage), np.append(values[:1], values)
    curve(ax, *steps, f"AURC {area:.4f}", label, None, style, drawstyle="steps-pre")
    return finish(ax, "Coverage", "Risk: error rate of the accepted rows", "upper left", top)


def net_benefit(
    ax: Axes | None, thresholds: Any, benefit: Any, treat_all: Any, label: str | None, positive: Any, style: Style
) -> Axes:
    ax, order = axes(ax), np.argsort(thresholds)
    is_first = not ax.lines
    top = _top(ax, not is_first, 1.15 * np.fmax.reduce(np.fmax(benefit, treat_all), initial=0) or 1)
    ax.axhline(0, **GUIDE, label="treat none" if is_first else None)
    ax.plot(thresholds[order], treat_all[order], color="0.45", linewidth=0.9, label="treat all" if is_first else None)
    curve(ax, thresholds[order], benefit[order], "treat by score", label, positive, style)
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.2 * top, 1.02 * top))
    ax.legend(loc="upper right", frameon=False)
    return ax


def error_bars(ax: Axes, x: Any, low: Any, high: Any) -> Axes:
    """In the colour of the line that was drawn last."""
    ax.vlines(x, low, high, color=ax.lines[-1].get_color(), alpha=0.6, gid="intervals")
    return ax


def quantile_calibration(
    ax: Axes | None,
    confidence: Any,
    accuracy: Any,
    weight: Any,
    ece: float,
    binary: bool,
    label: str | None,
    positive: Any,
    style: Style,
) -> Axes:
    """The arguments are those of `calibration`. The axes span the bins, on a logarithmic scale if these are low."""
    ax, (confidence, accuracy) = axes(ax), pooled_bins(confidence, accuracy, weight)
    if not ax.lines and confidence.any() and np.median(confidence) < LOGARITHMIC_BELOW:
        # Far below the lowest share that was seen, and so around 0, the scale is linear.
        seen = accuracy[accuracy > 0].min(initial=confidence.max())
        least = 10 ** np.floor(np.log10(max(confidence[confidence > 0].min(), seen / 5)))
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
        ax.set_yscale("symlog", linthresh=least, linscale=0.5)
    ax.plot([0, 1], [0, 1], **GUIDE, gid="guide")
    joined = "-" if ax.get_yscale() == "linear" else "none"  # a line would plunge to each bin that has no positive
    curve(ax, confidence, accuracy, f"ECE {ece:.3g}", label, positive, style, marker="o", linestyle=joined)
    values = np.concatenate([np.ravel(own.get_xydata()) for own in ax.lines if own.get_gid() != "guide"])
    scale = ax.xaxis.get_transform()
    low, high = scale.transform(np.array([values.min(initial=1), values.max(initial=0)]))
    limits = scale.inverted().transform(np.array([low, high]) + np.array([-0.06, 0.06]) * (abs(high - low) or 1))
    names = ("Predicted probability", "Share of positives") if binary else ("Confidence", "Accuracy")
    ax.set(xlabel=names[0], ylabel=names[1], xlim=limits, ylim=limits)
    ax.legend(loc="upper left", frameon=False)
    return ax
