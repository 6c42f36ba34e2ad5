"""The pass on the GPU: choose a kernel for each piece, and launch it. Nothing here waits for the device."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._backend import Array, Kernel, Macros, is_float
from .._backend.sizes import Cuda
from .._backend.sources import THREADS
from .._inputs import ARRAYS, Batch, Form, Piece
from .cuda_cheapest import cheapest
from .cuda_code import printed
from .device import Stored, describe, stored_pieces
from .job import Rules
from .reductions import REDUCTIONS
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


def _shape(work: Work, stored: Stored, few_rows: bool, sizes: Cuda) -> tuple[str, int, dict[str, object]]:
    """The kernel for these rows, the rows that a block takes at a time, and its settings."""
    reading, needs, classes = work.reading, work.needs["scores"], work.reading.form == Form.MULTICLASS
    columns = 0 if classes and "top" not in needs else stored.columns
    itemsizes = [dtype.itemsize for dtype in (stored.scores, stored.reference) if dtype is not None]
    registers = len(itemsizes) * reading.real.itemsize // (2 if reading.shifted else 4)  # for each column in hand
    aligned = math.gcd(stored.alignment // stored.scores.itemsize, columns) if stored.adjacent and columns else 1
    wide = stored.adjacent and max(itemsizes) * columns > sizes.narrow_bytes and "cheapest" not in needs
    if columns <= sizes.narrow_columns // max(1, registers // 2) and not wide:
        held = max(*itemsizes, 4) * len(itemsizes) * max(columns, 1) + stored.labels.itemsize
        unroll = max(1, min(8, sizes.bytes_in_flight // held))
        settings = {"COLUMNS": columns, "PACK": aligned, "UNROLL": unroll, "MULTICLASS": classes}
        return "scan_narrow.cu", THREADS * unroll, settings | {"FUSED_COST": classes and "cheapest" in needs}
    if not stored.adjacent:
        return "scan_strided.cu", 32 if few_rows else THREADS, {"DEPTH": sizes.strided_depth, "SPLIT": few_rows}
    vector = max(min(16 // max(itemsizes), 32 // registers), 4 // min(itemsizes))  # at least a word of each matrix
    team = min(32, max(sizes.least_team, 1 << (columns // vector // (sizes.lane_vectors + 1)).bit_length()))
    if max(itemsizes) * columns >= sizes.block_row_bytes:
        team = THREADS
    depth = max(1, sizes.depth // max(1, vector * registers // 8))
    is_crowded = reading.real.itemsize == 8 or (aligned % vector and len(needs.intersection(REDUCTIONS)) > 2)
    if is_crowded and vector * registers * depth >= 32:  # that would spill registers
        depth = max(1, depth - 1)
    settings = {"TEAM": team, "V": vector, "DEPTH": depth, "ALIGNED": aligned % vector == 0}
    return "scan_wide.cu", THREADS // team, settings


@lru_cache(1024)
def variant_for(work: Work, stored: Stored, few_rows: bool, sizes: Cuda) -> Variant:
    layout, needs, form = work.layout, work.needs["scores"], work.reading.form
    file, rows_in_block, settings = _shape(work, stored, few_rows, sizes)
    narrow = file == "scan_narrow.cu"
    code, numbers, tables = printed(work, stored, wide_sums=not narrow)  # float32 would round many chunks away
    exact = layout.n_groups == 1 and (form == Form.BINARY or (narrow and settings["COLUMNS"] == layout.n_classes))
    given_cheapest = not narrow and "cheapest" in needs
    in_float32 = is_float(stored.scores) and work.reading.real.itemsize == 4
    light = in_float32 and (stored.reference is None or stored.columns <= sizes.narrow_columns // 2)
    settings |= {
        "RESIDENT": sizes.resident if light else 1,
        "ADJACENT": stored.adjacent,
        "GIVEN_CHEAPEST": given_cheapest,
        "TABLES(X)": _shared_memory(layout, tables, exact, sizes.shared_bytes),
    }
    macros = (*stored.macros(work.reading.kind, work.reading.real), *settings.items(), *code)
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
            fields["cheapest"] = cheapest(backend, rules, self.work.reading.real, stored, fields)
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
        for piece in stored_pieces(batch, self.signature.sizes.piece_rows):
            kernel, blocks, fields = self._launch_for(piece, rules)
            queue(kernel, blocks, fields)
            if self.signature.resident and "cheapest" not in fields:
                launches.append((kernel, blocks, fields | {name: fields.get(name, 0) - bases[name] for name in ARRAYS}))
        self._launches = launches if sum([fields["rows"] for *_, fields in launches]) == self.size else []
