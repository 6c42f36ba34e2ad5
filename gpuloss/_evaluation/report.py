"""The result of an evaluation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from .._backend import Array, lazy
from .._drawing import text
from .._metrics import Weighted, find_metric
from .results import Calibration, Confusion, Tallied


def strict(value: Any) -> Any:
    """Plain Python values that strict JSON can hold: NaN is None, and infinities are text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, float]):
    """A read-only mapping from metric name to value."""

    _values: dict[str, float]
    _tallied: Tallied
    _views: tuple[str, ...]
    rows: int
    """The rows that count: not ignored, and of positive weight."""
    device: str
    notes: tuple[str, ...]
    """Why a value is NaN, or what an average left out."""
    _groups: dict[Any, "Report"] = field(default_factory=dict)

    def __getitem__(self, name: str) -> float:
        if name not in self._values:
            raise KeyError(f"{name!r} is not in this report, which has {', '.join(self)}; ask for it with metrics=")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def classes(self) -> Sequence[Any]:
        """What the entries of `per_class` stand for: the classes, or the multilabel labels."""
        return self._tallied.problem.titles

    @property
    def groups(self) -> Mapping[Any, "Report"]:
        """A report for each value of ``by=``."""
        return MappingProxyType(self._groups)

    @lazy
    def _per_class(self) -> dict[str, Array]:
        problem = self._tallied.problem

        def table(w: Weighted) -> dict[str, Array]:
            own = (0, slice(None), 1) if problem.multilabel else (0, 0)
            columns = {"support": w.support[own].astype(np.int64 if self._tallied.counts_rows else np.float64)}
            for name in self:
                metric = find_metric(name, problem)
                if problem.multilabel and not metric.rate and name != "subset_accuracy":
                    columns[name] = metric.value(w)[0]
                elif (values := metric.by_class(w)) is not None:
                    columns[name] = values[own]
            return columns

        return self._tallied.compute(table)  # type: ignore[no-any-return]

    @lazy
    def per_class(self) -> Mapping[str, Array]:
        """For "support" and each metric that has them, one value for each of `classes`."""
        return {name: self._tallied.origin.export(values.copy()) for name, values in self._per_class.items()}

    @lazy
    def _prior(self) -> Array:
        return self._tallied.compute(lambda w: w.support / w.total[..., None])

    @lazy
    def prior(self) -> Array:
        """The class prior in effect, after dropping the classes that have no weight."""
        return self._tallied.export(self._prior)

    def _require(self, view: str) -> Tallied:
        if view not in self._views:
            raise AttributeError(f"this report has no {view}; add {view!r} to metrics=")
        return self._tallied

    @lazy
    def confusion(self) -> Confusion:
        return Confusion(self._require("confusion"))

    @lazy
    def calibration(self) -> Calibration:
        return Calibration.of(self._require("calibration"))

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values for strict JSON: NaN becomes None, and infinity "inf"."""
        whole = {
            "metrics": self._values,
            "rows": self.rows,
            "device": self.device,
            "classes": self.classes,
            "prior": self._prior[0] if self._tallied.problem.multilabel else self._prior[0, 0],
            "per_class": self._per_class,
            "notes": self.notes,
            "groups": {name: group.to_dict() for name, group in self._groups.items()},
        }
        return strict(whole)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        noun = "labels" if self._tallied.problem.multilabel else "classes"
        parts = [f"{self.rows:,} rows, {len(self.classes):,} {noun}, on {self.device}", text.table(self.items())]
        if self._groups:
            rows = [[name, group.rows, *group.values()] for name, group in self._groups.items()]
            more = [f"... and {len(rows) - 20:,} more groups"] * (len(rows) > 20)
            parts += ["", text.table(rows[:20], ["group", "rows", *self]), *more]
        return "\n".join(parts + [f"note: {text.printable(note)}" for note in self.notes])
