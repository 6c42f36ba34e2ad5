"""From a call's arguments to its problem and batch."""

import math
import numbers
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._backend import Array, Backend, Origin, is_float, locate, select, threads, to_numpy
from . import encoding
from .batch import Batch
from .dictionary import with_dictionary
from .options import Options, one_of
from .problem import KINDS, Form, Problem
from .shapes import arrange, spread
from .tables import check_cost, check_prior, check_threshold

MOST_INFERRED_CLASSES = 1 << 26
RELEASED_FROM = 1 << 28


def _view(name: str, value: Any, backend: Backend | None, owner: Origin, names: bool = False) -> Array:
    """One argument as an array beside the scores. Only labels and groups may hold `names`."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} is a masked array; mark the rows to leave out in y and pass ignore=")
    if hasattr(value, "toarray") or getattr(value, "is_sparse", False):
        raise ValueError(f"{name} is sparse; pass it as a dense array")
    try:
        if names and (column := with_dictionary(value)) is not value:
            return column
        array = backend.adopt(value, owner) if backend else to_numpy(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a regular array of a supported dtype: {error}") from None
    dtype = array.dtype
    if encoding.is_numeric(array) and dtype.itemsize <= 8:
        unusual = type(array) is np.ndarray and not (dtype.isnative and array.flags.aligned)
        return array.astype(dtype.newbyteorder("=")) if unusual else array
    if names and dtype.kind in "OUSTM":
        if isinstance(value, list | tuple):  # NumPy would turn the numbers among them into text
            return np.array(value, dtype=object)
        return np.strings.decode(array, "utf-8") if dtype.kind == "S" else array
    if dtype.kind == "O" and array.ndim:
        if all(isinstance(v, numbers.Real) or encoding.is_missing(v) for v in array.flat):
            array = encoding.objects_as_numbers(name, array, ())
            return backend.adopt(array, owner) if backend else array
        if all(isinstance(v, np.ndarray | list) for v in array.flat):  # a table's column of lists
            return _view(name, array.tolist(), backend, owner)
    hint = '; for predicted class names pass kind="labels"' if name == "scores" and dtype.kind in "OU" else ""
    raise ValueError(f"{name} must hold real numbers of at most 64 bits, not {dtype}{hint}")


def _frame_names(frame: Any) -> list[Any] | None:
    return encoding.plain(frame.columns) if hasattr(frame, "columns") else None


def _as_number(name: object) -> float:
    number = float({"false": "0", "true": "1"}.get(str(name).lower(), str(name)))
    return int(number) if number.is_integer() else number


def _class_names(scores: Any, labels: Array | None, columns: int, options: Options) -> Sequence[Any] | None:
    """The `classes` option, or else the column names of a data frame of scores."""
    given = options.get("classes")
    names = None if given is None else encoding.check_names(given)
    header = _frame_names(scores) if options.get("class_axis", -1) in (-1, 1) else None
    multilabel = options.get("multilabel", False)
    if header is None or (columns == 1 and not multilabel):
        return names
    if names is not None:
        if list(map(str, names)) != list(map(str, header)) and set(map(str, names)) == set(map(str, header)):
            raise ValueError(
                f"classes is {encoding.brief(names)}, but the columns of scores are {encoding.brief(header)}; "
                "reorder one of them, or leave classes out"
            )
        return names
    if not multilabel and labels is not None and any(isinstance(name, str) for name in header):
        values = labels.reshape(-1)[:1] if encoding.is_numeric(labels) else labels.flat
        if not any(isinstance(value, str) for value in values):
            # Numeric labels: columns named "2", "0", "1" go by name, and any others by position.
            try:
                header = [_as_number(name) for name in header]
            except ValueError:
                return None
    return encoding.check_names(header)


def _count_classes(batch: Batch, options: Options) -> int:
    """For hard labels without `classes`: what a cost or prior implies, or the largest label."""
    tables: tuple[Any, Any] = options.get("cost"), options.get("prior")
    for table in tables:
        if table is not None and not isinstance(table, str) and not hasattr(table, "items") and np.ndim(table):
            return max(len(table), 2)
    xp = batch.xp
    ignored = encoding.matches(xp, batch.labels, batch.ignore) if batch.ignore else None

    def top(values: Array) -> float:
        if is_float(values.dtype):
            values = xp.astype(values, xp.float64)
            values = xp.where(xp.isfinite(values), values, 0)  # the scan reports these
        if ignored is not None:
            values = xp.where(ignored, xp.zeros_like(values[..., :1]), values)
        return float(values.max()) if values.size else 0

    both, parallel = (batch.labels, batch.scores[..., 0]), batch.labels.size >= 1 << 19 and not batch.resident
    largest = max(1.0, *threads.imap(top, both, parallel))
    if largest >= MOST_INFERRED_CLASSES:
        raise ValueError(f"the label {largest:.0f} is too large for a column index; pass classes= to list the classes")
    return int(largest) + 1


def _encoded(
    name: str, labels: Array, problem_names: Sequence[Any] | None, ignore: tuple[Any, ...], batch: Batch
) -> tuple[Array, tuple[float, ...]]:
    """Numeric labels, and the values among them to ignore."""
    numeric = encoding.is_numeric(labels)
    if numeric and (problem_names is None or _are_indices(problem_names)):
        return labels, encoding.numeric_values(ignore)
    if problem_names is None:
        codes, skipped = encoding.objects_as_numbers(name, labels, ignore), encoding.numeric_values(ignore)
    else:
        codes = encoding.encode(batch.xp if numeric else np, labels, problem_names, ignore)
        skipped = (float(encoding.IGNORED_CODE),) if ignore else ()
    return batch.backend.adopt(codes, batch.origin), skipped


def _are_indices(names: Sequence[Any]) -> bool:
    return names == range(len(names)) or (names[0] == 0 and names == tuple(range(len(names))))


def _aligned_frame(y: Any, scores: Any) -> Any:
    """Multilabel truth as a data frame follows the column order of the scores."""
    own, wanted = _frame_names(y), _frame_names(scores)
    return y[wanted] if own and wanted and own != wanted and set(own) == set(wanted) else y


def _batch(
    y: Any,
    given: Any,
    scores: Array,
    backend: Backend,
    origin: Origin,
    options: Options,
    by: Any,
    declared: Sequence[Any] | None = None,
) -> tuple[Batch, Sequence[Any] | None]:
    multilabel, hard = options.get("multilabel", False), options.get("kind") == "labels"
    labels = None if y is None else _view("y", _aligned_frame(y, given), backend, origin, names=True)
    scores, labels, axis = arrange(labels, scores, options)
    shape = scores.shape[:-1]
    names = _class_names(given, labels, scores.shape[-1], options)
    batch = Batch(backend, origin, scores, labels, (), labels, scores)
    xp = batch.xp
    if is_mapped(given) and given.mode == "r" and given.nbytes >= RELEASED_FROM:
        batch.mapping = given._mmap
    if multilabel and axis is not None:
        batch.label_axis = axis
    coded_by = None if multilabel else names
    if names is not None and len(names) < (1 if multilabel else 2):
        raise ValueError(f"classes must name at least two classes, not {encoding.brief(names)}")
    if labels is None:
        batch.labels = xp.broadcast_to(xp.zeros((), dtype=xp.int8), shape)
    else:
        ignore = encoding.check_ignore(options.get("ignore"))
        batch.labels, batch.ignore = _encoded("y", labels, coded_by, ignore, batch)
    if hard:
        batch.scores = _encoded("scores", scores, coded_by, (), batch)[0]
    if (weights := options.get("weights")) is not None:
        batch.weights = spread(xp, "weights", _view("weights", weights, backend, origin), shape, axis, multilabel)
    if by is not None and math.prod(shape):
        codes, batch.group_names = _groups(by, batch, declared)
        batch.groups = spread(xp, "by", codes, shape, axis, multilabel)
    if (clusters := options.get("clusters")) is not None:
        keys = encoding.identifiers("clusters", _view("clusters", clusters, backend, origin, names=True))
        batch.clusters = spread(xp, "clusters", backend.adopt(keys, origin), shape, axis, multilabel)
    return batch, names


def _groups(by: Any, batch: Batch, declared: Sequence[Any] | None) -> tuple[Array, list[Any]]:
    """Integer codes beside the scores, and their names. Keys on the host are numbered there, without a wait."""
    backend, origin = batch.backend, batch.origin
    on_device = batch.resident and locate(by).cuda is not None
    keys = _view("by", by, backend if on_device or declared else None, origin, names=True)
    keys = keys.reshape(keys.shape or 1)
    if declared is None:
        codes, names = encoding.factorize(batch.xp if on_device else np, "by", keys)
        return backend.adopt(codes, origin), names
    if keys.dtype.kind in "iub":
        return keys, list(declared)
    if encoding.is_numeric(keys):
        raise ValueError(f"with groups= declared, by holds integer codes or the names, not {keys.dtype}")
    return backend.adopt(encoding.encode(np, keys, declared, ()), origin), list(declared)


def _empirical_prior(batch: Batch, problem: Problem) -> Array:
    xp, k = batch.xp, problem.n_classes
    labels = xp.astype(batch.labels, xp.float64)
    counted = ~encoding.matches(xp, labels, batch.ignore) & (labels >= -problem.signed) & (labels < k)
    weights = None if batch.weights is None else xp.astype(batch.weights, xp.float64)[counted]
    codes = xp.astype(xp.maximum(labels[counted], 0), xp.int64)
    shares = to_numpy(xp.bincount(codes, weights, k)) if codes.size else np.zeros(k)
    usable = 0 < shares.sum() < np.inf and shares.min() >= 0  # otherwise the scan reports the cause
    return shares / shares.sum() if usable else np.full(k, 1 / k)


def _problem(batch: Batch, names: Sequence[Any] | None, options: Options, whole: bool) -> Problem:
    """`whole` says that the batch holds all the rows there will be, with their labels."""
    n_labels = batch.labels.shape[-1] if options.get("multilabel") else 1
    return problem_for(options, batch.scores.shape[-1], n_labels, names, batch if whole else None)


def problem_for(
    options: Options, columns: int, n_labels: int, names: Sequence[Any] | None, batch: Batch | None = None
) -> Problem:
    """Check the options against the shape of the scores. `batch` is all the rows, if they are at hand."""
    kind, multilabel = options.get("kind"), bool(options.get("multilabel", False))
    form = Form.HARD if kind == "labels" else Form.BINARY if columns <= 2 else Form.MULTICLASS
    if multilabel or form != Form.HARD:
        n_classes = max(columns, 2)
    elif names is not None:
        n_classes = len(names)
    elif batch:
        n_classes = _count_classes(batch, options)
    else:
        raise ValueError('kind="labels" needs classes= here, such as classes=range(10): a batch may not show them all')
    problem = Problem(form, kind, columns, n_classes, n_labels, multilabel, names)
    if names is not None and len(names) != (expected := problem.n_labels if multilabel else n_classes):
        raise ValueError(
            f"classes has {len(names)} names, but the scores have {expected} {'labels' if multilabel else 'classes'}"
        )
    problem.ignore = encoding.check_ignore(options.get("ignore"))
    problem.signed = (
        batch is not None and n_classes == 2 and names is None and not multilabel and -1 not in batch.ignore
    )
    problem.prior = check_prior("prior", options.get("prior"), problem)
    problem.cost = check_cost(options.get("cost"), problem)
    problem.threshold = check_threshold(options.get("threshold"), problem)
    if (trained := check_prior("score_prior", options.get("score_prior"), problem)) is not None:
        problem.require_kind("score_prior", KINDS[:2], "shifts probabilities")
        if not trained.all():
            raise ValueError(
                f"score_prior is 0 for {problem.titles[int(trained.argmin())]!r}; every value must be positive"
            )
        if problem.prior is not None:
            problem.shift = problem.prior / trained
        elif batch and not multilabel:
            problem.shift = _empirical_prior(batch, problem) / trained
        else:
            raise ValueError('score_prior needs the prior to shift to: pass prior="uniform", a vector or a mapping')
    return problem


def is_mapped(scores: Any) -> bool:
    return isinstance(scores, np.memmap) and scores.filename is not None


@contextmanager
def opened(
    y: Any,
    scores: Any,
    options: Options,
    by: Any = None,
    *,
    whole: bool = True,
    labelled: bool = True,
    effort: float = 1,
    groups: Sequence[Any] | None = None,
) -> Iterator[tuple[Problem, Batch]]:
    """Check a call's arguments, and make its device current for the block.

    `effort` is the work for each score, as a multiple of scanning it. `groups` names the codes in `by`.
    """
    one_of("kind", options.get("kind"), (*KINDS, None))
    if labelled and y is None:
        raise ValueError("y is None; pass the true labels first, then the scores")
    origin, hard = locate(scores), options.get("kind") == "labels"
    array = _view("scores", scores, None, origin, hard) if origin.cuda is None else None
    backend = select(options.get("device"), origin, math.inf if array is None else array.size * effort)
    with backend.scope(origin):
        if array is None or backend.holds(origin):
            array = _view("scores", scores, backend, origin, hard)
        if not array.size:
            raise ValueError(f"scores has the shape {array.shape}: there are no rows to evaluate")
        batch, names = _batch(y, scores, array, backend, origin, options, by, groups)
        yield _problem(batch, names, options, whole and labelled), batch


def further(
    y: Any, scores: Any, options: Options, by: Any, groups: Sequence[Any] | None, problem: Problem, backend: Backend
) -> Batch:
    """Check a further batch of a problem, inside the backend's scope."""
    if y is None:
        raise ValueError("y is None; pass the true labels first, then the scores")
    origin = locate(scores)
    array = _view("scores", scores, backend, origin, problem.form == Form.HARD)
    batch, names = _batch(y, scores, array, backend, origin, options, by, groups)
    found = batch.labels.shape[-1] if problem.multilabel else batch.scores.shape[-1]
    if found != (expected := problem.n_labels if problem.multilabel else problem.columns):
        raise ValueError(f"scores has {found} columns, but earlier batches had {expected}")
    if names != problem.names:
        raise ValueError(
            f"the columns of scores are {encoding.brief(names or [])}, but in earlier batches they were "
            f"{encoding.brief(problem.names or [])}; give every batch the same columns in the same order"
        )
    return batch


def backend_for(device: Any, origin: Origin, work: float) -> Backend:
    return select(device, origin, work)


def glance(backend: Backend, arrays: Sequence[Any]) -> tuple[tuple[Hashable, ...], list[int]] | None:
    """The signatures and addresses of some arrays, or Nones, if the device can read them all as they are."""
    signatures, addresses, library = [], [], type(arrays[0])
    for array in arrays:
        found = (None, 0) if array is None else backend.glance(array) if type(array) is library else None
        if found is None:
            return None
        signatures.append(found[0])
        addresses.append(found[1])
    return tuple(signatures), addresses
