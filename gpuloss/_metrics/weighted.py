"""Totals with the prior applied. It comes last, so batches merge exactly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend import Array, lazy
from .._inputs import Problem
from .._scan import Sums

SMALLEST = 5e-324


def class_factors(xp: Any, support: Array, prior: Array) -> Array:
    """What brings each class's weight to its prior. Empty classes drop out, and the total stays."""
    share = xp.where(support > 0, prior, 0.0)
    share = share * (xp.sum(support, axis=-1, keepdims=True) / xp.sum(share, axis=-1, keepdims=True))
    return xp.where(share > 0, share / support, 0.0)


def over_labels(values: Array, problem: Problem) -> Array:
    """Average the last axis, the multilabel labels, over those where the value is defined."""
    if problem.multilabel and problem.average_over is not None:
        values = values[..., list(problem.average_over)]
    if values.shape[-1] == 1:
        return values[..., 0]
    are_same = (values == values[..., :1]).all(axis=-1)  # as a value of whole rows is, which a mean would round
    if are_same.all():
        return values[..., 0]
    defined = ~np.isnan(values)
    with np.errstate(all="ignore"):
        return np.where(are_same, values[..., 0], np.where(defined, values, 0).sum(axis=-1) / defined.sum(axis=-1))


def reweighted(sums: Sums, problem: Problem) -> Sums:
    """The same totals with each true class rescaled to its prior."""
    if problem.prior is None:
        return sums
    backend, k, table = sums.backend, problem.n_classes, sums.tables["classes"]
    xp, tables = backend.xp, dict(sums.tables)
    support = table[0, ...] + table[1, ...] if "wrong" in sums.columns else table[0, ...]
    factor = class_factors(xp, support, backend.put(problem.prior))
    scaled = xp.where(factor > 0, table * factor, 0.0)  # not 0 * inf
    columns = {name: scaled[i, ...] for i, name in enumerate(sums.columns)}
    columns["rows"] = table[sums.columns.index("rows"), ...] if "rows" in columns else support
    if "pairs" in tables:
        columns["false"] = (factor[..., None, :] @ tables["pairs"])[..., 0, :]
    elif (pairs := sums.sparse) is not None:
        cells, true = xp.reshape(factor, (-1,)), pairs.keys // k
        false = backend.segment_sum(
            true // k * k + (pairs.keys - true * k), pairs.weights * xp.take(cells, true), cells.shape[0]
        )
        columns["false"] = xp.reshape(false, factor.shape)
    if "bins" in tables:
        tables["bins"] = factor[..., None, :] @ tables["bins"]
    tables["classes"] = xp.stack(list(columns.values()))
    return replace(sums, columns=tuple(columns), tables=tables, factor=factor)


def tables_of(sums: Sums) -> dict[str, Array]:
    """What the metrics read of `reweighted` totals, each with the axes (column, group, label, class or bin)."""
    xp, classes = sums.backend.xp, sums.tables["classes"]
    tables = {"classes": classes}
    for name, table in sums.tables.items():
        if name == "bins":
            tables[name] = table[:, :, :, 0, :]
        elif name.startswith(("subsets", "top")):  # every label stands for its whole row
            tables[name] = xp.broadcast_to(table[:, :, None, None], (2, *classes.shape[1:3], 1))
    return tables


class Weighted:
    """Per-class weights, with the axes (group, label, class), as arrays or as traced values."""

    def __init__(
        self, xp: Any, problem: Problem, columns: Sequence[str], tables: Mapping[str, Sequence[Array]]
    ) -> None:
        self.xp, self.problem, self.tables = xp, problem, tables
        self.columns = dict(zip(columns, tables["classes"], strict=True))
        self.bins = tables.get("bins", ())
        """Misses, hits and summed confidence, each (group, label, bin); and then those of the top class, if kept."""
        self.right: Array = self.columns["right"]
        self.support: Array = self.right + self.columns["wrong"] if "wrong" in self.columns else self.right
        self.total: Array = xp.sum(self.support, axis=-1)

    @classmethod
    def of(cls, sums: Sums, problem: Problem) -> "Weighted":
        """From totals that are `reweighted` already."""
        tables = {name: [table[i, ...] for i in range(table.shape[0])] for name, table in tables_of(sums).items()}
        return cls(sums.backend.xp, problem, sums.columns, tables)

    @classmethod
    def of_outcomes(cls, xp: Any, problem: Problem, tp: Array, fn: Array, fp: Array, tn: Array) -> "Weighted":
        """From the weights of the four outcomes of binary problems."""
        columns = [xp.moveaxis(xp.stack(pair), 0, -1) for pair in ((tn, tp), (fp, fn), (fn, fp))]  # quick to sum
        return cls(xp, problem, ("right", "wrong", "false"), {"classes": columns})

    def mean(self, term: str) -> Array:
        return self.xp.sum(self.columns[term], axis=-1) / self.total

    @property
    def false(self) -> Array:
        """The weight wrongly predicted as each class."""
        return self.columns["false"]

    @property
    def rows(self) -> Array:
        """How many rows count, in each class."""
        return self.columns.get("rows", self.support)

    @lazy
    def predicted(self) -> Array:
        return self.right + self.false

    @lazy
    def seen(self) -> Array:
        """The classes that a macro average runs over."""
        seen = (self.support + self.false) > 0
        for index in self.problem.ignored_classes:
            seen[..., index] = False
        return seen if self.problem.multilabel else self.chosen(seen)

    def chosen(self, mask: Array) -> Array:
        """A mask, whose last axis has the classes or labels, without those that `average_over` leaves out."""
        if self.problem.average_over is None:
            return mask
        return mask & self.xp.asarray(np.isin(np.arange(mask.shape[-1]), self.problem.average_over), device=mask.device)

    @lazy
    def _seen_as_number(self) -> Array:
        return self.xp.astype(self.seen, self.xp.float64)

    @lazy
    def least_divisor(self) -> Array:
        """Dividing by no less than this makes 0 of 0/0, and of anything in a class that is not `seen`."""
        return SMALLEST / self._seen_as_number

    @lazy
    def n_seen(self) -> Array:
        return self.xp.sum(self._seen_as_number, axis=-1)

    def count(self, mask: Array) -> Array:
        return self.xp.sum(self.xp.astype(mask, self.xp.float64), axis=-1)
