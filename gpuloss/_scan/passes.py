"""Prepare the pass that suits a batch, and run it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from .._backend import HOST, Array, is_float
from .._inputs import Batch, Problem, explain, explain_mixed_signs, explain_streamed
from . import row_costs, terms, whole_rows
from .cpu import LoopPass
from .cuda import KernelPass
from .job import Job, Rules
from .numpy import ArrayPass
from .signature import Pass, Signature, Work
from .totals import SAW_MINUS_ONE, SAW_ZERO, Totals, first_fault, lay_out


@lru_cache(1024)
def prepare(signature: Signature) -> Pass:
    if signature.backend.has_kernels:
        return KernelPass(signature)
    return LoopPass(signature) if signature.compiled else ArrayPass(signature)


def _run(batch: Batch, rules: Rules, totals: Totals, names: Sequence[str]) -> dict[str, Array]:
    backend, resident, job = totals.backend, batch.resident, totals.layout.job
    # In float32 a large divergence may be off by some millionths, which only a mean evens out.
    precise = not job.tallied and ("kl" in names or "reverse_kl" in names)
    reading = rules.reading(batch, (*job.sums, *names), precise)
    emits = tuple([(name, terms.dtype(name, reading, batch.weights)) for name in names])
    owner, arrays = (
        backend if resident else HOST,
        (batch.labels, batch.scores, batch.weights, batch.groups, batch.reference),
    )
    seen, addresses = zip(*[(None, 0) if array is None else owner.describe(array) for array in arrays], strict=True)
    compiled = backend.compiles(batch.scores.size, totals.streaming)
    prepared = prepare(Signature(backend, backend.sizes, Work(totals.layout, reading, emits), compiled, resident, seen))
    outputs = {name: prepared.output(dtype) for name, dtype in emits}
    if refusal := prepared(addresses, rules, totals, outputs, batch):
        raise explain(refusal[1], refusal[0], rules.problem, batch, totals.batches if totals.streaming else None)
    totals.latest = None if emits else (prepared, addresses)
    return outputs


def _borrows_scores(batch: Batch, rules: Rules) -> bool:
    """Whether the batch's own scores are the "score" term already."""
    scores, reading = batch.scores, rules.reading(batch)
    native = batch.resident or batch.backend.native is HOST.native
    as_given = (
        reading.columns == 1
        and not rules.problem.transformed
        and is_float(scores.dtype)
        and scores.dtype == reading.real
    )
    return bool(native and as_given and scores.flags.c_contiguous)


def _add_whole_rows(batch: Batch, rules: Rules, totals: Totals) -> None:
    """Judge multilabel rows from the terms of their cells, a few rows at a time."""
    layout, backend = totals.layout, totals.backend
    scratch = Totals(lay_out(Job(tallied=False), layout.n_groups, layout.n_labels, 2, False), backend)
    names = whole_rows.terms_for(layout.job, batch)
    given = [name for name in ("scores", "labels", "weights", "groups") if getattr(batch, name) is not None]

    def cells(rows: slice) -> dict[str, Array]:
        part = replace(batch, reference=None, **{name: getattr(batch, name)[rows] for name in given})
        return _run(part, rules, scratch, names)  # the main pass has reported any bad row

    whole_rows.add(totals, cells, len(batch.labels), batch.labels.size)
    totals.latest = None


def scan(batch: Batch, rules: Rules, totals: Totals, names: Sequence[str] = ()) -> dict[str, Array]:
    """Add a batch to the totals. Returns these terms of every row, flat and native, and 0 where it is ignored."""
    layout, wanted = totals.layout, dict.fromkeys(names)
    if batch.costs:
        wanted |= dict.fromkeys(row_costs.terms_for((*layout.job.sums, *names), batch))
    borrows = "score" in wanted and _borrows_scores(batch, rules)
    if borrows:
        del wanted["score"]
    if layout.sparse_pairs:
        wanted |= dict.fromkeys(("pair", "mass") if layout.weighted else ("pair",))
    columns = _run(batch, rules, totals, tuple(wanted))
    if layout.sparse_pairs:
        totals.add_pairs(columns["pair"], columns.get("mass"))
    if layout.job.whole_rows:
        _add_whole_rows(batch, rules, totals)
    if borrows:
        columns["score"], totals.latest = batch.scores.reshape(-1), None
    if batch.costs:
        columns |= row_costs.add(totals, rules.problem, batch, columns)
    totals.count(batch.labels.size)
    return {name: columns[name] for name in names}


def check(header: Array, problem: Problem, batch: Batch | None = None) -> None:
    """Raise the first fault that a header on the host records. `batch` is the only one, if at hand."""
    if flagged := first_fault(header):
        fault, number, position = flagged
        if batch is None:
            raise explain_streamed(fault, number, position, problem)
        raise explain(fault, position, problem, batch)
    if header[SAW_MINUS_ONE] and header[SAW_ZERO]:
        raise explain_mixed_signs(problem, batch)


def scan_once(
    job: Job, problem: Problem, batch: Batch, names: Sequence[str]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Scan the only batch there is, and wait. Returns the terms as `scan` does, and the tables on the host."""
    layout = lay_out(job, 1, problem.n_labels, problem.n_classes, batch.weights is not None)
    totals = Totals(layout, batch.backend)
    columns = scan(batch, Rules(problem, batch.backend), totals, names)
    header, sums = totals.read(on_host=True)
    check(header, problem, batch)
    return columns, sums.tables
