"""The command that ranks several methods over several data sets."""

from argparse import Namespace
from functools import partial
from operator import itemgetter
from typing import Any

import gpuloss as gl

from .._drawing import html, text
from . import files, output, rank_tables
from .tables import Table

FIELDS = ("method", "statistic", "pvalue", "critical", "chi2", "f_pvalue", "critical_difference", "groups", "verdict")


def _ties(groups: list[list[str]]) -> str:
    tied = [", ".join(map(text.printable, group)) for group in groups if len(group) > 1]
    return f"Not told apart: {'; '.join(tied)}" if tied else "Every pair differs."


def _what_was_ranked(found: rank_tables.Results, measure: str | None) -> list[str]:
    least, most = min(found.runs), max(found.runs)
    what = f"Ranked on {text.printable(measure)}" if measure else "Ranked"
    if most == 1:
        return [f"{what} over {len(found.values):,} data sets."] if measure else []
    runs = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    return [f"{what} over {len(found.values):,} data sets; each value is the mean of {runs} runs."]


def run(arguments: Namespace) -> output.Outcome:
    path, *more = files.expand(arguments.table)
    output.check_html(arguments.html, [path])
    if more or not isinstance(table := files.open_file(path, arguments), Table):
        raise ValueError("rank takes one table: CSV, TSV, Parquet, JSON Lines or .xlsx")
    found = rank_tables.read(table, arguments)
    result = gl.stats.friedman(
        found.values, arguments.higher_is_better, names=found.methods, confidence_level=arguments.confidence_level
    )
    against = result.holm(arguments.control) if arguments.control else {}
    remarks = [_ties(result.groups), *[test.verdict for test in against.values()]]
    remarks += _what_was_ranked(found, arguments.measure)
    ranks = dict(zip(found.methods, result.mean_ranks.tolist(), strict=True))
    if arguments.html:
        pictures = {style: partial(result.plot, style=style) for style in ("critical_difference", "friedman")}
        methods = html.section("Methods", text.Table(sorted(ranks.items(), key=itemgetter(1)), ["", "mean rank"]))
        verdicts = html.paragraphs([result.verdict, *remarks])
        html.write(arguments.html, html.page(path.name, verdicts, methods, html.pictures(pictures)))
    if not arguments.json:
        return "\n".join([str(result), *remarks]), []
    facts: dict[str, Any] = {"metrics": ranks, "data_sets": len(found.values), "measure": arguments.measure}
    facts |= {name: getattr(result, name) for name in (*FIELDS, "pairwise")}
    return output.as_json(facts | {"control": {name: vars(test) for name, test in against.items()}}), []
