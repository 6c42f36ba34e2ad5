"""Evaluation a batch at a time."""

import math
import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self, Unpack

import numpy as np

from .._backend import HOST_ORIGIN, Array, Backend, Origin, locate, to_numpy
from .._inputs import KINDS, Batch, Options, backend_for, check_names, further, glance, in_order, one_of, opened, takes
from .._scan import Totals
from .._scan.kept import Kept
from .._scan.totals import lay_out
from . import snapshot
from .merging import combined
from .plan import Plan, Request
from .ranking import no_rows
from .report import Report
from .snapshot import Snapshot, frozen
from .state import State


def _is_empty(x: Any) -> bool:
    return 0 in x.shape if hasattr(x, "shape") else isinstance(x, Sequence) and not len(x)


class Evaluator:
    """Takes batches, and gives what `evaluate` would give on all of them. See docs/loop.md.

    `groups` declares the names, or the number, of the integer codes in ``by=``. `memory_limit`
    bounds the bytes kept for exact ranking metrics and intervals. The rest is as in `evaluate`.

    >>> evaluator = Evaluator("accuracy", kind="logits")
    >>> evaluator.update([0, 1], [-2.0, 3.0])
    >>> evaluator.update([1, 1], [-1.0, 0.5])
    >>> evaluator.result()["accuracy"]
    0.75
    """

    @takes(without=("weights",))
    def __init__(
        self,
        metrics: str | Iterable[str] | None = None,
        *,
        groups: int | Iterable[Any] | None = None,
        memory_limit: float = 2 << 30,
        bins: int = 15,
        positive: Any = None,
        confidence_level: float | None = None,
        n_resamples: int = 1000,
        rng: Any = None,
        **options: Unpack[Options],
    ) -> None:
        one_of("kind", options.get("kind"), (*KINDS, None))
        if not isinstance(memory_limit, numbers.Real) or not memory_limit > 0:
            raise ValueError(f"memory_limit must be a positive number of bytes, not {memory_limit!r}")
        if groups is not None and not (
            groups := list(check_names(range(groups) if isinstance(groups, int) else groups))
        ):
            raise ValueError("groups is empty; name at least one, or leave it out")
        request = Request.of(metrics, bins, positive, confidence_level, n_resamples, rng)
        device = options.pop("device", None)
        settings = {"request": request._asdict(), "options": options, "groups": groups, "memory_limit": memory_limit}
        self._configure(frozen(settings), device)

    def _configure(self, settings: dict[str, Any], device: Any) -> None:
        self._settings, self._device = settings, device
        self._request, self._groups = Request(**settings["request"]), settings["groups"]
        self._options: Options = settings["options"] | {"device": device}
        self.reset()

    def reset(self) -> None:
        """Forget every batch."""
        self._state: State | None = None
        self._home: Any = None  # the stream that all of the state's work goes to
        self._replays: dict[Any, Any] = {}
        self._empty_batches = 0

    def update(
        self,
        y: Array,
        scores: Array,
        weights: Array | None = None,
        by: Array | None = None,
        clusters: Array | None = None,
    ) -> None:
        """Add a batch. With inputs on a GPU this only queues work, and `result` raises any bad value."""
        state, seen = self._state, None
        if state and clusters is None:
            seen = glance(state.backend, (y, scores, weights, by))
            if seen and (replay := self._replays.get(seen[0])):
                with state.backend.scope(origin := locate(scores), self._home, waits=False):
                    if state.sweep.repeat(replay, seen[1]):
                        state.origin = origin
                        return
        if _is_empty(scores) and _is_empty(y):
            self._empty_batches += state is None
            if state:
                state.sweep.batches += 1
            return
        if by is not None and self._groups is None and locate(by).cuda is not None:
            raise ValueError(
                "by is on a GPU, where finding its values would mean waiting; declare groups= and pass integer codes"
            )
        if by is None and self._groups is not None:
            raise ValueError("groups= is declared, so every batch needs by=")
        options: Options = self._options | {"weights": weights, "clusters": clusters}
        if state is None:
            with opened(y, scores, options, by, whole=False, groups=self._groups) as (problem, batch):
                state = State.starting(
                    Plan(problem, self._request, False), batch, Kept(batch.backend, self._settings["memory_limit"])
                )
                state.sweep.batches = self._empty_batches
                state.add(batch)
                state.backend.hold((y, scores, weights, by, clusters))
                self._state, self._home = state, state.backend.stream()
            return
        origin = locate(scores)
        if (
            origin.cuda is not None
            and not state.backend.has_kernels
            and (backend := backend_for(self._device, origin, math.inf)).has_kernels
        ):
            state = self._rebuild([self._snapshot()], backend, origin)
        with state.backend.scope(origin, self._home):
            batch = further(y, scores, options, by, self._groups, state.problem, state.backend)
            self._add(state, batch)
            state.backend.hold((y, scores, weights, by, clusters))
        state.origin = origin
        layout = state.sweep.totals.layout
        direct = (by is None or self._groups is not None) and (weights is not None) == layout.weighted
        if seen and direct and len(self._replays) < 4096 and (replay := state.sweep.recording(batch, seen[1])):
            self._replays[seen[0]] = replay

    def _add(self, state: State, batch: Batch) -> None:
        """Fit the state and a further batch to each other, and add it."""
        self._require_alike(state, batch.groups is not None, batch.clusters is not None, batch.scores.dtype)
        sweep, xp = state.sweep, batch.xp
        if self._groups is None and batch.group_names is not None and batch.groups is not None:
            batch.groups = xp.asarray(self._places(state, batch.group_names).astype(np.int32))[batch.groups]
        before = vars(sweep.totals).copy()
        if batch.weights is not None and not sweep.totals.layout.weighted:
            sweep.totals.add_row_counts()
            self._replays.clear()
        elif batch.weights is None and sweep.totals.layout.weighted:
            batch.weights = xp.broadcast_to(xp.ones((), dtype=xp.float32), batch.labels.shape)
        try:
            state.add(batch)
        except BaseException:
            vars(sweep.totals).update(before)
            raise

    @staticmethod
    def _require_alike(state: State, grouped: bool, clustered: bool, dtype: Any) -> None:
        assert state.kept is not None
        if grouped != (state.group_names is not None):
            raise ValueError("by= must be given for every batch, or for none")
        if state.kept.length and clustered != ("cluster" in state.kept.columns):
            raise ValueError("clusters= must be given for every batch, or for none")
        if state.level_dtype is not None and dtype != state.level_dtype:
            raise ValueError(
                f"earlier scores were {state.level_dtype} and are ranked as such; give every batch one dtype"
            )

    @staticmethod
    def _places(state: State, names: list[Any]) -> Array:
        """The index of each of these groups, making room for new ones."""
        known = {name: i for i, name in enumerate(state.group_names or ())}
        places = [known.setdefault(name, len(known)) for name in names]
        totals, layout = state.sweep.totals, state.sweep.totals.layout
        if len(known) > layout.n_groups:
            state.sweep.check()
            room = max(len(known), 3 * layout.n_groups // 2)
            grown = Totals(lay_out(layout.job, room, layout.n_labels, layout.n_classes, layout.weighted), state.backend)
            grown.absorb(totals.export(), np.arange(layout.n_groups))
            state.sweep.totals = grown
        state.group_names = list(known)
        return np.array(places)

    def result(self) -> Report:
        """The report on all batches so far. More may follow."""
        if (state := self._state) is None:
            raise no_rows()
        with state.backend.scope(state.origin, self._home):
            report = state.report()
        if self._groups is None:
            report._groups.reorder(in_order(list(report.groups)))
        return report

    def _snapshot(self) -> Snapshot:
        if (state := self._state) is None:
            return Snapshot(self._settings, None, {}, {})
        problem, sweep = state.problem, state.sweep
        assert state.kept is not None
        shape = {"columns": problem.columns, "labels": problem.n_labels, "classes": problem.names}
        shape |= {"groups": state.group_names, "batches": sweep.batches, "cells": sweep.cells}
        shape["levels"] = state.level_dtype and state.level_dtype.name
        with state.backend.scope(state.origin, self._home):
            sweep.check()
            rows = {name: to_numpy(values) for name, values in state.kept.columns.items()}
            return Snapshot(self._settings, shape, sweep.totals.export(), rows)

    def _rebuild(self, parts: Sequence[Snapshot], backend: Backend, origin: Origin) -> State:
        self._state, self._replays = combined(self._settings, parts, backend, origin), {}
        with backend.scope(origin):
            self._home = backend.stream()
        return self._state

    def _absorb(self, parts: Sequence[Snapshot], like: State | None) -> None:
        if any(part.shape for part in parts):
            origin = like.origin if like else HOST_ORIGIN
            backend = self._state.backend if self._state else backend_for(self._device, origin, 0)
            self._rebuild([self._snapshot(), *parts], backend, origin)

    def merge(self, other: "Evaluator") -> Self:
        """Add another evaluator's batches to this one's; the other stays as it is."""
        if not isinstance(other, Evaluator):
            raise TypeError(f"merge takes an Evaluator, not {type(other).__name__}")
        self._absorb([other._snapshot()], self._state or other._state)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and the state to a file that loads on any device. It replaces `path` atomically."""
        snapshot.write(self._snapshot(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Any = None) -> Self:
        """Read a file from `save`. The state moves to a GPU with the first batch that is on one."""
        return cls._from([snapshot.read(path)], device)

    @classmethod
    def _from(cls, parts: Sequence[Snapshot], device: Any, like: State | None = None) -> Self:
        evaluator = cls.__new__(cls)
        evaluator._configure(parts[0].settings, device)
        evaluator._absorb(parts, like)
        return evaluator

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from, ([self._snapshot()], self._device)

    def __repr__(self) -> str:
        state = self._state
        return (
            f"Evaluator({state.sweep.batches:,} batches, on {state.backend.name})"
            if state
            else "Evaluator(no rows yet)"
        )
