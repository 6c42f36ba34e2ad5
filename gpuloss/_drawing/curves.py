"""Curves and reliability diagrams. Importing this module imports matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from .plots import GUIDE, Style, axes, literal, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

LOGARITHMIC_BELOW = 0.05
"""If most bins have a confidence below this, a reliability diagram needs logarithmic axes."""

# Each curve's positive class and its entry in the legend. A later curve on the same axes may be of another class.
_curves: WeakKeyDictionary[Line2D, tuple[str, str]] = WeakKeyDictionary()


def _name_classes(ax: Axes) -> None:
    """In the title if all curves have one positive class, and else in the legend. The caller's own title stays."""
    lines = {line: _curves[line] for line in ax.lines if line in _curves}
    names, start = {name for name, _ in lines.values()}, "Positive class: "
    if not ax.get_title() or ax.get_title().startswith(start):
        ax.set_title(start + min(names) if len(names) == 1 else "", size="medium")
    if len(names) > 1:
        for line, (name, entry) in lines.items():
            line.set_label(f"{entry} (class {name})")


def _pooled_bins(confidence: Any, accuracy: Any, weight: Any) -> list[Any]:
    """From (label, bin) arrays: the mean confidence and accuracy of each bin that is in use."""
    share = np.nansum(weight, axis=0)
    return [np.nansum(values * weight, axis=0)[share > 0] / share[share > 0] for values in (confidence, accuracy)]


def _calibration_axes(binary: bool) -> tuple[str, str]:
    return ("Predicted probability", "Share of positives") if binary else ("Confidence", "Accuracy")


class Panel:
    """Draws one model's curve on axes that may have others. Each kind of curve is a method, which returns the axes."""

    def __init__(self, ax: Axes | None, label: str | None, positive: Any, style: Style, band: Any = None) -> None:
        """`band` is x, and the low and high end at each."""
        self.ax, self._label, self._positive, self._style, self._band = axes(ax), label, positive, style, band
        self._is_first = not self.ax.lines

    def _line(self, x: Any, y: Any, figure: str, **usual: Any) -> Any:
        """Draw the curve, and return its colour. `figure` is such as "AUC 0.9"; the caller's style beats `usual`."""
        entry = figure if self._label is None else f" {literal(self._label)}: {figure}"  # a leading "_" would hide it
        (line,) = self.ax.plot(x, y, label=entry, **styled(self._style, **usual))
        if self._positive is not None:
            _curves[line] = literal(self._positive), entry
            _name_classes(self.ax)
        if self._band is not None:
            in_order = np.array(self._band)[:, np.argsort(self._band[0])]
            self.ax.fill_between(*in_order, color=line.get_color(), alpha=0.2, linewidth=0, gid="band")
        return line.get_color()

    def _finish(self, x: str, y: str, corner: Any, top: float = 1, **limits: Any) -> Axes:
        self.ax.set(xlabel=x, ylabel=y, **(limits or {"xlim": (-0.02, 1.02), "ylim": (-0.02 * top, 1.02 * top)}))
        self.ax.legend(loc=corner, frameon=False)
        return self.ax

    def _top(self, highest: float) -> float:
        """The height that shows this curve and those already on the axes."""
        return highest if self._is_first else max(highest, self.ax.get_ylim()[1] / 1.02)

    def roc(self, fpr: Any, tpr: Any, auc: float) -> Axes:
        self.ax.plot([0, 1], [0, 1], **GUIDE)
        self._line(fpr, tpr, f"AUC {auc:.4f}")
        return self._finish("False positive rate", "True positive rate", "lower right")

    def precision_recall(self, recall: Any, precision: Any, average: float, break_even: float) -> Axes:
        steps = np.append(0, recall), np.append(precision[:1], precision)
        colour = self._line(*steps, f"AP {average:.4f}, break-even {break_even:.4f}", drawstyle="steps-pre")
        self.ax.plot(break_even, break_even, "o", color=colour)
        return self._finish("Recall", "Precision", "lower left")

    def cost(self, x: Any, y: Any, area: float, roc_points: tuple[Any, Any] | None) -> Axes:
        if roc_points is not None:
            from matplotlib.collections import LineCollection

            fpr, tpr = (values[:: -(-len(values) // 200)] for values in roc_points)
            lines = [[(0, left), (1, 1 - right)] for left, right in zip(fpr, tpr, strict=True)]
            self.ax.add_collection(LineCollection(lines, color="0.6", linewidth=0.5, alpha=0.6, zorder=0))
        self.ax.plot([0, 0.5, 1], [0, 0.5, 0], **GUIDE)
        self.ax.fill_between(x, y, color=self._line(x, y, f"expected cost {area:.4f}"), alpha=0.15)
        top = 0.6 if roc_points is None else 1
        return self._finish("Probability cost of the positive class", "Normalised cost", "upper center", top)

    def risk(self, coverage: Any, values: Any, area: float) -> Axes:
        highest = np.max(values[coverage >= 0.02], initial=0)  # one early mistake would flatten the rest
        top = self._top(min(1.5 * highest, 1) or 1)
        self._line(np.append(0, coverage), np.append(values[:1], values), f"AURC {area:.4f}", drawstyle="steps-pre")
        return self._finish("Coverage", "Risk: error rate of the accepted rows", "upper left", top)

    def net_benefit(self, thresholds: Any, benefit: Any, treat_all: Any) -> Axes:
        order, top = np.argsort(thresholds), self._top(1.15 * np.fmax.reduce([*benefit, *treat_all, 0]) or 1)
        self.ax.axhline(0, **GUIDE, label="treat none" if self._is_first else None)
        label = "treat all" if self._is_first else None
        self.ax.plot(thresholds[order], treat_all[order], color="0.45", linewidth=0.9, label=label)
        self._line(thresholds[order], benefit[order], "treat by score")
        return self._finish("Threshold probability", "Net benefit", "upper right", ylim=(-0.2 * top, 1.02 * top))

    def calibration(self, confidence: Any, accuracy: Any, weight: Any, ece: float, binary: bool) -> Axes:
        """Each array is (label, bin); several labels are pooled."""
        share, bins = np.nansum(weight, axis=0), weight.shape[1]
        self.ax.plot([0, 1], [0, 1], **GUIDE)
        x, y = _pooled_bins(confidence, accuracy, weight)
        colour = self._line(x, y, f"ECE {ece:.4f}", marker="o")
        label = "share of rows" if self._label is None else None
        self.ax.bar(
            (np.arange(bins) + 0.5) / bins, share / share.sum(), 0.9 / bins, color=colour, alpha=0.2, label=label
        )
        return self._finish(*_calibration_axes(binary), "upper left")

    def quantile_calibration(self, confidence: Any, accuracy: Any, weight: Any, ece: float, binary: bool) -> Axes:
        """As `calibration`, but the axes span the bins, on a logarithmic scale if these are low."""
        ax, (confidence, accuracy) = self.ax, _pooled_bins(confidence, accuracy, weight)
        if self._is_first and confidence.any() and np.median(confidence) < LOGARITHMIC_BELOW:
            # Far below the lowest share that was seen, and so around 0, the scale is linear.
            seen = accuracy[accuracy > 0].min(initial=confidence.max())
            least = 10 ** np.floor(np.log10(max(confidence[confidence > 0].min(), seen / 5)))
            ax.set_xscale("symlog", linthresh=least, linscale=0.5)
            ax.set_yscale("symlog", linthresh=least, linscale=0.5)
        ax.plot([0, 1], [0, 1], **GUIDE, gid="guide")
        joined = "-" if ax.get_yscale() == "linear" else "none"  # a line would plunge to each bin that has no positive
        self._line(confidence, accuracy, f"ECE {ece:.3g}", marker="o", linestyle=joined)
        values = np.concatenate([np.ravel(own.get_xydata()) for own in ax.lines if own.get_gid() != "guide"])
        scale = ax.xaxis.get_transform()
        low, high = scale.transform(np.array([values.min(initial=1), values.max(initial=0)]))
        limits = scale.inverted().transform(np.array([low, high]) + np.array([-0.06, 0.06]) * (abs(high - low) or 1))
        return self._finish(*_calibration_axes(binary), "upper left", xlim=limits, ylim=limits)

    def error_bars(self, x: Any, low: Any, high: Any) -> None:
        """In the colour of the curve that was drawn last."""
        self.ax.vlines(x, low, high, color=self.ax.lines[-1].get_color(), alpha=0.6, gid="intervals")
