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
    reading = rules.reading(batch, (*job.sums, *names), by_row=not job.tallied)
    emits = tuple([(name, terms.dtype(name, reading, batch.weights)) for name in names])
    describe = (backend if resident else HOST).describe
    seen, addresses = zip(*[(None, 0) if array is None else describe(array) for array in batch.arrays], strict=True)
    compiled = backend.compiles(batch.scores.size, totals.streaming or batch.origin.library == "torch")
    prepared = prepare(Signature(backend, backend.sizes, Work(totals.layout, reading, emits), compiled, resident, seen))
    outputs = {name: prepared.output(dtype) for name, dtype in emits}
    if refusal := prepared(addresses, rules, totals, outputs, batch):
        raise explain(refusal[1], refusal[0], rules.problem, batch, totals.batches if totals.streaming else None)
    totals.latest = prepared, rules, addresses
    return outputs


def _borrows_scores(batch: Batch, rules: Rules) -> bool:
    """Whether the batch's own scores are the "score" term already."""
    if batch.labels.size < batch.backend.sizes.borrowed_from:
        return False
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
    """Judge multilabel rows from the terms of their cells, in a second pass of a few rows at a time."""
    layout, backend = totals.layout, totals.backend
    scratch = Totals(lay_out(Job(tallied=False), layout.n_groups, layout.n_labels, 2, False), backend)
    names = whole_rows.terms_for(layout.job, batch)
    given = [name for name in ("scores", "labels", "weights", "groups") if getattr(batch, name) is not None]
    step = max(1, backend.sizes.whole_row_cells * len(batch.labels) // batch.labels.size)

    def sums(start: int) -> Array:
        rows = slice(start, start + step)
        part = replace(batch, reference=None, **{name: getattr(batch, name)[rows] for name in given})
        return whole_rows.sums(totals, _run(part, rules, scratch, names))  # the main pass has reported any bad row

    for own in backend.each(sums, range(0, len(batch.labels), step)):
        whole_rows.add(totals, own)


def scan(batch: Batch, rules: Rules, totals: Totals, names: Sequence[str] = ()) -> dict[str, Array]:
    """Add a batch to the totals. Returns these terms of every row, flat and native, and 0 where it is ignored."""
    layout, wanted = totals.layout, dict.fromkeys(names)
    if batch.costs:
        wanted |= dict.fromkeys(row_costs.terms_for((*layout.job.sums, *names), batch))
    judged_at_once = layout.job.whole_rows and batch.labels.size <= totals.backend.sizes.whole_row_cells
    if judged_at_once:
        wanted |= dict.fromkeys(whole_rows.terms_for(layout.job, batch))
    borrows = "score" in wanted and _borrows_scores(batch, rules)
    if borrows:
        del wanted["score"]
    if layout.sparse_pairs:
        wanted |= dict.fromkeys(("pair", "mass") if layout.weighted else ("pair",))
    columns = _run(batch, rules, totals, tuple(wanted))
    if layout.sparse_pairs:
        totals.add_pairs(columns["pair"], columns.get("mass"))
    if borrows:
        columns["score"] = batch.scores.reshape(-1)
    if judged_at_once:
        whole_rows.add(totals, whole_rows.sums(totals, columns))
    elif layout.job.whole_rows:
        _add_whole_rows(batch, rules, totals)
    if batch.costs:
        columns |= row_costs.add(totals, rules.problem, batch, columns)
    if layout.sparse_pairs or layout.job.whole_rows or borrows or batch.costs:
        columns = {name: columns[name] for name in names}
        batch.repeatable &= bool(judged_at_once) and not (names or layout.sparse_pairs or borrows or batch.costs)
    totals.count(batch.labels.size)
    return columns


def pass_to_repeat(totals: Totals, batch: Batch, addresses: Sequence[int]) -> tuple[Pass, Rules] | None:
    """The pass that has just added this batch, if it did all the work, on the arrays at these addresses."""
    if not (batch.repeatable and totals.latest):
        return None
    prepared, rules, read = totals.latest
    return (prepared, rules) if read == tuple(addresses) else None


def repeat(prepared: Pass, addresses: Sequence[int], rules: Rules, totals: Totals) -> dict[str, Array] | None:
    """As `scan`, for a batch like an earlier one. None if the CPU finds a bad row, which `scan` then explains."""
    emits = prepared.work.emits
    outputs = {name: prepared.output(dtype) for name, dtype in emits} if emits else {}
    if prepared(addresses, rules, totals, outputs):
        return None
    if totals.layout.job.whole_rows:  # then the terms are for those alone
        whole_rows.add(totals, whole_rows.sums(totals, outputs))
        outputs = {}
    totals.count(prepared.size)
    return outputs


def check(header: Array, problem: Problem, batch: Batch | None = None) -> None:
    """Raise the first fault that a header on the host records. `batch` is the only one, if at hand."""
    if flagged := first_fault(header):
        fault, number, position = flagged
        if batch is None:
            raise explain_streamed(fault, number, position, problem)
        raise explain(fault, position, problem, batch)
    if header[SAW_MINUS_ONE] and header[SAW_ZERO]:
        raise explain_mixed_signs(problem, batch)


def scan_only(job: Job, problem: Problem, batch: Batch, names: Sequence[str]) -> tuple[Totals, dict[str, Array]]:
    """Scan the only batch there is. Returns its totals, and the terms as `scan` does."""
    layout = lay_out(job, 1, problem.n_labels, problem.n_classes, batch.weights is not None)
    totals = Totals(layout, batch.backend)
    return totals, scan(batch, Rules(problem, batch.backend), totals, names)


def checked_tables(totals: Totals, problem: Problem, batch: Batch | None) -> dict[str, Array]:
    """Wait for the device, raise any flagged fault, and return the tables on the host."""
    header, sums = totals.read(on_host=True)
    check(header, problem, batch)
    return sums.tables


def scan_once(
    job: Job, problem: Problem, batch: Batch, names: Sequence[str]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """`scan_only`'s terms, and its `checked_tables`."""
    totals, columns = scan_only(job, problem, batch, names)
    return columns, checked_tables(totals, problem, batch)
