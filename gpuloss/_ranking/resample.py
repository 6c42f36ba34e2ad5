"""Many bootstrap replicates from per-row values, or from one sorted order."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, threads, to_numpy
from .._backend.sources import THREADS
from .draws import POISSON_LIMITS, Draws
from .ranked import Scored, moderate, ranked_order

LOOP_REPLICATES = 256
TEMPORARY_COUNTS = 1 << 20


def _launch(
    backend: Backend, entry: str, draws: Draws, fields: dict[str, Any], weighted: bool = False, precision: bool = False
) -> None:
    macros = (("TABLE", draws.table is not None), ("POISSON(X)", " ".join(f"X({limit}u)" for limit in POISSON_LIMITS)))
    kernel = backend.kernel("resample.cu", entry, (*macros, ("WEIGHTED", weighted), ("PRECISION", precision)))
    counts = {"replicate_keys": backend.put(draws.keys)} if draws.table is None else {"table": backend.put(draws.table)}
    kernel.over(
        THREADS * -(-draws.replicates // THREADS) * fields["runs"], fields | counts | {"replicates": draws.replicates}
    )


def _runs(backend: Backend, draws: Draws, rows: int) -> int:
    """Enough runs of rows to fill the device."""
    return max(1, min(rows // 64, 32 * backend.processors // -(-draws.replicates // THREADS)))


def _on_threads(draws: Draws, rows: int, run: Callable[[slice, Array, Array, Array], None]) -> Array:
    """Call a loop on each span of replicates, with its table, keys and (rows, span) output."""

    def one(span: slice) -> Array:
        part = draws.part(span)
        out = np.zeros((rows, part.replicates))
        run(span, np.zeros((0, 0), np.uint8) if part.table is None else part.table, part.keys, out)
        return out

    step = min(LOOP_REPLICATES, -(-draws.replicates // (32 * threads.count())) * 32)
    return np.concatenate(
        list(threads.imap(one, [slice(i, i + step) for i in range(0, draws.replicates, step)])), axis=1
    )


def resampled_sums(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    """Segment sums of native (entry, row) arrays, as (key, replicate)."""
    xp, replicates = backend.xp, draws.replicates
    if backend.has_kernels:
        fields = {"units": words, "keys": keys, "values": values, "out": (out := backend.zeros((size, replicates)))}
        _launch(
            backend,
            "sums",
            draws,
            fields | {"rows": words.size, "entries": len(keys), "runs": _runs(backend, draws, words.size)},
        )
        return out
    if backend.uses_loops(2 * keys.size * replicates):
        from . import resample_loops

        return _on_threads(
            draws, size, lambda _, *given: resample_loops.sums(words, *given[:2], keys, values, given[2])
        )
    counts, out = backend.put(draws.counts(np, words)), backend.zeros(size * replicates)
    for key, value in zip(keys.astype(np.int64), values, strict=True):
        cells = backend.put(key[:, None] * replicates + np.arange(replicates))
        weighted = xp.where(counts > 0, counts * backend.put(value[:, None]), 0.0)  # not 0 * inf
        out += backend.segment_sum(xp.reshape(cells, (-1,)), xp.reshape(weighted, (-1,)), size * replicates)
    return xp.reshape(out, (size, replicates))


class Ordered(NamedTuple):
    """The rows that count, by descending score."""

    backend: Backend
    rows: Array
    positive: Array
    last: Array
    """Whether each is the last of its score."""
    mass: Array | None

    @classmethod
    def of(cls, backend: Backend, scored: Scored, repeats: int = 1) -> "Ordered":
        rows, positive, last = ranked_order(backend, scored, repeats)
        mass = None if scored.mass is None else moderate(backend.float64(scored.mass[rows]))
        return cls(backend, rows, positive, last, mass)

    def placements(self) -> tuple[Array, float, float]:
        """The other class's weight ahead of each row, with ties counting half; then negatives and positives."""
        xp = self.backend.native
        if self.backend.uses_loops(4 * self.rows.size):
            from . import resample_loops

            ahead = np.empty(self.rows.size)
            negatives, positives = resample_loops.placements(self.positive, self.last, self.mass, ahead)
            return ahead, negatives, positives
        (ends,) = xp.nonzero(self.last)
        counts = xp.zeros((2, ends.size + 1))
        for side, own in zip(counts, (self.positive, ~self.positive), strict=True):
            side[1:] = xp.cumsum(own * (1.0 if self.mass is None else self.mass))[ends]
        middles = (counts[:, 1:] + counts[:, :-1]) / 2
        positives, negatives = to_numpy(counts[:, -1]).tolist()
        return middles.reshape(-1)[xp.cumsum(self.last) - self.last + self.positive * ends.size], negatives, positives

    def points(self, draws: Draws, words: Array) -> Iterator[Array]:
        """The definition: native cumulative (positives or negatives, replicate, point), a few replicates at a time."""
        xp, step = self.backend.native, max(1, TEMPORARY_COUNTS // max(words.size, 1))
        (ends,) = xp.nonzero(self.last)
        for start in range(0, draws.replicates, step):
            weights = draws.part(slice(start, start + step)).counts(xp, words).T * (
                1.0 if self.mass is None else self.mass
            )
            sides = xp.cumsum(xp.stack([weights * self.positive, weights * ~self.positive]), axis=2)
            yield xp.concat([xp.zeros((*sides.shape[:2], 1)), sides[..., ends]], axis=2)

    def area_sums(self, draws: Draws, words: Array, skew: Callable[[Array, Array], Array] | None) -> Array:
        """From kernels or loops: positives, negatives, wrong pairs and precision by replicate, on the host.

        `skew` gives the negatives' factor from the first two; without it the precision is left out.
        """
        backend, xp = self.backend, self.backend.native
        flags = self.positive.astype(np.uint8) + 2 * self.last.astype(np.uint8)
        if not backend.has_kernels:
            from . import resample_loops

            mass = np.zeros(0) if self.mass is None else self.mass

            def walk(factors: Array) -> Array:
                return _on_threads(
                    draws,
                    4,
                    lambda span, *given: resample_loops.areas(words, *given[:2], flags, mass, factors[span], given[2]),
                )

            found = walk(np.ones(0 if skew is None else draws.replicates))
            factors = None if skew is None else np.ones(draws.replicates) * skew(found[0], found[1])
            return found if factors is None or (factors == 1).all() else walk(factors)

        (ends,), runs = xp.nonzero(self.last), _runs(backend, draws, words.size)
        cuts = (
            ends[xp.searchsorted(ends, xp.arange(1, runs + 1) * words.size // runs - 1)] + 1
        )  # no run ends inside a tie
        fields = {"units": words, "flags": flags, "values": self.mass, "runs": runs}
        fields |= {
            "bounds": xp.concat([xp.zeros(1, dtype=cuts.dtype), cuts]),
            "out": (out := xp.empty((4, runs, draws.replicates))),
        }
        _launch(backend, "areas", draws, fields, self.mass is not None)
        before = xp.cumsum(out[:2], axis=1) - out[:2]
        out[2] += out[0] * before[1]
        found = to_numpy(out.sum(axis=1))
        if skew is not None:
            factors = xp.asarray(np.ones(draws.replicates) * skew(found[0], found[1]))
            _launch(
                backend,
                "areas",
                draws,
                fields | {"before": xp.concat([before.reshape(-1), factors])},
                self.mass is not None,
                True,
            )
            found[3] = to_numpy(out[3].sum(axis=0))
        return found
