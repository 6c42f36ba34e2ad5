"""Whatever orders rows by score: curves, areas, histograms of scores, and bootstrap replicates.

`devices` chooses among `numpy`, `cpu` and `cuda`, which hold the heavy loops. The rest is common to them.
"""

from .binary import binary_areas, curve_areas, influence, plain_areas, ranked_points
from .columns import matrix_areas, matrix_of, over_curves, under_prior
from .contributions import Contributions
from .draws import Draws
from .formulas import Areas, skew_of
from .geometry import curve_values, lower_envelope, partial_aucs
from .grid import add_to_grid, grid_areas, grid_shape
from .matrix import Matrix
from .resample import resampled_ranking
from .scored import Curves, Points, Scored, from_levels, is_moderate

__all__ = [
    "Areas",
    "Contributions",
    "Curves",
    "Draws",
    "Matrix",
    "Points",
    "Scored",
    "add_to_grid",
    "binary_areas",
    "curve_areas",
    "curve_values",
    "from_levels",
    "grid_areas",
    "grid_shape",
    "influence",
    "is_moderate",
    "lower_envelope",
    "matrix_areas",
    "matrix_of",
    "over_curves",
    "partial_aucs",
    "plain_areas",
    "ranked_points",
    "resampled_ranking",
    "skew_of",
    "under_prior",
]
