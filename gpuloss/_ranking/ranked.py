"""Ranked counts: the weight of positives and of negatives at or above each distinct score."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend, Kernel, sizes, to_numpy
from .._backend.sources import c_type

TILE = 2048  # as in kernels/ranked.cu
HOST_CHUNK = 1 << 16
DEVICE_CHUNKS_FROM = 1 << 22
ON_DEVICE_FROM = 1 << 13
"""Fewer rows are sorted on the host in less time than the launches take."""


class Scored(NamedTuple):
    """One binary problem, as flat native arrays."""

    score: Array
    """float32 or float64."""
    mark: Array
    """int8: 0 for a row that does not count, 1 for a negative, 2 for a positive."""
    mass: Array | None = None

    def take(self, rows: Array) -> "Scored":
        return Scored(self.score[rows], self.mark[rows], None if self.mass is None else self.mass[rows])


class Points(NamedTuple):
    """Scores in descending order. Index 0 is the point before the first of them."""

    counts: Array
    """True positives, then false positives: (2, points + 1)."""
    thresholds: Array | None


class Ranked(NamedTuple):
    backend: Backend
    negatives: float
    positives: float
    chunks: Iterator[Points]


def definition(backend: Backend, score: Array, positive: Array, mass: Array | None, whole: bool) -> Ranked:
    """For rows that all count; `positive` is 0 or 1."""
    xp, n = backend.xp, score.shape[0]
    order = xp.argsort(-score, stable=False)
    score, sides = xp.take(score, order), backend.zeros((2, n + 1))
    sides[0, 1:] = xp.take(positive if mass is None else positive * mass, order)
    sides[1, 1:] = (1.0 if mass is None else xp.take(mass, order)) - sides[0, 1:]
    counts, thresholds = xp.cumulative_sum(sides, axis=1), None
    if whole:
        thresholds = backend.zeros(n + 1)
        thresholds[0] = math.inf
        thresholds[1:] += score  # and -0.0 becomes 0.0
    if n and xp.any(tied := score[:-1] == score[1:]):
        is_point = ~backend.zeros(n + 1, "bool")
        is_point[1:-1] = ~tied
        (ends,) = xp.nonzero(is_point)
        counts, thresholds = xp.take(counts, ends, axis=1), xp.take(thresholds, ends) if whole else None
    return Ranked(backend, float(counts[1, -1]), float(counts[0, -1]), iter([Points(counts, thresholds)]))


def from_levels(table: Array, dtype: Any) -> Scored:
    """A weighted row for each cell in use of a host table of 16-bit scores by magnitude, sign and label."""
    cells = np.flatnonzero(table.reshape(-1) != 0)
    score = (cells >> 2 | (cells & 2) << 14).astype(np.uint16).view(dtype).astype(np.float64)
    return Scored(score, (cells & 1).astype(np.int8) + 1, table.reshape(-1)[cells])


def moderate(mass: Array) -> Array:
    """Weights on a scale at which the product of two sums can neither overflow nor vanish."""
    if mass is None or mass.itemsize < 8 or not mass.size or 1e-100 < (peak := float(mass.max())) < 1e100:
        return mass
    return mass * 2.0 ** -max(math.frexp(peak)[1], -1000)


class Sorted:
    """Keys in the order of descending scores, in two parts; kernels/ranked.cu explains them."""

    def __init__(self, backend: Backend, scored: Scored, with_rows: bool = False) -> None:
        xp, (score, mark, mass), n = backend.native, scored, scored.score.size
        self.backend, self.scored = backend, scored
        key_type = np.dtype(f"u{score.itemsize}")
        backend.room(8 * n)  # for the keys and the sort, frees what other libraries only cache
        fits = mass is not None and mass.itemsize <= (4 if backend.has_kernels else score.itemsize)
        self._carries = "ROW" if with_rows else "NOTHING" if mass is None else "MASS_BITS" if fits else "ROW"
        payload_type = f"u{mass.itemsize}" if mass is not None and self._carries == "MASS_BITS" else "u4"
        if self._carries == "ROW" and n >= 1 << 32:
            raise ValueError("ranking 2**32 rows or more takes float32 weights, and gives no intervals")
        if self._carries != "NOTHING" and key_type.itemsize == 4:
            whole = xp.empty(n, dtype=np.uint64)  # one sort moves both halves
            self.payload, self.keys = whole.view(np.uint32)[0::2], whole.view(np.uint32)[1::2]
        else:
            whole = self.keys = xp.empty(n, dtype=key_type)
            self.payload = None if self._carries == "NOTHING" else xp.empty(n, dtype=payload_type)

        if backend.has_kernels:
            fields = {"score": score, "mark": mark, "mass": mass, "rows": n, "tally": (tally := backend.zeros(4))}
            self._kernel("split").over(n // 16, fields | self._fields())
            front, back, self.negatives, self.positives = backend.get(tally).tolist()
        else:
            from . import jitted, rank_loops

            carried = mass.view(payload_type) if self._carries == "MASS_BITS" else None  # type: ignore[union-attr]
            given = [None if a is None else jitted.plain(a) for a in (score.view(key_type), mark, mass, carried)]
            front, back, self.negatives, self.positives = rank_loops.split(*given, self.keys, self.payload)
        self.parts = [slice(0, int(front)), slice(n - int(back), n)]
        if whole is self.keys and self.payload is not None:
            backend.sort_pairs([(self.keys[part], self.payload[part]) for part in self.parts])
        else:
            backend.sort([whole[part] for part in self.parts])

    def _kernel(self, entry: str) -> Kernel:
        score, _, mass = self.scored
        macros = (("REAL", c_type(score.dtype)), ("KEY", c_type(self.keys.dtype)), ("PAYLOAD", self._carries))
        weights = (("MASS", "f32" if mass is None else c_type(mass.dtype)), ("WEIGHTED", mass is not None))
        return self.backend.kernel("ranked.cu", entry, (*macros, *weights))

    def _fields(self) -> dict[str, Any]:
        fields = {"keys": self.keys, "key_step": self.keys.strides[0] // self.keys.itemsize, "payload": self.payload}
        return fields | {"payload_step": 0 if self.payload is None else self.payload.strides[0] // 4}

    def _mass(self) -> Array | None:
        """The weights beside the keys."""
        mass = self.scored.mass
        if mass is None or self._carries == "MASS_BITS":
            return None if mass is None else self.payload.view(mass.dtype)
        self.payload[self.parts[0].stop : self.parts[1].start] = 0
        return mass[self.payload] if self.backend.has_kernels else self.backend.look_up(mass, self.payload)

    def order(self) -> tuple[Array, Array, Array]:
        xp = self.backend.native
        keys = xp.concat([self.keys[part] for part in self.parts])
        last = xp.ones(keys.size, dtype=bool)
        last[:-1] = (keys[:-1] ^ keys[1:]) > 1
        last[max(self.parts[0].stop - 1, 0) : self.parts[0].stop] = True
        return xp.concat([self.payload[part] for part in self.parts]), (keys.astype(np.uint8) & 1).view(bool), last

    def on_device(self, whole: bool) -> Iterator[Points]:
        backend, (front, back), mass = self.backend, self.parts, self._mass()
        xp, rows = backend.native, front.stop + back.stop - back.start
        n_tiles = -(-rows // TILE)
        fields = self._fields() | {
            "rows": rows,
            "front": front.stop,
            "gap": back.start - front.stop,
            "n_tiles": n_tiles,
        }
        fields |= {"mass": mass, "mass_step": 0 if mass is None else mass.strides[0] // mass.itemsize}
        for name, total in (("negative_scale", self.negatives), ("positive_scale", self.positives)):
            fields[name] = 1.0 if mass is None else 2.0 ** min(61 - math.frexp(total)[1], 1000)
        tiles = backend.zeros(3 * (n_tiles + 1), "int64")
        self._kernel("count_tiles").over(32 * n_tiles, fields | {"tiles": tiles})
        tiles = xp.cumsum(tiles)
        step = max(1, n_tiles if whole or rows < DEVICE_CHUNKS_FROM else -(-n_tiles // 3))
        found = backend.get(
            tiles[2 * (n_tiles + 1) :][::step]
            if n_tiles % step == 0
            else xp.concat([tiles[2 * (n_tiles + 1) :][::step], tiles[-1:]])
        )
        before = None
        for i, length in enumerate((np.diff(found) + 1).tolist() or [1]):
            points = Points(xp.empty((2, length)), xp.full(length, math.inf) if whole else None)
            points.counts[:, 0] = 0 if before is None else before
            own = {"tiles": tiles, "first_tile": i * step, "last_tile": min(n_tiles, (i + 1) * step), "length": length}
            self._kernel("points").over(32 * step, fields | own | points._asdict())
            before = points.counts[:, -1].copy()
            yield points
            del points

    def on_host(self, whole: bool) -> Iterator[Points]:
        from .rank_loops import walk

        mass, like, running = self._mass(), self.scored.score.dtype.type(0), np.zeros(2)
        step = self.keys.size if whole else HOST_CHUNK
        counts, found = np.zeros((2, step + 2)), 0
        thresholds = np.empty(step + 2) if whole else None
        for flip, part in zip((True, False), self.parts, strict=True):
            keys, own = self.keys[part], None if mass is None else mass[part]
            for begin in range(0, keys.size, step):
                found = walk(
                    keys, own, begin, min(begin + step, keys.size), flip, like, running, counts, thresholds, found
                )
                if not whole:
                    done, counts = counts[:, : found + 1], np.empty_like(counts)
                    counts[:, 0], found = done[:, -1], 0
                    yield Points(done, None)
        if thresholds is not None:
            thresholds[0] = math.inf
            yield Points(counts[:, : found + 1], thresholds[: found + 1])


def _is_small(backend: Backend, rows: int, repeats: int) -> bool:
    return (
        rows < min(ON_DEVICE_FROM, sizes.CUDA.ranked_from)
        if backend.has_kernels
        else not (rows and repeats and backend.uses_loops(4 * rows * repeats))
    )


def ranked_counts(backend: Backend, scored: Scored, whole: bool = False, repeats: int = 1) -> Ranked:
    """With `whole`, one chunk that has thresholds; otherwise chunks that bound the memory.

    `repeats` is how many such problems the caller has, which decides whether loops are worth loading.
    """
    score, mark, mass = scored = scored._replace(mass=moderate(scored.mass))
    if _is_small(backend, score.size, repeats):
        if backend.has_kernels:
            backend, (score, mark, mass) = HOST, [None if a is None else to_numpy(a) for a in scored]
        if not mark.all():
            score, mark, mass = Scored(score, mark, mass).take(mark != 0)
        mass = None if mass is None else backend.put(mass.astype(np.float64))
        return definition(backend, backend.put(score), backend.put(mark - 1.0), mass, whole)
    found = Sorted(backend, scored)
    return Ranked(
        backend, found.negatives, found.positives, (found.on_device if backend.has_kernels else found.on_host)(whole)
    )


def ranked_order(backend: Backend, scored: Scored, repeats: int = 1) -> tuple[Array, Array, Array]:
    """The rows that count by descending score, whether each is positive, and whether it is the last of its score."""
    if backend.has_kernels or not _is_small(backend, scored.score.size, repeats):
        return Sorted(backend, scored._replace(mass=None), with_rows=True).order()
    rows = np.flatnonzero(scored.mark)
    rows = rows[np.argsort(-scored.score[rows])]
    score = scored.score[rows]
    return rows, scored.mark[rows] == 2, np.append(score[:-1] != score[1:], True)[: rows.size]
