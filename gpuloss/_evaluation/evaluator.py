"""Evaluation a batch at a time."""

import math
import numbers
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self, Unpack

from .._backend import HOST_ORIGIN, Array, Backend, Origin, locate, select
from .._inputs import KINDS, Options, further, glance, one_of, opened
from .._inputs.groupings import argument_name, checked_groups, declared_for, groupings_of
from .._inputs.head import has_head
from .._inputs.options import EvaluatorOptions
from .._inputs.outcomes import costs_in, is_by_row, of_batch
from .._inputs.signatures import documented, shared_options
from .._scan import Pass, pass_to_repeat
from .merging import empty_state, require_same, snapshot_of
from .plan import Request, plan_for
from .ranking import no_rows
from .report import Report
from .snapshot import File, Snapshot, frozen
from .state import State

MOST_KNOWN_BATCHES = 4096


def _is_empty(x: Any) -> bool:
    return 0 in x.shape if hasattr(x, "shape") else isinstance(x, Sequence) and not len(x)


class Evaluator:
    """Takes batches, and gives what `evaluate` would give on all of them. Threads may share one.

    Examples
    --------
    >>> evaluator = Evaluator("accuracy", kind="logits")
    >>> evaluator.update([0, 1], [-2.0, 3.0])
    >>> evaluator.update([1, 1], [-1.0, 0.5])
    >>> evaluator.result()["accuracy"]
    0.75
    """

    @shared_options
    def __init__(
        self,
        metrics: str | Iterable[str] | None = None,
        *,
        groups: int | Iterable[Any] | Mapping[str, int | Iterable[Any]] | None = None,
        memory_limit: float = 2 << 30,
        bins: int = 15,
        positive: Any = None,
        confidence_level: float | None = None,
        n_resamples: int = 1000,
        rng: Any = None,
        worst: int = 0,
        **options: Unpack[EvaluatorOptions],
    ) -> None:
        """Start with no rows. The first batch fixes the number of classes.

        Parameters
        ----------
        {metrics}
        groups : int, sequence, or mapping of those, optional
            The number, or the names, of the groups. ``by=`` then holds their places from 0, or their names.
            It is needed where ``by=`` lies on a GPU. A mapping declares the groups of each grouping that it names.
        memory_limit : float, default 2 GiB
            The most bytes of state: the totals, and the rows that exact ranking metrics and intervals keep.
        {bins, positive, confidence_level, n_resamples, rng, worst}
        {options}
        """
        one_of("kind", options.get("kind"), (*KINDS, None))
        if not isinstance(memory_limit, numbers.Real) or not memory_limit > 0:
            raise ValueError(f"memory_limit must be a positive number of bytes, not {memory_limit!r}")
        groups = None if groups is None else checked_groups(groups)
        request = Request.of(metrics, bins, positive, confidence_level, n_resamples, rng, worst)
        device = options.pop("device", None)
        settings = {"request": request._asdict(), "options": options, "groups": groups, "memory_limit": memory_limit}
        self._configure(frozen(settings), device)

    def _configure(self, settings: dict[str, Any], device: Any) -> None:
        if is_by_row(settings["options"].get("cost")):
            raise ValueError(
                "where rows come in batches, as in an Evaluator or from Dask, costs for each row must "
                "come with each batch of scores: pass cost= to Evaluator.update"
            )
        self._settings, self._device, self._lock = settings, device, threading.RLock()
        self._request, self._groups = Request(**settings["request"]), settings["groups"]
        self._options: Options = settings["options"] | {"device": device}
        self.reset()

    def reset(self) -> None:
        """Forget every batch."""
        with self._lock:
            self._state: State | None = None
            self._home: Any = None  # the stream that all of the state's work goes to
            self._passes: dict[Any, Pass] = {}  # by what `glance` says of a batch's arrays
            self._empty_batches = 0

    @documented
    def update(
        self,
        y: Array | None,
        scores: Array,
        weights: Array | None = None,
        by: Array | Mapping[Any, Array] | None = None,
        clusters: Array | None = None,
        *,
        reference: Array | None = None,
        cost: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a batch. With inputs on a GPU this only queues work, and `result` raises any bad value.

        Parameters
        ----------
        {y, scores, weights, by, clusters, reference}
        cost : mapping, optional
            Binary costs for these rows, such as ``{"fn": amounts, "fp": 5}``, in place of the evaluator's own.
            Checking them waits for a GPU.
        """
        torch = sys.modules.get("torch")
        add = torch.compiler.disable(self._update) if torch and torch.compiler.is_compiling() else self._update
        add(y, scores, weights, by, clusters, reference, cost)

    def _update(self, y: Any, scores: Any, weights: Any, by: Any, clusters: Any, reference: Any, cost: Any) -> None:
        with self._lock:
            state, seen = self._state, None
            if state:
                state.require_whole()
                if clusters is None and cost is None:
                    seen = glance(state.backend, (scores, y, weights, by, reference))
                if seen and (prepared := self._passes.get(seen[0])) and prepared.work.layout is state.totals.layout:
                    with state.backend.scope(origin := locate(scores), self._home, waits=False):
                        if state.repeat(prepared, seen[1]):
                            state.origin = origin
                            return
            by_row: Options = {"weights": weights, "clusters": clusters, "reference": reference}
            if cost is not None:
                if self._options.get("cost") is not None:
                    raise ValueError("a batch takes cost= only if the Evaluator has none of its own")
                by_row["cost"] = of_batch(cost)
            if has_head(scores, reference):
                from .heads import add_head

                add_head(self, {"y": y, "scores": scores, "by": by, **by_row})
            elif not (_is_empty(scores) and (y is None or _is_empty(y))):
                self._read(y, scores, by, self._options | by_row)
            elif state:
                state.totals.count(0)
            else:
                self._empty_batches += 1

    def _read(self, y: Any, scores: Any, by: Any, options: Options) -> None:
        """Check a batch and add it, and note its pass for later batches like it."""
        keys = self._require_groups(groupings_of(by, y))
        inputs = (y, scores, *keys, *options.values(), *costs_in(options).values())
        if (state := self._state) is None:
            with opened(y, scores, options, by, whole=False, labelled=None, groups=self._groups) as (problem, batch):
                state = State.starting(plan_for(problem, self._request, False), batch, self._settings["memory_limit"])
                state.totals.count(0, self._empty_batches)
                state.add(batch)
                state.backend.hold(inputs)
                self._home, self._state = state.backend.stream(), state
        else:
            origin = locate(scores)
            if origin.cuda is not None and state.backend.origin.cuda is None:
                state = self._moved(select(self._device, origin, math.inf), origin)
            with state.backend.scope(origin, self._home, inputs, waits=False):
                batch = further(y, scores, options, by, self._groups, state.problem, state.backend)
                state.add_further(batch)
                state.backend.hold(inputs)
            state.origin = origin
        if options["clusters"] is None and not batch.costs and len(self._passes) < MOST_KNOWN_BATCHES:
            seen = glance(state.backend, (scores, y, options["weights"], by, options["reference"]))
            if seen and (found := pass_to_repeat(state.totals, batch, seen[1])):
                self._passes[seen[0]] = found[0]

    def _require_groups(self, by: dict[Any, Any]) -> list[Any]:
        """Returns the array of each grouping."""
        if not by and self._groups is not None:
            raise ValueError("groups= is declared, so every batch needs by=")
        for title, declared in declared_for(by, self._groups).items():
            if declared is None and locate(by[title]).cuda is not None:
                raise ValueError(
                    f"{argument_name(title)} is on a GPU, where finding its values would mean waiting; "
                    "declare groups= and pass integer codes"
                )
        return list(by.values())

    def result(self) -> Report:
        """The report on all batches so far. More may follow."""
        with self._lock:
            if (state := self._state) is None:
                raise no_rows()
            with self._scope(state):
                return state.report()

    def _scope(self, state: State) -> AbstractContextManager[object]:
        """For work on a state that is whole."""
        state.require_whole()
        return state.backend.scope(state.origin, self._home)

    def _snapshot(self) -> Snapshot:
        with self._lock:
            if (state := self._state) is None:
                return Snapshot(self._settings, None, {}, {})
            with self._scope(state):
                return snapshot_of(self._settings, state)

    def _moved(self, backend: Backend, origin: Origin) -> State:
        """The state, once it is on this backend."""
        assert self._state is not None
        if backend is not self._state.backend:
            self._restore(self._snapshot(), backend, origin)
        return self._state

    def _restore(self, part: Snapshot, backend: Backend, origin: Origin) -> None:
        """Replace the state by a snapshot's."""
        with backend.scope(origin):
            state = empty_state(self._settings, part, backend, origin)
            self._absorb_into(state, part)
            self._home, self._state, self._passes = backend.stream(), state, {}

    def _absorb_into(self, state: State, part: Snapshot) -> None:
        assert part.shape is not None
        require_same(state, self._settings, part)
        state.absorb(part.totals, part.rows, part.shape)

    def _absorb(self, part: Snapshot, like: State | None) -> None:
        with self._lock:
            if part.shape is None:
                return
            if state := self._state:
                with self._scope(state):
                    state.check()
                    self._absorb_into(state, part)
            else:
                origin = like.origin if like else HOST_ORIGIN
                self._restore(part, select(self._device, origin, 0), origin)

    def merge(self, other: "Evaluator") -> Self:
        """Add another evaluator's batches to this one's, and return this one.

        Parameters
        ----------
        other : Evaluator
            One with the same metrics and options, on any device. It stays as it is.
        """
        if not isinstance(other, Evaluator):
            raise TypeError(f"merge takes an Evaluator, not {type(other).__name__}")
        self._absorb(other._snapshot(), other._state)
        return self

    def save(self, path: File) -> None:
        """Write the settings and the state to a file that loads on any device.

        Parameters
        ----------
        path : path or binary file
            A path is replaced atomically.
        """
        from . import saving  # zipfile and json are slow to import

        saving.write(self._snapshot(), path)

    @classmethod
    def load(cls, path: File, device: Any = None) -> Self:
        """Read an evaluator that `save` wrote.

        Parameters
        ----------
        path : path or seekable binary file
            A damaged file, or one from a newer gpuloss, is refused.
        device : str, optional
            As in `evaluate`. By default the state moves to a GPU with the first batch that is on one.
        """
        from . import saving

        return cls._from([saving.read(path)], device)

    @classmethod
    def _from(cls, parts: Sequence[Snapshot], device: Any, like: State | None = None) -> Self:
        evaluator = cls.__new__(cls)
        evaluator._configure(parts[0].settings, device)
        for part in parts:
            evaluator._absorb(part, like)
        return evaluator

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from, ([self._snapshot()], self._device)

    def __repr__(self) -> str:
        if (state := self._state) is None:
            return "Evaluator(no rows yet)"
        return f"Evaluator({state.totals.batches:,} batches, on {state.backend.name})"
