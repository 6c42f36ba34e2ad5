"""Choose the device for a call."""

import ctypes
import os
import re
import warnings
from functools import cache

from . import sizes
from .arrays import Origin
from .base import Backend
from .host import HOST

INSTALL_HINT = 'install one CuPy build to match the driver: pip install "cupy-cuda13x[ctk]" or "cupy-cuda12x[ctk]"'


class NoDeviceError(RuntimeError):
    """There is no CUDA device to use."""


class BrokenCupyError(RuntimeError):
    """There is a CUDA device, but CuPy cannot run on it."""


def _count_devices() -> int:
    """Ask the driver directly: importing CuPy takes a second, and it may be absent."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        raise NoDeviceError("no NVIDIA driver was found (a container needs --gpus all)") from None
    count = ctypes.c_int()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        raise NoDeviceError(
            f"the NVIDIA driver has no usable device (CUDA error {code}); check CUDA_VISIBLE_DEVICES, "
            "and start worker processes with 'spawn', not 'fork'"
        )
    return count.value


@cache
def probe(index: int) -> Backend | RuntimeError:
    """The backend of one CUDA device, or the reason why there is none."""
    try:
        if index >= (count := _count_devices()):
            return NoDeviceError(f"there is no device {index}: the driver lists {count}")
    except NoDeviceError as error:
        return error
    try:
        from .cuda import Cuda

        return Cuda(index)
    except OSError as error:
        return BrokenCupyError(
            f"CuPy failed to start ({error}); point CUPY_CACHE_DIR at a writable folder, or {INSTALL_HINT}"
        )
    except BrokenCupyError as error:
        return error
    except (ImportError, RuntimeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "array_api_compat":
            return BrokenCupyError("the package array-api-compat is missing; pip install array-api-compat")
        return BrokenCupyError(f"CuPy failed to start ({str(error).strip()}); {INSTALL_HINT}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=probe.cache_clear)


@cache
def _warn_once(reason: str) -> None:
    warnings.warn(f"gpuloss is running on the CPU although there is a GPU: {reason}", RuntimeWarning, stacklevel=2)


def select(device: object, origin: Origin, work: float, quiet: bool = False) -> Backend:
    """The backend for scores from `origin`, given the ``device`` option and the job's size."""
    name = str(device or os.environ.get("GPULOSS_DEVICE") or "auto")
    least = sizes.CUDA.worth_starting if HOST.one_off else sizes.CUDA.worth_a_copy
    if name == "cpu" or (name == "auto" and origin.cuda is None and work < least):
        return HOST
    index = origin.cuda or 0
    if name not in ("auto", "cuda"):
        if not (match := re.fullmatch(r"cuda:(\d+)", name)):
            source = "device" if device else "GPULOSS_DEVICE"
            raise ValueError(f'{source} must be "auto", "cpu", "cuda" or "cuda:<index>", not {name!r}')
        index = int(match[1])
    found = probe(index)
    if isinstance(found, Backend):
        return found
    if name != "auto":
        raise RuntimeError(f'device {name!r} is not available: {found}. Pass device="cpu" to run without it.')
    if isinstance(found, BrokenCupyError) and not quiet:
        _warn_once(str(found))
    return HOST
