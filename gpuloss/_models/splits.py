"""Training and test rows for each validation method, from scikit-learn's splitters."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import fraction, one_of, positive_integer

Split = tuple[Array, Array]
REPEATS = {"holdout": 10, "kfold": 1, "5x2": 5, "leave_one_out": 1, "bootstrap": 100}


def _bootstrap(codes: Array, groups: Array | None, repeats: int, seed: int) -> Iterator[Split]:
    """Draws that miss a class, or leave no row out, are drawn again."""
    rng, units = np.random.default_rng(seed), np.arange(len(codes)) if groups is None else groups
    n_units, n_classes, found = int(units.max()) + 1, int(codes.max()) + 1, 0
    for _ in range(100 * repeats):
        counts = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)[units]
        if not counts.all() and np.bincount(codes, counts, n_classes).all():
            yield np.repeat(np.arange(len(codes)), counts), np.flatnonzero(counts == 0)
            if (found := found + 1) == repeats:
                return
    raise ValueError("nearly every bootstrap sample misses a class; there are too few rows or groups")


def _named(
    method: str, codes: Array, groups: Array | None, folds: int, repeats: int, test_fraction: float, seed: int
) -> Iterator[Split]:
    from sklearn import model_selection as splitters

    if method == "bootstrap":
        yield from _bootstrap(codes, groups, repeats, seed)
    elif method == "leave_one_out":
        splitter = splitters.LeaveOneOut() if groups is None else splitters.LeaveOneGroupOut()
        yield from splitter.split(codes, codes, groups)
    elif method == "holdout":
        kind = splitters.StratifiedShuffleSplit if groups is None else splitters.GroupShuffleSplit
        yield from kind(repeats, test_size=test_fraction, random_state=seed).split(codes, codes, groups)
    else:
        state = np.random.RandomState(seed)
        kind = splitters.StratifiedKFold if groups is None else splitters.StratifiedGroupKFold
        for _ in range(repeats):
            yield from kind(folds, shuffle=True, random_state=state).split(codes, codes, groups)


def splits_for(
    method: Any,
    X: Any,
    codes: Array,
    classes: Sequence[Any],
    groups: Array | None,
    n_splits: int | None,
    n_repeats: int | None,
    test_fraction: float | None,
    seed: int,
) -> list[Split]:
    """`codes` and `groups` are numbered from 0."""
    name = method if isinstance(method, str) else "a splitter"
    allowed = {
        "n_splits": (n_splits, ["kfold"]),
        "n_repeats": (n_repeats, ["holdout", "kfold", "bootstrap"]),
        "test_fraction": (test_fraction, ["holdout"]),
    }
    if hasattr(method, "split") and not isinstance(method, str):
        if getattr(method, "random_state", 0) is None and getattr(method, "shuffle", True):
            method = copy.copy(method)
            method.random_state = seed
        found = method.split(X, codes, groups)
    else:
        one_of("method", method, tuple(REPEATS))
        folds = 2 if method == "5x2" else positive_integer("n_splits", 10 if n_splits is None else n_splits, 2)
        needed, counts = folds if method in ("kfold", "5x2") else 2, np.bincount(codes)
        if counts.min() < needed:
            remedy = "leave that class out" if counts.min() < 2 else f"pass n_splits={counts.min()}"
            raise ValueError(
                f"the class {classes[int(counts.argmin())]!r} has {counts.min()} of the {needed} rows that "
                f"{method} needs here; {remedy}"
            )
        repeats = positive_integer("n_repeats", REPEATS[method] if n_repeats is None else n_repeats)
        share = fraction("test_fraction", 0.25 if test_fraction is None else test_fraction)
        found = _named(method, codes, groups, folds, repeats, share, seed)
    for option, (value, methods) in allowed.items():
        if value is not None and name not in methods:
            raise ValueError(f"{option} is for {' or '.join(methods)}, not for {name}")
    splits = list(found)
    for number, (train, test) in enumerate(splits):
        if not (counts := np.bincount(codes[train], minlength=len(classes))).all():
            raise ValueError(
                f"split {number} has no training row of the class {classes[int(counts.argmin())]!r}, which is "
                "too small for these splits"
            )
        if not len(test):
            raise ValueError(f"split {number} has no test row; use fewer folds")
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"split {number} has a group in both training and test; use a splitter that respects groups="
            )
    return splits
