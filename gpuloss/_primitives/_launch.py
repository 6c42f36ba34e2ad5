"""Run a job on the GPU: choose a kernel variant for each piece, and launch it."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import BFLOAT16, Array, Backend, is_float
from .._backend.sources import THREADS
from .._inputs import Batch, Form, Piece, pieces
from . import terms
from ._job import Job, Rules, real_dtype, sum_tolerance
from .scan import shifted, widen
from .totals import HEADER, Layout, Totals

Macros = tuple[tuple[str, object], ...]


class Tuning(NamedTuple):
    """Every launch threshold. ``python -m benchmarks.tune`` measures the alternatives."""

    narrow_columns: int = 32
    """Rows up to this long stay in one thread's registers..."""
    narrow_bytes: int = 96
    """...unless they are contiguous and longer than this."""
    bytes_in_flight: int = 64
    """What a thread of the narrow kernel loads before it computes."""
    lane_vectors: int = 16
    """A team grows until each lane has at most this many 16-byte loads a row."""
    least_team: int = 2
    block_row_bytes: int = 1 << 15
    """From here a whole block takes each row."""
    depth: int = 4
    strided_depth: int = 16
    shared_bytes: int = 24 << 10
    """For the tally's tables."""
    resident: int = 2
    """Blocks that must fit on a multiprocessor, which bounds the registers."""
    waves: int = 2
    """Blocks launched, as a multiple of those that run at once."""
    piece_rows: int = 1 << 30
    staged_bytes: int = 28 << 20
    temporary_bytes: int = 32 << 20


TUNING = Tuning()
CACHE_LINES = 256


@cache
def c_type(dtype: Any) -> str:
    return "bf16" if dtype == BFLOAT16 else f"{dtype.kind.replace('b', 'u')}{dtype.itemsize * 8}"


def _ignored(values: tuple[float, ...]) -> str:
    tests = ["v != v" if math.isnan(value) else f"v == {value!r}".replace("inf", "infinity()") for value in values]
    return f"({' || '.join(tests) or 'false'})"


def _listed(names: tuple[str, ...]) -> str:
    return " ".join(f"X({i}, {terms.cuda_name(name)})" for i, name in enumerate(names))


def _tables(layout: Layout, exact: bool, budget: int) -> Iterator[tuple[str, int]]:
    """Share out shared memory; kernels/tally.cuh explains the copies."""
    sizes = {
        "BIN": layout.subsets_at - layout.bins_at,
        "CLASS": layout.pairs_at - HEADER,
        "PAIR": layout.bins_at - layout.pairs_at,
    }
    for name, cells in sizes.items():
        if cells and not exact:  # a few sizes serve every K
            cells = 1 << (cells - 1).bit_length()
        room = budget // 2 if name == "BIN" else budget
        copies = next((n for n in (THREADS, 32, 16, 8, 4, 2, 1) if cells * n * 8 <= room), 0)
        if not cells:
            cells = copies = 1
        elif not copies:
            cells = CACHE_LINES
        budget -= cells * copies * 8
        yield f"{name}_CELLS", cells
        yield f"{name}_COPIES", copies


class Stored(NamedTuple):
    """What decides the code that reads a piece."""

    scores: Any
    labels: Any
    weights: Any
    grouped: bool
    flat: bool
    columns: int
    adjacent: bool
    alignment: int
    """The bytes, up to 16, that divide the address of every row."""

    def macros(self, kind: str | None) -> Macros:
        return (
            ("SCORE", c_type(self.scores)),
            ("REAL", "float" if real_dtype(self.scores).itemsize == 4 else "double"),
            ("LABEL", c_type(self.labels)),
            ("WEIGHT", "u8" if self.weights is None else c_type(self.weights)),
            ("WEIGHTED", self.weights is not None),
            ("GROUPED", self.grouped),
            ("FLAT", self.flat),
            ("KIND", (kind or "decision").upper()),
        )


def describe(backend: Backend, piece: Piece) -> tuple[Stored, dict[str, Any]]:
    """A piece's types, and the fields of kernels/piece.cuh."""
    scores, labels, weights, groups, start, steps = piece
    outer, inner, columns = scores.shape
    size, address = scores.itemsize, backend.address(scores)
    down, across, step = scores.strides
    fields = {
        "scores": address,
        "rows": outer * inner,
        "inner": inner,
        "columns": columns,
        "score_outer": down // size,
        "score_inner": across // size,
        "score_column": step // size,
        "start": start,
        "position_outer": steps[0],
        "position_inner": steps[1],
    }
    for name, array in (("label", labels), ("weight", weights), ("group", groups)):
        if array is not None:
            fields[name + "s"] = backend.address(array)
            fields[name + "_outer"] = array.strides[0] // array.itemsize
            fields[name + "_inner"] = array.strides[1] // array.itemsize
    alignment = math.gcd(16, address, down * (outer > 1), across * (inner > 1))
    weight_type = None if weights is None else weights.dtype
    adjacent = step == size or columns == 1
    return Stored(
        scores.dtype, labels.dtype, weight_type, groups is not None, outer == 1, columns, adjacent, alignment
    ), fields


class Variant(NamedTuple):
    file: str
    macros: Macros
    rows_in_block: int
    given_cheapest: bool


def _shape(
    stored: Stored, needs: frozenset[str], form: Form, few_rows: bool, tuning: Tuning
) -> tuple[str, int, dict[str, object]]:
    """The kernel for these rows, the rows that a block takes at a time, and its settings."""
    size, columns = stored.scores.itemsize, stored.columns
    row_bytes = size * columns
    if form == Form.MULTICLASS and not needs:
        columns = 0
    wide = stored.adjacent and row_bytes > tuning.narrow_bytes and "cheapest" not in needs
    if columns == 0 or (columns <= tuning.narrow_columns and not wide):
        pack = math.gcd(stored.alignment // size, columns) if stored.adjacent and columns else 1
        unroll = max(1, min(8, tuning.bytes_in_flight // (max(size, 4) * max(columns, 1) + 8)))
        fused = form == Form.MULTICLASS and "cheapest" in needs
        settings = {"COLUMNS": columns, "PACK": pack, "ADJACENT": stored.adjacent, "UNROLL": unroll}
        return "scan_narrow.cu", THREADS * unroll, {**settings, "FUSED_COST": fused, "SUM_TYPE": "REAL"}
    if not stored.adjacent:
        return (
            "scan_strided.cu",
            32 if few_rows else THREADS,
            {"DEPTH": tuning.strided_depth, "SPLIT": few_rows, "SUM_TYPE": "double"},
        )
    team = min(32, max(tuning.least_team, 1 << (row_bytes // 16 // (tuning.lane_vectors + 1)).bit_length()))
    if row_bytes >= tuning.block_row_bytes:
        team = THREADS
    aligned = stored.alignment == 16 and row_bytes % 16 == 0
    depth = min(tuning.depth, 2) if size == 1 else tuning.depth
    return "scan_wide.cu", THREADS // team, {"TEAM": team, "DEPTH": depth, "ALIGNED": aligned, "SUM_TYPE": "double"}


@cache
def _variant(
    job: Job,
    layout: Layout,
    stored: Stored,
    form: Form,
    kind: str | None,
    signed: bool,
    ignore: tuple[float, ...],
    few_rows: bool,
    tuning: Tuning,
) -> Variant:
    needs = terms.needs(job, kind)
    file, rows_in_block, settings = _shape(stored, needs, form, few_rows, tuning)
    narrow = file == "scan_narrow.cu"
    known = layout.n_classes if form == Form.BINARY or (narrow and settings["COLUMNS"] == layout.n_classes) else 0
    given_cheapest = not narrow and "cheapest" in needs
    settings |= {f"NEED_{need.upper()}": need in needs for need in ("best", "other", "rank", "total", "squares")}
    settings |= {
        "RESIDENT": tuning.resident if is_float(stored.scores) and stored.scores.itemsize <= 4 else 1,
        "FORM": form.name,
        "CLASSES": known,
        "LABELS_PER_ROW": layout.n_labels,
        "SIGNED": signed,
        "IGNORED(v)": _ignored(ignore),
        "GIVEN_CHEAPEST": given_cheapest,
        "SUMS(X)": _listed(job.sums),
        "EMITS(X)": _listed(job.emits),
        "TALLIED": job.tallied,
        "DECIDES": job.decides,
        "PAIRS": job.pairs and not layout.sparse_pairs,
        "BINNED": job.bins > 0,
        "BINS_BY_CLASS": job.bins_by_class,
    }
    tables = _tables(layout, bool(known) and layout.n_groups == 1, tuning.shared_bytes)
    return Variant(file, (*stored.macros(kind), *settings.items(), *tables), rows_in_block, given_cheapest)


def device_pieces(batch: Batch, most_rows: int) -> Iterator[Piece]:
    """A batch's pieces on the device; those of a host batch are valid until the next."""
    if batch.resident:
        yield from pieces(batch, most_rows)
        return
    arrays = (batch.scores, batch.labels, batch.weights, batch.groups)
    row_bytes = sum(a.itemsize * math.prod(a.shape[batch.labels.ndim :]) for a in arrays if a is not None)
    parts = list(pieces(batch, max(1, min(most_rows, TUNING.staged_bytes // row_bytes))))
    for staged, part in zip(batch.backend.stage(part.arrays for part in parts), parts, strict=True):
        yield part.holding(staged)


def _cheapest(backend: Backend, rules: Rules, stored: Stored, fields: dict[str, Any]) -> Array:
    """Each row's class of least expected cost, by matrix products on blocks of rows."""
    xp, real, rows = backend.xp, real_dtype(stored.scores), fields["rows"]
    macros = stored.macros(rules.problem.kind)
    numerators, least = (backend.kernel("cheapest.cu", entry, macros) for entry in ("numerators", "least"))
    step = max(1, (TUNING.temporary_bytes + 8 * rows) // (stored.columns * real.itemsize))
    if step > (wave := 32 * backend.processors):  # whole waves of the product's tiles
        step -= step % wave
    step = min(step, rows)
    mass, expected = xp.empty((2, step, stored.columns), dtype=real)
    cheapest = xp.empty(rows, dtype=xp.int32)
    for first in range(0, rows, step):
        count = min(step, rows - first)
        own = fields | {"first": first, "count": count, "cheapest": cheapest}
        blocks = -(-count // (THREADS // 32))
        numerators(min(blocks, 4 * numerators.resident), own | {"block": mass})
        backend.matmul(mass[:count], rules.regret(real).T, expected[:count])
        least(min(blocks, 4 * least.resident), own | {"block": expected})
    return cheapest


def launch(job: Job, rules: Rules, totals: Totals, batch: Batch, number: int, start: int) -> Array | None:
    """Queue a batch's kernels. Nothing here waits for the device."""
    backend, layout, problem, tuning = totals.backend, totals.layout, rules.problem, TUNING
    needs, size = terms.needs(job, problem.kind), batch.labels.size
    emitted = backend.zeros((len(job.emits), size)) if job.emits else None
    base, tolerance = backend.address(totals.data), sum_tolerance(batch.scores.dtype, problem.columns)
    shared = {
        "header": base,
        "class_table": base + 8 * HEADER,
        "pair_table": base + 8 * layout.pairs_at,
        "bin_table": base + 8 * layout.bins_at,
        "emitted": emitted,
        "emitted_stride": size,
        "classes": problem.n_classes,
        "n_groups": layout.n_groups,
        "bins": job.bins,
        "batch": number,
        "batch_start": start,
        "threshold": rules.threshold,
        "tolerance": tolerance,
    }
    if {"classifcost", "mincost"} & {*job.sums, *job.emits}:
        shared["cost"] = rules.cost
    if problem.n_labels > 1:
        shared["thresholds"] = rules.thresholds
    if "cheapest" in needs:
        shared["cheapest_sign"], shared["cheapest_cut"] = rules.cheapest_rule
    most_rows = tuning.piece_rows
    if problem.shift is not None:
        ratio = backend.put(problem.shift)
        most_rows = max(1, tuning.temporary_bytes // (16 * problem.columns))

    for piece in device_pieces(batch, most_rows):
        if problem.shift is not None:
            with np.errstate(all="ignore"):
                wide = widen(backend.xp, piece.scores, np.float64)
                piece = piece._replace(scores=shifted(backend.xp, wide, problem, ratio, tolerance))
        stored, fields = describe(backend, piece)
        few_rows = not stored.adjacent and fields["rows"] < 8 * THREADS * backend.processors and stored.columns > 128
        variant = _variant(
            job, layout, stored, problem.form, problem.kind, problem.signed, batch.ignore, few_rows, tuning
        )
        if variant.given_cheapest:
            fields["cheapest"] = _cheapest(backend, rules, stored, fields)
        elif "cheapest" in needs and problem.form == Form.MULTICLASS:
            fields["regret"] = rules.regret(real_dtype(stored.scores))
        kernel = backend.kernel(variant.file, "scan", variant.macros)
        kernel(min(-(-fields["rows"] // variant.rows_in_block), tuning.waves * kernel.resident), fields | shared)
    return emitted
