"""Confusions and comparisons, and what all pictures share. Importing this module imports matplotlib."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .cells import Cells
from .text import printable

try:
    from matplotlib import rc_context as rc_context
    from matplotlib.axes import Axes
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.colors import LogNorm, Normalize
    from matplotlib.figure import Figure as Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter
except ImportError as error:
    raise ImportError("plots need matplotlib: install gpuloss with the extra [plot]") from error

PIXELS = 2000
MOST_NAMED_CLASSES = 30
MOST_NUMBERED_CLASSES = 15
MOST_DRAWN_CELLS = 200
GUIDE: dict[str, Any] = {"color": "0.7", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
Style = Mapping[str, Any]
"""The caller's keywords for matplotlib."""


def literal(value: object, most: int = 30) -> str:
    """A user's text as matplotlib must be given it, so that dollars start no formula."""
    text = printable(value)
    return (text if len(text) <= most else text[: most - 3] + "...").replace("$", r"\$")


def axes(ax: Axes | None, size: tuple[float, float] = (5, 4.6)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def thin(x: Any, y: Any) -> tuple[Any, Any]:
    """For a rising x in [0, 1]: the first, lowest, highest and last point of each of many narrow columns."""
    if len(x) <= 4 * PIXELS or np.isnan(x[-1]):
        return x[: 4 * PIXELS], y[: 4 * PIXELS]
    starts = np.unique(np.searchsorted(x, np.arange(PIXELS) / PIXELS))
    ends = np.append(starts[1:], len(x)) - 1
    low, high = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
    xs, ys = [x[starts], x[starts], x[ends], x[ends]], [y[starts], low, high, y[ends]]
    return np.stack(xs, 1).ravel(), np.stack(ys, 1).ravel()


def styled(style: Style, **usual: Any) -> dict[str, Any]:
    """The keywords of a line. The caller's win, also under short names such as `ls`."""
    return usual | normalize_kwargs(dict(style), Line2D)


def _pooled(shares: Cells, n_rows: int, n_columns: int) -> Any:
    """The largest share in each block of cells, so that a lone confusion survives at any size."""
    down, across = math.ceil(n_rows / MOST_DRAWN_CELLS), math.ceil(n_columns / MOST_DRAWN_CELLS)
    blocks = np.zeros((math.ceil(n_rows / down), math.ceil(n_columns / across)))
    np.maximum.at(blocks, (shares.rows // down, shares.columns // across), shares.values)
    return blocks


def _list_confusions(ax: Any, cells: Cells, shares: Any, names: Sequence[Any]) -> None:
    lines = []
    for rank, cell in enumerate(cells.commonest_mistakes(8), 1):
        true, predicted = int(cells.rows[cell]), int(cells.columns[cell])
        ax.annotate(
            rank,
            (predicted, true),
            ha="center",
            va="center",
            size=7,
            bbox={"boxstyle": "circle,pad=0.15", "fc": "white", "ec": "crimson"},
        )
        lines.append(f"{rank}. {literal(names[true], 18)} as {literal(names[predicted], 18)}: {shares[cell]:.1%}")
    if lines:
        columns = ["\n".join(lines[:4]), "\n".join(lines[4:])]
        for x, text in zip((0, 0.55), columns, strict=True):
            ax.annotate(text, (x, 0), (0, -38), xycoords="axes fraction", textcoords="offset points", va="top", size=8)


def _count(value: float, room: int) -> str:
    """A count or a weight, never with an exponent: in full if that fits in `room` characters, else such as 401k."""
    full = f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")
    if len(full) <= room or 1 <= value < 1000:
        return full
    if value < 1:
        return f"{value:.2f}" if value >= 0.01 else "<0.01"
    longer, shorter = (EngFormatter(sep="")(float(f"{value:.{digits}g}")).replace("G", "B") for digits in (3, 2))
    return shorter if len(longer) > max(room, len(shorter)) else longer


def _write_counts(ax: Axes, cells: Cells, shares: Any, image: Any, shape: tuple[int, int]) -> None:
    """Each cell's count, as large as the cells allow, in black or white to suit its colour."""
    box, digit = ax.get_window_extent(), 0.62  # a digit's width, as a share of the font's size
    height, width = np.array([box.height, box.width]) * 72 / ax.figure.dpi / shape
    texts = [_count(float(value), int(width / (8 * digit))) for value in cells.values]
    size = min(11, 0.7 * height, width / (digit * max(map(len, texts), default=1)))
    brightness = image.to_rgba(shares)[:, :3] @ [0.3, 0.59, 0.11]
    for i, j, text, bright in zip(cells.rows, cells.columns, texts, brightness, strict=True):
        ax.text(j, i, text, ha="center", va="center", size=size, color="black" if bright > 0.5 else "white")


def confusion(ax: Axes | None, cells: Cells, rows: Sequence[Any], outcomes: Sequence[str] | None, style: Style) -> Axes:
    """True against predicted classes or, given the names of the `outcomes`, one multilabel label in each row."""
    large, columns = len(rows) > MOST_NAMED_CLASSES, outcomes or rows
    ax = axes(ax, (6.4, 6.2) if large else (6, 5) if len(rows) <= 8 else (8, 6.8))
    shares = cells.values / np.bincount(cells.rows, cells.values)[cells.rows]
    extent = (-0.5, len(columns) - 0.5, len(rows) - 0.5, -0.5)
    norm = LogNorm(1e-2, 1, clip=True) if large else Normalize(0, 1)
    usual: dict[str, Any] = {
        "cmap": "Blues",
        "norm": norm,
        "extent": extent,
        "aspect": "auto",
        "interpolation": "nearest",
    }
    if "vmin" in style or "vmax" in style:
        usual["norm"] = "log" if large else "linear"
    colours = np.maximum(_pooled(cells._replace(values=shares), len(rows), len(columns)), 1e-9)
    image = ax.imshow(colours, **{**usual, **style})
    ax.figure.colorbar(
        image, ax=ax, label="Share of the row" + (", largest in each block" if len(rows) > MOST_DRAWN_CELLS else "")
    )
    ax.set(ylabel="Label" if outcomes else "True", xlabel="" if outcomes else "Predicted")
    for axis, names in ((ax.yaxis, rows), (ax.xaxis, columns)):
        if len(names) <= MOST_NAMED_CLASSES:
            labels = [literal(name, 20) for name in names]
            if axis is ax.xaxis and sum(map(len, labels)) > 40:
                axis.set_ticks(range(len(names)), labels, rotation=45, ha="right")
            else:
                axis.set_ticks(range(len(names)), labels)
    if len(rows) <= MOST_NUMBERED_CLASSES:
        _write_counts(ax, cells, shares, image, (len(rows), len(columns)))
    if large and not outcomes:
        _list_confusions(ax, cells, shares, rows)
    return ax


def differences(ax: Axes | None, pairs: Mapping[tuple[Any, Any], Any], metric: str, style: Style) -> Axes:
    """Each pair's `TestResult`: its difference and interval. A filled point is significant."""
    ax = axes(ax, (5.5, 1.2 + 0.4 * len(pairs)))
    for place, result in enumerate(pairs.values()):
        ax.plot([result.low, result.high], [place, place], **styled(style, color="C0"))
        (point,) = ax.plot(result.estimate, place, **styled(style, color="C0", marker="o"))
        if not result.significant:
            point.set_markerfacecolor("white")
    ax.axvline(0, **GUIDE)
    ax.set_yticks(range(len(pairs)), [f"{literal(a, 20)} - {literal(b, 20)}" for a, b in pairs])
    ax.locator_params("x", nbins=5)
    ax.set(xlabel=f"Difference in {literal(metric)}", ylim=(len(pairs) - 0.5, -0.5))
    return ax


def friedman(ax: Axes | None, names: Sequence[Any], ranks: Any, difference: float, style: Style) -> Axes:
    """Each method's mean rank, with half the critical difference on either side: bars that overlap do not differ."""
    ax, order = axes(ax, (5.5, 1.2 + 0.4 * len(names))), np.argsort(ranks, kind="stable")
    ax.errorbar(
        ranks[order], range(len(names)), xerr=difference / 2, **styled(style, marker="o", linestyle="none", capsize=4)
    )
    ax.axvline(ranks.min() + difference / 2, **GUIDE)
    ax.set_yticks(range(len(names)), [literal(names[i]) for i in order])
    ax.set(xlabel="Mean rank (1 is best)", ylim=(len(names) - 0.5, -0.5))
    return ax


def critical_difference(
    ax: Axes | None, names: Sequence[Any], ranks: Any, difference: float, groups: Sequence[Sequence[int]], style: Style
) -> Axes:
    """The methods on an axis of ranks. A bar joins each group that does not differ, each on its own level."""
    k, bars = len(names), [group for group in groups if len(group) > 1]
    half, first = -(-k // 2), 0.9 + 0.45 * len(bars)
    ax, order = axes(ax, (7, 1.2 + 0.27 * (first + half))), np.argsort(ranks, kind="stable")
    usual = {"color": "black", "linewidth": 3.5, "solid_capstyle": "round", "gid": "group"}
    for level, group in enumerate(bars):
        ends = ranks[list(group)].min() - 0.02, ranks[list(group)].max() + 0.02
        ax.plot(ends, [0.55 + 0.45 * level] * 2, **styled(style, **usual))
    for place, i in enumerate(order):
        left = place < half
        depth, edge = first + (place if left else k - 1 - place), 1 - 0.03 * k if left else 1.03 * k
        ax.plot([ranks[i], ranks[i], edge], [0, depth, depth], color="0.3", linewidth=0.9, clip_on=False)
        ax.text(edge, depth, f" {literal(names[i])} ({ranks[i]:.2f}) ", ha="right" if left else "left", va="center")
    ax.annotate(
        "",
        (1, -1.4),
        (1 + difference, -1.4),
        arrowprops={"arrowstyle": "|-|,widthA=0.3,widthB=0.3", "shrinkA": 0, "shrinkB": 0},
        annotation_clip=False,
    )
    ax.text(1 + difference / 2, -1.6, f"CD {difference:.2f}", ha="center", va="bottom")
    ax.set(
        xlim=(1, max(k, 1 + difference)), ylim=(first + half - 0.5, 0), xticks=range(1, k + 1, -(-k // 15)), yticks=[]
    )
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_bounds(1, k)
    return ax
