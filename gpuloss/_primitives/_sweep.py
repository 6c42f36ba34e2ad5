"""One job's passes over batches, on whichever device."""

from dataclasses import replace

from .._backend import Array, Backend
from .._inputs import Batch, Problem, explain, explain_mixed_signs, explain_streamed
from ._blocks import Blocks
from ._job import Job, Rules
from ._launch import launch
from .totals import HEADER, SAW_MINUS_ONE, SAW_ZERO, Totals, first_fault, lay_out

SUBSET_CELLS = 1 << 21


class Sweep:
    """Adds batches to a job's totals."""

    def __init__(
        self, job: Job, problem: Problem, backend: Backend, n_groups: int, weighted: bool, streaming: bool = False
    ) -> None:
        self.problem = problem
        self.backend = backend
        self.rules = Rules(problem, backend)
        self.totals = Totals(lay_out(job, n_groups, problem.n_labels, problem.n_classes, weighted), backend)
        self.streaming = streaming
        self.batches = 0
        self.cells = 0

    def _run(self, job: Job, totals: Totals, batch: Batch) -> Array | None:
        if self.backend.has_kernels:
            return launch(job, self.rules, totals, batch, self.batches, self.cells)
        return Blocks(job, self.rules, totals, batch, self.streaming).run(self.batches, self.cells)

    def add(self, batch: Batch) -> Array | None:
        """Scan a batch. Returns the job's emitted terms, a row of values for each."""
        layout = self.totals.layout
        job, own = layout.job, len(layout.job.emits)
        if layout.sparse_pairs:
            job = job._replace(emits=(*job.emits, "pair", *["weight"] * layout.weighted))
        emitted = self._run(job, self.totals, batch)
        if layout.sparse_pairs and emitted is not None:
            self.totals.add_pairs(emitted[own, :], emitted[own + 1, :] if layout.weighted else None)
        if job.subsets:
            self._add_subsets(batch)
        self.batches += 1
        self.cells += batch.labels.size
        return emitted

    def _add_subsets(self, batch: Batch) -> None:
        """Count whole multilabel rows, from the per-cell errors of a few at a time."""
        backend, layout = self.backend, self.totals.layout
        xp, labels = backend.xp, self.problem.n_labels
        job = Job(emits=("classiferror", "weight"), tallied=False)
        scratch = Totals(lay_out(job, 1, labels, 2, False), backend)  # the main pass reports bad rows
        length = batch.labels.shape[0]
        step = max(1, SUBSET_CELLS * length // max(batch.labels.size, 1))
        for start in range(0, length, step):
            rows = slice(start, start + step)
            weights = None if batch.weights is None else batch.weights[rows]
            part = replace(batch, scores=batch.scores[rows], labels=batch.labels[rows], weights=weights, groups=None)
            found = xp.max(xp.reshape(self._run(job, scratch, part), (2, -1, labels)), axis=2)
            wrong, weight = found[0, :], found[1, :]
            if batch.groups is None:
                keys = backend.zeros(weight.shape[0], "int32")
            else:
                keys = xp.clip(backend.put(batch.groups[rows][..., 0].reshape(-1)), 0, layout.n_groups - 1)
            backend.add_at(self.totals.data, layout.subsets_at, keys, weight * (1 - wrong))
            backend.add_at(self.totals.data, layout.subsets_at + layout.n_groups, keys, weight)

    def check(self, header: Array, batch: Batch | None) -> None:
        """Raise the first fault that a header on the host records."""
        if flagged := first_fault(header):
            if batch is None:
                raise explain_streamed(flagged.fault, flagged.batch, flagged.position, self.problem)
            raise explain(flagged.fault, flagged.position, self.problem, batch)
        if header[SAW_MINUS_ONE] and header[SAW_ZERO] and batch is not None:
            raise explain_mixed_signs(self.problem, batch)


def emit(problem: Problem, batch: Batch, *names: str) -> list[Array]:
    """Some terms of every row of a checked batch, flat and in float64; 0 where ignored."""
    n_groups = len(batch.group_names or [None])
    sweep = Sweep(Job(emits=names, tallied=False), problem, batch.backend, n_groups, batch.weights is not None)
    emitted = sweep.add(batch)
    assert emitted is not None
    sweep.check(batch.backend.get(sweep.totals.data[:HEADER]), batch)
    return [emitted[i, :] for i in range(len(names))]
