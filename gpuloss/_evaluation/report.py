"""The result of an evaluation."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backend import Array, lazy
from .._drawing import text
from .._drawing.results import Shown, frame
from .._metrics import Weighted, find_metric, split_average
from .._statistics import Interval
from . import exporting, showing
from .calibration import Calibration
from .curves import CostCurve, DecisionCurve, PrCurve, RocCurve
from .ranking import OF_CURVES, Extras
from .results import Confusion, Tallied
from .risk import RiskCurve
from .settings import in_words, positive_of, settings_of
from .worst import WorstRow

if TYPE_CHECKING:
    from pandas import DataFrame


def strict(value: Any) -> Any:
    """Plain Python values that strict JSON can hold: NaN is None, and infinities are text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        keys: dict[str, Any] = {}
        for key in value:
            if (other := keys.setdefault(str(key), key)) is not key:
                raise ValueError(f"{other!r} and {key!r} would be one key as text; give them names that differ as text")
        return {name: strict(value[key]) for name, key in keys.items()}
    if isinstance(value, list | tuple | range):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


class GroupColumns(NamedTuple):
    """The numbers of all groups, indexed by their codes."""

    rows: Array
    values: dict[str, Array]


class Groups(Mapping[Any, "Report"]):
    """Each group's report, made on first use: there may be a hundred thousand."""

    def __init__(
        self,
        codes: dict[Any, int] | None = None,
        make: Callable[[int], "Report"] | None = None,
        columns: Callable[[], GroupColumns] | None = None,
        titles: tuple[Any, ...] = (),
    ) -> None:
        self.codes, self._make, self._columns = codes or {}, make, columns
        self.titles = titles
        """The names of the groupings. With several, each key is a pair of such a name and a group's."""
        self.made: dict[int, Report] = {}

    @lazy
    def columns(self) -> GroupColumns:
        return self._columns() if self._columns else GroupColumns(None, {})

    def by_grouping(self) -> list[tuple[Any, dict[Any, int]]]:
        """Each grouping's title, or None, and the codes of its groups."""
        if len(self.titles) <= 1:
            return [(self.titles[0] if self.titles else None, self.codes)] if self.codes else []
        found: dict[Any, dict[Any, int]] = {}
        for (title, name), code in self.codes.items():
            found.setdefault(title, {})[name] = code
        return list(found.items())

    @lazy
    def by_title(self) -> dict[Any, "Groups"]:
        return {title: Groups(codes, self.of_code) for title, codes in self.by_grouping() if title is not None}

    def __getitem__(self, name: Any) -> "Report":
        return self.of_code(self.codes[name])

    def of_code(self, code: int) -> "Report":
        if code not in self.made:
            assert self._make
            self.made[code] = self._make(code)
        return self.made[code]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __getstate__(self) -> dict[str, Any]:
        made = {code: self[name] for name, code in self.codes.items()}
        return {"codes": self.codes, "made": made, "columns": self.columns, "titles": self.titles}


@dataclass(frozen=True, eq=False, repr=False)
class Report(Shown, Mapping[str, float]):
    """A read-only mapping from metric name to value, which `evaluate` and `Evaluator.result` give.

    Printed, it also says which class is positive, how values are averaged, and which settings are in force.

    Attributes
    ----------
    rows : int
        The rows that count: not ignored, and of positive weight.
    device : str
        Where it was computed.
    notes : tuple of str
        Why a value is NaN, or what an average left out.
    worst : tuple of WorstRow
        With ``worst=``, the rows of highest loss, from the worst down.
    worst_by : str or None
        The name of that loss.

    Examples
    --------
    >>> from gpuloss import evaluate
    >>> evaluate([1, 1, 0], [0.9, 0.3, 0.1], ["accuracy", "recall"], kind="probabilities", device="cpu")
    3 rows, 2 classes, on cpu
    positive class 1; threshold: positive if score > 0.5
    accuracy  0.6667
    recall    0.5000  of class 1
    """

    _values: dict[str, float]
    _tallied: Tallied
    _views: tuple[str, ...]
    _extras: Extras
    rows: int
    device: str
    notes: tuple[str, ...]
    _groups: Groups = field(default_factory=Groups)
    worst: tuple[WorstRow, ...] = ()
    worst_by: str | None = None
    _resampling: str = ""
    """In words, how the intervals were drawn."""

    def __getitem__(self, name: str) -> float:
        if name not in self._values:
            if name in self._views:
                raise KeyError(f"{name!r} is not a number; read it as report.{name}")
            raise KeyError(f"{name!r} is not in this report, which has {', '.join(self)}; ask for it with metrics=")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def classes(self) -> Sequence[Any]:
        """What the entries of `per_class` stand for: the classes, or the multilabel labels."""
        return self._tallied.problem.shown

    @property
    def positive(self) -> Any:
        """The positive class; among more than two, or among labels, that of the curves. None if there is none."""
        column = self._extras.column
        return positive_of(self._tallied.problem) if column is None else self.classes[column]

    @property
    def groups(self) -> Mapping[Any, "Report"]:
        """A report for each value of ``by=``. With several groupings the keys are pairs, as ``("site", "north")``."""
        return MappingProxyType(self._groups)

    @property
    def groupings(self) -> Mapping[Any, Mapping[Any, "Report"]]:
        """Where ``by=`` is a mapping or a data frame, the `groups` of each of its groupings."""
        return MappingProxyType({title: MappingProxyType(own) for title, own in self._groups.by_title.items()})

    @lazy
    def _per_class(self) -> dict[str, Array]:
        problem = self._tallied.problem

        def table(w: Weighted) -> dict[str, Array]:
            own = (0, slice(None), 1) if problem.multilabel else (0, 0)
            columns = {"support": w.support[own].astype(np.int64 if self._tallied.counts_rows else np.float64)}
            for name in self:
                if name in self._extras.values:
                    values = self._extras.per_class.get(name)
                elif (values := find_metric(name, problem).by_class(w)) is not None:
                    values = values[0]
                if values is not None:
                    columns[name] = values
            return columns

        return self._tallied.compute(table) if self._has_classes else {}

    @property
    def _has_classes(self) -> bool:
        return self._tallied.by_class and (self._tallied.problem.labelled or self._tallied.problem.multilabel)

    def _require_classes(self, what: str) -> None:
        if self._tallied.by_class and not self._has_classes:
            raise AttributeError(f"these rows have no labels that name their classes, so there is no {what}")
        if not self._has_classes:
            raise AttributeError(
                f"with {len(self.classes):,} classes, a group has no {what} unless a metric needs each class; "
                'add one such as "recall" to metrics='
            )

    @lazy
    def per_class(self) -> Mapping[str, Array]:
        """For "support" and each metric that has them, one value for each of `classes`."""
        self._require_classes("per_class")
        return {name: self._tallied.origin.export(values.copy()) for name, values in self._per_class.items()}

    @property
    def intervals(self) -> Mapping[str, Interval]:
        """With ``confidence_level=``, an interval for each metric that has a sound one."""
        return MappingProxyType(self._extras.intervals)

    @lazy
    def per_class_intervals(self) -> Mapping[str, Interval]:
        """The same for `per_class`; the fields of each interval are arrays."""
        self._require_classes("per_class_intervals")
        export = self._tallied.origin.export
        return {
            name: replace(
                found, **{field: export(np.array(getattr(found, field))) for field in ("estimate", "low", "high")}
            )
            for name, found in self._extras.per_class_intervals.items()
        }

    @property
    def error_bounds(self) -> Mapping[str, float]:
        """For each binned metric, the most by which it can differ from the exact one."""
        return MappingProxyType(self._extras.error_bounds)

    @lazy
    def _prior(self) -> Array:
        return self._tallied.compute(lambda w: w.support / w.total[..., None])

    @lazy
    def prior(self) -> Array:
        """The class prior in effect, after dropping the classes that have no weight."""
        self._require_classes("prior")
        return self._tallied.export(self._prior)

    def _require(self, view: str) -> Tallied:
        if view not in self._views:
            raise AttributeError(f"this report has no {view}; add {view!r} to metrics=")
        return self._tallied

    @lazy
    def confusion(self) -> Confusion:
        """The confusion matrix, if "confusion" is in ``metrics=``."""
        return Confusion(self._require("confusion"))

    @lazy
    def calibration(self) -> Calibration:
        """The bins of confidence, if "calibration" is in ``metrics=``."""
        return Calibration.of(self._require("calibration"))

    @lazy
    def quantile_calibration(self) -> Calibration:
        """The same in bins of equal weight, if "quantile_calibration" is in ``metrics=``."""
        return Calibration.of_ranked(self._require("quantile_calibration"), self._extras.confidences, "quantile")

    def _curve(self, view: str) -> Any:
        self._require(view)
        return self._extras.curves[view]

    @property
    def roc_curve(self) -> RocCurve:
        """The ROC curve, if "roc_curve" is in ``metrics=``."""
        return self._curve("roc_curve")  # type: ignore[no-any-return]

    @property
    def pr_curve(self) -> PrCurve:
        """The precision-recall curve, if "pr_curve" is in ``metrics=``."""
        return self._curve("pr_curve")  # type: ignore[no-any-return]

    @property
    def cost_curve(self) -> CostCurve:
        """The cost curve, if "cost_curve" is in ``metrics=``."""
        return self._curve("cost_curve")  # type: ignore[no-any-return]

    @property
    def risk_curve(self) -> RiskCurve:
        """The risk curve, if "risk_curve" is in ``metrics=``."""
        return self._curve("risk_curve")  # type: ignore[no-any-return]

    @property
    def decision_curve(self) -> DecisionCurve:
        """The decision curve, if "decision_curve" is in ``metrics=``."""
        return self._curve("decision_curve")  # type: ignore[no-any-return]

    def to_html(self, path: str | os.PathLike[str] | None = None, title: str = "Evaluation report") -> str:
        """One offline page, with a picture for each view in the report. It is returned, and written to `path`."""
        from .._drawing import html

        page = showing.page(self, title)
        if path is not None:
            html.write(path, page)
        return page

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values for strict JSON: NaN becomes None, and infinity "inf"."""
        averages = {name: self._average(name) for name in self}
        found = self._plain() | {"averages": averages} | self._settings
        if self._groups.titles:
            found["by"] = self._groups.titles
        if self.worst:
            found |= {"worst_by": self.worst_by, "worst": [row._asdict() for row in self.worst]}
        return strict(found)  # type: ignore[no-any-return]

    def flat(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """Every value, interval and group in one dict of floats, as experiment trackers take it.

        Parameters
        ----------
        prefix : str, optional
            Starts every key. A slash follows it if it ends in a letter or a digit.
        per_class : bool, default False
            Whether to add the values of each class, under keys such as "f1/class/cat".

        Returns
        -------
        dict
            With keys such as "val/f1", "val/f1/low" and, for a group, "val/north/f1".

        Examples
        --------
        >>> from gpuloss import evaluate
        >>> evaluate([1, 0], [1, 1], "accuracy", by=["north", "south"], kind="labels").flat("val/")
        {'val/accuracy': 0.5, 'val/north/accuracy': 1.0, 'val/south/accuracy': 0.0}
        """
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be text, not {prefix!r:.60}")
        return exporting.flat(self, prefix, per_class)

    def to_frame(self, *, per_class: bool = False) -> "DataFrame":
        """A pandas frame with a row for each value.

        Parameters
        ----------
        per_class : bool, default False
            Whether to add the values of each class, and the column "class".

        Returns
        -------
        pandas.DataFrame
            It has "metric", "value" and "rows"; with intervals "low" and "high"; with groups "group", and "by" if
            their groupings have names. "group" and "class" are missing for a value that is over them all.

        Examples
        --------
        >>> from gpuloss import evaluate
        >>> evaluate([1, 0], [1, 1], "accuracy", kind="labels").to_frame()
             metric  value  rows
        0  accuracy    0.5     2
        """
        return frame(exporting.tidy_columns(self, per_class))

    def _plain(self) -> dict[str, Any]:
        extras, classes, prior = self._extras, None, None
        if self._has_classes:
            classes, prior = self.classes, self._prior[0] if self._tallied.problem.multilabel else self._prior[0, 0]
        return {
            "metrics": self._values,
            "intervals": {name: vars(found) for name, found in extras.intervals.items()},
            "error_bounds": extras.error_bounds,
            "rows": self.rows,
            "device": self.device,
            "classes": classes,
            "prior": prior,
            "per_class": self._per_class,
            "per_class_intervals": {name: vars(found) for name, found in extras.per_class_intervals.items()},
            "notes": self.notes,
            "groups": self._plain_groups(),
        }

    def _plain_groups(self) -> dict[Any, Any]:
        groups: dict[Any, Any] = {}
        for title, codes in self._groups.by_grouping():
            own = {name: self._groups.of_code(code)._plain() for name, code in codes.items()}
            groups |= {title: own} if len(self._groups.titles) > 1 else own
        return groups

    def _average(self, name: str) -> str:
        """What a value is over: an average such as "macro", the "positive" class, or all "rows"."""
        problem, extras = self._tallied.problem, self._extras
        if name in extras.values:
            if name in extras.per_class:
                return "macro"
            if (average := split_average(name)[1]) and (problem.multilabel or not problem.binary):
                return average
            is_one_sided = "average_precision" in name or name == "calibration_intercept" or name == "break_even"
            return "positive" if is_one_sided or (name in OF_CURVES and not problem.has_positive) else "rows"
        metric = find_metric(name, problem)
        return metric.average or ("macro" if metric.is_average(problem) else "positive" if metric.rate else "rows")

    @property
    def _remarks(self) -> dict[str, str]:
        """`_average` in words, for each value that is not simply over all rows."""
        words = {"rows": "", "macro": "macro average", "positive": f"of class {self.positive!r:.60}"}
        words |= {"micro": "micro average", "weighted": "average weighted by support", "samples": "average over rows"}
        if self._tallied.problem.multilabel:
            words |= {"macro": "macro average over labels", "positive": f"of label {self.positive!r:.60}"}
        return {name: words[self._average(name)] for name in self}

    @property
    def _settings(self) -> dict[str, Any]:
        tallied = self._tallied
        return settings_of(tallied.problem, tallied.has_weights, self._decides) | {"positive": self.positive}

    @property
    def _decides(self) -> bool:
        """Whether any value rests on a decision."""
        tallied = [find_metric(name, self._tallied.problem) for name in self if name not in self._extras.values]
        return "confusion" in self._views or any(metric.reads == "decisions" for metric in tallied)

    @property
    def _in_force(self) -> list[str]:
        """A line on the positive class and the settings, or no line."""
        problem = self._tallied.problem
        parts = in_words(self._settings | {"positive": positive_of(problem)})
        if self.positive is not None and not problem.has_positive:
            parts.insert(0, f"positive in the curves: {self.positive!r:.60}")
        return [text.printable("; ".join(parts))] if parts else []

    @property
    def _summary(self) -> list[str]:
        size = "" if self._tallied.problem.kind == "log_likelihood" else f"{self._tallied.size}, "
        title = f"{text.counted(self.rows, 'row', 'rows')}, {size}on {self.device}"
        if self.intervals:
            title += f"; {100 * next(iter(self.intervals.values())).confidence_level:g}% intervals"
        return [title, *self._in_force]

    def _blocks(self) -> list[text.Block]:
        return showing.blocks(self)
