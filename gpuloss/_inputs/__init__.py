"""Any caller's arguments become one checked batch."""

from ._batch import Batch, Piece, pieces
from ._faults import Fault, explain, explain_mixed_signs, explain_streamed
from ._labels import brief, matches
from ._options import Options, one_of, positive_integer, suggestion, takes
from ._problem import Form, Problem
from ._read import opened, reopened

__all__ = [
    "Batch",
    "Fault",
    "Form",
    "Options",
    "Piece",
    "Problem",
    "brief",
    "explain",
    "explain_mixed_signs",
    "explain_streamed",
    "matches",
    "one_of",
    "opened",
    "pieces",
    "positive_integer",
    "reopened",
    "suggestion",
    "takes",
]
