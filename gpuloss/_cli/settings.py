"""From the command's arguments and its files to the library's options."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .._inputs.positive import UNNAMED
from .dataset import Rows


def library_options(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    names = ["kind", "ignore", "multilabel", "prior", "score_prior", "cost", "threshold", "device"]
    if arguments.axis_given:  # the library asks for an axis that is unclear, unless it is stated
        names.append("class_axis")
    return {name: getattr(arguments, name) for name in names} | {"classes": rows.classes}


def positive_class(arguments: Namespace, models: Sequence[Rows]) -> Any:
    """What --positive says, or UNNAMED where nothing but the order of two columns would decide it."""
    classes = models[0].classes
    if arguments.positive is not None:
        return arguments.positive
    if arguments.classes or arguments.multilabel or classes is None or len(classes) != 2:
        return None
    if arguments.kind != "labels" and any(rows.has_one_score for rows in models):
        return None
    return 1 if set(classes) in ({0, 1}, {-1, 1}) else UNNAMED
