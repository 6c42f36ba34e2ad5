"""Any caller's arguments become one checked batch."""

from .batch import Batch, Piece, pieces, split
from .columns import Wording, is_index, match_columns, value_of
from .encoding import (
    IGNORED_CODE,
    brief,
    check_ignore,
    check_names,
    distinct,
    encode,
    factorize,
    in_order,
    is_numeric,
    matches,
    plain,
)
from .faults import Fault, explain, explain_mixed_signs, explain_streamed
from .options import Options, fraction, one_of, positive_integer, suggestion, takes
from .problem import KINDS, Form, Problem
from .reading import backend_for, further, glance, is_mapped, opened, problem_for
from .tables import check_cost, check_prior

__all__ = [
    "IGNORED_CODE",
    "KINDS",
    "Batch",
    "Fault",
    "Form",
    "Options",
    "Piece",
    "Problem",
    "Wording",
    "backend_for",
    "brief",
    "check_cost",
    "check_ignore",
    "check_names",
    "check_prior",
    "distinct",
    "encode",
    "explain",
    "explain_mixed_signs",
    "explain_streamed",
    "factorize",
    "fraction",
    "further",
    "glance",
    "in_order",
    "is_index",
    "is_mapped",
    "is_numeric",
    "match_columns",
    "matches",
    "one_of",
    "opened",
    "pieces",
    "plain",
    "positive_integer",
    "problem_for",
    "split",
    "suggestion",
    "takes",
    "value_of",
]
