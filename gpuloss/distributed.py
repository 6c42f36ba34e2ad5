"""One result over the ranks of ``torch.distributed``, with NCCL or Gloo. See docs/loop.md."""

from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ._evaluation.evaluator import Evaluator
from ._evaluation.report import Report

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

__all__ = ["result", "shard", "shared_errors"]


def _distributed() -> Any:
    import torch.distributed

    return torch.distributed if torch.distributed.is_available() and torch.distributed.is_initialized() else None


def _exchange(value: Any, error: Exception | None, group: "ProcessGroup | None") -> list[Any]:
    """Every rank's value; or, on every rank, the first rank's error."""
    failure = error and (isinstance(error, ValueError), f"{type(error).__name__}: {error}")
    gathered = [(value, failure)]
    if distributed := _distributed():
        gathered *= distributed.get_world_size(group)
        distributed.all_gather_object(gathered, (value, failure), group)
    for rank, (_, found) in enumerate(gathered):
        if found:
            raise (ValueError if found[0] else RuntimeError)(f"rank {rank} failed with {found[1]}") from error
    return [value for value, _ in gathered]


def result(evaluator: Evaluator, group: "ProcessGroup | None" = None) -> Report:
    """The report over the batches of all ranks. Every rank must call it.

    Parameters
    ----------
    evaluator : Evaluator
        This rank's evaluator, with the same metrics and options on every rank. It may have had no batch, and it stays
        as it is.
    group : torch.distributed.ProcessGroup, optional
        The ranks that take part; by default, all. If no process group is running, the report is
        ``evaluator.result()``.

    Returns
    -------
    Report
        The same on each rank, bit for bit.

    Raises
    ------
    ValueError
        On every rank, if a device flagged a bad value on any, if the evaluators do not match, or if none had a row.

    Examples
    --------
    >>> import gpuloss as gl
    >>> evaluator = gl.Evaluator("accuracy", kind="logits")
    >>> evaluator.update([0, 1], [[2.0, 1.0], [3.0, 0.0]])
    >>> gl.distributed.result(evaluator)["accuracy"]
    0.5
    """
    if not _distributed():
        return evaluator.result()
    snapshot = error = None
    try:
        snapshot = evaluator._snapshot()
    except Exception as caught:
        error = caught
    # On the CPU, because a GPU's sums vary in their last bits.
    return Evaluator._from(_exchange(snapshot, error, group), "cpu", evaluator._state).result()


def shard(data: Sized | int, group: "ProcessGroup | None" = None) -> Sequence[int]:
    """This rank's row numbers, as a ``sampler=`` under which the ranks together see each row once.

    PyTorch's own ``DistributedSampler`` repeats rows as padding, which changes the results.

    Parameters
    ----------
    data : sized or int
        The data set, or its number of rows.
    group : torch.distributed.ProcessGroup, optional
        The ranks that share the rows; by default, all. While no process group is running, the shard holds every row.

    Returns
    -------
    sequence of int
        Rows ``rank``, ``rank + world_size`` and so on, in order. It is also a ``DistributedSampler``, so Lightning
        uses it as it is.

    Notes
    -----
    Ranks may differ by one batch, so nothing in the loop may wait for the other ranks. Do not pass the loader to
    Accelerate's ``prepare``, which would split it again.

    Examples
    --------
    >>> import gpuloss as gl
    >>> from torch.utils.data import DataLoader
    >>> data = [10, 11, 12]
    >>> list(DataLoader(data, batch_size=2, sampler=gl.distributed.shard(data)))
    [tensor([10, 11]), tensor([12])]
    """
    from ._evaluation.sampler import Shard

    return Shard(data if isinstance(data, int) else len(data), group)


@contextmanager
def shared_errors(group: "ProcessGroup | None" = None) -> Iterator[None]:
    """Raise on every rank if the block fails on one, so that none is left waiting in `result`.

    Every rank must enter the block. They wait for each other at its end.

    Parameters
    ----------
    group : torch.distributed.ProcessGroup, optional
        The ranks that take part; by default, all.

    Raises
    ------
    ValueError
        If the lowest rank that failed raised a ``ValueError``. The message names that rank and repeats its message.
    RuntimeError
        The same, for any other error.

    Examples
    --------
    >>> import gpuloss as gl
    >>> with gl.distributed.shared_errors():
    ...     raise ValueError("a bad batch")
    Traceback (most recent call last):
    ValueError: rank 0 failed with ValueError: a bad batch
    """
    error = None
    try:
        yield
    except Exception as caught:
        error = caught
    _exchange(None, error, group)
