"""A stream's plain batches on the CPU: each is scanned and checked at once, and many are tallied together.

For a batch of a few hundred rows, the tally's forty array operations would cost more than the scan.
"""

import math
from typing import Any

import numpy as np

from .._backend import Array, is_float, locate, to_numpy
from .._inputs import Batch, Form
from . import terms
from ._blocks import SHARED_FROM
from ._sweep import Sweep
from .scan import Rows, Summary
from .tally import entries

MOST_ROWS = 1 << 13


class Pending:
    def __init__(self, sweep: Sweep, scores: Any, dtype: Any) -> None:
        from . import loops

        self._sweep, self._loops, self._library, self._dtype = sweep, loops, type(scores), dtype
        self._needs = terms.needs(sweep.totals.layout.job, sweep.problem.kind)
        self._parts: list[tuple[Array, ...]] = []
        self._rows = 0

    @classmethod
    def after(cls, sweep: Sweep, batch: Batch, scores: Any) -> "Pending | None":
        """If more batches like this one, which wrote out no terms, need nothing but the scan."""
        problem, layout = sweep.problem, sweep.totals.layout
        needs = terms.needs(layout.job, problem.kind)
        plain = problem.form == Form.MULTICLASS and problem.kind != "probabilities" and problem.shift is None
        plain &= problem.names is None and not problem.ignored_classes and batch.groups is None and not layout.weighted
        plain &= bool(needs) and "cheapest" not in needs and not layout.sparse_pairs and is_float(batch.scores.dtype)
        plain &= type(scores) is np.ndarray or locate(scores).library == "torch"
        return (
            cls(sweep, scores, batch.scores.dtype)
            if plain and sweep.backend.uses_loops(batch.scores.size, True)
            else None
        )

    def add(self, y: Any, scores: Any) -> bool:
        """Take N labels and N x K scores; or return False, for the full path to take or refuse them."""
        if type(scores) is not self._library or type(y) is not self._library or getattr(scores, "is_cuda", False):
            return False
        sweep, y, scores = self._sweep, to_numpy(y), to_numpy(scores)
        if scores.shape != (*y.shape, sweep.problem.columns) or y.ndim != 1 or not 0 < scores.size < SHARED_FROM:
            return False
        if (
            scores.dtype != self._dtype
            or y.dtype not in (np.int64, np.int32)
            or not (scores.flags.aligned and y.flags.aligned)
        ):
            return False
        if (labels := self._loops.decode(y, sweep.problem.columns, False, [False, False])) is None:
            return False
        found = self._loops.summarize(scores[None], labels, self._needs, sweep.problem.kind, None)
        if not (math.isfinite(found.top.max()) and math.isfinite(found.top.min())):
            return False
        self._parts.append((labels, *found))
        sweep.batches, sweep.cells, self._rows = sweep.batches + 1, sweep.cells + y.size, self._rows + y.size
        if self._rows >= MOST_ROWS or len(self._parts) >= 64:
            self.flush()
        return True

    def flush(self) -> None:
        if self._parts:
            sweep, (labels, *found) = self._sweep, map(np.concatenate, zip(*self._parts, strict=True))
            self._parts, self._rows = [], 0
            with np.errstate(all="ignore"):
                rows = Rows(sweep.backend.xp, sweep.rules, labels, (), self._loops)
                rows.read_summary(Summary(*found), 0)
                for part in entries(sweep.backend.xp, sweep.totals.layout, rows):
                    sweep.backend.add_at(sweep.totals.data, part.offset, part.keys, part.values)
