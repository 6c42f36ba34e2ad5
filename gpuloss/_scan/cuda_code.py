"""The parts of the scan's kernels that are printed from the definitions, as the macros that ``kernels/`` expects."""

import math
from typing import Any

from .._backend import Macros, is_float
from .._compile import Source, Value, c_type, xp
from .._inputs import Fault, Form
from . import terms
from .device import Stored
from .job import Reading, traced_rules
from .reductions import REDUCTIONS, Scores, restated, steps
from .rows import WHOLE_NUMBERS, Rows
from .signature import Work
from .tally import entries, infinite_loss
from .two_models import needs_float64

_MERGES = {"sum": "plus", "max": "max", "min": "min"}


class _Statements(Rows):
    """One thread's row. Where it is ignored or refused, the printed function returns."""

    def leave_out(self, ignored: Value) -> None:
        ignored.f.write(f"if ({ignored}) SKIP;")

    def refuse(self, fault: Fault, bad: Value) -> None:
        bad.f.write(f"if ({bad}) REFUSE({int(fault)});")


def _loaded(source: Source, code: str, dtype: Any) -> Value:
    """A stored value, in a type that has arithmetic."""
    halves = is_float(dtype) and dtype.itemsize == 2
    return source.given(f"value_of({code})", xp.float32 if halves else xp.uint8 if dtype.kind == "b" else dtype)


def _labelled(source: Source, work: Work, stored: Stored) -> Rows:
    return _Statements(xp, work.reading, traced_rules(source), _loaded(source, "side.label", stored.labels))


def _type_of(reduction: str, real: Any, sums: Any) -> Any:
    return sums if REDUCTIONS[reduction].merge == "sum" else real


def _summary(source: Source, needs: frozenset[str], matrix: str, reading: Reading) -> dict[str, Value]:
    found = {"truth": source.given(f"row.{matrix}.truth", reading.real)}
    for name in terms.found_by_scan(needs):
        if name in REDUCTIONS:
            dtype = _type_of(name, reading.real, xp.float64 if reading.refined else reading.real)
            found[name] = source.given(f"summary.{matrix}.partials.{name}", dtype)
        else:
            code = name if name == "cheapest" else f"summary.{matrix}.{name}"
            found[name] = source.given(code, xp.int32 if name in WHOLE_NUMBERS else reading.real)
    if "total" in found:  # which a NaN score makes NaN, as does a top score of +inf
        found["top"] = xp.where(xp.isnan(found["total"]) & (found["top"] != math.inf), math.nan, found["top"])
    elif "top" in found:
        found["top"] = xp.where(source.given(f"summary.{matrix}.has_nan", xp.bool), math.nan, found["top"])
    return found


def _read(source: Source, work: Work, stored: Stored) -> Rows:
    reading, rows = work.reading, _labelled(source, work, stored)
    weight = None if stored.weights is None else _loaded(source, "side.weight", stored.weights)
    group = None if stored.groups is None else _loaded(source, "side.group", stored.groups)
    lane = source.given(f"position % {reading.n_labels}", xp.int32) if reading.n_labels > 1 else None
    rows.read_sides(weight, group, lane, work.layout.n_groups)
    for name, needs in work.needs.items():
        if reading.form == Form.HARD:
            rows.of(name).read_prediction(_loaded(source, f"ends.{name}[0]", getattr(stored, name)))
        elif reading.form == Form.BINARY:
            rows.of(name).read_binary(*[source.given(f"widen(ends.{name}[{end}])", reading.real) for end in (0, 1)])
        else:
            rows.of(name).read_summary(_summary(source, needs, name, reading))
    if work.layout.job.levels:
        rows.bits = source.given("ends.scores[0].bits", xp.int32)
    return rows


def _record(source: Source, work: Work, rows: Rows) -> dict[str, int]:
    """Print what a good row writes and adds. Returns how many of each table's first cells hold counts."""
    layout, counts = work.layout, dict[str, int]()
    for i, (name, dtype) in enumerate(work.emits):
        value = terms.term(xp, name, rows).astype(dtype)
        source.write(f"(({c_type(dtype)}*){source.argument(f'output_{i}')})[position] = {value};")
    parts = list(entries(xp, layout, rows))
    for part in parts:
        start = part.offset - layout.at(part.table)
        # kernels/tables.cuh keeps integers only in a table's first cells, so counts that follow a sum are sums too.
        earlier = [other for other in parts if other.table == part.table and other.offset <= part.offset]
        as_integers = all([other.counts for other in earlier])
        counts[part.table] = max(counts.get(part.table, 0), start + part.size if as_integers else 0)
        value = 1 if part.values is None else part.values
        method = f"shared.{part.table}.{'count' if as_integers else 'add'}"
        source.write(f"if ({value} != 0) {method}(a.totals + a.{part.table}_at, {part.keys + start}, {value});")
    if (infinite := infinite_loss(layout, rows)) is not None:
        source.write(f"if ({infinite}) first_infinite = min(first_infinite, position);")
    if work.reading.signed:
        source.write("minus_one |= {}, zero |= {};".format(*rows.signs))
    return counts


def _scores(source: Source, reading: Reading, prefix: str, real: Any) -> Scores:
    """One of the two `Scores` that kernels/summary.cuh passes to the printed code."""
    names = ("given", "score", "top", "inverse_temperature")
    given, *rest = [source.given(f"{prefix}.{name}", real) for name in names]
    scores = Scores(xp, reading, *rest)
    scores.given = given
    return scores


def _reductions(source: Source, needs: frozenset[str], own: Reading, opposite: Reading, sums: Any) -> Macros:
    """For one matrix. A step is printed in each type that the kernel computes in, and the rest in the widest."""
    names = [name for name in REDUCTIONS if name in needs] if own.form == Form.MULTICLASS else []
    step = ""
    for real in (own.real, xp.float64) if own.refined else (own.real,):
        column, label = source.given("column", xp.int32), source.given("label", xp.int32)
        scores, others = _scores(source, own, "own", real), _scores(source, opposite, "opposite", real)
        for name, value in steps(names, scores, column, label, others).items():
            source.write(f"out.{name} = {value};")
        step += f"if constexpr (sizeof(R) == {real.itemsize}) {{ {source.statements()} }} "
    partials = {name: source.given(f"partials.{name}", _type_of(name, real, sums)) for name in names}
    scores, others = _scores(source, own, "own", real), _scores(source, opposite, "opposite", real)
    for name, value in restated(partials, scores, others).items():
        source.write(f"partials.{name} = {value};")
    wanted = [(f"NEED_{need.upper()}", need in needs) for need in ("predicted", "rank", "total")]
    return ("STEP", step), ("RESTATE", source.statements()), ("PADDING", source.number(own.padding, real).name), *wanted


def _fields(source: Source, work: Work, real: Any) -> str:
    """The reductions of either matrix."""
    fields = []
    for name, (start, _, merge, _) in REDUCTIONS.items() if work.reading.form == Form.MULTICLASS else ():
        if any([name in needs for needs in work.needs.values()]):
            fields.append(
                f"X({name}, {'SUM' if merge == 'sum' else 'REAL'}, {source.number(start, real)}, {_MERGES[merge]})"
            )
    return " ".join(fields)


def printed(work: Work, stored: Stored, wide_sums: bool) -> tuple[Macros, dict[str, float], list[str]]:
    """The macros, the values of the printed arguments that never change, and the tables that the kernel fills."""
    source, scores, reference = Source(), work.reading, work.reading.reference or work.reading
    sums = xp.float64 if wide_sums or scores.refined else scores.real
    macros: Macros = (("REDUCTIONS(X)", _fields(source, work, scores.real)), ("SUM_TYPE", c_type(sums)))
    macros += _reductions(source, work.needs["scores"], scores, reference, sums)
    for name, text in _reductions(source, work.needs.get("reference", frozenset()), reference, scores, sums):
        macros += ((f"REFERENCE_{name}", text),)
    if scores.refined:
        found = [_summary(source, needs, name, scores) for name, needs in work.needs.items()]
        source.write(f"return {needs_float64(*found)};")
    macros += (("DOUBTFUL", source.statements()), ("REFINED", scores.refined), ("SHIFTED", scores.shifted))
    macros += (("FOLD_TYPE", "f64" if scores.refined else "REAL"),)
    with source.passing_numbers():
        source.write(f"return {_labelled(source, work, stored).label};")
        true_class = source.statements()
        counts = _record(source, work, _read(source, work, stored))
    numbers = dict(source.numbers)
    for table, cells in counts.items():
        numbers |= {f"{table}_at": work.layout.at(table), f"{table}_counts": cells}
    for name in numbers:
        source.argument(name)
    return (
        (*macros, ("TRUE_CLASS", true_class), ("RECORD", source.statements()), source.declarations()),
        numbers,
        list(counts),
    )
