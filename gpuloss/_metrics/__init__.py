"""Each formula once, in array-API code on the primitives' totals."""

from .catalog import (
    LOSSES,
    MARGIN_LOSSES,
    NAMES,
    Metric,
    default_metrics,
    find_metric,
    higher_is_better,
    is_metric,
    job_for,
    needs_decisions,
    needs_probabilities,
    require_readable,
    split_average,
    unknown_name,
)
from .weighted import Weighted, over_labels, reweighted, tables_of
