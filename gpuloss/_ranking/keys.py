"""Sort keys, which the CPU's loops and the kernels share.

A key is a score's magnitude, with the label in the bit that the sign leaves free, so that only keys need sorting.
Scores from zero up fill the array from the front, with their bits inverted, and the others from the back. Once each
of the two parts is sorted, ascending keys are descending scores.
"""

from abc import ABC, abstractmethod

import numpy as np

from .._backend import Array, Backend
from .scored import Ordered, Scored


class SortedKeys(ABC):
    """A problem's keys, and a payload that moved with them.

    That is each row's weight or its group, if only one is given and it fits; or else the row's number.
    """

    def __init__(self, backend: Backend, scored: Scored, with_rows: bool = False, groups: Array = None) -> None:
        xp, (score, _, mass), n = backend.native, scored, scored.score.size
        self.backend, self.scored = backend, scored
        given = [array for array in (mass, groups) if array is not None]
        fits = len(given) == 1 and given[0].itemsize <= score.itemsize and not with_rows
        self.carried, has_payload = given[0] if fits else None, with_rows or bool(given)
        if has_payload and not fits and n >= 1 << 32:
            raise ValueError("ranking 2**32 rows or more takes float32 weights, and gives no intervals")
        records = xp.empty((n, 1 + has_payload), dtype=f"u{score.itemsize}")
        self.keys = records[:, -1]
        self.payload: Array = records.view(given[0].dtype if fits else np.uint32)[:, 0] if has_payload else None

        front, back, self.negatives, self.positives = self._split().tolist()
        self.parts = [slice(0, int(front)), slice(n - int(back), n)]
        if has_payload and score.itemsize == 8:
            self.keys, self.payload = self._sort_pairs(self.keys, self.payload, self.parts)
        else:  # a short key and its payload make one number
            whole = records.view(np.uint64)[:, 0] if has_payload else self.keys
            self._sort([whole[part] for part in self.parts])

    @abstractmethod
    def _split(self) -> Array:
        """Fill the keys and payload. Return, on the host, either part's length, the negatives and the positives."""

    @abstractmethod
    def _sort(self, arrays: list[Array]) -> None:
        """Sort arrays of integers in place."""

    @abstractmethod
    def _sort_pairs(self, keys: Array, payload: Array, parts: list[slice]) -> tuple[Array, Array]:
        """Both arrays, with each part sorted by its uint64 keys. The keys' lowest bit may be left out of order."""

    def beside_keys(self, array: Array | None) -> Array | None:
        """The weights of `scored`, or the groups, in the order of the keys."""
        if array is None:
            return None
        if self.carried is not None:
            return self.payload
        self.payload[self.parts[0].stop : self.parts[1].start] = 0
        return self.backend.look_up(array, self.payload)

    @classmethod
    def ordered(cls, backend: Backend, scored: Scored) -> Ordered:
        scored = scored.moderated()
        xp, found = backend.native, cls(backend, scored, with_rows=True)
        (front, back), step = found.parts, backend.sizes.summed_rows
        gap = back.start - front.stop
        rows, positive = (xp.empty(found.keys.size - gap, dtype=dtype) for dtype in (found.payload.dtype, bool))
        last = xp.ones(rows.size, dtype=bool)

        def unpack(block: tuple[slice, int]) -> None:
            """Some keys from `start` in a part. The last of a part ends its score."""
            part, start = block
            stop, to = min(start + step, part.stop), start - gap * (part is back)
            keys = found.keys[start : min(stop + 1, part.stop)].copy()
            rows[to : to + stop - start] = found.payload[start:stop]
            positive[to : to + stop - start] = (keys[: stop - start].astype(np.uint8) & 1).view(bool)
            last[to : to + keys.size - 1] = (keys[:-1] ^ keys[1:]) > 1

        blocks = [(part, start) for part in found.parts for start in range(part.start, part.stop, step)]
        list(backend.each(unpack, blocks, rows.size > step))
        mass = None if scored.mass is None else backend.float64(backend.look_up(scored.mass, rows))
        return Ordered(rows, positive, last, mass)
