"""The ranking primitives as CUDA kernels. Each wait for the device is a `get`."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from .._backend import Array, Backend, Kernel
from .._backend.sources import THREADS
from .._compile import Source, c_type, xp
from .._inputs import Piece
from .._scan.device import describe, device_pieces
from . import formulas
from .draws import Draws, poisson_count
from .keys import SortedKeys
from .matrix import Matrix
from .numpy import add_by_block as add_by_block  # array code serves the device too
from .numpy import curve_sums as curve_sums
from .numpy import placements as placements
from .numpy import resampled_table as resampled_table
from .scored import Curves, Ordered, Points, Scored

_WARPS = THREADS // 32


def _function(name: str, formula: Callable[..., Any], arity: int, dtype: Any = xp.float64) -> str:
    """A formula of so many numbers, as a device function."""
    source, names = Source(), [f"x{i}" for i in range(arity)]
    result = formula(*[source.given(own, dtype) for own in names])
    parameters = ", ".join(f"{c_type(dtype)} {own}" for own in names)
    return f"INLINE auto {name}({parameters}) {{ {source.statements()} return {result}; }}"


@cache
def _formulas(kind: str | None, cells: int) -> str:
    functions = [
        _function("wrong_pairs", formulas.wrong_pairs, 3),
        _function("precision_gained", formulas.precision_gained, 3),
        _function("peak_of", lambda *x: formulas.softmax_norms(xp, *x)[1], 3),
        _function("log_total_of", lambda *x: formulas.softmax_norms(xp, *x)[2], 3),
        _function("softmax_key", lambda *x: formulas.softmax_keys(xp, *x)[0], 4),
        _function("position_of", lambda key: formulas.position_of(xp, key, kind), 1),
        _function("grid_cell", lambda key: formulas.grid_cell(xp, key, kind, cells) if cells else key, 1),
        _function("bucket_of", lambda *x: formulas.bucket_of(xp, *x), 5),
        _function("poisson_count", lambda *x: poisson_count(xp, *x), 2, np.dtype(np.uint32)),
    ]
    return " ".join(functions)


def _kernel(
    backend: Backend, file: str, entry: str, macros: dict[str, Any], kind: str | None = None, cells: int = 0
) -> Kernel:
    """The `kind` of the scores and the grid's `cells` matter only to the kernels that place scores."""
    return backend.kernel(file, entry, (("FORMULAS", _formulas(kind, cells)), *macros.items()))


def _step(array: Array | None) -> int:
    return 0 if array is None else array.strides[0] // array.itemsize


def in_blocks(function: Callable[[slice], Any], length: int) -> None:
    function(slice(0, length))


class _Keys(SortedKeys):
    def _launch(self, entry: str, threads: int, **fields: Any) -> None:
        score, _, mass = self.scored
        macros = {"REAL": c_type(score.dtype), "KEY": c_type(self.keys.dtype), "CARRIES_MASS": self.carried is not None}
        macros |= {"MASS": "f32" if mass is None else c_type(mass.dtype), "WEIGHTED": mass is not None}
        macros |= {"PAYLOAD": "u32" if self.carried is None else "MASS"}
        fields |= {"keys": self.keys, "key_step": _step(self.keys), "tally": self.tally}
        _kernel(self.backend, "ranked.cu", entry, macros).over(threads, fields)

    def _split(self) -> Array:
        self.tally, rows = self.backend.zeros(7), self.keys.size
        given = self.scored._asdict() | {"payload": self.payload, "payload_step": _step(self.payload)}
        self._launch("split", rows // 16, rows=rows, **given)
        return self.backend.get(self.tally)[:4]

    def _sort(self, arrays: list[Array]) -> None:
        for array in arrays:
            array.sort()

    def _sort_pairs(self, keys: Array, payload: Array, parts: list[slice]) -> tuple[Array, Array]:
        for part in parts:
            order = keys[part].argsort()
            keys[part], payload[part] = keys[part][order], payload[part][order]
        return keys, payload

    def measured(self) -> Callable[..., None]:
        """Count the points. The result launches the kernel that visits them, given its further arguments."""
        (front, back), mass = self.parts, self.beside_keys(self.scored.mass)
        rows = front.stop + back.stop - back.start
        blocks = min(rows // (4 * THREADS) + 1, 2 * self.backend.processors)  # as many as run at once
        fields = {"rows": rows, "front": front.stop, "gap": back.start - front.stop, "mass": mass}
        fields |= {"mass_step": _step(mass), "stretches": self.backend.native.empty((blocks, _WARPS + 1, 5))}
        self._launch("measure", blocks * THREADS, **fields)
        return lambda **more: self._launch("points", blocks * THREADS, **fields, **more)


ordered = _Keys.ordered


def points(backend: Backend, scored: Scored) -> Points:
    keys = _Keys(backend, scored)
    visit = keys.measured()
    length = int(backend.get(keys.tally)[4]) + 1
    found = Points(backend.native.empty((2, length)), backend.native.empty(length))
    visit(length=length, **found._asdict())
    return found


def area_sums(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> list[float]:
    keys = _Keys(backend, scored)
    keys.measured()(skew=formulas.skew_of(prior, keys.positives, keys.negatives))
    return [keys.positives, keys.negatives, *backend.get(keys.tally)[5:].tolist()]


def _runs(backend: Backend, draws: Draws, rows: int) -> int:
    """Enough runs of rows to fill the device."""
    return max(1, min(rows // 64, 32 * backend.processors // -(-draws.replicates // THREADS)))


def _resample(backend: Backend, entry: str, draws: Draws, fields: dict[str, Any]) -> None:
    table = draws.table()
    macros = {"TABLE": table is not None, "WEIGHTED": fields["values"] is not None, "PRECISION": "skews" in fields}
    counts = {"replicate_keys": draws.keys} if table is None else {"table": np.ascontiguousarray(table)}
    fields = fields | {name: backend.put(array) for name, array in counts.items()} | {"replicates": draws.replicates}
    blocks = -(-draws.replicates // THREADS) * fields["runs"]
    _kernel(backend, "resample.cu", entry, macros).over(blocks * THREADS, fields)


def resampled_sums(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    out, runs = backend.zeros((size, draws.replicates)), _runs(backend, draws, words.size)
    fields = {"units": words, "keys": keys, "values": values, "out": out}
    _resample(backend, "sums", draws, fields | {"rows": words.size, "entries": len(keys), "runs": runs})
    return out


def resampled_areas(backend: Backend, order: Ordered, draws: Draws, words: Array, skew: Array | None) -> Array:
    native, runs = backend.native, _runs(backend, draws, words.size)
    starts = native.concat([native.ones(1, dtype=bool), order.last]).nonzero()[0]  # no run ends inside a tie
    bounds = starts[native.searchsorted(starts, native.arange(runs + 1) * words.size // runs)]
    out, before = native.empty((4, runs, draws.replicates)), backend.zeros((2, runs, draws.replicates))
    fields = {"units": words, "flags": order.flags(), "values": order.mass, "bounds": bounds, "runs": runs, "out": out}
    _resample(backend, "areas", draws, fields)
    before[:, 1:] = native.cumsum(out[:2, :-1], axis=1)
    out[2] += out[0] * before[1]
    sums = out.sum(axis=1)
    if skew is not None:
        _resample(backend, "areas", draws, fields | {"before": before, "skews": backend.put(skew)})
        sums[3] = out[3].sum(axis=0)
    return backend.get(sums)


pieces = device_pieces


def fill_norms(backend: Backend, pieces: Callable[..., Iterator[Piece]], norms: Array) -> None:
    for piece in pieces():
        stored, fields = describe(backend, piece)
        team = 32 if stored.adjacent and stored.columns > 32 else 1
        fields |= {"norms": norms, "n_rows": norms.shape[1], "unit": formulas.softmax_unit(stored.columns)}
        kernel = _kernel(backend, "softmax.cu", "norms", dict(stored.macros("logits"), TEAM=team))
        kernel.over(team * fields["rows"], fields)


def _sorted_positives(launch: Callable[..., None], matrix: Matrix, n_slots: int, every_point: bool) -> dict[str, Any]:
    """The size, keys, slots and weights of the table in kernels/table.cu."""
    backend = matrix.backend
    native, threads = backend.native, min(matrix.mark.size, 8 * THREADS * backend.processors)
    fields = {"true_keys": matrix.true_keys, "n_marks": matrix.mark.size, "n_columns": matrix.n_columns}
    fields["every_point"] = int(every_point)
    fields["claims"] = backend.zeros(1 + threads // 32 + _WARPS, "int64")
    launch("collect", threads, **fields)
    size = n_slots + int(backend.get(fields["claims"][:1])[0])
    table = {"keys": native.empty(size), "slots": native.empty(size, dtype=np.int32)}
    if matrix.mass is not None or every_point:
        table["weights"] = native.empty(size)
    launch("collect", threads, **fields, **table)
    order = table["keys"].argsort()
    if n_slots > 1:
        order = order[table["slots"][order].argsort()]  # stable, and unlike lexsort a radix sort
    return {name: array[order] for name, array in table.items()} | {"size": size}


def _place(matrix: Matrix, shared: dict[str, Any], counts: bool, cells: int = 0) -> None:
    """Run kernels/place.cu over all the scores; with `cells`, onto a grid."""
    backend, spans = matrix.backend, -(-matrix.n_columns // 8)
    macros = {"CELLS": matrix.cells, "MARK": c_type(matrix.mark.dtype), "COUNTS": counts, "GRID": cells}
    macros |= {"SOFTMAX": matrix.norms is not None, "HAS_GROUP": matrix.group is not None}
    macros |= {"HAS_MASS": matrix.mass is not None, "MASS": "f64" if matrix.mass is None else c_type(matrix.mass.dtype)}
    sides = {"marks": matrix.mark, "masses": matrix.mass, "members": matrix.group, "norms": matrix.norms}
    for piece in matrix.pieces():
        stored, fields = describe(backend, piece)
        kernel = _kernel(backend, "place.cu", "place", dict(stored.macros(None)) | macros, matrix.problem.kind, cells)
        runs = max(1, min(-(-2 * fields["rows"] // THREADS), 8 * kernel.resident // spans))
        kernel.over(THREADS * spans * runs, shared | sides | fields | {"n_rows": matrix.n_rows, "runs": runs})


def add_to_grid(matrix: Matrix, table: Array, start: int, cells: int) -> None:
    _place(matrix, {"cells": table[start:], "slots_in_group": matrix.n_columns, "column_slots": 1}, True, cells)


def _placed(
    matrix: Matrix, n_groups: int, micro: bool, precision: bool, curves: bool = False, every_point: bool = False
) -> dict[str, Any]:
    """The kernels' fields, once they have made the area "sums" and, for `curves`, the "points"."""
    backend, native, width = matrix.backend, matrix.backend.native, 1 if micro else matrix.n_columns
    counts, n_slots = precision or matrix.group is not None, n_groups * width
    macros = {"CELLS": matrix.cells, "MARK": c_type(matrix.mark.dtype), "COUNTS": counts}
    shared = {"marks": matrix.mark, "masses": matrix.mass, "members": matrix.group, "sums": backend.zeros(4 * n_slots)}
    shared |= {"slots_in_group": width, "column_slots": int(not micro), "n_slots": n_slots}

    def launch(entry: str, threads: int, **fields: Any) -> None:
        own = macros | {"KEY": c_type(matrix.true_keys.dtype)}
        _kernel(backend, "table.cu", entry, own, matrix.problem.kind).over(threads, shared | fields)

    table = _sorted_positives(launch, matrix, n_slots, every_point)
    size, run = table["size"], 32 * -(-table["size"] // (4 * THREADS * backend.processors))
    runs = -(-size // run)
    table |= {"gains": backend.zeros(size), "heads": native.empty((2, runs)), "run": run, "runs": runs}
    shared |= {"keys": table.pop("keys"), "cells": backend.zeros(2 * size), "frames": native.empty((n_slots, 4))}
    shared |= {"guide": native.empty(4 * size + 1, dtype=np.uint32)}
    if curves:
        table["points"] = native.empty((2, 2 * size))
    launch("frame", n_slots, **table)
    launch("guide", size, **table)

    # Counted negatives enter the sums along the table. Otherwise the negatives look those sums up.
    if counts:
        _place(matrix, shared, counts=True)
    launch("heads", 32 * runs, **table)
    launch("descend", 32 * runs, **table)
    if not counts:
        _place(matrix, shared, counts=False)
    return shared | table


def matrix_sums(matrix: Matrix, n_groups: int, micro: bool, precision: bool) -> Array:
    return matrix.backend.get(_placed(matrix, n_groups, micro, precision)["sums"]).reshape(4, n_groups, -1)


def over_curves(
    function: Callable[[Curves], Array], matrix: Matrix, n_groups: int, micro: bool, every_point: bool
) -> Array:
    backend, table = matrix.backend, _placed(matrix, n_groups, micro, True, curves=True, every_point=every_point)
    starts = backend.get(table["slots"].searchsorted(backend.native.arange(len(table["frames"]) + 1, dtype=np.int32)))
    found = function(Curves.of(backend, table["points"], 2 * starts))
    return found.reshape(len(found), n_groups, -1)
