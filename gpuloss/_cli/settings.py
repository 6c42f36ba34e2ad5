"""From the command's arguments and its files to the library's options."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .._inputs.positive import UNNAMED
from .rows import REFERENCE, Rows, swapped

_PASSED_ON = (
    "kind names ignore multilabel prior score_prior temperature cost threshold average_over reference_kind device"
)


def library_options(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    """Those that are given, and that have no value for each row."""
    options = {name: value for name in _PASSED_ON.split() if (value := getattr(arguments, name, None)) is not None}
    if arguments.axis_given:  # the library asks for an axis that is unclear, unless it is stated
        options["class_axis"] = arguments.class_axis
    if any(option == "cost" for option, _ in rows.sides):
        del options["cost"]
    return options | {"classes": rows.classes}


def library_arrays(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    """The arguments that have a value for each row."""
    y = swapped(rows.y, arguments) if arguments.multilabel and rows.y is not None else rows.y
    arrays = {"y": y, "scores": swapped(rows.scores, arguments)}
    arrays |= {option: values for (option, _), values in rows.sides.items()}
    if REFERENCE in rows.sides:
        arrays["reference"] = swapped(arrays["reference"], arguments)
    if len(arguments.by) > 1:
        arrays["by"] = {name: rows.sides["by", name] for name in arguments.by}
    if "cost" in arrays:
        arrays["cost"] = {outcome: rows.sides.get(("cost", cost), cost) for outcome, cost in arguments.cost.items()}
    return arrays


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
