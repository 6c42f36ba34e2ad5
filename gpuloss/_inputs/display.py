"""The names under which results show integer labels."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .columns import Titles
from .encoding import brief, plain


def _label(key: Any) -> Any:
    """JSON writes the keys of id2label as text."""
    return int(key) if isinstance(key, str) and key.removeprefix("-").isdecimal() else key


def _by_label(names: Any, labels: Sequence[Any] | None) -> Mapping[Any, Any]:
    """A list goes with `labels`, or else with 0, 1, 2 and so on."""
    if hasattr(names, "items"):
        found = {_label(key): name for key, name in names.items()}
        if not found or not all(isinstance(label, numbers.Integral) for label in found):
            raise ValueError(
                f"names must map integer labels to names, as id2label does; its keys are {brief(list(found))}"
            )
        return found
    if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
        raise ValueError(f"names must list a name for each class in order, or map labels to names, not {names!r:.80}")
    listed = plain(names)
    if labels is not None and len(listed) != len(labels):
        raise ValueError(f"names has {len(listed)} entries, but the classes are {brief(labels)}; give one for each")
    return dict(zip(labels or range(len(listed)), listed, strict=True))


def titles_of(names: Any, classes: Sequence[Any] | None) -> Titles:
    """The `names` option, if any, in the order of the classes."""
    given = {} if names is None else _by_label(names, classes)
    return tuple([(label, str(given[label])) for label in classes or sorted(given) if label in given])


def classes_named(names: Any) -> int:
    """How many classes, counted from 0, the `names` option implies."""
    return 0 if names is None else int(max(_by_label(names, None), default=0)) + 1


def display_names(names: Any, labels: Sequence[Any], signed: bool) -> tuple[str, ...]:
    """A distinct name for each of `labels`. One that a mapping leaves out keeps its number."""
    if not all(isinstance(label, numbers.Real) for label in labels):
        raise ValueError(
            f"names is for integer labels, but the classes {brief(labels)} have names already; leave it out"
        )
    given = _by_label(names, labels)
    if signed and set(given) == {-1, 1}:
        labels = (-1, 1)
    known = set(labels)
    if unknown := [label for label in given if label not in known]:
        raise ValueError(f"names has the label {unknown[0]!r}, which is not one of {brief(labels)}")
    found = [str(given.get(label, label)) for label in labels]
    uses = Counter(found)  # ImageNet has two classes called "crane"
    return tuple(name if uses[name] == 1 else f"{name} ({label})" for name, label in zip(found, labels, strict=True))
