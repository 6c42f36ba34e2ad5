"""Sum the rows of each cluster, so that its intervals need totals and not every pixel or token.

A bootstrap of clusters counts all rows of one alike. So those that share a cluster, a group, a label and a prediction
can be one row, with the sum of their weights and the weighted mean of each term.
"""

from collections.abc import Mapping

import numpy as np

from .._backend import Array, Backend

GROUP_OF = "group:"
"""With a title appended: the group in one of several groupings."""


def numbered(backend: Backend, keys: Array) -> tuple[Array, Array]:
    """What ``unique`` gives for integer keys, mostly without sorting them: a code for each, and the distinct ones."""
    xp, low = backend.native, int(keys.min())
    if (span := int(keys.max()) - low + 1) <= 4 * keys.size:
        offsets = keys - low
        present = backend.bincount(offsets, None, span) > 0
        return (xp.cumsum(present) - 1).take(offsets), present.nonzero()[0] + low
    starts = xp.concat([xp.ones(1, dtype=bool), keys[1:] != keys[:-1]])  # a cluster's rows tend to come together
    values, codes = xp.unique(keys[starts], return_inverse=True)
    return codes[xp.cumsum(starts) - 1], values


def folded(backend: Backend, columns: Mapping[str, Array], n_labels: int, by_class: bool) -> dict[str, Array]:
    """Fewer rows with the same totals in each cluster. Unless `by_class`, all have the first class as their label."""
    xp = backend.native
    is_whole = bool(columns["mark"].all())
    counted = xp.arange(columns["mark"].size) if is_whole else xp.nonzero(columns["mark"])[0]
    own = dict(columns) if is_whole else {name: a[counted] for name, a in columns.items()}
    if not counted.size:
        return own
    if not by_class:
        if "predicted" in own:
            own["predicted"] = (own["predicted"] != own["mark"] - 1).astype(np.int32)
        own["mark"] = xp.ones_like(own["mark"])
    codes, distinct = numbered(backend, own["cluster"])
    keys = [name for name in own if name in ("group", "mark", "predicted") or name.startswith(GROUP_OF)]
    count = distinct.size
    for name in sorted(keys):
        if count * (width := int(own[name].max()) + 1) >= 1 << 62:
            codes, count = numbered(backend, codes)[0], codes.size
        codes *= width
        codes += own[name]
        count *= width
    codes, distinct = numbered(backend, codes)
    count = distinct.size
    examples = xp.empty(count, dtype=np.int64)
    examples[codes] = counted if is_whole else xp.arange(codes.size)
    found = {name: xp.repeat(own.pop(name)[examples], n_labels) for name in ("cluster", *keys)}

    cells = codes * n_labels + counted % n_labels if n_labels > 1 else codes
    weights = backend.float64(own.pop("mass")) if "mass" in own else None
    total = found["mass"] = backend.bincount(cells, weights, count * n_labels)
    found["mark"] *= total > 0
    for name, values in own.items():
        with np.errstate(all="ignore"):  # a term may be infinite
            weighted = backend.float64(values) if weights is None else backend.float64(values) * weights
            sums = backend.bincount(cells, weighted, count * n_labels)
        found[name] = sums / xp.where(total > 0, total, 1.0)
    return found
