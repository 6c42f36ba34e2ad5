"""Take ``by=`` and ``groups=`` apart into named groupings. A plain array is one grouping, whose title is None."""

import numbers
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .classes import check_names
from .encoding import brief, plain
from .frames import columns_of, header_of, is_default


def groupings_of(by: Any, y: Any = None) -> dict[Any, Any]:
    """Each grouping's keys, by its title."""
    if by is None:
        return {}
    if type(by) is np.ndarray:
        return {None: by}
    if isinstance(by, Mapping):
        if not by:
            raise ValueError("by is empty; name at least one grouping, or leave it out")
        for title, keys in by.items():
            if title is None or isinstance(keys, str | numbers.Number | None):
                raise ValueError(
                    f"by is a mapping, and has {keys!r:.60} for {title!r:.60}; it must map the name of each grouping "
                    "to an array with a group for each row"
                )
        return dict(by)
    if (columns := columns_of(by)) is None:
        return {None: by}
    titles = header_of(by) or []
    if len(set(titles)) < len(titles):
        raise ValueError(f"the columns of by, {brief(titles)}, repeat a name; give each grouping its own")
    is_matrix = is_default(titles) and by.shape == getattr(y, "shape", None)
    if is_matrix or (len(titles) > 1 and set(titles) == set(header_of(y) or ())):  # a group for each entry of y
        return {None: by}
    return dict(zip(titles, columns, strict=True))


def argument_name(title: Any) -> str:
    return "by" if title is None else f"by[{title!r:.60}]"


def _names_groupings(groups: Any) -> bool:
    """Whether this maps groupings to their groups. A mapping between names and places has text or a 0 as a value."""
    if not isinstance(groups, Mapping) or not groups or not all(isinstance(title, str) for title in groups):
        return False
    return not any(isinstance(own, str) or (isinstance(own, numbers.Real) and own == 0) for own in groups.values())


def checked_groups(groups: Any, option: str = "groups") -> Any:
    """``groups=`` as a list of names, or as a dict of such lists."""
    if option == "groups" and _names_groupings(groups):
        return {title: checked_groups(own, f"groups[{title!r:.60}]") for title, own in groups.items()}
    names = list(check_names(range(groups) if isinstance(groups, int) else groups, option))
    if not names:
        raise ValueError(f"{option} is empty; name at least one, or leave it out")
    return names


def declared_for(titles: Iterable[Any], groups: Any) -> dict[Any, list[Any] | None]:
    """What the result of `checked_groups` declares for each of these groupings, or None."""
    if groups is None:
        return dict.fromkeys(titles)
    titles = list(titles)
    if not isinstance(groups, dict):
        if len(titles) > 1:
            raise ValueError(
                f"by has the groupings {brief(titles)}, so groups= must say whose groups it lists, "
                f"as in groups={{{titles[0]!r:.60}: [...]}}"
            )
        return dict.fromkeys(titles, groups)
    if missing := [title for title in groups if title not in titles]:
        raise ValueError(f"groups= declares the grouping {missing[0]!r:.60}, so by= must be a mapping that has it")
    return {title: groups.get(title) for title in titles}


def ordered_categories(keys: Any) -> list[Any] | None:
    """The categories of a pandas, Polars or Arrow column, if they have an order."""
    if type(keys) is np.ndarray:
        return None
    polars, arrow = sys.modules.get("polars"), sys.modules.get("pyarrow")
    dtype: Any = getattr(keys, "dtype", None)
    if arrow and isinstance(stored := getattr(dtype, "pyarrow_dtype", getattr(keys, "type", None)), arrow.DataType):
        if not (arrow.types.is_dictionary(stored) and stored.ordered):
            return None
        column = arrow.chunked_array(keys if isinstance(keys, arrow.ChunkedArray) else [arrow.array(keys)])
        return plain(np.asarray(column.combine_chunks().dictionary))
    if (polars and isinstance(dtype, polars.Enum)) or getattr(dtype, "ordered", False):
        return plain(np.asarray(dtype.categories))
    return None


def joined_order(first: list[Any] | None, second: list[Any] | None) -> list[Any] | None:
    """One order of groups from those of two batches, either of which may have none, or only some categories."""
    if not first or not second or first == second:
        return first or second
    return second if set(second) > set(first) else list(dict.fromkeys([*first, *second]))
