"""The sampler that `gpuloss.distributed.shard` returns. It is a module of its own because it imports PyTorch."""

from collections.abc import Iterator, Sequence
from typing import overload

import torch.distributed as dist
from torch.utils.data import DistributedSampler


class Shard(DistributedSampler[int], Sequence[int]):
    """One rank's row numbers, without padding.

    It is a ``DistributedSampler`` because Lightning splits any other sampler among the ranks once more. The base class
    is not initialised, since it needs a process group, and a loader may be made before Lightning has started one.
    """

    def __init__(self, length: int, group: "dist.ProcessGroup | None") -> None:
        self.rank, self.num_replicas = 0, 1
        self._length, self._has_joined = length, False
        self._join(group)

    def _join(self, group: "dist.ProcessGroup | None" = None) -> None:
        """Take this process's place in the group, once there is one. A copy in a loader's worker keeps that place."""
        if not self._has_joined and dist.is_available() and dist.is_initialized():
            self.rank, self.num_replicas = dist.get_rank(group), dist.get_world_size(group)
            self._has_joined = True

    def _rows(self) -> range:
        self._join()
        return range(self.rank, self._length, self.num_replicas)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows())

    def __len__(self) -> int:
        return len(self._rows())

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> range: ...
    def __getitem__(self, index: int | slice) -> int | range:
        return self._rows()[index]

    def __repr__(self) -> str:
        return f"Shard({self._rows()})"
