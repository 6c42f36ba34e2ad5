"""The options that all calls share, declared once."""

import functools
import inspect
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar

from .._backend import Array

P = ParamSpec("P")
R = TypeVar("R")


class Options(TypedDict, total=False):
    """Keyword options, each with one meaning everywhere. See docs/inputs.md."""

    kind: Literal["logits", "probabilities", "decision", "labels"] | None
    classes: Iterable[Any] | None
    weights: Array | None
    prior: str | Array | Mapping[Any, float]
    score_prior: str | Array | Mapping[Any, float] | None
    cost: Array | Mapping[str, float] | None
    threshold: float | Array | None
    ignore: Any
    clusters: Array | None
    class_axis: int | None
    multilabel: bool
    device: Any


_DEFAULTS: dict[str, Any] = dict.fromkeys(Options.__annotations__)
_DEFAULTS.update(prior="empirical", class_axis=-1, multilabel=False, device="auto")


def suggestion(word: object, choices: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(str(word).lower(), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def one_of(name: str, value: object, choices: Collection[str | None]) -> None:
    """Refuse a value that is not among the choices, and list them."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        hint = suggestion(value, filter(None, choices))
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.{hint}")


def positive_integer(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def fraction(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, not {value!r}")
    return float(value)


def takes(*, without: Collection[str] = (), clusters: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Give a function's ``**options`` the shared options, in its signature too."""
    without = (*without, *["clusters"] * (not clusters))

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in _DEFAULTS.items()
            if name not in without and name not in signature.parameters
        ]
        allowed = {p.name for p in own + shared}
        title = function.__qualname__.removesuffix(".__init__")

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            if not allowed.issuperset(kwargs):
                name = next(name for name in kwargs if name not in allowed)
                hint = "" if name in _DEFAULTS else suggestion(name, allowed)
                raise TypeError(f"{title}() has no option {name!r}.{hint}")
            return function(*args, **kwargs)

        checked.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        return checked

    return decorate
