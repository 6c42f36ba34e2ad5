"""The ranking primitives as compiled loops. Their results do not depend on the number of threads."""

from ..numpy import in_blocks, pieces
from .placement import add_to_grid, matrix_sums, over_curves
from .ranked import area_sums, curve_sums, ordered, placements, points
from .resample import add_by_block, resampled_areas, resampled_sums, resampled_table
from .softmax import fill_norms
