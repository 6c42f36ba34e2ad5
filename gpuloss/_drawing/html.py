"""Pages that are one file, with no script and no request."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from .._backend.atomic import replacing
from .text import Block, number, printable

Pictures = Mapping[str, Callable[[Any], Any]]
MOST_ROWS = 20
TITLES = {
    "roc_curve": "ROC curve",
    "pr_curve": "Precision and recall",
    "cost_curve": "Cost curve",
    "calibration": "Calibration",
    "confusion": "Confusion",
    "friedman": "Mean ranks; bars that overlap do not differ",
    "critical_difference": "Critical difference; a bar joins methods that do not differ",
}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 1120px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin-bottom: 0; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
p, small { color: #57606a } small { display: block; font-size: .75rem; white-space: nowrap } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } thead th { color: #57606a }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #d8dee4;
  font-weight: normal; vertical-align: top }
tr > :first-child { text-align: left; padding-left: 0; max-width: 20rem; overflow-wrap: break-word }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 460px), 1fr)); gap: 0 1.5rem }
img { max-width: 100% }
"""


def _text(value: object) -> str:
    return escape(printable(value))


def _cell(value: Any) -> str:
    """Text, a number, or a number with its bounds."""
    if isinstance(value, tuple):
        estimate, low, high = value
        if math.isnan(low):
            return number(estimate)
        return f"{number(estimate)}<small>{number(low)} to {number(high)}</small>"
    return _text(value) if isinstance(value, str) else number(value)


def _table(title: str, header: Sequence[object], rows: Iterable[Sequence[Any]]) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in header)
    body = "".join(
        f"<tr><th>{_text(row[0])}</th>{''.join(f'<td>{_cell(cell)}</td>' for cell in row[1:])}</tr>" for row in rows
    )
    return (
        f'<h2>{_text(title)}</h2><div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody>'
        "</table></div>"
    )


def fragment(blocks: Iterable[Block]) -> str:
    """Lines and tables for a notebook, which styles them itself."""
    parts = [_paragraphs([b]) if isinstance(b, str) else _table("", b.header, b.rows) for b in blocks if b]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'  # dollars start no formula


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{_text(line)}</p>" for line in lines)


def _picture(name: str, draw: Callable[[Any], Any]) -> str:
    from . import plots

    figure = plots.Figure(
        (7, 3.4) if name == "critical_difference" else (5.6, 5.2 if name == "confusion" else 4.6), layout="constrained"
    )
    # The browser sets the text, in whatever font has its characters.
    with plots.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuloss"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure.subplots())
        figure.savefig(picture := io.BytesIO(), format="svg", bbox_inches="tight", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
    return f'<section><h2>{TITLES[name]}</h2><img alt="{TITLES[name]}" src="{source}"></section>'


def _pictures(pictures: Pictures) -> str:
    return f'<div class="pictures">{"".join(_picture(name, draw) for name, draw in pictures.items())}</div>'


def _page(title: str, *parts: str) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    head += (
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>{_text(title)}</title><style>'
        f"{_STYLE}</style>"
    )
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body><h1>{_text(title)}</h1>\n'
        + "\n".join(parts)
        + "</body></html>\n"
    )


def write(path: str | os.PathLike[str], page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode())


def _worst(noun: str, header: Sequence[str], rows: list[list[Any]], by: str, higher_is_better: bool) -> str:
    """The rows, worst first by one column."""
    values = np.array([cell[0] if isinstance(cell := row[header.index(by)], tuple) else cell for row in rows], float)
    order = np.argsort(values if higher_is_better else -values, kind="stable")[:MOST_ROWS]
    title = (
        f"The {MOST_ROWS} worst of {len(rows):,} {noun}, by {by}"
        if len(rows) > MOST_ROWS
        else f"{noun.title()}, worst first by {by}"
    )
    return _table(title, header, [rows[i] for i in order])


def _bounded(value: float, interval: Mapping[str, Any] | None, index: Any = ()) -> Any:
    return (
        value if interval is None else (value, np.asarray(interval["low"])[index], np.asarray(interval["high"])[index])
    )


def report(title: str, found: Mapping[str, Any], pictures: Pictures, higher_is_better: Callable[[str], bool]) -> str:
    """From the fields of ``Report.to_dict``, its "summary" and "remarks", and the classes that are "occurring"."""
    metrics, intervals, classes = found["metrics"], found["intervals"], found["classes"]
    header, rows = ["metric", "value"], [[name, value] for name, value in metrics.items()]
    if intervals:
        header += [f"{100 * next(iter(intervals.values()))['confidence_level']:g}% interval", "method"]
        for row in rows:
            own = intervals.get(row[0])
            row += [f"{number(own['low'])} to {number(own['high'])}", own["method"]] if own else ["", ""]
    if any(found["remarks"].values()):
        header.append("")
        for row in rows:
            row.append(found["remarks"][row[0]])
    notes = [
        *found["notes"],
        *[f"{name} is within {bound:.1e} of the exact value" for name, bound in found["error_bounds"].items()],
    ]
    parts = [
        _paragraphs(found["summary"]),
        _table("Metrics", header, rows),
        _paragraphs(f"Note: {note}." for note in notes),
        _pictures(pictures),
    ]
    if len(table := found["per_class"]) > 1:
        bounds, by = found["per_class_intervals"], "f1" if "f1" in table else list(table)[1]
        rows = [
            [classes[i], *[_bounded(values[i], bounds.get(key), i) for key, values in table.items()]]
            for i in found["occurring"].tolist()
        ]
        parts.append(_worst("classes", ["", *table], rows, by, higher_is_better(by)))
    if found["groups"] and metrics:
        rows = [
            [name, g["rows"], *[_bounded(v, g["intervals"].get(key)) for key, v in g["metrics"].items()]]
            for name, g in found["groups"].items()
        ]
        parts.append(_worst("groups", ["", "rows", *metrics], rows, by := next(iter(metrics)), higher_is_better(by)))
    return _page(title, *parts)


def comparison(found: Mapping[str, Any]) -> str:
    """From ``Comparison.to_dict``, in which NaN is None."""

    def bounded(own: Mapping[str, Any]) -> tuple[float, ...]:
        return tuple(math.nan if own[key] is None else float(own[key]) for key in ("estimate", "low", "high"))

    models = _table("Models", ["", found["metric"]], [[name, bounded(own)] for name, own in found["intervals"].items()])
    pairs = [[f"{pair['a']} - {pair['b']}", bounded(pair), pair["pvalue"]] for pair in found["pairs"]]
    title = found["test"] if len(pairs) == 1 else f"{found['test']}, corrected for the number of pairs"
    tests = _table(title, ["", "difference", "p"], pairs)
    return _page("Comparison of models", models, tests, _paragraphs(pair["verdict"] for pair in found["pairs"]))


def ranking(title: str, ranks: Mapping[str, float], verdicts: Sequence[str], pictures: Pictures) -> str:
    table = _table("Methods", ["", "mean rank"], sorted(ranks.items(), key=lambda row: row[1]))
    return _page(title, _paragraphs(verdicts), table, _pictures(pictures))
