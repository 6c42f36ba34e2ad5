"""Confidence against accuracy, in bins from the tally or from ranked rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array, to_numpy
from .._drawing.results import Pointwise
from .._metrics import calibration, over_labels
from .._statistics import Interval
from .bins import Confidences, Strategy
from .results import Tallied
from .settings import positive_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Calibration(Pointwise):
    """Confidence against accuracy in bins. Multilabel arrays have a row for each label.

    Attributes
    ----------
    ece : float
        The expected calibration error: the mean gap between confidence and accuracy, by weight.
    mce : float
        The largest gap in any bin.
    confidence : array
        Each bin's mean confidence; NaN if it is empty.
    accuracy : array
        The share of each bin that is right; with two classes, that is positive.
    weight : array
        Each bin's share of the weight.
    positive : class name or None
        The positive one of two classes.
    strategy : str
        Whether the bins are of equal width ("uniform") or of equal weight ("quantile").
    intervals : mapping of Interval
        With ``confidence_level=``, that of "accuracy", whose ends are arrays.
    """

    ece: float
    mce: float
    confidence: Array = field(repr=False)
    accuracy: Array = field(repr=False)
    weight: Array = field(repr=False)
    positive: Any
    _binary: bool = field(repr=False)
    _labels: Sequence[Any] = field(repr=False)
    strategy: Strategy = field(default="uniform", repr=False)
    intervals: Mapping[str, Interval] = field(default_factory=dict, repr=False)

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw the reliability diagram, and return the axes. `label` names it, and `style` goes to ``Axes.plot``."""
        from .._drawing.curves import Panel

        arrays = {name: np.atleast_2d(values) for name, values in self._arrays().items()}
        panel = Panel(ax, label, self.positive, style)
        draw = panel.calibration if self.strategy == "uniform" else panel.quantile_calibration
        ax = draw(arrays["confidence"], arrays["accuracy"], arrays["weight"], self.ece, self._binary)
        if self.intervals and len(arrays["weight"]) == 1:  # several labels are drawn pooled
            panel.error_bars(arrays["confidence"][0], arrays["low"][0], arrays["high"][0])
        return ax

    def _arrays(self) -> dict[str, Array]:
        arrays = {"confidence": self.confidence, "accuracy": self.accuracy, "weight": self.weight}
        if found := self.intervals.get("accuracy"):
            arrays |= {"low": found.low, "high": found.high}
        return {name: to_numpy(values) for name, values in arrays.items()}

    def _columns(self) -> dict[str, Array]:
        arrays = self._arrays()
        *labels, bins = np.indices(arrays["weight"].shape)
        places = {"label": np.asarray(self._labels)[labels[0]]} if labels else {}
        return {name: values.reshape(-1) for name, values in (places | {"bin": bins} | arrays).items()}

    @classmethod
    def of(cls, tallied: Tallied, sums: Any = None) -> "Calibration":
        """From the tally's bins, or from other `sums` that have what the formulas read of it."""
        w, problem = sums or tallied.weighted, tallied.problem
        with np.errstate(all="ignore"):
            weight = calibration.bin_weight(w)
            ece, mce = (float(over_labels(formula(w), problem)[0]) for formula in (calibration.ece, calibration.mce))
            arrays = w.bins[2] / weight, w.bins[1] / weight, weight / w.total[..., None]
        confidence, accuracy, weight = map(tallied.export, arrays)
        return cls(ece, mce, confidence, accuracy, weight, positive_of(problem), problem.binary, problem.shown)

    @classmethod
    def of_ranked(cls, tallied: Tallied, labels: Sequence[Confidences], strategy: Strategy) -> "Calibration":
        rows = tallied.weighted.rows[0].sum(axis=-1).tolist()
        table = np.stack([own.binned(strategy, count) for own, count in zip(labels, rows, strict=True)], axis=1)[
            :, None
        ]
        found = cls.of(tallied, SimpleNamespace(xp=np, bins=table[:3], total=table[:2].sum(axis=(0, -1))))
        intervals = {}
        if (resampler := labels[0]._resampler) is not None:
            own = resampler.interval(to_numpy(found.accuracy), *table[3:])
            intervals["accuracy"] = replace(
                own, estimate=found.accuracy, low=tallied.export(own.low), high=tallied.export(own.high)
            )
        return replace(found, strategy=strategy, intervals=intervals)
