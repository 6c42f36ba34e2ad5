"""What is being evaluated, apart from the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from .._backend import Array

KINDS = ("logits", "probabilities", "decision", "labels", "log_likelihood")


class Form(IntEnum):
    """How a row's scores are read."""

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
    cost_by_outcome: bool = False
    """Whether `cost` came as "fn" and "fp", and `with_positive` has yet to settle which class they refer to."""
    cost_by_row: bool = False
    """Whether each batch brings its costs. `cost` is then all 0."""
    threshold: Array | None = None
    """For each label, the cut from which the second class is predicted, whichever class is positive."""
    stated_threshold: Array | None = None
    """The caller's threshold, where the first class is positive and so the cut differs from it."""
    has_model_threshold: bool = False
    """Whether the threshold is a `ModelThreshold`."""
    positive: int = 1
    """The index of the positive class, if `has_positive`; 1 for multilabel input."""
    ordered: bool = True
    """False if the order of the classes comes only from sorting, so that it does not say which is positive."""
    singled_out: bool = False
    """Whether hard labels of more than two classes have a positive class, which stands against the rest."""
    header: Sequence[Any] | None = None
    """The column names of the first batch, if it was a data frame; later batches are put in their order."""
    display: tuple[str, ...] | None = None
    """From the `names` option, one for each of `titles`."""
    average_over: tuple[int, ...] | None = None
    """The indices of the classes, or multilabel labels, that enter averages; None for all."""
    temperature: float | None = None
    labelled: bool = True
    """False if the rows have no classes: `y` is None, or there are only log-likelihoods. All count as the first."""
    has_reference: bool = False
    reference_kind: str | None = None

    @property
    def transformed(self) -> bool:
        """Whether the scores are changed before anything is computed from them."""
        return self.shift is not None or self.temperature is not None

    @property
    def binary(self) -> bool:
        return self.n_classes == 2

    @property
    def counts_its_classes(self) -> bool:
        """Whether the values of unnamed hard labels may have set the number of classes, to more than two."""
        return self.form == Form.HARD and self.names is None and not self.binary

    @property
    def has_positive(self) -> bool:
        """Whether precision, recall and the like are one class's, and not averages."""
        return self.singled_out or (self.binary and self.ordered and self.labelled and not self.multilabel)

    @property
    def lacks_positive(self) -> bool:
        """Whether there are two classes, and nothing says which is positive."""
        return self.binary and not self.ordered and not self.multilabel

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
    def shown(self) -> Sequence[Any]:
        """What results call each of `titles`."""
        return self.display or self.titles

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

    @property
    def positive_choices(self) -> str:
        return " or ".join(f"positive={name!r:.60}" for name in self.titles)

    def require_positive(self, what: str) -> None:
        """Refuse `what` if nothing says which of two classes is positive."""
        if self.lacks_positive:
            raise ValueError(
                f"{what} depends on which class is positive, and gpuloss never chooses it by sorting: "
                f"pass {self.positive_choices}"
            )

    def require_kind(self, what: str, choices: Sequence[str], why: str) -> None:
        """Refuse `what` unless the scores are of one of these kinds."""
        if self.kind in choices:
            return
        listed = " or ".join(f'kind="{choice}"' for choice in choices)
        if self.kind is None:
            raise ValueError(f"{what} {why}, and gpuloss never guesses what scores are: pass {listed}")
        raise ValueError(
            f'{what} {why}, which kind="{self.kind}" does not give; get such scores from the model, '
            f"and pass them with {listed}"
        )
