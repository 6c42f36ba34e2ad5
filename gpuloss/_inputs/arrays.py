"""One argument, in whatever container it comes, as an array; or an error that says what to pass instead."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._backend import Array, Backend, Origin, locate, to_numpy
from .dictionary import with_dictionary
from .encoding import brief, is_missing, is_numeric, plain


def is_mapped(scores: Any) -> bool:
    return isinstance(scores, np.memmap) and scores.filename is not None


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_number_or_missing(value: Any) -> bool:
    return isinstance(value, numbers.Real) or type(value).__name__ == "Decimal" or is_missing(value)


def _holds_tensors(values: Any) -> bool:
    """Whether a nested list begins with an array that NumPy may be unable to read by itself."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return locate(values).library != "numpy"


def _on_host(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return list(map(_on_host, values)) if isinstance(values, list) else tuple(map(_on_host, values))
    return to_numpy(values)


def _uneven(name: str, parts: Any) -> ValueError:
    """The error for a list whose parts do not stack."""
    shapes = [tuple(getattr(part, "shape", (len(part),) if _is_vector(part) else ())) for part in parts]
    text = f"{name} is not a regular array: its parts have the shapes {brief(list(dict.fromkeys(shapes)))}"
    if isinstance(parts, tuple):
        return ValueError(
            f"{text}. If they are a model's outputs, pass only the one that holds the {name}; "
            "if they are batches, concatenate them"
        )
    if () in shapes:
        return ValueError(f"{text}. Part {shapes.index(())} is a single value or missing, where others are arrays")
    if name == "y":
        text += ". If each lists a row's labels, pass a 0/1 matrix with multilabel=True"
    return ValueError(
        f"{text}. If they are batches or sequences of different lengths, concatenate them, "
        "or give each to Evaluator.update"
    )


def _refuse_outputs(name: str, value: Any) -> None:
    """Refuse an object that holds the array, such as a model's output."""
    for field in ("logits", "predictions") if name == "scores" else ("labels", "label_ids") if name == "y" else ():
        inside = value.get(field) if isinstance(value, dict) else None
        if getattr(value, field, None) is not None or inside is not None:
            part = f".{field}" if hasattr(value, field) else f"[{field!r}]"
            raise ValueError(f"{name} is a {type(value).__name__}, not an array; pass {name}{part}")
    if isinstance(value, Mapping) and name == "weights":
        raise ValueError("weights holds one weight a row; to weigh classes, give each row the weight of its class")
    if isinstance(value, Mapping):
        raise ValueError(
            f"{name} is a mapping with the keys {brief(plain(list(value)))}, not an array; "
            "pass one of its values, or a data frame if they are columns"
        )


def _dense(name: str, value: Any, labels: bool) -> Any:
    if not labels:
        raise ValueError(f"{name} is sparse; if the entries left out stand for 0, pass it as a dense array")
    return value.toarray() if hasattr(value, "toarray") else value.to_dense()


def _unwrapped(name: str, value: Any, labels: bool) -> Any:
    """A value that is no plain NumPy array, as one that the backend can adopt."""
    library = locate(value).library
    if library == "torch":
        if value.is_nested:
            raise _uneven(name, list(value.unbind()))
        if value.itemsize == 1 and value.is_floating_point():
            raise _narrow(name, value.dtype)
        return _dense(name, value, labels) if value.is_sparse or value.is_sparse_csr else value
    if library == "jax" and _is_narrow(value.dtype):
        raise _narrow(name, value.dtype)
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return _on_host(value) if _holds_tensors(value) else value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} is a masked array; mark the rows to leave out in y and pass ignore=")
    if not hasattr(value, "shape"):
        _refuse_outputs(name, value)
    return _dense(name, value, labels) if hasattr(type(value), "toarray") else value


def _is_narrow(dtype: Any) -> bool:
    """Whether this is one of the floats of 8 bits or fewer that ml_dtypes adds to NumPy."""
    return bool(dtype.itemsize == 1 and dtype.type.__name__.startswith("float"))


def _narrow(name: str, dtype: Any) -> ValueError:
    return ValueError(
        f"{name} has the dtype {dtype}, and gpuloss reads floats of 16 bits or more. Widen it, which is exact: "
        f'{name}.float() in PyTorch, or {name}.astype("float32")'
    )


def _unreadable(name: str, value: Any, error: Exception) -> ValueError:
    if isinstance(value, list | tuple) and any(map(_is_vector, value)):
        return _uneven(name, value)
    return ValueError(f"{name} is not a regular array of a supported dtype: {error}")


def as_array(name: str, value: Any, backend: Backend | None, owner: Origin, labels: bool = False) -> Array:
    """One argument as an array beside the scores, or on the host if there is no `backend`.

    `labels` says that it holds labels or keys, which may be text.
    """
    if type(value) is not np.ndarray:
        if labels and (column := with_dictionary(value)) is not value:
            return column
        value = _unwrapped(name, value, labels)
    try:
        array = backend.adopt(value, owner) if backend else to_numpy(value)
    except (TypeError, ValueError) as error:
        raise _unreadable(name, value, error) from None
    dtype = array.dtype
    if _is_narrow(dtype):
        raise _narrow(name, dtype)
    if is_numeric(array) and dtype.itemsize <= 8:
        unusual = type(array) is np.ndarray and not (dtype.isnative and array.flags.aligned)
        return array.astype(dtype.newbyteorder("=")) if unusual else array
    if dtype.kind == "O" and array.ndim == 0 and not isinstance(value, str):
        raise ValueError(f"{name} is a {type(value).__name__}, not an array; pass an array or a list")
    first = array.flat[0] if dtype.kind == "O" and array.size else None
    if isinstance(first, set | dict):
        raise ValueError(
            f"{name} holds a {type(first).__name__} for each row; pass one value a row, or a table with a column for "
            "each class, which for several labels a row holds 0 and 1"
        )
    is_one_key = labels and isinstance(first, tuple)
    if (_is_vector(first) or _holds_tensors(first)) and not is_one_key:
        vectors = array[:, 0] if array.shape[1:] == (1,) else array
        return as_array(name, vectors.tolist(), backend, owner, labels)
    if labels and dtype.kind in "OUSTM":
        if isinstance(value, list | tuple):  # NumPy would turn the numbers among them into text
            return np.array(value, dtype=object)
        if dtype == "M8[ns]" and not (array != (coarse := array.astype("M8[us]"))).any():
            return coarse  # whose values are dates in Python, where nanoseconds are integers
        return np.strings.decode(array, "utf-8") if dtype.kind == "S" else array
    if dtype.kind == "O" and all(map(_is_number_or_missing, array.flat)):
        array = np.array([np.nan if is_missing(v) else v for v in array.flat], np.float64).reshape(array.shape)
        return backend.adopt(array, owner) if backend else array
    hint = ""
    if array.ndim == 2 and array.shape[1] > 1 and hasattr(value, "columns"):
        hint = f"; pass only the columns that hold the {name}"
    elif name == "scores" and dtype.kind in "OUT":
        hint = '. The true labels come first, then the scores; for predicted class names pass kind="labels"'
    raise ValueError(f"{name} must hold real numbers of at most 64 bits, not {dtype}{hint}")
