"""Which columns of a table are scores, and of which class. Whatever is unclear is an error."""

import re
from collections.abc import Sequence
from typing import Any

from .._inputs import brief

_INDEX = re.compile(
    r"(?i:#|no\.?|unnamed: \d+|__index_level_\d+__|level_\d+|(.*[_ .-])?(id|idx|index|uuid|row|rowid|row[_ "
    r"]?(num|number)))|.*[a-z](Id|ID)"
)


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def value_of(text: str) -> Any:
    """A label as it is written: a number or a truth value if it spells one, else the text."""
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    if re.fullmatch(r"[+-]?(0|[1-9]\d*)([.,]0+)?", text):
        return int(re.split("[.,]", text)[0])
    return float(text) if re.fullmatch(r"[+-]?\d+\.\d+(e[+-]?\d+)?", text) else text


def _key(value: Any) -> Any:
    if isinstance(value, str):
        value = int(value) if value.isdecimal() else value_of(value)
    return value.casefold() if isinstance(value, str) else value


def _families(columns: Sequence[str], label: Any) -> list[tuple[str, str]]:
    """The prefixes and suffixes that some column puts around this label, such as "p_" and ""."""
    pattern = r"(?<![0-9])[0-9]+|true|false" if isinstance(label, int) and label >= 0 else re.escape(str(label))
    found = [
        (c, match) for c in columns for match in re.finditer(pattern, c, re.IGNORECASE) if _key(match[0]) == _key(label)
    ]
    return list(dict.fromkeys((column[: match.start()], column[match.end() :]) for column, match in found))


def _by_name(columns: Sequence[str], labels: Sequence[Any], complete: bool) -> dict[Any, str] | None:
    """The column of each class, if one naming pattern covers the labels.

    `complete` says that they are all the classes.
    """
    matches = []
    for prefix, suffix in _families(columns, labels[0]):
        own = [c for c in columns if c.startswith(prefix) and c.endswith(suffix) and len(c) > len(prefix + suffix)]
        cores = {column: column[len(prefix) : len(column) - len(suffix)] for column in own}
        exact = {core: column for column, core in cores.items()}
        loose = {_key(core): column for column, core in cores.items()}
        found = {label: exact.get(str(label), loose.get(_key(label))) for label in labels}
        if None in found.values() or len(set(found.values())) < len(found):
            continue
        rest = [] if complete else [column for column in own if column not in found.values() and not is_index(column)]
        if all(isinstance(label, int) for label in labels):
            rest = [column for column in rest if isinstance(_key(cores[column]), int)]
        elif rest and not prefix + suffix:
            raise ValueError(
                f"no row has the label {rest[0]!r}, so that column may be a class or not; "
                "list the classes with --classes"
            )
        found |= {value_of(cores[column]): column for column in rest}
        matches.append(found if complete else dict(sorted(found.items(), key=lambda item: columns.index(item[1]))))
    matches = [found for found in matches if len(found) > 1]
    if len(matches) > 1:
        raise ValueError(
            f"the scores could be {brief(list(matches[0].values()))} or {brief(list(matches[1].values()))}; "
            "choose with --scores"
        )
    return matches[0] if matches else None  # type: ignore[return-value]


def _binary(column: str, labels: Sequence[Any]) -> list[Any] | None:
    """(negative, positive) for one score, or None if the labels say it themselves."""
    named = [
        label for label in labels if re.search(rf"(?<![^\W_]){re.escape(str(label))}(?![^\W_])", column, re.IGNORECASE)
    ]
    if set(labels) <= {0, 1} or set(labels) <= {-1, 1}:
        if set(named) <= {1}:
            return None
    elif (
        len(labels) == 2
        and len(named) == 1
        and not re.search(r"(?<![^\W_])(not?|non)(?![^\W_])", column.replace(str(named[0]), ""), re.IGNORECASE)
    ):
        return [*[label for label in labels if label not in named], *named]
    if len(labels) > 2:
        raise ValueError(
            f"{column!r} is the only score column, but the labels are {brief(labels)}; "
            "correct them, or pass --ignore or --kind labels"
        )
    raise ValueError(f"which of {brief(labels)} does a high {column!r} stand for? Pass --classes NEGATIVE,POSITIVE")


def match(
    columns: Sequence[str], chosen: bool, labels: Sequence[Any], classes: Sequence[Any] | None
) -> tuple[list[str], Sequence[Any] | None]:
    """The score columns in order, and their classes. `columns` are the numeric ones, or those `chosen` by --scores."""
    if not (classes or labels):
        raise ValueError("no row has a label")
    named = _by_name(columns, classes or labels, classes is not None)
    if named and (not chosen or len(named) == len(columns)):
        if classes is None and all(isinstance(label, int) for label in named):
            named = dict(sorted(named.items()))
        return list(named.values()), list(named)
    columns = [column for column in columns if chosen or not is_index(column)]
    if len(columns) == 1:
        return columns, classes or _binary(columns[0], labels)
    if chosen and not named and (classes is not None or all(isinstance(label, int) for label in labels)):
        return columns, classes
    if not columns:
        raise ValueError("there is no column of scores")
    absent = [label for label in classes or labels if not _families(columns, label)]
    if 0 < len(absent) < len(classes or labels) - 1:
        raise ValueError(
            f"the label {absent[0]!r:.60} has no score column among {brief(columns)}; correct it, or pass --ignore"
        )
    raise ValueError(
        f"the columns {brief(columns)} do not match the labels {brief(classes or labels)} by name; "
        "list the score columns with --scores, in the order of --classes"
    )
