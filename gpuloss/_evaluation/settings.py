"""What a printed result says of the settings in force."""

from typing import Any

from .._inputs import Form, Problem, brief

MOST_LISTED_COSTS = 100
"""Beyond this many classes, a cost matrix is described and not listed."""


def positive_of(problem: Problem) -> Any:
    return problem.shown[problem.positive] if problem.has_positive else None


def _rule(problem: Problem) -> tuple[str, Any]:
    """The comparison and the threshold, in the caller's units, at which a score is positive."""
    falling = problem.positive == 0 and problem.columns == 1
    stated = problem.threshold if problem.stated_threshold is None else problem.stated_threshold
    if stated is None:  # a tie goes to the first class
        threshold = 0.5 if problem.kind == "probabilities" else 0.0
        comparison = ">" if problem.positive == 1 else ">="
    else:
        threshold = float(stated[0]) if (stated == stated[0]).all() else stated.tolist()
        comparison = ">="
    return ("<=" if falling else comparison), threshold


def _cost(problem: Problem) -> Any:
    cost, k = problem.cost, problem.n_classes
    if cost is None:
        return None
    if problem.cost_by_row:
        return "by row"
    if problem.binary and not problem.lacks_positive:
        (tn, fp), (fn, tp) = (cost if problem.positive else cost[::-1, ::-1]).tolist()
        return {"fn": fn, "fp": fp, "tp": tp, "tn": tn} if tp or tn else {"fn": fn, "fp": fp}
    return cost.tolist() if k <= MOST_LISTED_COSTS else f"a {k:,} x {k:,} matrix"


def settings_of(problem: Problem, weighted: bool, decides: bool) -> dict[str, Any]:
    """As plain values, with None for what is not in force. `decides` says whether any value rests on a decision."""
    has_rule = decides and problem.form == Form.BINARY and not problem.lacks_positive
    comparison, threshold = _rule(problem) if has_rule else (None, None)
    return {
        "positive": positive_of(problem),
        "threshold": threshold,
        "comparison": comparison,
        "weighted": weighted,
        "given_prior": None if problem.prior is None else problem.prior.tolist(),
        "shifted": problem.shift is not None,
        "cost": _cost(problem),
        "average_over": problem.average_over and [problem.shown[i] for i in problem.average_over],
        "temperature": problem.temperature,
        "reference_kind": problem.reference_kind,
    }


def _rounded(values: list[float]) -> str:
    return brief([float(f"{value:.4g}") for value in values[:9]])


def in_words(settings: dict[str, Any]) -> list[str]:
    """A phrase for each of the results of `settings_of` that is in force."""
    parts, threshold, cost = [], settings["threshold"], settings["cost"]
    if settings["positive"] is not None:
        parts.append(f"positive class {settings['positive']!r:.60}")
    if threshold is not None:
        shown = _rounded(threshold) if isinstance(threshold, list) else f"{threshold:g}"
        parts.append(f"threshold: positive if score {settings['comparison']} {shown}")
    if settings["weighted"]:
        parts.append("weighted rows")
    if settings["given_prior"] is not None:
        parts.append(f"prior {_rounded(settings['given_prior'])}")
    if settings["temperature"] is not None:
        parts.append(f"temperature {settings['temperature']:.4g}")
    if settings["reference_kind"] is not None:
        parts.append(f"reference read as {settings['reference_kind']}")
    if settings["shifted"]:
        parts.append("scores shifted from score_prior")
    if isinstance(cost, dict):
        parts.append("cost " + ", ".join(f"{outcome} {value:g}" for outcome, value in cost.items()))
    elif isinstance(cost, list) and len(cost) <= 3:
        parts.append(f"cost [{', '.join(map(_rounded, cost))}]")
    elif isinstance(cost, list):
        parts.append(f"cost: a {len(cost)} x {len(cost)} matrix")
    elif cost is not None:
        parts.append(f"cost: {cost}")
    if settings["average_over"]:
        parts.append(f"averages over {brief(settings['average_over'])}")
    return parts
