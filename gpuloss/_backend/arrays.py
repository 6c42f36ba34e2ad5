"""Where a caller's array lives, and how to view it as a NumPy array."""

import sys
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any


def bfloat16() -> Any:
    import ml_dtypes  # which can take longer to import than NumPy

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: Any) -> bool:
    return bool(dtype.type.__name__ == "bfloat16")


def _on_device(index: Any) -> AbstractContextManager[None]:
    from .streams import on_device  # which imports CuPy

    return on_device(index)


def plain_tensor(x: Any) -> Any:
    """A PyTorch tensor that holds its own values. Those of a wrapper are not at its address."""
    kind = type(x).__name__
    if kind == "AsyncCollectiveTensor":
        return plain_tensor(x.wait())
    if kind == "DTensor":
        raise ValueError("it is a DTensor; pass x.full_tensor() for all its values, or x.to_local() for this rank's")
    torch = sys.modules["torch"]
    wraps = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if wraps or x.is_meta:
        raise ValueError(f"this {kind} holds no values of its own; pass a plain tensor")
    return x


class Origin(NamedTuple):
    """The library and device of a caller's array, to which results return."""

    library: str
    cuda: int | None = None
    device: Any = None

    def export(self, array: Array) -> Array:
        """Return a NumPy or CuPy result in this library and on this device."""
        if self.library == "numpy":
            return to_numpy(array)
        module = sys.modules[self.library]
        if self.library == "cupy":
            with _on_device(self.cuda):
                return module.asarray(array)
        on_device = self.cuda is not None and locate(array).cuda == self.cuda
        if self.library == "jax":
            if on_device and array.flags.c_contiguous and array.data.ptr % 256 == 0:
                return module.numpy.from_dlpack(array)
            return module.device_put(to_numpy(array), self.device)
        if on_device:
            return module.from_dlpack(array)
        array = to_numpy(array)
        tensor = module.from_numpy(array if array.flags.carray else array.copy())
        return tensor if self is _TORCH_ON_HOST else tensor.to(self.device)


HOST_ORIGIN = Origin("numpy")
_TORCH_ON_HOST = Origin("torch", None, "cpu")


def locate(x: object) -> Origin:
    """Identify an array's library without importing any."""
    if type(x) is np.ndarray:
        return HOST_ORIGIN
    modules = sys.modules
    if (torch := modules.get("torch")) and isinstance(x, torch.Tensor):
        return Origin("torch", x.get_device(), x.device) if x.is_cuda else _TORCH_ON_HOST
    if (cupy := modules.get("cupy")) and isinstance(x, cupy.ndarray):
        return Origin("cupy", x.device.id)
    if (jax := modules.get("jax")) and isinstance(x, jax.Array):
        devices = sorted(x.devices(), key=lambda device: device.id)
        whole = len(devices) == 1 and devices[0].platform == "gpu"  # shards refuse DLPack
        return Origin("jax", devices[0].local_hardware_id if whole else None, devices[0])
    return HOST_ORIGIN


def to_numpy(x: Any) -> Array:
    """View host data as a NumPy array, or copy device data to one."""
    if type(x) is np.ndarray:
        return x
    library, index, _ = locate(x)
    if library == "cupy":
        with _on_device(index):
            return x.get(order="A")
    if library == "torch":
        torch, x = sys.modules["torch"], plain_tensor(x)
        if x.dtype == torch.bfloat16:
            return x.detach().view(torch.int16).numpy(force=True).view(bfloat16())
        return x.numpy(force=True)
    return np.asarray(x)


def is_float(dtype: Any) -> bool:
    """Whether a NumPy dtype is floating; bfloat16 has the kind "V"."""
    return bool(dtype.kind == "f" or is_bfloat16(dtype))


def glance_at_tensor(x: Any, device: int) -> tuple[Hashable, int] | None:
    """`Backend.glance` for a PyTorch tensor, given a CUDA index or -1 for the CPU."""
    torch = sys.modules.get("torch")
    if not torch or type(x) is not torch.Tensor or x.layout is not torch.strided or x.is_neg() or x.is_nested:
        return None
    if not (x.is_cpu if device < 0 else x.is_cuda and x.get_device() == device):
        return None
    pointer = x.data_ptr()
    alignment = 0 if device < 0 else pointer % 16  # only kernels depend on it
    return (("torch", x.dtype, x.shape, x.stride(), alignment), pointer) if pointer else None
