"""Put the shared options into the public signatures, and their descriptions into the docstrings."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, get_args

from .descriptions import DESCRIPTIONS
from .options import suggestion

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=Callable[..., Any])

DEFAULTS: dict[str, Any] = {
    "kind": None,
    "classes": None,
    "names": None,
    "weights": None,
    "prior": "empirical",
    "score_prior": None,
    "temperature": None,
    "reference": None,
    "reference_kind": None,
    "cost": None,
    "threshold": None,
    "ignore": None,
    "average_over": None,
    "clusters": None,
    "class_axis": -1,
    "multilabel": False,
    "device": "auto",
}
_PLACEHOLDER = re.compile(r"^( *)\{([a-zA-Z_, ]+)\}$", re.MULTILINE)


def documented(public: C) -> C:
    """Replace each line such as ``{y, scores}`` in a docstring by the descriptions of those parameters.

    ``{options}`` stands for the shared options that the function or class takes.
    """

    def described(line: re.Match[str]) -> str:
        names = line[2].split(", ")
        if names == ["options"]:
            parameters = inspect.signature(public).parameters
            names = [name for name in DEFAULTS if name in parameters]
        return textwrap.indent("\n".join(DESCRIPTIONS[name] for name in names), line[1])

    if public.__doc__:  # python -OO drops docstrings
        public.__doc__ = _PLACEHOLDER.sub(described, public.__doc__)
    return public


def shared_options(function: Callable[P, R]) -> Callable[P, R]:
    """Make ``**options: Unpack[SomeOptions]`` take just those keys, show them in the signature, and document them."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    (declared,) = get_args(options.annotation)
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in DEFAULTS.items()
        if name in declared.__annotations__
    ]
    allowed = {parameter.name for parameter in own + shared}
    title = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if not allowed.issuperset(kwargs):
            name = next(name for name in kwargs if name not in allowed)
            hint = "" if name in DEFAULTS else suggestion(name, allowed)
            raise TypeError(f"{title}() has no option {name!r}.{hint}")
        return function(*args, **kwargs)

    checked.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    return documented(checked)
