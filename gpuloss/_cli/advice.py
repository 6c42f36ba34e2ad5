"""The library's advice in the command's words."""

import ast
import csv
import io
import re
import shlex
from typing import Any

from .._inputs import Options
from .._inputs.columns import BY_POSITION, NAME_BOTH, ONLY_SCORES

DROP_MISSING = "--drop-missing leaves out the rows that lack a score"
_NAMES = [
    *Options.__annotations__,
    "metrics",
    "by",
    "positive",
    "confidence_level",
    "memory_limit",
    "n_resamples",
    "worst",
]
_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_VALUE = rf"""{_TEXT}|\[(?:{_TEXT}|[^\]])*\]|\{{[^}}]*\}}|float\("nan"\)|range\(\d+\)|-?\w+(?:\.\d+)?"""
_OPTION = re.compile(rf"(?<![^\s(])({'|'.join(_NAMES)})=({_VALUE})?(?![^\s.,;:)])")
_PHRASES = {
    re.escape(NAME_BOTH): "--classes NEGATIVE,POSITIVE",
    re.escape(ONLY_SCORES): "choose with --scores",
    re.escape(BY_POSITION): "list the score columns with --scores, in the order of --classes",
    r"\by is None(; pass (y|the true labels first, then the scores))?": "there are none; pass --labels",
    r"(?<=Mend the model's output), or mark.*": f"; {DROP_MISSING}",
    r"The true labels come first, then the scores": "The scores come first, then the true labels",
    r"pass y\.argmax\(-?\d+\)( and scores\.argmax\(-?\d+\))?(, or y\.idxmax[^;]*)?": "save each row's class instead",
    r"give classes= as a mapping from each index to its name": "pass --names in the place of --classes",
    r" and y=None": "",
    r"(?<!\S)y(?= |$)": "the truth",
    r"\bclass_axis\b(?!=)": "--class-axis",
    r"\baverage_over\b(?!=)": "--average-over",
    r"\bin per_class\b": "in the table of classes",
}


def _listed(values: Any) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow("..." if value is ... else value for value in values)
    return line.getvalue()


def _argument(name: str, source: str) -> str:
    """A Python value as it is typed in a shell."""
    if source.startswith("{"):
        return ",".join(f"{key}=N" for key in re.findall(r'"(\w+)":', source))
    if source.startswith("range"):
        return _listed(range(int(source[6:-1])))
    try:
        value = ast.literal_eval(source.replace('float("nan")', '"nan"'))
    except (ValueError, SyntaxError):  # a placeholder, or a name that was cut short
        return source.strip("[]").replace(", ", ",")
    if name == "ignore" and not isinstance(value, list):
        value = [value]
    return shlex.quote(_listed(value) if isinstance(value, list) else "none" if value is None else str(value))


def _flag(match: re.Match[str]) -> str:
    name, source = match.groups()
    flag = "--" + name.replace("_", "-")
    if source is None or name == "multilabel":
        return flag
    argument = _argument(name, source)
    looks_like_a_flag = re.match(r"'?-[^\d.]", argument)
    return f"{flag}={argument}" if looks_like_a_flag else f"{flag} {argument}"


def in_flags(message: str) -> str:
    """For example, ``kind="logits"`` becomes ``--kind logits``."""
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return _OPTION.sub(_flag, message)
