"""Tensors in the device's memory."""

import ctypes
from contextlib import contextmanager

import cupy
import torch
from torch.utils._python_dispatch import _disable_current_modes

from .. import memory
from . import cuda


@contextmanager
def plainly():
    """PyTorch as it is without our modes."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def _allocation(tensor):
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):  # other types may have no storage
        return None
    with torch._C.DisableTorchFunction():
        has_memory = tensor.is_cpu and tensor.layout is torch.strided
        return memory.allocations.holding(tensor.untyped_storage().data_ptr()) if has_memory else None


def card_of(tensor):
    """The index of its card, or None for anything on the host."""
    block = _allocation(tensor)
    return block.card.index if block and block.card else None


def is_pinned(tensor):
    block = _allocation(tensor)
    return block is not None and block.card is None


def span(shape, strides, dtype):
    """The bytes from the first element to the end of the last."""
    if 0 in shape:
        return 0
    return dtype.itemsize * (1 + sum((length - 1) * step for length, step in zip(shape, strides, strict=True)))


def tensor_at(address, shape, strides, dtype, owner=None):
    """A tensor over this memory. Its storage keeps `owner` alive."""
    buffer = (ctypes.c_char * max(1, span(shape, strides, dtype))).from_address(address)
    buffer.owner = owner
    with plainly():
        storage = torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()
        return torch.empty(0, dtype=dtype).set_(storage, 0, shape, strides)


def empty_like(model, card):
    """A tensor with the model's layout, in memory of the card's current stream."""
    layout = model.shape, model.stride(), model.dtype
    try:
        with cuda.current_stream(card).in_cupy():
            block = cuda.pool.malloc(max(1, span(*layout)))
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise torch.OutOfMemoryError(f"CUDA out of memory. {error}") from None
    return tensor_at(block.ptr, *layout, owner=block)


def pinned_like(model):
    model = torch.empty_like(model, device="meta")
    layout = model.shape, model.stride(), model.dtype
    address = cupy.cuda.runtime.hostAlloc(max(1, span(*layout)), 0)  # never freed, as PyTorch caches it for good
    return tensor_at(address, *layout)


class Borrowed:
    """A tensor as queued work sees it: an address, which does not keep the memory from being reused."""

    def __init__(self, tensor):
        self._place = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
        self._negated = tensor.is_neg()

    def tensor(self):
        found = tensor_at(*self._place)
        return -found if self._negated else found
