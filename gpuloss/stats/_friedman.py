"""Several methods on several data sets: Friedman's test and its follow-ups."""

import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .._backend import Array
from .._drawing import text
from .._drawing.results import Shown
from .._inputs import brief, fraction, one_of
from .._statistics import resample_count
from ._pairing import named_table
from ._results import Question, TestResult, holm

MOST_PERMUTED_CELLS = 300
"""On tables up to this size the F test rejects too often, so permutations decide."""
MOST_EXACT_STATES = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class Friedman(Shown):
    """Friedman's test, with Nemenyi's follow-up. Rank 1 is best.

    Attributes
    ----------
    names : list
        The methods.
    table : numpy.ndarray
        The values that were ranked: data sets in rows.
    confidence_level : float
        One minus the level of the tests.
    chi2, chi2_pvalue : float
        Friedman's own statistic, and its p-value from the chi-squared distribution.
    statistic : float
        Iman and Davenport's F; infinite when all data sets agree.
    f_pvalue, f_critical : float
        Its p-value and critical value from the F distribution.
    method : str
        Where `pvalue` and `critical` come from: permutations on small tables, else the F distribution.
    pvalue, critical : float
        Those that decide `significant` and the `verdict`.
    critical_difference : float
        The gap in mean rank beyond which Nemenyi's test tells two methods apart.
    """

    names: list[Any]
    table: Array
    confidence_level: float
    chi2: float
    chi2_pvalue: float
    statistic: float
    f_pvalue: float
    f_critical: float
    method: str
    pvalue: float
    critical: float
    critical_difference: float
    _ranks: Array = field(repr=False)
    _pandas: bool = field(repr=False)

    @property
    def significant(self) -> bool:
        """Whether some methods differ."""
        return self.pvalue < 1 - self.confidence_level

    @property
    def _error(self) -> float:
        return math.sqrt(len(self.names) * (len(self.names) + 1) / (6 * len(self.table)))

    @property
    def mean_ranks(self) -> Array:
        """Each method's mean rank; a Series if the table was a pandas frame."""
        return sys.modules["pandas"].Series(self._ranks, self.names) if self._pandas else self._ranks.copy()

    @property
    def pairwise(self) -> Array:
        """Nemenyi's p-value for each pair of methods."""
        from scipy import stats

        gaps, places = np.unique(np.abs(self._ranks[:, None] - self._ranks), return_inverse=True)
        pvalues = stats.studentized_range.sf(gaps / self._error * math.sqrt(2), len(self.names), np.inf)[places]
        return sys.modules["pandas"].DataFrame(pvalues, self.names, self.names) if self._pandas else pvalues

    def _groups(self) -> list[list[int]]:
        order = np.argsort(self._ranks, kind="stable")
        ends = np.searchsorted(self._ranks[order], self._ranks[order] + self.critical_difference, "right")
        return [order[i:end].tolist() for i, end in enumerate(ends) if i == 0 or end > ends[i - 1]]

    @property
    def groups(self) -> list[list[Any]]:
        """The largest sets of methods within the critical difference of each other, best first.

        A method that differs from all the others is a set of its own.
        """
        return [[self.names[i] for i in group] for group in self._groups()]

    @property
    def verdict(self) -> str:
        """The conclusion, in one sentence."""
        evidence = f"p = {self.pvalue:.3g}, at the {100 * (1 - self.confidence_level):g}% level"
        if not self.significant:
            return (
                f"There is not enough evidence that the methods differ ({evidence}), which does not show that "
                "they are equal."
            )
        best = [text.printable(self.names[i]) for i in np.flatnonzero(self._ranks == self._ranks.min())]
        beaten = [text.printable(name) for name in self.names if name not in self.groups[0]]
        if not beaten:
            return f"The methods differ ({evidence}), but Nemenyi's test separates no pair."
        claim = "ranks best, and is" if len(best) == 1 else "rank best, and are"
        return f"The methods differ ({evidence}): {' and '.join(best)} {claim} better than {', '.join(beaten)}."

    def holm(self, control: Any) -> dict[Any, TestResult]:
        """Each other method against `control`, with p-values adjusted by Holm's procedure.

        Parameters
        ----------
        control : name
            One of `names`.

        Returns
        -------
        dict
            For each other method, the test of its mean rank minus that of the control.
        """
        if control not in self.names:
            raise ValueError(f"control is {control!r}, which is not one of {brief(self.names)}")
        own, level = self._ranks[self.names.index(control)], self.confidence_level
        gaps = {name: float(rank - own) for name, rank in zip(self.names, self._ranks, strict=True) if name != control}
        results, order = {}, sorted(gaps, key=lambda name: -abs(gaps[name]))
        questions = {
            name: Question.of((name, control), "mean rank", level, higher_is_better=False).between() for name in gaps
        }
        for step, name in enumerate(order):  # the critical value is that of its step
            stepped = questions[name].among(len(order) - step)
            found = stepped.studentized("Holm's procedure", gaps[name], self._error, math.inf)
            results[name] = replace(found, low=math.nan, high=math.nan)
        return holm({name: results[name] for name in gaps}, questions)

    def plot(self, ax: Any = None, style: Literal["friedman", "critical_difference"] = "friedman", **lines: Any) -> Any:
        """Draw the mean ranks, and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        style : {"friedman", "critical_difference"}, default "friedman"
            A bar around each mean rank; or a diagram that joins the methods which are not told apart.
        **lines
            Keywords of matplotlib for the bars, such as ``color``.
        """
        from .._drawing import plots

        one_of("style", style, ("friedman", "critical_difference"))
        if style == "friedman":
            return plots.friedman(ax, self.names, self._ranks, self.critical_difference, lines)
        return plots.critical_difference(ax, self.names, self._ranks, self.critical_difference, self._groups(), lines)

    def _blocks(self) -> list[text.Block]:
        rows = sorted(zip(self.names, self._ranks.tolist(), strict=True), key=lambda row: row[1])
        title = (
            f"Friedman test ({self.method}): F {self.statistic:.4g}, critical {self.critical:.4g}; "
            f"critical difference {self.critical_difference:.4g}"
        )
        return [title, text.Table(rows, ["method", "mean rank"]), self.verdict]


def _exact_sums(ranks: Array) -> tuple[Array, Array] | None:
    """Every sorted vector of rank sums under the null hypothesis, with its probability; None if they are too many."""
    k = ranks.shape[1]
    sums, chances = np.zeros((1, k)), np.ones(1)
    for row in ranks:
        if len(sums) * math.factorial(k) > MOST_EXACT_STATES:
            return None
        orders = np.array(list(itertools.permutations(row)))
        reached = np.sort((sums[:, None] + orders).reshape(-1, k), axis=1)
        _, first, places = np.unique((2 * reached).astype(np.int64) @ (2 * ranks.size + 1) ** np.arange(k), True, True)
        sums, chances = reached[first], np.bincount(places, np.repeat(chances, len(orders))) / len(orders)
    return sums, chances


def _permuted(ranks: Array, n_resamples: int, rng: Any) -> tuple[str, Array, Array]:
    """The method's name, and the null distribution of the summed squares of the rank sums."""
    if exact := _exact_sums(ranks):
        return "exact permutation", (exact[0] ** 2).sum(axis=1), exact[1]
    generator = np.random.default_rng(rng)
    sums = sum(generator.permuted(np.tile(row, (n_resamples, 1)), axis=1) for row in ranks)
    squares = (np.vstack([sums, ranks.sum(axis=0)]) ** 2).sum(axis=1)  # the table itself counts as one
    return "random permutation", squares, np.full(len(squares), 1 / len(squares))


def friedman(
    table: Any,
    higher_is_better: bool,
    *,
    names: Sequence[Any] | None = None,
    confidence_level: float = 0.95,
    tie_correction: bool = False,
    n_resamples: int = 19_999,
    rng: Any = 0,
) -> Friedman:
    """Do some methods (columns) rank differently over several data sets (rows)?

    Parameters
    ----------
    table : array, data frame, mapping or list of mappings
        One value for each data set and method. A mapping has a column for each method. Where the columns, or
        the rows of a list, are Series or mappings, their keys decide the pairs.
    higher_is_better : bool
        True for values such as accuracy, False for losses.
    names : list, optional
        The methods' names; by default the table's own.
    confidence_level : float, default 0.95
        One minus the level of the tests.
    tie_correction : bool, default False
        Whether to correct the statistic for tied ranks, as SciPy does.
    n_resamples : int, default 19999
        The random permutations, for a small table that has too many to list.
    rng : int or numpy.random.Generator, default 0
        Seeds them.

    Returns
    -------
    Friedman

    Examples
    --------
    >>> result = friedman([[1, 2, 3], [1, 2.5, 2.5], [1, 2, 3], [1, 2, 3]], higher_is_better=False, names="ABC")
    >>> result.chi2, result.groups
    (7.125, [['A', 'B'], ['B', 'C']])
    """
    from scipy import stats

    if not isinstance(higher_is_better, bool | np.bool_):
        raise ValueError(f"higher_is_better must be True or False, not {higher_is_better!r}")
    level, (values, names) = fraction("confidence_level", confidence_level), named_table(table, names)
    ranks, (n, k) = stats.rankdata(-values if higher_is_better else values, axis=1), values.shape
    spread = float(((ranks - (k + 1) / 2) ** 2).sum()) if tie_correction else n * k * (k * k - 1) / 12

    def statistics(squares: float) -> tuple[float, float]:
        chi2 = (k - 1) * (squares - k * (n * (k + 1) / 2) ** 2) / spread if spread else 0.0
        return chi2, (n - 1) * chi2 / (n * (k - 1) - chi2) if chi2 < n * (k - 1) else math.inf

    observed = float((ranks.sum(axis=0) ** 2).sum())
    (chi2, statistic), law = statistics(observed), stats.f(k - 1, (k - 1) * (n - 1))
    f_test = float(law.sf(statistic)), float(law.ppf(level))
    method, (pvalue, critical) = "F distribution", f_test
    if values.size <= MOST_PERMUTED_CELLS:
        method, squares, chances = _permuted(ranks, resample_count(n_resamples), rng)
        order = np.argsort(-squares)
        pvalue = min(1.0, float(chances[squares >= observed].sum()))
        critical = statistics(float(squares[order][np.searchsorted(np.cumsum(chances[order]), 1 - level)]))[1]
    difference = float(stats.studentized_range.ppf(level, k, np.inf)) * math.sqrt(k * (k + 1) / (12 * n))
    return Friedman(
        names,
        values,
        level,
        chi2,
        float(stats.chi2.sf(chi2, k - 1)),
        statistic,
        *f_test,
        method,
        pvalue,
        critical,
        difference,
        ranks.mean(axis=0),
        hasattr(table, "iloc"),
    )
