"""PyTorch on the software device. Importing this imports PyTorch and CuPy.

The tensors are plain CPU tensors whose storage lies in the device's memory. Two of PyTorch's modes
make them behave as CUDA tensors: `methods` answers where they are, and `operations` queues their work.
"""

import threading
from contextlib import contextmanager

import pytest
import torch

from . import cuda, methods
from .operations import QueuedOperations


@contextmanager
def _modes():
    with methods.CudaMethods(), QueuedOperations():
        yield


@contextmanager
def on_software_device():
    """Inside this block, and in threads that it starts, PyTorch takes ``device="cuda"``."""
    start = threading.Thread.start

    def start_with_modes(thread):
        thread.run = _modes()(thread.run)
        start(thread)

    with pytest.MonkeyPatch.context() as patch, _modes():
        for name in cuda.__all__:
            patch.setattr(torch.cuda, name, getattr(cuda, name))
        patch.setattr(torch, "from_dlpack", methods.from_dlpack)
        patch.setattr(threading.Thread, "start", start_with_modes)
        yield
