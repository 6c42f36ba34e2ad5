"""Run a scan on the GPU: choose a kernel variant for each piece, and launch it."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._backend import Array, Kernel, Macros, is_float
from .._backend.sources import THREADS, c_type
from .._inputs import Batch, Form
from . import device, terms
from .cheapest import cheapest
from .device import Stored, Tuning, describe, device_pieces
from .job import Job, Rules, real_dtype, sum_tolerance
from .totals import HEADER, Layout, Totals

CACHE_LINES = 256
LEVEL_CACHE_LINES = 3072
Emits = tuple[tuple[str, Any], ...]
"""Terms and their dtypes."""


def _ignored(values: tuple[float, ...]) -> str:
    tests = ["v != v" if math.isnan(value) else f"v == {value!r}".replace("inf", "infinity()") for value in values]
    return f"({' || '.join(tests) or 'false'})"


def _offsets(emits: Emits) -> list[int]:
    """Where each emitted array starts, and the last ends, in bytes a row."""
    return [sum(dtype.itemsize for _, dtype in emits[:i]) for i in range(len(emits) + 1)]


def _tables(layout: Layout, exact: bool, budget: int) -> Iterator[tuple[str, int]]:
    """Share out shared memory; kernels/tally.cuh explains the copies."""
    yield "LEVEL_CELLS", LEVEL_CACHE_LINES if layout.job.levels else 1
    yield "LEVEL_COPIES", int(not layout.job.levels)
    budget = min(budget, 5 << 10) if layout.job.levels else budget
    sizes = {"BIN": layout.cells("bins"), "CLASS": layout.cells("classes"), "PAIR": layout.cells("pairs")}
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
    settings: dict[str, object]
    if columns == 0 or (columns <= tuning.narrow_columns and not wide):
        pack = math.gcd(stored.alignment // size, columns) if stored.adjacent and columns else 1
        unroll = max(1, min(8, tuning.bytes_in_flight // (max(size, 4) * max(columns, 1) + stored.labels.itemsize)))
        fused = form == Form.MULTICLASS and "cheapest" in needs
        settings = {"COLUMNS": columns, "PACK": pack, "ADJACENT": stored.adjacent, "UNROLL": unroll}
        return "scan_narrow.cu", THREADS * unroll, settings | {"FUSED_COST": fused, "SUM_TYPE": "REAL"}
    if not stored.adjacent:
        settings = {"DEPTH": tuning.strided_depth, "SPLIT": few_rows, "SUM_TYPE": "double"}
        return "scan_strided.cu", 32 if few_rows else THREADS, settings
    team = min(32, max(tuning.least_team, 1 << (row_bytes // 16 // (tuning.lane_vectors + 1)).bit_length()))
    if row_bytes >= tuning.block_row_bytes:
        team = THREADS
    aligned = stored.alignment == 16 and row_bytes % 16 == 0
    settings = {"TEAM": team, "DEPTH": min(tuning.depth, 2) if size == 1 else tuning.depth, "ALIGNED": aligned}
    return "scan_wide.cu", THREADS // team, settings | {"SUM_TYPE": "double"}


@lru_cache(1024)
def _variant(
    job: Job,
    emits: Emits,
    layout: Layout,
    stored: Stored,
    reading: tuple[Form, str | None, bool, tuple[float, ...]],
    few_rows: bool,
    tuning: Tuning,
) -> Variant:
    form, kind, signed, ignore = reading
    needs = terms.needs(job, kind)
    file, rows_in_block, settings = _shape(stored, needs, form, few_rows, tuning)
    narrow = file == "scan_narrow.cu"
    known = layout.n_classes if form == Form.BINARY or (narrow and settings["COLUMNS"] == layout.n_classes) else 0
    given_cheapest = not narrow and "cheapest" in needs
    listed = zip(_offsets(emits), emits, strict=False)
    settings |= {f"NEED_{need.upper()}": need in needs for need in ("best", "other", "rank", "total", "squares")}
    settings |= {
        "RESIDENT": tuning.resident if is_float(stored.scores) and stored.scores.itemsize <= 4 else 1,
        "FORM": form.name,
        "CLASSES": known,
        "LABELS_PER_ROW": layout.n_labels,
        "SIGNED": signed,
        "IGNORED(v)": _ignored(ignore),
        "GIVEN_CHEAPEST": given_cheapest,
        "SUMS(X)": " ".join(f"X({i}, {terms.cuda_name(name)})" for i, name in enumerate(job.sums)),
        "EMITS(X)": " ".join(f"X({at}, {c_type(dtype)}, {terms.cuda_name(name)})" for at, (name, dtype) in listed),
        "TALLIED": job.tallied,
        "DECIDES": job.decides,
        "PAIRS": job.pairs and not layout.sparse_pairs,
        "BINNED": job.bins > 0,
        "BINS_BY_CLASS": job.bins_by_class,
        "LEVELS": job.levels,
    }
    tables = _tables(layout, bool(known) and layout.n_groups == 1, tuning.shared_bytes)
    return Variant(file, (*stored.macros(kind), *settings.items(), *tables), rows_in_block, given_cheapest)


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    values: list[Any]


class Replay:
    """A batch's launches, to be repeated on arrays that differ only in their addresses."""

    # What moves with each address of a call.
    _FIELDS = (
        *[(name,) for name in ("labels", "scores", "weights", "groups")],
        ("header", "class_table", "pair_table", "bin_table", "level_table"),
        *[(name,) for name in ("batch", "batch_start")],
    )

    def __init__(self, launches: list[Launch], bases: Sequence[int], cells: int, rules: Rules) -> None:
        self.cells = cells
        self._rules = rules  # the launches point into its tables
        self._launches = []
        for launch in launches:
            index = launch.kernel.arguments.index
            places = [(index[name], i) for i, names in enumerate(self._FIELDS) for name in names]
            self._launches.append((launch, [(at, i, launch.values[at] - bases[i]) for at, i in places]))

    def __call__(self, bases: Sequence[int]) -> None:
        for (kernel, blocks, values), moves in self._launches:
            values = values.copy()
            for at, i, offset in moves:
                values[at] = bases[i] + offset
            kernel.launch(blocks, values)


def launch(
    job: Job, emits: Emits, rules: Rules, totals: Totals, batch: Batch, number: int, start: int
) -> tuple[dict[str, Array], list[Launch] | None]:
    """Queue a batch's kernels; nothing here waits for the device.

    Returns the emitted terms and, unless they use temporary arrays, the launches.
    """
    backend, layout, problem, tuning = totals.backend, totals.layout, rules.problem, device.TUNING
    needs, size = terms.needs(job, problem.kind), batch.labels.size
    base = backend.address(totals.data)
    shared: dict[str, Any] = {
        "header": base,
        "class_table": base + 8 * HEADER,
        "pair_table": base + 8 * layout.at("pairs"),
        "bin_table": base + 8 * layout.at("bins"),
        "level_table": base + 8 * layout.at("levels"),
        "classes": problem.n_classes,
        "n_groups": layout.n_groups,
        "bins": job.bins,
        "batch": number,
        "batch_start": start,
        "threshold": rules.threshold,
        "tolerance": sum_tolerance(batch.scores.dtype, problem.columns),
    }
    emitted = {}
    if emits:
        stride, offsets = -(-size // 256) * 256, _offsets(emits)
        block = backend.zeros(stride * offsets[-1], "uint8")  # ignored rows are not written
        shared |= {"emitted": block, "emitted_stride": stride}
        for at, (name, dtype) in zip(offsets, emits, strict=False):
            emitted[name] = block[at * stride : at * stride + size * dtype.itemsize].view(dtype)
    if {"classifcost", "mincost"} & {*job.sums, *job.emits}:
        shared["cost"] = rules.cost
    if problem.n_labels > 1:
        shared["thresholds"] = rules.thresholds
    if "cheapest" in needs:
        shared["cheapest_sign"], shared["cheapest_cut"] = rules.cheapest_rule

    launches, repeatable = [], not emits and problem.shift is None and batch.resident
    reading = problem.form, problem.kind, problem.signed, batch.ignore
    for piece in device_pieces(problem, batch):
        stored, fields = describe(backend, piece)
        few_rows = not stored.adjacent and fields["rows"] < 8 * THREADS * backend.processors and stored.columns > 128
        variant = _variant(job, emits, layout, stored, reading, few_rows, tuning)
        if variant.given_cheapest:
            fields["cheapest"], repeatable = cheapest(backend, rules, stored, fields), False
        elif "cheapest" in needs and problem.form == Form.MULTICLASS:
            fields["regret"] = rules.regret(real_dtype(stored.scores))
        kernel = backend.kernel(variant.file, "scan", variant.macros)
        blocks = min(-(-fields["rows"] // variant.rows_in_block), tuning.waves * kernel.resident)
        launches.append(Launch(kernel, blocks, kernel.arguments.values(fields | shared)))
        kernel.launch(blocks, launches[-1].values)
    return emitted, launches if repeatable else None
