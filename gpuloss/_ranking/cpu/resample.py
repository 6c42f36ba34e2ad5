"""Bootstrap replicates on the CPU. A lane is one replicate."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..._backend import Array, Backend, sizes, threads
from ..._compile import Function, Variable, xp
from ..draws import Draws, block_of, poisson_count
from ..scored import Ordered
from .loops import AreaSums, loop

IN_REGISTERS = 6
"""The totals that are summed at once."""


def _counts(word: Any, first: Any, keys: Any, table: Any) -> Any:
    """How often a row counts in a vector of replicates."""
    counts = poisson_count(xp, word, keys.vector(first)) if table is None else table.vector(word * keys.size + first)
    return counts.astype(np.float64)


@loop
def _hash(f: Function, units: Any, salt: Any, last: Any, blocks: Any) -> None:
    for row in f.range(0, units.size, f.lanes):
        own = units.vector(row, units.size - row).astype(np.uint32)
        blocks[row] = block_of(own, salt.astype(np.uint32), last.astype(np.uint32))


@loop
def _scatter(f: Function, table: Any, width: Any, blocks: Any, keys: Any, values: Any) -> None:
    for row in f.range(0, keys.size):
        place = blocks[row].astype(np.int64) * width + keys[row].astype(np.int64)
        table[place] += 1 if values is None else values[row].astype(np.float64)


def add_by_block(
    backend: Backend, table: Array, draws: Draws, units: Array, entries: Iterable[tuple[Array, Array | None]]
) -> None:
    blocks = units
    if draws.in_blocks:
        blocks = np.empty(units.size + 32, np.uint32)  # with room for a whole last vector
        _hash(np.ascontiguousarray(units), draws.salt, draws.n_blocks - 1, blocks)
    for keys, values in entries:
        _scatter(table, table.shape[1], blocks, keys, values)


@loop
def _sum(f: Function, keys: Any, table: Any, counts: Any, out: Any, words: Any, cells: Any, values: Any) -> None:
    width = keys.size
    for row in f.range(0, words.size):
        for first in f.range(0, width, f.lanes):
            counts[first] = _counts(words[row], first, keys, table)
        for i in f.range(row, cells.size, words.size):
            value, start = values[i], cells[i] * width
            for first in f.range(0, xp.where(value != 0, width, 0), f.lanes):
                count, before = counts.vector(first), out.vector(start + first)
                out[start + first] = xp.where(count > 0, before + count * value, before)  # not 0 * inf


@loop
def _multiply(f: Function, keys: Any, table: Any, counts: Any, out: Any, words: Any, cells: Any, values: Any) -> None:
    """BLAS would do as well, but its threads then spin on the cores that the next step needs."""
    for first in f.range(0, keys.size, f.lanes):
        for row in f.range(0, words.size):
            counts[row * f.lanes] = _counts(words[row], first, keys, table)
        for start in f.range(0, cells.size, IN_REGISTERS):
            entries = [xp.minimum(start + i, cells.size - 1) for i in range(IN_REGISTERS)]
            sums = [Variable(f.number(0, xp.float64).spread(f.lanes)) for _ in entries]
            for row in f.range(0, words.size):
                count = counts.vector(row * f.lanes)
                for entry, total in zip(entries, sums, strict=True):
                    with f.contracting():
                        total.value += count * values[entry * words.size + row]
            for entry, total in zip(entries, sums, strict=True):
                out[cells[entry] * keys.size + first] = total.value


@loop
def _walk(f: Function, keys: Any, table: Any, skews: Any, out: Any, words: Any, flags: Any, mass: Any) -> None:
    for first in f.range(0, keys.size, f.lanes):
        sums = AreaSums(f, f.lanes)
        gain, tied = Variable(sums.tp.value), Variable(sums.fp.value)
        seen = Variable(f.number(0, xp.uint8))  # the flags of the rows at this score so far
        for row in f.range(0, words.size):
            count, weight = _counts(words[row], first, keys, table), 1.0 if mass is None else mass[row]
            positive = (flags[row] & 1).astype(np.float64) * weight
            with f.contracting():
                gain.value += count * positive
                tied.value += count * (weight - positive)
                seen.value |= flags[row]
                with f.when(seen.value == 2):
                    sums.fp.value += tied.value
                    tied.value = seen.value = 0
                with f.when(seen.value == 3):
                    sums.add(gain.value, tied.value, None if skews is None else skews.vector(first))
                    gain.value = tied.value = seen.value = 0
        sums.store(out, first)


def _shared(run: Callable[..., int], draws: Draws, own: Array | None, outputs: int, *arrays: Array) -> Array:
    """Share a round among the threads. `own` has a number for each replicate, and the result is (output, replicate)."""
    table = draws.table()

    def one(span: slice) -> Array:
        length = span.stop - span.start
        padded = span.start + np.arange(-(-length // 32) * 32) % length  # to whole vectors
        out = np.zeros((outputs, padded.size))
        run(*[None if a is None else a.take(padded, axis=-1) for a in (draws.keys, table, own)], out, *arrays)
        return out[:, :length]

    step = min(sizes.CPU.loop_replicates, -(-draws.replicates // (32 * threads.count())) * 32)
    return np.concatenate(threads.in_blocks(one, draws.replicates, step), axis=1)


def resampled_sums(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    return _shared(_sum, draws, np.empty(draws.replicates), size, words, keys.ravel(), values.ravel())


def resampled_table(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    def run(replicate_keys: Array, table: Array, _: None, *arrays: Array) -> int:
        return _multiply(replicate_keys, table, np.empty(16 * words.size), *arrays)

    return _shared(run, draws, None, size, words, keys, values.ravel())


def resampled_areas(backend: Backend, order: Ordered, draws: Draws, words: Array, skew: Array | None) -> Array:
    return _shared(_walk, draws, skew, 4, words, order.flags(), order.mass)
