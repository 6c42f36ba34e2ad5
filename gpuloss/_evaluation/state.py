"""The mergeable state behind every report: one-shot, streaming and distributed."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Backend, Origin
from .._inputs import Batch, Form
from .._inputs.columns import may_be_no_class
from .._inputs.spare_columns import without_labels
from .._ranking import add_to_grid
from .._scan import Pass, Rules, Totals, check, lay_out, repeat, scan, terms
from .._scan.clusters import GROUP_OF, folded
from .._scan.kept import Kept, row_bytes
from .._scan.totals import HEADER, Layout
from .crossing import scan_groupings
from .finishing import finished
from .key_digest import KeyDigest
from .plan import Plan
from .ranking import Rankings
from .report import Report
from .roster import Roster
from .worst import Worst


class State:
    """A plan's totals so far, and the rows that they cannot stand for. A stream has a `memory_limit`."""

    def __init__(
        self,
        plan: Plan,
        rules: Rules,
        layout: Layout,
        origin: Origin,
        groups: Roster,
        level_dtype: Any = None,
        memory_limit: float | None = None,
    ) -> None:
        self.plan, self.problem, self.rules, self.origin = plan, plan.problem, rules, origin
        self.backend: Backend = rules.backend
        self.groups = groups
        self.worst = Worst(plan.request.worst, plan.worst_by, plan.problem, self.backend) if plan.worst_by else None
        self.level_dtype = level_dtype
        """That of 16-bit scores whose values are counted."""
        self.memory_limit = memory_limit
        self.kept = None if memory_limit is None else Kept(self.backend)
        """A stream's rows. A one-shot call has `_columns` and its batch."""
        self._columns: dict[str, Array] = {}
        self._rows_after_folding = 0
        self.keys = KeyDigest()
        """Of a stream that may be compared with another."""
        self.unproven: Sequence[Any] = ()
        """What is left of the first batch's `Batch.unproven`."""
        self.totals = self._empty_totals(layout)

    @classmethod
    def starting(cls, plan: Plan, batch: Batch, memory_limit: float | None = None) -> "State":
        """Empty, and suited to a first batch."""
        problem, streaming, backend = plan.problem, memory_limit is not None, batch.backend
        groups = Roster()
        groups.enrol(batch)
        level_dtype = batch.scores.dtype if plan.counts_levels(batch, streaming) else None
        job = plan.job_for(bool(groups.orders), level_dtype is not None)
        n_groups, k = len(groups.places) or 1, problem.n_classes
        sparse = (
            job.pairs
            and not streaming
            and n_groups * k * k > backend.sizes.dense_pairs_by_row * batch.labels.size + 4096
        )
        layout = lay_out(job, n_groups, problem.n_labels, k, batch.weights is not None, sparse)
        state = cls(plan, Rules(problem, backend), layout, batch.origin, groups, level_dtype, memory_limit)
        state.unproven = batch.unproven
        return state

    def copy(self) -> "State":
        """One that takes further batches and leaves this one as it is. They share the rows kept so far."""
        other = copy.copy(self)
        other.totals, other.kept, other.worst = self.totals.copy(), copy.copy(self.kept), copy.copy(self.worst)
        other.groups = Roster(dict(self.groups.places), self.groups.orders)
        return other

    def _empty_totals(self, layout: Layout) -> Totals:
        if self.kept is not None:
            self._require_room(8 * layout.size, self.kept.bytes_with(0, 0))
        return Totals(layout, self.backend, streaming=self.kept is not None)

    def _require_room(self, of_totals: int, of_rows: int) -> None:
        if self.memory_limit is None or of_totals + of_rows <= self.memory_limit:
            return
        if of_totals > of_rows:
            cause = "the totals, which grow with the groups and the classes,"
            remedy = "use fewer groups; or ask only for means, such as accuracy and log_loss"
        else:
            cause = "exact ranking metrics, percentiles and intervals keep rows, and with the totals they"
            remedy = (
                "use binned_roc_auc and binned_average_precision, which take constant memory; "
                "or leave out confidence_level="
            )
        raise MemoryError(
            f"{cause} would take {of_totals + of_rows:,} bytes, and memory_limit is {self.memory_limit:,}. "
            f"Raise memory_limit=; or {remedy}"
        )

    def require_whole(self) -> None:
        if self.totals.torn:
            raise RuntimeError(
                "an earlier call was interrupted while it added rows, so this evaluator holds only part of them; "
                "call reset() and start again, or load a saved state"
            )

    def require_proven(self) -> None:
        if self.unproven:
            where = ", in the order of the columns, in a new Evaluator that merges this one"
            raise may_be_no_class(self.unproven[0], self.problem.n_classes, where)

    def widened(self, n_groups: int, weighted: bool, by_class: bool = True) -> Totals:
        """The totals, or a copy that has room for so many groups and for weights, or no classes within groups."""
        old = self.totals.layout
        job = old.job._replace(groups_by_class=old.job.groups_by_class and by_class)
        if n_groups <= old.n_groups and weighted <= old.weighted and job == old.job:
            return self.totals
        self.check()
        room = old.n_groups
        if n_groups > room:  # with some to spare, so that growing takes linear time in all
            assert self.memory_limit is not None
            affordable = self.memory_limit / 2 / (8 * old.size / old.n_groups)
            room = max(n_groups, int(min(1.5 * room, affordable)))
        totals = self._empty_totals(lay_out(job, room, old.n_labels, old.n_classes, weighted or old.weighted))
        totals.absorb(self.totals.export(), np.arange(old.n_groups))
        totals.count(self.totals.cells, self.totals.batches)
        totals.torn = False
        return totals

    def add(self, batch: Batch, more: Sequence[str] = ()) -> None:
        """`more` names terms to write out beyond the plan's."""
        plan, problem, kept = self.plan, self.problem, self.kept
        if batch.clusters is not None and not plan.resamples:
            raise ValueError("clusters= only affects intervals; pass confidence_level= too, or leave it out")
        sorts = bool(plan.ranked) and self.level_dtype is None
        names = [*plan.terms(batch, sorts or bool(plan.binned)), *more]
        keeps = sorts or plan.resamples or bool(plan.percentiles)
        keeps_matrix = sorts and problem.form == Form.MULTICLASS
        folds = batch.clusters is not None and plan.folds and not more
        if kept is not None:
            incoming = batch.labels.size if keeps and not folds else 0
            size = self._bytes_in_row(batch, names, keeps_matrix) if incoming else 0
            self._require_room(self.totals.nbytes, kept.bytes_with(incoming, size))
        columns = self._scan(batch, names)
        if keeps_matrix or plan.binned or self.worst:
            batch.repeatable = False
        if batch.clusters is not None:
            columns["cluster"] = self.backend.as_native(batch.clusters.reshape(-1))
        if folds and (batch.labels.size >= self.backend.sizes.folded_from or not (kept or plan.by_class)):
            columns = folded(self.backend, columns, problem.n_labels, plan.by_class)
        if kept is not None and plan.resamples:
            self.keys = self.keys.with_batch(batch)
        if kept is None:
            self._columns = columns
        elif keeps:
            self._keep(columns | {"matrix": batch.scores.reshape(-1, problem.columns)} if keeps_matrix else columns)
        self.totals.torn = False

    def add_further(self, batch: Batch) -> None:
        """Fit a stream and a further batch to each other, and add it. If it is refused, nothing changes."""
        assert self.kept is not None
        groups, before, xp = self.groups, self.totals, batch.xp
        groups.require_groupings_of(batch)
        if self.plan.resamples and (batch.clusters is not None) != ("cluster" in self.kept.columns):
            raise ValueError("clusters= must be given for every batch, or for none")
        if self.level_dtype is not None and batch.scores.dtype != self.level_dtype:
            raise ValueError(
                f"earlier scores were {self.level_dtype} and are ranked as such; give every batch one dtype"
            )
        known = groups.extent()
        try:
            groups.enrol(batch)
            self.totals = self.widened(len(groups.places), batch.weights is not None)
            if batch.weights is None and self.totals.layout.weighted:
                batch.weights = xp.broadcast_to(xp.ones((), dtype=xp.float32), batch.labels.shape)
            self.add(batch)
            self.unproven = without_labels(self.unproven, batch.given_labels)
            batch.repeatable &= not self.unproven
        except BaseException:
            if not self.totals.torn and self.totals.cells == before.cells:  # nothing of the batch is in
                self.totals = before
                groups.cut_to(known)
            raise

    def _scan(self, batch: Batch, names: list[str]) -> dict[str, Array]:
        """Add a batch to the totals and the worst rows, and return these of its terms."""
        totals, worst, start = self.totals, self.worst, self.totals.cells
        wanted = [*names, *worst.terms] if worst else names
        if self.groups.several:
            columns = scan_groupings(batch, self.rules, totals, wanted, self.groups)
        else:
            columns = scan(batch, self.rules, totals, wanted)
            if self.plan.binned:
                add_to_grid(totals, self.problem, columns, batch)
        if not worst:
            return columns
        worst.add(columns, batch, start)
        return {name: column for name, column in columns.items() if name in names or name not in worst.terms}

    def _bytes_in_row(self, batch: Batch, names: Sequence[str], with_matrix: bool) -> int:
        reading = self.rules.reading(batch)
        size = sum([terms.dtype(name, reading, batch.weights).itemsize for name in names])
        if self.groups.several:
            size += 4 * (len(batch.groupings) - 1)
        if batch.clusters is not None:
            size += batch.clusters.itemsize
        return int(size + self.problem.columns * batch.scores.itemsize if with_matrix else size)

    def _keep(self, columns: Mapping[str, Array]) -> None:
        assert self.kept is not None and self.memory_limit is not None
        room = self.memory_limit - self.totals.nbytes
        self.kept.append(columns, room)
        due = max(self.backend.sizes.folded_from, 2 * self._rows_after_folding)
        if self.kept.length >= due or self.kept.bytes_with(0, 0) > room:
            self._fold()

    def _fold(self) -> None:
        """Sum a stream's rows by cluster, if its metrics allow that."""
        if self.kept and self.plan.folds and self.kept.length > self._rows_after_folding:
            columns, kept = self.kept.columns, Kept(self.backend)
            if "cluster" in columns:
                kept.append(folded(self.backend, columns, self.problem.n_labels, self.plan.by_class), 0)
                self.kept, self._rows_after_folding = kept, kept.length

    def repeat(self, prepared: Pass, addresses: Sequence[int]) -> bool:
        """Add a batch like an earlier one, from its addresses. False if the CPU finds a bad row, which `add` words."""
        if prepared.work.emits and not prepared.work.layout.job.whole_rows:
            assert self.kept is not None
            self._require_room(self.totals.nbytes, self.kept.bytes_with(prepared.size, 0))
        if (columns := repeat(prepared, addresses, self.rules, self.totals)) is None:
            return False
        if columns:
            self._keep(columns)
        self.totals.torn = False
        return True

    def absorb(self, totals: Mapping[str, Array], rows: Mapping[str, Array], shape: Mapping[str, Any]) -> None:
        """Add the parts of another stream's snapshot."""
        assert self.kept is not None
        groups = self.groups
        n_groups = len(groups.places) + sum([key not in groups.places for key in shape["groups"]])
        widened = self.widened(n_groups, "class_rows" in totals, "group_right" not in totals)
        incoming = 0 if self.plan.folds and "cluster" in rows else len(rows.get("mark", ()))
        self._require_room(widened.nbytes, self.kept.bytes_with(incoming, row_bytes(rows)))
        self.totals = widened
        widened.torn = True
        places = groups.places_of(shape["groups"]) if groups.orders else np.zeros(1, np.int32)
        groups.follow(shape["groupings"])
        if self.worst:
            self.worst.absorb(shape["worst"], widened.cells)
        widened.absorb(totals, places)
        still_unproven = set(shape.get("unproven", ()))
        self.unproven = [name for name in self.unproven if name in still_unproven]
        self.keys = self.keys.followed_by(KeyDigest(*shape.get("keys", ())))
        widened.count(shape["cells"], shape["batches"])
        if rows:
            moved = {name: places[own] for name, own in rows.items() if name == "group" or name.startswith(GROUP_OF)}
            self._keep({**rows, **moved})
        widened.torn = False

    def check(self) -> None:
        """Wait for the device, and raise any fault that it has flagged."""
        check(self.backend.get(self.totals.data[:HEADER]), self.problem)

    @property
    def columns(self) -> dict[str, Array]:
        """The terms of the rows, or of their sums by cluster."""
        if self.kept is None:
            return self._columns
        self._fold()
        return self.kept.columns

    def rankings(self, batch: Batch | None) -> Rankings:
        return Rankings(self.problem, self.backend, self.origin, self.columns, batch)

    def finish(self) -> Callable[..., Report]:
        """`finished`, short of the totals, the rows' terms and the batch."""
        return partial(finished, self.plan, self.groups, self.origin, self.level_dtype, self.worst)

    def report(self, batch: Batch | None = None, with_intervals: bool = True) -> Report:
        """Wait for the device, raise any flagged fault, and compute. `batch` is the only one, if at hand."""
        self.require_proven()
        return self.finish()(self.totals, self.columns, batch, with_intervals)
