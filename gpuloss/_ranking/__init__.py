"""The primitives that order rows by score: ranked counts, placement, resampling and areas."""

from .areas import (
    Areas,
    break_even,
    convex_hull,
    equal_error_rate,
    grid_areas,
    lower_envelope,
    matrix_areas,
    skew_of,
    under_prior,
)
from .calls import binary_areas, curve_areas, plain_areas, ranked_points, resampled_ranking
from .delong import influence
from .draws import Draws
from .grid import add_to_grid, grid_shape
from .matrix import Matrix
from .ranked import Points, Scored, from_levels
from .resample import resampled_sums

matrix_of = Matrix.of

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
    "plain_areas",
    "ranked_points",
    "resampled_ranking",
    "resampled_sums",
    "skew_of",
    "under_prior",
]
