"""One result over the ranks of ``torch.distributed``, with NCCL or Gloo. See docs/loop.md."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any

from ._evaluation.evaluator import Evaluator
from ._evaluation.report import Report

__all__ = ["result", "shard", "shared_errors"]


def _distributed() -> Any:
    import torch.distributed

    return torch.distributed if torch.distributed.is_available() and torch.distributed.is_initialized() else None


def _exchange(value: Any, error: Exception | None, group: Any) -> list[Any]:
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


def result(evaluator: Evaluator, group: Any = None) -> Report:
    """The report over all ranks' batches: the same, bit for bit, on each. Every rank must call it.

    A rank may have had no batch. The evaluator stays as it is. Without a process group, it is ``evaluator.result()``.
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


def shard(data: Sized | int, group: Any = None) -> range:
    """This rank's row numbers, as a ``sampler=``. Unlike ``DistributedSampler``, it repeats no row as padding."""
    distributed, length = _distributed(), data if isinstance(data, int) else len(data)
    return (
        range(distributed.get_rank(group), length, distributed.get_world_size(group)) if distributed else range(length)
    )


@contextmanager
def shared_errors(group: Any = None) -> Iterator[None]:
    """Raise on every rank if the block fails on one, so that none is left waiting in `result`."""
    error = None
    try:
        yield
    except Exception as caught:
        error = caught
    _exchange(None, error, group)
