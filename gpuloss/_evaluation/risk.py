"""The risk curve: the error rate among the rows that a model is most confident of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array, lazy
from .._statistics import Interval
from .._statistics.thresholds import Resampler
from .counted import Counted, height_from
from .goals import Goal, Rates, checked_share, only_goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The rows are ranked by confidence, and the wrong ones stand as positives.
_COVERAGE, _RISK = attrgetter("share"), attrgetter("precision")


@dataclass(frozen=True)
class RiskPoint:
    """A confidence from which to accept predictions, and how that does.

    Attributes
    ----------
    threshold : float
        A row is accepted if its confidence is at least this; in the units of `RiskCurve.thresholds`.
    coverage, risk : float
        The share of rows that are accepted, and the share of those that are wrong.
    intervals : mapping of Interval
        If the curve has a ``confidence_level``, one for each of these. They allow for the choice of the threshold.
    """

    threshold: float
    coverage: float
    risk: float
    intervals: Mapping[str, Interval] = field(default_factory=dict, repr=False, compare=False)


class RiskCurve(Counted):
    """One point for each distinct confidence, from the highest down. `risk_curve` gives it."""

    @property
    def _defined(self) -> bool:
        return bool(self._positives or self._negatives)

    @lazy
    def coverage(self) -> Array:
        """The share of rows that are accepted at each threshold."""
        return self._array(_COVERAGE, 1)

    @lazy
    def risk(self) -> Array:
        """The share of the accepted rows that are wrong."""
        return self._array(_RISK, 1)

    @lazy
    def thresholds(self) -> Array:
        """The top class's probability; for logits its log odds, and for decision scores its score."""
        return self._array(lambda _: self._thresholds(1))

    @lazy
    def aurc(self) -> float:
        """The sum of each step in coverage times the risk there."""
        return self._value("aurc")

    def operating_point(self, *, max_risk: float | None = None, coverage: float | None = None) -> RiskPoint:
        """The threshold for one goal. Rows of equal confidence are accepted together.

        Parameters
        ----------
        max_risk : float
            The goal is the most coverage within this risk.
        coverage : float
            The goal is the fewest rows that make up at least this share.

        Returns
        -------
        RiskPoint

        Examples
        --------
        >>> from gpuloss import risk_curve
        >>> risk_curve([1, 0, 1, 0], [0.9, 0.8, 0.8, 0.6], kind="probabilities").operating_point(max_risk=0.4).coverage
        0.75
        """
        name, given = only_goal(max_risk=max_risk, coverage=coverage)
        bound = checked_share(name, given)
        if not self._defined:
            raise ValueError("there is no operating point: no row has weight")
        if name == "max_risk":
            goal = Goal(_COVERAGE, 1, lambda r: r.precision <= bound, f"max_risk={given}")
        else:
            goal = Goal(_COVERAGE, -1, lambda r: (r.share >= bound) & (r.called > 0))
        return RiskPoint(**self._point(goal, {"coverage": _COVERAGE, "risk": _RISK}))

    def _moved(self, resampler: Resampler, counts: Array) -> Array:
        """The risk is a share of the accepted rows, and the coverage one of all rows."""
        total = counts[:, -1].sum()
        by_risk, accepted = resampler.with_share_moved(counts, total), counts.sum(axis=0)
        ends = resampler.with_share_moved(np.array([accepted, total - accepted]), total)[0]
        ends[:, -1] = total
        return np.concatenate([by_risk, counts[:, None] * np.nan_to_num(ends / accepted, posinf=0)], axis=1)

    def _height(self, rates: Rates) -> Array:
        return height_from(rates.share, rates.precision)

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. `label` names the curve; `style` goes to ``Axes.plot``."""
        return self._panel(ax, label, style).risk(*self._thinned(_COVERAGE, _RISK, 1), self.aurc)

    def _columns(self) -> dict[str, Array]:
        return {"threshold": self.thresholds, "coverage": self.coverage, "risk": self.risk}

    def __repr__(self) -> str:
        return self._described(aurc=self.aurc)
