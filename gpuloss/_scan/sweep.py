"""One job's passes over batches, on whichever device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from .._backend import Array, Backend, threads
from .._inputs import Batch, Problem, explain, explain_mixed_signs, explain_streamed
from . import terms
from .blocks import Blocks
from .job import Job, Rules
from .launch import Replay, launch
from .totals import HEADER, SAW_MINUS_ONE, SAW_ZERO, Layout, Totals, first_fault, lay_out

SUBSET_CELLS = 1 << 21


def _largest(xp: Any, rows: Array) -> Array:
    """NumPy reduces short rows slowly."""
    return reduce(xp.maximum, rows.T) if xp is np and rows.shape[1] <= 32 else xp.max(rows, axis=1)


class Sweep:
    """Adds batches to a job's totals."""

    def __init__(self, layout: Layout, rules: Rules, streaming: bool = False) -> None:
        self.problem: Problem = rules.problem
        self.backend: Backend = rules.backend
        self.rules = rules
        self.totals = Totals(layout, rules.backend)
        self.streaming = streaming
        self.batches = 0
        self.cells = 0
        self._launches: Any = None

    def _run(self, job: Job, totals: Totals, batch: Batch) -> dict[str, Array]:
        emits = tuple([(name, terms.dtype(name, self.problem, batch)) for name in job.emits])
        if self.backend.has_kernels:
            emitted, self._launches = launch(job, emits, self.rules, totals, batch, self.batches, self.cells)
            return emitted
        emitted = {name: np.empty(batch.labels.size, dtype) for name, dtype in emits}
        blocks = Blocks(job, emitted, self.rules, totals, batch, self.streaming)
        first, self._launches = blocks.run(), blocks.repeat
        if first:
            raise explain(first[1], first[0], self.problem, batch, self.batches if self.streaming else None)
        return emitted

    def add(self, batch: Batch, emits: Sequence[str] = ()) -> dict[str, Array]:
        """Scan a batch. Returns these terms of every row, flat and native; 0 where ignored."""
        layout = self.totals.layout
        extra = ("pair", *["weight"] * layout.weighted) if layout.sparse_pairs else ()
        job = layout.job._replace(emits=tuple(dict.fromkeys((*emits, *extra)))) if emits or extra else layout.job
        emitted = self._run(job, self.totals, batch)
        if extra:
            self.totals.add_pairs(emitted["pair"], emitted.get("weight"))
        if job.subsets:
            self._add_subsets(batch)
        self.batches += 1
        self.cells += batch.labels.size
        return {name: emitted[name] for name in emits}

    def _bases(self, addresses: Sequence[int]) -> tuple[int, ...]:
        return *addresses, self.backend.address(self.totals.data), self.batches, self.cells

    def recording(self, batch: Batch, addresses: Sequence[int]) -> Any:
        """The launches of the batch just added, if they read the caller's arrays and nothing else."""
        if self._launches is None or batch.labels is not batch.given_labels or batch.scores is not batch.given_scores:
            return None
        if not self.backend.has_kernels:
            return self._launches if self._launches.reads(addresses) else None
        *bases, batches, cells = self._bases(addresses)
        size = batch.labels.size
        return Replay(self._launches, (*bases, batches - 1, cells - size), size, self.rules)

    def repeat(self, replay: Any, addresses: Sequence[int]) -> bool:
        """Add a batch like a recorded one, given the addresses of its labels, scores, weights and groups.

        False if the CPU found a bad row, which `add` then words.
        """
        if self.backend.has_kernels:
            replay(self._bases(addresses))
        elif not replay(addresses, self.totals.data):
            return False
        self.batches += 1
        self.cells += replay.cells
        return True

    def _add_subsets(self, batch: Batch) -> None:
        """Count whole multilabel rows, from the per-cell errors of a few at a time."""
        backend, layout = self.backend, self.totals.layout
        xp, labels = backend.native, self.problem.n_labels
        plain = batch.weights is None and not batch.ignore
        job = Job(
            emits=("classiferror", *["weight"] * (not plain), *["group"] * (batch.groups is not None)), tallied=False
        )
        scratch = Totals(lay_out(job, layout.n_groups, labels, 2, False), backend)  # the main pass reports bad rows
        length, at = batch.labels.shape[0], layout.at("subsets")
        cells = SUBSET_CELLS if backend.has_kernels else SUBSET_CELLS // 8
        step = max(1, cells * length // max(batch.labels.size, 1))
        names = [name for name in ("scores", "labels", "weights", "groups") if getattr(batch, name) is not None]

        def sums(start: int) -> list[Array]:
            part = replace(batch, **{name: getattr(batch, name)[start : start + step] for name in names})
            found = {name: a.reshape(-1, labels) for name, a in self._run(job, scratch, part).items()}
            errors = found["classiferror"]
            right = (errors @ np.ones(labels) if xp is np else xp.max(errors, axis=1)) == 0
            weight = _largest(xp, found["weight"]) if "weight" in found else None
            if "group" in found:
                group, both = _largest(xp, found["group"]), (right * (1.0 if weight is None else weight), weight)
                return [backend.bincount(group, values, layout.n_groups) for values in both]
            if weight is None:
                return [xp.full(1, 1.0) * count for count in (xp.count_nonzero(right), right.size)]
            return [(weight * right).sum()[None], weight.sum()[None]]

        for parts in threads.imap(sums, range(0, length, step), parallel=not backend.has_kernels):
            self.totals.data[at : at + 2 * layout.n_groups] += backend.put(xp.concat(parts))

    def check(self, header: Array = None, batch: Batch | None = None) -> None:
        """Raise the first fault that the header records. `batch` is the only one, if at hand."""
        if header is None:
            header = self.backend.get(self.totals.data[:HEADER])
        if flagged := first_fault(header):
            if batch is None:
                raise explain_streamed(flagged.fault, flagged.batch, flagged.position, self.problem)
            raise explain(flagged.fault, flagged.position, self.problem, batch)
        if header[SAW_MINUS_ONE] and header[SAW_ZERO]:
            raise explain_mixed_signs(self.problem, batch)


def sweep_for(job: Job, problem: Problem, batch: Batch, streaming: bool = False) -> Sweep:
    """Empty totals that suit a first batch."""
    n_groups, k = max(1, len(batch.group_names or ())), problem.n_classes
    # On the CPU, a few rows are quicker to list than a large table is to clear.
    sparse = (
        job.pairs and not (streaming or batch.backend.has_kernels) and n_groups * k * k > 4 * batch.labels.size + 4096
    )
    layout = lay_out(job, n_groups, problem.n_labels, k, batch.weights is not None, sparse)
    return Sweep(layout, Rules(problem, batch.backend), streaming)


def emit(problem: Problem, batch: Batch, *names: str) -> list[Array]:
    """Some terms of every row of a checked batch, flat and native; 0 where ignored."""
    sweep = sweep_for(Job(tallied=False), problem, batch)
    emitted = sweep.add(batch, names)
    sweep.check(batch=batch)
    return list(emitted.values())
