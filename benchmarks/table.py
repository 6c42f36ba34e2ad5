"""``python -m benchmarks.table ROWS.json``: raw rows as the tables of docs/performance.md, one for each suite."""

import json
import re
import sys
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

SHOWN_IF_MISSED = ("extra MB", "x the time to read")
TIMES = "\N{MULTIPLICATION SIGN}"


def _number(value, digits=3):
    return f"{float(f'{value:.{digits}g}'):,g}"


def _measured(target, digits=3):
    """A miss is bold, and has its goal beside it."""
    if target is None:
        return "\N{EN DASH}"
    if target["met"]:
        return _number(target["measured"], digits)
    goal = target["goal"].replace(">= ", "\N{GREATER-THAN OR EQUAL TO}").replace("<= ", "\N{LESS-THAN OR EQUAL TO}")
    return f"**{_number(target['measured'])}** ({goal})"


def _targets(rows):
    """For each kind of target, that of each row, or None."""
    own = [{target["what"]: target for target in row["targets"]} for row in rows]
    order = dict.fromkeys(what for each in sorted(own, key=len, reverse=True) for what in each)
    return {what: [each.get(what) for each in own] for what in order}


def _extremes(rows):
    """For many jobs that all have the same targets: a row for each target."""
    yield ["with", "goal", "median", "most", "for", "jobs over the goal"]
    yield ["---", "--:", "--:", "--:", "---", "--:"]
    for what, targets in _targets(rows).items():
        found = sorted((own["measured"], row["job"], own) for row, own in zip(rows, targets, strict=True) if own)
        (most, job, target), missed = found[-1], sum(not own["met"] for *_, own in found)
        median = found[len(found) // 2][0]
        yield [what, target["goal"].removeprefix("<= "), _number(median, 2), _number(most, 2), job, str(missed)]


def _grid(rows):
    """For jobs that all have the same targets: a column for each."""
    targets = _targets(rows)
    yield ["job", "ms", *targets]
    yield ["---", *["--:"] * (1 + len(targets))]
    for row, own in zip(rows, zip(*targets.values(), strict=True), strict=True):
        yield [row["job"], _number(1e3 * row["seconds"], 2), *[_measured(target, 2) for target in own]]


def _families(rows):
    """The rows that are variants of one job: they differ after the last comma, or else from their first number on."""
    stems = Counter(row["job"].rpartition(", ")[0] for row in rows)
    families = defaultdict(list)
    for row in rows:
        stem = row["job"].rpartition(", ")[0]
        families[row["function"], stem if stem and stems[stem] > 3 else re.split(r"\d", row["job"])[0]].append(row)
    return families.values()


def _shared(lists):
    """How many words all have in common at their start, short of a whole list."""
    return sum(
        1 for _ in takewhile(lambda words: len(set(words)) == 1, zip(*[own[:-1] for own in lists], strict=False))
    )


def _title(jobs):
    """What the names share, once, with what differs in brackets."""
    words = [re.sub(r"(?<=\d)x(?=\d)", TIMES, job).split(" ") for job in jobs]
    if len(jobs) == 1:
        return " ".join(words[0])
    start = _shared(words)
    end = _shared([own[start:][::-1] for own in words])
    variants = " / ".join(" ".join(own[start : len(own) - end]) for own in words)
    return " ".join([*words[0][:start], f"({variants})", *words[0][len(words[0]) - end :]]).replace(", (", " (")


def _list(rows):
    yield ["job", "ms", "measured"]
    yield ["---", "---", "---"]
    for family in _families(rows):
        found = []
        for what, targets in _targets(family).items():
            if what in SHOWN_IF_MISSED and all(target is None or target["met"] for target in targets):
                continue
            if what == "x the fastest peer":
                names = dict.fromkeys(min(row["peers"], key=row["peers"].get) for row in family if row.get("peers"))
                what = f"x {' or '.join(names)}"
            found.append(f"{' / '.join(map(_measured, targets))} {what}".replace(" x ", f"{TIMES} ", 1))
        times = " / ".join(_number(1e3 * row["seconds"]) for row in family)
        yield [_title([row["job"] for row in family]), times, "; ".join(found)]


def lines(rows):
    suites = defaultdict(list)
    for row in rows:
        if "error" not in row and "rates" not in row:
            suites[row["suite"]].append(row)
    for suite, own in suites.items():
        yield f"\n## {suite}\n"
        for cells in {"combinations": _extremes, "sweep": _grid}.get(suite, _list)(own):
            yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("\n".join(lines(json.loads(Path(sys.argv[1]).read_text())["rows"])))
