"""The pass on the GPU: choose a kernel for each piece, and launch it. Nothing here waits for the device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from .._backend import Array, Kernel, Macros, is_float
from .._backend.sizes import Cuda
from .._backend.sources import THREADS
from .._inputs import ARRAYS, Batch, Form, Piece
from .cuda_cheapest import cheapest
from .cuda_code import printed
from .device import Stored, describe, device_pieces
from .job import Rules, real_dtype
from .signature import Pass, Signature, Work
from .totals import Layout, Totals

CACHE_LINES = 256
LEVEL_CACHE_LINES = 3072


def _shared_memory(layout: Layout, tables: list[str], exact: bool, budget: int) -> str:
    """Each table's cells and copies in shared memory; kernels/tally.cuh explains them."""
    shares = []
    if "levels" in tables:
        shares.append(f"X(levels, {LEVEL_CACHE_LINES}, 0)")
        budget = min(budget, 5 << 10)
    for name in [name for name in ("bins", "groups", "classes", "pairs") if name in tables]:
        cells = layout.cells(name) if exact else 1 << (layout.cells(name) - 1).bit_length()  # a few sizes serve every K
        room = budget // 2 if name in ("bins", "groups") else budget
        copies = next((n for n in (THREADS, 32, 16, 8, 4, 2, 1) if cells * n * 8 <= room), 0)
        budget -= cells * copies * 8
        shares.append(f"X({name}, {cells if copies else CACHE_LINES}, {copies})")
    return " ".join(shares)


class Variant(NamedTuple):
    file: str
    macros: Macros
    numbers: dict[str, float]
    rows_in_block: int
    given_cheapest: bool


def _paired_shape(stored: Stored, few_rows: bool, sizes: Cuda) -> tuple[str, int, dict[str, object]]:
    size, columns = stored.scores.itemsize, stored.columns
    pack = math.gcd(stored.alignment // size, columns, 8) if stored.adjacent else 1
    depth = min(max(2, 8 // pack), columns // pack)
    chunks = max(1, columns // (2 * pack * depth))  # so that each lane has at least two
    team = min(32, 1 << (chunks.bit_length() - 1)) if stored.adjacent or few_rows else 1
    return "scan_pair.cu", THREADS // team, {"TEAM": team, "PACK": pack, "DEPTH": depth, "ADJACENT": stored.adjacent}


def _shape(
    stored: Stored, needs: frozenset[str], form: Form, few_rows: bool, sizes: Cuda
) -> tuple[str, int, dict[str, object]]:
    """The kernel for these rows, the rows that a block takes at a time, and its settings."""
    size, columns = stored.scores.itemsize, stored.columns
    row_bytes = size * columns
    if form == Form.MULTICLASS and stored.reference is not None:
        return _paired_shape(stored, few_rows, sizes)
    if form == Form.MULTICLASS and "top" not in needs:
        columns = 0
    wide = stored.adjacent and row_bytes > sizes.narrow_bytes and "cheapest" not in needs
    settings: dict[str, object]
    if columns == 0 or (columns <= sizes.narrow_columns and not wide):
        pack = math.gcd(stored.alignment // size, columns) if stored.adjacent and columns else 1
        unroll = max(1, min(8, sizes.bytes_in_flight // (max(size, 4) * max(columns, 1) + stored.labels.itemsize)))
        fused = form == Form.MULTICLASS and "cheapest" in needs
        settings = {"COLUMNS": columns, "PACK": pack, "ADJACENT": stored.adjacent, "UNROLL": unroll}
        return (
            "scan_narrow.cu",
            THREADS * unroll,
            settings | {"FUSED_COST": fused, "MULTICLASS": form == Form.MULTICLASS},
        )
    if not stored.adjacent:
        settings = {"DEPTH": sizes.strided_depth, "SPLIT": few_rows}
        return "scan_strided.cu", 32 if few_rows else THREADS, settings
    team = min(32, max(sizes.least_team, 1 << (row_bytes // 16 // (sizes.lane_vectors + 1)).bit_length()))
    if row_bytes >= sizes.block_row_bytes:
        team = THREADS
    aligned = stored.alignment == 16 and row_bytes % 16 == 0
    settings = {"TEAM": team, "DEPTH": min(sizes.depth, 2) if size == 1 else sizes.depth, "ALIGNED": aligned}
    return "scan_wide.cu", THREADS // team, settings


@lru_cache(1024)
def variant_for(work: Work, stored: Stored, few_rows: bool, sizes: Cuda) -> Variant:
    layout, needs, form = work.layout, work.needs["scores"], work.reading.form
    file, rows_in_block, settings = _shape(stored, needs, form, few_rows, sizes)
    narrow = file == "scan_narrow.cu"
    code, numbers, tables = printed(work, stored, wide_sums=not narrow)  # float32 would round many chunks away
    exact = layout.n_groups == 1 and (form == Form.BINARY or (narrow and settings["COLUMNS"] == layout.n_classes))
    given_cheapest = not narrow and "cheapest" in needs
    settings |= {
        "RESIDENT": sizes.resident if is_float(stored.scores) and stored.scores.itemsize <= 4 else 1,
        "GIVEN_CHEAPEST": given_cheapest,
        "TABLES(X)": _shared_memory(layout, tables, exact, sizes.shared_bytes),
    }
    macros = (*stored.macros(work.reading.kind), *settings.items(), *code)
    return Variant(file, macros, numbers, rows_in_block, given_cheapest)


Launch = tuple[Kernel, int, dict[str, Any]]
"""A kernel, its blocks, and the arguments that describe its piece."""


class KernelPass(Pass):
    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self._launches: list[Launch] = []
        """If every piece is read in place: its launch, with offsets in place of the batch's addresses."""

    def output(self, dtype: Any) -> Array:
        return self.backend.zeros(self.size, dtype)  # ignored rows are not written

    def _launch_for(self, piece: Piece, rules: Rules) -> Launch:
        backend, sizes = self.backend, self.signature.sizes
        stored, fields = describe(backend, piece)
        few_rows = not stored.adjacent and fields["rows"] < 8 * THREADS * backend.processors and stored.columns > 128
        variant = variant_for(self.work, stored, few_rows, sizes)
        if variant.given_cheapest:
            fields["cheapest"] = cheapest(backend, rules, stored, fields)
        kernel = backend.kernel(variant.file, "scan", variant.macros)
        blocks = min(-(-fields["rows"] // variant.rows_in_block), sizes.waves * kernel.resident)
        return kernel, blocks, fields | variant.numbers

    def __call__(
        self,
        addresses: Sequence[int],
        rules: Rules,
        totals: Totals,
        outputs: Mapping[str, Array],
        batch: Batch | None = None,
    ) -> None:
        reading = self.work.reading
        shared = {"totals": totals.data, "batch": totals.batches, "batch_start": totals.cells}
        shared |= rules.arguments(self.needs, reading) | {f"output_{i}": a for i, a in enumerate(outputs.values())}
        bases = dict(zip(ARRAYS, addresses, strict=True))

        def queue(kernel: Kernel, blocks: int, fields: dict[str, Any]) -> None:
            totals.torn = True
            kernel.launch(blocks, kernel.arguments.values(fields | shared))

        if self._launches:
            for kernel, blocks, fields in self._launches:
                queue(kernel, blocks, fields | {name: base + fields[name] for name, base in bases.items()})
            return
        batch, launches = batch or self.batch_at(addresses), []
        wide = reading.form != Form.HARD and reading.real != real_dtype(batch.scores.dtype)
        problem = replace(rules.problem, temperature=None) if reading.tempered else rules.problem
        for piece in device_pieces(problem, batch, wide=wide):
            kernel, blocks, fields = self._launch_for(piece, rules)
            queue(kernel, blocks, fields)
            if self.signature.resident and not (wide or reading.transformed or "cheapest" in fields):
                launches.append((kernel, blocks, fields | {name: fields.get(name, 0) - bases[name] for name in ARRAYS}))
        self._launches = launches if sum([fields["rows"] for *_, fields in launches]) == self.size else []
