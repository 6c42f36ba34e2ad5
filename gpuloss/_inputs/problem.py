"""What is being evaluated, apart from the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from .._backend import Array

KINDS = ("logits", "probabilities", "decision", "labels")


class Form(IntEnum):
    """How a row's scores are read; kernels/row.cuh has the same values."""

    MULTICLASS = 0
    BINARY = 1
    HARD = 2


@dataclass(slots=True)
class Problem:
    """Checked options. Multilabel input is `n_labels` binary problems."""

    form: Form
    kind: str | None
    columns: int
    """Scores in a row: K, or 1 or 2 when binary."""
    n_classes: int
    n_labels: int = 1
    multilabel: bool = False
    names: Sequence[Any] | None = None
    """The classes in column order, or the labels of multilabel input."""
    ignore: tuple[Any, ...] = ()
    signed: bool = False
    """Whether -1 may stand for the first of two classes."""
    prior: Array | None = None
    """Sums to 1; None for the empirical prior."""
    shift: Array | None = None
    """prior / score_prior."""
    cost: Array | None = None
    threshold: Array | None = None

    @property
    def binary(self) -> bool:
        return self.n_classes == 2

    @property
    def largest_cost(self) -> float:
        return 1.0 if self.cost is None else float(self.cost.max())

    @property
    def probabilistic(self) -> bool:
        return self.kind in ("logits", "probabilities")

    @property
    def titles(self) -> Sequence[Any]:
        """What each entry of a per-class result stands for."""
        return self.names or range(self.n_labels if self.multilabel else self.n_classes)

    @property
    def ignored_classes(self) -> list[int]:
        """The columns whose class is also an ignored label."""
        if self.multilabel or not self.ignore:
            return []
        titles = self.titles
        whole = [int(v) if isinstance(v, float) and math.isfinite(v) and v == int(v) else v for v in self.ignore]
        if isinstance(titles, range):
            whole = [v for v in whole if isinstance(v, int)]
        return [titles.index(value) for value in whole if value in titles]

    def require_kind(self, what: str, choices: Sequence[str], why: str) -> None:
        """Refuse `what` unless the scores are of one of these kinds."""
        if self.kind in choices:
            return
        listed = " or ".join(f'kind="{choice}"' for choice in choices)
        if self.kind is None:
            raise ValueError(f"{what} {why}, and gpuloss never guesses what scores are: pass {listed}")
        raise ValueError(f'{what} {why}, which kind="{self.kind}" does not give; it takes {listed}')
