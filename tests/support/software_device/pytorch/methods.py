"""The functions and methods of PyTorch that tell, or change, where a tensor is."""

import cupy
import ml_dtypes  # noqa: F401 (it gives NumPy the names of bfloat16 and the float8 types)
import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..guests import submit
from . import cuda
from .storage import card_of, empty_like, is_pinned, pinned_like, span, tensor_at

_DLPACK_CUDA = 2


def _card_named(device):
    """The card that a ``device`` argument names, or None for the host."""
    return cuda.index_of(device) if isinstance(device, int) or torch.device(device).type == "cuda" else None


def _moved(tensor, card, non_blocking=False):
    if card_of(tensor) == card:
        return tensor
    model = torch.empty_like(tensor, device="meta")
    if card is None:
        target = torch.empty_strided(model.shape, model.stride(), dtype=model.dtype)
    else:
        target = empty_like(model, card)
    return target.copy_(tensor, non_blocking)


def _to(tensor, *arguments, **options):
    if arguments and isinstance(arguments[0], torch.Tensor):
        arguments = _device(arguments[0]), arguments[0].dtype, *arguments[1:]
    copy = options.pop("copy", False)
    device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **options)
    converted = tensor.to(dtype or tensor.dtype, copy=copy)
    if device is None or device.type == "meta":
        return converted.to(device)
    return _moved(converted, _card_named(device), non_blocking)


def _device(tensor):
    return tensor.device if card_of(tensor) is None else torch.device("cuda", card_of(tensor))


def _numpy(tensor, force=False):
    if not force:
        raise TypeError(f"can't convert {_device(tensor)} device type tensor to numpy. Use Tensor.cpu() first.")
    return _moved(tensor.detach(), None).numpy(force=True)


def _as_cupy(tensor):
    dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    size = span(tensor.shape, tensor.stride(), tensor.dtype)
    block = cupy.cuda.UnownedMemory(tensor.data_ptr(), size, tensor, card_of(tensor))
    strides = [step * dtype.itemsize for step in tensor.stride()]
    return cupy.ndarray(tensor.shape, dtype, cupy.cuda.MemoryPointer(block, 0), strides)


def _dlpack(tensor, **options):
    """The consumer's stream waits for PyTorch's current one."""
    if tensor.requires_grad:
        raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
    if card_of(tensor) != cuda.current_device():
        raise BufferError("Can't export tensors on a different CUDA device index")
    with cuda.current_stream().in_cupy():
        return _as_cupy(tensor).__dlpack__(**options)


def _record_stream(tensor, stream):
    with stream.in_cupy():
        submit(lambda: tensor)  # the queue keeps the memory alive


def from_dlpack(array, host_from_dlpack=torch.from_dlpack):
    """PyTorch's current stream waits for the producer's, and the memory is shared."""
    if array.__dlpack_device__()[0] != _DLPACK_CUDA:
        return host_from_dlpack(array)
    assert min(array.strides, default=0) >= 0, "PyTorch aborts on negative strides"
    array.__dlpack__(stream=cuda.current_stream(array.device.id).cuda_stream or 1, max_version=(1, 0))
    if array.size == 0:
        return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=array.device.id)
    strides = [step // array.itemsize for step in array.strides]
    return tensor_at(array.data.ptr, array.shape, strides, getattr(torch, array.dtype.name), owner=array)


_OF_ANY_TENSOR = {
    "to": _to,
    "cuda": lambda tensor, device=None, non_blocking=False: _moved(tensor, cuda.index_of(device), non_blocking),
    "pin_memory": lambda tensor: pinned_like(tensor).copy_(tensor),
    "is_pinned": is_pinned,
}
_OF_CUDA_TENSORS = {
    "device": _device,
    "get_device": card_of,
    "is_cuda": lambda tensor: True,
    "is_cpu": lambda tensor: False,
    "cpu": lambda tensor: _moved(tensor, None),
    "numpy": _numpy,
    "tolist": lambda tensor: _moved(tensor.detach(), None).tolist(),
    "record_stream": _record_stream,
    "__array__": lambda tensor, *_, **__: _numpy(tensor),
    "__repr__": lambda tensor, **_: f"{_moved(tensor.detach(), None)!r} on {_device(tensor)}",
    "__dlpack__": _dlpack,
    "__dlpack_device__": lambda tensor: (_DLPACK_CUDA, card_of(tensor)),
    "__cuda_array_interface__": lambda tensor: _as_cupy(tensor).__cuda_array_interface__ | {"stream": None},
}


def _name_of(function):
    if getattr(function, "__name__", "") != "__get__":
        return getattr(function, "__name__", "")
    attribute = function.__self__
    return attribute.fget.__name__ if isinstance(attribute, property) else attribute.__name__


def _created(function, arguments, options):
    """The result of a function such as ``torch.zeros``, on the device that it is given."""
    card = _card_named(options["device"])
    if card is not None and function is torch.empty:
        return empty_like(function(*arguments, **options | {"device": "meta"}), card)
    if card is None and torch.device(options["device"]).type == "meta":
        return function(*arguments, **options)
    made = function(*arguments, **options | {"device": "cpu"})
    # Only data that come from the host make PyTorch wait.
    moved = _moved(made.detach(), card, non_blocking=function not in (torch.tensor, torch.as_tensor, torch.asarray))
    return made if card_of(made) == card else moved.requires_grad_(made.requires_grad)


class CudaMethods(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = _name_of(function), dict(options or {})
        if name in _OF_ANY_TENSOR:
            return _OF_ANY_TENSOR[name](*arguments, **options)
        if name in _OF_CUDA_TENSORS and arguments and card_of(arguments[0]) is not None:
            return _OF_CUDA_TENSORS[name](*arguments, **options)
        if options.pop("pin_memory", False):
            return _OF_ANY_TENSOR["pin_memory"](function(*arguments, **options))
        if options.get("device") is not None and function is not torch.device:
            return _created(function, arguments, options)
        return function(*arguments, **options)
