"""Leave out the rows that a ``DistributedSampler`` repeats in Lightning's validation and test loops.

That sampler gives every rank equally many samples, by starting the data set again. So on some ranks the last sample
of the last batch is a repeat. Lightning tells a metric nothing of its loader, so its step is found on the stack.
"""

import inspect
from typing import Any

from torch.utils.data import BatchSampler

from .._backend import Array
from .._inputs.head import Head
from .._inputs.per_row import converted

_ADVICE = "Give the DataLoader sampler=gpuloss.distributed.shard(dataset), which repeats nothing"


def _running_step() -> tuple[Any, int] | None:
    """The loader, and the number of its batch, if Lightning is in a validation or test step."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "_evaluation_step" and frame.f_globals["__name__"].endswith(".evaluation_loop"):
            step = frame.f_locals
            return step["self"]._combined_loader.flattened[step["dataloader_idx"]], step["batch_idx"]
        frame = frame.f_back
    return None


def _pads(sampler: Any) -> bool:
    return hasattr(sampler, "total_size") and bool(sampler.total_size > len(sampler.dataset))


def without_padding(arrays: dict[str, Array]) -> dict[str, Array]:
    """The arguments of an update, without the sample that is a repeat, if this step has one."""
    if (step := _running_step()) is None:
        return arrays
    loader, number = step
    batches: Any = getattr(loader, "batch_sampler", None)
    sampler: Any = getattr(batches, "sampler", getattr(loader, "sampler", None))
    if not _pads(sampler):
        return arrays
    # Every rank checks every batch, so that a run which cannot be counted fails in its first step.
    if type(batches) is not BatchSampler:
        raise ValueError(f"DistributedSampler repeats some samples, and this loader's batches hide which. {_ADVICE}")
    samples_left = len(sampler) - number * batches.batch_size
    samples = min(samples_left, batches.batch_size)
    last_place = sampler.rank + (len(sampler) - 1) * sampler.num_replicas
    has_repeat = samples == samples_left and last_place >= len(sampler.dataset)

    def unpadded(name: str, array: Any) -> Any:
        if isinstance(array, Head):
            return Head(unpadded(name, array.hidden), array.layer)
        if not hasattr(array, "__len__") or len(array) != samples:
            raise ValueError(
                f"DistributedSampler repeats some samples, which cannot be found in {name}: its first axis is not "
                f"the {samples} samples of this batch. {_ADVICE}"
            )
        return array[:-1] if has_repeat else array

    return converted(arrays, unpadded)
