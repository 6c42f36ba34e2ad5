"""evaluate, compare and rank. Each returns what to print, and the checks that failed."""

import itertools
import json
import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuloss as gl

from .._backend import progress
from .._drawing import html, text
from .._evaluation.curves import CURVES
from .._evaluation.plan import RANKED
from .._evaluation.ranking import AREAS
from .._evaluation.report import strict
from .._evaluation.running import MOST_MAPPED_RANKED
from .._inputs import Form, Problem, opened
from .._metrics import default_metrics
from . import columns, files
from .dataset import Dataset
from .files import Rows
from .tables import Table

Outcome = tuple[str, list[str]]
MOST_PRINTED_CLASSES = 10
MOST_DRAWN_CLASSES = 5000


def as_json(value: Any) -> str:
    return json.dumps(strict(value), allow_nan=False, indent=1)


def _options(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    """The library's options. An axis that was not given stays unstated."""
    names = ("kind", "ignore", "multilabel", "prior", "score_prior", "cost", "threshold", "device")
    axis = {"class_axis": arguments.class_axis} if arguments.axis_given else {}
    return {name: getattr(arguments, name) for name in names} | axis | {"classes": rows.classes}


def _prepare(arguments: Namespace, inputs: Sequence[Path]) -> None:
    """Settle defaults, and refuse an output that cannot be written before any work is done."""
    arguments.axis_given = hasattr(arguments, "class_axis")
    arguments.class_axis = getattr(arguments, "class_axis", -1)
    if (path := arguments.html) is not None:
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"--html needs a file in a folder that exists, not {path}")
        if path.suffix.lower() in files.ARRAY_SUFFIXES + files.TABLE_SUFFIXES or (
            path.exists() and any(map(path.samefile, inputs))
        ):
            raise ValueError(f"--html would overwrite the data file {path}; name an .html file")


def _paths(arguments: Namespace) -> tuple[list[Path], list[Path]]:
    """The files of scores, and of labels. A second file is a further shard if the first has labels of its own."""
    each = [files.expand(pattern) for pattern in arguments.files]
    if arguments.labels is None and len(each) == 2:
        first = files.open_file(each[0][0], arguments.encoding)
        if each[1][0].suffix.lower() == ".npy" or files.find(first, arguments.label) is None:
            return each[0], each[1]
    return [path for paths in each for path in paths], files.expand(arguments.labels) if arguments.labels else []


def _metrics(arguments: Namespace, problem: Problem, rows: Rows, options: dict[str, Any]) -> tuple[list[str], Any]:
    """What to compute, and the class of the curves."""
    ranks = problem.form == Form.BINARY and (
        rows.y.size <= MOST_MAPPED_RANKED or not isinstance(rows.scores, np.memmap)
    )
    names = arguments.metrics or [*default_metrics(problem), *AREAS * ranks]
    names, positive = [*names, *[requirement.metric for requirement in arguments.require]], arguments.positive
    if arguments.html:
        names += ["confusion"] * (
            problem.n_classes <= MOST_DRAWN_CLASSES and (problem.kind is not None or not problem.binary)
        )
        names += ["calibration"] * problem.probabilistic
        if problem.form != Form.HARD and (problem.kind or problem.columns == 1):
            names += CURVES
            if positive is None and (problem.multilabel or not problem.binary):  # the class that does worst
                recall = gl.evaluate(
                    rows.y,
                    rows.scores,
                    "roc_auc" if problem.multilabel else "recall",
                    weights=rows.sides.get("weights"),
                    **options,
                )
                positive = problem.titles[int(np.argmin(np.nan_to_num(list(recall.per_class.values())[1], nan=2)))]
    if positive is not None and not set(names) & set(RANKED) - set(AREAS):
        raise ValueError(
            "--positive chooses the class of the curves in --html; "
            "to name the positive of two classes, pass --classes NEGATIVE,POSITIVE"
        )
    return names, positive


def _worst_classes(report: gl.Report) -> str:
    table = {
        name: values
        for name, values in report.per_class.items()
        if name in ("support", "precision", "recall", "f1", "roc_auc")
    }
    if len(table) < 2:
        return ""
    order = (
        np.argsort(list(table.values())[-1], kind="stable")
        if len(report.classes) > MOST_PRINTED_CLASSES
        else range(len(report.classes))
    )
    title = "class" if len(order) <= MOST_PRINTED_CLASSES else f"worst of {len(order):,}"
    return text.table(
        [[report.classes[i], *[values[i] for values in table.values()]] for i in order[:MOST_PRINTED_CLASSES]],
        [title, *table],
    )


def _look_alikes(names: Iterable[Any]) -> Iterator[str]:
    """Notes on groups that may be one, spelt in two ways."""
    first: dict[str, Any] = {}
    for name in names:
        key = re.sub(r"\W", "", unicodedata.normalize("NFKC", name).casefold()) if isinstance(name, str) else ""
        if key and first.setdefault(key, name) != name:
            yield f"the groups {first[key]!r} and {name!r} differ only in spelling, and are kept apart"


def evaluate(arguments: Namespace) -> Outcome:
    score_paths, label_paths = _paths(arguments)
    _prepare(arguments, [*score_paths, *label_paths])
    data = Dataset(score_paths, label_paths, arguments)
    shards = iter([data.whole()]) if data.fits else data.shards()
    first = next(shards)
    options = _options(arguments, first)
    with opened(first.y, first.scores, options | {"device": "cpu"}) as (problem, _):  # type: ignore[arg-type]
        names, positive = _metrics(arguments, problem, first, options)
    level = (
        0.95
        if arguments.confidence_level is None and (arguments.html or arguments.clusters)
        else arguments.confidence_level
    )
    options |= {"metrics": names, "positive": positive, "confidence_level": level}
    options |= {name: getattr(arguments, name) for name in ("bins", "n_resamples", "rng")}
    if data.fits:
        report = gl.evaluate(first.y, first.scores, **first.sides, **options)
    else:
        evaluator = gl.Evaluator(memory_limit=arguments.memory_limit, **options)
        for path in progress.shown(score_paths, len(score_paths), "shards"):
            rows = first if path is score_paths[0] else next(shards)
            try:
                evaluator.update(rows.y, rows.scores, **rows.sides)
            except ValueError as error:
                raise ValueError(f"in {path}, {error}") from None
        report = evaluator.result()
    notes = ["pass --kind logits or --kind probabilities to get log_loss, brier and ece"] * (
        problem.kind is None and not arguments.metrics
    )
    if problem.binary and problem.names and not problem.multilabel and list(problem.names) != [0, 1]:
        notes.append(f"the positive class is {problem.names[1]!r}")
    if positive is not None:
        notes.append(f"the curves set {positive!r} against the rest")
    report = replace(report, notes=(*report.notes, *notes, *itertools.islice(_look_alikes(report.groups), 5)))
    if missing := [r.metric for r in arguments.require if r.metric not in report]:
        raise ValueError(f"--require needs a metric, and {missing[0]} is no number")
    checks = [{"test": str(r), "value": report[r.metric], "met": r.holds(report[r.metric])} for r in arguments.require]
    if arguments.html:
        report.to_html(
            arguments.html, ", ".join(path.name for path in score_paths[:3]) + ", ..." * (len(score_paths) > 3)
        )
    failures = [f"{check['test']} is not met: the value is {check['value']!r}" for check in checks if not check["met"]]
    if arguments.json:
        return as_json(report.to_dict() | {"requirements": checks}), failures
    return "\n\n".join(filter(None, [str(report), _worst_classes(report)])), failures


def _same(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and np.all((a == b) | ((a != a) & (b != b))))


def compare(arguments: Namespace) -> Outcome:
    each, label_paths = (
        [files.expand(pattern) for pattern in arguments.files],
        files.expand(arguments.labels) if arguments.labels else [],
    )
    _prepare(arguments, [*label_paths, *[path for paths in each for path in paths]])
    stems = [Path(pattern).stem for pattern in arguments.files]
    names = stems if len(set(stems)) == len(stems) else arguments.files
    jobs: list[tuple[str, list[Path], list[str] | None]] = [
        (name, paths, None) for name, paths in zip(names, each, strict=True)
    ]
    if len(each) == 1:
        jobs = [(name, each[0], [name]) for name in arguments.scores or ()]
    if len({name for name, *_ in jobs}) < max(2, len(jobs)):
        raise ValueError("compare needs at least two different models: a file for each, or one table and --scores A,B")
    models, first = {}, None
    for name, paths, chosen in jobs:
        rows = Dataset(paths, label_paths, arguments).whole(first.classes if first else None, chosen)
        first = first or rows
        if not _same(rows.y, first.y) or not all(
            _same(values, first.sides[side]) for side, values in rows.sides.items()
        ):
            raise ValueError(
                f"{name} and {jobs[0][0]} have different labels, weights or clusters; "
                "the models must share their rows, in one order"
            )
        if first.classes is None and rows.classes is not None and list(rows.classes) != list(range(len(rows.classes))):
            raise ValueError(f"only {name} names its classes; pass --classes")
        models[name] = rows.scores
    assert first is not None
    settings = {
        name: getattr(arguments, name) for name in ("confidence_level", "n_resamples", "rng", "bins", "positive")
    }
    result = gl.compare(first.y, models, arguments.metric, **first.sides, **settings, **_options(arguments, first))
    if arguments.html:
        html.write(arguments.html, html.comparison(result.to_dict()))
    return as_json(result.to_dict()) if arguments.json else str(result), []


def _methods(table: Table, chosen: Sequence[str] | None) -> list[str]:
    if chosen:
        return [files.require(table, name, "methods") for name in chosen]
    names = [
        n
        for n in table.names
        if (table.is_numeric(n) or table.is_blank(n))
        and not columns.is_index(n)
        and not re.fullmatch(r"(?i)data[ _]?sets?|tasks?", n)
    ]
    texts = [text for name in table.names if name not in names for text in table.texts(name)[1]]
    if summary := [
        t for t in texts + names if re.fullmatch(r"(?i)(avg|average|mean|median|total|sum)\.?( ranks?)?:?", t)
    ]:
        raise ValueError(
            f"{table.path} has a row or column {summary[0]!r}, which is no data set and no method; "
            "remove it, or pass --methods"
        )
    if names and all(re.fullmatch(r"-?\d*[.,]\d+", name) for name in names):
        raise ValueError(f"{table.path} seems to have no header; its first line must name the methods")
    return names


def rank(arguments: Namespace) -> Outcome:
    (path, *more) = files.expand(str(arguments.table))
    _prepare(arguments, [path])
    if more or not isinstance(table := files.open_file(path, arguments.encoding), Table):
        raise ValueError("rank takes one CSV, TSV or Parquet table")
    if len(names := _methods(table, arguments.methods)) < 2:
        raise ValueError(f"{path} needs at least two columns of numbers, one for each method")
    result = gl.stats.friedman(
        table.numbers(names), arguments.higher_is_better, names=names, confidence_level=arguments.confidence_level
    )
    against = result.holm(arguments.control) if arguments.control else {}
    verdicts = [result.verdict, *[test.verdict for test in against.values()]]
    fields = (
        "method",
        "statistic",
        "pvalue",
        "critical",
        "chi2",
        "f_pvalue",
        "critical_difference",
        "groups",
        "verdict",
    )
    plain: dict[str, Any] = {
        "metrics": dict(zip(names, result.mean_ranks.tolist(), strict=True)),
        "data_sets": len(result.table),
    }
    plain |= {name: getattr(result, name) for name in fields} | {
        "pairwise": result.pairwise,
        "control": {name: vars(test) for name, test in against.items()},
    }
    if arguments.html:
        pictures = {style: partial(result.plot, style=style) for style in ("critical_difference", "friedman")}
        html.write(arguments.html, html.ranking(path.name, plain["metrics"], verdicts, pictures))
    groups = "; ".join(", ".join(map(text.printable, group)) for group in result.groups)
    return as_json(plain) if arguments.json else "\n".join(
        [str(result), f"Not told apart: {groups}", *verdicts[1:]]
    ), []
