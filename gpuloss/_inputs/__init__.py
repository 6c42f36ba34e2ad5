"""Any caller's arguments become one checked batch."""

from .arrays import is_mapped
from .batch import ARRAYS, Batch, Grouping, Piece, grids_of, pieces, split
from .classes import check_names
from .columns import is_index, match_columns, match_labels, value_of
from .defining import problem_for, with_inputs
from .encoding import (
    IGNORED_CODE,
    brief,
    check_ignore,
    distinct,
    encode,
    in_order,
    is_numeric,
    matches,
    plain,
)
from .faults import Fault, explain, explain_mixed_signs, explain_streamed
from .frames import is_labelled, require_same_rows
from .groups import factorize
from .options import Options, fraction, one_of, positive_integer, suggestion
from .problem import KINDS, Form, Problem
from .reading import further, glance, opened
from .tables import check_cost, check_prior
