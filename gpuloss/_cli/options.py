"""The command's arguments."""

import argparse
import codecs
import csv
import json
import math
import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .. import __version__
from .._inputs import KINDS, one_of, value_of
from .arrays import Arrays
from .files import SUFFIXES
from .keys import Key
from .layout import tidy

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Requirement(NamedTuple):
    metric: str
    sign: str
    bound: float

    def holds(self, value: float) -> bool:
        return bool(COMPARISONS[self.sign](value, self.bound))  # never for NaN

    def __str__(self) -> str:
        return f"{self.metric}{self.sign}{self.bound}"


def _expecting(what: str) -> Callable[[Callable[[str], Any]], Callable[[str], Any]]:
    def decorate(parse: Callable[[str], Any]) -> Callable[[str], Any]:
        def checked(text: str) -> Any:
            try:
                return parse(text)
            except (ValueError, OSError, LookupError):
                raise argparse.ArgumentTypeError(f"expected {what}, not {text!r}") from None

        return checked

    return decorate


def _words(text: str) -> list[str]:
    """A list with commas, in which a name that has a comma stands in double quotes."""
    return list(map(tidy, next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True)) or [""]))


def _key(text: str) -> Key:
    return [] if text.lower() == "none" else [word.split("=", 1) for word in _words(text)]


@_expecting("the name of a text encoding, such as cp1252 or utf-16")
def _encoding(text: str) -> str:
    "".encode(text)  # refuses the codecs that are not for text
    return codecs.lookup(text).name


def _label(text: str) -> Any:
    return value_of(tidy(text))


def _labels(text: str) -> list[Any]:
    return [math.nan if word.lower() in ("", "nan") else value_of(word) for word in _words(text)]


@_expecting("numbers such as 0.2,0.8, or pairs such as cat=1,dog=3")
def _numbers(text: str) -> Any:
    if text in ("uniform", "empirical"):
        return text
    if "=" in text:
        return {value_of(name.strip()): float(value) for name, value in (word.rsplit("=", 1) for word in _words(text))}
    return [float(word) for word in _words(text)] if "," in text else float(text)


def _amount(text: str) -> float | str:
    """A number, or the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text.strip()


@_expecting("fn=500,fp=5, a matrix such as [[0,5],[500,0]], or a .npy file")
def _cost(text: str) -> Any:
    if "=" in text and not text.endswith(".npy"):
        return {outcome.strip(): _amount(cost) for outcome, cost in (word.split("=", 1) for word in _words(text))}
    return Arrays(Path(text))[""] if text.endswith(".npy") else json.loads(text)


@_expecting("cat,dog, pairs such as 0=cat,1=dog, or a .json file with those or with id2label")
def _names(text: str) -> Any:
    if text.endswith(".json"):
        names = json.loads(Path(text).read_bytes())
        names = names.get("id2label", names) if isinstance(names, dict) else names
    else:
        names = dict(word.split("=", 1) for word in _words(text)) if "=" in text else _words(text)
    return {int(label): name for label, name in names.items()} if isinstance(names, dict) else names


@_expecting("a quoted test such as 'accuracy>=0.9'")
def _requirement(text: str) -> Requirement:
    metric, sign, bound = re.split("([<>]=?)", text)
    return Requirement(metric.strip(), sign, float(bound))


@_expecting("an axis, or none")
def _axis(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1,1 is a value, and no option

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _add_output(parser: argparse.ArgumentParser, level: float | None) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print strict JSON")
    add("--html", metavar="FILE", type=Path, help="write a report that needs no network")
    add("--confidence-level", type=float, default=level, metavar="LEVEL", help="such as 0.95")
    add("--encoding", default="utf-8", type=_encoding, metavar="NAME", help="of CSV input, such as cp1252")
    add("--sheet", type=_words, metavar="NAME,...", help="the one to read of each workbook that has several")


def _add_scores(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where things are").add_argument
    add("--labels", metavar="FILE", help="a file, folder or quoted pattern that holds the labels")
    add("--label", default="label", metavar="NAME", help="the column or array of the labels (default: label)")
    add("--scores", type=_words, metavar="NAME,...", help="the array, or the columns in class order")
    add("--key", type=_key, metavar="NAME,...", help="the columns that join the files, or none (default: those shared)")
    add("--weights", metavar="NAME", help="the column or array of row weights")
    add("--by", type=_words, action="extend", metavar="NAME,...", help="columns whose values each get a report")
    add("--clusters", metavar="NAME", help="that of rows which are not independent")
    add("--reference", metavar="FILE", help="another model's scores, or soft labels; the labels are then optional")
    add("--reference-kind", metavar="KIND", help="default: that of --kind")
    add("--reference-scores", type=_words, metavar="NAME,...", help="where they are, if not where --scores says")
    add = parser.add_argument_group("what they mean").add_argument
    add("--kind", help=f"what the scores are, which is never guessed: {', '.join(KINDS)}")
    add("--classes", type=_labels, metavar="NAME,...", help="in column order; for one score, NEGATIVE,POSITIVE")
    add("--names", type=_names, metavar="NAME,...", help="what to call integer labels; or a config.json with id2label")
    add("--ignore", type=_labels, metavar="LABEL,...", help="leave these rows out; nan for an empty label")
    add("--drop-missing", action="store_true", help="leave out the rows that lack a score, and count them")
    unstated = argparse.SUPPRESS  # the library asks for an axis that is unclear, unless it is stated
    add("--class-axis", type=_axis, default=unstated, metavar="AXIS", help="of the classes (default: -1), or none")
    add("--multilabel", action="store_true", help="labels are 0/1, in the shape of the scores")
    add("--prior", type=_numbers, help="empirical, uniform, 0.2,0.8 or cat=1,dog=3")
    add("--score-prior", type=_numbers, metavar="PRIOR", help="the prior that the model was trained under")
    add("--temperature", type=float, metavar="T", help="the logits are first divided by it")
    add("--cost", type=_cost, help="fn=500,fp=5,tp=-1, fn=COLUMN, a JSON matrix [true][predicted], or a .npy file")
    add("--threshold", type=_numbers, metavar="T", help="positive if score >= T; or one for each label or model")
    add("--positive", type=_label, metavar="CLASS", help="the positive of two classes; of more, that of the curves")
    add("--average-over", type=_labels, metavar="CLASS,...", help="the classes that enter averages; drops no row")
    add("--bins", type=int, default=15, metavar="N", help="for ece (default: 15)")
    add("--n-resamples", type=int, default=1000, metavar="N", help="bootstrap replicates (default: 1000)")
    add("--rng", type=int, default=0, metavar="SEED", help="their seed (default: 0)")
    add("--device", help="auto, cpu, cuda or cuda:N")


def _parser() -> Parser:
    main = Parser(
        prog="gpuloss",
        description="Exact, fast evaluation of classifiers. Exits with 0, 1 for a failed check, or 2 for bad input.",
    )
    main.add_argument("--version", action="version", version=__version__)
    main.set_defaults(by=None, reference=None, reference_kind=None, reference_scores=None)
    commands = main.add_subparsers(dest="command", required=True)

    evaluate = commands.add_parser(
        "evaluate", help="metrics of one model's scores", usage="gpuloss evaluate SCORES [LABELS] [options]"
    )
    add = evaluate.add_argument
    formats = f"{', '.join(SUFFIXES)}; shards as a folder, a pattern or a list"
    add("files", nargs="+", metavar="SCORES [LABELS]", help=formats)
    add("--metrics", type=_words, metavar="NAME,...", help="default: the usual ones that --kind allows")
    add("--worst", type=int, metavar="N", help="list the rows of highest loss (default: none, or 10 with --html)")
    example = "exit with 1 unless, say, 'accuracy>=0.9'"
    add("--require", type=_requirement, action="append", default=[], metavar="TEST", help=example)
    add("--memory-limit", type=float, default=2 << 30, metavar="BYTES", help="for the rows kept from large shards")
    _add_scores(evaluate)
    _add_output(evaluate, None)

    compare = commands.add_parser("compare", help="test several models on one set of labels")
    add = compare.add_argument
    add("files", nargs="+", metavar="SCORES", help="one for each model; or one table, with a model in each of --scores")
    add("--metrics", "--metric", type=_words, default=["accuracy"], metavar="NAME,...", help="default: accuracy")
    _add_scores(compare)
    _add_output(compare, 0.95)

    rank = commands.add_parser("rank", help="Friedman and Nemenyi on a table of data sets by methods")
    add = rank.add_argument
    add("table", metavar="TABLE", help="a row for each data set and a column for each method; or see --measure")
    direction = rank.add_mutually_exclusive_group(required=True)
    direction.add_argument("--higher-is-better", action="store_true")
    direction.add_argument("--lower-is-better", action="store_true")
    add("--methods", type=_words, metavar="NAME,...", help="default: every column of numbers")
    add("--dataset", type=_words, metavar="NAME,...", help="the columns that name a row's data set")
    add("--control", metavar="METHOD", help="also test the others against it, by Holm's procedure")
    add = rank.add_argument_group("a long table, with a row for each result").add_argument
    add("--measure", metavar="NAME", help="the column to rank the methods on")
    add("--method", type=_words, metavar="NAME,...", help="the columns that name a row's method")
    add("--runs", type=_words, metavar="NAME,...", help="the columns that tell repeated runs apart, which are averaged")
    _add_output(rank, 0.95)

    doctor = commands.add_parser("doctor", help="which device is used and why, with a self-check")
    doctor.add_argument("--device", help="auto, cpu, cuda or cuda:N")
    doctor.add_argument("--json", action="store_true", help="print strict JSON")
    return main


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments = _parser().parse_args(argv)
    arguments.by = list(dict.fromkeys(arguments.by or ()))
    for option in ("kind", "reference-kind"):
        if (kind := getattr(arguments, option.replace("-", "_"), None)) is not None:
            one_of(f"--{option}", kind, KINDS)
    if not arguments.reference and (arguments.reference_kind or arguments.reference_scores):
        raise ValueError("--reference-kind and --reference-scores need --reference")
    return arguments
