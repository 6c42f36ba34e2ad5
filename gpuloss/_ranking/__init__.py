"""Whatever orders rows by score: curves, areas, histograms of scores, and bootstrap replicates.

`devices` chooses among `numpy`, `cpu` and `cuda`, which hold the heavy loops. The rest is common to them.
"""

from .binary import binary_areas, curve_areas, influence, plain_areas, ranked_points
from .columns import matrix_areas, matrix_of, under_prior
from .draws import Draws
from .formulas import Areas, skew_of
from .geometry import break_even, convex_hull, equal_error_rate, lower_envelope, partial_auc, risk_area
from .grid import add_to_grid, grid_areas, grid_shape
from .matrix import Matrix
from .resample import resampled_ranking, resampled_sums
from .scored import Points, Scored, from_levels

__all__ = [
    "Areas",
    "Draws",
    "Matrix",
    "Points",
    "Scored",
    "add_to_grid",
    "binary_areas",
    "break_even",
    "convex_hull",
    "curve_areas",
    "equal_error_rate",
    "from_levels",
    "grid_areas",
    "grid_shape",
    "influence",
    "lower_envelope",
    "matrix_areas",
    "matrix_of",
    "partial_auc",
    "plain_areas",
    "ranked_points",
    "resampled_ranking",
    "resampled_sums",
    "risk_area",
    "skew_of",
    "under_prior",
]
