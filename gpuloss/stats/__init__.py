"""Intervals and significance tests. docs/statistics.md says which to use when."""

from ._bootstrap import bootstrap
from ._classical import binomial_test, corrected_t_test, five_by_two, paired_t_test, t_test
from ._compare import Comparisons
from ._friedman import Friedman, friedman
from ._groups import group_difference
from ._results import Bootstrap, McNemar, TestResult
from ._rows import delong, mcnemar

__all__ = [
    "Bootstrap",
    "Comparisons",
    "Friedman",
    "McNemar",
    "TestResult",
    "binomial_test",
    "bootstrap",
    "corrected_t_test",
    "delong",
    "five_by_two",
    "friedman",
    "group_difference",
    "mcnemar",
    "paired_t_test",
    "t_test",
]
