"""A user's own loss for each row, which takes the same road as the built-in ones."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from .._compile import Recording, Value, xp
from .._compile.recording import Step


class Row(NamedTuple):
    """What the formula of a `Loss` may read. Only what it does read is computed.

    Attributes
    ----------
    label : int
        The index of the true class; 0 or 1 for a multilabel cell.
    score : float
        The true class's score as given: y * f for one signed score f.
    p : float
        The true class's probability.
    log_loss : float
        -log(p), which stays exact where p would round to 0.
    margin : float
        The true class's score minus the best other.
    rank : float
        The true class's place by score, from 1. Among equal scores the lowest index comes first.
    confidence : float
        The largest probability.
    entropy : float
        That of the row's probabilities, in nats.
    """

    label: Any
    score: Any
    p: Any
    log_loss: Any
    margin: Any
    rank: Any
    confidence: Any
    entropy: Any


class Loss(str):
    """Your own loss for each row. It runs compiled on both devices, and works wherever a metric's name does.

    Parameters
    ----------
    name : str
        Its name in reports. The loss is itself that text, so ``report[loss]`` and ``report[name]`` both work.
    formula : callable
        ``formula(xp, row)`` gives one `Row`'s loss, with Python's operators and the element-wise functions of the array
        namespace `xp`. It runs once, here, on symbols, so it branches with ``xp.where`` and not with ``if``.
    higher_is_better : bool, default False
        For verdicts, gates and model searches.

    Examples
    --------
    >>> from gpuloss import evaluate
    >>> focal = Loss("focal", lambda xp, row: (1 - row.p) ** 2 * row.log_loss)
    >>> round(evaluate([1, 0], [0.5, 0.5], [focal], kind="probabilities")["focal"], 4)
    0.1733
    """

    steps: tuple[Step, ...]
    higher_is_better: bool

    def __new__(cls, name: str, formula: Callable[[Any, Row], Any], higher_is_better: bool = False) -> Self:
        if not isinstance(name, str) or not name or not callable(formula):
            raise TypeError('Loss takes a name and a function, as in Loss("miss", lambda xp, row: 1 - row.p)')
        recording = Recording()
        row = Row(*[recording.input(field, xp.int64 if field == "label" else xp.float64) for field in Row._fields])
        try:
            result = formula(xp, row)
        except AttributeError as error:
            if error.obj is not row and error.obj is not xp:
                raise
            known = Row._fields if error.obj is row else xp.FOR_FORMULAS
            owner = "a row" if error.obj is row else "xp"
            raise AttributeError(f"{owner} has no {error.name!r} in a formula; it has {', '.join(known)}") from None
        if not isinstance(result, Value):
            raise TypeError(f"the formula of {name!r} must give one number that depends on the row, not {result!r:.60}")
        return cls.from_steps(name, recording.steps(result.astype(xp.float64)), bool(higher_is_better))

    @classmethod
    def from_steps(cls, name: str, steps: tuple[Step, ...], higher_is_better: bool) -> Self:
        """The loss of a formula that is recorded already, as in a saved file."""
        loss = str.__new__(cls, name)
        loss.steps, loss.higher_is_better = steps, higher_is_better
        return loss

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_steps, (str(self), self.steps, self.higher_is_better)

    def __eq__(self, other: object) -> bool:
        """Two losses of one name differ if their formulas do, so that no cache confuses them."""
        if isinstance(other, Loss) and vars(self) != vars(other):
            return False
        return str(self) == other if not isinstance(other, Loss) else str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def fields(self) -> set[Any]:
        """Those of a `Row` that the formula reads."""
        return {step[2] for step in self.steps if step[0] == "input"}

    @property
    def reads_label(self) -> bool:
        return bool(self.fields - {"confidence", "entropy"})

    @property
    def reads(self) -> str:
        """What the scores must give for it."""
        fields = self.fields
        if fields & {"p", "log_loss", "confidence", "entropy"}:
            return "probabilities"
        return "scores" if fields - {"label"} else "labels"

    @property
    def term(self) -> "Loss":
        """The same under a name that no built-in term or column has."""
        return self.from_steps(f"loss:{self}", self.steps, self.higher_is_better)
