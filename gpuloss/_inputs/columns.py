"""Which class each named column of scores stands for. The library and the command share this one rule."""

import os
import re
from collections.abc import Container, Sequence
from typing import Any

from .encoding import brief

_INDEX = re.compile(
    r"(?i:#|no\.?|unnamed: [\d.]+|\.\.\.\d+|__index_level_\d+__|level_\d+"
    r"|(.*[_ .-])?(id|idx|index|uuid|row|rowid|row[_ .]?(num|number|index|names?))"
    r"|((sample|example|row|image|test|val)[_ .-])?(ids|idxs|indices|indexes))|.*[a-z](Id|ID)"
)
_NUMBER = re.compile(r"(?:(?<![^\W_])-)?[0-9]+(?:\.[0-9]+)?|true|false", re.IGNORECASE)
_SERIAL_NUMBER = re.compile(r"(?<![a-z])(model|fold|split|run|seed|epoch|step|version|v)[_ .-]?[0-9.]+", re.IGNORECASE)
_SCORE_WORD = r"(p|prob|probs|proba|probability|score|logit|pred|prediction|class)"
_NEGATIVE = re.compile(
    rf"({_SCORE_WORD}?[\W_])*{_SCORE_WORD}?((no|neg|negative)([\W_]{_SCORE_WORD}?)*|(not|non)[\W_].*)"
    r"|(p|prob|proba|probability)[\W_]no[\W_].*",
    re.IGNORECASE,
)
"""Such as "p_neg", "negative_score" and "P(not spam)"; but not "neg_distance"."""
_CLASS_WORD = rf"({_SCORE_WORD}|label|target|y)"
_SURELY_NEGATIVE = re.compile(
    rf"(^|(?<![a-z]){_CLASS_WORD})[\W_]*?(0(\.0+)?|-1|false|no|neg|negative)([\W_]{_SCORE_WORD}?)*$"
    rf"|(?<![a-z]){_SCORE_WORD}[\W_]+(not|non|no)[\W_]",
    re.IGNORECASE,
)
"""Such as "p0" and "p_not_spam"; but not "dropout_0" or "non_linear", which may name a model."""
_ENDS_IN_NEGATIVE = re.compile(r"([\W_](0(\.0+)?|-1|false)|([^\W\d_]{2}|^c|[\W_]c)(0|-1))[\W_]*$", re.IGNORECASE)
_SUMMARY = re.compile(
    rf"({_SCORE_WORD}[\W_])?(max|min|sum|mean|total|std|top1?|entropy|confidence|uncertainty|margin|loss)"
    rf"([\W_]{_SCORE_WORD})?|pred|prediction|predicted|correct|fold",
    re.IGNORECASE,
)
_WRAPPED_NUMBER = re.compile(r"[\w.]*[\[(][\[( ]*-?\d+\.\d")
_DENIALS = ("no", "not", "non")

# Remedies that the command has words of its own for.
NAME_BOTH = "classes=[negative, positive]"
ONLY_SCORES = "pass only the columns of scores"
BY_POSITION = "if they are in the right order already, pair them by position with numpy.asarray(scores)"

Titles = tuple[tuple[Any, str], ...]
"""Each integer label with what the option `names` calls it."""


def is_index(name: str) -> bool:
    """Whether a column of this name identifies rows."""
    return bool(_INDEX.fullmatch(name))


def is_summary(name: str) -> bool:
    """Whether a column of this name is more likely to sum up a row's scores than to be one of them."""
    return bool(_SUMMARY.fullmatch(name))


def is_printed_array(text: str) -> bool:
    """Whether a cell begins as an array or a tensor does when it is printed."""
    return bool(_WRAPPED_NUMBER.match(text))


def may_be_no_class(label: Any, n_classes: int = 0, where: str = "") -> ValueError:
    """`label` is text, or the index of one of so many classes."""
    return ValueError(
        f"no row has the label {label!r}, so its column may be no class. If it is none, {ONLY_SCORES}; "
        f"if it is one, list the classes with classes={'' if isinstance(label, str) else f'range({n_classes})'}{where}"
    )


def value_of(text: str) -> Any:
    """A label as it is written: a number or a truth value if it spells one, else the text."""
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    if re.fullmatch(r"[+-]?(0|[1-9]\d*)([.,]0+)?", text):
        return int(re.split("[.,]", text)[0])
    return float(text) if re.fullmatch(r"[+-]?\d+\.\d+(e[+-]?\d+)?", text) else text


def spelling(value: Any) -> Any:
    """What the spellings of one label have in common: "07" is 7, and "New York" is "new_york"."""
    if isinstance(value, str):
        value = int(value) if value.isdecimal() else value_of(value)
    return value.casefold().replace(" ", "_").replace(".", "_") if isinstance(value, str) else value


def _pattern(label: Any) -> str:
    return "[ ._]".join(map(re.escape, re.split("[ ._]", str(label))))


def _affixes(columns: Sequence[str], label: Any) -> list[tuple[str, str]]:
    """The prefixes and suffixes that some column puts around this label, such as "p_" and ""."""
    key = spelling(label)
    patterns = [_pattern(label)] if isinstance(key, str) else [_NUMBER.pattern, "[0-9]+", _pattern(label)]
    found = []
    for pattern in [re.compile(pattern, re.IGNORECASE) for pattern in patterns]:
        for column in filter(pattern.search, columns):
            spelt = [match for match in pattern.finditer(column) if spelling(match[0]) == key]
            found += [(column[: match.start()], column[match.end() :]) for match in spelt]
    return list(dict.fromkeys(found))


def _family(columns: Sequence[str], prefix: str, suffix: str) -> dict[str, str]:
    """The columns with this prefix and suffix, each with the text between the two."""
    return {
        column: column[len(prefix) : len(column) - len(suffix)]
        for column in columns
        if column.startswith(prefix) and column.endswith(suffix) and len(column) > len(prefix + suffix)
    }


def _shared_start(columns: Sequence[str], whole_words: bool) -> str:
    shared = os.path.commonprefix(list(columns))  # noqa: RUF071 (these are not paths)
    return re.sub(r"[^\W_]+$", "", shared) if whole_words else shared


def stems(columns: Sequence[str], whole_words: bool = True) -> list[str]:
    """The names without what they all begin or end with: "is_cat" and "is_cow" give "cat" and "cow"."""
    prefix = _shared_start(columns, whole_words)
    suffix = _shared_start([column[::-1] for column in columns], whole_words)[::-1]
    family = _family(columns, prefix, suffix)
    return list(family.values() if len(family) == len(columns) else columns)


def numbers_in(columns: Sequence[str]) -> list[Any]:
    """The numbers of the longest series of columns that differ only by one, such as p_2, p_1, p_0."""
    series: dict[tuple[str, str], dict[Any, str]] = {}
    for column in columns:
        for match in _NUMBER.finditer(column):
            series.setdefault((column[: match.start()], column[match.end() :]), {})[spelling(match[0])] = column
    longest = max(series.values(), key=len, default={})
    return list(longest) if len(longest) > 1 else []


def _by_name(
    columns: Sequence[str], labels: Sequence[Any], complete: bool, keys: Container[str] = ()
) -> dict[Any, str] | None:
    """The column of each class, if one naming pattern covers the labels.

    `complete` says that they are all the classes. Otherwise the pattern's other columns are classes too, unless they
    are `keys`.
    """
    matches: list[dict[Any, str]] = []
    for prefix, suffix in _affixes(columns, labels[0]):
        family = _family(columns, prefix, suffix)
        exact = {stem: column for column, stem in family.items()}
        loose = {spelling(stem): column for column, stem in family.items()}
        if not all(str(label) in exact or spelling(label) in loose for label in labels):
            continue
        found = {label: exact.get(str(label)) or loose[spelling(label)] for label in labels}
        class_of = {column: label for label, column in found.items()}
        if len(class_of) < len(found):
            continue
        if not complete:
            rest = [column for column in family if column not in class_of and column not in keys]
            if all(isinstance(label, int) for label in labels):
                class_of |= {
                    column: spelling(family[column]) for column in rest if isinstance(spelling(family[column]), int)
                }
            elif doubtful := [column for column in rest if not prefix + suffix or is_summary(family[column])]:
                raise may_be_no_class(doubtful[0])
            else:
                as_text = all(isinstance(label, str) for label in labels)
                class_of |= {column: family[column] if as_text else value_of(family[column]) for column in rest}
            found = {class_of[column]: column for column in family if column in class_of}
        if len(found) > 1 and found not in matches:
            matches.append(found)
    if len(matches) > 1:
        first, second = (brief(list(found.values())) for found in matches[:2])
        raise ValueError(f"the scores could be {first} or {second}; {ONLY_SCORES}")
    return matches[0] if matches else None


def _mentions(column: str, label: Any) -> bool:
    """Whether the label is a word, or a number, of the column's name."""
    if isinstance(key := spelling(label), str):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)
        pattern = rf"(?<![^\W_]){_pattern(label)}(?![^\W_])"
        return any(re.search(pattern, text, re.IGNORECASE) for text in (column, words))
    return key in map(spelling, _NUMBER.findall(_SERIAL_NUMBER.sub("", column)))


def _denies(column: str, label: Any) -> bool:
    """Whether a column is named after what a label is not, as "p_not_spam" is."""
    return any(_mentions(column, f"{word} {label}") for word in _DENIALS)


def _class_in(column: str, labels: Sequence[Any]) -> Any:
    """The one label that a column is named after, or None. Of "spam" and "not spam", the longer counts."""
    named = sorted((label for label in labels if _mentions(column, label)), key=lambda label: -len(str(label)))
    if not named or not all(_mentions(str(named[0]), label) for label in named[1:]):
        return None
    rest = re.sub(_pattern(named[0]), "", column, flags=re.IGNORECASE)
    return None if any(_mentions(rest, word) for word in _DENIALS) else named[0]


def _is_for_the_first(column: str, classes: Sequence[Any]) -> bool:
    """Whether one score's name says that it is not for the second of two classes."""
    if _class_in(column, classes) == classes[0]:
        return classes[0] not in (0, -1) or bool(_SURELY_NEGATIVE.search(column))
    return _denies(column, classes[1])


def _ends_in_negative(column: str) -> bool:
    """As "fraud_0", "fraud0" and "c0" do; but not "fold_0", nor "efficientnet_b0"."""
    return bool(_ENDS_IN_NEGATIVE.search(_SERIAL_NUMBER.sub("", column)))


def may_name_classes(first: str, second: str) -> bool:
    """Whether two single scores are named as those of two classes would be, such as "p_spam" and "p_ham"."""
    starts = [re.match(rf"{_SCORE_WORD}[\W_]", column, re.IGNORECASE) for column in (first, second)]
    return all(starts) and without_serial_number(first) != without_serial_number(second)


def without_serial_number(column: str) -> str:
    """What "p_fold1" and "P_fold2" have in common."""
    return _SERIAL_NUMBER.sub("", column).casefold()


def require_one_side(columns: Sequence[str]) -> None:
    """Refuse the single scores of several models, if only some are named after a negative class."""
    negative = list(filter(_SURELY_NEGATIVE.search, columns))
    if 0 < len(negative) < len(columns):
        other = next(column for column in columns if column not in negative)
        raise ValueError(
            f"the score {negative[0]!r} is named after a negative class, and {other!r} is not; all must score one "
            "class. Convert one of them, to 1 - p or to the negated logit, and rename it; or only rename it if its "
            "name misleads"
        )


def _of_one_score(column: str, labels: Sequence[Any], classes: Sequence[Any] | None) -> Sequence[Any] | None:
    """(negative, positive) for one score, or None if the labels say it themselves."""
    if classes is not None:
        if len(classes) == 2 and _is_for_the_first(column, classes):
            raise ValueError(
                f"the score {column!r} is named after {classes[0]!r}, but one score stands for the second of "
                f"{brief(classes)}. If the name is right, reverse classes=; if not, rename the column"
            )
        return classes
    if set(labels) <= {0, 1} or set(labels) <= {-1, 1}:
        if not (_SURELY_NEGATIVE.search(column) or _NEGATIVE.fullmatch(column) or _ends_in_negative(column)):
            return None
        raise ValueError(
            f"the score {column!r} is named after the class {min(0, *labels)}, which is usually the negative one. "
            f"Pass {NAME_BOTH} with the class that it scores second, or rename the column if the name misleads. "
            "Beside a model that scores the other class, convert this one instead, and rename it"
        )
    if len(labels) > 2:
        raise ValueError(
            f"{column!r} is the only score column, but the labels are {brief(labels)}; correct them, "
            'pass ignore= for one that marks rows to leave out, or kind="labels" for predicted labels'
        )
    if len(labels) == 2 and (positive := _class_in(column, labels)) is not None:
        return [*[label for label in labels if label != positive], positive]
    raise ValueError(f"which of {brief(labels)} does a high {column!r} stand for? Pass {NAME_BOTH}")


def numbered_out_of_order(columns: Sequence[str]) -> bool:
    """Whether the names count the columns, from 0 or 1, in another order than theirs: "2_emu", "0_cat", "1_dog"."""
    numbers = [re.findall("[0-9]+", column) for column in columns]
    if not all(numbers):
        return False
    for end in (0, -1):
        found = [int(own[end]) for own in numbers]
        if found != sorted(found) and sorted(found) in (list(range(len(found))), list(range(1, len(found) + 1))):
            return True
    return False


def _allow_indices(columns: Sequence[str]) -> bool:
    """Whether nothing in the names speaks against reading each label as the index of its column."""
    denials = [any(_mentions(column, word) for word in (*_DENIALS, "neg", "negative")) for column in columns[:2]]
    negative_second = len(columns) == 2 and denials == [False, True]
    return not (
        numbers_in(columns) or numbered_out_of_order(columns) or negative_second or _are_no_two_classes(columns)
    )


def _are_no_two_classes(columns: Sequence[str]) -> bool:
    """Or none in the order of 0 and 1: such as "logit" and "prob", or "toxic" and "nontoxic"."""
    if len(columns) != 2:
        return False
    first, second = [stem.casefold() for stem in stems(columns)]
    is_denied = second in [denial + first for denial in _DENIALS]
    return is_denied or all(re.fullmatch(f"{_SCORE_WORD}s?", column, re.IGNORECASE) for column in columns)


def refuse_true_class_first(truth: str, columns: Sequence[str]) -> None:
    """For labels 0 and 1, in a column such as "is_fraud", and two columns of scores that pair by position."""
    event = re.sub(r"^(is|has)([\W_]|(?=[A-Z]))", "", truth)
    if event and _class_in(columns[0], [event]) and not _mentions(columns[1], event):
        raise ValueError(
            f"y is called {truth!r}, so its 1 seems to stand for {columns[0]!r}, but that column is in the place of "
            f"the class 0. Swap the two columns; or {BY_POSITION}"
        )


def allow_position(columns: Sequence[str], classes: Sequence[Any]) -> bool:
    """Whether nothing in the names speaks against pairing them with the classes in this order."""
    numbers = numbers_in(columns)
    if numbers and numbers != list(classes):
        return numbers in (list(range(len(columns))), list(range(1, len(columns) + 1)))
    if numbered_out_of_order(columns) and not numbers:
        return False
    place = {spelling(label): i for i, label in enumerate(classes)}
    if any(place.get(spelling(stem), i) != i for i, stem in enumerate(stems(columns))):
        return False
    if len(classes) > 100:  # the search below is quadratic
        return True
    return all(_class_in(column, classes) in (None, own) for column, own in zip(columns, classes, strict=False))


def allow_titles(columns: Sequence[str], titles: Titles) -> bool:
    """Whether no column has the name under which another column's label is shown."""
    in_order = [title for _, title in titles]
    if len(columns) == 1 and len(titles) == 2:
        return bool(_class_in(columns[0], in_order) != in_order[0])
    if not titles or len(set(in_order)) < len(titles) or numbers_in(columns):
        return True
    if len(titles) < len(columns):  # the others keep their numbers
        title_of = dict(titles)
        in_order = [title_of.get(label, str(label)) for label in range(len(columns))]
    return allow_position(columns, in_order)


def in_class_order(classes: Sequence[Any]) -> list[Any]:
    """Whole numbers rise, unless that would choose the positive one of two. Other classes keep their order."""
    whole = all(isinstance(label, int) for label in classes)
    return sorted(classes) if whole and (len(classes) > 2 or set(classes) in ({0, 1}, {-1, 1})) else list(classes)


def _by_title(columns: Sequence[str], titles: Titles, classes: Sequence[Any] | None) -> dict[Any, str] | None:
    """The column of each label, if the columns are named as the labels are shown."""
    title_of = dict(titles)
    found = titles and _by_name(columns, list(title_of.values()), True)
    if not found or len(found) < len(titles) or set(classes or title_of) != set(title_of):
        return None
    label_of = {found[title]: label for label, title in titles}
    return {label: found[title_of[label]] for label in classes or [label_of[c] for c in columns if c in label_of]}


def match_columns(
    columns: Sequence[str],
    chosen: bool,
    labels: Sequence[Any],
    classes: Sequence[Any] | None,
    titles: Titles = (),
    keys: Container[str] = (),
) -> tuple[list[str], Sequence[Any] | None]:
    """The score columns in the order of their classes, and those classes. Whatever is unclear is an error.

    `chosen` says that every column is a score, where otherwise some may be spare. `labels` are the distinct labels
    at hand, and `classes` those that the caller gave. The classes come back as None where the labels are indices.
    `keys` are the columns that identify the rows, unless a label names them.
    """
    known = classes or labels
    if not known:
        raise ValueError("no row has a label")
    named = _by_name(columns, known, classes is not None, keys)
    if not named and (not chosen or len(titles) == len(columns)):
        named = _by_title(columns, titles, classes)
    if named and (not chosen or len(named) == len(columns)):
        order = list(named) if classes else in_class_order(list(named))
        return [named[label] for label in order], order
    columns = [column for column in columns if chosen or column not in keys]
    if not columns:
        raise ValueError("there is no column of scores")
    if not named and (chosen or len(columns) == 1) and not allow_titles(columns, titles):
        raise ValueError(
            f"the columns {brief(columns)} contradict the names {brief([title for _, title in titles])}. Name each "
            f"after its class; for one score of the first class, pass {NAME_BOTH}, and names= by label"
        )
    if len(columns) == 1:
        return columns, _of_one_score(columns[0], labels, classes)
    if named:
        spare = [column for column in columns if column not in named.values()]
        further = "" if classes else f". But if each is a class's score, and {BY_POSITION}"
        raise ValueError(f"the columns {brief(spare)} are named after no class; {ONLY_SCORES}{further}")
    if chosen and classes is not None and allow_position(columns, classes):
        return columns, classes
    if chosen and classes is None and all(isinstance(label, int) for label in labels) and _allow_indices(columns):
        return columns, None
    absent = [label for label in known[:100] if not _affixes(columns, label)]
    if classes is None and 0 < len(absent) < len(known[:100]) - 1:
        raise ValueError(
            f"the label {absent[0]!r:.60} has no score column among {brief(columns)}; "
            "correct it, or pass ignore= if it marks rows to leave out"
        )
    raise ValueError(
        f"the columns {brief(columns)} do not match the labels {brief(known)} by name; "
        f"name them after their classes, or {BY_POSITION}"
    )


def match_labels(truth: Sequence[str], columns: Sequence[str]) -> list[str] | None:
    """For each multilabel score column, its column of the truth; None if the names have nothing to do with each other.

    Either side may have a prefix or suffix of its own, as with "is_cat" and "p_cat".
    """
    for labels in (truth, stems(truth), stems(truth, whole_words=False)):
        named = _by_name(columns, labels, True)
        if named and len(named) == len(columns):
            truth_of = {named[label]: own for label, own in zip(labels, truth, strict=True)}
            return [truth_of[column] for column in columns]
    shared = set(map(spelling, [*truth, *stems(truth)])) & set(map(spelling, [*columns, *stems(columns)]))
    unrelated = len(truth) == len(columns) and (len(truth) == 1 or not shared)
    if unrelated and allow_position(columns, stems(truth)) and allow_position(truth, stems(columns)):
        return None
    raise ValueError(
        f"the labels {brief(truth)} do not match the scores {brief(columns)} by name; "
        f"give both the same labels, or {BY_POSITION}"
    )
