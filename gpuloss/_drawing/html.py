"""Pages that are one file, with no script and no request."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

from .._atomic import replacing
from .text import Block, Bounded, Table, cell, number, printable

Pictures = Mapping[str, Callable[[Any], Any]]
CELL_WIDTH = 26
PAGE_WIDTH = 70
"""In rem, as are the other widths here."""
TITLES = {
    "roc_curve": "ROC curve",
    "pr_curve": "Precision and recall",
    "cost_curve": "Cost curve",
    "quantile_calibration": "Calibration, in bins of equal weight",
    "calibration": "Calibration",
    "confusion": "Confusion",
    "risk_curve": "Risk and coverage",
    "decision_curve": "Decision curve",
    "differences": "Differences; a filled point is significant",
    "friedman": "Mean ranks; bars that overlap do not differ",
    "critical_difference": "Critical difference; a bar joins methods that do not differ",
}
_STYLE = f"""
body {{ font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: {PAGE_WIDTH}rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
h1 {{ font-size: 1.5rem; margin-bottom: .5rem }} h2 {{ font-size: 1.1rem; margin: 2rem 0 .5rem }}
p {{ margin: .4rem 0 }} p, small, thead th, td::before {{ color: #57606a }}
small {{ display: block; font-size: .75rem }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 1rem }}
tr {{ border-bottom: 1px solid #d8dee4 }}
th, td {{ padding: .3rem .5rem; text-align: right; font-weight: normal; vertical-align: top;
  max-width: {CELL_WIDTH}rem }}
tr > :first-child {{ text-align: left; padding-left: 0 }}
.pictures {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 460px), 1fr)); gap: 0 1.5rem }}
img {{ max-width: 100% }}
"""
# In a window too narrow for a table, each of its rows becomes a block of labelled values.
_STYLE += "".join(
    f"""@media (max-width: {width + 3}rem) {{ .needs-{width} {{ display: block;
  & thead, & td:empty {{ display: none }} & tbody {{ display: block }}
  & tr {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(6.6rem, 1fr)); padding: .4rem 0 }}
  & th {{ grid-column: 1 / -1; font-weight: 600; max-width: none }}
  & td {{ text-align: left; padding: .1rem .2rem 0 0 }}
  & td::before {{ content: attr(data-name); display: block; font-size: .7rem }} }} }}
"""
    for width in range(20, PAGE_WIDTH + 1, 10)
)


def _text(value: object) -> str:
    return escape(printable(value))


def _cell(value: Any) -> str:
    if not isinstance(value, Bounded):
        return escape(cell(value))
    ends = "" if math.isnan(value.low) else f"<br><small>{number(value.low)} to {number(value.high)}</small>"
    return number(value.estimate) + ends


def _table(table: Table, attributes: str = "") -> str:
    names = [_text(name) for name in table.header]
    labels = [f' data-name="{name}"' for name in names] or [""] * len(table.rows[0])
    head = "".join(f"<th>{name}</th>" for name in names)
    body = ""
    for name, *values in table.rows:
        cells = "".join(f"<td{label}>{_cell(value)}</td>" for label, value in zip(labels[1:], values, strict=True))
        body += f"<tr><th>{_text(name)}</th>{cells}</tr>"
    return f"<table{attributes}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _widths(table: Table) -> list[float]:
    """The room that each column needs in a wide font. Text wraps between words, and the ends of intervals are small."""

    def letters(value: Any) -> float:
        if isinstance(value, Bounded):
            return 0.7 * len(f"{number(value.low)} to {number(value.high)}")
        return max(map(len, cell(value).split()), default=0)

    lines = [[str(name) for name in table.header], *[[str(name), *values] for name, *values in table.rows]]
    return [1 + min(CELL_WIDTH, 0.6 * max(map(letters, column))) for column in zip(*lines, strict=True)]


def section(title: str, table: Table) -> str:
    """A heading and a table. Columns that do not fit the page continue below."""
    parts = [f"<h2>{_text(title)}</h2>"]
    for part in table.in_parts(_widths(table), PAGE_WIDTH):
        width = max(20, 10 * math.ceil(sum(_widths(part)) / 10))
        parts.append(_table(part, f' class="needs-{width}"'))
    return "".join(parts)


def fragment(blocks: Iterable[Block]) -> str:
    """Lines and tables for a notebook, which styles them itself."""
    parts = [paragraphs([block]) if isinstance(block, str) else _table(block) for block in blocks if block]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'  # dollars start no formula


def notes(lines: Iterable[str]) -> str:
    return paragraphs(f"Note: {line}." for line in lines)


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{_text(line)}</p>" for line in lines)


def _picture(name: str, draw: Callable[[Any], Any]) -> str:
    from . import plots

    sizes = {"critical_difference": (7, 3.4), "confusion": (5.6, 5.2)}
    figure = plots.Figure(sizes.get(name, (5.6, 4.6)), layout="constrained")
    # The browser sets the text, in whatever font has its characters.
    with plots.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuloss"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure.subplots())
        figure.savefig(picture := io.BytesIO(), format="svg", bbox_inches="tight", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
    return f'<section><h2>{TITLES[name]}</h2><img alt="{TITLES[name]}" src="{source}"></section>'


def pictures(drawn: Pictures) -> str:
    return f'<div class="pictures">{"".join(_picture(name, draw) for name, draw in drawn.items())}</div>'


def page(title: str, *parts: str) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    head += '<meta name="viewport" content="width=device-width, initial-scale=1">'
    head += f"<title>{_text(title)}</title><style>{_STYLE}</style>"
    body = "\n".join([f"<h1>{_text(title)}</h1>", *parts])
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>\n'


def write(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
