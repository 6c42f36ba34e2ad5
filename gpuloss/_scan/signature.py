"""All that a pass depends on, as one frozen value; and the pass, which then needs only addresses and tables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._backend import HOST, Array, Backend
from .._inputs import Batch, Fault
from . import terms
from .job import Reading, Rules
from .totals import Layout, Totals

Emits = tuple[tuple[str, Any], ...]
"""The terms to write out for each row, with their dtypes."""
Refusal = tuple[int, Fault]
"""The position and the fault of a bad row."""


class Work(NamedTuple):
    """What is done for each row."""

    layout: Layout
    reading: Reading
    emits: Emits

    @property
    def needs(self) -> dict[str, frozenset[str]]:
        return terms.needs(self.layout.job, tuple([name for name, _ in self.emits]), self.reading)


class Signature(NamedTuple):
    backend: Backend
    sizes: Any
    work: Work
    compiled: bool
    """Whether the CPU runs it as a vector loop."""
    resident: bool
    """Whether the arrays are in the backend's own memory, and not the host's."""
    arrays: tuple[Any, ...]
    """What `Backend.describe` says of each of `ARRAYS`, or None."""


class Pass(ABC):
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.backend, self.work, self.needs = signature.backend, signature.work, signature.work.needs["scores"]
        self.needs_by_matrix = signature.work.needs
        self.size: int = math.prod(signature.arrays[1][1])
        """The rows, or multilabel cells, in a batch."""

    def batch_at(self, addresses: Sequence[int]) -> Batch:
        owner = self.backend if self.signature.resident else HOST
        scores, labels, weights, groups, reference = [
            seen and owner.view(seen, address) for seen, address in zip(self.signature.arrays, addresses, strict=True)
        ]
        return Batch(
            self.backend, owner.origin, scores, labels, (), labels, scores, weights, groups, reference=reference
        )

    @abstractmethod
    def output(self, dtype: Any) -> Array:
        """An array for one emitted term."""

    @abstractmethod
    def __call__(
        self,
        addresses: Sequence[int],
        rules: Rules,
        totals: Totals,
        outputs: Mapping[str, Array],
        batch: Batch | None = None,
    ) -> Refusal | None:
        """Add a batch to the totals, and write the emitted terms to `outputs`.

        `batch` is the one at these addresses, if it is at hand.

        The CPU returns the first bad row, and then leaves a stream's totals as they were. A GPU only queues the work,
        and flags that row in the totals.
        """
